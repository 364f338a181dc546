package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/internal/pg"
	"github.com/baton-cdc/baton/sink"
)

// briefLocks keeps readers of the sink from queueing for long behind DDL that waits for one of them.
const briefLocks = `SET LOCAL lock_timeout = '5s'`

func (w *writer) Alter(ctx context.Context, a change.Alteration) error {
	// A new enum label cannot be used in the transaction that adds it.
	err := w.extendEnums(ctx, []change.Table{a.After})
	if err == nil {
		err = w.fenced(ctx, func() error {
			if err := w.exec(ctx, briefLocks); err != nil {
				return err
			}
			if err := w.provide(ctx, &a.After); err != nil {
				return err
			}
			if err := w.rename(ctx, a.Before.Name, a.After.Name); err != nil {
				return err
			}
			return w.conform(ctx, &a, false)
		})
	}
	const datatypeMismatch = "42804"
	if code := pg.Code(err); strings.HasPrefix(code, "22") || strings.HasPrefix(code, "23") || code == datatypeMismatch {
		return fmt.Errorf("%w: %s", sink.ErrNeedsCopy, err.Error())
	}
	return w.server.Explain(err, "altering table %s as the source did", a.After.Name)
}

// exec runs statements without preparing them.
func (w *writer) exec(ctx context.Context, statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	return w.conn.PgConn().Exec(ctx, strings.Join(statements, "; ")).Close()
}

func (w *writer) rename(ctx context.Context, from, to change.Name) error {
	if from == to {
		return nil
	}
	both, err := readTargets(ctx, w.conn, []change.Table{{Name: from}, {Name: to}})
	switch {
	case err != nil || both[0].OID == 0:
		return err
	case both[1].OID != 0:
		return fmt.Errorf("%w: it already has a table %s", sink.ErrNeedsCopy, to)
	}
	if err := w.move(ctx, from, to); err != nil {
		return err
	}
	_, err = w.conn.Exec(ctx, `
		WITH old AS (DELETE FROM _baton.tables WHERE schema_name = $1 AND table_name = $2 RETURNING *)
		INSERT INTO _baton.tables SELECT $3, $4, job, job_name, made_by_baton FROM old
		ON CONFLICT (schema_name, table_name) DO UPDATE SET job = excluded.job, job_name = excluded.job_name, made_by_baton = excluded.made_by_baton`,
		from.Schema, from.Name, to.Schema, to.Name)
	return err
}

// move gives a table another name, another schema, or both.
func (w *writer) move(ctx context.Context, from, to change.Name) error {
	var statements []string
	if from.Name != to.Name {
		statements = append(statements, "ALTER TABLE "+pg.Qualified(from)+" RENAME TO "+pg.Ident(to.Name))
	}
	if from.Name = to.Name; from.Schema != to.Schema {
		statements = append(statements, "ALTER TABLE "+pg.Qualified(from)+" SET SCHEMA "+pg.Ident(to.Schema))
	}
	return w.createIn(ctx, to.Schema, strings.Join(statements, "; "))
}

