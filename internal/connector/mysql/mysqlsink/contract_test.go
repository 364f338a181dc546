package mysqlsink_test

import (
	"os"
	"slices"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlsink"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }

func eachFlavor(t *testing.T, test func(*testing.T, servers.Engine)) {
	t.Helper()
	for _, engine := range []servers.Engine{servers.MySQL, servers.MariaDB} {
		t.Run(string(engine), func(t *testing.T) { test(t, engine) })
	}
}

func TestContract(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		sinktest.Run(t, func(t *testing.T) sinktest.Database { return newDatabase(t, engine) })
	})
}

// database is written by a user with the documented grants and no others.
type database struct {
	rig.MySQL
	url job.URL
}

func newDatabase(t testing.TB, engine servers.Engine) database {
	t.Helper()
	return databaseOn(t, servers.Shared(t, engine))
}

func databaseOn(t testing.TB, server *servers.Server) database {
	t.Helper()
	db := rig.NewMySQL(t, server)
	db.Grant(t, rig.SinkSide)
	url, err := job.ParseURL(db.JobURL(db.Addr()))
	rig.Must(t, err)
	return database{MySQL: db, url: url}
}

func (db database) Sink(task.Journal) sink.Store { return mysqlsink.New(&job.Spec{To: db.url}) }

func (db database) Rows(t *testing.T, table change.Table) [][]string {
	return sinktest.FromServer(db.Exec(t, sinktest.SelectSQL(table.Name.Name, table)))
}

func (db database) MakeTable(t *testing.T, table change.Table, rows ...[]string) {
	db.Exec(t, sinktest.TableSQL(table.Name.Name, table, rows))
}

func (db database) AlterTable(t *testing.T, table change.Name, clause string) {
	db.Exec(t, "ALTER TABLE "+table.Name+" "+clause)
}

func (db database) Columns(t *testing.T, table change.Name) []string {
	return slices.Concat(db.Exec(t, "SELECT COLUMN_NAME FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '"+table.Name+"'")...)
}
