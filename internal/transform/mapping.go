// Package transform gives a source's tables the names and columns that the job file asks for in the sink.
package transform

import (
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
)

// Table is a source table and what the sink gets of it. It is stored in the sink's ledger.
type Table struct {
	Source change.Table `json:"source"`
	Into   change.Name  `json:"into"`
	Omit   []string     `json:"omit,omitempty"`
}

// Of maps a table as the job says. A source has already applied Redact to it.
func Of(spec *job.Spec, source change.Table) Table {
	t := Table{Source: source, Into: spec.SinkName(source.Name)}
	for _, column := range source.Columns {
		if exclusionOf(spec, source.Name, &column).Entry != "" {
			t.Omit = append(t.Omit, column.Name)
		}
	}
	return t
}

// Implied returns the columns that are omitted without being named, each with the entry of exclude_columns that implies it.
func (t *Table) Implied() map[string]string {
	entries := map[string]string{}
	for _, column := range t.Source.Columns {
		if column.Exclusion.Implied {
			entries[column.Name] = column.Exclusion.Entry
		}
	}
	return entries
}

// Kept lists the source's columns that the sink gets.
func (t *Table) Kept() (kept []int) {
	for i, column := range t.Source.Columns {
		if !slices.Contains(t.Omit, column.Name) {
			kept = append(kept, i)
		}
	}
	return kept
}

// Sink returns the table as the sink sees it. Whatever may depend on an omitted column is left out too.
func (t *Table) Sink() change.Table {
	table := t.Source
	if table.Name = t.Into; len(t.Omit) == 0 {
		return table
	}
	kept := t.Kept()
	renumber := func(columns []int) (renumbered []int) {
		for _, column := range columns {
			renumbered = append(renumbered, slices.Index(kept, column))
		}
		return renumbered
	}
	mentionsOmitted := func(clause string) bool { return mentions(table.Engine, clause, t.Omit) }
	table.Columns, table.Key, table.Indexes, table.References = nil, renumber(table.Key), nil, nil
	for _, i := range kept {
		column := t.Source.Columns[i]
		if mentionsOmitted(column.Native.Generated) {
			column.Native.Generated = ""
		}
		if mentionsOmitted(column.Native.Default) {
			column.Native.Default = ""
		}
		table.Columns = append(table.Columns, column)
	}
	for _, index := range t.Source.Indexes {
		if index.Columns = renumber(index.Columns); !slices.Contains(index.Columns, -1) && !mentionsOmitted(index.Native) {
			table.Indexes = append(table.Indexes, index)
		}
	}
	for _, reference := range t.Source.References {
		reference.Columns = renumber(reference.Columns)
		table.References = append(table.References, reference)
	}
	return table
}

// Sinks returns the tables as the sink sees them, referring to each other by their names there.
func Sinks(tables []Table) []change.Table {
	into := make(map[change.Name]change.Name, len(tables))
	for i := range tables {
		into[tables[i].Source.Name] = tables[i].Into
	}
	sinks := make([]change.Table, len(tables))
	for i := range tables {
		sinks[i] = tables[i].Sink()
		sinks[i].References = slices.Clone(sinks[i].References)
		for r := range sinks[i].References {
			// A parent outside the set keeps no name, or a renamed table could be taken for it.
			sinks[i].References[r].Parent = into[sinks[i].References[r].Parent]
		}
	}
	return sinks
}

// Alter maps a change at the source, after which the table is mapped as next. It also names an
// omitted column that would now reach the sink, if there is one.
func (t *Table) Alter(next Table, origins []change.Origin) (a change.Alteration, revealed string) {
	a = change.Alteration{Before: t.Sink(), After: next.Sink()}
	kept := t.Kept()
	for _, i := range next.Kept() {
		origin := origins[i]
		if origin.Column >= 0 {
			if origin.Column = slices.Index(kept, origin.Column); origin.Column < 0 {
				return a, next.Source.Columns[i].Name
			}
		}
		a.Origins = append(a.Origins, origin)
	}
	return a, ""
}
