package test

import (
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
)

func TestLeadersComeAndGo(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow+"; CREATE TABLE journal(n int); ALTER TABLE journal REPLICA IDENTITY FULL")
	cluster := rig.NewCluster(t, rig.Options{Coordinators: 2, Readers: 2, ElectionLease: 3 * time.Second})
	job.Start(cluster)
	load := rig.StartLoad(t, job.Source, 20*time.Millisecond, func() string { return "INSERT INTO journal VALUES (1)" })
	owner, first := job.Owner(), job.Status()
	requireSameTask := func(after string) {
		t.Helper()
		job.Wait()
		if now := job.Status(); now.Generation != first.Generation {
			t.Fatalf("the task was restarted after %s: %+v", after, job.Tasks())
		}
	}

	// A wait is in flight, held up by a lock in the sink, when its leader freezes.
	lock := begin(t, job.Sink, "LOCK TABLE journal")
	awaitBlocked(t, job.Sink)
	frozen := cluster.Leader()
	waiting := rig.Launch(t, "wait", "baton", nil, "--addr", cluster.Addr(), "wait", job.Name)
	job.Status() // about as long as the other command takes to make its call
	frozen.Freeze()
	lock.Exec("COMMIT")
	if waiting.ExitCode() != 0 {
		t.Fatalf("baton wait: %s", waiting.Output())
	}
	requireSameTask("the leader froze")
	frozen.Thaw()
	rig.Eventually(t, func() error { return rig.Mentions(frozen.Output(), "no longer the leader") })

	// The leader dies in the middle of a handoff, and the one that was frozen finishes it.
	killed, target := cluster.Leader(), cluster.Other(owner)
	owner.Freeze()
	rig.Launch(t, "reschedule", "baton", nil, "--addr", cluster.Addr(), "reschedule", job.Name, "--to", target.Name)
	job.AwaitStatus("the release to begin", func(s rig.Status) bool { return rig.Mentions(s.Detail, "releas") == nil })
	target.Freeze()
	killed.Kill()
	owner.Thaw()
	job.RequireOutcome(first.Generation, "released")
	target.Thaw()
	if first = job.AwaitSuccessor(first.Generation); first.Reader != target.Name {
		t.Fatalf("the handoff went astray: %+v", job.Tasks())
	}
	killed.Restart()

	member := cluster.Etcd.Leader()
	member.Freeze()
	requireSameTask("etcd's leader froze")

	// Without a quorum nobody leads, and the stream goes on.
	cluster.Etcd.Leader().Kill()
	for _, coordinator := range cluster.Coordinators {
		rig.Eventually(t, func() error { return rig.Mentions(cluster.Role(coordinator), "standby") })
	}
	job.Source.Exec(t, "UPDATE t SET v = 1")
	rig.Await(t, job.Sink, "SELECT v FROM t", "1")
	member.Thaw()
	cluster.Leader()
	requireSameTask("etcd lost its quorum")

	cluster.Leader().Terminate()
	load.Stop()
	requireSameTask("the leader resigned")
	job.RequireEqual()
	job.Drop()
}
