package scheduler

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func TestPlacementGoesToTheLeastLoaded(t *testing.T) {
	s := newScript(t, "a", "b")
	s.Create(uuid.New(), s.spec("second", func(*batonv1.JobSpec) {}))
	s.Create(uuid.New(), s.spec("third", func(*batonv1.JobSpec) {}))
	s.expect("start 1 on a", "start 2 on b", "start 3 on a")
	s.ok(s.Reschedule("second", ""))
	s.ReleaseAnswered(s.id(2), task.Result{})
	s.expect("release 2", "start 4 on a")
}

func TestCallsAreRepeatedUntilAnswered(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.StartFailed(s.id(1), errors.New("lost"))
	s.pass(firstBackoff)
	s.expect("start 1 on a")
	s.ok(s.Reschedule("shop", ""))
	s.ReleaseFailed(s.id(1))
	s.pass(2 * lease)
	s.expect("release 1", "release 1")
	s.ReleaseAnswered(s.id(1), task.Result{})
	s.expect("start 2 on a")
	s.ReleaseAnswered(s.id(1), task.Result{})
	s.StartAnswered(s.id(1), false)
	s.finish(1, task.Failed)
	s.expect()
	s.expectJob(Active, "")
}

func TestSilentReaderKeepsItsTaskForTheWholeLease(t *testing.T) {
	s := newScript(t, "a", "b")
	s.expect("start 1 on a")
	s.silent["a"] = true
	s.Disconnected(process("a"))
	s.Probed(process("a"), false)
	s.pass(lease)
	s.expect("probe a", "probe a")
	s.pass(s.TickInterval())
	s.expect("evict 1", "start 2 on b")
	renewal, err := s.Heartbeat(Heartbeat{Reader: process("a"), Reports: []task.Report{{ID: s.id(1)}}})
	if err != nil || !renewal.Roster.Stale(s.id(1)) {
		t.Fatalf("the returning reader was told %+v, %v", renewal, err)
	}
	for range evictAttempts - 1 {
		s.Evicted(s.id(1), errors.New("down"))
		s.pass(maxBackoff)
		s.expect("evict 1")
	}
	s.Evicted(s.id(1), errors.New("down"))
	s.pass(maxBackoff)
	s.expect()
}

func TestFrozenCoordinatorReapsNobodyOnWaking(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.silent["a"] = true
	s.SetTime(s.now.Add(time.Minute))
	s.Tick()
	s.pass(lease / 2)
	s.expect()
	s.pass(lease / 2)
	s.expect("evict 1")
}

func TestTransientErrorsBackOffUntilATaskAdvances(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	fail := func(generation task.Generation, wait time.Duration) {
		t.Helper()
		s.finish(generation, []task.Outcome{task.Interrupted, task.TaskTimeout, task.Fenced}[generation%3])
		s.pass(wait - s.TickInterval())
		s.expect()
		s.pass(s.TickInterval())
		s.expect(fmt.Sprintf("start %d on a", generation+1))
		s.expectJob(Active, "why")
	}
	for i, wait := range []time.Duration{100, 200, 400, 800, 1600, 3200, 6400, 10000, 10000} {
		fail(task.Generation(i+1), wait*time.Millisecond)
	}
	s.progress(10, task.Progress{Advanced: true})
	s.expectJob(Active, "")
	fail(10, 100*time.Millisecond)
}

func TestSetupTimeoutIsNoFailureAndLengthens(t *testing.T) {
	s := newScript(t, "a")
	for i, want := range []time.Duration{30, 60, 120, 240, 480, 960, 960} {
		generation := task.Generation(i + 1)
		s.expect(fmt.Sprintf("start %d on a", generation))
		if got := s.starts[generation].Spec.SetupTimeout; got != want*time.Second || s.expectJob(Active, "").SetupTimeouts != uint32(i) {
			t.Fatalf("task %d got %s", generation, got)
		}
		s.finish(generation, task.SetupTimeout)
	}
	s.expect("start 8 on a")
	s.progress(8, task.Progress{Advanced: true})
	if status := s.expectJob(Active, ""); status.SetupTimeouts != 0 || status.SetupTimeout != 30*time.Second {
		t.Fatalf("after progress: %d, %s", status.SetupTimeouts, status.SetupTimeout)
	}
}

