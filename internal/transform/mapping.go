// Package transform gives a source's tables and rows the form that the job file asks for in the sink:
// their names, columns and types, their masks and their filters. Wrap puts it around a source.
package transform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sqltoken"
)

// Table is a source table and what the sink gets of it. It is stored in the sink's ledger.
type Table struct {
	Source change.Table `json:"source"`
	Into   change.Name  `json:"into"`
	Omit   []string     `json:"omit,omitempty"`
	// Shapes are those of the columns that the sink does not get as they are.
	Shapes []Shape `json:"shapes,omitempty"`
	// Names says how the names of its indexes are spelled. It is empty if they are kept.
	Names job.NameCase `json:"names,omitempty"`
	// Filter is a digest of the conditions that its rows must meet, which may hold masked values. It is empty if there are none.
	Filter string `json:"filter,omitempty"`
}

// Of maps a table as the job says. A source has already applied Redact to it.
func Of(spec *job.Spec, source change.Table) Table {
	t := Table{Source: source, Into: spec.SinkName(source.Name), Filter: filterDigest(spec, source.Name)}
	if spec.Names == job.LowerNames {
		t.Names = spec.Names
	}
	for i := range source.Columns {
		column := &source.Columns[i]
		if exclusionOf(spec, source.Name, column).Entry != "" {
			t.Omit = append(t.Omit, column.Name)
		} else if shape := shapeFor(spec, &source, column); shape != (Shape{Column: column.Name}) {
			t.Shapes = append(t.Shapes, shape)
		}
	}
	return t
}

// SameColumns reports whether two mappings of one table give each row the same place and the same values.
func (t *Table) SameColumns(other *Table) bool {
	return t.Into == other.Into && slices.Equal(t.Omit, other.Omit) && slices.Equal(t.Shapes, other.Shapes)
}

// Filtered reports whether the sink gets only some of the rows.
func (t *Table) Filtered() bool { return t.Filter != "" }

// Verbatim reports whether the columns that the sink gets have the source's own values.
func (t *Table) Verbatim() bool {
	return !slices.ContainsFunc(t.Shapes, func(shape Shape) bool { return shape.Mask != "" || shape.Declared != "" })
}

// Fate is what becomes of a column of the source.
type Fate struct {
	Name                     string // in the sink
	Omitted, Masked, Retyped bool
}

// Column returns the fate of a column, given its name at the source.
func (t *Table) Column(name string) Fate {
	shape := t.shapeOf(name)
	return Fate{Name: cmp.Or(shape.Name, name), Omitted: slices.Contains(t.Omit, name), Masked: shape.Mask != "", Retyped: shape.Declared != ""}
}

func (t *Table) shapeOf(column string) Shape {
	if at := slices.IndexFunc(t.Shapes, func(shape Shape) bool { return shape.Column == column }); at >= 0 {
		return t.Shapes[at]
	}
	return Shape{Column: column}
}

// Hidden names the source's columns whose values the sink must not get: those that are omitted or masked.
func (t *Table) Hidden() []string {
	hidden := slices.Clone(t.Omit)
	for _, shape := range t.Shapes {
		if shape.Mask != "" {
			hidden = append(hidden, shape.Column)
		}
	}
	return hidden
}

// Shown returns the other columns, as the source describes them.
func (t *Table) Shown() []change.Column {
	hidden := t.Hidden()
	return without(t.Source.Columns, func(c change.Column) bool { return slices.Contains(hidden, c.Name) })
}

// Implied returns the columns that are omitted without being named, each with the entry of the job that implies it.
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

// Sink returns the table as the sink sees it. It leaves out whatever depends on values that the sink does not get as they are.
func (t *Table) Sink() change.Table {
	table := t.Source
	// MySQL logs every old row whole, so there it is always known whether the sink has it.
	table.Name, table.MayLackRows = t.Into, t.Filtered() && table.Engine != change.MySQL
	if len(t.Omit) == 0 && len(t.Shapes) == 0 && t.Names == "" {
		return table
	}
	kept := t.Kept()
	table.Columns, table.Key, table.Indexes, table.References = nil, renumber(table.Key, kept), nil, nil
	for _, i := range kept {
		table.Columns = append(table.Columns, t.sinkColumn(t.Source.Columns[i]))
		if enum := t.shapeOf(t.Source.Columns[i].Name).Enum; enum.Name != "" {
			table.Needs = append(slices.Clip(table.Needs), enumDefinition(enum, &t.Source.Columns[i]))
		}
	}
	for _, index := range t.Source.Indexes {
		if t.keepsIndex(&index) {
			table.Indexes = append(table.Indexes, t.sinkIndex(index, kept))
		}
	}
	for _, reference := range t.Source.References {
		table.References = append(table.References, t.sinkReference(reference, kept))
	}
	table.Computations = t.sinkComputations()
	return table
}

