package pgsource

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/offsets"
)

// The server keeps its log from the slot's restart_lsn, and each new walsender reads from there. Confirming
// a position does not move it by itself. It moves only to a record that lists the running transactions,
// when a position past that record is confirmed, and until then the walsender passes over all further
// such records. A busy server writes one every 15 s. After a backlog, though, the last may have been
// passed over, and a server that has gone quiet writes no more.
const (
	// worthTrimming is one segment of the log: keeping less costs neither space nor time.
	worthTrimming = 16 << 20
	// feedbackPatience bounds the wait for the walsender to take a position in.
	feedbackPatience, feedbackPoll = time.Second, 4 * time.Millisecond
)

// Trim implements source.Log.
func (l *log) Trim(ctx context.Context, reach func(context.Context) error) error {
	checkpoint := offsets.LSN(l.confirmed.Load())
	if checkpoint < l.trimmed+worthTrimming || offsets.LSN(l.written.Load()) > checkpoint+worthTrimming {
		return nil
	}
	// Trimming writes to the log. With archive_timeout that starts a new segment, which must not lead to the next trim.
	if offsets.LSN(l.lastRow.Load()) < l.trimmed {
		return nil
	}
	// With a transaction open, the first record moves the slot only to the one before it.
	for recordsLeft := 2; ; recordsLeft-- {
		slot, err := l.confirmNow(ctx)
		if err != nil || slot.Confirmed < checkpoint {
			return err
		}
		l.trimmed = checkpoint
		if recordsLeft == 0 || slot.Standby || slot.Restart+worthTrimming > checkpoint {
			return nil
		}
		err = l.use("marking a place to restart from", func() error { return logRunningTransactions(ctx, l.conn, l.id.Session()) })
		if err != nil {
			return err
		}
		if err := reach(ctx); err != nil {
			return err
		}
	}
}

// confirmNow reports the checkpoint, and returns the slot's state once the walsender has taken that in.
func (l *log) confirmNow(ctx context.Context) (slot slotState, err error) {
	checkpoint := offsets.LSN(l.confirmed.Load())
	if err := l.approve(ctx); err != nil {
		return slot, err
	}
	for deadline := time.Now().Add(feedbackPatience); ; {
		slot, err = l.slotState(ctx, l.slot())
		if err != nil || slot.Confirmed >= checkpoint || time.Now().After(deadline) {
			return slot, err
		}
		if err := await.Sleep(ctx, feedbackPoll); err != nil {
			return slot, err
		}
	}
}

// slotToSpare is the condition for a slot that only saves time: the last free one is left to others.
const slotToSpare = `(SELECT count(*) FROM pg_replication_slots) + 2 <= current_setting('max_replication_slots')::int`

// logRunningTransactions has the server write that record now. pg_log_standby_snapshot is for superusers and
// for PostgreSQL 16 and later, but making a slot begins with the same, so this makes one and drops it. It
// does not wait for open transactions as a new slot would. If the server refuses, the next commit has it
// write the record within 15 s.
func logRunningTransactions(ctx context.Context, conn *pg.Conn, slot string) error {
	// A temporary slot goes when its making fails.
	err := conn.PgConn().Exec(ctx, fmt.Sprintf(`
		SET LOCAL lock_timeout = '20ms';
		SELECT pg_drop_replication_slot((pg_create_logical_replication_slot(%s, 'pgoutput', temporary => true)).slot_name)
		WHERE NOT pg_is_in_recovery() AND %s`, pg.Literal(slot), slotToSpare)).Close()
	if refused := pg.Code(err) != ""; refused {
		return nil
	}
	return err
}
