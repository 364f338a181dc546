package scheduler

import (
	"time"

	"github.com/baton-cdc/baton/internal/task"
)

// unitState is a job's stream or one of its splits. Only a split's embedded record is stored.
type unitState struct {
	Split
	job      *jobState
	task     *taskState // its owner, or nil
	waiting  bool       // in one of the scheduler's queues
	failures int        // in a row
	retryAt  time.Time
	next     Handoff // where the next task should go
}

// wanted reports whether the unit should have an owner.
func (u *unitState) wanted() bool {
	return u.job.Standing == Active && !u.job.Cutover.HoldsJob() && (u.Unit == task.Stream || u.job.admitted[u.Unit] == u && u.ordered())
}

func (s *Scheduler) ready(u *unitState) bool {
	return u.task == nil && u.wanted() && !u.retryAt.After(s.now)
}

// schedule queues the unit for a reader, if it needs one now.
func (s *Scheduler) schedule(u *unitState) {
	if u.waiting || !s.ready(u) {
		return
	}
	u.waiting = true
	if u.Unit == task.Stream {
		s.waitingStreams = append(s.waitingStreams, u)
	} else {
		s.waitingSplits = append(s.waitingSplits, u)
	}
}

func (s *Scheduler) retryLater(u *unitState) {
	u.failures++
	delay := backoff(u.failures)
	u.retryAt = s.now.Add(delay)
	s.after(delay, func() { s.schedule(u) })
}

// place assigns units from the front of a queue until no reader has room, and returns the rest.
func (s *Scheduler) place(queue []*unitState) []*unitState {
	for ; len(queue) > 0; queue = queue[1:] {
		u := queue[0]
		if s.ready(u) {
			r := s.choose(u)
			if r == nil {
				break
			}
			if r.connected {
				s.assign(u, r)
			} else {
				r.held = append(r.held, u)
			}
		}
		u.waiting, queue[0] = false, nil
	}
	return queue
}

// choose returns the reader that was asked for, or else the least loaded, or nil if none has room.
func (s *Scheduler) choose(u *unitState) (best *readerState) {
	usable := (*readerState).takesTasks
	if u.next.To != "" || u.next.Avoid != "" {
		usable = (*readerState).takesHandoffs
	}
	for _, r := range s.readers {
		switch {
		case !usable(r), u.Unit != task.Stream && r.splits >= splitsPerReader:
		case r.Name == u.next.To:
			return r
		case best == nil, best.Name == u.next.Avoid, r.Name != u.next.Avoid && len(r.tasks) < len(best.tasks):
			best = r
		}
	}
	return best
}

func (s *Scheduler) issue(generation task.Generation) {
	s.issued, s.effects.Changes.Issued = generation, generation
}

func (s *Scheduler) assign(u *unitState, r *readerState) {
	s.issue(s.issued + 1)
	j := u.job
	u.next = Handoff{}
	if u.Root == 0 {
		u.Root = s.issued
	}
	if u.Unit == task.Stream {
		j.Root, j.Owner = u.Root, Owner{Reader: r.Name, Generation: s.issued}
		s.saveJob(j)
	} else {
		s.saveSplit(u)
	}
	t := s.attach(u, r, Task{
		ID:     task.ID{Job: j.ID, Unit: u.Unit, Generation: s.issued},
		Reader: r.Process, Root: u.Root, Path: u.Path, StartedAt: s.now,
	})
	s.saveTask(t.Task)
	s.askToStart(t)
}
