package mysqlsource

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/offsets"
)

const (
	// holdBytes is how much of a transaction is held in memory. Servers log a rollback only in rare
	// cases, so beyond that a transaction flows on, unless it is XA or has set a savepoint.
	holdBytes = 2 << 20
	// preparedBytes is the most that each prepared transaction keeps in memory.
	preparedBytes = 16 << 10
	// landmarkBytes is the distance between landmarks, and so the most that a handoff reads again.
	landmarkBytes = 16 << 20
)

// transaction is the group of events that is being read.
type transaction struct {
	open    bool
	start   offsets.FilePosition
	gtid    offsets.GTID        // Number is 0 without one
	mariaDB offsets.MariaDBGTID // Sequence is 0 without one

	committed time.Time
	server    uint32
	described *change.Txn // nil until a change is delivered

	old      bool // the checkpoint covers it, or it is left for a later stream
	explicit bool // it has an end of its own, unlike a single statement
	xa       bool
	flowing  bool // some of its changes have been passed on
	// void marks an ALTER TABLE that is logged although it has not taken effect.
	void bool
}

// prepared is an XA transaction between its two phases.
type prepared struct {
	xid     string
	before  offsets.Position
	changes spool
}

func (t *transaction) skipsRows() bool { return t.old && !t.xa }

func (t *transaction) describe() *change.Txn {
	if t.described == nil {
		t.described = &change.Txn{Time: t.committed, At: t.start, Server: t.server}
		if t.gtid.Number != 0 || t.mariaDB.Sequence != 0 {
			t.described.ID = t.alone().String()
		}
	}
	return t.described
}

// in reports whether the transaction is up to a position, which may be nil.
func (t *transaction) in(position offsets.Position) bool {
	switch position := position.(type) {
	case offsets.GTIDSet:
		return position.Has(t.gtid)
	case offsets.MariaDBPosition:
		return position.Has(t.mariaDB)
	case offsets.FilePosition:
		return !t.start.Covers(position)
	default:
		return false
	}
}

// after moves a position past the transaction, which ends at end.
func (t *transaction) after(position offsets.Position, end offsets.FilePosition) offsets.Position {
	switch position := position.(type) {
	case offsets.GTIDSet:
		return position.With(t.gtid)
	case offsets.MariaDBPosition:
		return position.With(t.mariaDB)
	default:
		return end
	}
}

// alone is the position that has no GTID but the transaction's.
func (t *transaction) alone() offsets.Position {
	if t.mariaDB.Sequence != 0 {
		return offsets.MariaDBPosition{}.With(t.mariaDB)
	}
	return offsets.GTIDSet{}.With(t.gtid)
}

func beginsTransaction(event binlog.Event) bool {
	return event.EventType == replication.GTID_EVENT || event.EventType == replication.ANONYMOUS_GTID_EVENT ||
		event.EventType == replication.GTID_TAGGED_LOG_EVENT || event.EventType == replication.MARIADB_GTID_EVENT
}

func (s *stream) begin(event binlog.Event) (err error) {
	if s.txn.open {
		return fault.Stopf(fault.Resync, "the transaction at %s in the log has no end", s.txn.start)
	}
	if s.mariaDB != (event.EventType == replication.MARIADB_GTID_EVENT) {
		return fmt.Errorf("%w: it is of another kind of server", binlog.ErrMalformed)
	}
	s.dump.patient = false
	s.txn = transaction{open: true, committed: event.CommitTime(), server: event.ServerID, start: offsets.FilePosition{File: s.at.File, Offset: s.at.Offset - uint64(event.EventSize)}}
	clear(s.mapped)
	switch event.EventType {
	case replication.MARIADB_GTID_EVENT:
		const preparesXA = 64
		var begin replication.MariadbGTIDEvent
		err = begin.Decode(event.Body)
		s.txn.mariaDB = offsets.MariaDBGTID{Domain: begin.GTID.DomainID, Server: event.ServerID, Sequence: begin.GTID.SequenceNumber}
		s.txn.explicit, s.txn.xa = !begin.IsStandalone(), begin.Flags&preparesXA != 0
		s.txn.void = event.UnfinishedAlter()
	case replication.ANONYMOUS_GTID_EVENT:
		if _, byGTID := s.checkpoint.Position.(offsets.GTIDSet); byGTID {
			return fault.Stopf(fault.Resync, "the transaction at %s has no GTID: gtid_mode was turned off", s.txn.start)
		}
	default:
		s.txn.gtid, err = event.GTID()
	}
	if err != nil {
		return err
	}
	if s.txn.old = s.txn.in(s.checkpoint.Position); !s.txn.old {
		s.arrive()
		// A promoted replica may have logged independent transactions in another order.
		if s.until != nil && !s.checkpoint.Position.Covers(s.until) && !s.txn.in(s.until) {
			s.txn.old, s.reordered = true, true
		}
	} else if s.mariaDB && (!s.txn.in(s.session.from) || s.txn.in(s.reread)) { // the dump has passed its number
		return fault.Stopf(fault.Remedyf("turn gtid_strict_mode on, give each writing server its own gtid_domain_id, and %s", fault.Resync),
			"the transaction %s is out of order after %s", s.txn.mariaDB, s.checkpoint.Position)
	}
	return nil
}

