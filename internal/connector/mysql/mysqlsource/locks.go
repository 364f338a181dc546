package mysqlsource

import (
	"context"
	"errors"
	"fmt"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// MySQL ends a deadlock with LOCK TABLES by failing the application's transaction. So Baton asks only
// for read locks, whose requests new writers pass, and each has a session of its own, so that no
// session holds one lock while it waits for another.

const (
	// lockPatience is the longest that the application's writers wait while Baton does.
	lockPatience = 250 * time.Millisecond
	// mostLocks bounds the sessions that Baton opens for locks.
	mostLocks = 32
)

var errNotGranted = errors.New("the lock was not granted in time")

// whileLocked runs f when no write to the tables is under way. If no such moment comes, its error
// has the task try again later.
func (s *Source) whileLocked(ctx context.Context, id task.ID, tables []change.Table, f func() error) error {
	const attempts, rest = 3, time.Second
	for attempt := 0; attempt < attempts && len(tables) <= mostLocks; attempt++ {
		if err := s.tryLocked(ctx, id, tables, f); !errors.Is(err, errNotGranted) {
			return err
		}
		if err := await.Sleep(ctx, rest); err != nil {
			return err
		}
	}
	busy := tables[0].Name.String()
	if len(tables) > 1 {
		busy += " and the tables that foreign keys join to it"
	}
	return fmt.Errorf("%w to %s, which Baton does not force on the application; a prepared XA transaction can also be in the way", source.ErrBusy, busy)
}

func (s *Source) tryLocked(ctx context.Context, id task.ID, tables []change.Table, f func() error) error {
	lockers := make([]*mysqlconn.Conn, len(tables))
	for i := range lockers {
		locker, err := s.connect(ctx, id)
		if err != nil {
			return err
		}
		defer locker.Close()
		lockers[i] = locker
	}
	patience := lockPatience
	if len(tables) == 1 && !lockers[0].Version().MariaDB { // nobody waits behind this request
		patience = time.Second
	}
	waiting, cancel := context.WithTimeoutCause(ctx, patience, errNotGranted)
	defer cancel()
	requests := guard.NewGroup()
	for i, locker := range lockers {
		requests.Go(func() error { return lockTable(waiting, locker, tables[i].Name) })
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	if err := f(); err != nil {
		return err
	}
	for _, locker := range lockers {
		// This fails if the session, and so the lock, was lost meanwhile.
		if err := locker.Run(ctx, "UNLOCK TABLES"); err != nil {
			return err
		}
	}
	return nil
}

func lockTable(ctx context.Context, locker *mysqlconn.Conn, table change.Name) error {
	const statementTimeout = 1969 // MariaDB's
	// The short idle timeout frees the table if this process freezes while it holds it.
	settings := "SET SESSION lock_wait_timeout = 1, wait_timeout = 2"
	if locker.Version().MariaDB {
		// Only InnoDB's own table lock waits for a prepared transaction whose session is gone. Writers
		// queue behind a request for that, so the server itself has to withdraw it in time.
		settings += fmt.Sprint(", autocommit = 0, innodb_table_locks = 1, max_statement_time = ", lockPatience.Seconds())
	}
	err := locker.Run(ctx, settings, "LOCK TABLES "+quoted(table)+" READ")
	switch mysqlconn.Code(err) {
	case gomysql.ER_LOCK_WAIT_TIMEOUT, gomysql.ER_LOCK_DEADLOCK, statementTimeout:
		return errNotGranted
	}
	return err
}
