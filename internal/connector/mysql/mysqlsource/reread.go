package mysqlsource

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Reread implements source.Cascading.
func (s *Source) Reread(ctx context.Context, id task.ID, table change.Table, after offsets.Position, columns []int, emit func(change.Row) error) error {
	tables := []change.Table{table}
	if err := s.awaitPosition(ctx, id, tables, after); err != nil {
		return fmt.Errorf("wait for %s to show what the log does: %w", table.Name, orChanged(err))
	}
	return s.hold(ctx, id, tables, false, func(h *held) error { return h.Read(ctx, 0, columns, emit) })
}

// awaitPosition returns when the tables show every transaction up to a position that the log has
// delivered. The server sends a transaction a moment before it makes it visible.
func (s *Source) awaitPosition(ctx context.Context, id task.ID, tables []change.Table, position offsets.Position) error {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, byFile := position.(offsets.FilePosition); byFile {
		settings, err := readVariables(ctx, conn)
		if err != nil {
			return err
		}
		return s.awaitVisible(ctx, id, conn, settings, tables)
	}
	for {
		visible, err := s.visiblePosition(ctx, id, conn, tables)
		if err != nil || visible.Covers(position) {
			return err
		}
		if err := pause(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

// visiblePosition is for a server with GTIDs. Only MariaDB needs a snapshot to tell.
func (s *Source) visiblePosition(ctx context.Context, id task.ID, conn *mysqlconn.Conn, tables []change.Table) (offsets.Position, error) {
	if !conn.Version().MariaDB {
		return committed(ctx, conn)
	}
	position, err := s.snapshot(ctx, id, conn, tables, true)
	if err != nil {
		return nil, err
	}
	return position, conn.Run(ctx, "ROLLBACK")
}
