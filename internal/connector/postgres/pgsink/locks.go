package pgsink

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/sink"
)

// transaction is another session's, or a prepared one.
type transaction struct {
	ID                string // its virtual id, which no other has while the server runs
	PID               int32  // zero if it is prepared
	User, Application string
	GID               string
	Seconds           *float64 // its age, which the server shows only for the role's own sessions or to pg_read_all_stats

	outwaited bool // it has been waited for as long as autovacuum needs to give way
}

// transactionFields describes the transaction of the row l of pg_locks.
const transactionFields = `l.virtualtransaction, coalesce(l.pid, 0), coalesce(a.usename, p.owner, ''), coalesce(a.application_name, ''),
	coalesce(p.gid, ''), extract(epoch FROM clock_timestamp() - coalesce(a.xact_start, p.prepared))::float8 AS seconds
	FROM pg_locks l LEFT JOIN pg_stat_activity a ON a.pid = l.pid
	LEFT JOIN LATERAL (SELECT gid, owner, prepared FROM pg_locks x JOIN pg_prepared_xacts ON transaction = x.transactionid
	                   WHERE l.pid IS NULL AND x.pid IS NULL AND x.virtualtransaction = l.virtualtransaction) p ON true`

// isAutovacuum is true of a session without a user. It gives up its lock to one that waits for deadlock_timeout.
func (t *transaction) isAutovacuum() bool { return t.PID != 0 && t.User == "" }

// sightings remembers when transactions were first in the way, as the least age of those whose own is hidden.
type sightings struct {
	mu    sync.Mutex
	first map[string]time.Time
}

func (s *sightings) describe(t *transaction) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	const mostRemembered = 1000
	if _, seen := s.first[t.ID]; !seen {
		if s.first == nil || len(s.first) >= mostRemembered {
			s.first = map[string]time.Time{}
		}
		s.first[t.ID] = time.Now()
	}
	age := time.Since(s.first[t.ID])
	if t.Seconds != nil {
		age = time.Duration(*t.Seconds * float64(time.Second))
	}
	switch {
	case t.PID == 0:
		return fmt.Sprintf("prepared transaction %s (user %s, open for at least %v)", pg.Literal(t.GID), t.User, roughly(age))
	case t.isAutovacuum():
		return fmt.Sprintf("pid %d (autovacuum)", t.PID)
	default:
		return fmt.Sprintf("pid %d (user %s, application %q, in a transaction for at least %v)", t.PID, t.User, t.Application, roughly(age))
	}
}

// roughly rounds an age down so far that a job's status, and so its log, does not change at every look.
func roughly(age time.Duration) time.Duration {
	for _, unit := range []time.Duration{time.Hour, time.Minute, 10 * time.Second} {
		if age >= unit {
			return age.Truncate(unit)
		}
	}
	return age.Truncate(time.Second)
}

// findBlocker returns the oldest transaction whose lock the writer is waiting for, or nil.
// The first condition spares the server a reading of all its locks while the writer waits for none.
func (w *writer) findBlocker(ctx context.Context, conn *pg.Conn) (*transaction, error) {
	const lockTag = "concat_ws(' ', %[1]s.locktype, %[1]s.database, %[1]s.relation, %[1]s.page, %[1]s.tuple, %[1]s.virtualxid, %[1]s.transactionid, %[1]s.classid, %[1]s.objid)"
	found, err := pg.Collect[transaction](ctx, conn, `SELECT `+transactionFields+`
		WHERE EXISTS (SELECT FROM pg_stat_get_activity($1) WHERE wait_event_type = 'Lock')
		  AND coalesce(l.pid, 0) IN (SELECT unnest(pg_blocking_pids($1)))
		  AND `+fmt.Sprintf(lockTag, "l")+` IN (SELECT `+fmt.Sprintf(lockTag, "w")+` FROM pg_locks w WHERE w.pid = $1 AND NOT w.granted)
		ORDER BY l.granted DESC, seconds DESC NULLS FIRST LIMIT 1`, w.conn.PID)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// Blocker is as in sink.Extras.
func (w *writer) Blocker(ctx context.Context) (by string) {
	// Nothing depends on the answer, so a failure to get one is as good as none.
	_ = w.server.Do(ctx, w.id.Session(), "looking at the writer", func(conn *pg.Conn) error {
		blocker, err := w.findBlocker(ctx, conn)
		if blocker != nil {
			by = w.sightings.describe(blocker)
		}
		return err
	})
	return by
}

// watchLocks returns the last transaction that the writer waited for before ctx ended. The server
// says who that is only during the wait, so it has to be asked over another connection.
func (w *writer) watchLocks(ctx context.Context) (last *transaction) {
	const interval = sink.LockPatience / 5
	if await.Sleep(ctx, interval) != nil {
		return nil
	}
	_ = w.server.Do(ctx, w.id.Session(), "looking at the writer", func(conn *pg.Conn) error {
		for {
			blocker, err := w.findBlocker(ctx, conn)
			last = cmp.Or(blocker, last)
			if err != nil || await.Sleep(ctx, interval) != nil {
				return err
			}
		}
	})
	return last
}

// yielding is fenced for work that needs a strong lock on a table, behind which its readers would
// queue. It returns *sink.Blocked after a short wait, and does not queue again behind the same transaction.
func (w *writer) yielding(ctx context.Context, table change.Name, work func() error) error {
	patience := fmt.Sprintf("SET LOCAL lock_timeout = %d", sink.LockPatience.Milliseconds())
	if known := w.blockers[table]; known != nil {
		still, err := pg.Collect[transaction](ctx, w.conn, `SELECT `+transactionFields+` WHERE l.virtualtransaction = $1 LIMIT 1`, known.ID)
		switch {
		case err != nil:
			return err
		case len(still) > 0 && known.isAutovacuum() && !known.outwaited:
			known.outwaited = true
			patience = "SELECT set_config('lock_timeout', (setting::int + 1000)::text, true) FROM pg_settings WHERE name = 'deadlock_timeout'"
		case len(still) > 0:
			return &sink.Blocked{By: w.sightings.describe(&still[0])}
		}
	}

	var found *transaction
	err := guard.Beside(ctx, func(watching context.Context) { found = w.watchLocks(watching) }, func() error {
		return w.fenced(ctx, func() error {
			if err := w.exec(ctx, patience); err != nil {
				return err
			}
			return work()
		})
	})
	if pg.Code(err) != pg.LockNotAvailable {
		delete(w.blockers, table)
		return err
	}
	if found == nil {
		return &sink.Blocked{By: "another session"}
	}
	if known := w.blockers[table]; known == nil || known.ID != found.ID {
		w.blockers[table] = found
	}
	return &sink.Blocked{By: w.sightings.describe(found)}
}

// refused reports whether the server has turned a statement down, so that it is no use to repeat it.
func (w *writer) refused(err error) bool {
	return pg.Code(err) != "" && fault.NeedsPerson(w.server.Explain(err, "running a statement"))
}

// attempt runs statements in the open transaction, which goes on without them if the server refuses one.
func (w *writer) attempt(ctx context.Context, statements ...string) (refusal, err error) {
	if err := w.exec(ctx, "SAVEPOINT attempt"); err != nil {
		return nil, err
	}
	err = w.exec(ctx, append(statements, "RELEASE attempt")...)
	if !w.refused(err) {
		return nil, err
	}
	return err, w.exec(ctx, "ROLLBACK TO attempt", "RELEASE attempt")
}
