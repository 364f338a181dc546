package sim_test

import (
	"slices"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
)

// store stands for etcd. It checks each record as it is written.
type store struct {
	*world
	scheduler.Records
	ids   map[task.Generation]task.ID
	ended map[task.Generation]task.Outcome
}

// put replaces, adds or deletes the record that matches.
func put[Record any](records []Record, record Record, keep bool, matches func(Record) bool) []Record {
	if records = slices.DeleteFunc(records, matches); keep {
		return append(records, record)
	}
	return records
}

// writes lists the atomic steps in which changes may be stored.
func (s *store) writes(changes scheduler.Records) (steps []func()) {
	if changes.Issued != 0 {
		steps = append(steps, func() {
			s.require(changes.Issued > s.Issued, "one counter", "it went from %d to %d", s.Issued, changes.Issued)
			s.Issued = changes.Issued
		})
	}
	for _, split := range changes.Splits {
		steps = append(steps, func() {
			s.Splits = put(s.Splits, split, !split.Gone, func(old scheduler.Split) bool { return old.Job == split.Job && old.Unit == split.Unit })
		})
	}
	for _, job := range changes.Jobs {
		steps = append(steps, func() { s.putJob(job) })
	}
	for _, t := range changes.Tasks {
		steps = append(steps, func() { s.putTask(t) })
	}
	for _, r := range changes.Readers {
		steps = append(steps, func() {
			s.Readers = put(s.Readers, r, !r.Gone, func(old scheduler.Reader) bool { return old.Name == r.Name })
		})
	}
	for _, id := range changes.Dropped {
		steps = append(steps, func() { s.drop(id) })
	}
	return steps
}

func (s *store) putJob(job scheduler.Job) {
	if job.Position.Position != nil {
		s.require(s.databases[job.ID].holds(job.Position.Position), "one order of acknowledgement", "stored %s, which the sink lacks", job.Position)
	}
	// No fault of the simulation needs a person. Only the stand-in for the pipeline makes such errors up.
	s.require(job.Standing != scheduler.Failed || s.bridge == nil, "no job fails", "%s", job.Error)
	s.Jobs = put(s.Jobs, job, true, func(old scheduler.Job) bool { return old.ID == job.ID })
}

func (s *store) putTask(t scheduler.Task) {
	generation := t.ID.Generation
	s.trace("store: generation %d of %v on %s: handoff %q, outcome %q", generation, t.Path, t.Reader.Incarnation, t.Handoff.Reason, t.Outcome)
	s.require(t.Root != 0 && t.Root <= generation && generation <= s.Issued && len(t.Path) >= 2, "lineage", "task %+v", t)
	switch before := s.ended[generation]; {
	case before != "":
		s.require(before == t.Outcome, "one outcome", "generation %d was %s, and now is %q", generation, before, t.Outcome)
	case t.Outcome == "":
		s.checkAssignment(t)
		s.ids[generation] = t.ID
	default:
		s.checkEnd(t)
		s.ended[generation] = t.Outcome
		s.outcomes[t.Outcome]++
	}
	s.Tasks = put(s.Tasks, t, t.Outcome == "" || t.Orphaned, func(old scheduler.Task) bool { return old.ID == t.ID })
}

func (s *store) checkAssignment(t scheduler.Task) {
	ofJob, onReader := 0, 0
	for _, other := range s.Tasks {
		if other.Outcome != "" || other.ID == t.ID {
			continue
		}
		s.require(other.ID.Job != t.ID.Job || other.ID.Unit != t.ID.Unit, "one owner",
			"generations %d and %d have one unit", other.ID.Generation, t.ID.Generation)
		if other.ID.Unit != task.Stream && other.ID.Job == t.ID.Job {
			ofJob++
		}
		if other.ID.Unit != task.Stream && other.Reader == t.Reader {
			onReader++
		}
	}
	s.require(t.ID.Unit == task.Stream || max(ofJob, onReader) < 4, "bounded splits", "%d more of the job, %d more on the reader", ofJob, onReader)
}

// checkEnd runs as a task loses its unit, which is what lets a successor start.
func (s *store) checkEnd(t scheduler.Task) {
	if t.Outcome == task.Reaped {
		r := s.processes[t.Reader.Incarnation]
		s.require(r.dead || !r.claims.Leased(s.now), "release before reschedule", "generation %d was reaped under a lease", t.ID.Generation)
	} else {
		s.require(s.launched[t.ID.Generation] == nil, "release before reschedule", "generation %d is %s, but still runs", t.ID.Generation, t.Outcome)
	}
}

func (s *store) drop(job uuid.UUID) {
	s.Jobs = slices.DeleteFunc(s.Jobs, func(old scheduler.Job) bool { return old.ID == job })
	s.Splits = slices.DeleteFunc(s.Splits, func(old scheduler.Split) bool { return old.Job == job })
	s.Tasks = slices.DeleteFunc(s.Tasks, func(old scheduler.Task) bool { return old.ID.Job == job })
}

func (s *store) owns(id task.ID) bool {
	return slices.ContainsFunc(s.Tasks, func(t scheduler.Task) bool { return t.ID == id && t.Outcome == "" })
}
