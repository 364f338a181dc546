package scheduler

import (
	"testing"

	"github.com/baton-cdc/baton/internal/task"
)

// restart replaces the scheduler with one that has only what the old one stored.
func (s *script) restart() {
	s.collect()
	stored := Records{Issued: s.issued}
	for _, changes := range s.stored {
		if len(changes.Jobs) > 0 {
			stored.Jobs = changes.Jobs[len(changes.Jobs)-1:]
		}
	}
	for _, t := range sorted(s.tasks) {
		stored.Tasks = append(stored.Tasks, t.Task)
	}
	for _, r := range s.readers {
		stored.Readers = append(stored.Readers, r.Reader)
	}
	s.Scheduler, s.calls = Restore(stored, lease, s.now), nil
}

func TestHandoffWaitsForItsReaderToFindTheNewCoordinator(t *testing.T) {
	halfDone := func(t *testing.T, to string) *script {
		s := newScript(t, "a", "b")
		s.expect("start 1 on a")
		s.ok(s.Reschedule("shop", to))
		s.restart()
		s.expect("probe a", "probe b", "release 1")
		s.beat("a")
		s.ReleaseAnswered(s.id(1), task.Result{})
		s.expect()
		return s
	}
	for _, to := range []string{"b", ""} {
		t.Run("to "+to, func(t *testing.T) {
			s := halfDone(t, to)
			s.restart()
			s.beat("a")
			s.expect("probe a", "probe b")
			s.beat("b")
			s.expect("start 2 on b")
		})
	}
	t.Run("but only for a lease", func(t *testing.T) {
		s := halfDone(t, "b")
		s.silent["b"] = true
		s.pass(lease + s.TickInterval())
		s.expect("start 2 on a")
	})
}

func TestOwnerIsTheTaskThatWasStored(t *testing.T) {
	s := newScript(t, "a", "b")
	s.expect("start 1 on a")
	stored := s.stored[0]
	s.silent["a"] = true
	s.pass(2 * lease)
	s.expect("evict 1", "start 2 on b")
	reaping := s.stored[len(s.stored)-1]
	stored.Issued, stored.Jobs = reaping.Issued, reaping.Jobs[len(reaping.Jobs)-1:]

	s.Scheduler = Restore(stored, lease, s.now)
	if owner := s.expectJob(Active, "").Owner; owner != (Owner{Reader: "a", Generation: 1}) {
		t.Fatalf("the stream's task is generation 1 on a, but its owner is %v", owner)
	}
}
