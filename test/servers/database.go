package servers

import (
	"context"
	"fmt"
	"net/url"
	"sync/atomic"
	"time"
)

// Null stands for SQL's NULL in Rows.
const Null = "␀"

// Rows is a result as the server prints it.
type Rows [][]string

// Conn is one session.
type Conn interface {
	// Query runs one or more statements and returns the rows of the last.
	Query(ctx context.Context, sql string) (Rows, error)
	Close()
}

// Database is a database of one test's own.
type Database struct {
	Server *Server
	Name   string
}

var databases atomic.Int64

// Database makes an empty database. When t ends it is dropped, with its sessions and replication slots.
func (s *Server) Database(t T) *Database {
	t.Helper()
	db := &Database{Server: s, Name: fmt.Sprintf("db%d", databases.Add(1))}
	s.Exec(t, "CREATE DATABASE "+db.Name)
	t.Cleanup(func() {
		if err := db.drop(); err != nil {
			t.Logf("drop database %s: %v", db.Name, err)
		}
	})
	return db
}

func (db *Database) drop() error {
	s := db.Server
	select {
	case <-s.process.Done():
		return nil
	default:
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	admin, err := s.flavor.connect(ctx, s.flavor.adminURL(s.Addr, ""))
	if err != nil {
		return err
	}
	defer admin.Close()
	return s.flavor.dropDatabase(ctx, admin, db.Name)
}

// Exec runs statements as the administrator, outside any test's database, and returns the rows of the last.
func (s *Server) Exec(t T, sql string) Rows {
	t.Helper()
	return (&Database{Server: s}).Exec(t, sql)
}

// URL returns the administrator's URL, as a job file spells it.
func (db *Database) URL() string { return db.adminURL().String() }

// URLFor returns the URL for another user, through addr: the server's own, or a Link's.
func (db *Database) URLFor(user, password, addr string) string {
	u := db.adminURL()
	u.User, u.Host = url.UserPassword(user, password), addr
	return u.String()
}

func (db *Database) adminURL() *url.URL { return db.Server.flavor.adminURL(db.Server.Addr, db.Name) }

// Dial opens a session as the administrator.
func (db *Database) Dial(ctx context.Context) (Conn, error) {
	return db.Server.flavor.connect(ctx, db.adminURL())
}

// Exec runs statements as the administrator in a session of their own, and returns the rows of the last.
func (db *Database) Exec(t T, sql string) Rows {
	t.Helper()
	db.Server.noteUse(t)
	ctx := t.Context()
	if ctx.Err() != nil { // called from a cleanup
		ctx = context.WithoutCancel(ctx)
	}
	conn, err := db.Dial(ctx)
	must(t, err)
	defer conn.Close()
	rows, err := conn.Query(ctx, sql)
	if err != nil {
		t.Fatalf("%v\nin: %.2000s", err, sql)
	}
	return rows
}
