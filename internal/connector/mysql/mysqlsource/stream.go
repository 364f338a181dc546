package mysqlsource

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
)

// stream turns the events of a dump into changes and checkpoints.
type stream struct {
	session *session
	dump    *dump
	mariaDB bool
	events  bool // as in sink.Needs
	decoder
	to         source.Receiver
	wholeOld   map[int]bool // as in source.ReadOptions
	boundaries map[int]offsets.Position
	until      offsets.Position // as in source.ReadOptions
	reordered  bool             // a transaction past until came early, and was left out

	checkpoint offsets.Checkpoint // after the last transaction
	notes      sourceState        // the checkpoint's SourceState
	arrived    bool               // the dump has reached the checkpoint that it was opened for
	reread     offsets.Position   // how far it has come until then

	txn      transaction
	held     spool
	prepared []prepared // in the order of the log

	mu sync.Mutex           // guards writes to at, and reads from other goroutines
	at offsets.FilePosition // the end of the last event
}

func newStream(ctx context.Context, l *session, conn *mysqlconn.Conn, from offsets.Checkpoint, notes sourceState) (*stream, error) {
	s := &stream{session: l, mariaDB: conn.Version().MariaDB, events: l.source.needs.Events, checkpoint: from, notes: notes}
	s.reread = s.start()
	return s, s.watch(ctx, conn, l.tables, l.settings)
}

// start is the position from which the stream needs the log.
func (s *stream) start() offsets.Position {
	if s.notes.Reread.Position != nil {
		return s.notes.Reread.Position
	}
	return s.checkpoint.Position
}

// open starts the dump, and reads enough of it to know that the server has accepted the position.
func (s *stream) open(ctx context.Context) (err error) {
	// A landmark does not say how far MariaDB's other domains had come, so a transaction that is out
	// of order in one of them would pass for one that was read before.
	domains, _ := s.checkpoint.Position.(offsets.MariaDBPosition)
	if mark := s.notes.Landmark; !mark.IsZero() && s.notes.Reread.Position == nil && domains.Domains() <= 1 {
		if s.mariaDB {
			s.reread = offsets.MariaDBPosition{}
		}
		if s.dump, err = s.session.source.openDump(ctx, s.session.id, mark.At.Position); err != nil {
			return err
		}
		if s.dump.use(ctx, func() error { return s.findLandmark(ctx) }) == nil {
			return nil
		}
		// The file is gone, or this is another server's log: only the GTIDs count.
		s.dump.close()
		s.txn, s.reread = transaction{}, s.start()
	}
	if s.dump, err = s.session.source.openDump(ctx, s.session.id, s.start()); err != nil {
		return err
	}
	return s.dump.use(ctx, func() error { return s.step(ctx) })
}

func (s *stream) findLandmark(ctx context.Context) error {
	for range 3 { // the file's name, its format, and the transaction's first event
		event, err := s.dump.Next()
		if err != nil {
			return err
		}
		if event.EventType == replication.ROTATE_EVENT || event.EventType == replication.FORMAT_DESCRIPTION_EVENT || beginsTransaction(event) {
			if err := s.handle(ctx, event); err != nil {
				return err
			}
		}
	}
	if !s.txn.open || offsets.Encode(s.txn.alone()) != offsets.Encode(s.notes.Landmark.Transaction.Position) {
		return fmt.Errorf("%s is not at %s", s.notes.Landmark.Transaction, s.notes.Landmark.At)
	}
	return nil
}

func (s *stream) close() {
	if s.dump != nil {
		s.dump.close()
	}
	s.held.discard()
	for i := range s.prepared {
		s.prepared[i].changes.discard()
	}
}

// run returns only with an error.
func (s *stream) run(ctx context.Context, options source.ReadOptions, to source.Receiver) (err error) {
	s.to, s.checkpoint.ReplayUntil, s.until = s.forFeed(ctx, options, to), options.ReplayUntil, options.Until
	s.wholeOld, s.boundaries = options.WholeOld, map[int]offsets.Position{}
	for table, boundary := range options.Boundaries {
		if s.boundaries[table], err = offsets.Decode(string(boundary)); err != nil {
			return fault.Stopf(fault.ResyncTable(fault.Source, s.session.tables[table].Name), "the record of the copy of %s is damaged: %w", s.session.tables[table].Name, err)
		}
	}
	s.dump.heard = func() { to.Heard(!s.arrived) }
	s.dump.heard()
	return s.dump.use(ctx, func() error {
		for {
			if err := s.step(ctx); err != nil {
				return err
			}
		}
	})
}

