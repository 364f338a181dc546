package pgsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/sink"
)

// conformer works out the statements that give a table the columns of an alteration. It goes by what
// the sink has now, so it leaves out what an earlier attempt or the user has done.
type conformer struct {
	*target
	emptied bool // its rows are about to be replaced
	clauses map[string]sinkClauses

	statements []string
	// defaults has, for some columns, the statements that could give them their default, best first.
	defaults [][]string
	// disturbed names the columns that are dropped or get another type.
	disturbed []string
	rewrites  bool // the statements surely rewrite the table
}

// sinkClauses is what a sink column has besides its type.
type sinkClauses struct {
	Name                           string
	Default                        string // as plainDefault spells it
	CollationSchema, CollationName string
	Sequence                       string // an identity's, in SQL
	Generated                      bool
	Inputs                         []string // of a generated column
}

func (w *writer) readClauses(ctx context.Context, table uint32) (map[string]sinkClauses, error) {
	rows, err := pg.Collect[sinkClauses](ctx, w.conn, `
		SELECT a.attname, CASE WHEN a.attgenerated = '' AND d.oid IS NOT NULL THEN 'DEFAULT (' || pg_get_expr(d.adbin, 0) || ')' ELSE '' END,
		       coalesce(n.nspname, ''), coalesce(k.collname, ''),
		       coalesce((SELECT seqrelid::regclass::text FROM (`+pg.OwnedSequence+`) q WHERE a.attidentity <> ''), ''), a.attgenerated <> '',
		       ARRAY(SELECT attname::text FROM regexp_matches(d.adbin::text, ':varattno ([0-9]+)', 'g') input
		             JOIN pg_attribute ON attrelid = a.attrelid AND attnum = input[1]::int)
		FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
		LEFT JOIN pg_collation k ON k.oid = a.attcollation AND k.oid <> 100 LEFT JOIN pg_namespace n ON n.oid = k.collnamespace
		WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped`, table)
	byName := map[string]sinkClauses{}
	for _, row := range rows {
		byName[row.Name] = row
	}
	return byName, err
}

func (s sinkClauses) collation() string {
	if s.CollationName == "" {
		return ""
	}
	return pg.Qualified(change.Name{Schema: s.CollationSchema, Name: s.CollationName})
}

func (w *writer) conformer(ctx context.Context, a *change.Alteration, emptied bool) (*conformer, error) {
	found, err := w.lookUp(ctx, a.After)
	if err != nil {
		return nil, err
	}
	c := &conformer{target: found[0], emptied: emptied}
	if c.OID == 0 {
		return nil, sink.NeedsCopy("the table is missing")
	}
	if c.clauses, err = w.readClauses(ctx, c.OID); err != nil {
		return nil, err
	}
	if _, err := c.described().LocateColumns(a); err != nil {
		return nil, err
	}
	for i, after := range a.After.Columns {
		if now := c.column(after.Name); a.Grows && now != nil && a.Origins[i].Column < 0 && !holds(now, a.After.Engine, after) {
			return nil, sink.NeedsCopy("it already has a column %s, of another type", after.Name)
		}
	}
	c.plan(a)
	return c, nil
}

// plan takes generated columns away first and adds them last, since the server guards their inputs.
func (c *conformer) plan(a *change.Alteration) {
	var dropped []string
	for _, column := range a.Dropped() {
		if c.column(column.Name) != nil {
			dropped = append(dropped, column.Name)
		}
	}
	c.disturbed = slices.Clone(dropped)
	for i, after := range a.After.Columns {
		if now := c.column(after.Name); now != nil && c.retypes(now, c.before(a, i), after) {
			c.disturbed = append(c.disturbed, after.Name)
		}
	}
	for i, after := range a.After.Columns {
		if now := c.column(after.Name); c.emptied && now != nil && c.regenerates(now, c.before(a, i), after) {
			dropped, c.disturbed = append(dropped, after.Name), append(c.disturbed, after.Name)
		}
	}
	for _, generated := range []bool{true, false} {
		for _, name := range dropped {
			if (c.column(name).Generated != "") == generated {
				c.alter("DROP COLUMN %s", pg.Ident(name))
			}
		}
	}
	c.columns = slices.DeleteFunc(c.columns, func(column pg.Column) bool { return slices.Contains(dropped, column.Name) })

	for _, generated := range []bool{false, true} {
		for i, after := range a.After.Columns {
			if isGenerated(c.source.Engine, after) != generated {
				continue
			}
			if origin := a.Origins[i]; origin.Column < 0 {
				c.add(after, origin.Fill.At(0))
			} else {
				c.change(c.before(a, i), after)
			}
		}
	}
}

