package pgsource

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// log implements source.Log. Besides the replication connection that Read opens, it has an ordinary
// one for the catalog.
type log struct {
	*Source
	id          task.ID
	tables      []change.Table
	start       offsets.LSN
	confirmed   atomic.Uint64
	approved    atomic.Uint64          // the confirmed position that the server may be told
	kept        atomic.Uint64          // where ReadOptions.Keep has been moved to
	lastRow     atomic.Uint64          // the commit of the last row that was decoded
	written     atomic.Uint64          // the end of the server's log at the last audit
	sourceState atomic.Pointer[[]byte] // shape, encoded

	approving sync.Mutex    // keeps approved from going back
	report    chan struct{} // asks for a status update now
	trimmed   offsets.LSN   // the checkpoint at the last Trim

	// due is the position by which every change in drifts and checks has happened, or zero if there is none.
	due atomic.Uint64

	mu         sync.Mutex // guards all below
	conn       *pg.Conn
	shape      *shape
	shapes     []*tableShape            // by table
	relations  []*relation              // by table, as last seen with the table's columns
	labels     []map[int16]*enumLabels  // by table, and then by column number
	oidColumns [][]int                  // by table: the columns that may refer to large objects
	drifts     map[int]*drift           // by table: changes that the catalog shows and the log has yet to reach
	checks     map[uint32]*contentCheck // by leaf
	// unmarked means that due has yet to be moved past the newest of those.
	unmarked bool
	// alteredBy has, for each recently altered table, a position by which its changes had happened.
	alteredBy map[int]offsets.LSN
	// audited is the snapshot of the last audit, or nil if another is needed in any case.
	audited      *snapshot
	lookedAt     time.Time     // when Audit last did more than measure the log
	pause        time.Duration // for which a routine one then does not
	rechecked    *snapshot     // when what preflight found was last checked again
	partitioned  bool          // that audit found a partitioned table
	objectSearch objectSearch
	visible      uint32 // the last transaction that was awaited
}

