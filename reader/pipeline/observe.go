package pipeline

import (
	"github.com/baton-cdc/baton/internal/ledger"
)

// Copying reports whether a stream's ledger entry says that a copy is unfinished, so that the sink
// may lack rows from before the entry's position.
func Copying(stream ledger.Entry) (bool, error) {
	if stream.State == nil {
		return true, nil
	}
	state, err := decodeState[streamState](stream.State)
	return state.copying(), err
}
