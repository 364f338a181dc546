package mysqlcutover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/fault"
)

// transaction is open in a session that uses the database, or is prepared and has no session.
type transaction struct{ id, began, session string }

func (t transaction) prepared() bool { return t.session == "0" }

func (t transaction) String() string {
	if t.prepared() {
		return "a prepared XA transaction"
	}
	return "the transaction of session " + t.session
}

// refreshPause lets the server refresh INNODB_TRX, which it does only if nobody has read that for 0.1 s.
const refreshPause = 150 * time.Millisecond

// transactions lists the open ones.
func (b *blocker) transactions(ctx context.Context) (open []transaction, err error) {
	rows, err := b.allTransactions(ctx)
	if err != nil {
		return nil, err
	}
	here, err := b.conn.QueryRow(ctx, "SELECT DATABASE(), CONNECTION_ID()")
	if err != nil {
		return nil, err
	}
	processes, err := b.conn.Processes(ctx)
	usesDatabase := map[string]bool{}
	for _, process := range processes {
		usesDatabase[process.ID] = process.Database == here[0] && process.ID != here[1]
	}
	for _, row := range rows {
		t := transaction{id: row[0], began: row[1], session: row[2]}
		if t.prepared() || usesDatabase[t.session] {
			open = append(open, t)
		}
	}
	return open, err
}

// allTransactions tries for a few seconds, since MySQL 9 cannot list them while one of them runs a
// statement that holds an emoji or binary data.
func (b *blocker) allTransactions(ctx context.Context) (rows [][]string, err error) {
	const attempts, cannotConvertString = 20, 3854
	for range attempts {
		rows, err = b.conn.Query(ctx, `SELECT trx_id, trx_started, trx_mysql_thread_id FROM information_schema.INNODB_TRX
			WHERE trx_mysql_thread_id <> 0 OR trx_rows_modified > 0`)
		if mysqlconn.Code(err) != cannotConvertString {
			return rows, err
		}
		time.Sleep(refreshPause)
	}
	// The server's message quotes the statement, which may hold a row's values.
	return nil, errors.New("the server cannot list its transactions while a statement with an emoji or binary data runs; " +
		"find it with SHOW FULL PROCESSLIST, and try again once it has ended")
}

// stillOpen returns those of the transactions that have not ended.
func (b *blocker) stillOpen(ctx context.Context, earlier []transaction) ([]transaction, error) {
	open, err := b.transactions(ctx)
	return slices.DeleteFunc(open, func(t transaction) bool { return !slices.Contains(earlier, t) }), err
}

// insist repeats a statement until it has its lock. Each time that it has waited in vain, for as long as
// cutover.Grace, it ends the sessions whose transactions were open throughout, if it may.
func (b *blocker) insist(ctx context.Context, statement string) error {
	var stuck []transaction
	for {
		before, err := b.transactions(ctx)
		if err == nil {
			err = b.conn.Run(ctx, statement)
		}
		if mysqlconn.Code(err) == protocol.ER_LOCK_DEADLOCK {
			continue
		}
		if timedOut(err) {
			if stuck, err = b.stillOpen(ctx, before); err == nil {
				err = b.kill(ctx, stuck)
			}
			if err == nil {
				continue
			}
		}
		if err != nil && len(stuck) > 0 {
			return fmt.Errorf("waiting for %s: %w", stuck[0], err)
		}
		return err
	}
}

func (b *blocker) kill(ctx context.Context, transactions []transaction) error {
	for _, t := range transactions {
		if t.prepared() {
			continue
		}
		err := b.conn.Run(ctx, "KILL CONNECTION "+t.session)
		if code := mysqlconn.Code(err); err != nil && code != protocol.ER_NO_SUCH_THREAD && code != protocol.ER_KILL_DENIED_ERROR {
			return err
		}
	}
	return nil
}

// awaitPrepared waits for the XA transactions that are prepared now, in any database. MariaDB, unlike
// MySQL, frees their shared locks, and does so a moment before it lists them.
func (b *blocker) awaitPrepared(ctx context.Context) error {
	const preparing = `SELECT ID, QUERY_ID FROM information_schema.PROCESSLIST WHERE ID <> CONNECTION_ID() AND INFO REGEXP 'XA[[:space:]]+PREPARE'`
	for _, query := range []string{preparing, "XA RECOVER"} {
		left, err := b.conn.Query(ctx, query)
		for err == nil && len(left) > 0 {
			time.Sleep(5 * time.Millisecond)
			var now [][]string
			now, err = b.conn.Query(ctx, query)
			left = slices.DeleteFunc(left, func(row []string) bool {
				return !slices.ContainsFunc(now, func(other []string) bool { return slices.Equal(row, other) })
			})
		}
		if err != nil {
			return fmt.Errorf("waiting for a prepared XA transaction: %w", err)
		}
	}
	return nil
}

// LongTransactions counts those that only read too, because DDL waits for them.
func (b *blocker) LongTransactions(ctx context.Context, _ cutover.Scope, patience time.Duration) (findings fault.Findings, err error) {
	open, err := b.transactions(ctx)
	for deadline := time.Now().Add(patience); err == nil && len(open) > 0 && time.Now().Before(deadline); {
		time.Sleep(refreshPause)
		open, err = b.stillOpen(ctx, open)
	}
	if err != nil {
		return nil, b.explain(err, "looking for long transactions")
	}
	for _, t := range open {
		fix := "wait for it to end, or end it with KILL " + t.session
		if t.prepared() {
			fix = "find it with XA RECOVER, and have its application finish it with XA COMMIT or XA ROLLBACK"
		}
		findings.Problemf(fix, "the %s has a long transaction, open for over %v: %s", b.end, patience, t)
	}
	return findings, nil
}
