package scheduler

import (
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// adoptionMargin is how far an adoption lifts the counter above the ledger.
const adoptionMargin = 1_000_000

// outrank stops a job that has gone on past what this coordinator knows of it. Retries would raise
// the counter past the ledger in the end, and hide that the store is out of date.
func (s *Scheduler) outrank(j *jobState, evidence string) {
	if j.Standing == Dropping || j.Outranked != "" {
		return
	}
	j.Outranked = fault.Stopf(fault.Adopt+". If another cluster has taken the job over, leave it stopped here",
		"the coordinator's record of the job is out of date: %s", evidence).Error()
	s.fail(j, j.Outranked)
}

func (j *Job) needsAdoption() error {
	if j.Outranked != "" && j.Standing != Dropping {
		return refusef("job %q cannot go on: %s", j.Spec.Name, j.Outranked)
	}
	return nil
}

// Adopt takes over the job that the sink knows as owner, whether or not it has a record of it. If
// the owner has no generation, the ledger was in the coordinator's store and cannot be trusted, so
// the job is copied again.
func (s *Scheduler) Adopt(spec job.Spec, owner task.ID) error {
	j := s.names[spec.Name]
	switch holder := s.jobs[owner.Job]; {
	case holder != nil && holder != j:
		return refusef("the tables belong to job %q of this coordinator: adopt them under that name, or drop it", holder.Spec.Name)
	case j != nil && holder == nil:
		return refusef("job %q has the id %s here, but its tables now belong to the job with id %s: run `baton drop %[1]s`, "+
			"which leaves that one alone, and adopt again", spec.Name, j.ID, owner.Job)
	case j == nil:
		j = s.addJob(Job{ID: owner.Job, Spec: spec, Standing: Active})
	default:
		if err := s.update(j, spec); err != nil {
			return err
		}
	}
	// A reader that is frozen or cut off can hold a generation that no ledger has seen. No cluster
	// issues a thousand a second for long, so the clock is above those too.
	s.issue(max(s.issued, owner.Generation+adoptionMargin, task.Generation(max(s.now.UnixMilli(), 0))))
	j.Outranked, j.Error, j.Position, j.CurrentAt = "", "", offsets.Stored{}, time.Time{}
	const reason = "the job was adopted"
	s.stopCopy(j, reason)
	s.replaceStream(j, reason)
	if owner.Generation == 0 && j.Standing != Completed {
		_, err := s.resync(j, change.Name{})
		return err
	}
	return nil
}
