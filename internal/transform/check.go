package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
)

const (
	correctExclusion = "correct the job's `exclude_columns`, and apply it again"
	correctColumns   = "correct the job's `columns`, and apply it again"
	// shortKey is the length below which a mask_key could be found by trying.
	shortKey = 16
)

// Check is preflight for the job's rename, names, exclude_columns, columns and where.
func Check(spec *job.Spec, tables []Table, needs sink.Needs) (findings fault.Findings) {
	sharing := map[change.Name][]string{}
	place := func(t *Table) change.Name {
		if needs.OneSchema {
			return change.Name{Name: t.Into.Name}
		}
		return t.Into
	}
	for i := range tables {
		sharing[place(&tables[i])] = append(sharing[place(&tables[i])], tables[i].Source.Name.String())
	}
	byName, cascades := bySourceName(tables), newCascades(spec, tables)
	for i := range tables {
		t := &tables[i]
		done := findings.About(t.Source.Name)
		if all := sharing[place(t)]; len(all) > 1 {
			findings.Problemf("give them different names with the job's `rename`, or exclude one",
				"source tables %s would have the same name in the sink, %s", strings.Join(all, " and "), t.Into.Name)
		}
		t.check(spec, &findings)
		t.checkParents(spec, byName, &findings)
		if needs.Cascades {
			cascades.check(t, &findings)
		}
		t.advise(spec, &findings)
		done()
	}
	checkEntries(spec, tables, &findings)
	return findings
}

// checkEntries refuses those that apply to nothing, as a mistyped one does.
func checkEntries(spec *job.Spec, tables []Table, findings *fault.Findings) {
	names := make([]change.Name, len(tables))
	for i := range tables {
		names[i] = tables[i].Source.Name
	}
	for _, entry := range spec.UnusedRenames(names) {
		findings.Problemf("correct or remove the entry; case counts", "rename entry %s applies to no table of the job", entry)
	}
	matches := func(pattern job.ColumnPattern) bool {
		return slices.ContainsFunc(tables, func(t Table) bool {
			implies := slices.ContainsFunc(t.Source.Columns, func(c change.Column) bool { return c.Exclusion.Entry == pattern.String() })
			return implies || t.Source.ColumnIndex(pattern.Column) >= 0 && pattern.Table.Matches(t.Source.Name)
		})
	}
	for _, pattern := range spec.ExcludeColumns {
		if !matches(pattern) {
			findings.Problemf(correctExclusion, "exclude_columns entry %s matches no column of the job's tables", pattern)
		}
	}
	for _, rule := range spec.Columns {
		if !matches(rule.ColumnPattern) {
			findings.Problemf(correctColumns+"; case counts, and names are the source's", "%s matches no column of the job's tables", rule.Entry())
		}
	}
	for _, filter := range spec.Where {
		if !slices.ContainsFunc(names, filter.Table.Matches) {
			findings.Problemf(correctFilter+"; case counts, and names are the source's", "%s matches no table of the job", filter.Entry())
		}
	}
	if key := spec.MaskKey.Reveal(); key != "" && len(key) < shortKey {
		findings.Advisef("use a random key, such as `openssl rand -hex 32` prints",
			"the mask_key is shorter than %d bytes, so whoever knows one value and its hash could find it by trying", shortKey)
	}
}

// Valid reports whether the job can make a table of the sink from this one.
func (t *Table) Valid(spec *job.Spec) bool {
	var findings fault.Findings
	t.check(spec, &findings)
	return len(findings) == 0
}

// check finds the problems that the table has on its own.
func (t *Table) check(spec *job.Spec, findings *fault.Findings) {
	if len(t.Omit) == 0 && len(t.Shapes) == 0 && !t.Filtered() {
		return
	}
	into := t.Sink()
	if len(into.Columns) == 0 || slices.Contains(into.Key, -1) ||
		slices.ContainsFunc(into.References, func(r change.Reference) bool { return slices.Contains(r.Columns, -1) }) {
		findings.Problemf(correctExclusion, "exclude_columns leaves out every column of %s, or one of its key or of a cascading foreign key", t.Source.Name)
	}
	taken := map[string]string{}
	for n, i := range t.Kept() {
		column, name := &t.Source.Columns[i], into.Columns[n].Name
		if spec.To.Engine() != change.Postgres {
			name = strings.ToLower(name)
		}
		if other, clashes := taken[name]; clashes && len(t.Shapes) > 0 {
			findings.Problemf("give one of them another name under the job's `columns`, or exclude it",
				"columns %s and %s of %s would have the same name in the sink, %s%s", other, column.Name, t.Source.Name, name, t.blame(spec, other, column.Name))
		}
		taken[name] = column.Name
		if column.Absent && (t.altered(i) || column.Native.Generated != "" && into.Columns[n].Native.Generated == "") {
			findings.Problemf("add it to the job's `exclude_columns`", "the log does not carry the generated column %s of %s, and the sink cannot compute it "+
				"with another mask or type%s", column.Name, t.Source.Name, t.blame(spec, column.Name))
		}
		if fix, problem := t.shapeProblem(spec, i); problem != "" {
			findings.Problemf(fix, "column %s of %s %s%s", column.Name, t.Source.Name, problem, t.blame(spec, column.Name))
		}
	}
	t.checkFilter(spec, findings)
}

