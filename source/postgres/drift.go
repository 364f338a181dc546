package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/pg"
	"github.com/baton-cdc/baton/source"
)

// drift is a difference between a table and the catalog.
type drift struct {
	source.Revision
	shape *tableShape // after an alteration; nil if it stays
	// direct means that a row with the new columns' names can only be from after the whole change.
	direct bool
}

func doubt(table int, why string) *drift {
	return &drift{Revision: source.Revision{Table: table, Doubt: why}}
}

func altered(table int, before *change.Table, after change.Table) *drift {
	return &drift{Revision: source.Revision{Table: table, Altered: new(change.ByName(*before, after))}}
}

// allowNull is for a row from a time when the column allowed NULL, though it no longer does.
func allowNull(index int, table *change.Table, column int) *drift {
	after := *table
	after.Columns = slices.Clone(table.Columns)
	after.Columns[column].NotNull = false
	return altered(index, table, after)
}

// early is the drift without new NOT NULL constraints, which the rows at this point may not meet yet.
func (d *drift) early() *drift {
	a := *d.Altered
	a.After.Columns = slices.Clone(a.After.Columns)
	for i, origin := range a.Origins {
		if origin.Column >= 0 && !a.Before.Columns[origin.Column].NotNull || origin.Column < 0 && origin.Fill.At(0).State == change.Null {
			a.After.Columns[i].NotNull = false
		}
	}
	return &drift{Revision: source.Revision{Table: d.Table, Altered: &a}, shape: d.shape}
}

// judge compares a table with the catalog. If they agree it brings the fingerprint up to date.
func (l *log) judge(ctx context.Context, now *catalog, i int) (found *drift, atOnce bool, err error) {
	table, shape := &l.tables[i], l.shapes[i]
	r := now.relations[shape.OID]
	if r != nil && r.name() == table.Name && r.describes(table) {
		l.relations[i] = r
	} else {
		l.relations[i] = nil
	}
	switch {
	case r == nil:
		return &drift{Revision: source.Revision{Table: i, Gone: "it was dropped at the source"}}, false, nil
	case !l.selects(r.name()):
		return &drift{Revision: source.Revision{Table: i, Gone: "it was renamed to " + r.name().String() + ", which the job does not select"}}, false, nil
	}
	why := now.doubt(shape, r)
	if why == "" {
		if why, err = shape.followLeaves(ctx, l.conn, r); err != nil {
			return nil, false, err
		}
	}
	if why != "" {
		return doubt(i, why), true, nil
	}
	if relaxed := now.relax(table, r, shape.Columns, shape.Uniques); relaxed != nil {
		return altered(i, table, *relaxed), true, nil
	}
	next := now.shapeOf(r, shape.filesOf(r))
	sameNulls := slices.EqualFunc(r.columns, table.Columns, func(a pg.Column, b change.Column) bool { return a.NotNull == b.NotNull })
	if l.relations[i] != nil && sameNulls && slices.Equal(shape.Columns, next.Columns) && shape.Numbered == next.Numbered {
		*shape = *next
		return nil, false, nil
	}
	found, err = l.alteration(ctx, now, i, r, next)
	return found, found != nil && found.Doubt != "", err
}

// doubt says why the log may not have told the whole story of a table.
func (c *catalog) doubt(shape *tableShape, r *relation) string {
	if c.membership(r) != shape.Membership {
		return "it was out of the publication for a time, or the publication's options changed"
	}
	var findings fault.Findings
	if r.checkIdentity(&findings); len(findings) > 0 {
		return findings[0].Message
	}
	for oid, before := range shape.Types {
		t, used := c.types[oid]
		lost := slices.ContainsFunc(before, func(member string) bool { return !slices.Contains(t.Members, member) })
		if used && (lost || t.Class == pg.ClassComposite && len(t.Members) != len(before)) {
			return "the labels or fields of type " + t.Schema + "." + t.Name + " changed"
		}
	}
	return ""
}