func (s *stream) step(ctx context.Context) error {
	event, err := s.dump.Next()
	if err != nil {
		return err
	}
	err = s.handle(ctx, event)
	if errors.Is(err, binlog.ErrMalformed) && !fault.NeedsPerson(err) {
		return fmt.Errorf("%s before %s: %w", event.EventType, s.at, err)
	}
	return err
}

func (s *stream) handle(ctx context.Context, event binlog.Event) (err error) {
	defer binlog.Recover(&err)
	if err := s.move(event); err != nil {
		return err
	}
	switch {
	case event.Op() != 0:
		return s.rows(event)
	case beginsTransaction(event):
		return s.begin(event)
	}
	switch event.EventType {
	case replication.TABLE_MAP_EVENT:
		if s.txn.skipsRows() {
			return nil
		}
		return s.mapTable(s.dump.Reader, event, s.mariaDB)
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT, replication.EXECUTE_LOAD_QUERY_EVENT:
		return s.query(ctx, event)
	case replication.XID_EVENT:
		return s.commit()
	case replication.XA_PREPARE_LOG_EVENT:
		return s.prepareXA(event)
	default:
		return s.other(event)
	}
}

// other takes the events that carry no changes.
func (s *stream) other(event binlog.Event) error {
	switch event.EventType {
	case replication.PREVIOUS_GTIDS_EVENT:
		if err := s.checkNoGap(event); err != nil {
			return err
		}
	case replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2:
		s.dump.patient = false
	case replication.ROTATE_EVENT, replication.FORMAT_DESCRIPTION_EVENT, replication.STOP_EVENT, replication.IGNORABLE_EVENT,
		replication.ROWS_QUERY_EVENT, replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
		replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.MARIADB_BINLOG_CHECKPOINT_EVENT,
		replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT,
		// These only accompany a statement, which is judged when it comes.
		replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
		replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT:
	case replication.INCIDENT_EVENT:
		if !s.txn.old {
			return fault.Stopf(fault.Resync, "the source reports at %s that changes are missing from its log", s.at)
		}
	default:
		if event.Flags&replication.LOG_EVENT_IGNORABLE_F == 0 {
			return fault.Stopf("upgrade Baton", "the log has an event of type %d at %s, which Baton does not know and which may hold changes", event.EventType, s.at)
		}
	}
	return s.idle()
}

// checkNoGap notices transactions that the server counts as executed but never logged, as after a restore.
func (s *stream) checkNoGap(event binlog.Event) error {
	if _, byGTID := s.checkpoint.Position.(offsets.GTIDSet); !byGTID || s.reordered {
		return nil
	}
	previous, err := event.PreviousGTIDs()
	if err != nil || s.checkpoint.Position.Covers(previous) {
		return err
	}
	return fault.Stopf(fault.Resync, "%s follows the transactions %s, but the log showed only %s", s.at.File, previous, s.checkpoint.Position)
}

// move keeps track of the place in the log's files.
func (s *stream) move(event binlog.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, byFile := s.checkpoint.Position.(offsets.FilePosition)
	switch {
	case event.EventType == replication.ROTATE_EVENT:
		next, err := event.Rotate()
		if err != nil {
			return err
		}
		s.at = next
	case event.LogPos == 0, byFile && event.EventType == replication.HEARTBEAT_EVENT:
	default:
		s.at.Offset += uint64(event.LogPos - uint32(s.at.Offset)) // LogPos wraps at 4 GiB
	}
	return nil
}

func (s *stream) progress() offsets.FilePosition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.at
}

func (s *stream) arrive() {
	if !s.arrived {
		s.arrived = true
		s.dump.heard()
	}
}

// idle moves a file position past events between transactions, and so into each new file.
func (s *stream) idle() error {
	position, byFile := s.checkpoint.Position.(offsets.FilePosition)
	if !byFile || s.txn.open || !s.at.Covers(position) {
		return nil
	}
	if s.arrive(); s.to == nil || s.at == position {
		return nil
	}
	s.checkpoint.Position, s.checkpoint.Time = s.at, time.Time{}
	return s.to.Commit(s.checkpoint)
}