// before returns what a column of After was, which for a new one is what it is.
func (*conformer) before(a *change.Alteration, column int) change.Column {
	if was := a.Origins[column].Column; was >= 0 {
		return a.Before.Columns[was]
	}
	return a.After.Columns[column]
}

func (c *conformer) statement(format string, args ...any) string {
	return "ALTER TABLE " + c.quoted() + " " + fmt.Sprintf(format, args...)
}

func (c *conformer) alter(format string, args ...any) {
	c.statements = append(c.statements, c.statement(format, args...))
}

// retypes reports whether a column has to get the source's type. In a user's table, one that the
// user chose stays for as long as it holds the source's values. So does any type under rows that
// stay, unless the source changes it: it may be wider for the sake of kept rows, or of another job's.
func (c *conformer) retypes(now *pg.Column, before, after change.Column) bool {
	engine, collation := c.source.Engine, c.clauses[now.Name].collation()
	if now.Type != columnType(engine, after) {
		follows := c.made && (c.emptied || columnType(engine, before) != columnType(engine, after))
		return follows || !holds(now, engine, after) || now.Type == columnType(engine, before)
	}
	if engine != change.Postgres || collation == after.Native.Collation {
		return false
	}
	return isSetAside(collation) || collation == before.Native.Collation
}

// regenerates reports whether a generated column has to be made anew, as the server cannot alter it.
func (c *conformer) regenerates(now *pg.Column, before, after change.Column) bool {
	if !isGenerated(c.source.Engine, after) {
		return now.Generated == "v" && c.made && !after.Absent
	}
	if now.Generated == "" {
		return c.made
	}
	isDisturbed := func(name string) bool { return slices.Contains(c.disturbed, name) }
	return before.Native.Generated != after.Native.Generated || isDisturbed(now.Name) || slices.ContainsFunc(c.clauses[now.Name].Inputs, isDisturbed)
}

func (c *conformer) add(column change.Column, fill change.Value) {
	name, value, engine := pg.Ident(column.Name), "NULL", c.source.Engine
	if fill.State == change.Present {
		value = pg.Literal(string(pg.AppendText(nil, column.Type.Kind, fill.Data)))
	}
	if now := c.column(column.Name); now != nil {
		if c.change(column, column); !c.emptied {
			c.statements = append(c.statements, fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s::text IS DISTINCT FROM (%[3]s::%[4]s)::text AND %[5]s",
				c.only(), name, value, now.Type, c.source.Scope.Owned().Condition(pg.Literal)))
		}
		return
	}
	bare := column
	if clause := plainDefault(engine, column); clause != "" {
		bare.Native.Default = ""
		c.defaults = append(c.defaults, []string{c.statement("ALTER %s SET %s", name, clause)})
	}
	if c.emptied && (!c.Owned || isGenerated(engine, column) || identityClause(engine, column) != "") {
		c.alter("ADD COLUMN %s", columnDefinition(engine, bare))
		return
	}
	if c.emptied {
		// A volatile default has the table rewritten, as those two kinds of column do. Otherwise an
		// older snapshot would see the old rows with nothing in this column.
		c.alter("ADD COLUMN %s DEFAULT (CASE WHEN random() < 0 THEN NULL::%s END)", columnDefinition(engine, bare), columnType(engine, column))
		c.alter("ALTER %s DROP DEFAULT", name)
		return
	}
	// The old rows get the fill, whatever the column's default is by now.
	bare.Native.Default, bare.Native.Counter = "", false
	c.alter("ADD COLUMN %s DEFAULT %s", columnDefinition(engine, bare), value)
	c.alter("ALTER %s DROP DEFAULT", name)
	if identity := identityClause(engine, column); identity != "" {
		c.alter("ALTER %s ADD %s", name, identity)
	}
}

