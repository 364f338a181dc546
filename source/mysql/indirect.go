package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/mysqlconn"
	"github.com/baton-cdc/baton/source/mysql/binlog"
	"github.com/baton-cdc/baton/source/mysql/statement"
)

// indirectWrite is a statement-format write to tables outside the job. A function, a view or a
// trigger may have passed it on to the job's tables, and the log would show nothing of that.
type indirectWrite struct {
	*stream
	meaning *statement.Statement
	targets []change.Name
}

// checkIndirectWrite stops at such a write, unless the log or the server shows that it was harmless.
func (s *stream) checkIndirectWrite(ctx context.Context, meaning *statement.Statement, query binlog.Query) error {
	w := indirectWrite{stream: s, meaning: meaning}
	for _, effect := range meaning.Effects {
		if effect.Kind == statement.Write {
			w.targets = append(w.targets, effect.Table)
		}
	}
	if len(w.targets) == 0 || len(query.Databases) > 0 && !slices.ContainsFunc(query.Databases, s.watchesSchema) {
		return nil
	}
	// MariaDB's log does not say where a statement went. To demand a privilege on every database of
	// the server would let any other application stop the job.
	inWatchedSchema := func(table change.Name) bool { return s.watchesSchema(table.Schema) }
	if s.mariaDB && !slices.ContainsFunc(slices.Concat(w.targets, meaning.Reads), inWatchedSchema) {
		return s.session.ask(ctx, w.checkVisible)
	}
	// An older session may list a privilege that it does not have yet.
	conn, err := s.session.source.connect(ctx, s.session.id)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := w.checkVisible(ctx, conn); err != nil {
		return err
	}
	return w.checkNothingHidden(ctx, conn)
}

func (s *stream) watchesSchema(schema string) bool {
	schema = s.fold(change.Name{Schema: schema}).Schema
	for table := range s.watched {
		if table.Schema == schema {
			return true
		}
	}
	return false
}

func (w indirectWrite) through(what string) error {
	return w.statementFormat("may have written to the job's tables through "+what+",", fault.Recopy)
}

func (w indirectWrite) checkVisible(ctx context.Context, conn *mysqlconn.Conn) error {
	literal := func(name string) string { return mysqlconn.Literal(strings.ToValidUTF8(name, "?")) }
	for i, table := range slices.Concat(w.targets, w.meaning.Reads) {
		query := "SELECT 'the view' FROM information_schema.TABLES WHERE TABLE_TYPE = 'VIEW' AND TABLE_SCHEMA = %[1]s AND TABLE_NAME = %[2]s"
		if i < len(w.targets) {
			query += " UNION ALL SELECT 'a trigger of' FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = %[1]s AND EVENT_OBJECT_TABLE = %[2]s"
		}
		rows, err := conn.Query(ctx, fmt.Sprintf(query, literal(table.Schema), literal(table.Name)))
		if err != nil {
			return err
		} else if len(rows) > 0 {
			return w.through(rows[0][0] + " " + table.String())
		}
	}
	return w.checkCalls(ctx, conn)
}

// checkCalls takes every function that is not the server's own for a stored one, since the catalog hides those.
func (w indirectWrite) checkCalls(ctx context.Context, conn *mysqlconn.Conn) error {
	if len(w.meaning.Calls) == 0 {
		return nil
	}
	if err := conn.Run(ctx, "USE information_schema"); err != nil { // it has no stored functions
		return err
	}
	for _, call := range w.meaning.Calls {
		if call.Schema != "" {
			return w.through("the stored function " + call.String())
		}
		if known, err := knowsWord(ctx, conn, call.Name); err != nil {
			return err
		} else if !known {
			return w.through("the stored function " + call.Name)
		}
	}
	return conn.Run(ctx, "USE "+mysqlconn.Ident(w.session.source.schema))
}

// knowsWord reports whether a name is a keyword, or a built-in or loadable function. It runs nothing.
func knowsWord(ctx context.Context, conn *mysqlconn.Conn, name string) (bool, error) {
	if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		return false, nil
	}
	err := conn.Run(ctx, "PREPARE baton_probe FROM 'DO "+name+"()'")
	if err != nil && !fault.NeedsPerson(err) {
		return false, err
	}
	return slices.Contains([]uint16{
		0, gomysql.ER_PARSE_ERROR, gomysql.ER_WRONG_PARAMCOUNT_TO_NATIVE_FCT, gomysql.ER_CANT_INITIALIZE_UDF,
	}, mysqlconn.Code(err)), nil
}

func (w indirectWrite) checkNothingHidden(ctx context.Context, conn *mysqlconn.Conn) error {
	for _, table := range w.targets {
		if table.Schema == "mysql" { // its tables can have no triggers, and managed services write heartbeats there
			continue
		}
		if sees, err := conn.SeesTriggers(ctx, strings.ToValidUTF8(table.Schema, "?")); err != nil {
			return err
		} else if !sees {
			return fault.Stopf("GRANT TRIGGER ON "+mysqlconn.Ident(table.Schema)+".* to the user, and run `baton resume`; or have every session keep binlog_format=ROW, and "+fault.Recopy,
				"a session wrote to %s in statement format, at %s, and the user may not see whether a trigger passed that on to the job's tables", table, w.txn.start)
		}
	}
	return nil
}
