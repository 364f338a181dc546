package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/offsets"
)

// layout maps the fields of a relation's tuples to the columns of a job's table. A partition may
// order them differently from its parent.
type layout struct {
	table   int
	fields  int
	columns []layoutColumn
	key     []int
}

type layoutColumn struct {
	field   int // negative if the log does not carry it
	kind    change.Kind
	notNull bool
}

// relation handles the message that precedes a relation's first row, and its first after any DDL.
func (d *decoder) relation(ctx context.Context, m *pglogrepl.RelationMessage) error {
	d.to.Heard(false)
	l := d.log
	return l.use("checking the catalog", func() error {
		d.layouts[m.RelationID] = nil
		table, err := l.auditRelation(ctx, m.RelationID, d.xid, d.commitLSN)
		if err != nil || table < 0 {
			return err
		}
		layout, mismatch := newLayout(table, &l.tables[table], l.shapes[table].Columns, m)
		if d.layouts[m.RelationID] = layout; layout != nil {
			return nil
		}
		if pending := l.drifts[table]; pending != nil && pending.direct {
			if next, _ := newLayout(table, &pending.Altered.After, pending.shape.Columns, m); next != nil {
				return l.reshape(pending.early())
			}
		}
		return l.reshape(doubt(table, mismatch))
	})
}

// auditRelation returns the table that a relation belongs to, or -1. It audits that table unless
// the last audit came after the transaction.
func (l *log) auditRelation(ctx context.Context, oid, xid uint32, commit offsets.LSN) (table int, err error) {
	find := func() int {
		return slices.IndexFunc(l.shapes, func(t *tableShape) bool { _, ok := t.Leaves[oid]; return ok })
	}
	switch table = find(); {
	case table >= 0 && commit >= l.auditedTo:
		err = l.auditTable(ctx, table)
	case table < 0 && slices.ContainsFunc(l.relations, func(r *relation) bool { return r != nil && r.Partitioned }):
		// This very transaction may have made the partition.
		if err = l.awaitVisible(ctx, xid); err == nil {
			err = l.auditAll(ctx)
		}
	}
	if table = find(); err != nil || table < 0 {
		return -1, err
	}
	if leaf := l.shapes[table].Leaves[oid]; !leaf.Written {
		leaf.Written = true
		l.shapes[table].Leaves[oid] = leaf
		l.remember()
	}
	return table, nil
}

func (l *log) emptiedBy(table int, truncated []uint32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shapes[table].covered(truncated)
}

// newLayout says what differs unless the relation had the table's columns and key when the row was
// written. The catalog alone cannot tell, since a change may have been undone since.
func newLayout(index int, table *change.Table, shapes []columnShape, m *pglogrepl.RelationMessage) (_ *layout, mismatch string) {
	const fullIdentity, keyFlag = 'f', 1
	l := &layout{table: index, fields: len(m.Columns), key: table.Key}
	for _, column := range table.Columns {
		l.columns = append(l.columns, layoutColumn{field: -1, kind: column.Type.Kind, notNull: column.NotNull})
	}
	for field, sent := range m.Columns {
		i := table.ColumnIndex(sent.Name)
		switch {
		case i < 0:
			return nil, "the log has rows with a column " + sent.Name + " that it cannot account for"
		case sent.DataType != shapes[i].Type || sent.TypeModifier != shapes[i].Typmod:
			return nil, "the log has rows in which column " + sent.Name + " has another type"
		case m.ReplicaIdentity != fullIdentity && (sent.Flags&keyFlag != 0) != slices.Contains(table.Key, i):
			return nil, "the log has rows with another replica identity"
		case !table.Columns[i].Absent:
			l.columns[i].field = field
		}
	}
	for i, column := range table.Columns {
		if l.columns[i].field < 0 && !column.Absent {
			return nil, "the log has rows without column " + column.Name
		}
	}
	return l, ""
}
