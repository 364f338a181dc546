package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/mysqlconn"
)

// conformer works out the clauses of ALTER TABLE that give a table the columns of an alteration. It
// goes by what the sink has now, so it leaves out what an earlier attempt or the user has done.
type conformer struct {
	*change.Alteration
	found    *sinkTable
	shown    shownTable
	made     bool
	was, now tablePlan
	clauses  []string
}

func (w *writer) newConformer(ctx context.Context, a *change.Alteration, found *sinkTable, made bool) (c *conformer, err error) {
	c = &conformer{Alteration: a, found: found, made: made}
	if c.shown, err = w.show(ctx, found.name); err != nil {
		return nil, err
	}
	// If the sink cannot make such a table, it will refuse the clauses too.
	var ignored fault.Findings
	if c.was, err = w.plan(ctx, &ignored, &a.Before); err != nil {
		return nil, err
	}
	c.now, err = w.define(ctx, &ignored, &a.After, nil)
	return c, err
}

func (c *conformer) add(format string, args ...any) {
	if clause := fmt.Sprintf(format, args...); !slices.Contains(c.clauses, clause) {
		c.clauses = append(c.clauses, clause)
	}
}

func (c *conformer) dropIndex(index *sinkIndex) { c.add("DROP INDEX %s", mysqlconn.Ident(index.name)) }

func (c *conformer) dropGone() {
	for _, gone := range c.DroppedIndexes() {
		if index := c.found.index(gone.Name); c.made && index != nil {
			c.dropIndex(index)
		}
	}
	for _, gone := range c.Dropped() {
		column := c.found.column(gone.Name)
		if column == nil || c.wants(gone.Name) {
			continue
		}
		c.add("DROP COLUMN %s", mysqlconn.Ident(column.name))
		// The server would keep the rest of such an index, and ask the rest to be unique.
		for _, index := range c.found.indexes {
			if index.unique && slices.Contains(index.columns, column.name) {
				c.dropIndex(index)
			}
		}
	}
}

// wants reports whether the table is to have a column that the server would take for this one.
func (c *conformer) wants(name string) bool {
	return slices.ContainsFunc(c.now.columns, func(p columnPlan) bool { return strings.EqualFold(p.source.Name, name) })
}

// change redefines a column that the sink has. One that the user defined changes only as far as it must.
func (c *conformer) change(found *sinkColumn, was, now *columnPlan) {
	sameEngine := c.After.Engine == change.MySQL
	holds := found.generated || found.holds(now.source, sameEngine)
	next, redefined := *now, c.made && (!holds || was.body() != now.body())
	if !c.made {
		followed := found.has(was) && !found.has(now) && was.source.Type.Kind == now.source.Type.Kind
		if holds && !followed {
			next.sqlType, next.collation = found.fullType, found.collation
		}
		relaxed := found.notNull && was.source.NotNull && !now.source.NotNull
		next.source.NotNull, next.counter, next.clause = found.notNull && !relaxed, false, c.shown.attributes(found)
		redefined = !found.generated && (!holds || followed || relaxed)
	}
	switch {
	case redefined:
		c.add("CHANGE %s %s", mysqlconn.Ident(found.name), next)
	case found.name != now.source.Name && was.source.Name != now.source.Name:
		c.add("RENAME COLUMN %s TO %s", mysqlconn.Ident(found.name), mysqlconn.Ident(now.source.Name))
	}
}

func (c *sinkColumn) has(plan *columnPlan) bool {
	return plainType(c.fullType) == plainType(plan.sqlType) && c.collation == plan.collation
}

// body is the definition without the name.
func (c columnPlan) body() string {
	c.source.Name = ""
	return c.String()
}

func (w *writer) alterTable(ctx context.Context, table string, clauses []string) error {
	if len(clauses) == 0 {
		return nil
	}
	return w.Run(ctx, "ALTER TABLE "+mysqlconn.Ident(table)+" "+strings.Join(clauses, ", "))
}

// shownTable is a table as SHOW CREATE TABLE gives it, which leaves nothing out.
type shownTable struct {
	parts   []string // columns, indexes and constraints
	options string   // but for the counter
}

var nextNumberOption = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

func (s *session) show(ctx context.Context, table string) (shown shownTable, err error) {
	row, err := s.QueryRow(ctx, "SHOW CREATE TABLE "+mysqlconn.Ident(table))
	if err != nil {
		return shown, err
	}
	body, options, _ := strings.Cut(row[1], "\n)")
	for _, part := range strings.Split(body, "\n  ")[1:] {
		shown.parts = append(shown.parts, strings.TrimSuffix(part, ","))
	}
	shown.options = nextNumberOption.ReplaceAllString(options, "")
	return shown, nil
}

var afterType = regexp.MustCompile(`^( CHARACTER SET \w+)?( COLLATE \w+)?( NOT NULL| NULL)?( DEFAULT NULL)? ?`)

// attributes returns what follows a column's type and nullability, such as its default and comment.
func (t shownTable) attributes(column *sinkColumn) string {
	for _, part := range t.parts {
		if rest, ok := strings.CutPrefix(part, mysqlconn.Ident(column.name)+" "+column.fullType); ok {
			return afterType.ReplaceAllString(rest, "")
		}
	}
	return ""
}
