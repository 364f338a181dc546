package test

import (
	"fmt"
	"testing"
	"time"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/rig"
)

// shortLease is for tests that wait for a lease to end.
const shortLease = 3 * time.Second

// handOff disturbs the job's owner under load, and requires that another reader takes over and how the old task ended.
func handOff(job *rig.Job, load *rig.Load, disturb func(owner *rig.Node), outcomes ...string) error {
	load.Advance(20)
	before := job.AwaitState("streaming")
	disturb(job.Owner())
	after := job.AwaitSuccessor(before.Generation)
	job.RequireOutcome(before.Generation, outcomes...)
	if after.Reader == before.Reader {
		return fmt.Errorf("the job stayed on %s", after.Reader)
	}
	return nil
}

func TestPlannedHandoffs(t *testing.T) {
	forEachPair(t, func(t *testing.T, job *rig.Job, w workload) {
		cluster := rig.NewCluster(t, rig.Options{Readers: 2})
		job.Start(cluster)
		load := w.start(t, job.Source)
		for _, disturb := range []func(*rig.Node){
			func(*rig.Node) { job.Do("reschedule") },
			func(owner *rig.Node) { job.Do("reschedule", "--to", cluster.Other(owner).Name) },
			func(owner *rig.Node) {
				owner.Terminate()
				owner.Restart()
				cluster.AwaitReader(owner)
			},
			func(owner *rig.Node) {
				if result := job.Try("drain", owner.Name); result.Code != 0 {
					t.Fatal(result)
				}
			},
		} {
			rig.Must(t, handOff(job, load, disturb, "released"))
		}

		// The drained reader gets nothing, and a release schedules the stream again.
		last := job.Status()
		job.Do("release", "--generation", fmt.Sprint(last.Generation))
		if next := job.AwaitSuccessor(last.Generation); next.Reader != last.Reader {
			t.Errorf("%s was drained, but got the job", next.Reader)
		}
		load.Stop()
		job.RequireEqual()

		var stream []rig.Task
		for _, task := range job.Tasks() {
			if task.Path[len(task.Path)-1] == "stream" {
				stream = append(stream, task)
			}
		}
		// A successor that found the source still taken would be one task more.
		if len(stream) != 6 || stream[5].FamilyRoot != stream[0].Generation {
			t.Errorf("want one family of six tasks, got %+v", stream)
		}
		job.Drop()
	})
}

func TestOwnerKilledOrFrozen(t *testing.T) {
	forEachPair(t, func(t *testing.T, job *rig.Job, w workload) {
		cluster := rig.NewCluster(t, rig.Options{Readers: 2, Lease: shortLease})
		job.Start(cluster)
		load := w.start(t, job.Source)
		var victim *rig.Node

		rig.Must(t, handOff(job, load, func(owner *rig.Node) { victim = owner; owner.Kill() }, "reaped"))
		victim.Restart()
		cluster.AwaitReader(victim)

		rig.Must(t, handOff(job, load, func(owner *rig.Node) { victim = owner; owner.Freeze() }, "reaped"))
		load.Advance(20)
		job.Wait()
		victim.Thaw()
		cluster.AwaitReader(victim)

		rig.Must(t, handOff(job, load, func(*rig.Node) { job.Do("reschedule") }, "released"))
		load.Stop()
		job.RequireEqual()
		job.Drop()
	})
}

func TestFrozenOwnerCannotWriteAnOldValue(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	cluster := rig.NewCluster(t, rig.Options{Readers: 2, Lease: shortLease})
	job.Start(cluster)
	owner, before := job.Owner(), job.Status()

	// Freeze the owner in mid-statement. Once we let go, its open transaction holds the row's lock.
	locker := begin(t, job.Sink, "SELECT FROM t FOR UPDATE")
	job.Source.Exec(t, "UPDATE t SET v = 1")
	awaitBlocked(t, job.Sink)
	owner.Freeze()
	locker.Exec("COMMIT")

	job.Source.Exec(t, "UPDATE t SET v = 2")
	rig.Await(t, job.Sink, "SELECT v FROM t", "2")
	owner.Thaw()
	cluster.AwaitReader(owner)
	// This returns once the old task has stopped, whatever it did on waking.
	release(t, job, owner, before.Generation)

	job.RequireEqual()
	rig.Expect(t, job.Sink, "SELECT v FROM t", "2")
	job.RequireOutcome(before.Generation, "reaped")
	job.Drop()
}

