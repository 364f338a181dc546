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
