package plan

import (
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/transform"
)

// The job file excludes and masks columns by name, so DDL can bring the same values back under another.

// excludes reports whether the entry for which the table omitted a column is still in the job.
func (d *Detached) excludes(spec *job.Spec, column string) bool {
	return spec.Hides(d.Name, column) || spec.HasHiding(d.Implied[column])
}

// checkExclusions stops the job if a table is to be copied without one of the columns that it used to
// omit, and with a new one: that may be the same column under another name. It does the same for a
// column that is no longer inherited or computed from an excluded one, since it keeps its values.
func (p *Planner) checkExclusions(found engine.Preflight) error {
	for _, d := range p.Detached {
		now := findCandidate(found, d.Name)
		if now == nil || d.Former == nil {
			continue
		}
		grew := slices.ContainsFunc(now.Shown(), func(c change.Column) bool { return d.Former.ColumnIndex(now.Column(c.Name).Name) < 0 })
		for _, column := range now.Shown() {
			if entry := d.Implied[column.Name]; p.job.Spec.HasHiding(entry) && !column.Computed() {
				return fault.Stopf(transform.HideColumn,
					"column %s of source table %s no longer depends on the masked or excluded %s, but may still hold its values", column.Name, d.Name, entry)
			}
		}
		for _, column := range d.Omitted {
			if grew && now.Source.ColumnIndex(column) < 0 && p.job.Spec.Hides(d.Name, column) {
				return fault.Stopf("correct or remove its entry in the job's `exclude_columns` or `columns`, and apply the job again",
					"source table %s has lost its masked or excluded column %s and gained another, which may be the same one renamed", d.Name, column)
			}
		}
	}
	return p.checkRenamedExclusions(found)
}

// checkRenamedExclusions stops the job if a copy would show the very column that was omitted. Names
// cannot tell, since another column or table may have taken the excluded name.
func (p *Planner) checkRenamedExclusions(found engine.Preflight) error {
	for _, t := range found.Tables {
		if p.findDetached(t.Source.Name) == nil && p.listsByName(t.Source.Name) {
			continue // the job asks for it whole
		}
		for _, d := range p.Detached {
			if d.OID != t.Source.OID {
				continue
			}
			for _, column := range t.Shown() {
				was, omitted := d.OmittedByNumber[column.Number]
				hasOtherInputs := d.Implied[was] != "" && column.Computed()
				if omitted && d.excludes(p.job.Spec, was) && !hasOtherInputs {
					return transform.Revealed(d.Name, t.Source.Name, column.Name)
				}
			}
		}
	}
	return nil
}

// omittedByNumber returns the names of a table's omitted and masked columns, for those that have a number.
func omittedByNumber(table *transform.Table) map[int16]string {
	names := map[int16]string{}
	for _, column := range table.Source.Columns {
		if column.Number != 0 && slices.Contains(table.Hidden(), column.Name) {
			names[column.Number] = column.Name
		}
	}
	return names
}

// holdBackLookalikes finds fault with a new table that would show the excluded column of a known
// one, and has most of its other columns: that is what a renamed table or a working copy looks like.
func (p *Planner) holdBackLookalikes(found *engine.Preflight) {
	known := slices.Clone(p.Detached)
	for _, t := range p.Tables() {
		known = append(known, detached(&t))
	}
	originals := slices.DeleteFunc(slices.Clone(known), func(d Detached) bool { return d.Former == nil || len(d.Omitted) == 0 })
	for _, t := range found.Tables {
		name, shown := t.Source.Name, t.Sink()
		if len(originals) == 0 || slices.ContainsFunc(known, func(d Detached) bool { return d.Name == name }) || p.listsByName(name) {
			continue
		}
		for _, original := range originals {
			leak := slices.IndexFunc(original.Omitted, func(column string) bool {
				return slices.ContainsFunc(t.Shown(), func(c change.Column) bool { return c.Name == column }) && original.excludes(p.job.Spec, column)
			})
			lacking := slices.DeleteFunc(slices.Clone(original.Former.Columns), func(c change.Column) bool { return shown.ColumnIndex(c.Name) >= 0 })
			if leak >= 0 && 2*len(lacking) < len(original.Former.Columns) {
				done := found.Findings.About(name)
				found.Findings.Problemf("add its column to the job's `exclude_columns` or give it a mask, or add the table to `exclude`; to take it whole, name it in `tables`",
					"source table %s looks like a copy of %s, whose column %s is excluded or masked", name, original.Name, original.Omitted[leak])
				done()
			}
		}
	}
}

// listsByName reports whether the job's tables name this one without a wildcard.
func (p *Planner) listsByName(table change.Name) bool {
	return slices.ContainsFunc(p.job.Spec.Tables, func(pattern job.Pattern) bool {
		_, literal := pattern.Literal()
		return literal && pattern.Matches(table)
	})
}