// add takes the next change of the transaction.
func (s *stream) add(c change.Change) error {
	undecided := s.txn.xa || s.held.savepoint != 0
	if !undecided && (s.txn.flowing || len(s.held.tail)+len(c.Old)+len(c.New) > holdBytes) {
		s.txn.flowing = true
		if err := s.held.drain(s.deliver); err != nil {
			return err
		}
		return s.deliver(c)
	}
	s.held.add(c)
	return s.bound()
}

// bound keeps what is held from filling the memory.
func (s *stream) bound() error {
	if len(s.held.tail) <= 2*holdBytes {
		return nil
	}
	return s.held.spill()
}

// deliver passes on a change that the current transaction commits, unless the table's copy holds it.
func (s *stream) deliver(c change.Change) error {
	if len(s.boundaries) > 0 && s.txn.in(s.boundaries[c.Table]) {
		return nil
	}
	c.Txn = s.txn.describe()
	return s.to.Change(c)
}

func (s *stream) commit() error {
	if !s.txn.old {
		if err := s.held.drain(s.deliver); err != nil {
			return err
		}
	}
	return s.end()
}

// rollBack handles a transaction that was logged because it also did something that cannot be undone.
func (s *stream) rollBack() error {
	if s.txn.flowing {
		return fault.Stopf(fault.Remedyf("keep temporary and non-transactional tables out of large transactions, and %s", fault.Resync),
			"the large transaction at %s was logged although it rolled back", s.txn.start)
	}
	return s.end()
}

func (s *stream) prepareXA(event binlog.Event) error {
	xid, onePhase := event.XAPrepare()
	if onePhase {
		return s.commit()
	}
	if len(s.held.tail) > preparedBytes {
		if err := s.held.spill(); err != nil {
			return err
		}
	}
	p := prepared{xid: xid, before: s.checkpoint.Position, changes: s.held}
	if s.txn.old {
		p.before = s.start()
	}
	p.changes.tail = append([]byte(nil), s.held.tail...)
	s.prepared, s.held = append(s.prepared, p), spool{tail: s.held.tail}
	return s.end()
}

// errUnseenXA is for the commit of a transaction whose changes lie before the start of the reading.
var errUnseenXA = errors.New("was prepared before a copy began, so its rows are in neither the copy nor the stream")

// decideXA ends a prepared transaction. Its changes count as made here.
func (s *stream) decideXA(xid string, commit bool) error {
	i := slices.IndexFunc(s.prepared, func(p prepared) bool { return p.xid == xid })
	if i >= 0 {
		s.held.discard()
		s.held = s.prepared[i].changes
		s.prepared = slices.Delete(s.prepared, i, i+1)
	} else if commit && !s.txn.old && !s.txn.in(s.notes.EarlyXAEnd.Position) {
		return fault.Stopf(fault.Remedyf("grant XA_RECOVER_ADMIN to the user, so that a copy waits for such transactions, and %s", fault.Resync),
			"the XA transaction %s %w", xid, errUnseenXA)
	}
	if commit {
		return s.commit()
	}
	return s.end()
}

// end moves the checkpoint past the transaction, and drops what is still held of it.
func (s *stream) end() error {
	txn := s.txn
	s.txn = transaction{}
	s.held.discard()
	s.release()
	if txn.old {
		if s.reread = txn.after(s.reread, s.at); s.reread.Covers(s.checkpoint.Position) {
			s.arrive()
		}
		return nil
	}
	s.checkpoint.Position, s.checkpoint.Time = txn.after(s.checkpoint.Position, s.at), txn.committed
	if err := s.updateSourceState(&txn); err != nil {
		return err
	}
	return s.to.Commit(s.checkpoint)
}

func (s *stream) updateSourceState(last *transaction) (err error) {
	var oldest offsets.Stored
	if len(s.prepared) > 0 {
		oldest.Position = s.prepared[0].before
	}
	changed := offsets.Encode(oldest.Position) != offsets.Encode(s.notes.Reread.Position)
	s.notes.Reread = oldest
	if until := s.notes.Followed.Until.Position; until != nil && s.checkpoint.Position.Covers(until) {
		s.notes.Followed, changed = followed{}, true
	}

	_, byFile := s.checkpoint.Position.(offsets.FilePosition)
	mark, _ := s.notes.Landmark.At.Position.(offsets.FilePosition)
	if mark.File != last.start.File {
		mark.Offset = 0
	}
	if !byFile && !s.reordered && last.start.Offset >= mark.Offset+landmarkBytes && last.start.Offset <= math.MaxUint32 {
		s.notes.Landmark, changed = landmark{At: offsets.Stored{Position: last.start}, Transaction: offsets.Stored{Position: last.alone()}}, true
	} else if mark.Offset == 0 && !s.notes.Landmark.IsZero() { // the start of the new file is nearer
		s.notes.Landmark, changed = landmark{}, true
	}
	if changed {
		s.checkpoint.SourceState, err = s.notes.encode()
	}
	return err
}
