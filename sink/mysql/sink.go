// Package mysql writes to MySQL and MariaDB. Every table goes into the URL's database, beside a
// ledger that each transaction checks and updates.
package mysql

import (
	"context"
	"fmt"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/mysqlconn"
	"github.com/baton-cdc/baton/job"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/task"
)

// Sink implements sink.Sink.
type Sink struct {
	url job.URL
}

// New returns the sink at a URL. It does no I/O.
func New(url job.URL) *Sink { return &Sink{url: url} }

// Traits implements sink.Sink.
func (*Sink) Traits() sink.Traits { return sink.Traits{OneSchema: true, Cascades: true} }

func (s *Sink) config() (*mysqlconn.Config, error) {
	if s.url.Database() == "" {
		return nil, fault.Stopf("end the URL with /DATABASE", "the sink %s names no database", s.url)
	}
	return mysqlconn.Parse(s.url, "3306")
}

// rowLockWait is in seconds. Without the PROCESS privilege, nothing else tells a wait for a row from work.
const rowLockWait = 20

// session is a connection on which no setting of the server or the account can change a result.
type session struct {
	*mysqlconn.Conn
	config *mysqlconn.Config
	id     task.ID
}

func (s *Sink) connect(ctx context.Context, id task.ID) (*session, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	conn, err := config.Connect(ctx, id)
	if err != nil {
		return nil, err
	}
	flavored := "max_execution_time = 0, information_schema_stats_expiry = 0"
	if conn.Version().MariaDB {
		flavored = "max_statement_time = 0, in_predicate_conversion_threshold = 0"
	}
	err = conn.Run(ctx,
		// Zero and invalid dates are allowed because a MySQL source can hold them. A DDL statement
		// that waits for a lock makes the table's readers wait too, so it soon gives up.
		fmt.Sprintf(`SET NAMES utf8mb4, time_zone = '+00:00', lc_messages = 'en_US',
			sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,ALLOW_INVALID_DATES',
			sql_notes = 1, sql_quote_show_create = 1, foreign_key_checks = 0, unique_checks = 1, autocommit = 1, completion_type = 'NO_CHAIN',
			sql_safe_updates = 0, sql_big_selects = 1, sql_auto_is_null = 0, sql_select_limit = 18446744073709551615,
			wait_timeout = 31536000, lock_wait_timeout = 10, innodb_lock_wait_timeout = %d, %s`, rowLockWait, flavored),
		// It takes no gap locks, so splits of one table do not block each other.
		"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("set up a session on %s: %w", config, err)
	}
	return &session{Conn: conn, config: config, id: id}, nil
}

// Claim implements sink.Sink.
func (s *Sink) Claim(ctx context.Context, id task.ID) (sink.Writer, sink.Entry, error) {
	if id.Generation == 0 {
		return nil, sink.Entry{}, task.ErrFenced
	}
	session, err := s.connect(ctx, id)
	if err != nil {
		return nil, sink.Entry{}, err
	}
	entry, err := session.claim(ctx)
	if err != nil {
		session.Close()
		return nil, sink.Entry{}, fmt.Errorf("claim the ledger in %s: %w", s.url, err)
	}
	return &writer{session: session}, entry, nil
}

// Evict implements sink.Sink.
func (s *Sink) Evict(ctx context.Context, id task.ID) error {
	config, err := s.config()
	if err != nil {
		return err
	}
	return config.Evict(ctx, id)
}

// Drop implements sink.Sink.
func (s *Sink) Drop(ctx context.Context, job uuid.UUID) error {
	config, err := s.config()
	if err != nil {
		return err
	}
	// The first eviction frees the ledger's rows; the second ends whoever claimed one meanwhile.
	if err := config.EvictJob(ctx, job); err != nil {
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
		return fmt.Errorf("drop the job from the ledger in %s: %w", s.url, err)
	}
	return config.EvictJob(ctx, job)
}
