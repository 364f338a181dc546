package mysqlsource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/fault"
)

// indirectWrite is a statement-format write. A function, a view or a trigger may have passed it on
// to tables that it does not name, and the log would show nothing of that.
type indirectWrite struct {
	*stream
	meaning *statement.Statement
	targets []change.Name
}

// checkWrite stops at a statement-format write, unless the log or the server shows that it left the
// stream's tables alone. After the resync of one table the stream of the others meets the write
// again, so a stop names that remedy only if they would then let it pass.
func (s *stream) checkWrite(ctx context.Context, meaning *statement.Statement, query binlog.Query) error {
	w := indirectWrite{stream: s, meaning: meaning}
	var written []*watched
	for _, effect := range meaning.Effects {
		if effect.Kind == statement.Write {
			w.targets = append(w.targets, effect.Table)
			if table := s.watched[s.fold(effect.Table)]; table != nil && !slices.Contains(written, table) {
				written = append(written, table)
			}
		}
	}
	switch {
	case len(s.watched) == 0: // every table waits for a copy, which will hold the write
		return nil
	case meaning.Opaque:
		return s.statementFormat("called a stored function, which may have written to the job's tables,", fault.Resync)
	case len(written) > 1, len(written) == 1 && len(written[0].children) > 0:
		return s.statementFormat("wrote to "+written[0].name.String(), fault.Resync)
	}
	hidden, err := w.trace(ctx, query)
	if err != nil {
		return err
	}
	seen := hidden == change.Name{}
	var account string
	if !seen {
		err := s.session.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) (err error) {
			account, err = conn.Account(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	grant := fault.Source.Run("GRANT TRIGGER ON " + mysqlconn.Ident(hidden.Schema) + ".* TO " + account)
	switch {
	case len(written) == 0 && seen:
		return nil
	case len(written) == 0:
		return fault.Stopf(grant.Notef("then %s; or have every session keep binlog_format=ROW, and %s", fault.Resume, fault.Resync),
			"a session wrote to %s in statement format, at %s, and the user may not see whether a trigger passed that on to the job's tables", hidden, s.txn.start)
	case seen:
		return s.statementFormat("wrote to "+written[0].name.String(), written[0].recopy())
	default:
		return s.statementFormat("wrote to "+written[0].name.String(),
			fault.Remedyf("%s; if %s has no trigger, it is enough to run %s and then %s", fault.Resync, hidden, grant, written[0].recopy()))
	}
}

// trace stops at whatever may have passed the write on. It returns a target whose triggers the user
// may not see, if there is one.
func (w indirectWrite) trace(ctx context.Context, query binlog.Query) (hidden change.Name, err error) {
	if len(w.targets) == 0 || len(query.Databases) > 0 && !slices.ContainsFunc(query.Databases, w.watchesSchema) {
		return hidden, nil
	}
	// MariaDB's log does not say where a statement went. To demand a privilege on every database of
	// the server would let any other application stop the job.
	inWatchedSchema := func(table change.Name) bool { return w.watchesSchema(table.Schema) }
	if w.mariaDB && !slices.ContainsFunc(slices.Concat(w.targets, w.meaning.Reads), inWatchedSchema) {
		return hidden, w.session.ask(ctx, w.checkVisible)
	}
	// An older session may list a privilege that it does not have yet.
	conn, err := w.session.source.connect(ctx, w.session.id)
	if err != nil {
		return hidden, err
	}
	defer conn.Close()
	if err := w.checkVisible(ctx, conn); err != nil {
		return hidden, err
	}
	return w.findHidden(ctx, conn)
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
	return w.statementFormat("may have written to the job's tables through "+what+",", fault.Resync)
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

func (w indirectWrite) findHidden(ctx context.Context, conn *mysqlconn.Conn) (change.Name, error) {
	for _, table := range w.targets {
		if table.Schema == "mysql" { // its tables can have no triggers, and managed services write heartbeats there
			continue
		}
		if sees, err := conn.SeesTriggers(ctx, strings.ToValidUTF8(table.Schema, "?")); err != nil || !sees {
			return table, err
		}
	}
	return change.Name{}, nil
}