// release calls a reader's own Release, as an operator would with grpcurl.
func release(t *testing.T, job *rig.Job, reader *rig.Node, generation uint64) *batonv1.ReleaseResponse {
	t.Helper()
	response, err := batonv1.NewReaderServiceClient(reader.Dial(t)).Release(t.Context(), &batonv1.ReleaseRequest{Job: job.Name, Generation: generation})
	rig.Must(t, err)
	return response
}

func TestRelease(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	cluster := rig.NewCluster(t, rig.Options{})
	job.Start(cluster)
	reader, first := job.Owner(), job.Status()

	// With the coordinator frozen, no successor takes the slot before we have looked.
	cluster.Coordinator.Freeze()
	if response := release(t, job, reader, first.Generation); !response.GetReleased() || response.GetPosition() == "" {
		t.Errorf("the owner's release answered %v", response)
	}
	rig.Expect(t, job.Source, "SELECT slot_name, active FROM pg_replication_slots WHERE database = current_database()", first.Tag()+" | f")
	requireNoSessions(t, job)
	cluster.Coordinator.Thaw()
	second := job.AwaitSuccessor(first.Generation)

	// A stale release, by either way, leaves the successor on the same reader alone.
	release(t, job, reader, first.Generation)
	response, err := batonv1.NewCoordinatorServiceClient(cluster.Coordinator.Dial(t)).Release(t.Context(),
		&batonv1.ReleaseRequest{Job: job.Name, Generation: first.Generation})
	if err != nil || response.GetReleased() || response.GetMessage() == "" {
		t.Errorf("a stale release answered %v, %v", response, err)
	}
	job.Source.Exec(t, "UPDATE t SET v = 1")
	job.RequireEqual()
	if job.Status().Generation != second.Generation {
		t.Errorf("a stale release ended the successor: %+v", job.Tasks())
	}
}

func TestCoordinatorCrashInMidHandoff(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	cluster := rig.NewCluster(t, rig.Options{Readers: 2})
	job.Start(cluster)
	owner, before := job.Owner(), job.Status()

	owner.Freeze() // so the release stays unanswered
	rig.Launch(t, "reschedule", "baton", nil, "--addr", cluster.Coordinator.Addr, "reschedule", job.Name)
	job.AwaitStatus("the release to begin", func(s rig.Status) bool { return rig.Mentions(s.Detail, "releas") == nil })
	cluster.Coordinator.Restart()
	job.Source.Exec(t, "UPDATE t SET v = 1")
	owner.Thaw()

	if after := job.AwaitSuccessor(before.Generation); after.Reader == owner.Name {
		t.Errorf("the handoff was forgotten: %+v", job.Tasks())
	}
	job.RequireOutcome(before.Generation, "released")
	job.RequireEqual()
	job.Drop()
}

func TestStreamOutlivesTheCoordinator(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	cluster := rig.NewCluster(t, rig.Options{Lease: shortLease})
	job.Start(cluster)
	cluster.Coordinator.Kill()
	rig.Sleep(t, shortLease+time.Second)
	job.Source.Exec(t, "UPDATE t SET v = 1")
	rig.Await(t, job.Sink, "SELECT v FROM t", "1")

	cluster.Coordinator.Restart()
	job.AwaitState("streaming")
	job.Source.Exec(t, "UPDATE t SET v = 2")
	job.RequireEqual()
	job.Drop()
}
