package pgsource

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/offsets"
)

// The walsender makes a system call for every record that it reads and for every message that it sends,
// which for small rows costs twice as much as decoding them. The SQL decoding function sends the same
// messages in full packets, but only after it has decoded them all. So when a backlog waits for the
// source, a second session decodes a stretch of it while the walsender goes on, and then takes over.
const (
	// probeWindow is how long the walsender is watched before a verdict.
	probeWindow = 50 * time.Millisecond
	// leastBulk and mostBulk bound the log that one call decodes, and so what it spools at the source.
	leastBulk, mostBulk = 16 << 20, 512 << 20
	// smallMessage is the average size up to which system calls outweigh the messages.
	smallMessage = 2 << 10
	// tinyTransaction is the average number of messages, with its begin and commit, up to which the walsender
	// delivers too little to be worth the CPU that it takes from the decoding of a stretch.
	tinyTransaction = 4
	// A sink that takes longer than slowDrain for one stretch gains nothing, so the walsender does the rest.
	slowDrain = 15 * time.Second
)

var errFasterInBulk = errors.New("the backlog is quicker to read in bulk")

// probe decides when to leave the walsender.
type probe struct {
	off                           bool
	socket                        *pg.Pacer
	since                         time.Time
	transactions, messages, bytes int
	ahead                         *stretch // being decoded, or waiting to be read
}

// favorsBulk is called after each transaction. It also tells whether the transactions are tiny.
func (p *probe) favorsBulk(backlog int64) (favors, tiny bool) {
	const leastMessages = 1024
	p.transactions++
	if p.off || p.messages < leastMessages {
		return false, false
	}
	window := time.Since(p.since)
	if window < probeWindow {
		return false, false
	}
	favors = backlog >= leastBulk && p.bytes <= smallMessage*p.messages && p.socket.Starved > window/2
	tiny = p.messages <= tinyTransaction*p.transactions
	p.restart(p.socket)
	return favors, tiny
}

func (p *probe) restart(socket *pg.Pacer) {
	socket.Starved, p.socket, p.since = 0, socket, time.Now()
	p.transactions, p.messages, p.bytes = 0, 0, 0
}

// dropAhead ends the stretch that has not been read, if there is one.
func (p *probe) dropAhead() {
	if p.ahead != nil {
		p.ahead.close()
		p.ahead = nil
	}
}

// backlog is how much of the log is known to be left to read after a position.
func (d *decoder) backlog(after offsets.LSN) int64 {
	end := d.log.written.Load()
	if d.until != 0 {
		end = min(end, uint64(d.until))
	}
	return int64(end) - int64(after)
}

// considerBulk is called between the walsender's transactions. It returns errFasterInBulk once a stretch is ready to take over.
func (d *decoder) considerBulk(ctx context.Context) error {
	if d.probe.ahead == nil {
		favors, tiny := d.probe.favorsBulk(d.backlog(d.position))
		if !favors {
			return nil
		}
		d.probe.ahead = d.decodeAhead(ctx, d.log.slot(), d.position)
		if tiny {
			<-d.probe.ahead.ready
		}
	}
	switch ahead := d.probe.ahead; {
	case !ahead.decoded():
	case ahead.usable() && ahead.end >= d.position+leastBulk/2:
		return errFasterInBulk
	default:
		d.probe.off = !ahead.usable()
		d.probe.dropAhead()
	}
	return nil
}

// readInBulk reads stretches while the backlog is large, and the server decodes each while the one before
// is read. If it will not, the rest is left to the walsender.
func (l *log) readInBulk(ctx context.Context, d *decoder) error {
	for d.probe.ahead != nil {
		current := d.probe.ahead
		d.probe.ahead = nil
		err := d.drain(ctx, current)
		current.close()
		if err != nil {
			return err
		}
		if d.probe.off {
			d.probe.dropAhead()
		}
		// The walsender starts from the job's slot, and would decode again all that the slot has not passed.
		for d.probe.ahead == nil && offsets.LSN(l.confirmed.Load()) < d.position {
			if err := await.Sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
		if err := l.alignSlot(ctx); err != nil {
			return err
		}
	}
	return nil
}

// drain delivers what a stretch has past the decoder's position, and starts the next one. It ends between
// transactions, and switches the probe off if that is before the stretch's end.
func (d *decoder) drain(ctx context.Context, s *stretch) error {
	const beginBytes = 21
	if !s.usable() {
		d.probe.off = true
		return ctx.Err()
	}
	if d.backlog(s.end) >= leastBulk {
		d.probe.ahead = d.decodeAhead(ctx, s.slot, s.end)
	}
	slow := time.AfterFunc(slowDrain, func() { s.slow.Store(true) })
	defer slow.Stop()
	// The walsender has delivered the first transactions, with the descriptions of their tables.
	delivered := false
	for ; s.more; s.more = s.result.NextRow() {
		values := s.result.Values()
		message, at := values[0], offsets.LSN(binary.BigEndian.Uint64(values[1]))
		if pglogrepl.MessageType(message[0]) == pglogrepl.MessageTypeBegin && len(message) >= beginBytes {
			if s.slow.Load() {
				d.probe.off = true
				return nil
			}
			delivered = offsets.LSN(binary.BigEndian.Uint64(message[1:])) < d.position
		}
		if delivered {
			continue
		}
		if err := d.decode(ctx, at, message); err != nil {
			return err
		}
		s.memory.after(&values[0], d)
	}
	if _, err := s.result.Close(); err != nil {
		return fmt.Errorf("reading a backlog from slot %s of the source: %w", s.slot, err)
	}
	// The call has decoded every record that starts before its end, which is what a keepalive says.
	return d.keepalive(max(s.end, d.position))
}

// alignSlot moves the job's slot to the checkpoint, in place of a walsender. Behind an old transaction
// that would take long with no sign of life, so it is then left to the next walsender.
func (l *log) alignSlot(ctx context.Context) error {
	checkpoint := offsets.LSN(l.confirmed.Load())
	return l.server.Do(ctx, l.id.Session(), "advancing slot "+l.slot(), func(conn *pg.Conn) error {
		if err := freeSlot(ctx, conn, l.slot(), l.id.Session()); err != nil {
			return err
		}
		slot, err := readSlot(ctx, conn, l.slot())
		if err != nil || slot.Confirmed >= checkpoint || checkpoint-slot.Restart > 4*mostBulk {
			return err
		}
		_, err = advanceSlot(ctx, conn, l.slot(), checkpoint)
		return err
	})
}

// advanceSlot confirms a position, and returns the slot's new restart_lsn. The server skims the log for that, several
// times faster than it decodes it. One pass takes restart_lsn only to the first place that it can, and a second to the last.
func advanceSlot(ctx context.Context, conn *pg.Conn, name string, to offsets.LSN) (restart offsets.LSN, err error) {
	slot, err := readSlot(ctx, conn, name)
	for pass := 0; pass < 2 && err == nil; pass++ {
		before := slot.Restart
		if _, err = conn.Exec(ctx, `SELECT pg_replication_slot_advance($1, $2::text::pg_lsn)`, name, to.String()); err == nil {
			slot, err = readSlot(ctx, conn, name)
		}
		if slot.Restart == before || slot.Restart+worthTrimming > to {
			break
		}
	}
	return slot.Restart, err
}
