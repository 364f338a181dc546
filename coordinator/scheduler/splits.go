package scheduler

import (
	"slices"

	"github.com/baton-cdc/baton/internal/task"
)

func (j *jobState) addSplit(record Split) *unitState {
	u := &unitState{Split: record, job: j}
	j.splits[u.Unit] = u
	return u
}

// ordered reports whether the split belongs to the order that is being carried out.
func (u *unitState) ordered() bool { return u.Order == u.job.Order && u.Order != OrderID{} }

// OrderSplits replaces the job's pending splits with those that its stream task names. Splits that
// are already running go on. Repeating an order changes nothing.
func (s *Scheduler) OrderSplits(stream task.ID, sequence uint64, order task.CopyOrder) error {
	t := s.live(stream)
	if t == nil || stream.Unit != task.Stream {
		return task.ErrFenced
	}
	if err := checkOrder(order); err != nil {
		return err
	}
	j, id := t.unit.job, OrderID{Generation: stream.Generation, Sequence: sequence}
	if j.Standing != Active || t.outdated() || j.Order.Generation == id.Generation && j.Order.Sequence >= sequence {
		return nil
	}
	j.Order = id
	builds := s.countOrder(j, order)
	for _, ref := range order.Pending {
		s.orderSplit(j, ref, builds[ref.Unit])
	}
	s.requeueSplits(j)
	s.saveJob(j)
	return nil
}

func checkOrder(order task.CopyOrder) error {
	for _, ref := range order.Pending {
		if ref.Unit == task.Stream || len(ref.Path) == 0 || len(ref.Path) >= MaxPathDepth {
			return refusef("split %d has a path of %d parts: a split needs a number from 1, and a path of 1 to %d parts",
				ref.Unit, len(ref.Path), MaxPathDepth-1)
		}
	}
	return nil
}

func (s *Scheduler) orderSplit(j *jobState, ref task.SplitRef, builds bool) {
	u := j.splits[ref.Unit]
	if u == nil {
		u = j.addSplit(Split{Job: j.ID, Unit: ref.Unit})
	}
	if path := append([]string{j.Spec.Name}, ref.Path...); !slices.Equal(path, u.Path) {
		u.Path, u.Root = path, 0
		s.release(u.task, Handoff{Reason: "the copy was planned again"})
	}
	u.Order, u.Builds = j.Order, builds
	s.saveSplit(u)
}

// requeueSplits rebuilds the job's backlog after its order has changed. With no order, as in a paused
// job, the splits are kept so that their families go on when they are ordered again.
func (s *Scheduler) requeueSplits(j *jobState) {
	j.backlog, j.remaining = nil, 0
	for _, u := range sorted(j.splits) {
		switch {
		case u.ordered():
			j.remaining++
			if j.admitted[u.Unit] == nil {
				j.backlog = append(j.backlog, u)
			}
		case u.task != nil:
			s.release(u.task, Handoff{Reason: "the split is no longer needed"})
		default:
			s.retire(u)
		}
	}
	// A crash can fall between storing that a split is done, and that its error has passed.
	if j.Standing == Active && j.ErrorUnit != task.Stream && j.splits[j.ErrorUnit] == nil {
		j.Error = ""
	}
	s.admit(j)
}

// admit lets splits out of the backlog. One that waits to be retried keeps its place, so that
// an outage does not send every split of the job to fail in turn.
func (s *Scheduler) admit(j *jobState) {
	for len(j.backlog) > 0 && len(j.admitted) < j.Spec.CopyParallelism {
		u := j.backlog[0]
		j.backlog = j.backlog[1:]
		j.admitted[u.Unit] = u
		s.schedule(u)
	}
}

func (j *jobState) runningSplits() (running int) {
	for _, u := range j.admitted {
		if u.task != nil {
			running++
		}
	}
	return running
}

func (s *Scheduler) completeSplit(t *taskState) {
	u, j := t.unit, t.unit.job
	if u.Root != t.Root {
		return // the task belongs to an earlier plan
	}
	if u.ordered() {
		j.remaining--
		s.countSplit(t)
	}
	u.Order = OrderID{}
	s.forget(u)
}

// freeSplit frees the place of a split whose task has ended, unless it is to run again.
func (s *Scheduler) freeSplit(u *unitState) {
	if !u.ordered() {
		s.retire(u)
	}
	s.admit(u.job)
}

func (s *Scheduler) retire(u *unitState) {
	j := u.job
	delete(j.admitted, u.Unit)
	s.recovered(u)
	if j.Order != (OrderID{}) {
		s.forget(u)
	}
}

func (s *Scheduler) forget(u *unitState) {
	if !u.Gone {
		u.Gone = true
		delete(u.job.splits, u.Unit)
		s.saveSplit(u)
	}
}

// SplitsDone reports whether every split of that order has completed.
func (s *Scheduler) SplitsDone(stream task.ID, sequence uint64) (bool, error) {
	t := s.live(stream)
	if t == nil {
		return false, task.ErrFenced
	}
	j := t.unit.job
	return j.Order == OrderID{Generation: stream.Generation, Sequence: sequence} && j.remaining == 0, nil
}
