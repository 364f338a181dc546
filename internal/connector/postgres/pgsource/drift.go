package pgsource

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
)

// drift is a difference between a table and the catalog.
type drift struct {
	source.Revision
	// shape has the table's Columns, Numbered and Uniques after an alteration, or is nil if they stay.
	shape *tableShape
	// urgent means that it is right at any position, and need not wait for the log.
	urgent bool
}

func doubt(table int, why string) *drift {
	return &drift{Revision: source.Revision{Table: table, Doubt: why}, urgent: true}
}

func gone(table int, why string) *drift {
	return &drift{Revision: source.Revision{Table: table, Gone: why}}
}

// loosened is a change that only widens what the sink accepts.
func loosened(table int, before *change.Table, after change.Table) *drift {
	return &drift{Revision: source.Revision{Table: table, Altered: new(change.ByName(*before, after))}, urgent: true}
}

// allowNull is for a row from a time when the column allowed NULL, though it no longer does.
func allowNull(index int, table *change.Table, column int) *drift {
	after := *table
	after.Columns = slices.Clone(table.Columns)
	after.Columns[column].NotNull = false
	return loosened(index, table, after)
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

// judge compares a table with the catalog, and returns what has to become of it, if anything. It
// brings the fingerprint up to date as far as the changes are harmless.
func (l *log) judge(ctx context.Context, now *catalog, i int) (*drift, error) {
	table, shape := &l.tables[i], l.shapes[i]
	r := now.relations[shape.OID]
	l.relations[i] = nil
	switch {
	case r == nil:
		return gone(i, "it was dropped at the source"), nil
	case r.Partition:
		left := gone(i, "it became a partition of another table")
		left.urgent = true // its rows now belong to that one
		return left, nil
	case !l.selects(r.name()):
		return gone(i, "it was renamed to "+r.name().String()+", which the job does not select"), nil
	case r.name() == table.Name && r.describes(table):
		l.relations[i] = r
	}

	c := comparison{table: table, before: shape, now: now.shapeOf(r), catalog: now, relation: r}
	shape.migrate(c.now, r)
	if why := c.doubt(); why != "" {
		return doubt(i, why), nil
	}
	if found, err := l.checkContents(ctx, &c, i); found != nil || err != nil {
		return found, err
	}
	l.accept(&c, i)
	if relaxed := now.relax(table, r, shape.Columns, shape.Uniques); relaxed != nil {
		found := loosened(i, table, *relaxed)
		found.shape = &tableShape{Columns: shape.Columns, Numbered: shape.Numbered, Uniques: r.Uniques}
		return found, nil
	}
	shape.Uniques = r.Uniques
	sameNulls := slices.EqualFunc(r.columns, table.Columns, func(a pg.Column, b change.Column) bool { return a.NotNull == b.NotNull })
	if l.relations[i] != nil && sameNulls && slices.Equal(shape.Columns, c.now.Columns) {
		shape.Numbered = c.now.Numbered
		return nil, nil
	}
	return l.alteration(ctx, &c, i)
}

// checkContents begins a check of each leaf that needs one. It returns a doubt if one is too large for that.
func (l *log) checkContents(ctx context.Context, c *comparison, table int) (*drift, error) {
	for _, leaf := range c.relation.leaves {
		if c.accountsFor(leaf) || l.checks[leaf.OID] != nil {
			continue
		}
		check := &contentCheck{table: table, leaf: leaf, snapshot: c.catalog.snapshot, exact: !c.before.Leaves[leaf.OID].Written}
		err := check.read(ctx, l.conn, c.relation, c.table)
		if errors.Is(err, errTooLarge) {
			return check.doubt(), nil
		}
		if err != nil {
			return nil, err
		}
		l.checks[leaf.OID], l.unmarked = check, true
	}
	return nil, nil
}

// accept takes changes that leave no doubt into the table's fingerprint.
func (l *log) accept(c *comparison, table int) {
	before, next := c.before, *c.now
	next.Columns, next.Numbered, next.Uniques = before.Columns, before.Numbered, before.Uniques
	next.Leaves = map[uint32]leafShape{}
	for _, leaf := range c.relation.leaves {
		shape := c.now.Leaves[leaf.OID]
		was, known := before.Leaves[leaf.OID]
		if known {
			shape.Order, shape.Written = was.Order, was.Written
		}
		if !c.accountsFor(leaf) {
			shape.File, shape.Toast = was.File, was.Toast
		}
		next.Leaves[leaf.OID] = shape
	}
	next.RecentlyAltered, next.Rekeyed = before.RecentlyAltered, before.Rekeyed || next.KeyID != before.KeyID
	if !next.sameVersion(before) {
		next.RecentlyAltered = true
		delete(l.alteredBy, table)
	}
	*before = next

	l.labels[table] = map[int16]*enumLabels{}
	for _, column := range c.relation.columns {
		if labels := c.catalog.labelsOf(column.TypeOID); labels != nil {
			l.labels[table][column.Number] = labels
		}
	}
}

// relax returns the table with the changes that no row can be at odds with, or nil if there are none:
// constraints that were given up or renamed, new enum labels, and row-level security. Columns and
// uniques are those of the table's fingerprint.
func (c *catalog) relax(table *change.Table, r *relation, columns []columnShape, uniques map[string]string) *change.Table {
	after := *table
	after.Columns, after.Needs = slices.Clone(table.Columns), slices.Clone(table.Needs)
	after.RowSecurity = table.RowSecurity || r.RowSecurity
	after.Indexes = r.keptIndexes(table.Indexes, uniques)
	sameName := func(a, b change.Index) bool { return a.Name == b.Name }
	changed := after.RowSecurity != table.RowSecurity || !slices.EqualFunc(after.Indexes, table.Indexes, sameName)
	for i := range after.Columns {
		if now := r.numbered(columns[i].Number); now != nil && after.Columns[i].NotNull && !now.NotNull {
			after.Columns[i].NotNull, changed = false, true
		}
	}
	for _, t := range c.types {
		now := t.Definition()
		if at := needIndex(&after, now); at >= 0 && !slices.Equal(after.Needs[at].Labels, now.Labels) {
			after.Needs[at], changed = now, true
		}
	}
	if !changed {
		return nil
	}
	return &after
}

// keptIndexes leaves out the unique indexes and exclusion constraints that the relation no longer
// enforces. One that it enforces under a new name, as after a rename or a rebuild, gets that name.
func (r *relation) keptIndexes(indexes []change.Index, uniques map[string]string) (kept []change.Index) {
	unclaimed := maps.Clone(r.Uniques)
	for _, index := range indexes {
		delete(unclaimed, index.Name)
	}
	for _, index := range indexes {
		fingerprint, constrains := uniques[index.Name]
		if !constrains && !index.Unique || constrains && r.Uniques[index.Name] == fingerprint {
			kept = append(kept, index)
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(unclaimed)) {
			if unclaimed[name] == fingerprint {
				delete(unclaimed, name)
				index.Name = name
				kept = append(kept, index)
				break
			}
		}
	}
	return kept
}

func (r *relation) numbered(number int16) *pg.Column {
	if at := slices.IndexFunc(r.columns, func(c pg.Column) bool { return c.Number == number }); at >= 0 {
		return &r.columns[at]
	}
	return nil
}

// alteration describes a change to a table's name, columns or rules that leaves no doubt about its rows.
func (l *log) alteration(ctx context.Context, c *comparison, table int) (*drift, error) {
	described, err := l.describe(ctx, l.conn, c.catalog, []uint32{c.relation.OID})
	if err != nil {
		return nil, err
	}
	fills, err := readFills(ctx, l.conn, c.relation)
	if err != nil {
		return nil, err
	}
	a := change.Alteration{Before: *c.table, After: described[0]}
	for i, column := range c.relation.columns {
		origin := change.Origin{Column: c.origin(column.Number)}
		if origin.Column < 0 {
			var fill rowBuilder
			fill.add(a.After.Columns[i].Type.Kind, fills[column.Number])
			origin.Fill = fill.row
		}
		a.Origins = append(a.Origins, origin)
	}
	if obstacle := a.Obstacle(); obstacle != "" {
		return doubt(table, obstacle), nil
	}
	return &drift{Revision: source.Revision{Table: table, Altered: &a}, shape: c.now}, nil
}

// readFills returns, by column number, what the server reads in the rows that are older than a column.
func readFills(ctx context.Context, conn *pg.Conn, r *relation) (map[int16][]byte, error) {
	type fill struct {
		Number int16
		Text   string
	}
	rows, err := pg.Collect[fill](ctx, conn, partitionTree+`
		SELECT DISTINCT ON (r.attnum) r.attnum, array_to_string(a.attmissingval, '')
		FROM tree JOIN pg_attribute a ON a.attrelid = tree.oid AND a.atthasmissing
		JOIN pg_attribute r ON r.attrelid = tree.root AND r.attname = a.attname`, []uint32{r.OID})
	fills := map[int16][]byte{}
	for _, row := range rows {
		fills[row.Number] = append([]byte{}, row.Text...)
	}
	return fills, err
}
