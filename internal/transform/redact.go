package transform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
)

// Redact marks the columns that the job excludes, so that a source does not read them, and as Secret
// those that it must read only for a mask or a filter. It removes from the description whatever could
// tell of the values of either: their defaults and expressions, the indexes with expressions on them,
// and the labels of their enums. It may be applied again to its own result.
func Redact(spec *job.Spec, table change.Table) change.Table {
	table.Columns = slices.Clone(table.Columns)
	entries := make([]string, len(table.Columns)) // for which each column is hidden
	for i := range table.Columns {
		column := &table.Columns[i]
		exclusion := exclusionOf(spec, table.Name, column)
		entries[i] = cmp.Or(exclusion.Entry, spec.HidingOf(table.Name, column.Name))
		if spec.Omits(table.Name, column.Name) && isFilteredBy(spec, &table, column.Name) {
			exclusion = change.Exclusion{}
		}
		column.Exclusion, column.Secret = exclusion, entries[i] != "" && exclusion.Entry == ""
	}
	if table.Engine == change.MySQL {
		excludeComputed(&table, entries)
	}
	if !slices.ContainsFunc(table.Columns, isHidden) {
		return table
	}

	usedBefore := usedDefinitions(&table)
	table.Indexes = without(table.Indexes, func(index change.Index) bool {
		return slices.ContainsFunc(columnsOf(&table, &index), func(i int) bool {
			return table.Columns[i].Excluded() || table.Columns[i].Secret && len(index.Columns) == 0
		})
	})
	table.Computations = without(table.Computations, func(c change.Computation) bool {
		return slices.ContainsFunc(table.Columns, func(column change.Column) bool { return column.Name == c.Column && isHidden(column) })
	})
	kept := table
	kept.Columns = without(table.Columns, isHidden)
	usedAfter := usedDefinitions(&kept)
	table.Needs = without(table.Needs, func(d change.Definition) bool {
		// An extension supplies objects under other names than its own, so it may be in use all the same.
		return d.Class != "extension" && usedBefore[d.Name] && !usedAfter[d.Name]
	})
	for i, column := range table.Columns {
		label := ""
		if column.Secret {
			label = unknownLabel
		}
		if isHidden(column) {
			table.Columns[i].Native = change.Native{Type: withoutLabels(column.Native.Type, label), Collation: column.Native.Collation, Counter: column.Native.Counter}
		}
	}
	return table
}

// unknownLabel is one that a MySQL source never takes for a value, so that it goes by the labels in the log.
const unknownLabel = "?"

func isHidden(column change.Column) bool { return column.Excluded() || column.Secret }

// exclusionOf keeps what a source has found to follow from an entry for as long as the job has that entry,
// unless the column has a mask of its own.
func exclusionOf(spec *job.Spec, table change.Name, column *change.Column) change.Exclusion {
	if entry := spec.ExclusionOf(table, column.Name); entry != "" {
		return change.Exclusion{Entry: entry}
	}
	if column.Exclusion.Implied && spec.HasHiding(column.Exclusion.Entry) && !spec.Hides(table, column.Name) {
		return column.Exclusion
	}
	return change.Exclusion{}
}

// excludeComputed excludes the columns whose expression or default reads a hidden one. MySQL has
// no catalog of such dependencies, but it quotes every name in an expression.
func excludeComputed(table *change.Table, entries []string) {
	for grew := slices.ContainsFunc(table.Columns, isHidden); grew; {
		grew = false
		for i, column := range table.Columns {
			for _, input := range columnsIn(table, column.Native.Generated+" "+column.Native.Default) {
				if entries[i] == "" && entries[input] != "" {
					entries[i], grew = entries[input], true
					table.Columns[i].Exclusion = change.Exclusion{Entry: entries[i], Implied: true}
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

// withoutLabels leaves a MySQL ENUM or SET one label in place of its own.
func withoutLabels(nativeType, label string) string {
	if name, _, _ := strings.Cut(nativeType, "("); name == "enum" || name == "set" {
		return name + "('" + label + "')"
	}
	return nativeType
}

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
		for _, name := range qualifiedNames(clauses[next]) {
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
	return definition.Name == name || slices.Index(qualifiedNames(rest), name) == 0
}