func TestUpdate(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	rotated := s.spec("shop", func(spec *batonv1.JobSpec) { spec.From = "postgresql://cdc:new@db3/shop" })
	s.ok(s.Update(rotated))
	s.finish(1, task.Failed) // with the old password
	s.expect("release 1", "start 2 on a")
	if password, _ := s.starts[2].Spec.From.Reveal().User.Password(); password != "new" {
		t.Fatalf("the next task has the password %q", password)
	}
	s.ok(s.Update(rotated))
	s.expect()
	s.finish(2, task.Failed)
	s.expectJob(Failed, "why")
	s.ok(s.Update(rotated))
	s.expect("start 3 on a")
	s.ok(s.Pause("shop"))
	s.finish(3, task.Released)
	s.ok(s.Update(s.spec("shop", func(*batonv1.JobSpec) {})))
	s.expect("release 3")
	s.expectJob(Paused, "")

	for key, edit := range map[string]func(*batonv1.JobSpec){
		"source database": func(spec *batonv1.JobSpec) { spec.From += "2" },
		"sink database":   func(spec *batonv1.JobSpec) { spec.To = "mysql://db2/replica" },
		"mode":            func(spec *batonv1.JobSpec) { spec.Mode = batonv1.Mode_MODE_LATEST },
		"publication":     func(spec *batonv1.JobSpec) { spec.Publication = "p" },
	} {
		if err := s.Update(s.spec("shop", edit)); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "its "+key+" cannot") {
			t.Errorf("a change of %s got %v", key, err)
		}
	}
}

func TestPositionIsStoredLazily(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.stored = nil
	for lsn := range offsets.LSN(60) {
		s.progress(1, task.Progress{Position: lsn + 1})
		s.pass(time.Second)
	}
	if position := s.expectJob(Active, "").Position.Position; len(s.stored) != 2 || position != offsets.LSN(60) {
		t.Fatalf("reached %v in %d writes", position, len(s.stored))
	}
}

func TestGuardWatchesAJobThatNoTaskDoes(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.progress(1, task.Progress{Phase: task.Streaming})
	s.pass(2 * guardInterval)
	s.ok(s.Pause("shop"))
	s.finish(1, task.Released)
	if s.pass(3 * guardInterval); s.guards != 3 {
		t.Fatalf("guarded %d times, want 3", s.guards)
	}
	guard := GuardCall{Job: s.shop, Spec: s.starts[1].Spec}
	s.Guarded(guard, errors.New("unreachable"))
	s.expectJob(Paused, "")
	stop := fault.Stopf("add a key", "unpublished")
	s.Guarded(guard, stop)
	s.expectJob(Paused, stop.Error())
	s.ok(s.Resume("shop"))
	s.Guarded(guard, stop)
	s.expectJob(Failed, stop.Error())

	s.ok(s.Update(s.spec("shop", func(spec *batonv1.JobSpec) { spec.From = "postgres://cdc:new@db1/shop" })))
	s.Guarded(guard, stop) // it set out with the old password
	s.expectJob(Active, "")
}

func TestDropWaitsForTasksAndEvictions(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.ok(s.Drop("shop"))
	s.ReleaseAnswered(s.id(1), task.Result{Outcome: task.Released, SessionsLeft: true})
	s.expect("release 1", "evict 1")
	s.Evicted(s.id(1), nil)
	s.Dropped(s.shop, errors.New("down"))
	s.expectJob(Dropping, "down")
	s.pass(firstBackoff)
	s.expect("drop", "drop")
	s.Dropped(s.shop, nil)
	if s.pass(guardInterval); len(s.jobs)+len(s.names)+len(s.tasks)+len(s.timers) != 0 {
		t.Fatalf("left behind: %+v", s.Scheduler)
	}
}

