package pgsource

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/offsets"
)

// The walsender makes a system call for every message, which for a backlog of tiny transactions
// costs more than decoding them. The SQL decoding function sends the same messages in full packets,
// but only after it has decoded them all, so it pays only while the sink has time to spare.
const (
	// probeWindow is how long the walsender is watched before a verdict.
	probeWindow = 100 * time.Millisecond
	// leastBulk and mostBulk bound the log that one call decodes, and so what it spools at the source.
	leastBulk, mostBulk = 16 << 20, 256 << 20
	// tinyTransaction is the average number of rows up to which framing outweighs them.
	tinyTransaction = 2
	// bulkPatience bounds a call that meets a huge transaction, during which there is no sign of life.
	bulkPatience = 10 * time.Second
)

var errFasterInBulk = errors.New("the backlog is quicker to read in bulk")

// probe decides when to leave the walsender.
type probe struct {
	off                bool
	socket             *pg.Pacer
	since              time.Time
	transactions, rows int
}

// favorsBulk is called between transactions.
func (p *probe) favorsBulk(backlog int64) bool {
	const checkEvery = 1024
	if p.transactions++; p.off || p.transactions%checkEvery != 0 {
		return false
	}
	window := time.Since(p.since)
	if window < probeWindow {
		return false
	}
	favors := backlog >= leastBulk && p.rows <= tinyTransaction*p.transactions && p.socket.Starved > window/2
	p.restart(p.socket)
	return favors
}

func (p *probe) restart(socket *pg.Pacer) {
	socket.Starved, p.socket, p.since, p.transactions, p.rows = 0, socket, time.Now(), 0, 0
}

// backlog is how much of the log is known to be left to read.
func (d *decoder) backlog() int64 {
	end := d.log.written.Load()
	if d.until != 0 {
		end = min(end, uint64(d.until))
	}
	return int64(end) - int64(d.position)
}

// readInBulk reads while the backlog is large. If the server will not, it leaves the rest to the walsender.
func (l *log) readInBulk(ctx context.Context, d *decoder) error {
	conn, err := l.server.Connect(ctx, l.id.Session())
	if err != nil {
		return err
	}
	defer conn.Close()
	// The slot is aligned after the last call too, or the walsender would decode all of it a second time.
	for {
		more, err := l.alignSlot(ctx, conn, d.position)
		if err != nil || d.backlog() < leastBulk {
			return err
		}
		if more {
			more, err = l.peek(ctx, conn, d)
		}
		if !more || err != nil {
			d.probe.off = true
			return err
		}
	}
}

// alignSlot moves the slot, where the function starts, to a position once the sink is durable there.
// It reports false if each call would have too much to read again, as behind an old transaction.
func (l *log) alignSlot(ctx context.Context, conn *pg.Conn, position offsets.LSN) (ok bool, err error) {
	for l.confirmed.Load() < uint64(position) {
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	var slot slotState
	if err = freeSlot(ctx, conn, l.slot(), l.id.Session()); err == nil {
		slot, err = readSlot(ctx, conn, l.slot())
	}
	if ok = err == nil && slot.Confirmed <= position && position-slot.Restart <= 2*mostBulk; ok {
		err = advanceSlot(ctx, conn, l.slot(), slot.Restart, position)
	}
	return ok && err == nil, l.server.Explain(err, "advancing slot %s", l.slot())
}

// advanceSlot confirms a position. The server skims the log for that, several times faster than it decodes it.
// One pass takes restart_lsn only to the first place that it can, and a second to the last.
func advanceSlot(ctx context.Context, conn *pg.Conn, name string, restart, to offsets.LSN) error {
	const advance = `SELECT pg_replication_slot_advance($1, $2::text::pg_lsn)`
	if _, err := conn.Exec(ctx, advance, name, to.String()); err != nil {
		return err
	}
	slot, err := readSlot(ctx, conn, name)
	if err == nil && slot.Restart > restart && slot.Restart+worthTrimming <= to {
		_, err = conn.Exec(ctx, advance, name, to.String())
	}
	return err
}

// nextStretch returns where a call is to end, which the server can decode up to. If that is the end of
// the log, the stretch ends with a place for the walsender to restart from.
func (l *log) nextStretch(ctx context.Context, conn *pg.Conn, d *decoder) (end offsets.LSN, err error) {
	if d.until == 0 && d.backlog() < mostBulk {
		err = logRunningTransactions(ctx, conn, l.id.Session())
	}
	if err == nil {
		const decodable = `CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END`
		err = conn.QueryRow(ctx, `SELECT (`+decodable+` - '0/0')::int8`).Scan(&end)
	}
	if d.until != 0 {
		end = min(end, d.until)
	}
	return min(end, d.position+mostBulk), l.server.Explain(err, "finding the end of the log")
}

// peek delivers the next stretch of the log without consuming it, and reports whether that got anywhere.
func (l *log) peek(ctx context.Context, conn *pg.Conn, d *decoder) (moved bool, err error) {
	from := d.position
	end, err := l.nextStretch(ctx, conn, d)
	if err != nil {
		return false, err
	}
	call, abandon := context.WithCancel(ctx)
	defer abandon()
	impatience := time.AfterFunc(min(bulkPatience, l.spec.TaskTimeout/4), abandon)
	result := conn.PgConn().ExecParams(call,
		`SELECT data, lsn FROM pg_logical_slot_peek_binary_changes($1, $2, NULL, 'proto_version', '1', 'publication_names', $3)`,
		[][]byte{[]byte(l.slot()), []byte(end.String()), []byte(pg.Ident(l.publication(l.id.Job)))},
		nil, nil, []int16{pgtype.BinaryFormatCode})
	more := result.NextRow()
	begun := impatience.Stop() && more
	if begun {
		// The call held the slot only while it decoded, so someone may have moved it just before.
		err = l.use("checking the slot", func() error { return checkSlot(ctx, l.conn, l.slot(), from) })
	}
	for more = begun && err == nil; more; more = err == nil && result.NextRow() {
		err = d.decode(ctx, offsets.LSN(binary.BigEndian.Uint64(result.Values()[1])), result.Values()[0])
	}
	if err != nil {
		abandon()
	}
	if _, failure := result.Close(); begun && err == nil {
		err = l.server.Explain(failure, "reading slot %s", l.slot())
	}
	if begun && err == nil && d.position < end {
		// The call has decoded every record that starts before its end, as if a keepalive had said so.
		err = d.keepalive(end)
	}
	return d.position > from, err
}
