package test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// replicate makes one empty server the replica of another.
func replicate(t *testing.T, primary, replica *servers.Server) {
	host, port, err := net.SplitHostPort(primary.Addr)
	rig.Must(t, err)
	point := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1"
	if replica.Engine == servers.MariaDB {
		point = "CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos"
	}
	replica.Exec(t, fmt.Sprintf(point, host, port)+"; START REPLICA")
}

func TestMySQLFailover(t *testing.T) {
	t.Parallel()
	for _, engine := range []servers.Engine{servers.MySQL, servers.MariaDB} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			config := servers.Config{Engine: engine, Settings: map[string]string{"log_slave_updates": "ON"}}
			primary, replica := servers.New(t, config), servers.New(t, config)
			replicate(t, primary, replica)
			old := rig.NewMySQL(t, primary)
			promoted := rig.MySQL{Database: &servers.Database{Server: replica, Name: old.Name}}
			cluster := rig.NewCluster(t, rig.Options{})
			job := rig.NewJob(t, old, rig.Sink(t, "postgresql"))
			pointAt := func(db rig.MySQL) {
				job.Source, job.SourceAddr = db, db.Addr()
				job.Submit(cluster)
			}
			// Without a key, a change that is lost or repeated stays visible.
			write := func(db rig.MySQL, transactions int) {
				db.Exec(t, strings.Repeat("INSERT INTO journal(n) VALUES (@@port);", transactions))
			}
			stopsUntilResync := func(phrase string) {
				t.Helper()
				job.RequireStop(phrase, "baton resync")
				job.Do("resync")
				job.AwaitState("streaming")
				write(job.Source.(rig.MySQL), 1)
				job.RequireEqual()
			}
			old.Exec(t, "CREATE TABLE journal(n int)")
			job.Start(cluster)
			write(old, 3)
			job.Wait()

			// The job is behind when the primary fails, by rows and by DDL.
			job.Do("pause")
			write(old, 2)
			old.Exec(t, "ALTER TABLE journal ADD note int DEFAULT 5; CREATE DATABASE replicated")
			rig.Eventually(t, func() error { return rig.Mentions(rig.Format(replica.Exec(t, "SHOW DATABASES")), "replicated") })
			primary.Crash()
			replica.Exec(t, "STOP REPLICA; RESET REPLICA ALL")
			write(promoted, 2)
			pointAt(promoted)
			job.Do("resume")
			if job.RequireEqual(); job.CopyRuns() != 1 {
				t.Errorf("the promotion cost a copy: %+v", job.Tasks())
			}

			// The old primary lacks what came after, and has more transactions of its own.
			primary.Restart(t)
			write(old, 5)
			pointAt(old)
			stopsUntilResync("another")

			job.Do("pause")
			job.AwaitNoSessions()
			write(old, 1)
			old.Exec(t, "FLUSH BINARY LOGS")
			rig.Eventually(t, func() error {
				files := old.Exec(t, "SHOW BINARY LOGS")
				if old.Exec(t, "PURGE BINARY LOGS TO '"+files[len(files)-1][0]+"'"); len(files) > 1 {
					return fmt.Errorf("the log had %d files", len(files))
				}
				return nil
			})
			job.Do("resume")
			stopsUntilResync("purged")

			// A stranger, whose GTIDs on MariaDB are the very same.
			if engine == servers.MariaDB {
				promoted.Exec(t, "RESET MASTER; SET GLOBAL server_id = "+old.Exec(t, "SELECT @@server_id")[0][0])
			}
			write(promoted, 60)
			pointAt(promoted)
			stopsUntilResync("another server")
		})
	}
}