func TestSplitsGoOnThroughAHandoff(t *testing.T) {
	s := newScript(t, "a", "b")
	s.expect("start 1 on a")
	s.order(1, 1, 1, 2, 3, 4, 5)
	s.expect("start 2 on b", "start 3 on a", "start 4 on b", "start 5 on a")
	s.finish(2, task.Completed)
	s.order(1, 1, 1, 2, 3, 4, 5) // a repeated call
	s.expect("start 6 on b")

	s.ok(s.Reschedule("shop", "b"))
	s.finish(1, task.Released)
	s.expect("release 1", "start 7 on b")
	if err := s.OrderSplits(s.id(1), 2, task.CopyOrder{}); !errors.Is(err, task.ErrFenced) {
		t.Fatalf("a stale order got %v", err)
	}
	s.order(7, 1, 1, 2, 3, 4) // the ledger has split 5, and lacks split 1
	s.finish(6, task.Released)
	s.expect("release 6", "start 8 on a")
	for _, generation := range []task.Generation{3, 4, 5, 8} {
		s.expectSplitsDone(7, 1, false)
		s.finish(generation, task.Completed)
	}
	s.expectSplitsDone(7, 1, true)
	if progress := s.expectJob(Active, "").Copy; progress.SplitsDone != 4 || len(s.jobs[s.shop].splits) != 0 {
		t.Fatalf("got %+v", progress)
	}
	s.order(7, 2, 3)
	s.expect("start 9 on a")
	s.expectSplitsDone(7, 2, false)
}

func TestFailedSplitStopsTheJobAndKeepsItsFamily(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.order(1, 1, 1, 2)
	s.expect("start 2 on a", "start 3 on a")
	s.finish(2, task.Failed)
	s.expect("release 3", "release 1")
	s.finish(1, task.Released)
	s.finish(3, task.Released)
	s.expectJob(Failed, "why")
	s.ok(s.Resume("shop"))
	s.expect("start 4 on a")
	s.order(4, 1, 1, 2)
	s.expect("start 5 on a", "start 6 on a")
	if root := s.tasks[5].Root; root != 2 {
		t.Fatalf("the retry has root %d", root)
	}
}

func TestRetryingSplitsHoldTheirPlaces(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.order(1, 1, 1, 2, 3, 4, 5)
	s.expect("start 2 on a", "start 3 on a", "start 4 on a", "start 5 on a")
	s.finish(2, task.Interrupted)
	s.progress(1, task.Progress{Phase: task.Copying, Advanced: true})
	s.expect()
	s.expectJob(Active, "why")
	s.pass(firstBackoff)
	s.expect("start 6 on a")
	s.progress(6, task.Progress{Rows: 7, Advanced: true})
	if status := s.expectJob(Active, ""); s.id(6).Unit != 1 || status.Copy.Rows != 7 {
		t.Fatalf("retried split %d, with %+v", s.id(6).Unit, status.Copy)
	}
	deep := task.CopyOrder{Pending: []task.SplitRef{{Unit: 1, Path: slices.Repeat([]string{"x"}, MaxPathDepth)}}}
	if err := s.OrderSplits(s.id(1), 2, deep); !errors.Is(err, ErrRefused) {
		t.Fatalf("a path past the limit got %v", err)
	}
}

func TestErrorOfASplitThatIsGoneDoesNotSurviveARestart(t *testing.T) {
	s := newScript(t)
	record := s.expectJob(Active, "").Job
	record.Error, record.ErrorUnit = "why", 2
	s.Scheduler = Restore(Records{Jobs: []Job{record}}, lease, s.now)
	s.expectJob(Active, "")
}

// BenchmarkHandoff moves one job among ever more of them, on a fixed number of readers.
func BenchmarkHandoff(b *testing.B) {
	for _, jobs := range []int{100, 10_000} {
		b.Run(fmt.Sprint(jobs, "_jobs"), func(b *testing.B) {
			s := newScript(b, "a", "b", "c")
			for i := range jobs - 1 {
				s.Create(uuid.New(), s.spec(fmt.Sprint("job", i), func(*batonv1.JobSpec) {}))
			}
			s.Flush()
			for b.Loop() {
				s.ok(s.Reschedule("shop", ""))
				s.ReleaseAnswered(s.Flush().Calls[0].(ReleaseCall).Task, task.Result{})
				s.Flush()
			}
		})
	}
}
