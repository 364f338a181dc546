package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	engines["clickhouse"] = func(t T, _ Side) Database { return NewClickHouse(t, servers.ClickHouse(t)) }
}

// ClickHouse is a database on a server that speaks plain HTTP. Jobs use the account in its URL.
type ClickHouse struct{ url url.URL }

// NewClickHouse makes a database on the server at a clickhouse:// URL, and drops it when t ends.
func NewClickHouse(t T, location string) ClickHouse {
	t.Helper()
	parsed, err := url.Parse(location)
	Must(t, err)
	parsed.Path, parsed.RawQuery = "/default", "ssl-mode=DISABLED"
	admin, name := ClickHouse{*parsed}, "baton_test_"+strings.ToLower(rand.Text())
	admin.Exec(t, "CREATE DATABASE "+name)
	t.Cleanup(func() { _, _ = admin.Query(context.Background(), "DROP DATABASE IF EXISTS "+name) })
	parsed.Path = "/" + name
	return ClickHouse{*parsed}
}

var unescapeTabSeparated = strings.NewReplacer(`\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r", `\0`, "\x00", `\'`, "'", `\b`, "\b", `\f`, "\f")

// Query implements servers.Conn, for one statement.
func (db ClickHouse) Query(ctx context.Context, sql string) (rows servers.Rows, err error) {
	location := url.URL{Scheme: "http", User: db.url.User, Host: db.url.Host, RawQuery: "wait_end_of_query=1&database=" + db.url.Path[1:]}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, location.String(), strings.NewReader(sql))
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(string(answer))
	}
	for line := range strings.Lines(string(answer)) {
		row := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, value := range row {
			if row[i] = unescapeTabSeparated.Replace(value); value == `\N` {
				row[i] = servers.Null
			}
		}
		rows = append(rows, row)
	}
	return rows, err
}

// Close implements servers.Conn.
func (ClickHouse) Close() {}

// Exec implements Database, for one statement.
func (db ClickHouse) Exec(t T, sql string) servers.Rows {
	t.Helper()
	rows, err := db.Query(t.Context(), sql)
	if err != nil {
		t.Fatalf("%v\nin: %.2000s", err, sql)
	}
	return rows
}

// Dial implements Database.
func (db ClickHouse) Dial(context.Context) (servers.Conn, error) { return db, nil }

// Addr implements Database.
func (db ClickHouse) Addr() string { return db.url.Host }

// Role implements Database.
func (db ClickHouse) Role() string { return db.url.User.Username() }

// JobURL implements Database.
func (db ClickHouse) JobURL(addr string) string {
	db.url.Host = addr
	return db.url.String()
}

// Grant implements Database. The account has its privileges already.
func (ClickHouse) Grant(T, Side) {}

// Tables implements Database.
func (db ClickHouse) Tables(t T) (tables []Table) {
	t.Helper()
	for _, name := range firstColumn(db.Exec(t, `SHOW TABLES NOT LIKE '\\_baton\\_%'`)) {
		tables = append(tables, Table{Schema: db.url.Path[1:], Name: name, Columns: firstColumn(db.Exec(t, "DESCRIBE "+backquote(name)))})
	}
	return tables
}

// Dump implements Database.
func (db ClickHouse) Dump(t T, table Table) servers.Rows {
	t.Helper()
	columns := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		columns[i] = backquote(column)
	}
	return db.Exec(t, fmt.Sprintf("SELECT %s FROM %s FINAL", strings.Join(columns, ", "), backquote(table.Name)))
}

// Sessions implements Database. It names the tokens and shadows, which like sessions must not outlive their task.
func (db ClickHouse) Sessions(t T) []string {
	t.Helper()
	return firstColumn(db.Exec(t, "SELECT name FROM system.tables WHERE database = currentDatabase() AND match(name, '^_baton_[0-9a-f]{12}')"))
}

// Belongings implements Database. ClickHouse is never a source.
func (ClickHouse) Belongings(T) []string { return nil }