func renumber(columns, kept []int) (renumbered []int) {
	for _, column := range columns {
		renumbered = append(renumbered, slices.Index(kept, column))
	}
	return renumbered
}

func (t *Table) sinkColumn(column change.Column) change.Column {
	for _, clause := range []*string{&column.Native.Generated, &column.Native.Default} {
		if respelled, ok := t.Respell(*clause); ok {
			*clause = respelled
		} else {
			*clause = ""
		}
	}
	return t.shapeOf(column.Name).apply(t.Source.Engine, column)
}

// keepsIndex is true of a plain index on hashed or converted values, which are distinct where the source's are.
func (t *Table) keepsIndex(index *change.Index) bool {
	return !slices.ContainsFunc(columnsOf(&t.Source, index), func(column int) bool {
		name := t.Source.Columns[column].Name
		if len(index.Columns) == 0 {
			return t.altered(column)
		}
		return slices.Contains(t.Omit, name) || t.shapeOf(name).erases()
	})
}

func (t *Table) sinkIndex(index change.Index, kept []int) change.Index {
	name := t.Names.Spell(index.Name)
	index.Native = t.renameIn(index.Native)
	if t.Source.Engine == change.MySQL {
		index.Native = strings.Replace(index.Native, "KEY "+sqltoken.Quote(change.MySQL, index.Name), "KEY "+sqltoken.Quote(change.MySQL, name), 1)
	}
	index.Name, index.Columns, index.Reads = name, renumber(index.Columns, kept), nil
	return index
}

func (t *Table) sinkReference(reference change.Reference, kept []int) change.Reference {
	reference.Matching = slices.Clone(reference.Matching)
	for i := range reference.Matching {
		column := &t.Source.Columns[reference.Columns[i]]
		if shape := t.shapeOf(column.Name); shape.respells(column) {
			reference.Matching[i] = change.Matching{Text: shape.Type.Kind == change.Text}
		}
	}
	reference.Columns = renumber(reference.Columns, kept)
	return reference
}

func (t *Table) sinkComputations() (computations []change.Computation) {
	for _, c := range t.Source.Computations {
		column := t.Source.ColumnIndex(c.Column)
		expression, ok := t.Respell(c.Expression)
		if !ok || column < 0 || t.altered(column) {
			continue
		}
		inputs := map[string]string{}
		for name, inputType := range c.Inputs {
			inputs[t.Column(name).Name] = inputType
		}
		c.Column, c.Expression, c.Inputs = t.Column(c.Column).Name, expression, inputs
		computations = append(computations, c)
	}
	return computations
}

// Sinks returns the tables as the sink sees them, referring to each other by their names there.
func Sinks(tables []Table) []change.Table {
	byName := bySourceName(tables)
	sinks := make([]change.Table, len(tables))
	for i := range tables {
		sinks[i] = tables[i].Sink()
		sinks[i].References = slices.Clone(sinks[i].References)
		for r := range sinks[i].References {
			reference := &sinks[i].References[r]
			parent := byName[reference.Parent]
			if parent == nil {
				// It keeps no name, or a renamed table could be taken for it.
				reference.Parent = change.Name{}
				continue
			}
			reference.Parent, reference.ParentColumns = parent.Into, slices.Clone(reference.ParentColumns)
			for n, name := range reference.ParentColumns {
				reference.ParentColumns[n] = parent.Column(name).Name
			}
		}
	}
	return sinks
}

func bySourceName(tables []Table) map[change.Name]*Table {
	byName := make(map[change.Name]*Table, len(tables))
	for i := range tables {
		byName[tables[i].Source.Name] = &tables[i]
	}
	return byName
}
