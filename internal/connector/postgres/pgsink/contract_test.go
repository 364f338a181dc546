package pgsink_test

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pgsink"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }

func TestContract(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Database {
		db := rig.NewPostgres(t, servers.Shared(t, servers.PostgreSQL))
		db.Exec(t, "CREATE SCHEMA shop")
		db.Grant(t, rig.SinkSide)
		url, err := job.ParseURL(db.JobURL(db.Addr()))
		rig.Must(t, err)
		return database{Postgres: db, url: url}
	})
}

type database struct {
	rig.Postgres
	url job.URL
}

func (db database) Sink(task.Journal) sink.Store {
	return pgsink.New(&job.Spec{Name: "contract", To: db.url})
}

func (db database) Rows(t *testing.T, table change.Table) [][]string {
	return sinktest.FromServer(db.Exec(t, sinktest.SelectSQL(table.Name.String(), table)))
}

func (db database) MakeTable(t *testing.T, table change.Table, rows ...[]string) {
	db.Exec(t, sinktest.TableSQL(table.Name.String(), table, rows))
	db.AlterTable(t, table.Name, "OWNER TO "+db.Role())
}

func (db database) AlterTable(t *testing.T, table change.Name, clause string) {
	db.Exec(t, "ALTER TABLE "+table.String()+" "+clause)
}

func (db database) Columns(t *testing.T, table change.Name) []string {
	return slices.Concat(db.Exec(t, "SELECT attname FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid = to_regclass('"+table.String()+"')")...)
}

func TestAStaleSessionIsLeftToTheLedger(t *testing.T) {
	db := rig.NewPostgres(t, servers.Shared(t, servers.PostgreSQL))
	db.Grant(t, rig.SinkSide)
	url, err := job.ParseURL(db.JobURL(db.Addr()))
	rig.Must(t, err)
	ctx := t.Context()
	tables := []change.Table{{Name: change.Name{Schema: "public", Name: "t"}, Engine: change.MySQL, Columns: []change.Column{{Name: "v", Type: change.Type{Kind: change.Text}}}}}
	writer, _, err := pgsink.New(&job.Spec{Name: "stale", To: url}).Claim(ctx, task.ID{Job: uuid.New(), Generation: 1})
	rig.Must(t, err)
	defer writer.Close()
	rig.Must(t, writer.Create(ctx, tables))
	rig.Must(t, writer.Use(ctx, tables))
	rig.Must(t, writer.Apply(ctx, &change.Batch{Deltas: []*change.Delta{{Inserts: []change.Row{change.Row(nil).AppendString("late")}}}}))

	db.Exec(t, "UPDATE _baton.ledger SET generation = 2") // a claim whose eviction misses the session
	if err := writer.Commit(ctx, ledger.Entry{}); !errors.Is(err, task.ErrFenced) {
		t.Errorf("a stale session's commit gave %v", err)
	}
	rig.Expect(t, db, "SELECT count(*) FROM t", "0")
	if stray, err := writer.Extras().Parallel.OpenAnother(ctx); err == nil {
		stray.Close()
		t.Error("a fenced task opened another session")
	}
}
