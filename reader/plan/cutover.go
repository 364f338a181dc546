package plan

import (
	"encoding/json"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// Streaming returns the stream's entry for a job whose sink holds exactly what the source had at a
// checkpoint, as a cutover's old primary does. The job copies nothing, and applies each change as it is.
func Streaming(tables []transform.Table, at offsets.Checkpoint) (entry ledger.Entry, err error) {
	state := State{Format: format, Log: LogFollowed, Runs: 1, Live: Set{SourceState: at.SourceState}}
	for _, t := range tables {
		state.Live.Tables = append(state.Live.Tables, Table{Definition: define(t)})
	}
	entry = ledger.Entry{Unit: task.Stream, Position: at.Position}
	if entry.Definitions, err = state.versions.changes(state.definitions); err == nil {
		entry.State, err = json.Marshal(state)
	}
	return entry, err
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
