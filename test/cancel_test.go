package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// requireNoSessions does not wait: a command that stops a task returns only when its sessions are gone.
// The coordinator's own brief visits are not a task's.
func requireNoSessions(t *testing.T, job *rig.Job) {
	t.Helper()
	for _, db := range []rig.Database{job.Source, job.Sink} {
		rig.Expect(t, db, `SELECT application_name, state, query FROM pg_stat_activity
			WHERE datname = current_database() AND application_name ~ '^baton_[0-9a-f]+_\d+_[1-9]\d*$'`, "")
	}
}

// blockStreamAtSink starts the job on oneRow, and leaves its next write waiting for a lock that is never given up.
func blockStreamAtSink(t *testing.T, job *rig.Job, cluster *rig.Cluster) *rig.Session {
	t.Helper()
	job.Start(cluster)
	locker := begin(t, job.Sink, "SELECT FROM t FOR UPDATE")
	job.Source.Exec(t, "UPDATE t SET v = 1")
	awaitBlocked(t, job.Sink)
	return locker
}

// A server does not notice a closed connection while it waits for a lock, so only a cancel on the server passes these.
func TestStoppingCancelsOnTheServer(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*rig.Job){
		"pause":   func(job *rig.Job) { job.Do("pause") },
		"drop":    func(job *rig.Job) { job.Do("drop") },
		"SIGTERM": func(job *rig.Job) { job.Owner().Terminate() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.NewCluster(t, rig.Options{})
			job := postgresJob(t, oneRow)
			blockStreamAtSink(t, job, cluster)
			stop(job)
			requireNoSessions(t, job)

			cluster.Readers[0].Restart()
			job = rig.NewJob(t, privatePostgres(t, nil), rig.Sink(t, "postgresql"))
			job.Source.Exec(t, wideTable)
			blockCopyAtSource(t, job, cluster)
			stop(job)
			rig.Expect(t, job.Source, "SELECT count(*)"+blockedSessions, "0")
			requireNoSessions(t, job)
		})
	}
}

func TestPauseSucceedsWhenNoServerAnswers(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	source, sink := servers.NewLink(t, job.SourceAddr), servers.NewLink(t, job.SinkAddr)
	job.SourceAddr, job.SinkAddr = source.Addr, sink.Addr
	locker := blockStreamAtSink(t, job, rig.NewCluster(t, rig.Options{}))
	source.BlackHole()
	sink.BlackHole()
	job.Do("pause")
	job.AwaitState("paused")
	source.Heal()
	sink.Heal()
	job.AwaitNoSessions()

	locker.Exec("COMMIT")
	job.Do("resume")
	job.RequireEqual()
}

func TestReaperWithNoReaderAlive(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*rig.Node){"killed": func(n *rig.Node) { n.Kill() }, "frozen": (*rig.Node).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := postgresJob(t, oneRow)
			cluster := rig.NewCluster(t, rig.Options{Lease: shortLease})
			locker := blockStreamAtSink(t, job, cluster)
			bystander := rig.Connect(t, job.Source)
			reader, before := job.Owner(), job.Status()

			lose(reader)
			job.RequireOutcome(before.Generation, "reaped")
			job.AwaitNoSessions()
			bystander.Exec("SELECT 1")
			if kept := job.Source.Belongings(t); !slices.Contains(kept, fmt.Sprint("slot ", before.Tag())) {
				t.Errorf("the slot is gone: %q", kept)
			}

			locker.Exec("COMMIT")
			reader.Restart()
			job.RequireEqual()
		})
	}
}
