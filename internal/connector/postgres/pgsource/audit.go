package pgsource

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
)

// The catalog shows a table as it is now, which is somewhere ahead of the log's position. What
// only widens what the sink accepts is passed on at once, and so is what calls for a new copy. Any
// other change waits as a drift until the log has a row in the new layout, or has passed the moment
// at which the catalog was read. The methods here need the log's lock.

// longestLockWait bounds an audit's wait for a table, however long the job's timeout is.
const longestLockWait = time.Minute

// auditFor makes sure that the catalog has been read after transaction xid, for a table or, if
// that is -1, for a relation that may be a new partition.
func (l *log) auditFor(ctx context.Context, table int, xid uint32) error {
	if l.audited != nil && (l.audited.sees(xid) || table < 0 && !l.partitioned) {
		return nil
	}
	if err := l.awaitVisible(ctx, xid); err != nil {
		return err
	}
	if table >= 0 && l.audited != nil {
		// Whatever changed this table may have changed others, and they are revised together.
		if unchanged, err := l.unchanged(ctx, table); err != nil || unchanged {
			return err
		}
	}
	return l.audit(ctx)
}

// unchanged reports whether one table is as the last audit found it, which is quicker than an audit of many.
func (l *log) unchanged(ctx context.Context, table int) (same bool, err error) {
	before := l.shapes[table]
	err = inSnapshot(ctx, l.conn, func() error {
		now, err := readCatalog(ctx, l.conn, []uint32{before.OID}, l.publication(l.id.Job))
		if err != nil {
			return err
		}
		r := now.relations[before.OID]
		same = r != nil && before.sameVersion(now.shapeOf(r))
		return nil
	})
	return same, err
}

// audit reads the catalog, and judges every table.
func (l *log) audit(ctx context.Context) error {
	oids, tables := l.oids(), len(l.shapes)
	if !l.beside() { // the rest of the publication is the stream's concern
		err := retryRaces(ctx, l.conn, func() error {
			published, err := l.ownTables(ctx, l.conn, l.id.Job, true)
			oids, tables = append(l.oids(), published...), max(len(l.shapes), len(published))
			return err
		})
		if err != nil {
			return err
		}
	}
	l.pause = source.CatalogPause(tables)
	var urgent []*drift
	err := l.review(ctx, l.conn, l.id.Job, oids, func(now *catalog) (err error) {
		urgent, err = l.judgeAll(ctx, now)
		return err
	})
	if err != nil {
		return err
	}
	if len(urgent) > 0 {
		return l.reshape(urgent...)
	}
	l.remember()
	return l.mark(ctx)
}

func (l *log) judgeAll(ctx context.Context, now *catalog) (urgent []*drift, err error) {
	l.audited, l.partitioned = nil, false
	// Only a table that has changed is locked, to describe it or to check its contents. The other
	// tables may be waiting meanwhile, so it is copied again if a long migration holds that lock.
	patience := l.spec.TaskTimeout / 3
	if _, err := l.conn.Exec(ctx, lockTimeout(min(patience, longestLockWait))); err != nil {
		return nil, err
	}
	excluded, err := l.readExclusions(ctx, l.conn, now, l.oids())
	if err != nil {
		return nil, err
	}
	for i, shape := range l.shapes {
		if why := l.unfit(now, excluded, i); why != "" {
			urgent = append(urgent, doubt(i, why))
			continue
		}
		l.noteOIDColumns(now, i)
		found, err := l.judge(ctx, now, i)
		switch known := l.drifts[i]; {
		case pg.Code(err) == pg.LockNotAvailable:
			return nil, l.reshape(doubt(i, "it changed, and then stayed locked for too long to see how"))
		case err != nil:
			return nil, err
		case found == nil:
			delete(l.drifts, i)
		case found.urgent:
			urgent = append(urgent, found)
		default:
			l.drifts[i] = found
			l.unmarked = l.unmarked || known == nil || !reflect.DeepEqual(known.Revision, found.Revision)
		}
		if r := now.relations[shape.OID]; r != nil && r.Partitioned {
			l.partitioned = true
		}
	}
	if len(urgent) == 0 {
		l.audited = &now.snapshot
	}
	return urgent, nil
}

// mark finds a position by which all that an audit has newly found had happened.
func (l *log) mark(ctx context.Context) error {
	var altered []int
	for table, shape := range l.shapes {
		if shape.RecentlyAltered && l.alteredBy[table] == 0 {
			altered = append(altered, table)
		}
	}
	if !l.unmarked && len(altered) == 0 {
		return nil
	}
	end, err := markEnd(ctx, l.conn)
	if err != nil {
		return err
	}
	for _, table := range altered {
		l.alteredBy[table] = end
	}
	if l.unmarked {
		l.due.Store(uint64(end))
		l.unmarked = false
	}
	return nil
}

// RecentlyAltered implements source.Log. It takes the lock.
func (l *log) RecentlyAltered() (tables []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, shape := range l.shapes {
		if shape.RecentlyAltered || l.drifts[i] != nil || l.checking(i) {
			tables = append(tables, i)
		}
	}
	return tables
}

func (l *log) checking(table int) bool {
	for _, check := range l.checks {
		if check.table == table {
			return true
		}
	}
	return false
}

// notePassed takes note of the tables whose changes the sink has passed.
func (l *log) notePassed() {
	passed := false
	for table, at := range l.alteredBy {
		if uint64(at) <= l.confirmed.Load() {
			l.shapes[table].RecentlyAltered, l.shapes[table].Rekeyed = false, false
			delete(l.alteredBy, table)
			passed = true
		}
	}
	if passed {
		l.remember()
	}
}

// reshape gives the error that ends the reading of the log for these changes. The source state has a table's
// new columns under its OID, where no other table can find them if the revision is not made.
func (l *log) reshape(drifts ...*drift) error {
	next := &shape{Origin: l.shape.Origin, Timeline: l.shape.Timeline, Tables: maps.Clone(l.shape.Tables)}
	reshaped := new(source.Reshaped)
	for _, d := range drifts {
		reshaped.Revisions = append(reshaped.Revisions, d.Revision)
		if d.shape != nil {
			revised := *l.shapes[d.Table]
			revised.Columns, revised.Numbered, revised.Uniques = d.shape.Columns, d.shape.Numbered, d.shape.Uniques
			next.Tables[shapeKey(&d.Altered.After)] = &revised
		}
	}
	reshaped.SourceState = next.encode()
	return reshaped
}

// revise is reshape for a caller without the lock.
func (l *log) revise(d *drift) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reshape(d)
}

// driftsDue ends the reading if the log has passed every change that waits, and there is something to
// revise. It takes the lock.
func (l *log) driftsDue(position offsets.LSN) error {
	isDue := func() bool { return l.due.Load() != 0 && uint64(position) >= l.due.Load() }
	if !isDue() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !isDue() || l.unmarked {
		return nil
	}
	for oid, check := range l.checks {
		switch leaf, attached := l.shapes[check.table].Leaves[oid]; {
		case !attached:
		case check.passed():
			leaf.File, leaf.Toast = check.leaf.File, check.leaf.Toast
			l.shapes[check.table].Leaves[oid] = leaf
		default:
			l.drifts[check.table] = check.doubt()
		}
	}
	clear(l.checks)
	if len(l.drifts) > 0 {
		return l.reshape(slices.SortedFunc(maps.Values(l.drifts), func(a, b *drift) int { return a.Table - b.Table })...)
	}
	l.due.Store(0)
	l.audited = nil // a leaf may have got another file while it was being checked
	l.remember()
	return nil
}
