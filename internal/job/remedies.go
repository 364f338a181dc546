package job

import "github.com/baton-cdc/baton/internal/fault"

// ForRemedies returns what is needed to spell a remedy's commands for this job.
func (s *Spec) ForRemedies() fault.Job {
	return fault.Job{Name: s.Name, Snapshot: s.Mode == Snapshot}
}
