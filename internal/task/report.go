package task

import "slices"

// Report is what a reader tells the coordinator about one task. It has no outcome while the task runs.
type Report struct {
	ID ID
	Result
}

// Roster is the coordinator's word on what one reader owns.
type Roster struct {
	Issued   Generation // the highest generation given to any reader
	Assigned []ID
}

// Stale reports whether the task no longer belongs to the reader. Once true, that never changes.
func (r Roster) Stale(id ID) bool {
	return id.Generation <= r.Issued && !slices.Contains(r.Assigned, id)
}