// relax returns the table without the constraints that the source has given up, and with its enums'
// new labels, or nil if there are none. Columns and uniques are as they were when it was described.
func (c *catalog) relax(table *change.Table, r *relation, columns []columnShape, uniques map[string]string) *change.Table {
	after, changed := *table, false
	after.Columns, after.Needs = slices.Clone(table.Columns), slices.Clone(table.Needs)
	for i := range after.Columns {
		if now := r.numbered(columns[i].Number); now != nil && after.Columns[i].NotNull && !now.NotNull {
			after.Columns[i].NotNull, changed = false, true
		}
	}
	after.Indexes = slices.DeleteFunc(slices.Clone(table.Indexes), func(index change.Index) bool {
		now, kept := r.Uniques[index.Name]
		return (index.Unique || uniques[index.Name] != "") && (!kept || now != uniques[index.Name])
	})
	for _, t := range c.types {
		now := t.Definition()
		if at := needIndex(&after, now); at >= 0 && !slices.Equal(after.Needs[at].Labels, now.Labels) {
			after.Needs[at], changed = now, true
		}
	}
	if !changed && len(after.Indexes) == len(table.Indexes) {
		return nil
	}
	return &after
}

func (r *relation) numbered(number int16) *pg.Column {
	if at := slices.IndexFunc(r.columns, func(c pg.Column) bool { return c.Number == number }); at >= 0 {
		return &r.columns[at]
	}
	return nil
}

// alteration describes a change to a table that was not rewritten.
func (l *log) alteration(ctx context.Context, now *catalog, i int, r *relation, next *tableShape) (*drift, error) {
	described, err := l.describe(ctx, l.conn, now, []uint32{r.OID})
	if err != nil {
		return nil, err
	}
	after := described[0]
	fills, err := readFills(ctx, l.conn, r.OID)
	if err != nil {
		return nil, err
	}
	table, shape := &l.tables[i], l.shapes[i]
	a := change.Alteration{Before: *table, After: after}
	added := 0
	for n, column := range r.columns {
		was := slices.IndexFunc(shape.Columns, func(c columnShape) bool { return c.Number == column.Number })
		origin := change.Origin{Column: was}
		switch {
		case was < 0 && column.Generated != "", was >= 0 && column.Generated != shape.Columns[was].Generated:
			return doubt(i, "the generated column "+column.Name+" was added or changed"), nil
		case was < 0:
			var fill rowBuilder
			fill.add(after.Columns[n].Type.Kind, fills[column.Number])
			origin.Fill, added = fill.row, added+1
		case !sameText(shape.Columns[was].Type, column.TypeOID):
			return doubt(i, "the type of column "+column.Name+" changed"), nil
		}
		a.Origins = append(a.Origins, origin)
	}
	// The log names columns, so it cannot tell one that was dropped from one that was added.
	direct := int(next.Numbered-shape.Numbered) == added
	if added > 0 && (!direct || len(a.Dropped()) > 0) {
		return doubt(i, "columns were both dropped and added"), nil
	}
	if obstacle := a.Obstacle(); obstacle != "" {
		return doubt(i, obstacle), nil
	}
	return &drift{Revision: source.Revision{Table: i, Altered: &a}, shape: next, direct: direct}, nil
}

// sameText reports whether a change between two types that needs no rewrite leaves each value's text alone.
func sameText(before, after uint32) bool {
	plain := []uint32{pgtype.TextOID, pgtype.VarcharOID}
	return before == after || slices.Contains(plain, before) && slices.Contains(plain, after)
}

// readFills returns, by column number, what the server reads in the rows that are older than a column.
func readFills(ctx context.Context, conn *pg.Conn, table uint32) (map[int16][]byte, error) {
	type fill struct {
		Number int16
		Text   string
	}
	rows, err := pg.Collect[fill](ctx, conn, partitionTree+`
		SELECT DISTINCT ON (r.attnum) r.attnum, (a.attmissingval::text::text[])[1]
		FROM tree JOIN pg_attribute a ON a.attrelid = tree.oid AND a.atthasmissing
		JOIN pg_attribute r ON r.attrelid = tree.root AND r.attname = a.attname`, []uint32{table})
	fills := map[int16][]byte{}
	for _, row := range rows {
		fills[row.Number] = append([]byte{}, row.Text...)
	}
	return fills, err
}
