package scheduler

import (
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

var level = task.Progress{Phase: task.Streaming, Advanced: true, Position: offsets.LSN(1)}

func behindBy(lag time.Duration, position offsets.LSN) task.Progress {
	return task.Progress{Phase: task.Streaming, Advanced: true, Position: position, Lag: lag}
}

func (s *script) expectHealth(want Health, reason string) {
	s.Helper()
	if status := s.shopStatus(); status.Health != want || status.HealthReason != reason {
		s.Fatalf("the job is %s (%s), want %s (%s)", status.Health, status.HealthReason, want, reason)
	}
}

func TestLagIsUnknownOnceItsMeasurementIsLost(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.progress(1, level)
	s.restart()
	s.silent["a"] = true
	s.pass(time.Minute)
	if status := s.shopStatus(); status.LagKnown || status.Health != HealthStalled {
		t.Fatalf("the lag is given as %v (known: %t), and the job is %s", status.Lag, status.LagKnown, status.Health)
	}
}

func TestLagGrowsWhileTheReaderIsSilentAndAcrossARestart(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.progress(1, behindBy(time.Minute, 1))
	s.silent["a"] = true
	s.pass(lease)
	s.expectLag(time.Minute + lease)
	s.pass(lease)
	s.restart()
	s.expectLag(time.Minute + 2*lease)
}

func TestHealthOfAStream(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.pass(time.Hour)
	s.progress(1, level)
	s.expectHealth(HealthOK, "")

	s.pass(stalledAfter)
	s.progress(1, behindBy(stalledAfter, 1))
	s.expectHealth(HealthStalled, "no progress for 20s")
	s.order(1, 1, 1)
	s.expect("start 2 on a")
	s.progress(2, task.Progress{Phase: task.Copying, Rows: 10})
	s.expectHealth(HealthStalled, "no progress for 20s")

	s.progress(1, behindBy(highLag, 2))
	s.expectHealth(HealthWarning, "the sink is 1m0s behind")
	s.ok(s.Pause("shop"))
	s.pass(time.Minute)
	s.expectHealth(HealthPaused, "")
}

func TestHealthOfACopy(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.progress(1, task.Progress{Phase: task.Copying, LagUnknown: true})
	s.order(1, 1, 1)
	s.expect("start 2 on a")
	for _, want := range []Health{HealthOK, HealthStalled} {
		s.pass(stalledAfter)
		s.progress(2, task.Progress{Phase: task.Copying, Rows: 10})
		if got := s.shopStatus().Health; got != want {
			t.Fatalf("the job is %s, want %s", got, want)
		}
	}
	s.finish(1, task.Failed)
	s.expectHealth(HealthFailed, "")
}
