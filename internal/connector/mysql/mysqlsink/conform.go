package mysqlsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

// conformer works out the clauses of ALTER TABLE that give a table the columns of an alteration. It
// starts from what the sink has now, and changes only what the source changed. So it leaves out what
// an earlier attempt has done, and keeps whatever the user added.
type conformer struct {
	*change.Alteration
	found    *sinkTable
	made     bool
	was, now tablePlan
	clauses  []string
}

func (w *writer) newConformer(ctx context.Context, a *change.Alteration, found *sinkTable, made bool) (c *conformer, err error) {
	c = &conformer{Alteration: a, found: found, made: made}
	// If the sink cannot make such a table, it will refuse the clauses too.
	var ignored fault.Findings
	if c.was, err = w.plan(ctx, &ignored, &a.Before); err != nil {
		return nil, err
	}
	c.now, err = w.define(ctx, &ignored, &a.After, foundTable{})
	return c, err
}

func (c *conformer) add(format string, args ...any) {
	if clause := fmt.Sprintf(format, args...); !slices.Contains(c.clauses, clause) {
		c.clauses = append(c.clauses, clause)
	}
}

func (c *conformer) dropIndex(index *sinkIndex) { c.add("DROP INDEX %s", mysqlconn.Ident(index.name)) }

func (c *conformer) dropColumn(column *sinkColumn) {
	c.add("DROP COLUMN %s", mysqlconn.Ident(column.name))
	// The server would keep the rest of such an index, and ask the rest to be unique.
	for _, index := range c.found.indexes {
		if index.unique && slices.Contains(index.columns, column.name) {
			c.dropIndex(index)
		}
	}
}

func (c *conformer) dropGoneColumns() {
	for _, gone := range c.Dropped() {
		if column := c.found.column(gone.Name); column != nil && !c.wants(gone.Name) {
			c.dropColumn(column)
		}
	}
}

// wants reports whether the table is to have a column that the server would take for this one.
func (c *conformer) wants(name string) bool {
	return slices.ContainsFunc(c.now.columns, func(p columnPlan) bool { return strings.EqualFold(p.source.Name, name) })
}

// followCollation gives the table the source's default collation, unless the user chose another.
func (c *conformer) followCollation() {
	follows := c.made || c.found.collation == c.was.collation
	if follows && c.now.collation != "" && c.now.collation != c.found.collation {
		c.add("DEFAULT COLLATE %s", mysqlconn.Ident(c.now.collation))
	}
}

// merge returns a column of the sink with the source's changes to it.
func (c *conformer) merge(found *sinkColumn, was, now *columnPlan) columnPlan {
	has, next := found.plan, found.plan
	next.source.Name = now.source.Name
	if has.attributes == unfinishedMark {
		next.defaults, next.attributes = now.defaults, now.attributes
	}
	next.generated = c.mergeGeneration(has, was, now)
	next.sqlType, next.collation = c.mergeType(found, was, now)

	switch {
	case c.made && was.source.NotNull != now.source.NotNull:
		next.source.NotNull = now.source.NotNull
	case !now.source.NotNull && (c.made || was.source.NotNull):
		next.source.NotNull = false
	}

	if c.made && was.counter != now.counter {
		next.counter = now.counter
	}
	next.counter = next.counter && next.source.NotNull && now.source.Type.Kind == change.Int

	changed := was.source.Native.Default != now.source.Native.Default && c.After.Engine == change.MySQL
	switch {
	case next.generated != "", next.counter:
		next.defaults = ""
	case changed && (c.made || has.defaults == was.defaults), c.made && has.defaults == "":
		next.defaults = now.defaults
	}
	return next
}

// mergeType changes a type that the user chose only as far as it must.
func (c *conformer) mergeType(found *sinkColumn, was, now *columnPlan) (sqlType, collation string) {
	sqlType, collation = found.plan.sqlType, found.plan.collation
	holds := found.holds(now.source, c.After.Engine == change.MySQL)
	mirrored := sameType(sqlType, was.sqlType) && was.source.Type.Kind == now.source.Type.Kind
	if !holds || !sameType(was.sqlType, now.sqlType) && (c.made || mirrored) {
		sqlType = now.sqlType
		if collation == "" || now.collation == "" {
			return sqlType, now.collation
		}
	}
	if was.collation != now.collation && now.collation != "" && collation != "" && (c.made || collation == was.collation) {
		collation = now.collation
	}
	return sqlType, collation
}

