package pgsource

import (
	"context"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
)

// measureSlot gives zeros for a slot that is not there yet, or has lost its log.
func measureSlot(ctx context.Context, conn *pg.Conn, name string) (backlog source.Backlog, err error) {
	err = conn.QueryRow(ctx, `
		SELECT greatest(max(`+logEnd+` - confirmed_flush_lsn), 0)::int8, greatest(max(`+logEnd+` - restart_lsn), 0)::int8
		FROM pg_replication_slots WHERE slot_name = $1 AND wal_status <> 'lost'`, name).Scan(&backlog.LagBytes, &backlog.RetainedBytes)
	return backlog, err
}

func (l *log) End() offsets.Position { return offsets.LSN(l.written.Load()) }
