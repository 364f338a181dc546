package histories

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/test/rig"
)

type postgres struct{}

func postgresVersion(rows [][]string) (major int) {
	_, _ = fmt.Sscan(rows[0][0], &major)
	return major / 10000
}

const showVersion = "SHOW server_version_num"

func (postgres) prepare(t rig.T, source rig.Database, p plan) string {
	// The administrator runs the histories, and so owns their tables.
	source.Exec(t, "GRANT postgres TO "+source.Role()+"; "+anchors)
	version := postgresVersion(source.Exec(t, showVersion))
	create := "CREATE PUBLICATION pub FOR TABLE anchor"
	switch {
	case p.publication == ownPublication:
		return ""
	case p.publication == forAllTables, p.publication == forSchemas && version < 15:
		create = "CREATE PUBLICATION pub FOR ALL TABLES"
	}
	if version >= 18 {
		create += " WITH (publish_generated_columns = stored)"
	}
	source.Exec(t, create)
	return "publication: pub"
}

// describeTables is prepared once for each connection, since planning it takes longer than running it.
const describeTables = `PREPARE describe(text) AS
SELECT coalesce(json_agg(t ORDER BY oid), '[]') FROM (
	SELECT c.oid::int8, nspname AS schema, relname AS name, relkind = 'p' AS partitioned,
		pg_get_expr(relpartbound, 0) AS bound, relreplident AS identity, relpersistence = 'p' AS logged,
		(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid AND relispartition) AS parent,
		EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid) AS listed, %s AS schemalisted,
		(SELECT json_agg(a) FROM (
			SELECT attname AS name, format_type(atttypid, atttypmod) AS type, typcategory AS class,
				attnotnull OR typnotnull AS notnull, attgenerated AS generated, typtype = 'd' AS domain,
				EXISTS (SELECT FROM pg_constraint WHERE contypid = y.oid AND contype = 'c') AS checked,
				ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = CASE typcategory WHEN 'A' THEN typelem ELSE y.oid END ORDER BY enumsortorder) AS labels
			FROM pg_attribute JOIN pg_type y ON y.oid = atttypid
			WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) a) AS columns,
		(SELECT json_agg(i) FROM (
			SELECT (SELECT relname FROM pg_class WHERE oid = indexrelid) AS name, indisprimary AS primary, indisunique AS unique,
				indisreplident AS identity, NOT indimmediate AS deferred,
				EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND conindid = indexrelid) AS constraint,
				ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (indkey) ORDER BY attname) AS columns
			FROM pg_index WHERE indrelid = c.oid AND indisvalid ORDER BY indexrelid) i) AS indexes
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind IN ('r', 'p') AND (starts_with(nspname, $1) OR starts_with(relname, $1) AND nspname !~ '^_baton')) t`

func (postgres) open(s *session) {
	schemaListed := "true"
	if postgresVersion(s.query(showVersion)) >= 15 {
		schemaListed = "EXISTS (SELECT FROM pg_publication_namespace WHERE pnnspid = n.oid)"
	}
	s.query("SET plan_cache_mode = force_generic_plan; " + fmt.Sprintf(describeTables, schemaListed))
}

func (postgres) describe(s *session) (tables []*table) {
	rig.Must(s.t, json.Unmarshal([]byte(s.query("EXECUTE describe('@')")[0][0]), &tables))
	for _, t := range tables {
		// A default partition has no bounds.
		_, _ = fmt.Sscanf(strings.ReplaceAll(t.Bound, "'", ""), "FOR VALUES FROM (%d) TO (%d)", &t.ids.low, &t.ids.high)
		for _, parent := range tables {
			if parent.OID == t.Parent {
				t.parent, parent.partitions = parent, append(parent.partitions, t)
			}
		}
	}
	return tables
}

func (postgres) dump(t *table, columns []string) string {
	if t.Partitioned {
		return fmt.Sprintf("SELECT %s FROM %s", list(columns), t)
	}
	return fmt.Sprintf("SELECT %s FROM ONLY %s", list(columns), t)
}

func (postgres) transactional(statement string) bool {
	return !strings.HasPrefix(statement, "VACUUM") && !strings.Contains(statement, "CONCURRENTLY")
}

func (postgres) rollback() string { return "ROLLBACK" }

// conclude also does what a DBA has to: it adds new tables and schemas to the publication.
func (postgres) conclude(s *session) bool {
	var additions []string
	for _, t := range filter(s.tables(), (*table).isRoot) {
		if !replicable(t) {
			return false
		}
		switch {
		case s.plan.publication == forTable && !t.Listed:
			additions = append(additions, "ALTER PUBLICATION pub ADD TABLE ONLY "+t.String())
		case s.plan.publication == forSchemas && !t.SchemaListed:
			additions = append(additions, "ALTER PUBLICATION pub ADD TABLES IN SCHEMA "+t.Schema)
		}
	}
	slices.Sort(additions)
	for _, statement := range slices.Compact(additions) {
		s.exec(statement)
	}
	return true
}

