package test

import (
	"reflect"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestSetupTimeout(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	link := servers.NewLink(t, job.SourceAddr)
	job.SourceAddr, job.Options = link.Addr, "setup_timeout: 1s"
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Do("pause")
	paused := job.Tasks()

	link.BlackHole()
	job.Do("resume")
	status := job.AwaitStatus("repeated setup timeouts", func(s rig.Status) bool { return s.SetupTimeouts >= 2 })
	if status.SetupTimeoutSeconds <= 1 || status.Position == "" {
		t.Errorf("want a longer limit and the old position, got %+v", status)
	}
	job.RequireOutcome(job.Tasks()[len(paused)].Generation, "setup_timeout")

	link.Heal()
	job.Source.Exec(t, "UPDATE t SET v = 1")
	job.RequireEqual()
	job.AwaitStatus("the count to clear", func(s rig.Status) bool { return s.SetupTimeouts == 0 })
	job.Drop()
}

func TestIdleSourceIsNoTimeout(t *testing.T) {
	t.Parallel()
	// On a server of its own, nobody else moves the log.
	job := rig.NewJob(t, privatePostgres(t, map[string]string{"autovacuum": "off"}), rig.Sink(t, "postgresql"))
	job.Source.Exec(t, oneRow)
	job.Options = "task_timeout: 4s"
	job.Start(rig.NewCluster(t, rig.Options{}))
	before := job.Status()
	job.Do("reschedule") // this task never sees a change
	idle := job.AwaitSuccessor(before.Generation)
	rig.Sleep(t, 6*time.Second)
	if now := job.Status(); now.Generation != idle.Generation || now.State != "streaming" {
		t.Errorf("an idle stream was ended: %+v", job.Tasks())
	}
}

func TestLongSearchThroughTheLogFinishes(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, privatePostgres(t, nil), rig.Sink(t, "postgresql"))
	job.Source.Exec(t, oneRow+"; CREATE TABLE noise(pad text)")
	job.Options = "tables: [t]\nsetup_timeout: 1s"
	job.Start(rig.NewCluster(t, rig.Options{}))

	// Each new task has to read from the start of this transaction.
	old := begin(t, job.Source, "INSERT INTO t VALUES (2, 0)")
	job.Source.Exec(t, "INSERT INTO noise SELECT repeat('n', 100) FROM generate_series(1, 400000)")
	job.Wait()
	before := job.AwaitStatus("the distance to show", func(s rig.Status) bool { return s.RetainedBytes > 40e6 })
	job.Do("reschedule")
	job.AwaitSuccessor(before.Generation)
	old.Exec("COMMIT")
	job.Wait()
	rig.Expect(t, job.Sink, "SELECT id FROM t ORDER BY id", "1\n2")
}

func TestTaskTimeoutMeansNoProgress(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE t(id int PRIMARY KEY, pad text)")
	link := servers.NewLink(t, job.SourceAddr)
	job.SourceAddr, job.Options = link.Addr, "task_timeout: 4s"
	job.Start(rig.NewCluster(t, rig.Options{}))
	first := job.Status()

	// This transaction takes six seconds to arrive, but keeps moving.
	link.Throttle(100)
	job.Source.Exec(t, "INSERT INTO t SELECT g, repeat('p', 1000) FROM generate_series(1, 600) g")
	job.RequireEqual()
	if job.Status().Generation != first.Generation {
		t.Fatalf("a moving transaction was ended: %+v", job.Tasks())
	}
	link.Heal()

	locker := begin(t, job.Sink, "LOCK t IN SHARE MODE")
	job.Source.Exec(t, "DELETE FROM t WHERE id = 1")
	job.RequireOutcome(first.Generation, "task_timeout")
	rig.Expect(t, job.Sink, "SELECT count(*) FROM pg_stat_activity WHERE application_name = '"+first.Session()+"'", "0")
	locker.Exec("COMMIT")
	job.RequireEqual()
}

// The old connections stay open at the server, with the slot or the sink's locks, and new ones work.
func TestBlackHoledLink(t *testing.T) {
	forEachPair(t, func(t *testing.T, job *rig.Job, w workload) {
		source, sink := servers.NewLink(t, job.SourceAddr), servers.NewLink(t, job.SinkAddr)
		job.SourceAddr, job.SinkAddr, job.Options = source.Addr, sink.Addr, "task_timeout: 4s"
		job.Start(rig.NewCluster(t, rig.Options{}))
		load := w.start(t, job.Source)
		for _, link := range []*servers.Link{source, sink} {
			before := job.AwaitState("streaming")
			// A Doris writer may have no connection open at this moment, and then has none to strand.
			_, connectionless := job.Sink.(rig.Doris)
			if connectionless = connectionless && link == sink; connectionless {
				link.BlackHole()
			} else {
				link.Strand()
			}
			job.RequireOutcome(before.Generation, "task_timeout", "interrupted")
			if connectionless {
				link.Heal()
			}
			job.Wait()
			link.Heal() // what the old task sent arrives now

			load.Advance(20)
			link.Cut()
			job.AwaitStatus("an error", func(s rig.Status) bool { return s.Error != "" })
			link.Heal()
			job.Wait()
		}
		load.Stop()
		job.RequireEqual()
		job.Drop()
	})
}

func TestCopyIsExemptFromTheSetupTimeout(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	job.Options = "setup_timeout: 1s"
	open := closeGate(t, job.Sink, "true")
	job.Submit(rig.NewCluster(t, rig.Options{}))
	awaitBlocked(t, job.Sink)
	before := job.Tasks()
	rig.Sleep(t, 2500*time.Millisecond)
	if after := job.Tasks(); !reflect.DeepEqual(before, after) {
		t.Errorf("a slow copy was disturbed: %+v", after)
	}
	open()
	job.RequireEqual()
}
