package plan

import (
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// Streaming returns the stream's entry for a job whose sink holds exactly what the source had at a
// checkpoint, as a cutover's old primary does. The job copies nothing, and applies each change as it is.
func Streaming(tables []transform.Table, at offsets.Checkpoint) (ledger.Entry, error) {
	p := Planner{State: State{Log: LogFollowed, Runs: 1}}
	p.Live.MoveTo(at)
	for _, t := range tables {
		p.Live.Tables = append(p.Live.Tables, Table{Definition: define(t)})
	}
	return p.Entry()
}

// LiveVersions returns the version of each live table's definition, from a stream's entry that need not
// have its definitions. A table that is altered gets another.
func LiveVersions(stream ledger.Entry) (map[change.Name]ledger.Version, error) {
	state, err := readState(stream)
	versions := map[change.Name]ledger.Version{}
	for _, t := range state.Live.Tables {
		versions[t.Name] = t.Version
	}
	return versions, err
}
