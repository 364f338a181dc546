package pgsource

import (
	"context"
	"strconv"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestExactCopyOnAStandbyKnowsWhatIsOpen(t *testing.T) {
	primary := rig.NewPostgres(t, servers.New(t, servers.Config{Engine: servers.PostgreSQL}))
	primary.Exec(t, "CREATE TABLE bag(n int)")
	server := servers.New(t, servers.Config{Engine: servers.PostgreSQL, Primary: primary.Server})
	standby := rig.Postgres{Database: &servers.Database{Server: server, Name: primary.Name}}
	const insert = "INSERT INTO bag VALUES (1) RETURNING xmin"
	open := rig.Format(rig.Connect(t, primary).Exec("BEGIN; " + insert))
	committed := rig.Format(primary.Exec(t, insert))
	rig.Await(t, standby, "SELECT count(*) FROM bag", "1")

	url, err := job.ParseURL(standby.URL())
	rig.Must(t, err)
	table := change.Table{
		Name:    change.Name{Schema: "public", Name: "bag"},
		Columns: []change.Column{{Name: "n", Native: change.Native{Type: "integer"}}},
	}
	boundary, err := New(&job.Spec{From: url, Mode: job.Initial}, sink.Needs{}).Copy(context.Background(), task.ID{}, []change.Range{{Table: table}}, true, func(int, change.Row) error { return nil })
	rig.Must(t, err)
	copied, err := parseSnapshot(boundary)
	rig.Must(t, err)
	for text, want := range map[string]bool{open: false, committed: true} {
		xid, err := strconv.ParseUint(text, 10, 32)
		rig.Must(t, err)
		if copied.sees(uint32(xid)) != want {
			t.Errorf("snapshot %s: seeing transaction %d should be %v", boundary, xid, want)
		}
	}
}
