package pgsource

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

const (
	// forEver is the lock_timeout that never ends.
	forEver time.Duration = 0
	// whileHolding is well below the default deadlock_timeout, so Baton lets go before the server looks for a victim.
	whileHolding = 100 * time.Millisecond
)

// errTableBusy asks for the transaction to be tried again.
var errTableBusy = errors.New("a table is locked")

// lockEach runs the command on each table, to lock it for the open transaction, whose lock_timeout is
// patience afterwards. It is that patient only for the first table. To wait for another while it holds
// some could deadlock with a migration, which the server might then cancel. It returns errTableBusy
// instead, and makes that table the first for the next attempt.
func lockEach(ctx context.Context, conn *pg.Conn, tables []string, patience time.Duration, command func(table string) string) error {
	statements := []string{lockTimeout(patience)}
	for i, table := range tables {
		statements = append(statements, command(table))
		if i == 0 {
			statements = append(statements, lockTimeout(whileHolding))
		}
	}
	statements = append(statements, lockTimeout(patience))
	results, err := conn.PgConn().Exec(ctx, strings.Join(statements, "; ")).ReadAll()
	const settingsBefore = 2
	busy := len(results) - settingsBefore
	if pg.Code(err) != pg.LockNotAvailable || busy < 1 || busy >= len(tables) {
		return err
	}
	tables[0], tables[busy] = tables[busy], tables[0]
	return errTableBusy
}

// untilUnlocked runs work in a transaction, and again for as long as lockEach asks for that.
func untilUnlocked(ctx context.Context, conn *pg.Conn, work func() error) error {
	for {
		err := pgx.BeginFunc(ctx, conn, func(pgx.Tx) error { return work() })
		if !errors.Is(err, errTableBusy) {
			return err
		}
	}
}

func lockTimeout(limit time.Duration) string {
	return fmt.Sprintf("SET LOCAL lock_timeout = %d", limit.Milliseconds())
}
