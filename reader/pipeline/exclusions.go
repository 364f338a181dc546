package pipeline

import (
	"reflect"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/transform"
)

// The job file excludes columns by name, so DDL can bring the same values back under another.

// redact applies the job's exclusions to the stored tables, and reports whether that changed any. An
// earlier release stored the whole definition of an excluded column.
func (s *stream) redact() (changed bool) {
	for _, l := range s.state.lanes() {
		for i := range l.Members {
			stored := &l.Members[i].Source
			if redacted := transform.Redact(&s.task.Spec, *stored); !reflect.DeepEqual(redacted, *stored) {
				*stored, changed = redacted, true
			}
		}
	}
	return changed
}

// excludes reports whether the entry for which the table omitted a column is still in the job.
func (a *away) excludes(spec *job.Spec, column string) bool {
	return spec.Omits(a.Name, column) || spec.HasExclusion(a.Implied[column])
}

// checkExclusions stops the job if a table is to be copied without one of the columns that it used to
// omit, and with a new one: that may be the same column under another name. It does the same for a
// column that is no longer inherited or computed from an excluded one, since it keeps its values.
func (s *stream) checkExclusions(found engine.Preflight) error {
	for _, a := range s.state.Away {
		at := slices.IndexFunc(found.Tables, func(t engine.Candidate) bool { return t.Source.Name == a.Name })
		if at < 0 || a.Former == nil {
			continue
		}
		now := found.Tables[at]
		grew := slices.ContainsFunc(now.Sink().Columns, func(c change.Column) bool { return a.Former.ColumnIndex(c.Name) < 0 })
		for _, column := range now.Sink().Columns {
			if entry := a.Implied[column.Name]; s.task.Spec.HasExclusion(entry) && !isComputed(column) {
				return fault.Stopf("name it in the job's `exclude_columns`, and apply the job again",
					"column %s of source table %s no longer depends on the excluded %s, but may still hold its values", column.Name, a.Name, entry)
			}
		}
		for _, column := range a.Omitted {
			if grew && now.Source.ColumnIndex(column) < 0 && s.task.Spec.Omits(a.Name, column) {
				return fault.Stopf("correct or remove its entry in the job's `exclude_columns`, and apply the job again",
					"source table %s has lost its excluded column %s and gained another, which may be the same one renamed", a.Name, column)
			}
		}
	}
	return s.checkRenamedExclusions(found)
}

// checkRenamedExclusions stops the job if a copy would show the very column that was omitted. Names
// cannot tell, since another column or table may have taken the excluded name.
func (s *stream) checkRenamedExclusions(found engine.Preflight) error {
	for _, t := range found.Tables {
		isNew := !slices.ContainsFunc(s.state.Away, func(a away) bool { return a.Name == t.Source.Name })
		if isNew && s.listsByName(t.Source.Name) {
			continue // the job asks for it whole
		}
		for _, a := range s.state.Away {
			if a.OID != t.Source.OID {
				continue
			}
			for _, column := range t.Sink().Columns {
				was, omitted := a.OmittedByNumber[column.Number]
				hasOtherInputs := a.Implied[was] != "" && isComputed(column)
				if omitted && a.excludes(&s.task.Spec, was) && !hasOtherInputs {
					return revealedStop(a.Name, t.Source.Name, column.Name)
				}
			}
		}
	}
	return nil
}

func isComputed(column change.Column) bool { return column.Native.Generated != "" || column.Absent }

// omittedByNumber returns the names of a table's omitted columns, for those that have a number.
func omittedByNumber(table *transform.Table) map[int16]string {
	names := map[int16]string{}
	for _, column := range table.Source.Columns {
		if column.Number != 0 && slices.Contains(table.Omit, column.Name) {
			names[column.Number] = column.Name
		}
	}
	return names
}

func revealedStop(before, after change.Name, column string) error {
	return fault.Stopf("name it in the job's `exclude_columns`, and apply the job again",
		"an excluded column of source table %s is now called %s.%s, which is not excluded", before, after, column)
}

// holdBackLookalikes finds fault with a new table that would show the excluded column of a known
// one, and has most of its other columns: that is what a renamed table or a working copy looks like.
func (s *stream) holdBackLookalikes(found *engine.Preflight) {
	known := slices.Clone(s.state.Away)
	for _, m := range s.state.members() {
		known = append(known, away{Name: m.Source.Name, Former: new(m.Sink()), Omitted: m.Omit, Implied: m.Implied()})
	}
	originals := slices.DeleteFunc(slices.Clone(known), func(a away) bool { return a.Former == nil || len(a.Omitted) == 0 })
	for _, t := range found.Tables {
		name, shown := t.Source.Name, t.Sink()
		if len(originals) == 0 || slices.ContainsFunc(known, func(a away) bool { return a.Name == name }) || s.listsByName(name) {
			continue
		}
		for _, original := range originals {
			leak := slices.IndexFunc(original.Omitted, func(column string) bool {
				return shown.ColumnIndex(column) >= 0 && original.excludes(&s.task.Spec, column)
			})
			lacking := slices.DeleteFunc(slices.Clone(original.Former.Columns), func(c change.Column) bool { return shown.ColumnIndex(c.Name) >= 0 })
			if leak >= 0 && 2*len(lacking) < len(original.Former.Columns) {
				done := found.Findings.About(name)
				found.Findings.Problemf("add its column to the job's `exclude_columns`, or the table to `exclude`; to take it whole, name it in `tables`",
					"source table %s looks like a copy of %s, whose column %s is excluded", name, original.Name, original.Omitted[leak])
				done()
			}
		}
	}
}

// listsByName reports whether the job's tables name this one without a wildcard.
func (s *stream) listsByName(table change.Name) bool {
	return slices.ContainsFunc(s.task.Spec.Tables, func(pattern job.Pattern) bool {
		_, literal := pattern.Literal()
		return literal && pattern.Matches(table)
	})
}
