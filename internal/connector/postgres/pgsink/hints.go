package pgsink

import (
	"context"
	"fmt"

	"github.com/baton-cdc/baton/internal/task"
)

// The first read of a new row marks it as committed. If that is left to the build of the key, a
// checkpoint has passed, so the server logs every page a second time, and does it in one process.
// Splits therefore read what they have loaded. Their pages interleave, so each announces its first
// page in an advisory lock, and after its commit reads from there to the first page still announced.
// A copy that is much smaller than max_wal_size seldom meets a checkpoint, so it leaves the reading to the build.
// This is only a saving: a page that is missed, or read twice, does no harm.

// load is a split's writing to a table whose key is yet to be built.
type load struct {
	table     *target
	firstPage int64
	small     bool
}

const pagesOfTable = `pg_relation_size($1::oid) / current_setting('block_size')::int`

// lockClass is not the table's own number, which applications commonly lock together with a row's.
func (t *target) lockClass() uint32 { return t.OID ^ 0xba70_0000 }

// noteLoad precedes the COPY of many rows.
func (w *writer) noteLoad(ctx context.Context, t *target) error {
	if w.id.Unit == task.Stream || w.load.table != nil || len(t.source.Key) == 0 || t.hasKey() {
		return nil
	}
	w.load.table = t
	err := w.conn.QueryRow(ctx, `SELECT page, $3::int8 BETWEEN 1 AND pg_size_bytes(current_setting('max_wal_size')) / 3
		FROM (SELECT coalesce(`+pagesOfTable+`, 0)) p(page), pg_try_advisory_xact_lock_shared($2::oid::int, page::oid::int)`,
		t.OID, t.lockClass(), t.source.CopyBytes).Scan(&w.load.firstPage, &w.load.small)
	return w.explain(err, t)
}

// readLoaded follows the commit, so it waits for no lock and a failure is not the split's. It only
// reports the end of ctx, after which its statement may still be running.
func (w *writer) readLoaded(ctx context.Context) error {
	t, first, small := w.load.table, w.load.firstPage, w.load.small
	w.load = load{}
	if t == nil || small {
		return nil
	}
	var end int64
	err := w.exec(ctx, "BEGIN", "LOCK TABLE "+t.only()+" IN ACCESS SHARE MODE NOWAIT")
	if err == nil {
		err = w.conn.QueryRow(ctx, `SELECT least(min(objid::int8), `+pagesOfTable+`) FROM pg_locks
			WHERE locktype = 'advisory' AND classid = $2 AND objsubid = 2
			  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, t.OID, t.lockClass()).Scan(&end)
	}
	if err == nil && first < end {
		_ = w.exec(ctx, fmt.Sprintf(`SELECT count(*) FROM %s WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)'`, t.only(), first, end))
	}
	_ = w.exec(ctx, "ROLLBACK")
	return ctx.Err()
}
