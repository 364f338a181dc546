package check

import (
	"cmp"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/sink"
)

// Locate finds a job's table for an Alter, given what the sink has under its old name and under its new
// one. It reports whether an earlier attempt has renamed it. It fails with sink.ErrNeedsCopy if the table
// is missing, or may not have the new name.
func Locate(job uuid.UUID, from, to Found) (renamed bool, err error) {
	holds := func(found Found) bool { return found.Exists && found.Owners.Has(job) }
	switch {
	case !holds(from) && holds(to):
		return true, nil
	case !holds(from):
		return false, sink.NeedsCopy("the table is missing")
	case cmp.Or(from.Folded, from.Name) == cmp.Or(to.Folded, to.Name):
		return false, nil
	case from.Owners.HasOthers(job):
		return false, sink.NeedsCopy("other jobs share the table")
	case to.Exists, to.Owners.HasOthers(job):
		return false, sink.NeedsCopy("it already has a table %s", to.Name)
	default:
		return false, nil
	}
}
