package mysqlsource

import (
	"context"
	"fmt"

	"github.com/baton-cdc/baton/internal/task"
)

// Awaited implements source.Source.
func (s *Source) Awaited(ctx context.Context, id task.ID) (string, error) {
	const mostNamed = 3
	conn, err := s.connect(ctx, id)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	xids, _, err := preparedXA(ctx, conn)
	if err != nil || len(xids) == 0 {
		return "", err
	}
	return fmt.Sprintf("the prepared XA transactions %q, which XA RECOVER lists and only XA COMMIT or XA ROLLBACK ends", xids[:min(len(xids), mostNamed)]), nil
}