func (c *conformer) change(before, after change.Column) {
	name, engine := pg.Ident(after.Name), c.source.Engine
	now := c.column(after.Name)
	if now == nil {
		if now = c.column(before.Name); now != nil {
			c.alter("RENAME %s TO %s", pg.Ident(before.Name), name)
		}
	}
	if now == nil {
		if c.emptied {
			c.add(after, change.Value{})
		}
		return // or else Use will name it
	}
	if now.Generated != "" && !isGenerated(engine, after) && !after.Absent && (c.made || isGenerated(engine, before)) {
		c.alter("ALTER %s DROP EXPRESSION", name)
	}
	retypes := c.retypes(now, before, after)
	allowsNull := now.NotNull && !after.NotNull && (c.made || before.NotNull)
	identity := identityClause(engine, after)
	// An identity is an integer and never NULL.
	losesIdentity := now.Identity != "" && identity == "" &&
		(allowsNull || retypes && !isInteger(columnType(engine, after)) || c.made && (identityClause(engine, before) != "" || plainDefault(engine, after) != ""))
	if losesIdentity {
		c.dropIdentity(now, after)
	}
	current := c.clauses[now.Name].Default
	if retypes {
		if current != "" {
			c.alter("ALTER %s DROP DEFAULT", name) // the server may be unable to cast it
		}
		c.retype(now, after)
	}
	if allowsNull {
		c.alter("ALTER %s DROP NOT NULL", name)
	} else if !now.NotNull && after.NotNull && c.made && !after.Absent {
		c.alter("ALTER %s SET NOT NULL", name)
	}
	if c.made && identity != "" && now.Identity == "" && current == "" && (c.emptied || identityClause(engine, before) == "") {
		c.alter("ALTER %s ADD %s", name, identity)
	}
	if now.Identity == "" || losesIdentity {
		c.keepDefault(before, after, current, retypes)
	}
}

func isInteger(sqlType string) bool {
	return sqlType == "smallint" || sqlType == "integer" || sqlType == "bigint"
}

// dropIdentity goes on numbering the column if the source does, as it does a serial that may now be NULL.
func (c *conformer) dropIdentity(now *pg.Column, after change.Column) {
	name, sequence := pg.Ident(after.Name), c.clauses[now.Name].Sequence
	c.alter("ALTER %s DROP IDENTITY", name)
	if _, options, numbered := strings.Cut(after.Native.Default, " AS IDENTITY"); numbered && c.source.Engine == change.Postgres {
		c.statements = append(c.statements, "CREATE SEQUENCE "+sequence+" "+strings.Trim(options, " ()"))
		c.alter("ALTER %s SET DEFAULT nextval(%s)", name, pg.Literal(sequence))
	}
}

func (c *conformer) retype(now *pg.Column, after change.Column) {
	using := ""
	if c.emptied {
		using = " USING NULL"
	}
	c.alter("ALTER %s TYPE %s%s", pg.Ident(after.Name), collatedType(c.source.Engine, after), using)
	if was := now.Logical(); was.Kind != after.Type.Kind || was.Kind == change.Int || was.Kind == change.Float {
		c.rewrites = true
	}
}

// keepDefault leaves a column the default that it has, unless that came from the source and the
// source has another now. If one of the two does not suit the column's new type, it gets the other.
func (c *conformer) keepDefault(before, after change.Column, current string, dropped bool) {
	was, wanted := plainDefault(c.source.Engine, before), plainDefault(c.source.Engine, after)
	renewed := c.emptied && !isUsersDefault(current, was, wanted)
	follows := wanted != "" && wanted != current && (current == was && current != "" || c.made && (renewed || wanted != was))
	var clauses []string
	if follows {
		clauses = append(clauses, wanted)
	}
	if dropped && current != "" {
		clauses = append(clauses, current, wanted)
	}
	var statements []string
	for _, clause := range clauses {
		if clause != "" {
			statements = append(statements, c.statement("ALTER %s SET %s", pg.Ident(after.Name), clause))
		}
	}
	c.defaults = append(c.defaults, statements)
}

// isUsersDefault reports whether a column's default is neither the source's old one nor its new one.
// One of a type that was set aside only reads differently.
func isUsersDefault(current, was, wanted string) bool {
	return current != "" && current != was && current != wanted && !isSetAside(current)
}

// finish gives a conformed table the best defaults that the server takes, if any, and its row-level security.
func (w *writer) finish(ctx context.Context, c *conformer) error {
	for _, statements := range c.defaults {
		for _, statement := range statements {
			if refusal, err := w.attempt(ctx, statement); err != nil {
				return err
			} else if refusal == nil {
				break
			}
		}
	}
	return w.exec(ctx, c.secureRows()...)
}
