package pgsource

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
)

const (
	// statusInterval is how often the server is told the checkpoint and asked for a sign of life.
	statusInterval = 400 * time.Millisecond
	// xLogDataHeader is the length of the type, two positions and a time that precede a pgoutput message.
	xLogDataHeader = 25
	// postgresEpoch is the start of the year 2000, in microseconds of Unix time.
	postgresEpoch = 946_684_800_000_000
)

func (l *log) Read(ctx context.Context, options source.ReadOptions, to source.Receiver) error {
	d, err := newDecoder(l, options, to)
	if err != nil {
		return err
	}
	d.to = source.SkipCopied(d.to, l.tables, options, splitJudge{ctx: ctx, decoder: d, snapshots: map[string]snapshot{}})
	// Reading in bulk moves the job's slot along, so it is not for a slot that other tables hold back, or for a task beside the stream.
	d.probe.off = options.HoldsBack() || l.beside()
	defer d.probe.dropAhead()
	for {
		if err := l.stream(ctx, d, options.Keep); !errors.Is(err, errFasterInBulk) {
			return l.explainUnsent(ctx, l.id, l.tables, true, err)
		}
		if err := l.readInBulk(ctx, d); err != nil {
			return err
		}
	}
}

// stream reads from the walsender, starting at the decoder's position.
func (l *log) stream(ctx context.Context, d *decoder, keep offsets.Position) error {
	if err := l.approve(ctx); err != nil {
		return err
	}
	socket := pg.Pacer{Trickle: true}
	var memory reclaimer
	conn, err := l.server.Connect(ctx, l.id.Session(), forReplication, socket.Install, memory.install)
	if err != nil {
		return l.orOneReader(err)
	}
	defer conn.Close()
	restart, err := l.startReplication(ctx, conn, d.position)
	if err != nil {
		return l.orOneReader(err)
	}
	socket.Start()
	d.probe.restart(&socket)

	// From here on the socket is used directly, so that status updates go out while the receiver blocks.
	group, streaming := guard.WithContext(ctx)
	defer context.AfterFunc(streaming, func() {
		_ = conn.PgConn().Conn().SetDeadline(time.Now())
		if fault.NeedsPerson(context.Cause(streaming)) {
			// The receiver may be waiting for the sink, and commits for a walsender that counts as synchronous.
			_ = conn.PgConn().Conn().Close()
		}
	})()
	group.Go(func() error { return l.approvePositions(ctx, streaming.Done()) })
	group.Go(func() error { return l.sendStatus(streaming, conn.PgConn().Conn(), keep) })
	group.Go(func() error { return receive(streaming, ctx, conn.PgConn().Frontend(), &memory, d) })
	err = group.Wait()
	if d.open || l.beside() {
		return err
	}
	return l.orOvertaken(ctx, restart, err)
}

// orOvertaken is for the error of a walsender that began to read at restart. While it skips to the checkpoint, a
// confirmation can move the slot's restart_lsn ahead of it, and the server may then remove the log that it is
// reading. No change is lost by that. The error has no code of its own, so a refusal stops the job only if the
// next walsender would begin at the same place.
func (l *log) orOvertaken(ctx context.Context, restart offsets.LSN, failure error) error {
	refusal, refused := errors.AsType[*pgconn.PgError](failure)
	if !refused || !fault.NeedsPerson(failure) {
		return failure
	}
	slot, err := l.slotState(ctx, l.slot())
	if err != nil {
		return err
	}
	if slot.Restart <= restart {
		return failure
	}
	return fmt.Errorf("source, reading slot %s, which has moved on since: %w", l.slot(), refusal)
}

// orOneReader is for an error in starting to read. Beside the stream, a server's refusal is no reason
// to stop or to try again: the stream can do the reading, and will find any fault in the slot itself.
func (l *log) orOneReader(err error) error {
	const lackOfResources = "53" // such as slots and walsenders
	if l.beside() && (fault.NeedsPerson(err) || strings.HasPrefix(pg.Code(err), lackOfResources)) {
		return fmt.Errorf("%w: %s", source.ErrOneReader, err.Error())
	}
	return err
}

