package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/mysqlconn"
	"github.com/baton-cdc/baton/source/mysql/binlog"
	"github.com/baton-cdc/baton/source/mysql/charset"
	"github.com/baton-cdc/baton/source/mysql/statement"
)

func (s *stream) query(ctx context.Context, event binlog.Event) error {
	query, err := event.Query()
	if err != nil || !s.txn.open {
		return errors.Join(fmt.Errorf("%w: the statement before %s is unreadable, or in no transaction", binlog.ErrMalformed, s.at), err)
	}
	if xid, commit, ok := query.XAOutcome(); ok {
		return s.decideXA(xid, commit)
	}
	switch {
	case string(query.Text) == "BEGIN":
		s.txn.explicit = true
		return nil
	case bytes.HasPrefix(query.Text, []byte("XA START ")):
		s.txn.explicit, s.txn.xa = true, true
		return nil
	case string(query.Text) == "COMMIT":
		return s.commit()
	case string(query.Text) == "ROLLBACK":
		return s.rollBack()
	}
	if !s.txn.skipsRows() {
		if err := s.interpret(ctx, query); err != nil {
			return err
		}
	}
	if s.txn.explicit {
		return nil
	}
	return s.commit()
}

func (s *stream) interpret(ctx context.Context, query binlog.Query) error {
	text, err := s.text(ctx, query)
	if err != nil {
		return err
	}
	meaning := statement.Read(text, string(query.Schema), statement.Mode{ANSIQuotes: query.ANSIQuotes, NoBackslashEscapes: query.NoBackslashEscapes})
	switch {
	case meaning.Savepoint != "":
		s.held.setSavepoint(meaning.Savepoint)
		return s.bound()
	case meaning.RollbackTo != "":
		if err = s.held.rollBackTo(meaning.RollbackTo); errors.Is(err, errNoSavepoint) {
			return fault.Stopf(fault.Recopy, "the transaction at %s rolls back to %q: %w", s.txn.start, meaning.RollbackTo, err)
		}
		return err
	case meaning.Opaque:
		return s.statementFormat("called a stored function, which may have written to the job's tables,")
	}
	for _, effect := range meaning.Effects {
		if err := s.follow(ctx, effect); err != nil {
			return err
		}
	}
	return nil
}

// text returns a statement in UTF-8, or as it is if it holds binary strings.
func (s *stream) text(ctx context.Context, query binlog.Query) (string, error) {
	if charset.IsASCII(query.Text) || bytes.HasPrefix(query.Text, []byte("SAVEPOINT ")) || bytes.HasPrefix(query.Text, []byte("ROLLBACK TO ")) {
		return string(query.Text), nil // the server writes savepoints itself, in UTF-8
	}
	text := query.Text
	err := s.session.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) error {
		rows, err := conn.Query(ctx, fmt.Sprintf("SELECT CHARACTER_SET_NAME FROM information_schema.COLLATIONS WHERE ID = %d", query.Collation))
		if len(rows) == 0 { // MariaDB's collations for all Unicode encodings are not listed; clients use only UTF-8 of those
			return err
		}
		client, err := s.charsets.load(ctx, conn, rows[0][0])
		if err != nil {
			return err
		}
		if decoded, invalid := client.Decode(query.Text, new([]byte)); invalid == nil {
			text = decoded
		}
		return nil
	})
	return string(text), err
}

func (s *stream) statementFormat(did string) error {
	return fault.Stopf("have every session keep binlog_format=ROW, and "+fault.Recopy, "a session %s in statement format, at %s: the log lacks the rows", did, s.txn.start)
}

// follow is the one place that decides what a statement's effect on a table means for the job.
func (s *stream) follow(ctx context.Context, effect statement.Effect) error {
	name := s.fold(effect.Table)
	w := s.watched[name]
	switch {
	case effect.Kind == statement.Drop && name.Name == "" && name == s.fold(change.Name{Schema: s.session.source.schema}):
		return fault.Stopf(fault.Recopy, "the database %s was dropped, at %s", effect.Table.Schema, s.txn.start)
	case effect.Kind == statement.Write && w != nil:
		return s.statementFormat("wrote to " + w.name.String())
	case effect.Kind == statement.Write:
		return s.checkIndirectWrite(ctx, effect.Table)
	case w == nil || effect.Kind == statement.AddCascade && s.session.settings.logsCascades():
		return nil
	case effect.Kind == statement.Truncate && w.table != nil:
		return s.add(change.Change{Table: w.index, Op: change.Truncate})
	}
	if what := w.alteration(effect); what != "" {
		return fault.Stopf(fault.Recopy, "Baton cannot follow the DDL at %s: %s %s", s.txn.start, w.name, what)
	}
	return nil
}

// alteration says what DDL did to the table, or nothing if the job can go on.
func (w *watched) alteration(effect statement.Effect) string {
	switch {
	case effect.Kind == statement.AddCascade:
		return "got a cascading foreign key, whose effects are not logged"
	case effect.Kind == statement.Rename && w.table == nil:
		return "was renamed or replaced, and its changes cascade to the job's tables"
	case w.table == nil:
		return ""
	case effect.Kind == statement.Rename:
		return "was renamed or replaced"
	case effect.Kind == statement.Drop:
		return "was dropped"
	case effect.Kind == statement.ReplaceRows:
		return "lost or gained rows that the log does not show"
	case effect.Kind == statement.Redefine:
		return "had its columns, key or engine changed"
	case w.isKey(effect.Object):
		return "lost the index that is its key"
	case effect.Kind == statement.DropConstraint &&
		slices.ContainsFunc(w.table.References, func(r change.Reference) bool { return strings.EqualFold(r.Name, effect.Object) }):
		return "lost the cascading foreign key " + effect.Object
	default:
		return ""
	}
}

func (w *watched) isKey(name string) bool {
	return strings.EqualFold(name, "PRIMARY") || slices.ContainsFunc(w.table.Indexes, func(index change.Index) bool {
		return strings.EqualFold(index.Name, name) && index.Unique && len(w.table.Key) > 0 && slices.Equal(index.Columns, w.table.Key)
	})
}

// checkIndirectWrite stops at a statement-format write to a view, or to a table with a trigger, as
// far as the user can see them: either may have passed it on to the job's tables.
func (s *stream) checkIndirectWrite(ctx context.Context, target change.Name) error {
	var rows [][]string
	err := s.session.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) (err error) {
		rows, err = conn.Query(ctx, fmt.Sprintf(`SELECT 'the view' FROM information_schema.VIEWS WHERE TABLE_SCHEMA = %[1]s AND TABLE_NAME = %[2]s
			UNION ALL SELECT 'a trigger of' FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = %[1]s AND EVENT_OBJECT_TABLE = %[2]s`,
			mysqlconn.Literal(strings.ToValidUTF8(target.Schema, "?")), mysqlconn.Literal(strings.ToValidUTF8(target.Name, "?"))))
		return err
	})
	if len(rows) == 0 {
		return err
	}
	return s.statementFormat(fmt.Sprintf("may have written to the job's tables through %s %s", rows[0][0], target))
}
