package check

import (
	"cmp"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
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

// LocateColumns finds, for an Alter, each column of After in the sink's table: under its old name or, if an
// earlier attempt has renamed or added it, under its new one. A column that has neither gets -1. It fails
// with sink.ErrNeedsCopy if the names cannot tell which column has the values.
func (t *Table) LocateColumns(a *change.Alteration) ([]int, error) {
	places := make([]int, len(a.After.Columns))
	for i, after := range a.After.Columns {
		origin := a.Origins[i].Column
		for n, other := range a.Before.Columns {
			if t.FoldsCase && n != origin && strings.EqualFold(other.Name, after.Name) {
				return nil, sink.NeedsCopy("it takes the columns %s and %s for one", other.Name, after.Name)
			}
		}
		old := -1
		if origin >= 0 {
			old = t.Index(a.Before.Columns[origin].Name)
		}
		switch places[i] = t.Index(after.Name); {
		case places[i] < 0:
			places[i] = old
		case old >= 0 && old != places[i]: // a column of the user's would pass for the renamed one, whose values it lacks
			return nil, sink.NeedsCopy("it already has a column %s", after.Name)
		}
	}
	return places, nil
}
