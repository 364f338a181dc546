package pgsource

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
)

var errUnknownMessage = fault.Stopf("upgrade Baton, or report this with the server's version", "the source sent a replication message that Baton does not understand")

// decoder turns pgoutput's messages into changes.
type decoder struct {
	log          *log
	to           source.Receiver
	completeRows bool
	events       bool               // as in sink.Needs
	layouts      map[uint32]*layout // by relation; nil for one outside the job
	boundaries   map[int]snapshot
	replayUntil  offsets.LSN
	until        offsets.LSN // zero if there is none

	// These two are as in source.ReadOptions.
	needsComplete func(change.Change) (bool, error)
	wholeOld      map[int]bool

	position offsets.LSN // every transaction up to here has been delivered
	searched offsets.LSN // how far the server has read while it is still behind the position
	probe    probe

	// The open transaction.
	open      bool
	txn       *change.Txn
	xid       uint32
	commitLSN offsets.LSN
	place     change.Place // of the message, if the sink needs events
	readAhead bool         // it was completed with values from a later time

	oids map[uint32]place // numbers in its rows that may be those of large objects

	old, new tuple
	types    *pgtype.Map
}

func newDecoder(l *log, options source.ReadOptions, to source.Receiver) (*decoder, error) {
	d := &decoder{log: l, to: to, completeRows: options.CompleteRows, layouts: map[uint32]*layout{}, boundaries: map[int]snapshot{}, position: l.start}
	d.events = l.needs.Events
	d.types, d.oids = pgtype.NewMap(), map[uint32]place{}
	d.replayUntil, _ = options.ReplayUntil.(offsets.LSN)
	d.needsComplete, d.wholeOld = options.NeedsComplete, options.WholeOld
	d.until, _ = options.Until.(offsets.LSN)
	for table, boundary := range options.Boundaries {
		var err error
		if d.boundaries[table], err = parseSnapshot(boundary); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// keepalive takes the server's word for how far it has read. Between transactions, nothing before
// that is left to send.
func (d *decoder) keepalive(read offsets.LSN) error {
	switch {
	case read < d.position && !d.open:
		if read != d.searched {
			d.searched = read
			d.to.Heard(true)
		}
		return nil
	case d.open:
		d.to.Heard(false)
		return nil
	default:
		return d.advance(read, time.Time{})
	}
}

func (d *decoder) advance(to offsets.LSN, committed time.Time) error {
	d.position = to
	at := offsets.Checkpoint{Position: to, SourceState: *d.log.sourceState.Load(), Time: committed}
	if to < d.replayUntil {
		at.ReplayUntil = d.replayUntil
	}
	if err := d.to.Commit(at); err != nil {
		return err
	}
	return d.log.driftsDue(to)
}

func (d *decoder) decode(ctx context.Context, at offsets.LSN, message []byte) error {
	const beginBytes, commitBytes, rowBytes = 21, 26, 6
	if d.events {
		d.place.Offset = uint64(at)
	}
	switch kind := pglogrepl.MessageType(message[0]); {
	case kind == pglogrepl.MessageTypeBegin && len(message) >= beginBytes:
		d.open, d.commitLSN, d.xid = true, offsets.LSN(binary.BigEndian.Uint64(message[1:])), binary.BigEndian.Uint32(message[17:])
		committed := time.UnixMicro(postgresEpoch + int64(binary.BigEndian.Uint64(message[9:])))
		d.txn = &change.Txn{ID: strconv.FormatUint(uint64(d.xid), 10), Time: committed, At: d.commitLSN}
		if d.position < d.until && d.until <= d.commitLSN {
			return d.advance(d.until, time.Time{})
		}
		return nil
	case kind == pglogrepl.MessageTypeCommit && len(message) >= commitBytes:
		return d.commit(ctx, offsets.LSN(binary.BigEndian.Uint64(message[10:])), time.UnixMicro(postgresEpoch+int64(binary.BigEndian.Uint64(message[18:]))))
	case (kind == pglogrepl.MessageTypeInsert || kind == pglogrepl.MessageTypeUpdate || kind == pglogrepl.MessageTypeDelete) && len(message) >= rowBytes:
		d.log.lastRow.Store(uint64(d.commitLSN))
		return d.row(ctx, kind, binary.BigEndian.Uint32(message[1:]), message[5:])
	case kind == pglogrepl.MessageTypeOrigin, kind == pglogrepl.MessageTypeType:
		return nil
	case kind == pglogrepl.MessageTypeRelation:
		var m pglogrepl.RelationMessage
		if err := m.Decode(message[1:]); err != nil {
			return err
		}
		return d.relation(ctx, &m)
	case kind == pglogrepl.MessageTypeTruncate:
		var m pglogrepl.TruncateMessage
		if err := m.Decode(message[1:]); err != nil {
			return err
		}
		return d.truncate(m.RelationIDs)
	default:
		return fmt.Errorf("%w: %q", errUnknownMessage, message[0])
	}
}

func (d *decoder) commit(ctx context.Context, end offsets.LSN, at time.Time) error {
	if err := d.lookUpOIDs(ctx); err != nil {
		return err
	}
	if d.readAhead {
		head, err := d.log.head(ctx)
		if err != nil {
			return err
		}
		d.replayUntil = head
	}
	d.open, d.readAhead = false, false
	d.old.release()
	d.new.release()
	return d.advance(end, at)
}

func (d *decoder) replaying() bool { return d.commitLSN < d.replayUntil }

// copied reports whether the copy of a table already holds the open transaction.
func (d *decoder) copied(table int) bool {
	if !d.replaying() {
		return false
	}
	boundary, exact := d.boundaries[table]
	return exact && boundary.sees(d.xid)
}

func (d *decoder) row(ctx context.Context, kind pglogrepl.MessageType, relation uint32, tuples []byte) (err error) {
	layout, known := d.layouts[relation]
	if !known {
		return fmt.Errorf("%w: a row of relation %d, which it has not described", errUnknownMessage, relation)
	}
	if layout == nil || d.copied(layout.table) {
		d.to.Heard(false)
		return nil
	}
	c := change.Change{Table: layout.table, Op: change.Insert, Txn: d.txn, Place: d.place}
	fullOld := tuples[0] == 'O'
	if fullOld || tuples[0] == 'K' {
		if tuples, err = d.old.read(tuples, layout, d.oldColumns(layout, fullOld)); err != nil {
			return err
		}
		c.Old = d.old.row
	}
	if kind == pglogrepl.MessageTypeDelete {
		c.Op = change.Delete
		layout.check.note(d.xid, c.Op, nil)
		return d.to.Change(c)
	}
	if _, err = d.new.read(tuples, layout, allColumns); err != nil {
		return err
	}
	if d.new.forbiddenNull >= 0 {
		return d.log.revise(allowNull(layout.table, &d.log.tables[layout.table], d.new.forbiddenNull))
	}
	if c.New = d.new.row; kind == pglogrepl.MessageTypeUpdate {
		c.Op = change.Update
	}
	if err := d.checkLabels(ctx, layout); err != nil {
		return err
	}
	if err := d.noteOIDs(ctx, layout, c.New); err != nil {
		return err
	}
	layout.check.note(d.xid, c.Op, c.New)
	if d.new.partial && c.Old != nil {
		if c.New, err = d.new.fill(&d.old, layout, fullOld); err != nil {
			return err
		}
	}
	if d.new.partial && !d.events {
		return d.partialUpdate(ctx, c)
	}
	return d.to.Change(c)
}

// oldColumns says how much of an old tuple the sink is given.
func (d *decoder) oldColumns(layout *layout, full bool) extent {
	switch whole := d.events || d.wholeOld[layout.table]; {
	case len(layout.key) == 0, whole && full:
		return allColumns
	case whole:
		return keyAndUnchanged
	default:
		return keyAndNulls
	}
}

// partialUpdate delivers an update that lacks unchanged values, and reads them from the table if
// the sink may not have them: over a copy, the row under a moved key may be missing or a later one.
func (d *decoder) partialUpdate(ctx context.Context, c change.Change) error {
	table := &d.log.tables[c.Table]
	key := table.AppendKey(nil, c.New)
	moved := c.Old != nil && !slices.Equal(key, table.AppendKey(nil, c.Old))
	_, exact := d.boundaries[c.Table]
	complete := d.completeRows
	if !complete && d.needsComplete != nil {
		var err error
		if complete, err = d.needsComplete(c); err != nil {
			return err
		}
	}
	if !complete && (!moved || exact || !d.replaying()) {
		return d.to.Change(c)
	}
	current, later, err := d.log.currentRow(ctx, c.Table, key, d.xid)
	if errors.Is(err, source.ErrChanged) {
		return d.log.revise(doubt(c.Table, "it changed before large values that the log omits could be read"))
	}
	if err != nil {
		return err
	}
	d.readAhead = d.readAhead || later && !complete
	if current != nil {
		c.New = change.Row(nil).AppendFilled(c.New, current)
		return d.to.Change(c)
	}
	// A later change deleted or moved the row, and will decide where it ends up.
	if moved {
		if err := d.to.Change(change.Change{Table: c.Table, Op: change.Delete, Old: c.Old, Txn: d.txn}); err != nil {
			return err
		}
	}
	return d.to.Change(change.Change{Table: c.Table, Op: change.Delete, Old: c.New, Txn: d.txn})
}

func (d *decoder) truncate(relations []uint32) error {
	var tables []int
	for _, relation := range relations {
		layout := d.layouts[relation]
		if layout == nil || d.copied(layout.table) {
			continue
		}
		layout.check.note(d.xid, change.Truncate, nil)
		if !slices.Contains(tables, layout.table) {
			tables = append(tables, layout.table)
		}
	}
	for _, table := range tables {
		if !d.log.emptiedBy(table, relations) {
			return d.log.revise(doubt(table, "some of its partitions were truncated, and others were not"))
		}
		if err := d.to.Change(change.Change{Table: table, Op: change.Truncate, Txn: d.txn, Place: d.place}); err != nil {
			return err
		}
	}
	return nil
}