// blame names the entries of columns that apply to some columns, to end a message.
func (t *Table) blame(spec *job.Spec, columns ...string) string {
	var entries []string
	for _, column := range columns {
		for _, rule := range spec.RulesOf(t.Source.Name, column) {
			entries = append(entries, rule.Entry())
		}
	}
	if len(entries) == 0 {
		return ""
	}
	return " (" + strings.Join(entries, ", ") + ")"
}

func (t *Table) shapeProblem(spec *job.Spec, index int) (fix, problem string) {
	column := &t.Source.Columns[index]
	shape := t.shapeOf(column.Name)
	isText := column.Type.Kind == change.Text || strings.HasSuffix(column.Native.Type, ".citext")
	isNeeded := slices.Contains(t.Source.Key, index) ||
		slices.ContainsFunc(t.Source.References, func(r change.Reference) bool { return slices.Contains(r.Columns, index) })
	switch needed := maskLength(shape.Mask); {
	case shape.Declared != "" && shape.Type.Kind == "":
		return "use one of " + strings.Join(typeNames(spec.To.Engine()), ", "), fmt.Sprintf("cannot become %s, which is no type that Baton can fill exactly", shape.Declared)
	case shape.Declared != "" && shape.Mask == "" && Converter(column.Type, shape.Type) == nil:
		return correctColumns, fmt.Sprintf("is %s, whose values cannot become %s exactly", column.Native.Type, shape.Declared)
	case shape.erases() && isNeeded:
		return "use `mask: hash`, which keeps its values apart", fmt.Sprintf("is in the key or in a cascading foreign key, so it cannot have the mask %s", shape.Mask)
	case needed > 0 && shape.Declared == "" && !isText:
		return "add `type: text` to its entry, or use `mask: to_null`",
			fmt.Sprintf("is %s, which cannot hold the text that the mask %s gives", withoutLabels(column.Native.Type, ""), shape.Mask)
	case needed > 0 && (shape.Type.Kind != change.Text || shape.Type.Size != 0 && shape.Type.Size < needed):
		return fmt.Sprintf("give it `type: varchar(%d)`", needed), fmt.Sprintf("would be %s, which cannot hold the %d characters that the mask %s gives", shape.Declared, needed, shape.Mask)
	default:
		return "", ""
	}
}

func (t *Table) checkFilter(spec *job.Spec, findings *fault.Findings) {
	filter, err := FilterOf(spec, &t.Source)
	if stop, refused := errors.AsType[*fault.Stop](err); refused {
		findings.Problem(stop.Remedy, "%v", stop.Cause)
	}
	if filter == nil {
		return
	}
	for _, i := range filter.Reads {
		if column := &t.Source.Columns[i]; column.Absent {
			RefuseFilter(findings, spec, t.Source.Name, fmt.Errorf("column %s is generated, and the source's log does not carry its values", column.Name))
		}
	}
}

// checkParents refuses a cascade from a hidden column: the sink could only carry it out with that column's values.
func (t *Table) checkParents(spec *job.Spec, tables map[change.Name]*Table, findings *fault.Findings) {
	for _, reference := range t.Source.References {
		parent := tables[reference.Parent]
		for i, column := range reference.ParentColumns {
			own := t.Source.Columns[reference.Columns[i]].Name
			switch {
			case spec.Omits(reference.Parent, column) || parent != nil && slices.Contains(parent.Omit, column):
				findings.Problem(fault.Remedyf("%s; or %s", fault.Exclude(t.Source.Name), correctExclusion),
					"the cascading foreign key %s of %s holds the values of the excluded column %s.%s", reference.Name, t.Source.Name, reference.Parent, column)
			case spec.OptionsOf(reference.Parent, column).Mask != "" && !t.Column(own).Masked:
				findings.Problem(fault.Remedyf("give %s.%s `mask: hash` too; or %s", t.Source.Name, own, fault.Exclude(t.Source.Name)),
					"the cascading foreign key %s of %s holds the values of the masked column %s.%s", reference.Name, t.Source.Name, reference.Parent, column)
			}
		}
	}
}

// advise says what the sink lacks although no entry names it.
func (t *Table) advise(spec *job.Spec, findings *fault.Findings) {
	for _, column := range t.Source.Columns {
		switch entry := column.Exclusion.Entry; {
		case !column.Exclusion.Implied:
		case spec.HasExclusion(entry):
			findings.Advisef("nothing, unless the sink needs it: then remove that entry from the job's `exclude_columns`",
				"column %s of %s is left out too, because its values come from the excluded %s", column.Name, t.Source.Name, entry)
		default:
			findings.Advisef("nothing, unless the sink needs it: then give it a mask of its own",
				"column %s of %s is left out, because its values come from the masked %s", column.Name, t.Source.Name, entry)
		}
	}
	if t.Verbatim() {
		return
	}
	const addByHand = "add it to the sink's table if you need it"
	for _, index := range t.Source.Indexes {
		if !t.keepsIndex(&index) {
			findings.Advisef(addByHand, "index %s of %s is left out, because it reads a column that gets a mask or another type", index.Name, t.Source.Name)
		}
	}
	if t.Source.Engine != spec.To.Engine() {
		return // the clauses are translated from the source's catalog
	}
	for _, i := range t.Kept() {
		from, to := t.Source.Columns[i], t.sinkColumn(t.Source.Columns[i])
		if had := from.Native.Default + from.Native.Generated; had != "" && had != "DEFAULT NULL" && to.Native.Default+to.Native.Generated == "" {
			findings.Advisef(addByHand, "column %s of %s gets its values but not %s, which was written for another type", from.Name, t.Source.Name, had)
		}
	}
}
