package pgsink

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/scratch"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// A query finds a table by today's catalog, but sees rows by its own snapshot. So an old snapshot
// would see a part of a shadow that has taken a table's name, and nothing of a table that was
// rewritten. Rows that COPY FREEZE has written are visible to every snapshot.

// smallTable is the size up to which a table's rows are written a second time while the stream waits.
const smallTable = 64 << 20

// copyFrozen writes the result of a query into a table whose file the open transaction has made, and returns
// the number of rows. They pass through a temporary file, as the one session cannot send and take rows at
// once. The statements run between the two halves.
func (w *writer) copyFrozen(ctx context.Context, query, table string, between ...string) (int64, error) {
	file, err := scratch.File()
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	if _, err := w.conn.PgConn().CopyTo(ctx, file, "COPY "+query+" TO STDOUT"); err != nil {
		return 0, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	if err := w.exec(ctx, between...); err != nil {
		return 0, err
	}
	tag, err := w.conn.PgConn().CopyFrom(ctx, file, "COPY "+table+" FROM STDIN (FREEZE)")
	return tag.RowsAffected(), err
}

// freeze writes a table's rows again. Empty is the statement that removes them, up to the table's name.
func (w *writer) freeze(ctx context.Context, table, empty string) error {
	_, err := w.copyFrozen(ctx, table, table, empty+" ONLY "+table)
	return err
}

// leaf is a table, or one of its partitions, that holds rows.
type leaf struct {
	Name  string // in SQL
	Bound string // the condition that its rows meet
}

// rewritten lists the leaves that have other files than when the table was read from the catalog.
func (w *writer) rewritten(ctx context.Context, t *target) ([]leaf, error) {
	return pg.Collect[leaf](ctx, w.conn, `
		SELECT oid::regclass::text, coalesce(pg_get_partition_constraintdef(oid), 'true') FROM pg_class
		WHERE oid = ANY($1) AND relkind = 'r' AND relfilenode <> ALL($2) ORDER BY oid`, t.Tree, t.Files)
}

// refreeze follows a change in place, in its transaction.
func (w *writer) refreeze(ctx context.Context, t *target) error {
	leaves, err := w.rewritten(ctx, t)
	if err != nil || len(leaves) == 0 {
		return err
	}
	if err := w.requireSmall(ctx, t); err != nil {
		return err
	}
	for _, l := range leaves {
		if err := w.freeze(ctx, l.Name, "DELETE FROM"); err != nil {
			return err
		}
	}
	return w.exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE")
}

// size counts the bytes of a table's rows.
func (w *writer) size(ctx context.Context, t *target) (bytes int64, err error) {
	err = w.conn.QueryRow(ctx, `SELECT coalesce(sum(pg_table_size(oid)), 0)::int8 FROM unnest($1::oid[]) oid`, t.Tree).Scan(&bytes)
	return bytes, err
}

// fillFrozen loads a shadow's rows, a stretch of its pages at a time, into leaves that the open
// transaction has rewritten. Values is the list that selects the columns from the shadow.
func (w *writer) fillFrozen(ctx context.Context, shadow *target, leaves []leaf, columns, values string) error {
	var pages, bytes, missing int64
	err := w.conn.QueryRow(ctx, `SELECT `+pagesOfTable+`, pg_table_size($1::oid), count(*) FROM `+shadow.quoted(), shadow.OID).Scan(&pages, &bytes, &missing)
	if err != nil {
		return err
	}
	stretch := pages/(bytes/smallTable+1) + 1
	for first := int64(0); first < pages; first += stretch {
		for _, l := range leaves {
			query := fmt.Sprintf(`(SELECT * FROM (SELECT %s FROM %s WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)') s(%s) WHERE %s)`,
				values, shadow.quoted(), first, first+stretch, columns, l.Bound)
			loaded, err := w.copyFrozen(ctx, query, l.Name+" ("+columns+")")
			if err != nil {
				return err
			}
			missing -= loaded
		}
	}
	if missing != 0 {
		return errNoPartition
	}
	return nil
}

// snapshotHolders lists the transactions in the database, other than the job's own, that have a snapshot.
func (w *writer) snapshotHolders(ctx context.Context) ([]transaction, error) {
	return pg.Collect[transaction](ctx, w.conn, `SELECT `+transactionFields+`
		WHERE l.locktype = 'virtualxid' AND l.virtualxid = l.virtualtransaction AND a.backend_xmin IS NOT NULL
		  AND a.datname = current_database() AND a.usename IS NOT NULL AND NOT starts_with(a.application_name, $1)
		ORDER BY seconds DESC NULLS FIRST`, task.JobTag(w.id.Job))
}

// outlastSnapshots returns nil once every snapshot sees all of a finished shadow. A small one is
// frozen. A large one waits for the snapshots that were open when this was first called for it.
func (w *writer) outlastSnapshots(ctx context.Context, shadow *target) error {
	name := shadow.source.Name
	for deadline := time.Now().Add(sink.LockPatience); ; {
		open, err := w.snapshotHolders(ctx)
		if err != nil {
			return err
		}
		earlier, known := w.oldSnapshots[name]
		if known {
			open = slices.DeleteFunc(open, func(t transaction) bool {
				return !slices.ContainsFunc(earlier, func(old transaction) bool { return old.ID == t.ID })
			})
		}
		if w.oldSnapshots[name] = open; len(open) == 0 {
			return nil
		}
		size, err := w.size(ctx, shadow)
		if err != nil {
			return err
		}
		if size <= smallTable {
			if err = w.yielding(ctx, name, func() error { return w.freeze(ctx, shadow.quoted(), "TRUNCATE") }); err == nil {
				w.oldSnapshots[name] = nil
			}
			return err
		}
		if time.Now().After(deadline) || await.Sleep(ctx, sink.LockPatience/10) != nil {
			return &sink.Blocked{By: w.sightings.describe(&open[0]) + ", whose snapshot is older than the copy"}
		}
	}
}
