package test

import (
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

func TestLagIsZeroWhenIdleAndGrowsWhileTheSinkIsStalled(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	job.Options = "task_timeout: 2s\nsetup_timeout: 30s"
	job.Start(rig.NewCluster(t, rig.Options{}))
	level := func(s rig.Status) bool { return s.State == "streaming" && s.LagSeconds == 0 }
	job.AwaitStatus("no lag", level)

	blocker := begin(t, job.Sink, "LOCK TABLE t")
	job.Source.Exec(t, "UPDATE t SET v = 1")
	// No one task lives this long.
	job.AwaitStatus("a lag of two timeouts", func(s rig.Status) bool { return s.LagSeconds > 4 && s.LagBytes > 0 })
	blocker.Exec("COMMIT")
	job.RequireEqual()
	job.AwaitStatus("no lag", level)
}
