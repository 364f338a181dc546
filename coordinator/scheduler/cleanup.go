package scheduler

import (
	"slices"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
)

// orphan is an ended task that may have left sessions at its servers.
type orphan struct {
	Task
	failures int
}

func (s *Scheduler) evict(j *jobState, o *orphan) {
	if s.jobs[j.ID] == j {
		j.orphans[o.ID.Generation] = o
		j.evicting++
		s.call(EvictCall{Task: o.ID, Spec: j.Spec})
	}
}

// Evicted answers an EvictCall. Giving up is safe, since every successor evicts its predecessors too.
func (s *Scheduler) Evicted(id task.ID, err error) {
	j := s.jobs[id.Job]
	if j == nil || j.orphans[id.Generation] == nil {
		return
	}
	j.evicting--
	o := j.orphans[id.Generation]
	delete(j.orphans, id.Generation)
	if o.failures++; err != nil && o.failures < evictAttempts {
		s.after(backoff(2*o.failures), func() { s.evict(j, o) })
	} else {
		o.Orphaned = false
		s.saveTask(o.Task)
	}
	s.tryDrop(j)
}

// guardLater keeps a watch on the source for as long as the job exists. A stream task that is past
// its setup keeps that watch itself.
func (s *Scheduler) guardLater(j *jobState) {
	s.after(guardInterval, func() {
		switch {
		case s.jobs[j.ID] != j, j.Standing == CutOver:
		case j.dropInFlight, j.watched(), j.Cutover.HoldsJob():
			s.guardLater(j)
		default:
			s.call(GuardCall{Job: j.ID, Spec: j.Spec})
		}
	})
}

// Guarded answers a GuardCall.
func (s *Scheduler) Guarded(call GuardCall, err error) {
	if j := s.jobs[call.Job]; j != nil {
		s.guardLater(j)
		s.SourceChecked(call, err)
	}
}

// SourceChecked takes the result of a guard that the scheduler did not ask for.
func (s *Scheduler) SourceChecked(call GuardCall, err error) {
	j := s.jobs[call.Job]
	if j == nil {
		return
	}
	switch {
	case !fault.NeedsPerson(err), j.Standing == Dropping, j.Cutover.HoldsJob():
	case slices.Contains(j.Spec.ChangedKeys(&call.Spec), "from"): // it tried credentials that have since been replaced
	case j.Standing == Active:
		s.fail(j, err.Error())
	case j.Error != err.Error():
		s.setError(j, err.Error())
		s.saveJob(j)
	}
}

// Drop releases the job's tasks, then has its source and sink cleaned up, then forgets it.
func (s *Scheduler) Drop(name string) error {
	j, err := s.job(name)
	if err != nil {
		return err
	}
	if err := j.duringCutover(); err != nil {
		return err
	}
	if j.Standing == CutOver {
		// The cutover has removed it from both servers, one of which may be gone by now.
		s.removeJob(j)
		return nil
	}
	if j.Standing != Dropping {
		j.Error = ""
	}
	s.setStanding(j, Dropping)
	return nil
}

func (s *Scheduler) tryDrop(j *jobState) {
	if j.Standing == Dropping && s.jobs[j.ID] == j && !j.dropInFlight && j.evicting == 0 && len(j.running()) == 0 {
		j.dropInFlight = true
		s.call(DropCall{Job: j.ID, Spec: j.Spec})
	}
}

// Dropped answers a DropCall.
func (s *Scheduler) Dropped(id uuid.UUID, err error) {
	j := s.jobs[id]
	if j == nil {
		return
	}
	j.dropInFlight = false
	if err == nil {
		s.removeJob(j)
		return
	}
	j.Error = err.Error()
	j.dropFailures++
	s.saveJob(j)
	failures := j.dropFailures
	s.after(backoff(failures), func() {
		if j.dropFailures == failures {
			s.tryDrop(j)
		}
	})
}

// removeJob deletes every record of a job.
func (s *Scheduler) removeJob(j *jobState) {
	delete(s.jobs, j.ID)
	if s.names[j.Spec.Name] == j {
		delete(s.names, j.Spec.Name)
	}
	s.effects.Changes.Dropped = append(s.effects.Changes.Dropped, j.ID)
	s.touch(j)
}
