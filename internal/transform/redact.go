package transform

import (
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
)

// Redact marks the columns that the job excludes, so that a source does not read them, and removes
// from the description whatever could tell of their values: their defaults and expressions, the
// indexes on them, and the labels of their enums. It may be applied again to its own result.
func Redact(spec *job.Spec, table change.Table) change.Table {
	table.Columns = slices.Clone(table.Columns)
	for i := range table.Columns {
		column := &table.Columns[i]
		column.Exclusion = exclusionOf(spec, table.Name, column)
	}
	if table.Engine == change.MySQL {
		excludeComputed(table.Columns)
	}
	var excluded []string
	for _, column := range table.Columns {
		if column.Excluded() {
			excluded = append(excluded, column.Name)
		}
	}
	if len(excluded) == 0 {
		return table
	}

	usedBefore := usedDefinitions(&table)
	table.Indexes = without(table.Indexes, func(index change.Index) bool {
		onExcluded := slices.ContainsFunc(index.Columns, func(i int) bool { return table.Columns[i].Excluded() })
		return onExcluded || mentions(table.Engine, index.Native, excluded)
	})
	table.Computations = without(table.Computations, func(c change.Computation) bool { return slices.Contains(excluded, c.Column) })
	kept := table
	kept.Columns = without(table.Columns, func(c change.Column) bool { return c.Excluded() })
	usedAfter := usedDefinitions(&kept)
	table.Needs = without(table.Needs, func(d change.Definition) bool {
		// An extension supplies objects under other names than its own, so it may be in use all the same.
		return d.Class != "extension" && usedBefore[d.Name] && !usedAfter[d.Name]
	})
	for i, column := range table.Columns {
		if column.Excluded() {
			table.Columns[i].Native = change.Native{Type: withoutLabels(column.Native.Type), Collation: column.Native.Collation, Counter: column.Native.Counter}
		}
	}
	return table
}

// exclusionOf keeps what a source has found to follow from an entry for as long as the job has that entry.
func exclusionOf(spec *job.Spec, table change.Name, column *change.Column) change.Exclusion {
	if entry := spec.ExclusionOf(table, column.Name); entry != "" {
		return change.Exclusion{Entry: entry}
	}
	if column.Exclusion.Implied && spec.HasExclusion(column.Exclusion.Entry) {
		return column.Exclusion
	}
	return change.Exclusion{}
}

// excludeComputed excludes the columns whose expression or default reads an excluded one. MySQL has
// no catalog of such dependencies, but it quotes every name in an expression.
func excludeComputed(columns []change.Column) {
	for grew := true; grew; {
		grew = false
		for _, input := range columns {
			if !input.Excluded() {
				continue
			}
			for i, column := range columns {
				if !column.Excluded() && mentions(change.MySQL, column.Native.Generated+" "+column.Native.Default, []string{input.Name}) {
					columns[i].Exclusion = change.Exclusion{Entry: input.Exclusion.Entry, Implied: true}
					grew = true
				}
			}
		}
	}
}

// without returns the items that do not match, in memory of their own.
func without[T any](items []T, matches func(T) bool) (left []T) {
	for _, item := range items {
		if !matches(item) {
			left = append(left, item)
		}
	}
	return left
}

// withoutLabels leaves a MySQL ENUM or SET one empty label.
func withoutLabels(nativeType string) string {
	if name, _, _ := strings.Cut(nativeType, "("); name == "enum" || name == "set" {
		return name + "('')"
	}
	return nativeType
}

var qualifiedName = regexp.MustCompile(`(` + postgresName + `)\.(` + postgresName + `)`)

// usedDefinitions returns the names of the table's Needs that its columns and indexes use, directly or
// through other Needs. It goes by their SQL, in which PostgreSQL qualifies every name that is not built in.
func usedDefinitions(table *change.Table) map[change.Name]bool {
	var clauses []string
	for _, column := range table.Columns {
		clauses = append(clauses, column.Native.Type, column.Native.Collation, column.Native.Default, column.Native.Generated)
	}
	for _, index := range table.Indexes {
		clauses = append(clauses, index.Native)
	}
	used := map[change.Name]bool{}
	for next := 0; next < len(clauses); next++ {
		for _, name := range namesIn(clauses[next]) {
			for _, need := range table.Needs {
				if !used[need.Name] && defines(need, name) {
					used[need.Name] = true
					clauses = append(clauses, need.Create)
				}
			}
		}
	}
	return used
}

// defines reports whether the definition makes an object of that name. A range type also makes its multirange.
func defines(definition change.Definition, name change.Name) bool {
	_, rest, _ := strings.Cut(definition.Create, "multirange_type_name = ")
	return definition.Name == name || slices.Index(namesIn(rest), name) == 0
}

func namesIn(clause string) (names []change.Name) {
	for _, match := range qualifiedName.FindAllStringSubmatch(clause, -1) {
		names = append(names, change.Name{Schema: unquote(match[1], `"`), Name: unquote(match[2], `"`)})
	}
	return names
}
