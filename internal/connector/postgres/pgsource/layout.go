package pgsource

import (
	"context"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/baton-cdc/baton/internal/change"
)

const (
	fullIdentity = 'f'
	keyFlag      = 1
)

// layout maps the fields of a relation's tuples to the columns of a job's table. A partition may
// order them differently from its parent.
type layout struct {
	table      int
	fields     int
	columns    []layoutColumn
	key        []int
	enums      []enumColumn
	oidColumns []int         // those that may refer to large objects
	check      *contentCheck // nil unless the relation's rows have yet to be accounted for
}

type layoutColumn struct {
	field   int // negative if the log does not carry it
	kind    change.Kind
	notNull bool
}

type enumColumn struct {
	column int
	labels *enumLabels
}

// relation handles the message that precedes a relation's first row, and its first after any DDL.
func (d *decoder) relation(ctx context.Context, m *pglogrepl.RelationMessage) error {
	d.to.Heard(false)
	l := d.log
	return l.use("checking the catalog", func() error {
		d.layouts[m.RelationID] = nil
		if err := l.auditFor(ctx, l.tableOf(m.RelationID), d.xid); err != nil {
			return err
		}
		table := l.tableOf(m.RelationID)
		if table < 0 {
			return nil
		}
		layout, err := l.layoutOf(table, m)
		if err != nil {
			return err
		}
		layout.oidColumns = l.oidColumns[table]
		d.layouts[m.RelationID] = layout
		if leaf := l.shapes[table].Leaves[m.RelationID]; !leaf.Written {
			leaf.Written = true
			l.shapes[table].Leaves[m.RelationID] = leaf
			l.remember()
		}
		return nil
	})
}

// tableOf returns the table that a relation holds rows of, or -1.
func (l *log) tableOf(oid uint32) int {
	return slices.IndexFunc(l.shapes, func(t *tableShape) bool {
		_, isLeaf := t.Leaves[oid]
		return isLeaf
	})
}

// layoutOf ends the reading unless the rows that follow the message fit the table as it is stored.
func (l *log) layoutOf(table int, m *pglogrepl.RelationMessage) (*layout, error) {
	shape := l.shapes[table]
	if m.ReplicaIdentity == fullIdentity && shape.Rekeyed {
		// Under any other identity the message names the key, which proves that there was one.
		return nil, l.reshape(doubt(table, "its key was dropped and made again"))
	}
	order := shape.Leaves[m.RelationID].Order
	layout, mismatch := newLayout(table, &l.tables[table], shape.Columns, order, m)
	if layout != nil {
		layout.check = l.checks[m.RelationID]
		layout.takeLabels(l.labels[table], shape.Columns)
		return layout, nil
	}
	if pending := l.drifts[table]; pending != nil && pending.Altered != nil && !l.takesAnothersName(pending) {
		if next, _ := newLayout(table, &pending.Altered.After, pending.shape.Columns, order, m); next != nil {
			return nil, l.reshape(pending.early())
		}
	}
	return nil, l.reshape(doubt(table, mismatch))
}

// takesAnothersName reports whether an alteration has to wait for another table's.
func (l *log) takesAnothersName(d *drift) bool {
	name := d.Altered.After.Name
	return name != d.Altered.Before.Name && slices.ContainsFunc(l.tables, func(t change.Table) bool { return t.Name == name })
}

func (l *log) emptiedBy(table int, truncated []uint32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shapes[table].covered(truncated)
}

// newLayout says what differs unless the relation had the table's columns and key when the row was
// written. The catalog alone cannot tell, since a change may have been undone since. Names can pass
// between columns, but no column can move, so both name and position have to agree.
func newLayout(index int, table *change.Table, shapes []columnShape, order []int16, m *pglogrepl.RelationMessage) (_ *layout, mismatch string) {
	l := &layout{table: index, fields: len(m.Columns), key: table.Key, columns: make([]layoutColumn, len(table.Columns))}
	field := 0
	for _, i := range inOrder(shapes, order) {
		column := &table.Columns[i]
		l.columns[i] = layoutColumn{field: -1, kind: column.Type.Kind, notNull: column.NotNull}
		if field == len(m.Columns) || m.Columns[field].Name != column.Name {
			if column.Absent {
				continue
			}
			return nil, "the log has rows in which column " + column.Name + " is missing or has another name"
		}
		switch sent := m.Columns[field]; {
		case sent.DataType != shapes[i].Type || sent.TypeModifier != shapes[i].Typmod:
			return nil, "the log has rows in which column " + sent.Name + " has another type"
		case m.ReplicaIdentity != fullIdentity && (sent.Flags&keyFlag != 0) != slices.Contains(table.Key, i):
			return nil, "the log has rows with another replica identity"
		case !column.Absent && !column.Excluded():
			l.columns[i].field = field
		}
		field++
	}
	if field < len(m.Columns) {
		return nil, "the log has rows with a column " + m.Columns[field].Name + " that it cannot account for"
	}
	return l, ""
}

// inOrder lists the columns' indexes in a partition's order. Those that it does not name come last,
// as columns that were added later do.
func inOrder(columns []columnShape, order []int16) []int {
	var named, others []int
	for _, number := range order {
		if at := slices.IndexFunc(columns, func(c columnShape) bool { return c.Number == number }); at >= 0 {
			named = append(named, at)
		}
	}
	for i, column := range columns {
		if !slices.Contains(order, column.Number) {
			others = append(others, i)
		}
	}
	return append(named, others...)
}

// takeLabels notes which of the columns that the log carries are enums. Labels is by column number.
func (l *layout) takeLabels(labels map[int16]*enumLabels, columns []columnShape) {
	l.enums = nil
	for i, column := range columns {
		if labels[column.Number] != nil && l.columns[i].field >= 0 {
			l.enums = append(l.enums, enumColumn{column: i, labels: labels[column.Number]})
		}
	}
}
