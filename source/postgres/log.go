package postgres

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/pg"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/source"
	"github.com/baton-cdc/baton/task"
)

// log implements source.Log. Besides the replication connection that Read opens, it has an ordinary
// one for the catalog.
type log struct {
	*Source
	id        task.ID
	tables    []change.Table
	start     offsets.LSN
	confirmed atomic.Uint64
	memo      atomic.Pointer[[]byte] // shape, encoded

	mu        sync.Mutex // guards all below
	conn      *pg.Conn
	shape     shape
	relations []*relation // by table, as last audited
	// The last audit of all tables saw every transaction up to auditedTo, and these exactly.
	auditedTo       offsets.LSN
	auditedSnapshot string
	visible         uint32 // the last transaction that was awaited
}

// Follow implements source.Source.
func (s *Source) Follow(ctx context.Context, id task.ID, tables []change.Table, from offsets.Checkpoint) (source.Log, error) {
	l := &log{Source: s, id: id, tables: tables, relations: make([]*relation, len(tables))}
	var isLSN bool
	if l.start, isLSN = from.Position.(offsets.LSN); !isLSN || json.Unmarshal(from.Memo, &l.shape) != nil || len(l.shape.Tables) != len(tables) {
		return nil, fault.Stopf(fault.Recopy, "the job's checkpoint in the sink's ledger is not that of a PostgreSQL source")
	}
	if l.shape.Types == nil {
		l.shape.Types = map[uint32][]string{}
	}
	l.confirmed.Store(uint64(l.start))
	l.memo.Store(&from.Memo)
	var err error
	if l.conn, err = s.server.Connect(ctx, id.Session()); err != nil {
		return nil, err
	}
	if err = l.use("taking over the slot", func() error { return l.takeOver(ctx) }); err == nil {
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

func (l *log) takeOver(ctx context.Context) error {
	origin, err := readOrigin(ctx, l.conn)
	if err != nil {
		return err
	}
	if origin != l.shape.Origin {
		return fault.Stopf("point `from` at the database that the job was reading, or "+fault.Recopy,
			"the source %s is a different database (%s) from the one that the job began with (%s)", l.spec.From, origin, l.shape.Origin)
	}
	if err := l.conn.Evict(ctx, l.id.Predecessors()); err != nil {
		return err
	}
	return checkSlot(ctx, l.conn, l.slot(), l.start)
}

func (l *log) Close() { l.conn.Close() }

func (l *log) Confirm(position offsets.Position) {
	if lsn, ok := position.(offsets.LSN); ok {
		l.confirmed.Store(uint64(lsn))
	}
}

func (l *log) Head(ctx context.Context) (offsets.Position, error) { return l.head(ctx) }

// head commits an empty message. That flushes the commits of sessions with synchronous_commit off,
// and gives a position that the walsender is sure to pass.
func (l *log) head(ctx context.Context) (head offsets.LSN, err error) {
	err = l.use("marking the end of the log", func() error {
		return l.conn.QueryRow(ctx, `SELECT (pg_logical_emit_message(true, 'baton', '') - '0/0')::int8`).Scan(&head)
	})
	return head, err
}

func (l *log) Audit(ctx context.Context) (backlog source.Backlog, err error) {
	err = l.use("checking the catalog", func() error {
		slot, err := readSlot(ctx, l.conn, l.slot())
		if err != nil {
			return err
		}
		backlog.LagBytes = uint64(slot.Written) - min(l.confirmed.Load(), uint64(slot.Written))
		backlog.RetainedBytes = uint64(slot.Written - min(slot.Restart, slot.Written))
		var snapshot string
		if err := l.conn.QueryRow(ctx, `SELECT pg_current_snapshot()::text`).Scan(&snapshot); err != nil {
			return err
		}
		if snapshot != l.auditedSnapshot {
			if err := l.audit(ctx, 0, len(l.tables)); err != nil {
				return err
			}
		}
		l.auditedTo, l.auditedSnapshot = slot.Written, snapshot
		return nil
	})
	return backlog, err
}

// audit compares the tables from first up to end with their fingerprints.
func (l *log) audit(ctx context.Context, first, end int) error {
	var oids []uint32
	for _, table := range l.shape.Tables[first:end] {
		oids = append(oids, table.OID)
	}
	var now *catalog
	err := pgx.BeginTxFunc(ctx, l.conn, oneSnapshot, func(pgx.Tx) (err error) {
		now, err = readCatalog(ctx, l.conn, oids, l.publication(l.id.Job))
		return err
	})
	if err == nil && l.ownsPublication() {
		err = now.unpublishEndangered(ctx, l.conn, l.publication(l.id.Job))
	}
	if err != nil {
		return err
	}
	if now.publication.Version != l.shape.Publication {
		return fault.Stopf(fault.Recopy, "publication %s was dropped or its options were changed, so changes may be missing", l.publication(l.id.Job))
	}
	for i := first; i < end; i++ {
		table := &l.shape.Tables[i]
		if err := table.follow(ctx, l.conn, &l.tables[i], now.relations[table.OID]); err != nil {
			return err
		}
		l.relations[i] = now.relations[table.OID]
	}
	if err := l.shape.followTypes(now); err != nil {
		return err
	}
	l.remember()
	return nil
}

// remember publishes the fingerprint, for the next checkpoint to carry.
func (l *log) remember() {
	if encoded := l.shape.encode(); string(encoded) != string(*l.memo.Load()) {
		l.memo.Store(&encoded)
	}
}

func (l *log) Counters(ctx context.Context) (counters []change.Counter, err error) {
	type lastValue struct {
		Table  int
		Column string
		Last   int64
	}
	err = l.use("reading sequences", func() error {
		oids := make([]uint32, len(l.tables))
		for i, table := range l.shape.Tables {
			oids[i] = table.OID
		}
		values, err := pg.Collect[lastValue](ctx, l.conn, `
			SELECT * FROM (
				SELECT place - 1, attname, CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') THEN pg_sequence_last_value(seqrelid) END AS last
				FROM unnest($1::oid[]) WITH ORDINALITY t(oid, place) JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0,
				LATERAL (`+pg.OwnedSequence+`) q) s
			WHERE last IS NOT NULL`, oids)
		for _, v := range values {
			if column := l.tables[v.Table].ColumnIndex(v.Column); column >= 0 {
				counters = append(counters, change.Counter{Table: v.Table, Column: column, Last: v.Last})
			}
		}
		return err
	})
	return counters, err
}
