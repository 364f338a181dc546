package pgschema

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// part is a row of the catalog that belongs to one relation.
type part struct {
	Relation   uint32
	Kind       string
	Member     string
	OID        uint32
	Definition string
	// Undo is the clause of ALTER TABLE that removes a setting.
	Undo string
	// Other is the table that a foreign key refers to.
	Other uint32
	// Inherited marks a check that comes from a parent, and Identity a column that is one.
	Inherited, Identity bool
	CallsFunctions      bool
}

// callsFunctions is true if the object with this OID uses a function that is not built in.
func callsFunctions(class, oid string) string {
	return `EXISTS (SELECT FROM ` + pg.DependenciesOf(class, oid) + ` used
		WHERE refclassid = 'pg_proc'::regclass AND refobjid >= ` + pg.FirstUserOID + `)`
}

// The kinds of part whose member is a column. The definition of each but the column itself is a clause of ALTER COLUMN.
var columnKinds = []string{kindColumn, kindDefault, kindNotNull, "statistics target", "storage", "compression", "column options"}

var partsQuery = `
	WITH storage(code, name) AS (VALUES ('p', 'PLAIN'), ('e', 'EXTERNAL'), ('m', 'MAIN'), ('x', 'EXTENDED'))
	SELECT a.attrelid, kind, a.attname::text, CASE WHEN kind = 'default' THEN d.oid ELSE 0 END, definition, undo, 0::oid, false, a.attidentity <> '', false
	FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_type t ON t.oid = a.atttypid
	LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum,
	LATERAL (VALUES
		('column', concat(format_type(a.atttypid, a.atttypmod), ' COLLATE ' || nullif(a.attcollation, t.typcollation)::regcollation,
		                  CASE WHEN a.attgenerated <> '' THEN ' GENERATED ALWAYS' END), ''),
		('default', CASE WHEN a.attgenerated = '' THEN 'SET DEFAULT (' || pg_get_expr(d.adbin, d.adrelid) || ')' END, 'DROP DEFAULT'),
		('not null', CASE WHEN a.attnotnull THEN 'SET NOT NULL' END, 'DROP NOT NULL'),
		('statistics target', 'SET STATISTICS ' || nullif(a.attstattarget, -1), 'SET STATISTICS -1'),
		('storage', (SELECT 'SET STORAGE ' || name FROM storage WHERE code = nullif(a.attstorage, t.typstorage)::text),
		            (SELECT 'SET STORAGE ' || name FROM storage WHERE code = t.typstorage::text)),
		('compression', 'SET COMPRESSION ' || CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END, 'SET COMPRESSION DEFAULT'),
		('column options', 'SET (' || array_to_string(a.attoptions, ', ') || ')', 'RESET (n_distinct, n_distinct_inherited)')) v(kind, definition, undo)
	WHERE a.attrelid = ANY($1) AND a.attnum > 0 AND NOT a.attisdropped AND definition IS NOT NULL AND (c.relkind IN ('r', 'p') OR kind = 'default')
	UNION ALL
	SELECT c.oid, kind, '', 0, definition, undo, 0, false, false, false
	FROM pg_class c, LATERAL (VALUES
		('partitioning', CASE WHEN c.relkind = 'p' THEN pg_get_partkeydef(c.oid) END, ''),
		('column order', (SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped), ''),
		('row-level security', CASE WHEN c.relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END, 'DISABLE ROW LEVEL SECURITY'),
		('forced row-level security', CASE WHEN c.relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END, 'NO FORCE ROW LEVEL SECURITY'),
		('replica identity', 'REPLICA IDENTITY ' || CASE c.relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' WHEN 'i' THEN
			(SELECT 'USING INDEX ' || quote_ident(relname) FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid AND indisreplident) END,
			'REPLICA IDENTITY DEFAULT'),
		('clustering', (SELECT 'CLUSTER ON ' || quote_ident(relname) FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid AND indisclustered),
			'SET WITHOUT CLUSTER')) v(kind, definition, undo)
	WHERE c.oid = ANY($1) AND c.relkind IN ('r', 'p') AND definition IS NOT NULL
	UNION ALL
	SELECT c.oid, 'storage parameter', name, 0, format('SET (%s = %L)', name, value), format('RESET (%s)', name), 0, false, false, false
	FROM pg_class c, LATERAL (
		SELECT * FROM pg_options_to_table(c.reloptions)
		UNION ALL SELECT 'toast.' || option_name, option_value FROM pg_class toast, pg_options_to_table(toast.reloptions) WHERE toast.oid = c.reltoastrelid) o(name, value)
	WHERE c.oid = ANY($1) AND c.relkind = 'r'
	UNION ALL
	SELECT c.oid, 'inheritance', 'from ' || inhparent::regclass, 0, 'INHERIT ' || inhparent::regclass, 'NO INHERIT ' || inhparent::regclass, inhparent, false, false, false
	FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE c.oid = ANY($1) AND NOT c.relispartition
	UNION ALL
	SELECT c.oid, '` + kindRows + `', '', 0, '', '', 0, false, false, false FROM pg_class c WHERE c.oid = ANY($1) AND c.relkind = 'm' AND c.relispopulated
	UNION ALL
	SELECT conrelid, CASE contype WHEN 'c' THEN 'check' ELSE 'foreign key' END, conname::text, k.oid, pg_get_constraintdef(k.oid), '', confrelid,
	       NOT conislocal, false, ` + callsFunctions(pg.Constraints, "k.oid") + `
	FROM pg_constraint k WHERE conrelid = ANY($1) AND contype IN ('c', 'f') AND conparentid = 0
	ORDER BY 1, 4, 3`

