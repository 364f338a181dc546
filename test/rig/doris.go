package rig

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/baton-cdc/baton/test/fakedoris"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	engines["doris"] = func(t T, _ Side) Database { return NewDoris(t, fakedoris.NewDatabase(t)) }
}

// Doris is a database on a stand-in or a real cluster. Jobs use the account in its URL.
type Doris struct {
	t   T
	url url.URL
}

// NewDoris takes the empty database at a doris:// URL.
func NewDoris(t T, location string) Doris {
	t.Helper()
	parsed, err := url.Parse(location)
	Must(t, err)
	return Doris{t, *parsed}
}

// Exec implements Database.
func (db Doris) Exec(t T, sql string) servers.Rows {
	t.Helper()
	return fakedoris.Query(t, db.url.String(), sql)
}

// Dial implements Database.
func (db Doris) Dial(ctx context.Context) (servers.Conn, error) {
	return fakedoris.Dial(ctx, db.url.String())
}

// Addr implements Database. It is the HTTP address, the only one to which Baton stays connected.
func (db Doris) Addr() string {
	return net.JoinHostPort(db.url.Hostname(), cmp.Or(db.url.Query().Get("http_port"), "8030"))
}

// Role implements Database.
func (db Doris) Role() string { return db.url.User.Username() }

// JobURL implements Database.
func (db Doris) JobURL(addr string) string {
	host, port, _ := net.SplitHostPort(addr)
	location, query := db.url, db.url.Query()
	if host != location.Hostname() { // both ports have to be on one host
		location.Host = servers.NewLink(db.t, net.JoinHostPort(location.Hostname(), cmp.Or(location.Port(), "9030"))).Addr
	}
	query.Set("http_port", port)
	location.RawQuery = query.Encode()
	return location.String()
}

// Grant implements Database. The account has its privileges already.
func (Doris) Grant(T, Side) {}

// Tables implements Database.
func (db Doris) Tables(t T) (tables []Table) {
	t.Helper()
	for _, name := range firstColumn(db.Exec(t, "SHOW TABLES")) {
		if !strings.HasPrefix(name, "baton_") {
			tables = append(tables, Table{Schema: db.url.Path[1:], Name: name, Columns: firstColumn(db.Exec(t, "DESC "+backquote(name)))})
		}
	}
	return tables
}

// Dump implements Database.
func (db Doris) Dump(t T, table Table) servers.Rows {
	t.Helper()
	columns := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		columns[i] = backquote(column)
	}
	return db.Exec(t, fmt.Sprintf("SELECT %s FROM %s", strings.Join(columns, ", "), backquote(table.Name)))
}

// Sessions implements Database. It names the shadow tables, which like sessions must not outlive their task.
func (db Doris) Sessions(t T) (shadows []string) {
	t.Helper()
	for _, name := range firstColumn(db.Exec(t, "SHOW TABLES")) {
		if strings.HasPrefix(name, "baton_") && name != "baton_owners" {
			shadows = append(shadows, name)
		}
	}
	return shadows
}

// Belongings implements Database. Doris is never a source.
func (Doris) Belongings(T) []string { return nil }
