package pgsource

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/offsets"
)

const (
	// bulkPatience bounds the decoding of a stretch, which may meet a huge transaction and gives no sign of life.
	bulkPatience = 10 * time.Second
	// staleStretch is the age from which one is given up unread, since its query holds a snapshot at the source.
	staleStretch = 30 * time.Second
	// cancelPatience is how long the server gets to take a request to stop decoding.
	cancelPatience = 200 * time.Millisecond
)

var errNoBulk = errors.New("the source is better read through its walsender")

// stretch is a part of the log that the server decodes in one call. The call reads a temporary copy of
// the job's slot, so it needs neither the walsender to stop nor the sink to have got there.
type stretch struct {
	began   time.Time
	abandon context.CancelFunc
	slow    atomic.Bool // it has been read for slowDrain

	ready  chan struct{} // closed when the fields below may be used
	err    error         // why there is nothing to read, which is no fault: the walsender can do it
	conn   *pg.Conn
	memory reclaimer
	slot   string
	end    offsets.LSN
	result *pgconn.ResultReader
	more   bool // the result is at a row
}

// decodeAhead starts on the stretch after a position, with a copy of a slot that has not passed it.
func (d *decoder) decodeAhead(ctx context.Context, original string, from offsets.LSN) *stretch {
	ctx, abandon := context.WithCancel(ctx)
	s := &stretch{began: time.Now(), abandon: abandon, ready: make(chan struct{})}
	l, limit := d.log, from+mostBulk
	if d.until != 0 {
		limit = min(limit, d.until)
	}
	guard.NewGroup().Go(func() error {
		defer close(s.ready)
		impatience := time.AfterFunc(min(bulkPatience, l.spec.TaskTimeout/4), abandon)
		s.err = guard.Call(func() error { return s.decode(ctx, l, original, from, limit) })
		if !impatience.Stop() {
			s.err = errNoBulk
		}
		return nil
	})
	return s
}

func (s *stretch) decode(ctx context.Context, l *log, original string, from, limit offsets.LSN) (err error) {
	var socket pg.Pacer
	if s.conn, err = l.server.Connect(ctx, l.id.Session(), socket.Install, s.memory.install); err != nil {
		return err
	}
	// The call sends nothing until its end, so the server would not notice that it has been abandoned. On some systems it cannot look.
	if _, err := s.conn.Exec(ctx, `SET client_connection_check_interval = '1s'`); err != nil && pg.Code(err) == "" {
		return err
	}
	s.slot = fmt.Sprint(l.id.Session(), "_", s.conn.PID)
	if offsets.LSN(l.written.Load()) < limit {
		// This is the last stretch, so it should end with a place for the walsender to restart from.
		if err := logRunningTransactions(ctx, s.conn, s.slot); err != nil {
			return err
		}
	}
	// A copy does not wait for the standbys that the job's slot must stay behind.
	err = s.conn.QueryRow(ctx, `
		SELECT (CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END - '0/0')::int8,
		       pg_copy_logical_replication_slot($1::name, $2::name, true) IS NULL
		WHERE `+slotToSpare+` AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''`, original, s.slot).Scan(&s.end, nil)
	if err != nil {
		return err
	}
	s.end = min(s.end, limit)
	// This fails if the slot has been moved past the position.
	restart, err := advanceSlot(ctx, s.conn, s.slot, from)
	if err != nil {
		return err
	}
	if restart+2*mostBulk < from {
		return errNoBulk // an old transaction would make each call read too much again
	}
	socket.Start()
	s.result = s.conn.PgConn().ExecParams(ctx,
		`SELECT data, lsn FROM pg_logical_slot_peek_binary_changes($1, $2, NULL, 'proto_version', '1', 'publication_names', $3)`,
		[][]byte{[]byte(s.slot), []byte(s.end.String()), []byte(pg.Ident(l.publication(l.id.Job)))}, nil, nil, []int16{pgtype.BinaryFormatCode})
	if s.more = s.result.NextRow(); !s.more {
		_, err = s.result.Close()
		return err
	}
	// The reader may be blocked by the sink, and only a closed socket ends a query that is sending.
	context.AfterFunc(ctx, func() { _ = s.conn.PgConn().Conn().Close() })
	return nil
}

func (s *stretch) decoded() bool {
	select {
	case <-s.ready:
		return true
	default:
		return false
	}
}

// usable waits until the stretch is decoded, and reports whether that worked, and not too long ago.
func (s *stretch) usable() bool {
	<-s.ready
	return s.err == nil && time.Since(s.began) < staleStretch
}

// close ends the session, and with it the slot.
func (s *stretch) close() {
	if !s.decoded() {
		s.abandon()
		<-s.ready
	}
	defer s.abandon()
	if s.conn == nil {
		return
	}
	if s.conn.IsClosed() {
		// The driver is asking the server to cancel, which would otherwise decode on to the end.
		select {
		case <-s.conn.PgConn().CleanupDone():
		case <-time.After(cancelPatience):
		}
	}
	s.conn.Close()
}
