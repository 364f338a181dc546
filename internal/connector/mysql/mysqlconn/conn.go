package mysqlconn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
)

// Conn is one session, in utf8mb4. It is not safe for concurrent use. A call whose context ends
// returns at once and breaks the connection; Evict ends the statement on the server. Errors have
// been through Classify.
type Conn struct {
	client *client.Conn
	socket net.Conn
	config *Config
}

// Result is the server's account of a statement.
type Result struct {
	Affected uint64
	Warnings int
}

// Do lends the library's connection, as for a binlog dump, and interrupts use when ctx ends.
func (c *Conn) Do(ctx context.Context, use func(*client.Conn) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	err := use(c.client)
	if !stop() {
		return context.Cause(ctx)
	}
	return Classify(err)
}

// Exec runs a statement, and discards any rows.
func (c *Conn) Exec(ctx context.Context, statement string) (result Result, err error) {
	err = c.Do(ctx, func(conn *client.Conn) error {
		reply, err := conn.Execute(statement)
		if err != nil {
			return err
		}
		result = Result{Affected: reply.AffectedRows, Warnings: int(reply.Warnings)}
		reply.Close()
		return nil
	})
	return result, err
}

// Run runs statements in turn, up to the first that fails.
func (c *Conn) Run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := c.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Stream passes on each row as it arrives, with every value exactly as the server spelled it. The
// values are valid until each returns. An error from each is returned as it is, and breaks the connection.
func (c *Conn) Stream(ctx context.Context, query string, each func([]change.Value) error) error {
	var values []change.Value
	var refused error
	onRow := func(fields []mysql.FieldValue) error {
		values = values[:0]
		for i := range fields {
			if fields[i].Type == mysql.FieldValueTypeNull {
				values = append(values, change.Value{State: change.Null})
			} else {
				values = append(values, change.Value{Data: fields[i].AsString()})
			}
		}
		refused = each(values)
		return refused
	}
	err := c.Do(ctx, func(conn *client.Conn) error {
		return conn.ExecuteSelectStreaming(query, new(mysql.Result), onRow, keepAsText)
	})
	if refused != nil {
		_ = c.socket.Close()
		return refused
	}
	return err
}

// keepAsText stops the library from parsing numbers.
func keepAsText(result *mysql.Result) error {
	for _, field := range result.Fields {
		field.Type = mysql.MYSQL_TYPE_VAR_STRING
	}
	return nil
}

// Query returns all rows of a small result. NULL is the empty string.
func (c *Conn) Query(ctx context.Context, query string) (rows [][]string, err error) {
	err = c.Stream(ctx, query, func(values []change.Value) error {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value.Data)
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// ErrNoRows is returned by QueryRow for an empty result.
var ErrNoRows = errors.New("the query returned no rows")

// QueryRow returns the first row of a small result. NULL is the empty string.
func (c *Conn) QueryRow(ctx context.Context, query string) ([]string, error) {
	rows, err := c.Query(ctx, query)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, ErrNoRows
	}
	return rows[0], nil
}

// Config returns what the connection was dialled with.
func (c *Conn) Config() *Config { return c.config }

// ID returns the server's number for the session.
func (c *Conn) ID() uint32 { return c.client.GetConnectionID() }

// Version returns what the server said of itself when it was dialled.
func (c *Conn) Version() Version {
	text := c.client.GetServerVersion()
	version := Version{MariaDB: strings.Contains(text, "MariaDB")}
	if version.MariaDB {
		text = strings.TrimPrefix(text, "5.5.5-") // a disguise for old clients
	}
	_, _ = fmt.Sscanf(text, "%d.%d.%d", &version.Major, &version.Minor, &version.Patch) // a missing part is zero
	return version
}

// Instance is equal for two connections exactly when they are to the same database of the same server.
func (c *Conn) Instance(ctx context.Context) (string, error) {
	// MariaDB has no server_uuid, and a cloned MySQL server shares it with the original.
	rows, err := c.Query(ctx, `SHOW GLOBAL VARIABLES
		WHERE Variable_name IN ('server_uuid', 'server_uid', 'server_id', 'hostname', 'port', 'datadir')`)
	if err != nil {
		return "", err
	}
	database, err := c.QueryRow(ctx, "SELECT DATABASE()")
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("mysql %q %q", rows, database[0]), nil
}

// Close ends the session, and with it any open transaction. It does not wait for the server.
func (c *Conn) Close() {
	// Saying goodbye keeps an "aborted connection" out of the server's log.
	_ = c.socket.SetDeadline(time.Now().Add(50 * time.Millisecond))
	_ = c.client.Quit()
	_ = c.socket.Close()
}

// Version is a server's flavor and release.
type Version struct {
	MariaDB             bool
	Major, Minor, Patch int
}

// AtLeast compares the release, whatever the flavor.
func (v Version) AtLeast(major, minor, patch int) bool {
	if v.Major != major {
		return v.Major > major
	}
	return v.Minor > minor || v.Minor == minor && v.Patch >= patch
}

func (v Version) String() string {
	flavor := "MySQL"
	if v.MariaDB {
		flavor = "MariaDB"
	}
	return fmt.Sprintf("%s %d.%d.%d", flavor, v.Major, v.Minor, v.Patch)
}
