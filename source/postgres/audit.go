package postgres

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/baton-cdc/baton/internal/pg"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/source"
)

// The catalog shows a table as it is now, which is somewhere ahead of the log's position. What
// only widens what the sink accepts is passed on at once, and so is what calls for a new copy. Any
// other change waits as a drift until the log has a row in the new layout, or has passed the moment
// at which the catalog was read. The methods here need the log's lock.

func (l *log) auditAll(ctx context.Context) error {
	if l.beside() { // the rest of the publication is the stream's concern
		return l.audit(ctx, l.oids(), 0, len(l.tables))
	}
	published, err := l.ownTables(ctx, l.conn, l.id.Job, true)
	if err != nil {
		return err
	}
	return l.audit(ctx, append(published, l.oids()...), 0, len(l.tables))
}

func (l *log) auditTable(ctx context.Context, table int) error {
	return l.audit(ctx, []uint32{l.shapes[table].OID}, table, table+1)
}

// audit reads the catalog for oids, and judges the tables from first up to end.
func (l *log) audit(ctx context.Context, oids []uint32, first, end int) error {
	var drifted bool
	err := l.review(ctx, l.conn, l.id.Job, oids, func(now *catalog) (err error) {
		drifted, err = l.compare(ctx, now, first, end)
		return err
	})
	if drifted && !l.conn.IsClosed() {
		var due uint64
		err = cmp.Or(l.conn.QueryRow(ctx, `SELECT `+markEnd).Scan(&due), err)
		l.due.Store(due)
	}
	return err
}

// compare reports whether it found a drift that was not known.
func (l *log) compare(ctx context.Context, now *catalog, first, end int) (drifted bool, err error) {
	var urgent []*drift
	for i := first; i < end; i++ {
		found, atOnce, err := l.judge(ctx, now, i)
		switch known := l.drifts[i]; {
		case err != nil:
			return drifted, err
		case found == nil:
			delete(l.drifts, i)
		case atOnce:
			urgent = append(urgent, found)
		default:
			l.drifts[i], drifted = found, drifted || known == nil || !reflect.DeepEqual(known.Revision, found.Revision)
		}
	}
	if len(urgent) > 0 {
		return drifted, l.reshape(urgent...)
	}
	l.remember()
	return drifted, nil
}

// reshape gives the error that ends the reading of the log for these changes.
func (l *log) reshape(drifts ...*drift) error {
	next := &shape{Origin: l.shape.Origin, Timeline: l.shape.Timeline, Tables: maps.Clone(l.shape.Tables)}
	reshaped := new(source.Reshaped)
	for _, d := range drifts {
		reshaped.Revisions = append(reshaped.Revisions, d.Revision)
		if d.shape != nil {
			revised := *d.shape
			revised.Leaves = maps.Clone(revised.Leaves)
			for oid, leaf := range revised.Leaves {
				leaf.Written = leaf.Written || l.shapes[d.Table].Leaves[oid].Written
				revised.Leaves[oid] = leaf
			}
			next.Tables[pg.Qualified(d.Altered.After.Name)] = &revised
		}
	}
	reshaped.Memo = next.encode()
	return reshaped
}

// revise is reshape for a caller without the lock.
func (l *log) revise(d *drift) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reshape(d)
}

// driftsDue ends the reading if the log has passed every change that waits. It takes the lock.
func (l *log) driftsDue(position offsets.LSN) error {
	if due := l.due.Load(); due == 0 || uint64(position) < due {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.drifts) == 0 {
		l.due.Store(0)
	}
	if due := l.due.Load(); due == 0 || uint64(position) < due {
		return nil
	}
	return l.reshape(slices.SortedFunc(maps.Values(l.drifts), func(a, b *drift) int { return a.Table - b.Table })...)
}
