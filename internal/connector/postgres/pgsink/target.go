package pgsink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// target is a source table together with the sink's table of the same name.
type target struct {
	targetRow
	source    *change.Table
	columns   []pg.Column // the sink's
	indexes   []uniqueIndex
	alterable alterability // only preflight reads it
	made      bool         // by Baton; only a writer reads it

	// Set by bind.
	bound    []*pg.Column // by source column
	written  []int        // the source columns that the sink does not compute itself
	replaces bool         // an update has to be a delete and an insert

	// inserted counts the rows that all sessions of the task have added since Use.
	inserted *atomic.Int64

	sql    *statements // nil until the first write
	asUsed [][]byte    // the parameters of recheck, once it has been called
}

type targetRow struct {
	OID          uint32 // 0 if the sink has no such table
	Kind         string
	SchemaExists bool
	// What the role may do.
	UsesSchema, CreatesInSchema, Writes bool
	// Owned means that the role may alter the table, whose owner is Owner.
	Owned bool
	Owner string
	// SecuresRows means that row-level security is enabled, and HidesRows that it applies to the role.
	SecuresRows, HidesRows bool
	// Tree is the table and its partitions, and Reactive says that one has a trigger, foreign key or rule.
	Tree     []uint32
	Reactive bool
	Files    []uint32 // of the tree
	// Unlogged and Foreign name, in SQL, the tables of the tree whose rows a commit does not make durable here.
	Unlogged, Foreign []string
}

// uniqueIndex is a unique index or an exclusion constraint.
type uniqueIndex struct {
	Table   uint32
	Name    string
	Columns []string // empty unless it makes whole columns unique in the whole table
}

// reactions selects what would fire on a write to the tables in an array, unless the session is a replica.
func reactions(tables string) string {
	return `SELECT FROM pg_trigger WHERE tgrelid = ANY(` + tables + `) AND tgenabled = 'O' AND (NOT tgisinternal OR tgconstrrelid <> 0)
		UNION ALL SELECT FROM pg_rewrite WHERE ev_class = ANY(` + tables + `) AND ev_enabled = 'O'`
}

func readTargets(ctx context.Context, conn *pg.Conn, tables []change.Table) ([]*target, error) {
	schemas, names := make([]string, len(tables)), make([]string, len(tables))
	for i := range tables {
		schemas[i], names[i] = tables[i].Name.Schema, tables[i].Name.Name
	}
	rows, err := pg.Collect[targetRow](ctx, conn, `
		SELECT coalesce(c.oid, 0), coalesce(c.relkind::text, ''), n.oid IS NOT NULL,
		       has_schema_privilege(n.oid, 'USAGE') IS NOT FALSE, has_schema_privilege(n.oid, 'CREATE') IS NOT FALSE,
		       (SELECT bool_and(has_table_privilege(c.oid, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p) IS NOT FALSE,
		       pg_has_role(c.relowner, 'USAGE') IS NOT FALSE, coalesce(c.relowner::regrole::text, ''),
		       c.relrowsecurity IS TRUE, row_security_active(c.oid) IS TRUE, tree, EXISTS (`+reactions("tree")+`),
		       ARRAY(SELECT relfilenode FROM pg_class WHERE oid = ANY(tree)),
		       ARRAY(SELECT oid::regclass::text FROM pg_class WHERE oid = ANY(tree) AND relkind = 'r' AND relpersistence <> 'p' ORDER BY 1),
		       ARRAY(SELECT oid::regclass::text FROM pg_class WHERE oid = ANY(tree) AND relkind = 'f' ORDER BY 1)
		FROM unnest($1::text[], $2::text[]) WITH ORDINALITY t(schema_name, table_name, place)
		LEFT JOIN pg_namespace n ON n.nspname = schema_name::name
		LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = table_name::name
		     AND NOT (c.relkind IN ('i', 'S') AND pg_has_role(c.relowner, 'USAGE')), -- these give way to a table
		LATERAL (SELECT coalesce(c.oid, 0) || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid) WHERE c.relkind = 'p' AND level > 0) AS tree) p
		ORDER BY place`, schemas, names)
	if err != nil {
		return nil, err
	}
	var oids, trees []uint32
	for _, row := range rows {
		oids, trees = append(oids, row.OID), append(trees, row.Tree...)
	}
	columns, err := conn.Columns(ctx, oids)
	if err != nil {
		return nil, err
	}
	indexes, err := pg.Collect[uniqueIndex](ctx, conn, `
		SELECT coalesce(pg_partition_root(indrelid)::oid, indrelid), (SELECT relname FROM pg_class WHERE oid = indexrelid),
		       ARRAY(SELECT attname::text FROM unnest(indkey) WITH ORDINALITY k(attnum, place) JOIN pg_attribute USING (attnum)
		             WHERE attrelid = indrelid AND place <= indnkeyatts AND indisunique AND indisvalid AND indexprs IS NULL AND indpred IS NULL)
		FROM pg_index WHERE indrelid = ANY($1) AND (indisunique OR indisexclusion)`, trees)
	byTable := map[uint32][]uniqueIndex{}
	for _, index := range indexes {
		byTable[index.Table] = append(byTable[index.Table], index)
	}
	targets := make([]*target, len(rows))
	for i, row := range rows {
		targets[i] = &target{targetRow: row, source: &tables[i], columns: columns[row.OID], indexes: byTable[row.OID], inserted: new(atomic.Int64)}
	}
	return targets, err
}

