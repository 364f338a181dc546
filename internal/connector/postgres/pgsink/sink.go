// Package pgsink writes to a PostgreSQL database, with the ledger in the same transaction as the rows.
package pgsink

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// Sink implements sink.Store.
type Sink struct {
	spec   *job.Spec
	server pg.Server
}

// New returns the job's sink without connecting to it.
func New(spec *job.Spec) *Sink {
	return &Sink{spec: spec, server: pg.Server{Side: "sink", URL: spec.To}}
}

// Needs implements sink.Store.
func (*Sink) Needs() sink.Needs {
	return sink.Needs{Cascades: true, MarksDeleted: true, BuildsInParallel: true}
}

// writerSettings makes commits durable, and keeps the user's triggers and foreign keys from firing
// if the role may. Use makes sure that there are none if it may not. Unless somebody has chosen a
// compression, it takes lz4: with large values, the built-in one is most of the sink's work.
const writerSettings = `DO $$ BEGIN
	IF current_setting('synchronous_commit') = 'off' THEN SET synchronous_commit = on; END IF;
	BEGIN SET session_replication_role = replica; EXCEPTION WHEN insufficient_privilege THEN END;
	PERFORM set_config(name, 'lz4', false) FROM pg_settings WHERE name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY(enumvals);
END $$`

// configureWriter reports whether triggers are switched off.
func configureWriter(ctx context.Context, conn *pg.Conn) (replica bool, err error) {
	results, err := conn.PgConn().Exec(ctx, writerSettings+`; SHOW session_replication_role`).ReadAll()
	return err == nil && string(results[1].Rows[0][0]) == "replica", err
}

// tablesPerCommit leaves room in the server's table of locks for the tables' indexes, and for other sessions.
const tablesPerCommit = `SELECT current_setting('max_locks_per_transaction')::int8 * current_setting('max_connections')::int8 / 8`

func (s *Sink) connect(ctx context.Context, id task.ID) (*writer, error) {
	conn, err := s.server.Connect(ctx, id.Session())
	if err != nil {
		return nil, err
	}
	w := &writer{
		Sink: s, id: id, conn: conn,
		prepared: map[string]preparation{}, blockers: map[change.Name]*transaction{}, oldSnapshots: map[change.Name][]transaction{},
	}
	w.sweep = &sweep{leader: w}
	if w.replica, err = configureWriter(ctx, conn); err == nil {
		err = conn.QueryRow(ctx, tablesPerCommit, pgx.QueryExecModeExec).Scan(&w.tablesPerCommit)
	}
	if err != nil {
		conn.Close()
		return nil, s.server.Explain(err, "setting up a session")
	}
	return w, nil
}

// Claim implements sink.Store.
func (s *Sink) Claim(ctx context.Context, id task.ID) (sink.TableWriter, ledger.Entry, error) {
	w, err := s.connect(ctx, id)
	if err != nil {
		return nil, ledger.Entry{}, err
	}
	entry, err := claim(ctx, w.conn, id)
	if err != nil {
		w.Close()
		return nil, ledger.Entry{}, s.server.Explain(err, "claiming the ledger")
	}
	return w, entry, nil
}

// Evict implements sink.Store.
func (s *Sink) Evict(ctx context.Context, id task.ID) error { return s.server.Evict(ctx, id) }

// Drop implements sink.Store.
func (s *Sink) Drop(ctx context.Context, job uuid.UUID) error {
	err := s.server.Do(ctx, pg.Janitor, "retiring the job in the ledger", func(conn *pg.Conn) error {
		if err := conn.EvictJob(ctx, job); err != nil {
			return err
		}
		return retire(ctx, conn, job)
	})
	const noSuchDatabase = "3D000"
	if pg.Code(err) == noSuchDatabase {
		return nil
	}
	return err
}
