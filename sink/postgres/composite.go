package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/internal/pg"
)

// A composite's values are positional, so the sink's type must have the source's fields. When they
// change, the source has every table that uses the type copied again, and the sink's type is altered
// before the shadows are made.

// composite is the sink's type with the name of one of the source's composites.
type composite struct {
	pg.UserType
	wanted change.Definition
}

func readComposite(ctx context.Context, conn *pg.Conn, oid uint32, wanted change.Definition) (composite, error) {
	types, err := conn.UserTypes(ctx, []uint32{oid})
	return composite{types[oid], wanted}, err
}

// alterations gives the type the wanted fields. New ones can only go last, so it keeps what it can of
// the front, which readers of the old rows still see.
func (c composite) alterations() (statements []string) {
	alter := func(format string, args ...any) {
		object, part := "TYPE", "ATTRIBUTE"
		if c.OfTable {
			object, part = "TABLE", "COLUMN"
		}
		statements = append(statements, "ALTER "+object+" "+pg.Qualified(c.wanted.Name)+" "+fmt.Sprintf(format, append([]any{part}, args...)...))
	}
	lacks := func(fields []change.Field, name string) bool {
		return !slices.ContainsFunc(fields, func(f change.Field) bool { return f.Name == name })
	}
	rest := c.wanted.Fields
	for _, field := range c.Fields {
		switch {
		case len(rest) > 0 && rest[0] == field:
			rest = rest[1:]
		case len(rest) > 0 && rest[0].Type == field.Type && lacks(c.wanted.Fields, field.Name) && lacks(c.Fields, rest[0].Name):
			alter("RENAME %s %s TO %s", pg.Ident(field.Name), pg.Ident(rest[0].Name))
			rest = rest[1:]
		default:
			alter("DROP %s %s", pg.Ident(field.Name))
		}
	}
	for _, field := range rest {
		alter("ADD %s %s %s", pg.Ident(field.Name), field.Type)
	}
	return statements
}

// alterComposites is for a table that has passed preflight, and has been provided for.
func (w *writer) alterComposites(ctx context.Context, table *change.Table) error {
	for _, need := range table.Needs {
		if need.Class != pg.ClassComposite {
			continue
		}
		found, err := findDefinition(ctx, w.conn, need)
		if err != nil {
			return err
		}
		c, err := readComposite(ctx, w.conn, found.OID, need)
		if err == nil && !c.OfTable {
			err = w.exec(ctx, c.alterations()...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkComposite lets a type differ only if Baton can alter it, and will replace every value that has it.
func (in *inspector) checkComposite(ctx context.Context, oid uint32, wanted change.Definition) error {
	const differs = "the sink's type %s has other fields than the source's"
	c, err := readComposite(ctx, in.conn, oid, wanted)
	switch {
	case err != nil:
		return err
	case c.Class != pg.ClassComposite:
		in.Findings.Problemf("replace it with: "+wanted.Create+";", differs, wanted.Name)
		return nil
	case slices.Equal(c.Fields, wanted.Fields):
		return nil
	}
	holders, err := pg.Collect[change.Name](ctx, in.conn, `
		WITH RECURSIVE reach(oid) AS (
			SELECT $1::oid
			UNION
			SELECT coalesce(c.reltype, objid) FROM reach
			JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = reach.oid AND classid IN ('pg_type'::regclass, 'pg_class'::regclass)
			LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid)
		SELECT nspname, relname FROM reach JOIN pg_class c ON reltype = reach.oid JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p', 'm', 'f') AND NOT relispartition ORDER BY 1, 2`, oid)
	if err != nil {
		return err
	}
	var why string
	switch other := slices.IndexFunc(holders, func(name change.Name) bool { return !in.replaces(name) }); {
	case c.OfTable, len(holders) == 0:
	case other >= 0:
		why = ", and to alter it would change table " + holders[other].String() + ", which is not being copied again"
	case !c.Owned:
		why = ", and role " + in.role + " does not own it"
	default:
		return nil
	}
	in.Findings.Problemf(strings.Join(c.alterations(), "; ")+";", differs+"%s", wanted.Name, why)
	return nil
}

// replaces reports whether a table is the job's, and has only rows that the copy will replace.
func (in *inspector) replaces(table change.Name) bool {
	return in.owners[table].Job == in.job && (isShadow(table) || slices.ContainsFunc(in.tables, func(t change.Table) bool { return t.Name == table }))
}