// startReplication returns the slot's restart_lsn, at which the walsender begins to read.
func (l *log) startReplication(ctx context.Context, conn *pg.Conn, from offsets.LSN) (restart offsets.LSN, err error) {
	slot := l.slotToRead()
	if l.beside() {
		if err := copySlot(ctx, conn, l.slot(), slot); err != nil {
			return 0, l.server.Explain(err, "copying slot %s", l.slot())
		}
	}
	err = pglogrepl.StartReplication(ctx, conn.PgConn(), slot, pglogrepl.LSN(from), pglogrepl.StartReplicationOptions{
		Mode: pglogrepl.LogicalReplication,
		// Protocol 1 sends only committed transactions, whole and in order; the server spills the rest.
		PluginArgs: []string{"proto_version '1'", "publication_names " + pg.Literal(pg.Ident(l.publication(l.id.Job)))},
	})
	if err != nil {
		return 0, l.server.Explain(err, "starting to read slot %s", slot)
	}
	// Now that the slot is held, nobody can move it after this check.
	state, err := l.slotState(ctx, slot)
	if err != nil {
		return 0, err
	}
	return state.Restart, state.check(slot, from)
}

func (l *log) sendStatus(ctx context.Context, socket io.Writer, keep offsets.Position) error {
	limit, limited := keep.(offsets.LSN)
	ticker := time.NewTicker(statusInterval)
	defer ticker.Stop()
	for {
		var wantReply byte
		select {
		case <-ticker.C:
			wantReply = 1
		case <-l.report:
		case <-ctx.Done():
			return ctx.Err()
		}
		confirmed := l.approved.Load()
		if limited {
			confirmed = min(confirmed, max(uint64(limit), l.kept.Load()))
		}
		status := []byte{pglogrepl.StandbyStatusUpdateByteID}
		for range 3 { // written, flushed and applied: nothing but a durable position is ever reported
			status = binary.BigEndian.AppendUint64(status, confirmed)
		}
		status = append(binary.BigEndian.AppendUint64(status, uint64(time.Now().UnixMicro()-postgresEpoch)), wantReply)
		message, err := (&pgproto3.CopyData{Data: status}).Encode(nil)
		if err == nil {
			_, err = socket.Write(message)
		}
		if err != nil {
			return l.server.Explain(err, "confirming the checkpoint")
		}
	}
}

// receive gets the context of this walsender, and that of the whole Read, which a stretch needs to outlast it.
func receive(ctx, reading context.Context, frontend *pgproto3.Frontend, memory *reclaimer, d *decoder) error {
	for {
		message, err := frontend.Receive()
		switch m := message.(type) {
		case *pgproto3.CopyData:
			if err := d.copyData(ctx, m.Data); err != nil {
				return err
			}
			memory.after(&m.Data, d)
			if !d.open {
				if err := d.considerBulk(reading); err != nil {
					return err
				}
			}
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server is shutting down")
		}
		if err != nil {
			return d.log.server.Explain(err, "reading slot %s", d.log.slotToRead())
		}
	}
}

func (d *decoder) copyData(ctx context.Context, data []byte) error {
	switch {
	case len(data) > xLogDataHeader && data[0] == pglogrepl.XLogDataByteID:
		d.probe.messages, d.probe.bytes = d.probe.messages+1, d.probe.bytes+len(data)
		return d.decode(ctx, offsets.LSN(binary.BigEndian.Uint64(data[1:])), data[xLogDataHeader:])
	case len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err != nil {
			return err
		}
		if keepalive.ReplyRequested {
			await.Signal(d.log.report)
		}
		return d.keepalive(offsets.LSN(keepalive.ServerWALEnd))
	default:
		return fmt.Errorf("%w: %.1q", errUnknownMessage, data)
	}
}