// index is an index, with the constraint that it serves.
type index struct {
	Relation, OID uint32
	Name          string
	Valid, Unique bool
	// Using is the part of CREATE INDEX from USING on.
	Using string
	// ConstraintKind and Constraint are empty if it serves none. Deferral is how the constraint ends.
	ConstraintKind, Constraint, Deferral string
	ConstraintOID                        uint32
	// Columns is set if it makes whole columns unique at once, in all of the table.
	Columns []string
	// Parent is, in SQL, the index of which it is a partition.
	Parent         string
	CallsFunctions bool
}

var indexesQuery = `
	SELECT i.indrelid, c.oid, c.relname, i.indisvalid OR c.relkind = 'I', i.indisunique, substr(def, strpos(def, owner || ' USING ') + length(owner) + 1),
	       coalesce(k.contype::text, ''), coalesce(pg_get_constraintdef(k.oid), ''),
	       concat(CASE WHEN k.condeferrable THEN ' DEFERRABLE' END, CASE WHEN k.condeferred THEN ' INITIALLY DEFERRED' END), coalesce(k.oid, 0),
	       ARRAY(SELECT attname::text FROM unnest(i.indkey) WITH ORDINALITY p(attnum, place) JOIN pg_attribute USING (attnum)
	             WHERE attrelid = i.indrelid AND place <= i.indnkeyatts AND i.indisunique AND i.indimmediate AND i.indexprs IS NULL AND i.indpred IS NULL ORDER BY 1),
	       coalesce((SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = c.oid), ''), ` + callsFunctions(pg.Relations, "c.oid") + `
	FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
	LEFT JOIN pg_constraint k ON conrelid = i.indrelid AND conindid = i.indexrelid AND contype IN ('p', 'u', 'x'),
	pg_get_indexdef(i.indexrelid) def, concat(i.indrelid::regclass) owner
	WHERE i.indrelid = ANY($1) AND def IS NOT NULL ORDER BY c.oid`

// parts reads the parts and the indexes of some relations.
func (e *end) parts(ctx context.Context, relations map[uint32]*relation) ([]part, []index, error) {
	oids := slices.Collect(maps.Keys(relations))
	parts, err := pg.Collect[part](ctx, e.Conn, partsQuery, oids)
	if err != nil {
		return nil, nil, err
	}
	indexes, err := pg.Collect[index](ctx, e.Conn, indexesQuery, oids)
	return parts, indexes, err
}

// place is where in the sink a part is, or should be.
type place struct {
	name        change.Name
	partitioned bool
	version     int      // of the server
	key         []string // the columns that identify the table's rows, in order of name
}

func (p *place) alter(clause string) string {
	return "ALTER TABLE " + pg.Qualified(p.name) + " " + clause
}

func (p *place) alterOnly(clause string) string {
	return "ALTER TABLE ONLY " + pg.Qualified(p.name) + " " + clause
}

func (p *place) object(part *part) *object {
	o := &object{
		key: partKey(part.Kind, part.Member, p.name), definition: part.Definition, oid: part.OID,
		relation: p.name, member: part.Member, identity: part.Identity, callsFunctions: part.CallsFunctions,
	}
	member := pg.Ident(part.Member)
	switch part.Kind {
	case kindColumn, kindColumnOrder, kindPartitioning:
		o.streamed = true
	case kindRows:
		o.create = steps{build: "REFRESH MATERIALIZED VIEW " + pg.Qualified(p.name)}
	case kindCheck, kindForeignKey:
		o.create, o.drop = p.addConstraint(part), p.alter("DROP CONSTRAINT IF EXISTS "+member)
	case kindNotNull:
		o.create, o.drop = inOneStep(p.alter("ALTER "+member+" "+part.Definition)), p.alter("ALTER "+member+" "+part.Undo)
	default:
		column := ""
		if slices.Contains(columnKinds, part.Kind) {
			column = "ALTER " + member + " "
		}
		o.alter, o.drop = []string{p.alterOnly(column + part.Definition)}, p.alterOnly(column+part.Undo)
		o.create = inOneStep(o.alter...)
	}
	return o
}

