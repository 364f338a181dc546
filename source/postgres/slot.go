package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/pg"
	"github.com/baton-cdc/baton/offsets"
)

// createSlot makes the slot unless an earlier attempt did, and returns where it starts.
func createSlot(ctx context.Context, conn *pg.Conn, name string) (offsets.LSN, error) {
	options := ""
	if conn.Version >= failoverSlots {
		options = ", failover => true"
	}
	_, err := conn.Exec(ctx, `SELECT pg_create_logical_replication_slot($1, 'pgoutput'`+options+`)
		WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)`, name)
	if err != nil {
		return 0, err
	}
	slot, err := readSlot(ctx, conn, name)
	return slot.Confirmed, err
}

type slotState struct {
	Confirmed offsets.LSN
	Restart   offsets.LSN
	Written   offsets.LSN // the end of the server's log
}

// readSlot stops the job if the slot is gone or has lost its log.
func readSlot(ctx context.Context, conn *pg.Conn, name string) (slot slotState, err error) {
	var lost bool
	err = conn.QueryRow(ctx, `
		SELECT coalesce(confirmed_flush_lsn - '0/0', 0)::int8, coalesce(restart_lsn - '0/0', 0)::int8,
		       (pg_current_wal_lsn() - '0/0')::int8, coalesce(wal_status = 'lost', true)
		FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()`, name).
		Scan(&slot.Confirmed, &slot.Restart, &slot.Written, &lost)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return slot, fault.Stopf(fault.Recopy, "replication slot %s is missing from the source, so there is a gap in the changes", name)
	case lost:
		return slot, fault.Stopf("raise max_slot_wal_keep_size, then "+fault.Recopy,
			"replication slot %s was invalidated and its log is lost, so there is a gap in the changes", name)
	default:
		return slot, err
	}
}

// checkSlot makes sure that the slot can deliver every transaction after the checkpoint. Baton never
// confirms past its checkpoint, so a slot that is ahead was moved by someone else.
func checkSlot(ctx context.Context, conn *pg.Conn, name string, checkpoint offsets.LSN) error {
	slot, err := readSlot(ctx, conn, name)
	switch {
	case err != nil:
		return err
	case slot.Confirmed > checkpoint:
		return fault.Stopf(fault.Recopy, "replication slot %s is at %s, past the sink's checkpoint %s, so there is a gap in the changes: "+
			"the slot was recreated or advanced, or the sink was restored from a backup", name, slot.Confirmed, checkpoint)
	case slot.Written < checkpoint:
		return fault.Stopf(fault.Recopy, "the source's log ends at %s, before the sink's checkpoint %s: the source was restored from a backup",
			slot.Written, checkpoint)
	default:
		return nil
	}
}
