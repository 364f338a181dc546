package pgsink

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// ledgerFormat is the version of the two tables below.
const ledgerFormat = 1

// createLedger is one implicit transaction, so a client that freezes cannot keep its lock.
const createLedger = `DO $$ BEGIN
	IF to_regclass('_baton.ledger') IS NOT NULL THEN RETURN; END IF;
	PERFORM pg_advisory_xact_lock(hashtext('_baton.ledger'));
	IF to_regnamespace('_baton') IS NULL THEN CREATE SCHEMA IF NOT EXISTS _baton; END IF;
	CREATE TABLE IF NOT EXISTS _baton.ledger (
		job uuid, unit bigint, format int NOT NULL, generation bigint NOT NULL,
		position text NOT NULL DEFAULT '', state text, PRIMARY KEY (job, unit));
	CREATE TABLE IF NOT EXISTS _baton.tables (
		schema_name text, table_name text, job uuid NOT NULL, job_name text NOT NULL,
		made_by_baton boolean NOT NULL, PRIMARY KEY (schema_name, table_name));
END $$`

// claim raises the unit's generation. Its predecessors' sessions are ended before, because a frozen
// one may hold the entry's lock, and after, because one may have slipped in between.
func claim(ctx context.Context, conn *pg.Conn, id task.ID) (ledger.Entry, error) {
	for {
		if err := conn.Evict(ctx, id.Predecessors()); err != nil {
			return ledger.Entry{}, err
		}
		entry, err := tryClaim(ctx, conn, id)
		if code := pg.Code(err); code == pg.LockNotAvailable || code == pg.UniqueViolation {
			continue // the second is another job making the ledger at the same moment
		}
		if err != nil {
			return ledger.Entry{}, err
		}
		return entry, conn.Evict(ctx, id.Predecessors())
	}
}

func tryClaim(ctx context.Context, conn *pg.Conn, id task.ID) (ledger.Entry, error) {
	if _, err := conn.Exec(ctx, createLedger); err != nil {
		return ledger.Entry{}, err
	}
	var row ledgerRow
	var batch pgx.Batch
	batch.Queue(`SELECT set_config('lock_timeout', '100ms', true)`)
	if id.Unit == task.Stream {
		batch.Queue(`INSERT INTO _baton.ledger (job, unit, format, generation) VALUES ($1, 0, $2, 0) ON CONFLICT DO NOTHING`, id.Job, ledgerFormat)
	}
	claimed := true
	batch.Queue(`UPDATE _baton.ledger SET generation = $3 WHERE job = $1 AND unit = $2 AND generation < $3
		RETURNING unit, format, position, state`, id.Job, id.Unit, id.Generation).QueryRow(func(result pgx.Row) error {
		err := result.Scan(&row.Unit, &row.Format, &row.Position, &row.State)
		if claimed = !errors.Is(err, pgx.ErrNoRows); !claimed {
			return nil
		}
		return err
	})
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		return ledger.Entry{}, err
	}
	if !claimed {
		return ledger.Entry{}, task.ErrFenced
	}
	return row.entry()
}

type ledgerRow struct {
	Unit     task.Unit
	Format   int
	Position string
	State    []byte
}

func (r ledgerRow) entry() (ledger.Entry, error) {
	if r.Format > ledgerFormat {
		return ledger.Entry{}, fault.Stopf("upgrade this reader", "the sink's ledger has format %d, and this version of Baton reads up to %d", r.Format, ledgerFormat)
	}
	position, err := offsets.Decode(r.Position)
	if err != nil {
		return ledger.Entry{}, fault.Stopf(fault.StartOver, "the sink's ledger: %w", err)
	}
	return ledger.Entry{Unit: r.Unit, Position: position, State: r.State}, nil
}

func (w *writer) Splits(ctx context.Context) ([]ledger.Entry, error) {
	rows, err := pg.Collect[ledgerRow](ctx, w.conn, `SELECT unit, format, position, state FROM _baton.ledger WHERE job = $1 AND unit > 0 ORDER BY unit`, w.id.Job)
	entries := make([]ledger.Entry, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		entries[i], err = rows[i].entry()
	}
	return entries, w.server.Explain(err, "reading the ledger")
}

