package mysqlsource

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

var _ source.Cascading = (*Source)(nil)

// AwaitVisible implements source.Cascading. The server sends a transaction a moment before it makes it visible.
func (s *Source) AwaitVisible(ctx context.Context, id task.ID, tables []change.Table, position offsets.Position) error {
	if err := s.awaitPosition(ctx, id, tables, position); err != nil {
		return fmt.Errorf("wait for %s to show what the log does: %w", tables[0].Name, orChanged(err))
	}
	return nil
}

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
		if err := await.Sleep(ctx, 10*time.Millisecond); err != nil {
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