func (c *conformer) mergeGeneration(has columnPlan, was, now *columnPlan) string {
	before, after := was.source.Native.Generated, now.source.Native.Generated
	switch {
	case after == "":
		return ""
	case before == after, c.After.Engine != change.MySQL:
		return has.generated
	case c.made:
		return now.generated
	case has.generated != "":
		return after
	default:
		return ""
	}
}

// redefine gives a column of the sink its next definition. It reports whether the column keeps its
// values: the server cannot make one virtual, or a virtual one anything else.
func (c *conformer) redefine(found *sinkColumn, next columnPlan) (keepsValues bool) {
	has := found.plan
	switch {
	case isVirtual(has.generated) != isVirtual(next.generated):
		c.dropColumn(found)
		c.add("ADD %s", next)
		return false
	case has.body() != next.body():
		c.add("CHANGE %s %s", mysqlconn.Ident(found.name), next)
	case found.name != next.source.Name:
		c.add("RENAME COLUMN %s TO %s", mysqlconn.Ident(found.name), mysqlconn.Ident(next.source.Name))
	}
	return true
}

// change is merge and redefine. A name keeps the case that the user gave it.
func (c *conformer) change(found *sinkColumn, was, now *columnPlan) (keepsValues bool) {
	next := c.merge(found, was, now)
	if was.source.Name == now.source.Name {
		next.source.Name = found.name
	}
	return c.redefine(found, next)
}

// reshape works out the clauses for a table whose rows are not wanted.
func (c *conformer) reshape() {
	for _, index := range c.outdatedIndexes() {
		c.dropIndex(index)
	}
	c.dropGoneColumns()
	c.followCollation()
	var counter string // the column that the table is left to number
	for i := range c.now.columns {
		now := &c.now.columns[i]
		found := c.found.column(now.source.Name)
		if found == nil {
			c.add("ADD %s", now)
			if now.counter {
				counter = now.source.Name
			}
			continue
		}
		was := c.was.column(now.source.Name)
		if was == nil {
			was = now
		}
		next := c.merge(found, was, now)
		next.source.Name = found.name
		if c.made && now.generated == "" && !isVirtual(next.generated) {
			next.generated = ""
		}
		if c.needsRowID() {
			next.counter = false // a table can have only one
		}
		if c.redefine(found, next); next.counter {
			counter = found.name
		}
	}
	c.rekey(counter)
}

// needsRowID reports whether the table is left without the primary key on which the server insists.
func (c *conformer) needsRowID() bool {
	primary := c.found.index(primaryIndex)
	return c.now.rowID != "" && (primary == nil || primary == c.found.keyIndex(&c.Before))
}

// rekey gives the table the source's key in place of the old one, which need no longer be unique.
func (c *conformer) rekey(counter string) {
	old, current, primary := c.found.keyIndex(&c.Before), c.found.keyIndex(&c.After), c.found.index(primaryIndex)
	if old != nil && old != current {
		c.dropIndex(old)
	}
	if rowID := c.rowID(); rowID != nil && c.now.rowID == "" {
		c.dropColumn(rowID)
		primary = nil
	}
	switch {
	case c.needsRowID():
		c.add("ADD %s", c.now.rowID)
	case current != nil || c.now.key == "":
	case primary == nil || primary == old:
		c.add("ADD PRIMARY KEY %s", c.now.key)
	default:
		c.add("ADD UNIQUE %s", c.now.key)
	}
	// The index that the counter has may be among those that go. Swap drops this one if it is spare.
	if counter != "" && len(c.clauses) > 0 && c.found.index(counterIndex) == nil {
		c.add("ADD KEY %s (%s)", counterIndex, mysqlconn.Ident(counter))
	}
}

// rowID returns the column that Baton gave the table as its primary key, if it did.
func (c *conformer) rowID() *sinkColumn {
	for _, column := range c.found.columns {
		if column.counter && strings.HasPrefix(column.name, rowIDColumn) && c.was.column(column.name) == nil && c.now.column(column.name) == nil {
			return column
		}
	}
	return nil
}

func (w *writer) alterTable(ctx context.Context, table string, clauses []string) error {
	if len(clauses) == 0 {
		return nil
	}
	return w.Run(ctx, "ALTER TABLE "+mysqlconn.Ident(table)+" "+strings.Join(clauses, ", "))
}
