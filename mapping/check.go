package mapping

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/job"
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
		done()
	}
	for _, entry := range spec.UnusedRenames(names) {
		findings.Problemf("correct or remove the entry; case counts", "rename entry %s applies to no table of the job", entry)
	}
	for _, pattern := range spec.ExcludeColumns {
		if !slices.ContainsFunc(tables, func(t Table) bool {
			return pattern.Table.Matches(t.Source.Name) && t.Source.ColumnIndex(pattern.Column) >= 0
		}) {
			findings.Problemf(correctExclusion, "exclude_columns entry %s matches no column of the job's tables", pattern)
		}
	}
	return findings
}

const correctExclusion = "correct the job's `exclude_columns`, and apply it again"

// Valid reports whether the sink still gets the columns that it cannot do without.
func (t *Table) Valid() bool {
	sink := t.Sink()
	return len(t.Omit) == 0 || len(sink.Columns) > 0 && !slices.Contains(sink.Key, -1) &&
		!slices.ContainsFunc(sink.References, func(r change.Reference) bool { return slices.Contains(r.Columns, -1) })
}
