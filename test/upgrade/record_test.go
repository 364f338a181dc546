package upgrade

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strconv"

	"github.com/baton-cdc/baton/coordinator/store"
	_ "github.com/baton-cdc/baton/internal/engine" // for the connectors, whose URLs a stored job has
	"github.com/baton-cdc/baton/test/rig"
)

var recordTo = flag.String("record", "", "a folder in which to save what the earlier release has stored, as fixtures for reader/plan")

// recordLedger saves the ledger of a PostgreSQL sink.
func (j upgraded) recordLedger() {
	type entry struct {
		Unit     int             `json:"unit"`
		Position string          `json:"position"`
		State    json.RawMessage `json:"state"`
	}
	if _, isPostgres := j.Sink.(rig.Postgres); *recordTo == "" || !isPostgres {
		return
	}
	var entries []entry
	for _, row := range j.Sink.Exec(j.t, "SELECT unit, position, state FROM _baton.ledger ORDER BY unit") {
		unit, err := strconv.Atoi(row[0])
		rig.Must(j.t, err)
		entries = append(entries, entry{unit, row[1], json.RawMessage(row[2])})
	}
	j.record("ledger", entries)
}

// recordJournal saves the journal of a Doris job. The release must not be running.
func (j upgraded) recordJournal() {
	if _, isDoris := j.Sink.(rig.Doris); *recordTo == "" || !isDoris {
		return
	}
	copied := filepath.Join(j.t.TempDir(), "data") // opening the folder may upgrade it
	rig.Must(j.t, os.CopyFS(copied, os.DirFS(j.dataDir)))
	etcd, err := store.Embed(copied)
	rig.Must(j.t, err)
	defer func() { rig.Must(j.t, etcd.Close()) }()
	records, err := etcd.Store.Load(j.t.Context())
	rig.Must(j.t, err)
	journal, err := etcd.Store.Journal(records.Jobs[0].ID).Read(j.t.Context(), "")
	rig.Must(j.t, err)
	j.record("journal", journal)
}

func (j upgraded) record(kind string, content any) {
	encoded, err := json.Marshal(content)
	rig.Must(j.t, err)
	rig.Must(j.t, os.WriteFile(filepath.Join(*recordTo, kind+"-"+filepath.Base(j.t.Name())+".json"), append(encoded, '\n'), 0o600))
}