// lookUp is readTargets, and also finds out which of the tables Baton made. Unlike readOwners, it reads only their own records.
func (w *writer) lookUp(ctx context.Context, tables ...change.Table) ([]*target, error) {
	targets, err := readTargets(ctx, w.conn, tables)
	if err != nil {
		return nil, err
	}
	schemas, keys := make([]string, len(tables)), make([]string, len(tables))
	for i := range tables {
		schemas[i], keys[i] = tables[i].Name.Schema, check.Key(&tables[i])
	}
	made, err := pg.Collect[struct{ Place int }](ctx, w.conn, `SELECT place - 1
		FROM unnest($1::text[], $2::text[]) WITH ORDINALITY t(schema_name, table_name, place)
		JOIN _baton.tables USING (schema_name, table_name) WHERE made_by_baton`, schemas, keys)
	for _, table := range made {
		targets[table.Place].made = true
	}
	return targets, err
}

func (t *target) isTable() bool { return t.Kind == "r" || t.Kind == "p" }

func (t *target) quoted() string { return pg.Qualified(t.source.Name) }

// only spells the table so that it includes its partitions, but not its heirs.
func (t *target) only() string {
	if t.Kind == "p" {
		return t.quoted()
	}
	return "ONLY " + t.quoted()
}

func (i uniqueIndex) isDigestKey() bool { return strings.HasPrefix(i.Name, digestKeyPrefix) }

func (t *target) hasDigestKey() bool { return slices.ContainsFunc(t.indexes, uniqueIndex.isDigestKey) }

func (t *target) isKey(index uniqueIndex) bool {
	if index.isDigestKey() {
		return true
	}
	return len(index.Columns) > 0 && len(index.Columns) == len(t.source.Key) &&
		!slices.ContainsFunc(t.source.Key, func(i int) bool { return !slices.Contains(index.Columns, t.source.Columns[i].Name) })
}

func (t *target) hasKey() bool { return slices.ContainsFunc(t.indexes, t.isKey) }

// constrained reports whether rows with different keys can conflict.
func (t *target) constrained() bool {
	return slices.ContainsFunc(t.indexes, func(index uniqueIndex) bool { return !t.isKey(index) })
}

// bind matches the source's columns with the sink's, and notes what would keep a value from arriving exactly.
func (t *target) bind(findings *fault.Findings) {
	name := t.source.Name
	if t.OID == 0 {
		findings.Problem(fault.Remedyf("restore it, or %s", fault.ResyncTable(fault.Sink, name)), "the sink has no table %s", name)
		return
	}
	if !t.isTable() {
		findings.Problemf("drop or rename it, or give the table another name with the job's `rename`",
			"the sink has no table %s, but a view, foreign table or other object of that name", name)
		return
	}
	described := t.described()
	described.Match(t.source, findings)
	t.bound, t.written, t.replaces = make([]*pg.Column, len(t.source.Columns)), nil, t.constrained()
	for i, from := range t.source.Columns {
		at := described.Index(from.Name)
		if at < 0 {
			continue
		}
		to := &t.columns[at]
		if t.bound[i] = to; to.Generated == "" && !from.Absent {
			t.written = append(t.written, i)
			t.replaces = t.replaces || to.Identity == "a" && !slices.Contains(t.source.Key, i)
		}
	}
	t.replaces = t.replaces || len(t.updated()) == 0
}

