package pgsource

import (
	"context"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/task"
)

// Awaited implements source.Source. A slot waits for the transactions of every database. A prepared
// one comes first, because it has no session that could be found, and may never end by itself.
func (s *Source) Awaited(ctx context.Context, id task.ID) (awaited string, err error) {
	type prepared struct{ GID, Database string }
	type session struct{ PID int32 }
	err = s.server.Do(ctx, id.Session(), "listing open transactions", func(conn *pg.Conn) error {
		transactions, err := pg.Collect[prepared](ctx, conn, `
			SELECT gid, database::text FROM pg_prepared_xacts WHERE prepared < now() - interval '500 ms' ORDER BY prepared LIMIT 3`)
		if err != nil {
			return err
		}
		var names []string
		for _, t := range transactions {
			names = append(names, fmt.Sprintf("the prepared transaction %s in database %s", pg.Literal(t.GID), t.Database))
		}
		if len(names) > 0 {
			awaited = strings.Join(names, " and ") + ", which only COMMIT PREPARED or ROLLBACK PREPARED ends"
			return nil
		}
		oldest, err := pg.Collect[session](ctx, conn, `
			SELECT pid FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND application_name <> $1 ORDER BY age(backend_xid) DESC LIMIT 1`, id.Session())
		if len(oldest) > 0 {
			awaited = fmt.Sprintf("the transaction of the session with pid %d", oldest[0].PID)
		}
		return err
	})
	return awaited, err
}
