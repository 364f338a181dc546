package mysqlcutover_test

import (
	"context"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	_ "github.com/baton-cdc/baton/internal/connector/mysql"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlcutover"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }

func TestABlockWaitsForPreparedTransactionsAndEndsOpenOnes(t *testing.T) {
	for name, c := range map[string]struct {
		engine      servers.Engine
		batonWrites bool
	}{"read-only database": {servers.MySQL, false}, "triggers": {servers.MySQL, true}, "MariaDB": {servers.MariaDB, false}} {
		t.Run(name, func(t *testing.T) {
			if c.engine == servers.MariaDB {
				t.Parallel() // prepared transactions are listed for a whole server, which the others share
			}
			db := rig.NewMySQL(t, servers.Shared(t, c.engine))
			db.Exec(t, "CREATE TABLE t(id int PRIMARY KEY); GRANT ALL ON "+db.Name+".* TO "+db.Role())
			location, err := job.ParseURL(db.URL())
			rig.Must(t, err)
			id := task.ID{Job: uuid.New()}
			connect := func() cutover.Blocker {
				id.Generation++
				blocker, err := mysqlcutover.Connect(t.Context(), fault.Source, location, id)
				rig.Must(t, err)
				t.Cleanup(blocker.Close)
				return blocker
			}
			session := func(sql string) func(sql string) error {
				application, err := url.Parse(db.JobURL(db.Addr()))
				rig.Must(t, err)
				conn, err := servers.DialMySQL(t.Context(), application)
				rig.Must(t, err)
				t.Cleanup(conn.Close)
				run := func(sql string) error {
					_, err := conn.Query(t.Context(), sql)
					return err
				}
				rig.Must(t, run("SET innodb_lock_wait_timeout = 5; "+sql))
				return run
			}
			scope := cutover.Scope{Tables: []change.Name{{Schema: db.Name, Name: "t"}}, Whole: true, BatonWrites: c.batonWrites}
			blocker := connect()
			found, err := blocker.Survey(t.Context(), scope)
			rig.Must(t, err)
			rig.Must(t, blocker.Install(t.Context(), found.Block, scope, rig.Patience))

			// Its session ends, and leaves it prepared.
			db.Exec(t, "XA START 'p'; INSERT INTO t VALUES (1); XA END 'p'; XA PREPARE 'p'")
			open, idle := session("BEGIN; INSERT INTO t VALUES (2)"), session("SELECT * FROM t")
			ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
			defer cancel()
			if blocker.Refuse(ctx, found.Block, scope) == nil {
				t.Fatal("writes were stopped while a transaction was prepared")
			}
			blocker = connect()
			rig.Must(t, blocker.Admit(t.Context(), found.Block, cutover.Allow))
			db.Exec(t, "XA COMMIT 'p'")
			rig.Must(t, idle("INSERT INTO t VALUES (3)"))

			rig.Must(t, blocker.Refuse(t.Context(), found.Block, scope))
			if open("COMMIT") == nil || idle("INSERT INTO t VALUES (4)") == nil {
				t.Error("a session that was open could still write")
			}
			rig.Must(t, blocker.Admit(t.Context(), found.Block, cutover.Allow))
			rig.Must(t, blocker.Remove(t.Context(), found.Block, rig.Patience))
			rig.Must(t, idle("INSERT INTO t VALUES (5)"))
			rig.Expect(t, db, "SELECT id FROM t ORDER BY id", "1\n3\n5")
			rig.Expect(t, db, "SHOW TABLES", "t")
		})
	}
}
