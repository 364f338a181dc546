package pg

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// FirstUserOID is the lowest object id that a new database does not already use.
const FirstUserOID, firstUserOID = "16384", 16384

// Classes of change.Definition.
const (
	ClassExtension = "extension"
	ClassCollation = "collation"
	ClassSequence  = "sequence"
	ClassType      = "type"
	// ClassComposite is a type whose values are positional, so that two of one name must agree.
	ClassComposite = "composite"
)

// UserType is a type that is not built in.
type UserType struct {
	OID   uint32
	Parts []uint32 // the types that it is made of
	Class string   // empty if it comes with one of its parts, as an array does
	// Name is the extension's, for a type of ClassExtension.
	Schema, Name string
	Create       string // empty if SQL cannot make it
	// Members are an enum's labels or a composite's fields, each with its identity in the catalog.
	Members []string
	Labels  []string       // an enum's, in order
	Fields  []change.Field // a composite's, in order
	OfTable bool           // it is a composite that comes with a table or view
	Owned   bool           // the session's role may alter it
	// Base and Checks are a domain's. Unproven are its constraints that are NOT VALID.
	Base             string
	Checks, Unproven []change.Check
	Multirange       change.Name // a range's
}

// Definition gives the type in the form that sinks take.
func (t *UserType) Definition() change.Definition {
	return change.Definition{
		Class: t.Class, Name: change.Name{Schema: t.Schema, Name: t.Name}, Create: t.Create,
		Labels: t.Labels, Fields: t.Fields, Base: t.Base, Checks: t.Checks, Multirange: t.Multirange,
	}
}

// CreateCollation is the statement that makes the row k of pg_collation, whose schema is the row n of pg_namespace.
const CreateCollation = `format('CREATE COLLATION %I.%I (provider = %s, locale = %L, deterministic = %s%s)',
	n.nspname, k.collname, CASE k.collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
	coalesce(to_jsonb(k) ->> 'colllocale', to_jsonb(k) ->> 'colliculocale', k.collcollate), k.collisdeterministic::text,
	', rules = ' || quote_literal(to_jsonb(k) ->> 'collicurules'))`

// portableChecks selects, as k, the constraints of the domain t that need nothing else of the user's.
var portableChecks = `FROM pg_constraint k WHERE contypid = t.oid AND contype = 'c' AND NOT EXISTS (
	SELECT FROM ` + DependenciesOf(Constraints, "k.oid") + ` used
	WHERE refobjid >= ` + FirstUserOID + ` AND refobjid NOT IN (t.oid, t.typbasetype))`

const checkList = `SELECT json_agg(json_build_object('name', conname, 'clause', regexp_replace(pg_get_constraintdef(k.oid), ' NOT VALID$', '')) ORDER BY conname) `

// typeParts lists the types that the row t of pg_type is made of.
const typeParts = `ARRAY[t.typelem, t.typbasetype]
	|| ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)
	|| ARRAY(SELECT rngtypid FROM pg_range WHERE t.typtype = 'm' AND rngmultitypid = t.oid)
	|| ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)`

// UserTypes describes those of the given types that are not built in, and all that they are made of.
func (c *Conn) UserTypes(ctx context.Context, roots []uint32) (map[uint32]UserType, error) {
	// Most tables have none, and the query takes long to plan.
	if !slices.ContainsFunc(roots, func(oid uint32) bool { return oid >= firstUserOID }) {
		return map[uint32]UserType{}, nil
	}
	types, err := Collect[UserType](ctx, c, `
		WITH RECURSIVE reach(oid) AS (
			SELECT oid FROM unnest($1::oid[]) oid WHERE oid >= `+FirstUserOID+`
			UNION
			SELECT part FROM reach JOIN pg_type t USING (oid), unnest(`+typeParts+`) part WHERE part >= `+FirstUserOID+`)
		SELECT t.oid, `+typeParts+`,
		       CASE WHEN x.oid IS NOT NULL THEN 'extension' WHEN t.typtype = 'c' THEN 'composite'
		            WHEN t.typtype = 'm' OR t.typinput = 'array_in'::regproc THEN '' ELSE 'type' END,
		       n.nspname, coalesce(x.extname, t.typname),
		       CASE WHEN x.oid IS NOT NULL THEN format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I CASCADE', x.extname, n.nspname)
		       WHEN t.typtype = 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', t.oid::regtype,
		            (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
		       WHEN t.typtype = 'c' THEN format('CREATE TYPE %s AS (%s)', t.oid::regtype,
		            (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
		             FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped))
		       WHEN t.typtype = 'd' THEN format('CREATE DOMAIN %s AS %s %s', t.oid::regtype, format_type(t.typbasetype, t.typtypmod),
		            (SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(k.oid)), ' ' ORDER BY conname)
		             `+portableChecks+` AND convalidated))
		       WHEN t.typtype = 'r' THEN (
		            SELECT format('CREATE TYPE %s AS RANGE (subtype = %s, multirange_type_name = %s%s)', t.oid::regtype,
		                format_type(rngsubtype, -1), rngmultitypid::regtype,
		                CASE WHEN rngcollation NOT IN (0, 100) THEN ', collation = ' || rngcollation::regcollation END)
		            FROM pg_range WHERE rngtypid = t.oid)
		       ELSE '' END,
		       ARRAY(SELECT oid || ' ' || enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY oid)
		       || ARRAY(SELECT concat_ws(' ', attnum, atttypid, atttypmod, CASE WHEN c.relkind = 'c' THEN attname END) FROM pg_attribute
		                WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
		       (SELECT array_agg(enumlabel::text ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
		       (SELECT json_agg(json_build_object('name', attname, 'type', format_type(atttypid, atttypmod)) ORDER BY attnum)
		        FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped AND x.oid IS NULL),
		       coalesce(c.relkind <> 'c', false), pg_has_role(t.typowner, 'USAGE'),
		       CASE WHEN t.typtype = 'd' AND x.oid IS NULL THEN format_type(t.typbasetype, t.typtypmod) ELSE '' END,
		       (`+checkList+portableChecks+` AND convalidated AND x.oid IS NULL), (`+checkList+portableChecks+` AND NOT convalidated),
		       coalesce((SELECT json_build_object('schema', nspname, 'name', typname) FROM pg_range JOIN pg_type m ON m.oid = rngmultitypid
		                 JOIN pg_namespace mn ON mn.oid = m.typnamespace WHERE rngtypid = t.oid AND x.oid IS NULL), '{}')
		FROM reach JOIN pg_type t USING (oid)
		LEFT JOIN pg_class c ON c.oid = t.typrelid
		LEFT JOIN LATERAL `+DependenciesOf(Types, "t.oid")+` d ON d.deptype = 'e'
		LEFT JOIN pg_extension x ON x.oid = d.refobjid
		JOIN pg_namespace n ON n.oid = coalesce(x.extnamespace, t.typnamespace)`, roots)
	byOID := map[uint32]UserType{}
	for _, t := range types {
		byOID[t.OID] = t
	}
	return byOID, err
}
