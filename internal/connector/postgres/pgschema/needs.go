package pgschema

import (
	"context"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// A job that carries tables only still gives a default, check or index what it needs, as far as that is
// a function, an extension or a sequence.

// functionName spells the row p of pg_proc as pg_dump does.
const functionName = `format('%s.%I(%s)', p.pronamespace::regnamespace, p.proname, pg_get_function_identity_arguments(p.oid))`

// The catalog does not know what a function's body calls, so any function that it seems to name counts.
// One that runs with its owner's privileges is left out, since Baton's role would own it.
var needsQuery = `
	WITH RECURSIVE portable AS (
		SELECT p.oid, p.proname, p.prosrc FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang JOIN pg_namespace n ON n.oid = p.pronamespace
		WHERE p.oid >= ` + pg.FirstUserOID + ` AND p.prokind = 'f' AND l.lanname IN ('sql', 'plpgsql') AND NOT p.prosecdef
		  AND n.nspname !~ ` + ownSchema + ` AND NOT ` + pg.InExtension(pg.Functions, "p.oid") + `),
	used(part, class, oid) AS (
		SELECT objid, refclassid, refobjid FROM pg_depend
		WHERE classid IN ('pg_attrdef'::regclass, 'pg_constraint'::regclass, 'pg_class'::regclass) AND objid = ANY($1)
		  AND deptype = 'n' AND refobjid >= ` + pg.FirstUserOID + `
		UNION
		SELECT part, called.* FROM used JOIN portable caller ON class = 'pg_proc'::regclass AND caller.oid = used.oid, LATERAL (
			SELECT 'pg_proc'::regclass::oid, oid FROM portable WHERE strpos(lower(caller.prosrc), lower(proname) || '(') > 0
			UNION ALL
			SELECT refclassid, refobjid FROM ` + pg.DependenciesOf(pg.Functions, "caller.oid") + ` d) called)
	SELECT part, p.pronamespace::regnamespace::text, ` + functionName + `, pg_get_functiondef(p.oid)
	FROM used JOIN portable USING (oid) JOIN pg_proc p USING (oid) WHERE class = 'pg_proc'::regclass
	UNION
	SELECT part, x.extnamespace::regnamespace::text, '', format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s CASCADE', x.extname, x.extnamespace::regnamespace)
	FROM used JOIN LATERAL ` + pg.DependenciesOf("used.class", "used.oid") + ` d ON d.deptype = 'e' JOIN pg_extension x ON x.oid = d.refobjid
	UNION
	SELECT part, c.relnamespace::regnamespace::text, '',
	       format('DO %L', format('BEGIN IF to_regclass(%L) IS NULL THEN CREATE SEQUENCE %1$s AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s %sCYCLE; END IF; END',
	              c.oid::regclass, seqtypid::regtype, seqincrement, seqmin, seqmax, seqstart, CASE WHEN NOT seqcycle THEN 'NO ' END))
	FROM used JOIN pg_sequence ON class = 'pg_class'::regclass AND seqrelid = used.oid JOIN pg_class c ON c.oid = seqrelid
	ORDER BY 3, 4`

// provide returns the functions that some parts need, and has each part make the extensions and sequences that it does.
func (e *end) provide(ctx context.Context, parts map[uint32]*object) (functions []*object, err error) {
	type need struct {
		Part uint32
		// Schema is in SQL. Function is empty unless it is one.
		Schema, Function, Create string
	}
	needs, err := pg.Collect[need](ctx, e.Conn, needsQuery, slices.Collect(maps.Keys(parts)))
	for _, n := range needs {
		// IF NOT EXISTS would need the right to create the schema either way.
		create := []string{block("BEGIN IF to_regnamespace(" + pg.Literal(n.Schema) + ") IS NULL THEN CREATE SCHEMA " + n.Schema + "; END IF; END"), bare(n.Create)}
		if n.Function != "" {
			functions = append(functions, &object{key: key{kindFunction, n.Function}, definition: n.Create, create: inOneStep(create...), alter: create[1:]})
			continue
		}
		part := parts[n.Part]
		part.needs = append(part.needs, create...)
	}
	return functions, err
}

// addFunctionsLike reads the functions that have the names of wanted ones.
func (e *end) addFunctionsLike(ctx context.Context, wanted, have *objects) error {
	var names []string
	for _, o := range wanted.list {
		if o.kind == kindFunction {
			names = append(names, o.name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	type function struct{ Name, Definition string }
	found, err := pg.Collect[function](ctx, e.Conn, `
		SELECT `+functionName+`, pg_get_functiondef(p.oid) FROM pg_proc p WHERE p.oid >= `+pg.FirstUserOID+` AND p.prokind = 'f' AND `+functionName+` = ANY($1)`, names)
	for _, f := range found {
		have.add(&object{key: key{kindFunction, f.Name}, definition: f.Definition})
	}
	return err
}
