package pgsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// definition is what the sink has under the name of one of a table's needs.
type definition struct {
	pg.UserType // OID is zero if it has nothing; of a collation, only Create and Owned are set besides
	wanted      change.Definition
	creatable   bool
	hasSchema   bool
}

func findDefinition(ctx context.Context, conn *pg.Conn, need change.Definition) (*definition, error) {
	const inSchema = `coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1), has_database_privilege(current_database(), 'CREATE'))`
	found, creatable := `SELECT t.oid, '', false FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE nspname = $1 AND typname = $2`, inSchema
	switch need.Class {
	case pg.ClassCollation:
		found = `SELECT k.oid, ` + pg.CreateCollation + `, pg_has_role(collowner, 'USAGE')
			FROM pg_collation k JOIN pg_namespace n ON n.oid = collnamespace WHERE nspname = $1 AND collname = $2`
	case pg.ClassSequence:
		found = `SELECT c.oid, '', false FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2`
	case pg.ClassExtension:
		found = `SELECT oid, '', false FROM pg_extension WHERE extname = $2`
		creatable += ` AND EXISTS (SELECT FROM pg_available_extension_versions WHERE name = $2
			AND (trusted AND has_database_privilege(current_database(), 'CREATE') OR current_setting('is_superuser')::bool))`
	}
	d := &definition{wanted: need}
	err := conn.QueryRow(ctx, `SELECT coalesce(oid, 0), coalesce(statement, ''), owned IS TRUE, `+creatable+`, EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)
		FROM (SELECT) one LEFT JOIN (`+found+` LIMIT 1) f(oid, statement, owned) ON true`,
		need.Name.Schema, need.Name.Name).Scan(&d.OID, &d.Create, &d.Owned, &d.creatable, &d.hasSchema)
	if err != nil || d.OID < firstUserOID || need.Class != pg.ClassType && need.Class != pg.ClassComposite {
		return d, err
	}
	types, err := conn.UserTypes(ctx, []uint32{d.OID})
	d.UserType = types[d.OID]
	return d, err
}

const firstUserOID = 16384

// differs reports whether the sink has something under the name, and it is not what the source has.
func (d *definition) differs() bool {
	switch {
	case d.OID < firstUserOID, d.wanted.Create == "", d.Class == pg.ClassExtension:
		return false
	case d.wanted.Class == pg.ClassExtension, d.wanted.Class == pg.ClassSequence:
		return false
	case d.sameBase():
		return len(d.checkChanges()) > 0
	case d.isEnum():
		return !slices.Equal(d.Labels, d.wanted.Labels)
	default:
		return d.Create != d.wanted.Create
	}
}

func (d *definition) sameBase() bool { return d.Base != "" && d.Base == d.wanted.Base }

func (d *definition) isEnum() bool { return len(d.Labels) > 0 && len(d.wanted.Labels) > 0 }

func (d *definition) isComposite() bool {
	return d.Class == pg.ClassComposite && d.wanted.Class == pg.ClassComposite
}

// onlyLacksLabels is true of an enum that becomes the source's with no change to the values that it has.
func (d *definition) onlyLacksLabels() bool { return d.isEnum() && within(d.Labels, d.wanted.Labels) }

func (d *definition) onlyLacksChecks() bool {
	unwanted := func(check change.Check) bool { return !slices.Contains(d.wanted.Checks, check) }
	return d.sameBase() && !slices.ContainsFunc(slices.Concat(d.Checks, d.Unproven), unwanted)
}

// keepsValues reports whether the sink's definition, though it differs, stores each of the source's
// values as it is and in the same order, or refuses it.
func (d *definition) keepsValues() bool {
	return d.sameBase() || d.isEnum() && within(d.wanted.Labels, d.Labels) || d.wanted.Class == pg.ClassCollation
}

// within reports whether all has each of some, in the same order.
func within(some, all []string) bool {
	for _, label := range all {
		if len(some) > 0 && some[0] == label {
			some = some[1:]
		}
	}
	return len(some) == 0
}

// alterations makes the type the source's in place, which keeps the views and functions that use
// it. There are none if SQL has no way.
func (d *definition) alterations() []string {
	switch {
	case d.sameBase():
		return d.checkChanges()
	case d.isComposite():
		return d.fieldChanges()
	case d.onlyLacksLabels():
		return d.labelAdditions()
	case d.isEnum():
		return d.labelRenames()
	default:
		return nil
	}
}

