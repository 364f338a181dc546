package scheduler

import (
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

func (j *Job) duringCutover() error {
	if j.Cutover.Over() {
		return nil
	}
	return refusef("job %q is in the middle of a cutover: run `baton cutover %[1]s` to see that to its end", j.Spec.Name)
}

// BeginCutover records a new attempt, whose checks were made on the job with that UUID and spec.
func (s *Scheduler) BeginCutover(id uuid.UUID, checked job.Spec, record cutover.Record) error {
	j, err := s.job(checked.Name)
	switch {
	case err != nil:
		return err
	case !j.Cutover.Over():
		return j.duringCutover()
	case j.Standing != Active:
		return j.Halted()
	case j.ID != id || len(j.Spec.ChangedKeys(&checked)) > 0:
		return refusef("job %q was changed while it was being checked: try again", checked.Name)
	}
	j.Cutover = record
	s.saveJob(j)
	return nil
}

// AdvanceCutover takes the outcome of a stage's work, and stops or starts the job's tasks to suit the next.
func (s *Scheduler) AdvanceCutover(id uuid.UUID, outcome cutover.Outcome) {
	j := s.jobs[id]
	if j == nil || j.Cutover.Over() {
		return
	}
	held := j.Cutover.HoldsJob()
	j.Cutover, j.movedAt = j.Cutover.Next(outcome), s.now
	switch {
	case j.Cutover.Stage == cutover.Done:
		j.Error, j.Tables, j.log = "", TableNotes{}, source.Backlog{}
		s.setStanding(j, CutOver)
	case j.Cutover.HoldsJob() && !held:
		// The cutover fences these tasks, and that must not count as their failure.
		const reason = "the job is being cut over"
		s.stopCopy(j, reason)
		s.replaceStream(j, reason)
	default:
		s.saveJob(j)
		s.schedule(j.stream)
	}
}

// Issue returns a generation that is higher than any task's so far, and lower than any later task's.
func (s *Scheduler) Issue() task.Generation {
	s.issue(s.issued + 1)
	return s.issued
}

// CanReverse explains why a reverse job cannot have that name, or returns nil. It may take the name of
// a job that has been cut over.
func (s *Scheduler) CanReverse(name string) error {
	if other := s.names[name]; other != nil && other.Standing != CutOver {
		return refusef("the reverse job would be named %q, and there is such a job: end it with `baton drop %[1]s`", name)
	}
	return nil
}

// CreateReverse adds a cutover's reverse job, unless it has done so before.
func (s *Scheduler) CreateReverse(id uuid.UUID, spec job.Spec) error {
	if s.jobs[id] != nil {
		return nil
	}
	if err := s.CanReverse(spec.Name); err != nil {
		return err
	}
	if replaced := s.names[spec.Name]; replaced != nil {
		s.removeJob(replaced)
	}
	s.Create(id, spec)
	return nil
}

// removeReplaced finishes a CreateReverse of which only the new job was stored.
func (s *Scheduler) removeReplaced(stored []Job) {
	for _, record := range stored {
		if record.Standing != CutOver {
			s.names[record.Spec.Name] = s.jobs[record.ID]
		}
	}
	for _, record := range stored {
		if j := s.jobs[record.ID]; record.Standing == CutOver && s.names[record.Spec.Name] != j {
			s.removeJob(j)
		}
	}
}

// updateAfterCutover passes new hosts and credentials on to the reverse job, which has no file of
// its own, and retries that job if it has failed.
func (s *Scheduler) updateAfterCutover(j *jobState, spec job.Spec) error {
	moved := !j.Spec.From.Equal(spec.From) || !j.Spec.To.Equal(spec.To)
	j.Spec = spec
	s.saveJob(j)
	reverse := s.jobs[j.Cutover.Reverse.ID]
	if reverse == nil || reverse.Standing == CutOver || reverse.Standing == Dropping || reverse.Outranked != "" {
		return nil
	}
	reversed := reverse.Spec
	if moved {
		reversed.From, reversed.To = spec.To, spec.From
	}
	return s.update(reverse, reversed)
}
