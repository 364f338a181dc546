package rig

import (
	"context"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/test/servers"
)

// Password is that of every role that a job uses. It needs escaping in a URL.
const Password = secret + "@/#%:"

// secret is the part of Password that looks the same however it is escaped.
const secret = "opensesame"

// Side is the part that a database plays in a job.
type Side int

// The sides of a job.
const (
	SourceSide Side = iota
	SinkSide
)

// Database is all that the rig has to know about an engine. An implementation makes the job's role,
// with Password and no privileges, when it makes the database.
type Database interface {
	// Exec and Dial act as the administrator.
	Exec(t T, sql string) servers.Rows
	Dial(ctx context.Context) (servers.Conn, error)

	// Addr is the server's address, and Role the job's user.
	Addr() string
	Role() string
	// JobURL is the role's URL through addr.
	JobURL(addr string) string
	// Grant gives the role the documented privileges for that side, on what exists now, and no more.
	Grant(t T, side Side)

	// Tables lists the user's tables.
	Tables(t T) []Table
	// Dump reads the columns of a source's table, or of its counterpart in this sink, in any order of rows.
	Dump(t T, table Table) servers.Rows
	// Sessions names the server sessions that Baton has open for this database.
	Sessions(t T) []string
	// Belongings names what Baton keeps at a source for a job, such as slots and publications.
	Belongings(t T) []string
}

// Table is a table of a source.
type Table struct {
	Schema, Name string
	Columns      []string
}

func (t Table) String() string { return t.Schema + "." + t.Name }

// engines holds, by name, how to get an empty database on a shared server. Each engine's file adds itself.
var engines = map[string]func(T, Side) Database{}

// Source returns an empty database on the package's shared source server of that engine.
func Source(t T, engine string) Database {
	t.Helper()
	return open(t, engine, SourceSide)
}

// Sink returns an empty database on the package's shared sink server of that engine.
func Sink(t T, engine string) Database {
	t.Helper()
	return open(t, engine, SinkSide)
}

func open(t T, engine string, side Side) Database {
	t.Helper()
	if engines[engine] == nil {
		t.Fatalf("the rig has no engine %q", engine)
	}
	return engines[engine](t, side)
}

// Format prints rows one to a line, with " | " between values and NULL for null.
func Format(rows servers.Rows) string {
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = strings.ReplaceAll(strings.Join(row, " | "), servers.Null, "NULL")
	}
	return strings.Join(lines, "\n")
}

// Expect fails unless the query's result, as Format prints it, is want.
func Expect(t T, db Database, query, want string) {
	t.Helper()
	Must(t, mismatch(query, db.Exec(t, query), want))
}

// Await repeats the query until its result, as Format prints it, is want.
func Await(t T, db Database, query, want string) {
	t.Helper()
	Eventually(t, func() error { return mismatch(query, db.Exec(t, query), want) })
}

func mismatch(query string, rows servers.Rows, want string) error {
	if got := Format(rows); got != want {
		return fmt.Errorf("%s\ngot:\n%.2000s\nwant:\n%.2000s", query, got, want)
	}
	return nil
}

// Session is an administrator's connection that stays open, to hold a transaction or a lock.
type Session struct {
	t    T
	conn servers.Conn
}

// Connect opens a session that lasts until t ends.
func Connect(t T, db Database) *Session {
	t.Helper()
	conn, err := db.Dial(t.Context())
	Must(t, err)
	t.Cleanup(conn.Close)
	return &Session{t: t, conn: conn}
}

// Exec runs statements and returns the rows of the last.
func (s *Session) Exec(sql string) servers.Rows {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), Patience)
	defer cancel()
	rows, err := s.conn.Query(ctx, sql)
	if err != nil {
		s.t.Fatalf("%v\nin: %.2000s", err, sql)
	}
	return rows
}