// Follow implements source.Source.
func (s *Source) Follow(ctx context.Context, id task.ID, tables []change.Table, from offsets.Checkpoint) (source.Log, error) {
	l := &log{
		Source: s, id: id, tables: tables, report: make(chan struct{}, 1),
		relations: make([]*relation, len(tables)), labels: make([]map[int16]*enumLabels, len(tables)), oidColumns: make([][]int, len(tables)),
		drifts: map[int]*drift{}, checks: map[uint32]*contentCheck{}, alteredBy: map[int]offsets.LSN{},
	}
	l.start, _ = from.Position.(offsets.LSN)
	stored, err := decodeShape(from.SourceState)
	if err != nil {
		return nil, err
	}
	l.shape = &shape{Origin: stored.Origin, Timeline: stored.Timeline, Tables: map[string]*tableShape{}}
	var damaged source.Reshaped
	for i := range tables {
		key := shapeKey(&tables[i])
		recorded := stored.Tables[key]
		if recorded == nil || len(recorded.Columns) != len(tables[i].Columns) {
			damaged.Revisions = append(damaged.Revisions, doubt(i, "the job's checkpoint has no record of it that fits").Revision)
			continue
		}
		l.shape.Tables[key] = recorded
		l.shapes = append(l.shapes, recorded)
	}
	if len(damaged.Revisions) > 0 {
		return nil, &damaged
	}
	l.confirmed.Store(uint64(l.start))
	l.sourceState.Store(&from.SourceState)
	if l.conn, err = s.server.Borrow(ctx, id.Session()); err != nil {
		return nil, err
	}
	copied, _ := from.ReplayUntil.(offsets.LSN)
	if err = l.use("taking over the slot", func() error { return l.takeOver(ctx, max(l.start, copied)) }); err == nil {
		_, err = l.Audit(ctx)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// use runs one step on the catalog connection.
func (l *log) use(step string, work func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.server.Explain(work(), "%s", step)
}

func (l *log) slot() string { return task.JobTag(l.id.Job) }

// beside is true of a task that leaves the job's slot to the stream, and reads a temporary copy of it.
func (l *log) beside() bool { return l.id.Unit != task.Stream }

func (l *log) slotToRead() string {
	if l.beside() {
		return l.id.Session()
	}
	return l.slot()
}

func (l *log) slotState(ctx context.Context, name string) (slot slotState, err error) {
	err = l.use("checking the slot", func() (err error) {
		slot, err = readSlot(ctx, l.conn, name)
		return err
	})
	return slot, err
}

func (l *log) takeOver(ctx context.Context, seen offsets.LSN) error {
	if err := l.checkHistory(ctx, seen); err != nil {
		return err
	}
	if err := l.conn.Evict(ctx, l.id.Predecessors()); err != nil {
		return err
	}
	if err := freeSlot(ctx, l.conn, l.slotToRead(), l.id.Session()); err != nil || l.beside() {
		return err
	}
	return checkSlot(ctx, l.conn, l.slot(), l.start)
}

func (l *log) Close() { l.conn.Release() }

func (l *log) Confirm(position offsets.Position) {
	if lsn, ok := position.(offsets.LSN); ok {
		l.confirmed.Store(uint64(lsn))
	}
}

func (l *log) Keep(position offsets.Position) {
	if lsn, ok := position.(offsets.LSN); ok {
		l.kept.Store(uint64(lsn))
	}
}

func (l *log) Head(ctx context.Context) (offsets.Position, error) { return l.head(ctx) }

func (l *log) head(ctx context.Context) (head offsets.LSN, err error) {
	err = l.use("marking the end of the log", func() (err error) {
		head, err = markEnd(ctx, l.conn)
		return err
	})
	return head, err
}

func (l *log) Audit(ctx context.Context) (backlog source.Backlog, err error) {
	err = l.use("checking the catalog", func() error {
		slot, err := readSlot(ctx, l.conn, l.slot())
		if err != nil {
			return err
		}
		l.written.Store(uint64(slot.Written))
		backlog.LagBytes = uint64(slot.Written) - min(l.confirmed.Load(), uint64(slot.Written))
		backlog.RetainedBytes = uint64(slot.Written - min(slot.Restart, slot.Written))
		now, err := readSnapshot(ctx, l.conn)
		if err != nil {
			return err
		}
		l.notePassed()
		if source.IsRoutine(ctx) && l.audited != nil && time.Since(l.lookedAt) < l.pause {
			backlog.Reshaping = l.reshaping()
			return nil
		}
		l.lookedAt = time.Now()
		if l.audited == nil || !l.audited.equal(now) {
			if err := l.audit(ctx); err != nil {
				return err
			}
		}
		if l.rechecked == nil || !l.rechecked.equal(now) {
			if err := l.recheck(ctx); err != nil {
				return err
			}
			l.rechecked = &now
		}
		backlog.Reshaping = l.reshaping()
		return l.searchForObjects(ctx)
	})
	return backlog, err
}

func (l *log) reshaping() bool { return len(l.drifts) > 0 || len(l.checks) > 0 }

func (l *log) Tables(ctx context.Context) (selected []change.Name, err error) {
	err = l.use("listing tables", func() error {
		all, err := pg.Collect[change.Name](ctx, l.conn, `SELECT n.nspname, c.relname`+l.userTables())
		selected, _ = l.spec.Select(all)
		return err
	})
	return selected, cmp.Or(err, job.CheckTableCount(len(selected)))
}

func (l *log) oids() []uint32 {
	oids := make([]uint32, len(l.shapes))
	for i, table := range l.shapes {
		oids[i] = table.OID
	}
	return oids
}

// remember publishes the fingerprint, for the next checkpoint to carry.
func (l *log) remember() {
	if encoded := l.shape.encode(); string(encoded) != string(*l.sourceState.Load()) {
		l.sourceState.Store(&encoded)
	}
}
