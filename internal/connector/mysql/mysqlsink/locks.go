package mysqlsink

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/sink"
)

const (
	// lockPoll is how often a schema call is checked for a wait. While the call is being repeated, that
	// is also all that it waits, except once in each patientRetry: its table's readers wait behind it.
	lockPoll     = 50 * time.Millisecond
	patientRetry = 15 * time.Second

	unseenBlocker = "a session that the sink's user may not see; with PROCESS, and SELECT on performance_schema.*, Baton names it"
)

// lockWaits gives the two limits in seconds.
func lockWaits(table, row int) string {
	return fmt.Sprintf("SESSION lock_wait_timeout = %d, innodb_lock_wait_timeout = %d", table, row)
}

// yielding runs a schema call if the task owns its unit, and returns *sink.Blocked if it has to wait for a lock.
func (w *writer) yielding(ctx context.Context, call func() error) error {
	if err := w.fence(ctx); err != nil {
		return err
	}
	// The server's own limits are whole seconds, so a second session cuts a wait shorter.
	if err := w.Run(ctx, "SET "+lockWaits(1, 1)); err != nil {
		return err
	}
	patience := sink.LockPatience
	if time.Since(w.lastPatientWait) < patientRetry {
		patience = lockPoll
	}
	var by string
	var interrupted bool
	err := guard.Beside(ctx, func(watching context.Context) { by, interrupted = w.watchLocks(ctx, watching.Done(), patience) }, call)
	code := mysqlconn.Code(err)
	gaveWay := code == protocol.ER_LOCK_WAIT_TIMEOUT || code == protocol.ER_LOCK_DEADLOCK || code == protocol.ER_QUERY_INTERRUPTED && interrupted
	if gaveWay {
		if patience == sink.LockPatience {
			w.lastPatientWait = time.Now()
		}
		err = &sink.Blocked{By: cmp.Or(by, unseenBlocker)}
		if err := w.Rollback(ctx); err != nil {
			return err
		}
	}
	// An interruption that came too late for its statement may have hit one that restores a setting.
	if resetErr := w.Run(ctx, settings(w.Version()), dropTemporaries); err == nil || gaveWay && resetErr != nil {
		return resetErr
	}
	return err
}

// watchLocks interrupts the writer's statement once it has waited long enough for a table, and returns whom
// it last waited for. It leaves the wait to the server's limit if it cannot watch.
func (w *writer) watchLocks(ctx context.Context, done <-chan struct{}, patience time.Duration) (by string, interrupted bool) {
	// The server refreshes INNODB_TRX only after a tenth of a second in which nobody has read it.
	const pollsPerRowCheck = 8
	var conn *mysqlconn.Conn
	ticker := time.NewTicker(lockPoll)
	defer ticker.Stop()
	for poll, running := 1, time.Now(); ; poll++ {
		select {
		case <-done:
			return by, interrupted
		case <-ticker.C:
		}
		if conn == nil {
			if conn, _ = w.Config().Connect(ctx, w.id); conn == nil {
				return "", false
			}
			defer conn.Close()
		}
		session := w.ID()
		if activityOf(ctx, conn, session) == awaitingTable {
			if time.Since(running) >= patience {
				by = blockerOf(ctx, conn, session)
				interrupted = conn.Run(ctx, fmt.Sprint("KILL QUERY ", session)) == nil
			}
			continue
		}
		running = time.Now()
		// No reader waits behind a wait for a row, so the server's limit will do.
		if poll%pollsPerRowCheck == 0 && awaitsRow(ctx, conn, session) {
			by = blockerOf(ctx, conn, session)
		}
	}
}

// activity is what a session is doing.
type activity int

const (
	stalled activity = iota // or idle, or unknown
	working                 // or waiting for a row, which its state does not show
	awaitingTable
)

func activityOf(ctx context.Context, conn *mysqlconn.Conn, session uint32) activity {
	process, err := conn.Process(ctx, session)
	if err != nil || process.Command != "Query" {
		return stalled
	}
	switch state := strings.ToLower(process.State); {
	case state == "waiting for handler commit": // a commit waits for the disk, and that is work
	case strings.Contains(state, "waiting for") && strings.Contains(state, "lock"):
		return awaitingTable
	case strings.Contains(state, "waiting for"), strings.Contains(state, "client"), strings.Contains(state, " net"):
		return stalled
	}
	return working
}

