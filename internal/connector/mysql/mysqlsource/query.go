package mysqlsource

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/connector/mysql/charset"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/fault"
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
	if !s.txn.skipsRows() && !s.txn.void {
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
	mode := statement.Mode{ANSIQuotes: query.ANSIQuotes, NoBackslashEscapes: query.NoBackslashEscapes, MySQL: !s.mariaDB}
	meaning := statement.Read(text, string(query.Schema), mode)
	switch {
	case meaning.Savepoint != "":
		s.held.setSavepoint(meaning.Savepoint)
		return s.bound()
	case meaning.RollbackTo != "":
		if err = s.held.rollBackTo(meaning.RollbackTo); errors.Is(err, errNoSavepoint) {
			return fault.Stopf(fault.Resync, "the transaction at %s rolls back to %q: %w", s.txn.start, meaning.RollbackTo, err)
		}
		return err
	}
	if err := s.checkWrite(ctx, &meaning, query); err != nil {
		return err
	}
	switch {
	case query.Failed:
		return s.distrust(&meaning, "was named by a statement that failed half way")
	case query.Temporary:
		return s.distrust(&meaning, "was named by a statement that may have meant a temporary table")
	}
	for _, effect := range meaning.Effects {
		if w := s.watched[s.fold(effect.Table)]; effect.Kind == statement.Truncate && w != nil && w.table != nil {
			if err := s.add(change.Change{Table: w.index, Op: change.Truncate}); err != nil {
				return err
			}
		}
	}
	if !utf8.ValidString(text) { // it has binary strings, so its names and other strings are not decoded
		for i, effect := range meaning.Effects {
			if effect.Kind == statement.Edit {
				meaning.Effects[i].Kind = statement.Redefine
			}
		}
	}
	return s.followDDL(ctx, &meaning, query)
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

func (s *stream) statementFormat(did string, recopy fault.Remedy) error {
	return fault.Stopf(fault.Remedyf("have every session keep binlog_format=ROW, and %s", recopy), "a session %s in statement format, at %s: the log lacks the rows", did, s.txn.start)
}