func (w *writer) Plan(ctx context.Context, entries []ledger.Entry) error {
	if err := w.evictSplits(ctx); err != nil {
		return w.server.Explain(err, "ending the splits that are no longer wanted")
	}
	return w.server.Explain(w.fenced(ctx, func() error { return w.storeEntries(ctx, entries) }), "storing the copy's plan")
}

// evictSplits ends the sessions of the splits in the ledger, since one that is writing has its entry locked.
func (w *writer) evictSplits(ctx context.Context) error {
	running, err := pg.Collect[task.ID](ctx, w.conn, `
		SELECT job, unit, generation FROM _baton.ledger WHERE job = $1 AND unit > 0
		AND $2 || '_' || unit || '_' || generation IN (SELECT application_name FROM pg_stat_activity)`, w.id.Job, task.JobTag(w.id.Job))
	for i := 0; i < len(running) && err == nil; i++ {
		err = w.conn.Evict(ctx, running[i])
	}
	return err
}

// storeEntries writes the stream's entry and replaces those of the splits, in the open transaction.
func (w *writer) storeEntries(ctx context.Context, entries []ledger.Entry) error {
	var batch pgx.Batch
	batch.Queue(`DELETE FROM _baton.ledger WHERE job = $1 AND unit > 0`, w.id.Job)
	for _, entry := range entries {
		batch.Queue(`INSERT INTO _baton.ledger (job, unit, format, generation, position, state) VALUES ($1, $2, $3, 0, $4, $5)
			ON CONFLICT (job, unit) DO UPDATE SET position = excluded.position, state = excluded.state`,
			w.id.Job, entry.Unit, ledgerFormat, offsets.Encode(entry.Position), entry.State)
	}
	return w.conn.SendBatch(ctx, &batch).Close()
}

// ownEntry is the condition that selects the task's entry, unless it has been fenced.
func (w *writer) ownEntry() string {
	return fmt.Sprintf("job = '%s' AND unit = %d AND generation = %d", w.id.Job, w.id.Unit, w.id.Generation)
}

// lockEntry makes a claim wait for the end of the transaction, so one check covers all of it.
func (w *writer) lockEntry() string {
	return "SELECT FROM _baton.ledger WHERE " + w.ownEntry() + " FOR UPDATE"
}

// fenced runs work in a transaction of its own, if the task still owns its unit.
func (w *writer) fenced(ctx context.Context, work func() error) error {
	return pgx.BeginFunc(ctx, w.conn, func(pgx.Tx) error {
		locked, err := w.conn.Exec(ctx, w.lockEntry())
		if err != nil {
			return err
		}
		if locked.RowsAffected() == 0 {
			return task.ErrFenced
		}
		return work()
	})
}

// retirement leaves of a job only an entry that no generation can claim.
func retirement(job uuid.UUID) string {
	return fmt.Sprintf(`DELETE FROM _baton.ledger WHERE job = '%[1]s'; `+
		`INSERT INTO _baton.ledger (job, unit, format, generation) VALUES ('%[1]s', 0, %[2]d, %[3]d); `+
		`DELETE FROM _baton.tables WHERE job = '%[1]s';`, job, ledgerFormat, math.MaxInt64)
}

func retire(ctx context.Context, conn *pg.Conn, job uuid.UUID) error {
	var exists bool
	if err := conn.QueryRow(ctx, `SELECT to_regclass('_baton.ledger') IS NOT NULL`).Scan(&exists); err != nil || !exists {
		return err
	}
	owners, err := readOwners(ctx, conn)
	for name, o := range owners {
		if err == nil && o.Job == job && isShadow(name) {
			err = (&writer{conn: conn}).discard(ctx, name)
		}
	}
	if err == nil {
		_, err = conn.Exec(ctx, retirement(job))
	}
	return err
}
