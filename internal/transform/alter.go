package transform

import (
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// Alter maps a change at the source, after which the table is mapped as next. It gives an obstacle if
// the sink's rows would not be right afterwards, and a fault.Stop if the sink would get what the job keeps from it.
func (t *Table) Alter(spec *job.Spec, next *Table, origins []change.Origin) (a change.Alteration, obstacle string, err error) {
	if err := t.checkHidden(next, origins); err != nil {
		return a, "", err
	}
	if obstacle := t.obstacle(spec, next, origins); obstacle != "" {
		return a, obstacle, nil
	}
	rows, err := newProjector(spec, next.Source)
	if err != nil {
		return a, "", err
	}
	a = change.Alteration{Before: t.Sink(), After: next.Sink()}
	kept := t.Kept()
	for _, i := range next.Kept() {
		origin := origins[i]
		if origin.Column >= 0 {
			origin.Column = slices.Index(kept, origin.Column)
		}
		fill, unfit := rows.projectValues([]int{i}, origin.Fill)
		if unfit != nil {
			return a, "the new column " + next.Source.Columns[i].Name + " has a value that does not fit its type", nil //nolint:nilerr // the copy reports it, if any row has it
		}
		origin.Fill = fill
		a.Origins = append(a.Origins, origin)
	}
	return a, a.Obstacle(), nil
}

// checkHidden stops the job if a name has changed so that an entry of the job no longer applies.
func (t *Table) checkHidden(next *Table, origins []change.Origin) error {
	before, after := t.Hidden(), next.Hidden()
	for i, column := range next.Source.Columns {
		if was := origins[i].Column; was >= 0 && slices.Contains(before, t.Source.Columns[was].Name) && !slices.Contains(after, column.Name) {
			return Revealed(t.Source.Name, next.Source.Name, column.Name)
		}
	}
	if t.Filtered() && !next.Filtered() {
		return fault.Stopf("give it an entry in the job's `where`, which may be TRUE, and apply the job again",
			"the filtered source table %s is now called %s, which has no filter", t.Source.Name, next.Source.Name)
	}
	return nil
}

// HideColumn is the remedy for a column that would show values which the job keeps from the sink.
const HideColumn = "name it in the job's `exclude_columns` or give it a mask, and apply the job again"

// Revealed is the error for an excluded or masked column that has come back under another name.
func Revealed(before, after change.Name, column string) error {
	return fault.Stopf(HideColumn, "a masked or excluded column of source table %s is now called %s.%s, which is not excluded or masked", before, after, column)
}

func (t *Table) obstacle(spec *job.Spec, next *Table, origins []change.Origin) string {
	switch {
	case !next.Valid(spec):
		return "it no longer suits the job's `exclude_columns`, `columns` or `where`"
	case next.Filter != t.Filter:
		return "another filter applies under its new name"
	}
	for i, column := range next.Source.Columns {
		was := origins[i].Column
		if isFilteredBy(spec, &next.Source, column.Name) && (was < 0 || t.Source.Columns[was].Name != column.Name) {
			return "the name " + column.Name + ", which its filter reads, passed to another column"
		}
		if was < 0 || slices.Contains(next.Omit, column.Name) {
			continue
		}
		before, after := t.shapeOf(t.Source.Columns[was].Name), next.shapeOf(column.Name)
		if slices.Contains(t.Omit, before.Column) || before.Mask != after.Mask || before.Declared != after.Declared {
			return "its column " + column.Name + " now has another mask or type"
		}
	}
	return ""
}
