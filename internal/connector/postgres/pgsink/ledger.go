package pgsink

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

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
	var rows []ledger.Row
	var batch pgx.Batch
	batch.Queue(`SELECT set_config('lock_timeout', '100ms', true)`)
	if id.Unit == task.Stream {
		batch.Queue(`INSERT INTO _baton.ledger (job, unit, format, generation) VALUES ($1, 0, $2, 0) ON CONFLICT DO NOTHING`, id.Job, ledger.Format)
	}
	batch.Queue(`UPDATE _baton.ledger SET generation = $3 WHERE job = $1 AND unit = $2 AND generation < $3
		RETURNING unit, format, position, state`, id.Job, id.Unit, id.Generation).Query(func(result pgx.Rows) (err error) {
		rows, err = pgx.CollectRows(result, pgx.RowToStructByPos[ledger.Row])
		return err
	})
	definitions := map[ledger.Version][]byte{}
	batch.Queue(`SELECT $2 - unit, state FROM _baton.ledger WHERE job = $1 AND unit BETWEEN $3 AND $2`,
		id.Job, definitionRow(id.Unit, 0), definitionRow(id.Unit, math.MaxUint32)).Query(func(result pgx.Rows) error {
		var version ledger.Version
		var definition string
		_, err := pgx.ForEachRow(result, []any{&version, &definition}, func() error {
			definitions[version] = []byte(definition)
			return nil
		})
		return err
	})
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		return ledger.Entry{}, err
	}
	if len(rows) == 0 {
		return ledger.Entry{}, task.ErrFenced
	}
	entries, err := ledger.Entries(rows...)
	if err != nil {
		return ledger.Entry{}, err
	}
	entries[0].Definitions = definitions
	return entries[0], nil
}

// definitionRow is the negative number under which a definition is a row of _baton.ledger. A table of their
// own would belong to the first role that made it, and the roles of the sink's other jobs could not use it.
func definitionRow(unit task.Unit, version ledger.Version) int64 {
	return -1 - int64(unit)<<32 - int64(version)
}

// storeDefinitions adds the statements for an entry's definitions to a trip. They do nothing if the task is fenced.
func (w *writer) storeDefinitions(trip *trip, entry ledger.Entry) {
	owns := "EXISTS (SELECT FROM _baton.ledger WHERE " + w.ownEntry() + ")"
	for version, definition := range entry.Definitions {
		row := binary.BigEndian.AppendUint64(nil, uint64(definitionRow(entry.Unit, version)))
		if definition == nil {
			trip.add(step{sql: fmt.Sprintf("DELETE FROM _baton.ledger WHERE job = '%s' AND unit = $1 AND %s", w.id.Job, owns), params: [][]byte{row}})
			continue
		}
		trip.add(step{
			sql: fmt.Sprintf(`INSERT INTO _baton.ledger (job, unit, format, generation, state) SELECT '%s', $1::bigint, %d, 0, $2::text WHERE %s
				ON CONFLICT (job, unit) DO UPDATE SET state = excluded.state`, w.id.Job, ledger.Format, owns),
			params: [][]byte{row, definition},
		})
	}
}

func (w *writer) Splits(ctx context.Context) ([]ledger.Entry, error) {
	rows, err := pg.Collect[ledger.Row](ctx, w.conn, `SELECT unit, format, position, state FROM _baton.ledger WHERE job = $1 AND unit > 0 ORDER BY unit`, w.id.Job)
	if err != nil {
		return nil, w.server.Explain(err, "reading the ledger")
	}
	return ledger.Entries(rows...)
}

// Plan ends the old splits' sessions before, since one may hold its entry's lock, and after, since one may have
// begun in between.
func (w *writer) Plan(ctx context.Context, entries []ledger.Entry) error {
	var last task.Unit
	if err := w.conn.QueryRow(ctx, `SELECT greatest(max(unit), 0) FROM _baton.ledger WHERE job = $1`, w.id.Job).Scan(&last); err != nil {
		return w.server.Explain(err, "reading the ledger")
	}
	if err := w.evictSplits(ctx, last); err != nil {
		return err
	}
	if err := w.fenced(ctx, func() error { return w.storeEntries(ctx, entries) }); err != nil {
		return w.server.Explain(err, "storing the copy's plan")
	}
	return w.evictSplits(ctx, last)
}

// evictSplits ends the sessions of the job's splits up to the last, unless the task is fenced.
func (w *writer) evictSplits(ctx context.Context, last task.Unit) error {
	running, err := pg.Collect[task.ID](ctx, w.conn, `
		SELECT DISTINCT $1::uuid, part[1]::bigint, part[2]::bigint
		FROM pg_stat_get_activity(NULL), regexp_match(application_name, '^' || $2 || '_([1-9][0-9]*)_([0-9]+)$') part
		WHERE part[1]::numeric <= $3::bigint AND EXISTS (`+w.selectEntry()+`)`, w.id.Job, task.JobTag(w.id.Job), last)
	for i := 0; i < len(running) && err == nil; i++ {
		err = w.conn.Evict(ctx, running[i])
	}
	return w.server.Explain(err, "ending the splits that are no longer wanted")
}

// storeEntries writes the stream's entry and replaces those of the splits, in the open transaction.
func (w *writer) storeEntries(ctx context.Context, entries []ledger.Entry) error {
	var batch pgx.Batch
	batch.Queue(`DELETE FROM _baton.ledger WHERE job = $1 AND (unit > 0 OR unit <= $2)`, w.id.Job, definitionRow(1, 0))
	trip := w.newTrip(ctx)
	for _, entry := range entries {
		w.storeDefinitions(trip, entry)
		batch.Queue(`INSERT INTO _baton.ledger (job, unit, format, generation, position, state) VALUES ($1, $2, $3, 0, $4, $5)
			ON CONFLICT (job, unit) DO UPDATE SET position = excluded.position, state = coalesce(excluded.state, ledger.state)`,
			w.id.Job, entry.Unit, ledger.Format, offsets.Encode(entry.Position), entry.State)
	}
	if err := w.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	return trip.send()
}

// ownEntry is the condition that selects the task's entry, unless it has been fenced.
func (w *writer) ownEntry() string {
	return fmt.Sprintf("job = '%s' AND unit = %d AND generation = %d", w.id.Job, w.id.Unit, w.id.Generation)
}

func (w *writer) selectEntry() string { return "SELECT FROM _baton.ledger WHERE " + w.ownEntry() }

// fenced runs work in a transaction of its own, if the task still owns its unit. The entry's lock
// makes a claim wait for the end of the transaction, so one check covers all of it.
func (w *writer) fenced(ctx context.Context, work func() error) error {
	return pgx.BeginFunc(ctx, w.conn, func(pgx.Tx) error {
		locked, err := w.conn.Exec(ctx, w.selectEntry()+" FOR UPDATE")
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
		`DELETE FROM _baton.tables WHERE job = '%[1]s';`, job, ledger.Format, math.MaxInt64)
}

func retire(ctx context.Context, conn *pg.Conn, job uuid.UUID) error {
	var exists bool
	if err := conn.QueryRow(ctx, `SELECT to_regclass('_baton.ledger') IS NOT NULL`).Scan(&exists); err != nil || !exists {
		return err
	}
	owners, err := readOwners(ctx, conn)
	for _, name := range owners.Tables(job) {
		if err == nil && isShadow(name) {
			err = (&writer{id: task.ID{Job: job}, conn: conn}).discard(ctx, name)
		}
	}
	if err == nil {
		_, err = conn.Exec(ctx, retirement(job))
	}
	return err
}
