package mysql_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/job"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/sink/mysql"
	"github.com/baton-cdc/baton/sink/sinktest"
	"github.com/baton-cdc/baton/task"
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
	*servers.Database
	url job.URL
}

func newDatabase(t testing.TB, engine servers.Engine) database {
	t.Helper()
	db := servers.Shared(t, engine).Database(t)
	db.Exec(t, fmt.Sprintf(`CREATE USER %[1]s@'127.0.0.1' IDENTIFIED BY 'secret';
		GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, CREATE TEMPORARY TABLES, TRIGGER ON %[1]s.* TO %[1]s@'127.0.0.1'`, db.Name))
	url, err := job.ParseURL(db.URLFor(db.Name, "secret", db.Server.Addr))
	if err != nil {
		t.Fatal(err)
	}
	return database{Database: db, url: url}
}

func (db database) Sink(task.Journal) sink.Sink { return mysql.New(db.url) }

func (db database) Rows(t *testing.T, table change.Table) [][]string {
	rows := db.Exec(t, "SELECT * FROM "+table.Name.Name)
	for _, row := range rows {
		for i := range row {
			if row[i] == servers.Null {
				row[i] = sinktest.Null
			}
		}
	}
	return rows
}

func (db database) MakeTable(t *testing.T, table change.Table, rows ...[]string) {
	db.Exec(t, sinktest.TableSQL(table.Name.Name, table, rows))
}
