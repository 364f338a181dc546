package pgcutover

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/fault"
)

const thisDatabase = `(SELECT oid FROM pg_database WHERE datname = current_database())`

// writer is a transaction that may have written to a table. Its lock was taken before the table's trigger
// ran, and is held until its commit is in the log. Every role may see locks, unlike what sessions do.
type writer struct {
	Transaction string
	PID         int32 // zero for a prepared transaction
	Table       string
}

func (w writer) prepared() bool { return w.PID == 0 }

func (w writer) String() string {
	if w.prepared() {
		return "a prepared transaction that has written to " + w.Table
	}
	return fmt.Sprintf("the transaction of process %d, which has written to %s", w.PID, w.Table)
}

// writers lists those of some tables, and those of large objects if the whole database counts.
func (b *blocker) writers(ctx context.Context, tables []uint32, whole bool) ([]writer, error) {
	return pg.Collect[writer](ctx, b.conn, `
		SELECT virtualtransaction, coalesce(pid, 0), min(relation)::regclass::text FROM pg_locks
		WHERE locktype = 'relation' AND database = `+thisDatabase+` AND granted
		  AND mode IN ('RowExclusiveLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
		  AND (relation = ANY($1) OR $2 AND relation = 'pg_largeobject'::regclass)
		GROUP BY 1, 2`, tables, whole)
}

// awaitWriters returns those of the open writers that have not ended by the time that patience has.
// Any prepared transaction counts as one of them, since preparing one can give it another name.
func (b *blocker) awaitWriters(ctx context.Context, open []writer, tables []uint32, whole bool, patience time.Duration) ([]writer, error) {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; len(open) > 0 && time.Now().Before(deadline); pause = min(2*pause, 50*time.Millisecond) {
		time.Sleep(pause)
		now, err := b.writers(ctx, tables, whole)
		if err != nil {
			return open, err
		}
		open = slices.DeleteFunc(now, func(w writer) bool {
			return !w.prepared() && !slices.ContainsFunc(open, func(was writer) bool { return was.Transaction == w.Transaction })
		})
	}
	return open, nil
}

// endWriters returns when the transactions that may have passed the triggers have ended. After a grace, it
// ends their sessions. Those that it may not end, and prepared ones, it waits for as long as ctx lasts.
func (b *blocker) endWriters(ctx context.Context, tables []uint32, whole bool) error {
	open, err := b.writers(ctx, tables, whole)
	if err == nil {
		open, err = b.awaitWriters(ctx, open, tables, whole, cutover.Grace)
	}
	if err == nil && whole {
		err = b.endSessions(ctx)
	}
	for err == nil && len(open) > 0 {
		var pids []int32
		for _, w := range open {
			pids = append(pids, w.PID)
		}
		if _, err = b.conn.Exec(ctx, `SELECT pg_terminate_backend(pid)`+mayBeEnded+` AND pid = ANY($1)`, pids); err == nil {
			open, err = b.awaitWriters(ctx, open, tables, whole, cutover.Grace)
		}
	}
	if err != nil && len(open) > 0 {
		return fmt.Errorf("waiting for %s: %w", open[0], err)
	}
	return err
}

// mayBeEnded selects the application's sessions in this database that the role may end.
const mayBeEnded = ` FROM pg_stat_activity JOIN pg_roles target ON target.oid = usesysid, pg_roles self
	WHERE self.rolname = current_user AND datid = ` + thisDatabase + ` AND application_name !~ ` + ownSession + `
	  AND pid NOT IN (SELECT pid FROM pg_stat_replication)
	  AND (self.rolsuper OR NOT target.rolsuper AND (pg_has_role('pg_signal_backend', 'USAGE') OR pg_has_role(usesysid, 'USAGE')))`

// endSessions ends the sessions that have read the database's settings before the call.
func (b *blocker) endSessions(ctx context.Context) error {
	// A session that is starting holds this lock, and may have read the settings before it is listed.
	const starting = `SELECT virtualtransaction FROM pg_locks
		WHERE locktype = 'object' AND classid = 'pg_database'::regclass AND objid = ` + thisDatabase + ` AND mode = 'RowExclusiveLock'`
	var begun []string
	if err := b.conn.QueryRow(ctx, `SELECT ARRAY(`+starting+`)`).Scan(&begun); err != nil {
		return err
	}
	if err := b.conn.Await(ctx, `SELECT NOT EXISTS (`+starting+` AND virtualtransaction = ANY($1))`, begun); err != nil {
		return err
	}
	var ended []int32
	if err := b.conn.QueryRow(ctx, `SELECT ARRAY(SELECT pid FROM (SELECT pid, pg_terminate_backend(pid)`+mayBeEnded+`) ended)`).Scan(&ended); err != nil {
		return err
	}
	return b.conn.Await(ctx, `SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = ANY($1))`, ended)
}

func (b *blocker) LongTransactions(ctx context.Context, scope cutover.Scope, patience time.Duration) (findings fault.Findings, err error) {
	tables, err := b.tables(ctx, scope)
	var open []writer
	if err == nil {
		open, err = b.writers(ctx, oidsOf(tables), scope.Whole)
	}
	if err == nil {
		open, err = b.awaitWriters(ctx, open, oidsOf(tables), scope.Whole, patience)
	}
	if err != nil {
		return nil, b.server.Explain(err, "looking for long transactions")
	}
	for _, w := range open {
		fix := fmt.Sprintf("wait for it to end, or end it with SELECT pg_terminate_backend(%d)", w.PID)
		if w.prepared() {
			fix = "find it in pg_prepared_xacts, and have its application finish it with COMMIT PREPARED or ROLLBACK PREPARED"
		}
		findings.Problemf(fix, "the %s has a long transaction, open for over %v: %s", b.end, patience, w)
	}
	return findings, nil
}
