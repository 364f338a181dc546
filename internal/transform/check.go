package transform

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
)

// Check is preflight for the job's rename and exclude_columns. OneSchema is the sink's trait.
func Check(spec *job.Spec, tables []Table, oneSchema bool) (findings fault.Findings) {
	names := make([]change.Name, len(tables))
	sharing := map[change.Name][]string{}
	place := func(t *Table) change.Name {
		if oneSchema {
			return change.Name{Name: t.Into.Name}
		}
		return t.Into
	}
	for i := range tables {
		names[i] = tables[i].Source.Name
		sharing[place(&tables[i])] = append(sharing[place(&tables[i])], names[i].String())
	}
	for i := range tables {
		t := &tables[i]
		done := findings.About(t.Source.Name)
		if all := sharing[place(t)]; len(all) > 1 {
			findings.Problemf("give them different names with the job's `rename`, or exclude one",
				"source tables %s would have the same name in the sink, %s", strings.Join(all, " and "), t.Into.Name)
		}
		if !t.Valid() {
			findings.Problemf(correctExclusion, "exclude_columns leaves out every column of %s, or one of its key or of a cascading foreign key", t.Source.Name)
		}
		t.checkParents(spec, tables, &findings)
		for _, column := range t.Source.Columns {
			if column.Exclusion.Implied {
				findings.Advisef("nothing, unless the sink needs it: then remove that entry from the job's `exclude_columns`",
					"column %s of %s is left out too, because its values come from the excluded %s", column.Name, t.Source.Name, column.Exclusion.Entry)
			}
		}
		done()
	}
	for _, entry := range spec.UnusedRenames(names) {
		findings.Problemf("correct or remove the entry; case counts", "rename entry %s applies to no table of the job", entry)
	}
	for _, pattern := range spec.ExcludeColumns {
		if !slices.ContainsFunc(tables, func(t Table) bool {
			implies := slices.ContainsFunc(t.Source.Columns, func(c change.Column) bool { return c.Exclusion.Entry == pattern.String() })
			return implies || pattern.Table.Matches(t.Source.Name) && t.Source.ColumnIndex(pattern.Column) >= 0
		}) {
			findings.Problemf(correctExclusion, "exclude_columns entry %s matches no column of the job's tables", pattern)
		}
	}
	return findings
}

// checkParents refuses a cascade from an excluded column: the sink could only carry it out with that column's values.
func (t *Table) checkParents(spec *job.Spec, tables []Table, findings *fault.Findings) {
	for _, reference := range t.Source.References {
		parent := slices.IndexFunc(tables, func(other Table) bool { return other.Source.Name == reference.Parent })
		for _, column := range reference.ParentColumns {
			if spec.Omits(reference.Parent, column) || parent >= 0 && slices.Contains(tables[parent].Omit, column) {
				findings.Problem(fault.Remedyf("%s; or %s", fault.Exclude(t.Source.Name), correctExclusion),
					"the cascading foreign key %s of %s holds the values of the excluded column %s.%s", reference.Name, t.Source.Name, reference.Parent, column)
			}
		}
	}
}

const correctExclusion = "correct the job's `exclude_columns`, and apply it again"

// Valid reports whether the sink still gets the columns that it cannot do without.
func (t *Table) Valid() bool {
	sink := t.Sink()
	return len(t.Omit) == 0 || len(sink.Columns) > 0 && !slices.Contains(sink.Key, -1) &&
		!slices.ContainsFunc(sink.References, func(r change.Reference) bool { return slices.Contains(r.Columns, -1) })
}