// addConstraint checks the rows that the table already has under a lock that lets writes pass.
func (p *place) addConstraint(part *part) steps {
	const defersOnPartitioned = 180000
	name := pg.Ident(part.Member)
	add := p.alter("ADD CONSTRAINT " + name + " " + part.Definition)
	unchecked := strings.HasSuffix(part.Definition, " NOT VALID") || strings.HasSuffix(part.Definition, " NOT ENFORCED")
	if unchecked || part.Kind == kindForeignKey && p.partitioned && p.version < defersOnPartitioned {
		return inOneStep(add)
	}
	validate := p.alter("VALIDATE CONSTRAINT " + name)
	return steps{first: []string{add + " NOT VALID"}, build: validate, direct: validate}
}

// indexDefinition is the same for an index of the catalog as for one of a table's stored description.
func indexDefinition(unique bool, native string) string {
	if unique && strings.HasPrefix(native, "USING ") {
		return "UNIQUE " + native
	}
	return native
}

func (p *place) index(x *index) *object {
	name, table := pg.Ident(x.Name), pg.Qualified(p.name)
	qualified := pg.Ident(p.name.Schema) + "." + name
	o := &object{
		key: partKey(kindIndex, x.Name, p.name), definition: indexDefinition(x.Unique, x.Using), oid: x.OID, relation: p.name, member: x.Name,
		drop: "DROP INDEX IF EXISTS " + qualified, attached: x.Parent != "", callsFunctions: x.CallsFunctions,
		isKey:  x.Valid && len(x.Columns) > 0 && slices.Equal(slices.Sorted(slices.Values(x.Columns)), p.key),
		rename: func(to *object) string { return "ALTER INDEX " + qualified + " RENAME TO " + pg.Ident(to.member) },
	}
	create := "CREATE INDEX "
	if x.Unique {
		create = "CREATE UNIQUE INDEX "
	}
	o.create = steps{build: create + "CONCURRENTLY " + name + " ON " + table + " " + x.Using, direct: create + name + " ON " + table + " " + x.Using}
	if p.partitioned {
		// It holds no rows, and becomes valid when the last partition's index is attached.
		o.create = inOneStep(create + name + " ON ONLY " + table + " " + x.Using)
	}
	if x.Constraint != "" {
		o.definition, o.oid, o.drop = x.Constraint, x.ConstraintOID, p.alter("DROP CONSTRAINT IF EXISTS "+name)
		kind := map[string]string{"p": "PRIMARY KEY", "u": "UNIQUE"}[x.ConstraintKind]
		if kind == "" || p.partitioned || !strings.HasPrefix(x.Using, "USING btree ") {
			o.create = inOneStep(p.alterOnly("ADD CONSTRAINT " + name + " " + x.Constraint))
		} else {
			o.bareIndex = indexDefinition(x.Unique, x.Using)
			o.create.last = []string{p.alter("ADD CONSTRAINT " + name + " " + kind + " USING INDEX " + name + x.Deferral)}
		}
	}
	if !x.Valid {
		o.definition = "INVALID " + o.definition
	}
	return o
}

// attachment is the object that makes an index a partition of its parent.
func attachment(x *index, of *object) *object {
	attach := "ALTER INDEX " + x.Parent + " ATTACH PARTITION " + pg.Ident(of.relation.Schema) + "." + pg.Ident(x.Name)
	return &object{
		key: partKey(kindIndexPartition, x.Name, of.relation), definition: x.Parent, relation: of.relation, member: x.Name,
		tables: of.tables, isKey: of.isKey, create: inOneStep(attach),
	}
}

// domainChecks are read apart from their domains, which cannot be made anew while a table uses them.
func (e *end) domainChecks(ctx context.Context) (checks []*object, err error) {
	type row struct {
		OID                      uint32
		Domain, Name, Definition string
	}
	rows, err := pg.Collect[row](ctx, e.Conn, `
		SELECT k.oid, t.oid::regtype::text, conname, pg_get_constraintdef(k.oid)
		FROM pg_constraint k JOIN pg_type t ON t.oid = contypid JOIN pg_namespace n ON n.oid = typnamespace
		WHERE contype = 'c' AND nspname !~ `+ownSchema+` AND NOT `+pg.InExtension(pg.Types, "t.oid")+` ORDER BY k.oid`)
	for _, r := range rows {
		checks = append(checks, &object{
			key: key{kindDomainCheck, r.Name + " of " + r.Domain}, definition: r.Definition, oid: r.OID, member: r.Name,
			create: inOneStep("ALTER DOMAIN " + r.Domain + " ADD CONSTRAINT " + pg.Ident(r.Name) + " " + r.Definition),
			drop:   "ALTER DOMAIN " + r.Domain + " DROP CONSTRAINT IF EXISTS " + pg.Ident(r.Name),
		})
	}
	return checks, err
}
