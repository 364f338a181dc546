package rig

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	for _, engine := range []servers.Engine{servers.MySQL, servers.MariaDB} {
		engines[string(engine)] = func(t T, side Side) Database {
			// A source's log is its whole server's, so sinks get a server of their own.
			config := servers.Config{Engine: engine}
			if side == SinkSide {
				config.Settings = map[string]string{"log_bin": "OFF"}
			}
			return NewMySQL(t, servers.SharedWith(t, config))
		}
	}
}

// MySQL is a MySQL or MariaDB database.
type MySQL struct{ *servers.Database }

// NewMySQL makes an empty database and its job's user on a server.
func NewMySQL(t T, server *servers.Server) MySQL {
	t.Helper()
	db := MySQL{server.Database(t)}
	db.Exec(t, fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", db.Role(), Password))
	return db
}

// Addr implements Database.
func (db MySQL) Addr() string { return db.Server.Addr }

// Role implements Database.
func (db MySQL) Role() string { return "cdc_" + db.Name }

// JobURL implements Database.
func (db MySQL) JobURL(addr string) string { return db.URLFor(db.Role(), Password, addr) }

// Grant implements Database.
func (db MySQL) Grant(t T, side Side) {
	t.Helper()
	grants := "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, CREATE TEMPORARY TABLES, TRIGGER ON %[1]s.* TO %[2]s"
	if side == SourceSide {
		grants = "GRANT SELECT, LOCK TABLES ON %[1]s.* TO %[2]s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[2]s"
		if db.Server.Engine == servers.MySQL {
			grants += "; GRANT XA_RECOVER_ADMIN ON *.* TO %[2]s"
		}
	}
	db.Exec(t, fmt.Sprintf(grants, db.Name, db.Role()))
}

// Tables implements Database.
func (db MySQL) Tables(t T) (tables []Table) {
	t.Helper()
	for _, name := range firstColumn(db.Exec(t, `SELECT TABLE_NAME FROM information_schema.TABLES
		WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE = 'BASE TABLE' AND TABLE_NAME NOT LIKE '\_baton\_%' ORDER BY 1`)) {
		tables = append(tables, Table{Schema: db.Name, Name: name, Columns: firstColumn(db.Exec(t, "SHOW COLUMNS FROM "+backquote(name)))})
	}
	return tables
}

func backquote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Dump implements Database.
func (db MySQL) Dump(t T, table Table) servers.Rows {
	t.Helper()
	return db.selectFrom(t, table, strings.Join(db.exactColumns(t, table), ", "))
}

// Digest implements digester.
func (db MySQL) Digest(t T, table Table) string {
	t.Helper()
	columns := db.exactColumns(t, table)
	for i, column := range columns {
		columns[i] = "IFNULL(SHA2(CAST(" + column + " AS BINARY), 256), '-')"
	}
	return Format(db.selectFrom(t, table, "COUNT(*), SUM(CAST(CONV(LEFT(SHA2(CONCAT("+strings.Join(columns, ", ")+"), 256), 15), 16, 10) AS UNSIGNED))"))
}

func (db MySQL) selectFrom(t T, table Table, list string) servers.Rows {
	t.Helper()
	return db.Exec(t, fmt.Sprintf("SET time_zone = '+00:00'; SELECT %s FROM %s", list, backquote(table.Name)))
}

func (db MySQL) exactColumns(t T, table Table) []string {
	t.Helper()
	isFloat := map[string]bool{}
	for _, row := range db.Exec(t, "SHOW COLUMNS FROM "+backquote(table.Name)) {
		isFloat[row[0]] = strings.HasPrefix(row[1], "float")
	}
	columns := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		if columns[i] = backquote(column); isFloat[column] { // a float prints only six digits
			columns[i] = "CAST(" + columns[i] + " AS DOUBLE)"
		}
	}
	return columns
}

// Sessions implements Database.
func (db MySQL) Sessions(t T) []string {
	t.Helper()
	var sessions []string
	for _, row := range db.Exec(t, "SHOW PROCESSLIST") {
		if id, user, command := row[0], row[1], row[4]; user == db.Role() {
			sessions = append(sessions, id+" "+command)
		}
	}
	return sessions
}

// Statements returns the state and the statement of each session that uses the database and matches the pattern,
// as "STATE: STATEMENT". MySQL 9 cannot read information_schema.PROCESSLIST while any test sends binary data.
func (db MySQL) Statements(t T, pattern string) []string {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	var matches []string
	for _, row := range db.Exec(t, "SHOW PROCESSLIST") {
		database, line := row[3], row[6]+": "+row[7]
		if database == db.Name && wanted.MatchString(line) {
			matches = append(matches, line)
		}
	}
	return matches
}

// AwaitStatement returns when exactly one of Statements matches the pattern.
func (db MySQL) AwaitStatement(t T, pattern string) {
	t.Helper()
	Eventually(t, func() error {
		if matches := db.Statements(t, pattern); len(matches) != 1 {
			return fmt.Errorf("the sessions that match %s are %q", pattern, matches)
		}
		return nil
	})
}

// Belongings implements Database. Baton keeps nothing at a MySQL source.
func (MySQL) Belongings(T) []string { return nil }