func (t *target) described() *check.Table {
	described := &check.Table{
		Name:  t.source.Name.String(),
		Holds: func(from change.Column, to int) bool { return holds(&t.columns[to], t.source.Engine, from) },
		// The table that a shadow will refill computes such a column.
		Skips: func(from change.Column, to int) bool { return from.Absent && to >= 0 && isShadow(t.source.Name) },
		Fix:   t.fix,
	}
	for _, c := range t.columns {
		described.Columns = append(described.Columns, check.Column{
			Name: c.Name, Type: c.Type, Generated: c.Generated != "", Required: c.NotNull && !c.HasDefault && c.Identity == "",
		})
	}
	return described
}

// column returns nil if the sink's table has none of that name.
func (t *target) column(name string) *pg.Column {
	if at := slices.IndexFunc(t.columns, func(c pg.Column) bool { return c.Name == name }); at >= 0 {
		return &t.columns[at]
	}
	return nil
}

// updated lists the columns that an update sets.
func (t *target) updated() []int {
	return slices.DeleteFunc(slices.Clone(t.written), func(i int) bool { return slices.Contains(t.source.Key, i) })
}

func holds(to *pg.Column, engine change.Engine, from change.Column) bool {
	if to.Type == columnType(engine, from) || choiceOf(to, engine, from) != nil {
		return true
	}
	// char(n) pads.
	return !isSetAside(to.Type) && to.BaseOID != pgtype.BPCharOID && to.Logical().Holds(from.Type)
}

// check binds a table that exists, and notes all that keeps it from taking the source's rows and
// keeping them. Replica means that the session fires no triggers.
func (t *target) check(conn *pg.Conn, replica bool, findings *fault.Findings) {
	t.bind(findings)
	t.checkAccess(conn, findings)
	t.checkDurable(findings)
	if !replica {
		t.checkReactions(conn, findings)
	}
}

func (t *target) checkAccess(conn *pg.Conn, findings *fault.Findings) {
	name, role := t.source.Name, pg.Ident(conn.Config().User)
	if !t.Writes {
		findings.Problem(sinkFix(fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s", t.quoted(), role)),
			"sink role %s may not read and write table %s", conn.Config().User, name).Among("sink role "+conn.Config().User+" may not read and write these tables", name.String())
	}
	bypass := "ALTER ROLE " + role + " BYPASSRLS"
	if t.HidesRows {
		findings.Problem(sinkFix(bypass), "row-level security on sink table %s would hide rows from role %s", name, conn.Config().User).
			Among("row-level security would hide rows of these sink tables from role "+conn.Config().User, name.String())
	}
	if enable := t.secureRows(); len(enable) > 0 && !t.Owned {
		findings.Problem(fault.Remedyf("give its readers a policy, without which they will see no rows, and then run %s", sinkFix(enable[0], bypass)),
			"table %s has row-level security at the source and none in the sink, where role %s may not enable it", name, conn.Config().User)
	}
}

// checkDurable refuses a table that could lose rows which the ledger says that it has.
func (t *target) checkDurable(findings *fault.Findings) {
	for _, table := range t.Unlogged {
		fix := fault.Remedyf("make it logged with ALTER TABLE %s SET LOGGED, which locks it while it is rewritten", table)
		if t.alterable.Empty {
			fix = t.alter("SET LOGGED")
		}
		findings.Problem(fix, "sink table %s is unlogged, so a crash would empty it", table).Among("these sink tables are unlogged, so a crash would empty them", table)
	}
	for _, table := range t.Foreign {
		findings.Problemf("replace it with an ordinary table", "sink table %s is a foreign table, whose rows are not committed together with the ledger", table)
	}
}

// outdated says why only a new copy can put the table right, or nothing.
func (t *target) outdated() string {
	if len(t.Unlogged) > 0 {
		return "it was made unlogged in the sink, where a crash may have emptied it"
	}
	for _, to := range t.columns {
		if at := t.source.ColumnIndex(to.Name); at >= 0 && isSetAside(to.Type) && to.Type != t.source.Columns[at].Native.Type {
			return "the type of column " + to.Name + " has been defined anew"
		}
	}
	return ""
}

// checkReactions is for a session that cannot switch triggers off.
func (t *target) checkReactions(conn *pg.Conn, findings *fault.Findings) {
	if !t.Reactive {
		return
	}
	role := pg.Ident(conn.Config().User)
	findings.Problem(sinkFix(pg.GrantReplicaRole(conn)), "sink table %s has triggers, rules or foreign keys, and role %s may not set session_replication_role to keep them from firing", t.source.Name, role).
		Among("role "+role+" may not set session_replication_role to keep the triggers, rules or foreign keys of these sink tables from firing", t.source.Name.String())
}