// checkChanges adds constraints as NOT VALID, because the rows that a copy will replace need not meet them.
func (d *definition) checkChanges() (statements []string) {
	alter, have := "ALTER DOMAIN "+pg.Qualified(d.wanted.Name), slices.Concat(d.Checks, d.Unproven)
	for _, check := range have {
		if !slices.Contains(d.wanted.Checks, check) {
			statements = append(statements, alter+" DROP CONSTRAINT "+pg.Ident(check.Name))
		}
	}
	for _, check := range d.wanted.Checks {
		if !slices.Contains(have, check) {
			statements = append(statements, alter+" ADD CONSTRAINT "+pg.Ident(check.Name)+" "+check.Clause+" NOT VALID")
		}
	}
	return statements
}

// labelAdditions gives an enum the labels that it lacks, each in its place.
func (d *definition) labelAdditions() (statements []string) {
	place := " BEFORE " + pg.Literal(d.Labels[0])
	for _, label := range d.wanted.Labels {
		if !slices.Contains(d.Labels, label) {
			statements = append(statements, "ALTER TYPE "+pg.Qualified(d.wanted.Name)+" ADD VALUE IF NOT EXISTS "+pg.Literal(label)+place)
		}
		place = " AFTER " + pg.Literal(label)
	}
	return statements
}

// labelRenames is for an enum whose labels have kept their places, and some of them have new names.
func (d *definition) labelRenames() (statements []string) {
	if len(d.Labels) != len(d.wanted.Labels) {
		return nil
	}
	for i, was := range d.Labels {
		switch now := d.wanted.Labels[i]; {
		case was == now:
		case slices.Contains(d.Labels, now), slices.Contains(d.wanted.Labels, was):
			return nil
		default:
			statements = append(statements, "ALTER TYPE "+pg.Qualified(d.wanted.Name)+" RENAME VALUE "+pg.Literal(was)+" TO "+pg.Literal(now))
		}
	}
	return statements
}

// fieldChanges gives a composite the wanted fields. New ones can only go last, so it keeps what it
// can of the front, which readers of the old rows still see.
func (d *definition) fieldChanges() (statements []string) {
	alter := func(format string, args ...any) {
		object, part := "TYPE", "ATTRIBUTE"
		if d.OfTable {
			object, part = "TABLE", "COLUMN"
		}
		statements = append(statements, "ALTER "+object+" "+pg.Qualified(d.wanted.Name)+" "+fmt.Sprintf(format, append([]any{part}, args...)...))
	}
	lacks := func(fields []change.Field, name string) bool {
		return !slices.ContainsFunc(fields, func(f change.Field) bool { return f.Name == name })
	}
	rest := d.wanted.Fields
	for _, field := range d.Fields {
		switch {
		case len(rest) > 0 && rest[0] == field:
			rest = rest[1:]
		case len(rest) > 0 && rest[0].Type == field.Type && lacks(d.wanted.Fields, field.Name) && lacks(d.Fields, rest[0].Name):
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

// A definition that cannot be altered is set aside: it is renamed, and serves the old rows until a
// copy has replaced them.
const asideMark = "_baton_old_"

func isSetAside(typeName string) bool { return strings.Contains(typeName, asideMark) }

// setAside returns the statement that frees the name.
func (d *definition) setAside() string {
	const roomForSuffix = 24 // with the underscore of its array type
	object := "TYPE"
	switch {
	case d.wanted.Class == pg.ClassCollation:
		object = "COLLATION"
	case d.OfTable:
		object = "TABLE"
	}
	aside := fmt.Sprint(clip(d.wanted.Name.Name, longestName-roomForSuffix), asideMark, d.OID)
	return "ALTER " + object + " " + pg.Qualified(d.wanted.Name) + " RENAME TO " + pg.Ident(aside)
}

// holders lists the tables that have values of the type or collation, at any depth.
func (d *definition) holders(ctx context.Context, conn *pg.Conn) ([]change.Name, error) {
	class := "pg_type"
	if d.wanted.Class == pg.ClassCollation {
		class = "pg_collation"
	}
	return pg.Collect[change.Name](ctx, conn, `
		WITH RECURSIVE reach(class, oid) AS (
			SELECT $2::text::regclass, $1::oid
			UNION
			SELECT 'pg_type'::regclass, coalesce(c.reltype, objid) FROM reach
			JOIN pg_depend ON refclassid = class AND refobjid = reach.oid AND classid IN ('pg_type'::regclass, 'pg_class'::regclass)
			LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid)
		SELECT nspname, relname FROM reach JOIN pg_class c ON reltype = reach.oid JOIN pg_namespace n ON n.oid = relnamespace
		WHERE class = 'pg_type'::regclass AND relkind IN ('r', 'p', 'm', 'f') AND NOT relispartition ORDER BY 1, 2`, d.OID, class)
}