// replicable applies the rules of docs/postgresql.md.
func replicable(root *table) bool {
	key := identityOf(root)
	if key == nil && !root.primaryKey().Deferred {
		key = root.primaryKey().Columns
	}
	virtual := slices.ContainsFunc(root.Columns, func(c column) bool { return c.Generated == "v" })
	for _, leaf := range root.leaves() {
		byKey := len(key) > 0 && slices.Equal(identityOf(leaf), key)
		byRow := leaf.Identity == "f" && !virtual
		if !leaf.Logged || !byKey && !byRow {
			return false
		}
	}
	return len(root.Columns) > 0
}

// identityOf lists the columns of the index that is the table's replica identity, if one is.
func identityOf(t *table) []string {
	return t.index(func(i index) bool {
		return !i.Deferred && (t.Identity == "i" && i.Identity || t.Identity == "d" && i.Primary)
	}).Columns
}

func (postgres) firstRow(t *table) string {
	return fmt.Sprintf("WHERE %s = (SELECT min(%[1]s) FROM %s)", t.id(), t)
}

// value fills the type as far as it goes, so that a sink with a narrower one shows.
func (postgres) value(a *author, c column) string {
	n := a.next()
	switch {
	case c.Class == enum:
		return "'" + pick(a.Rand, c.Labels) + "'"
	case c.Class == array:
		return "'{" + pick(a.Rand, c.Labels) + "}'"
	case c.Type == "text" && a.percent(30):
		return fmt.Sprintf("repeat('%d', 2100)", n)
	case c.Class == text:
		return fmt.Sprintf("'v%d-abcdefghijklm'::%s", n, c.Type)
	case c.Type == "integer":
		return fmt.Sprint(n % 7)
	case c.Type == "bigint":
		return fmt.Sprint(5_000_000_000 + n)
	case c.Domain && !c.Checked:
		return fmt.Sprintf("-%d.3456", n)
	}
	return fmt.Sprintf("%d.3456", n)
}

func (postgres) setUp(a *author) []change {
	themes, changes := a.chooseThemes(postgresThemes)
	has := func(theme string) bool { return slices.Contains(themes, theme) }
	a.run("CREATE SCHEMA @a", "CREATE SCHEMA @b")
	a.shape = []string{"id int NOT NULL", "a int", "b int", pick(a.Rand, []string{"v varchar(8)", "v text", "v numeric(8,2)"})}
	if has("enums") || a.percent(5) {
		a.run("CREATE TYPE @a.mood AS ENUM ('x', 'y', 'z')")
		a.shape = append(a.shape, pick(a.Rand, []string{"e @a.mood", "e @a.mood", "e @a.mood DEFAULT 'x'", "e @a.mood[]"}))
	}
	if has("domains") || a.percent(5) {
		a.run("CREATE DOMAIN @a.price AS numeric(8,2) CONSTRAINT positive CHECK (VALUE >= 0)")
		a.shape = append(a.shape, "d @a.price")
	}
	if has("generated columns") && a.percent(70) {
		a.shape = append(a.shape, "g bigint GENERATED ALWAYS AS (a * 2) STORED")
	}
	partitioned := has("partitions") || has("persistence") && a.percent(70) || a.percent(12)
	createTable(a, "@a.t", partitioned, has("keys"))
	if has("tables") || has("swaps") || has("schemas") || has("partitions") && a.percent(60) {
		name := pick(a.Rand, []string{"@a.u", "@b.t"})
		if has("schemas") {
			name = "@b.t"
		}
		createTable(a, name, partitioned && a.percent(50), has("keys"))
	}
	return changes
}

func createTable(a *author, name string, partitioned, oddKeys bool) {
	a.transaction(func() { a.run(tableDefinition(a, name, partitioned, oddKeys)...) })
	if !partitioned {
		return
	}
	for range 1 + a.IntN(2) {
		inTree := func(t *table) bool { return t.Partitioned && (t.String() == name || !t.isRoot()) }
		if parent := a.table(inTree); parent != nil {
			a.transaction(func() { a.run(createPartition(a, parent).do...) })
		}
	}
}

// tableDefinition's statements belong in one transaction.
func tableDefinition(a *author, name string, partitioned, oddKeys bool) []string {
	columns := slices.Clone(a.shape)
	if a.percent(15) {
		columns = append(columns, a.fresh("c")+" int")
	}
	keyless := a.percent(10)
	if !keyless {
		columns = append(columns, "PRIMARY KEY (id)")
	}
	if !partitioned && (oddKeys && a.percent(50) || a.percent(10)) {
		columns = append(columns, "UNIQUE (b)")
	}
	create := fmt.Sprintf("CREATE TABLE %s (%s)", name, list(columns))
	if partitioned {
		return []string{create + " PARTITION BY RANGE (id)"}
	}
	statements := []string{create}
	if keyless || oddKeys && a.percent(50) || a.percent(10) {
		statements = append(statements, "ALTER TABLE "+name+" REPLICA IDENTITY FULL")
	}
	if slices.Contains(a.shape, "v text") {
		// Long values then go out of line, and an update that keeps one does not log it.
		statements = append(statements, "ALTER TABLE "+name+" ALTER v SET STORAGE EXTERNAL")
	}
	return statements
}
