package postgres

import (
	"context"
	"fmt"
)

// The first read of a new row marks it as committed. If that is left to the build of the key, a
// checkpoint has passed, so the server logs every page a second time, and does it in one process.
// Splits therefore read what they have loaded. Their pages interleave, so each announces its first
// page in an advisory lock, and after its commit reads from there to the first page still announced.
// This is only a saving: a page that is missed, or read twice, does no harm.

// load is a split's writing to a table whose key is yet to be built.
type load struct {
	table     *target
	firstPage int64
}

const pagesOfTable = `pg_relation_size($1::oid) / current_setting('block_size')::int`

// noteLoad precedes the COPY of many rows.
func (w *writer) noteLoad(ctx context.Context, t *target) error {
	if w.load.table != nil || len(t.source.Key) == 0 || t.hasKey() {
		return nil
	}
	w.load.table = t
	return w.explain(w.conn.QueryRow(ctx, `SELECT page FROM (SELECT `+pagesOfTable+`) p(page),
		pg_try_advisory_xact_lock_shared($1::oid::int, page::oid::int)`, t.OID).Scan(&w.load.firstPage), t)
}

// readLoaded follows the commit.
func (w *writer) readLoaded(ctx context.Context) error {
	t, first := w.load.table, w.load.firstPage
	if w.load = (load{}); t == nil {
		return nil
	}
	var end int64
	err := w.conn.QueryRow(ctx, `SELECT least(min(objid::int8), `+pagesOfTable+`) FROM pg_locks WHERE locktype = 'advisory' AND classid = $1`, t.OID).Scan(&end)
	if err == nil && first < end {
		err = w.exec(ctx, fmt.Sprintf(`SELECT count(*) FROM %s WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)'`, t.only(), first, end))
	}
	return w.explain(err, t)
}
