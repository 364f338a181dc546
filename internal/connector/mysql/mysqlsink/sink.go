// Package mysqlsink writes to MySQL and MariaDB. Every table goes into the URL's database, beside a
// ledger that each transaction checks and updates.
package mysqlsink

import (
	"context"
	"fmt"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// Sink implements sink.Store.
type Sink struct{ spec *job.Spec }

// New returns the job's sink without connecting to it.
func New(spec *job.Spec) *Sink { return &Sink{spec: spec} }

// Needs implements sink.Store.
func (*Sink) Needs() sink.Needs {
	return sink.Needs{OneSchema: true, Cascades: true, MarksDeleted: true, FinishesShadows: true}
}

func (s *Sink) database() mysqlconn.Database { return mysqlconn.Database{URL: s.spec.To, Setup: setup} }

// These are in seconds. Without the PROCESS privilege, nothing else tells a wait for a row from work.
const tableLockWait, rowLockWait = 10, 20

// Zero and invalid dates are allowed because a MySQL source can hold them.
const (
	lenientMode = "NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,ALLOW_INVALID_DATES"
	strictMode  = "STRICT_ALL_TABLES," + lenientMode
)

// session is a connection on which no setting of the server or the account can change a result.
type session struct {
	*mysqlconn.Conn
	sink *Sink
	id   task.ID
}

func setup(version mysqlconn.Version) ([]string, error) {
	// That level takes no gap locks, so splits of one table do not block each other.
	return []string{settings(version), "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"}, nil
}

func settings(version mysqlconn.Version) string {
	statement := fmt.Sprintf(`SET SESSION lc_messages = 'en_US', sql_mode = '%s',
		sql_notes = 1, foreign_key_checks = 0, unique_checks = 1, sql_safe_updates = 0, sql_auto_is_null = 0,
		wait_timeout = 31536000, %s`, strictMode, lockWaits(tableLockWait, rowLockWait))
	if version.MariaDB {
		statement += ", in_predicate_conversion_threshold = 0"
	}
	return statement
}

func (s *Sink) connect(ctx context.Context, id task.ID) (*session, error) {
	conn, err := s.database().Connect(ctx, id)
	if err != nil {
		return nil, err
	}
	return &session{Conn: conn, sink: s, id: id}, nil
}

// Claim implements sink.Store.
func (s *Sink) Claim(ctx context.Context, id task.ID) (sink.TableWriter, ledger.Entry, error) {
	if id.Generation == 0 {
		return nil, ledger.Entry{}, task.ErrFenced
	}
	session, err := s.connect(ctx, id)
	if err != nil {
		return nil, ledger.Entry{}, err
	}
	entry, err := session.claim(ctx)
	if err != nil {
		session.Close()
		return nil, ledger.Entry{}, fmt.Errorf("claim the ledger in %s: %w", s.spec.To, err)
	}
	return newWriter(session), entry, nil
}

// Evict implements sink.Store.
func (s *Sink) Evict(ctx context.Context, id task.ID) error {
	return s.database().Evict(ctx, id)
}

// Drop implements sink.Store.
func (s *Sink) Drop(ctx context.Context, job uuid.UUID) error {
	// The first eviction frees the ledger's rows; the second ends whoever claimed one meanwhile.
	if err := s.database().EvictJob(ctx, job); err != nil {
		return err
	}
	session, err := s.connect(ctx, task.ID{Job: job})
	if mysqlconn.Code(err) == protocol.ER_BAD_DB_ERROR {
		return nil // the ledger went with its database
	} else if err != nil {
		return err
	}
	err = session.retire(ctx)
	session.Close()
	if err != nil {
		return fmt.Errorf("drop the job from the ledger in %s: %w", s.spec.To, err)
	}
	return s.database().EvictJob(ctx, job)
}
