package test

import (
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMySQLSourceIsReapedAndTimesOutInSetup(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "mysql"), rig.Sink(t, "postgresql"))
	job.Source.Exec(t, oneRow)
	link := servers.NewLink(t, job.SourceAddr)
	job.SourceAddr, job.Options = link.Addr, "setup_timeout: 2s"
	job.Start(rig.NewCluster(t, rig.Options{Lease: shortLease}))

	// With no reader alive, only the reaper can end the dump thread.
	reader, before := job.Owner(), job.Status()
	reader.Freeze()
	job.RequireOutcome(before.Generation, "reaped")
	job.AwaitNoSessions()

	link.BlackHole()
	reader.Restart()
	job.AwaitStatus("a setup timeout", func(s rig.Status) bool { return s.SetupTimeouts > 0 })
	link.Heal()
	job.Source.Exec(t, "UPDATE t SET v = 1")
	job.RequireEqual()
	job.Drop()
}

// logsCascades reports whether the server logs what its foreign keys do to child rows, as MySQL does from 9.6 on.
func logsCascades(t *testing.T, db rig.Database) bool {
	t.Helper()
	return len(db.Exec(t, "SHOW VARIABLES WHERE Variable_name = 'innodb_native_foreign_keys' AND Value = 'OFF'")) > 0
}

// silentlyCascading returns a MySQL or MariaDB source that logs no cascades, whatever its version.
func silentlyCascading(t *testing.T, engine string) rig.Database {
	t.Helper()
	source := rig.Source(t, engine)
	if !logsCascades(t, source) {
		return source
	}
	config := servers.Config{Engine: servers.MySQL, Settings: map[string]string{"innodb_native_foreign_keys": "ON"}}
	return rig.NewMySQL(t, servers.SharedWith(t, config))
}