// awaitsRow is false if INNODB_TRX cannot be read, as without the PROCESS privilege. Then rowLockWait ends such a wait.
func awaitsRow(ctx context.Context, conn *mysqlconn.Conn, session uint32) bool {
	waits, _ := conn.Query(ctx, fmt.Sprint("SELECT 1 FROM information_schema.INNODB_TRX WHERE trx_state = 'LOCK WAIT' AND trx_mysql_thread_id = ", session))
	return len(waits) > 0
}

// blockerQueries each find the sessions that the one with the number %d waits for. What a server has
// of these tables, and what the user may read, varies.
var blockerQueries = []string{
	`SELECT holder.PROCESSLIST_ID FROM performance_schema.metadata_locks wanted
		JOIN performance_schema.metadata_locks held USING (OBJECT_TYPE, OBJECT_SCHEMA, OBJECT_NAME)
		JOIN performance_schema.threads waiter ON waiter.THREAD_ID = wanted.OWNER_THREAD_ID
		JOIN performance_schema.threads holder ON holder.THREAD_ID = held.OWNER_THREAD_ID
		WHERE wanted.LOCK_STATUS = 'PENDING' AND held.LOCK_STATUS = 'GRANTED' AND holder.THREAD_ID <> waiter.THREAD_ID AND waiter.PROCESSLIST_ID = %d
		ORDER BY holder.PROCESSLIST_TIME DESC`,
	`SELECT holder.PROCESSLIST_ID FROM performance_schema.data_lock_waits
		JOIN performance_schema.threads waiter ON waiter.THREAD_ID = REQUESTING_THREAD_ID
		JOIN performance_schema.threads holder ON holder.THREAD_ID = BLOCKING_THREAD_ID WHERE waiter.PROCESSLIST_ID = %d`,
	`SELECT holder.trx_mysql_thread_id FROM information_schema.INNODB_LOCK_WAITS
		JOIN information_schema.INNODB_TRX waiter ON waiter.trx_id = requesting_trx_id
		JOIN information_schema.INNODB_TRX holder ON holder.trx_id = blocking_trx_id WHERE waiter.trx_mysql_thread_id = %d`,
}

// oldestTransaction is the best guess where no table shows who holds a lock.
const oldestTransaction = `SELECT ID FROM information_schema.INNODB_TRX JOIN information_schema.PROCESSLIST ON ID = trx_mysql_thread_id
	WHERE ID <> %d AND USER <> SUBSTRING_INDEX(USER(), '@', 1) ORDER BY DB <=> DATABASE() DESC, trx_started`

// blockerOf names the session for which a waiting one waits.
func blockerOf(ctx context.Context, conn *mysqlconn.Conn, session uint32) string {
	for _, query := range blockerQueries {
		if row, err := conn.QueryRow(ctx, fmt.Sprintf(query, session)); err == nil {
			return describeSession(ctx, conn, number(row[0]))
		}
	}
	if row, err := conn.QueryRow(ctx, fmt.Sprintf(oldestTransaction, session)); err == nil {
		return "probably " + describeSession(ctx, conn, number(row[0]))
	}
	return unseenBlocker
}

func describeSession(ctx context.Context, conn *mysqlconn.Conn, session int) string {
	name := fmt.Sprint("connection ", session)
	process, err := conn.Process(ctx, uint32(session))
	if err != nil {
		return name
	}
	about := fmt.Sprintf("user %s, from %s", process.User, process.Host)
	row, err := conn.QueryRow(ctx, fmt.Sprint(`SELECT TIMESTAMPDIFF(SECOND, trx_started, CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', 'SYSTEM'))
		FROM information_schema.INNODB_TRX WHERE trx_mysql_thread_id = `, session))
	if err == nil {
		about += fmt.Sprint(", in a transaction for ", time.Duration(number(row[0]))*time.Second)
	}
	return name + " (" + about + ")"
}

func (w *writer) Working(ctx context.Context) bool {
	conn, err := w.Config().Connect(ctx, w.id)
	if err != nil {
		return false
	}
	defer conn.Close()
	return activityOf(ctx, conn, w.ID()) == working && !awaitsRow(ctx, conn, w.ID())
}

// Blocker is as in sink.Extras.
func (w *writer) Blocker(ctx context.Context) string {
	conn, err := w.Config().Connect(ctx, w.id)
	if err != nil {
		return ""
	}
	defer conn.Close()
	if activityOf(ctx, conn, w.ID()) != awaitingTable && !awaitsRow(ctx, conn, w.ID()) {
		return ""
	}
	return blockerOf(ctx, conn, w.ID())
}