// ownedTarget reads one table from the catalog, and whether Baton made it.
func (w *writer) ownedTarget(ctx context.Context, table change.Table) (t *target, made bool, err error) {
	targets, err := readTargets(ctx, w.conn, []change.Table{table})
	if err != nil {
		return nil, false, err
	}
	err = w.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM _baton.tables WHERE schema_name = $1 AND table_name = $2 AND made_by_baton)`,
		table.Name.Schema, table.Name.Name).Scan(&made)
	return targets[0], made, err
}

// conformer works out the statements that give a table the columns of an alteration. It goes by what
// the sink has now, so it leaves out what an earlier attempt or the user has done.
type conformer struct {
	*target
	made, emptied bool
	statements    []string
}

func (w *writer) conform(ctx context.Context, a *change.Alteration, emptied bool) (err error) {
	c := conformer{emptied: emptied}
	if c.target, c.made, err = w.ownedTarget(ctx, a.After); err != nil {
		return err
	}
	if c.OID == 0 {
		return fmt.Errorf("%w: the table is missing", sink.ErrNeedsCopy)
	}
	for _, index := range a.DroppedIndexes() {
		if name, _ := (&target{source: &a.Before}).indexStatement(index); c.made && name != "" {
			c.dropIndex(name)
		}
	}
	for _, column := range a.Dropped() {
		if c.find(column.Name) != nil {
			c.alter("DROP COLUMN %s", pg.Ident(column.Name))
		}
	}
	for i, column := range a.After.Columns {
		if origin := a.Origins[i]; origin.Column < 0 {
			c.add(column, origin.Fill.At(0))
		} else {
			c.change(a.Before.Columns[origin.Column], column)
		}
	}
	return w.exec(ctx, c.statements...)
}

func (c *conformer) find(name string) *pg.Column {
	if at := slices.IndexFunc(c.columns, func(column pg.Column) bool { return column.Name == name }); at >= 0 {
		return &c.columns[at]
	}
	return nil
}

func (c *conformer) alter(format string, args ...any) {
	c.statements = append(c.statements, "ALTER TABLE "+c.quoted()+" "+fmt.Sprintf(format, args...))
}

func (c *conformer) dropIndex(name string) {
	c.alter("DROP CONSTRAINT IF EXISTS %s", pg.Ident(name))
	c.statements = append(c.statements, "DROP INDEX IF EXISTS "+pg.Qualified(change.Name{Schema: c.source.Name.Schema, Name: name}))
}

func (c *conformer) add(column change.Column, fill change.Value) {
	name, value := pg.Ident(column.Name), "NULL"
	if fill.State == change.Present {
		value = pg.Literal(string(pg.AppendText(nil, column.Type.Kind, fill.Data)))
	}
	switch {
	case c.find(column.Name) != nil:
		if c.change(column, column); !c.emptied {
			c.statements = append(c.statements, fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s::text IS DISTINCT FROM (%[3]s::%[4]s)::text",
				c.only(), name, value, c.find(column.Name).Type))
		}
	case c.emptied:
		c.alter("ADD COLUMN %s", columnDefinition(c.source.Engine, column))
	default:
		// The old rows get the fill, whatever the column's default is by now.
		bare := column
		bare.Native.Default, bare.Native.Counter = "", false
		c.alter("ADD COLUMN %s DEFAULT %s", columnDefinition(c.source.Engine, bare), value)
		if clause := column.Native.Default; c.source.Engine == change.Postgres && strings.HasPrefix(clause, "DEFAULT ") {
			c.alter("ALTER %s SET %s", name, clause)
		} else {
			c.alter("ALTER %s DROP DEFAULT", name)
		}
	}
}

func (c *conformer) change(before, after change.Column) {
	name, engine := pg.Ident(after.Name), c.source.Engine
	now := c.find(after.Name)
	if now == nil {
		if now = c.find(before.Name); now != nil {
			c.alter("RENAME %s TO %s", pg.Ident(before.Name), name)
		}
	}
	generated := engine == change.Postgres && after.Native.Generated != ""
	if c.emptied && (now == nil || c.made && (now.Generated != "" || generated) && before.Native != after.Native) {
		c.alter("DROP COLUMN IF EXISTS %s, ADD COLUMN %s", name, columnDefinition(engine, after))
		return
	}
	if now == nil {
		return // Use will name it
	}
	if wanted := columnType(engine, after); now.Type != wanted && (c.made || !holds(now, engine, after) || now.Type == columnType(engine, before)) {
		using := ""
		if c.emptied {
			using = " USING NULL"
			if now.HasDefault && now.Generated == "" {
				c.alter("ALTER %s DROP DEFAULT", name)
			}
		}
		c.alter("ALTER %s TYPE %s%s", name, wanted, using)
	}
	switch {
	case now.NotNull && !after.NotNull && (c.made || before.NotNull):
		c.alter("ALTER %s DROP NOT NULL", name)
	case !now.NotNull && after.NotNull && c.made && !after.Absent:
		c.alter("ALTER %s SET NOT NULL", name)
	}
}
