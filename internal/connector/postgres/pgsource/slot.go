package pgsource

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/offsets"
)

// logEnd is where the server's log ends. A standby's replay position would not do: it moves only
// after a commit has become visible.
const logEnd = `CASE WHEN pg_is_in_recovery() THEN greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) ELSE pg_current_wal_lsn() END`

// markEnd returns a position past every commit so far, which the walsender is sure to reach. On a
// primary it commits an empty message, which also flushes the commits of sessions with synchronous_commit off.
func markEnd(ctx context.Context, conn *pg.Conn) (end offsets.LSN, err error) {
	var standby bool
	err = conn.QueryRow(ctx, `SELECT pg_is_in_recovery(), (`+logEnd+` - '0/0')::int8`).Scan(&standby, &end)
	if err == nil && !standby {
		err = conn.QueryRow(ctx, `SELECT (pg_logical_emit_message(true, 'baton', '') - '0/0')::int8`).Scan(&end)
	}
	return end, err
}

// awaitOpenTransactions returns when new snapshots see all that the log has up to a position, and every
// transaction that is open now has ended.
func awaitOpenTransactions(ctx context.Context, conn *pg.Conn, end offsets.LSN) error {
	if err := conn.Await(ctx, `SELECT NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= $1::text::pg_lsn`, end.String()); err != nil {
		return err
	}
	// The age of a transaction id is its distance from the next one, which a standby cannot take.
	var next string
	err := conn.QueryRow(ctx, `SELECT (x::text::int8 + age(x::xid))::text FROM pg_snapshot_xmax(pg_current_snapshot()) x`).Scan(&next)
	if err != nil {
		return err
	}
	return conn.Await(ctx, `SELECT pg_snapshot_xmin(pg_current_snapshot()) >= $1::text::xid8`, next)
}

// createSlot makes the slot, unless there is one that still has its log.
func createSlot(ctx context.Context, conn *pg.Conn, name string) error {
	_, err := conn.Exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1 AND wal_status = 'lost'`, name)
	if err != nil {
		return err
	}
	options := ""
	if conn.Version >= failoverSlots {
		options = ", failover => NOT pg_is_in_recovery()"
	}
	_, err = conn.Exec(ctx, `SELECT pg_create_logical_replication_slot($1, 'pgoutput'`+options+`)
		WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)`, name)
	return err
}

// copySlot makes a slot that ends with the replication connection, which takes no parameters.
func copySlot(ctx context.Context, conn *pg.Conn, name, temporary string) error {
	return conn.PgConn().Exec(ctx, "SELECT pg_catalog.pg_copy_logical_replication_slot("+pg.Literal(name)+", "+pg.Literal(temporary)+", true)").Close()
}

// freeSlot ends the walsender that this task used for an earlier set of tables, if it is still there.
func freeSlot(ctx context.Context, conn *pg.Conn, name, session string) error {
	return conn.Await(ctx, `
		SELECT count(pg_terminate_backend(a.pid)) = 0 FROM pg_replication_slots JOIN pg_stat_get_activity(NULL) a ON a.pid = active_pid
		WHERE slot_name = $1 AND application_name = $2`, name, session)
}

type slotState struct {
	Confirmed offsets.LSN
	Restart   offsets.LSN
	Written   offsets.LSN // the end of the server's log
	Standby   bool
}

// readSlot stops the job if the slot is gone or has lost its log.
func readSlot(ctx context.Context, conn *pg.Conn, name string) (slot slotState, err error) {
	var lost bool
	err = conn.QueryRow(ctx, `
		SELECT coalesce(confirmed_flush_lsn - '0/0', 0)::int8, coalesce(restart_lsn - '0/0', 0)::int8,
		       (`+logEnd+` - '0/0')::int8, pg_is_in_recovery(), coalesce(wal_status = 'lost', true)
		FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()`, name).
		Scan(&slot.Confirmed, &slot.Restart, &slot.Written, &slot.Standby, &lost)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return slot, fault.Stopf(fault.Resync, "replication slot %s is missing from the source, so there is a gap in the changes", name)
	case lost && slot.Standby:
		return slot, fault.Stopf(fault.Remedyf("check the standby's hot_standby_feedback, primary_slot_name and max_slot_wal_keep_size, then %s", fault.Resync),
			"replication slot %s was invalidated on the standby, so there is a gap in the changes", name)
	case lost:
		return slot, fault.Stopf(fault.Remedyf("raise max_slot_wal_keep_size, then %s", fault.Resync),
			"replication slot %s was invalidated and its log is lost, so there is a gap in the changes", name)
	default:
		return slot, err
	}
}

// checkSlot makes sure that the slot can deliver every transaction after the checkpoint.
func checkSlot(ctx context.Context, conn *pg.Conn, name string, checkpoint offsets.LSN) error {
	slot, err := readSlot(ctx, conn, name)
	if err != nil {
		return err
	}
	return slot.check(name, checkpoint)
}

// check is checkSlot for a state that has been read. Baton never confirms past its checkpoint, so a slot
// that is ahead was moved by someone else.
func (slot slotState) check(name string, checkpoint offsets.LSN) error {
	switch {
	case slot.Confirmed > checkpoint:
		return fault.Stopf(fault.Resync, "replication slot %s is at %s, past the sink's checkpoint %s, so there is a gap in the changes: "+
			"the slot was recreated or advanced, or the sink was restored from a backup", name, slot.Confirmed, checkpoint)
	case slot.Written < checkpoint && slot.Standby:
		// After a restart, a standby takes connections before it has replayed all that it had.
		return fmt.Errorf("the standby's log ends at %s; waiting for it to reach the checkpoint %s", slot.Written, checkpoint)
	case slot.Written < checkpoint:
		return fault.Stopf(fault.Resync, "the source's log ends at %s, before the sink's checkpoint %s: the source was restored from a backup",
			slot.Written, checkpoint)
	default:
		return nil
	}
}
