package plan

import (
	"reflect"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
)

// chooseInPlace marks the tables of a new run that are repaired where they are, instead of being copied.
func (p *Planner) chooseInPlace(prepare Prepare) []bool {
	inPlace := make([]bool, len(prepare.Tables))
	if p.job.Needs.Events || !prepare.Divide {
		return inPlace
	}
	groups, copied := change.CascadeGroups(prepare.Sources()), map[int]bool{}
	for i, t := range prepare.Tables {
		inPlace[i] = p.repairable(t)
		copied[groups[i]] = copied[groups[i]] || !inPlace[i]
	}
	// Tables that share cascades with one that is copied are copied too, unless their rows have to stay.
	for i, group := range groups {
		if group != 0 && copied[group] && p.job.Spec.Mode != job.Existing && !p.job.Needs.InPlace {
			inPlace[i] = false
		}
	}
	return inPlace
}

func (p *Planner) repairable(t engine.Candidate) bool {
	switch was := p.findDetached(t.Source.Name); {
	case !t.Held:
		return false
	case p.job.Needs.InPlace:
		return true
	case was == nil:
		return p.job.Spec.Mode == job.Existing
	default:
		return was.Fate == Repair && fits(was.Former.Table, t.Sink())
	}
}

// fits reports whether a table of the sink can take a new definition and keep its rows. A column that
// changes its type, or is new and must have a value, changes every row, so a copy is no more work.
func fits(before, after change.Table) bool {
	alteration := change.ByName(before, after)
	if before.Name != after.Name || alteration.Obstacle() != "" {
		return false
	}
	for i, column := range after.Columns {
		from := alteration.Origins[i].Column
		if from < 0 && (column.NotNull || isComputed(column)) || from >= 0 && !sameValues(before.Columns[from], column) {
			return false
		}
	}
	return !slices.ContainsFunc(before.Needs, func(old change.Definition) bool {
		return slices.ContainsFunc(after.Needs, func(now change.Definition) bool { return now.Name == old.Name && now.Create != old.Create })
	})
}

// sameValues reports whether a column still stores the same values in the same way.
func sameValues(before, after change.Column) bool {
	before.Native.Default, after.Native.Default = "", ""
	return reflect.DeepEqual(before.Type, after.Type) && before.Native == after.Native && before.Declared == after.Declared &&
		before.Absent == after.Absent && (before.NotNull || !after.NotNull)
}
