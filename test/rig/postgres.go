package rig

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	engines["postgresql"] = func(t T, side Side) Database {
		// Making a slot waits for every open transaction of its server, so sinks get a server of their own.
		config := servers.Config{Engine: servers.PostgreSQL}
		if side == SinkSide {
			config.Settings = map[string]string{"wal_level": "replica"}
		}
		return NewPostgres(t, servers.SharedWith(t, config))
	}
}

// Postgres is a PostgreSQL database.
type Postgres struct{ *servers.Database }

// postgresBin is where Baton finds pg_dump: beside the first server that a test has used.
var postgresBin atomic.Pointer[string]

// NewPostgres makes an empty database and its job's role on a server.
func NewPostgres(t T, server *servers.Server) Postgres {
	t.Helper()
	postgresBin.CompareAndSwap(nil, &server.Bin)
	db := Postgres{server.Database(t)}
	// The usual 4,096 rounds of hashing for each connection are slow under the race detector.
	const quickHash = "SELECT set_config(name, '1', false) FROM pg_settings WHERE name = 'scram_iterations'; "
	db.Exec(t, quickHash+fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", db.Role(), Password))
	return db
}

// Addr implements Database.
func (db Postgres) Addr() string { return db.Server.Addr }

// Role implements Database.
func (db Postgres) Role() string { return "cdc_" + db.Name }

// JobURL implements Database.
func (db Postgres) JobURL(addr string) string { return db.URLFor(db.Role(), Password, addr) }

const (
	userSchemas = `SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', '_baton')`
	userTables  = `SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND relnamespace IN (` + userSchemas + `)`
)

// Grant implements Database.
func (db Postgres) Grant(t T, side Side) {
	t.Helper()
	onRole, onSchema, onTable := "ALTER ROLE %s REPLICATION", "USAGE", "ALTER TABLE %s OWNER TO "
	if side == SinkSide {
		onRole, onSchema, onTable = db.sinkRoleGrant(t), "USAGE, CREATE", "GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO "
	}
	statements := []string{fmt.Sprintf("GRANT CREATE ON DATABASE %s TO %s", db.Name, db.Role())}
	if onRole != "" {
		statements = append(statements, fmt.Sprintf(onRole, db.Role()))
	}
	for _, row := range db.Exec(t, "SELECT oid::regnamespace FROM ("+userSchemas+") s") {
		statements = append(statements, fmt.Sprintf("GRANT %s ON SCHEMA %s TO %s", onSchema, row[0], db.Role()))
	}
	for _, row := range db.Exec(t, "SELECT oid::regclass FROM ("+userTables+") t") {
		statements = append(statements, fmt.Sprintf(onTable, row[0])+db.Role())
	}
	db.Exec(t, strings.Join(statements, "; "))
}

// sinkRoleGrant lets the role keep triggers and foreign keys from firing, if the user's tables have any.
func (db Postgres) sinkRoleGrant(t T) string {
	t.Helper()
	switch Format(db.Exec(t, "SELECT EXISTS (SELECT FROM pg_trigger), current_setting('server_version_num')::int >= 150000")) {
	case "t | t":
		return "GRANT SET ON PARAMETER session_replication_role TO %s"
	case "t | f": // before 15 a parameter cannot be granted, only set for the role
		return "ALTER ROLE %s SET session_replication_role = replica"
	}
	return ""
}

// Tables implements Database. A partitioned table counts as one.
func (db Postgres) Tables(t T) (tables []Table) {
	t.Helper()
	for _, row := range db.Exec(t, `
		SELECT nspname, relname, attname
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
		WHERE c.oid IN (`+userTables+`) AND NOT relispartition AND attnum > 0 AND NOT attisdropped
		ORDER BY 1, 2, attnum`) {
		if n := len(tables); n == 0 || tables[n-1].Schema != row[0] || tables[n-1].Name != row[1] {
			tables = append(tables, Table{Schema: row[0], Name: row[1]})
		}
		last := &tables[len(tables)-1]
		last.Columns = append(last.Columns, row[2])
	}
	return tables
}

// exactOutput overrides whatever a test has set for the database.
const exactOutput = `SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; SET extra_float_digits = 3;
	SET bytea_output = hex; SET search_path = public; `

// Dump implements Database.
func (db Postgres) Dump(t T, table Table) servers.Rows {
	t.Helper()
	return db.Exec(t, exactOutput+selectOwnRows(table))
}

// Digest implements digester.
func (db Postgres) Digest(t T, table Table) string {
	t.Helper()
	return Format(db.Exec(t, exactOutput+"SELECT count(*), sum(hashtextextended(ROW(r.*)::text, 0)) FROM ("+selectOwnRows(table)+") r"))
}

// selectOwnRows takes in partitions, but not tables that merely inherit.
func selectOwnRows(table Table) string {
	quote := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
	columns := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		columns[i] = quote(column)
	}
	name := quote(table.Schema) + "." + quote(table.Name)
	return fmt.Sprintf(`SELECT %s FROM %s WHERE tableoid = ANY (ARRAY(SELECT relid FROM pg_partition_tree($name$%[2]s$name$)) || $name$%[2]s$name$::regclass)`,
		strings.Join(columns, ", "), name)
}

// Sessions implements Database.
func (db Postgres) Sessions(t T) []string {
	t.Helper()
	return firstColumn(db.Exec(t, `SELECT application_name FROM pg_stat_activity
		WHERE datname = current_database() AND (application_name LIKE 'baton\_%' OR usename = '`+db.Role()+`')`))
}

// Belongings implements Database.
func (db Postgres) Belongings(t T) []string {
	t.Helper()
	return firstColumn(db.Exec(t, `
		SELECT 'slot ' || slot_name FROM pg_replication_slots WHERE database = current_database() AND slot_name LIKE 'baton\_%'
		UNION ALL SELECT 'publication ' || pubname FROM pg_publication WHERE pubname LIKE 'baton\_%' ORDER BY 1`))
}

func firstColumn(rows servers.Rows) []string {
	values := make([]string, len(rows))
	for i, row := range rows {
		values[i] = row[0]
	}
	return values
}
