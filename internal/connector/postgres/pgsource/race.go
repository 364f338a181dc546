package pgsource

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
)

// A query of the catalog reads its tables in the transaction's snapshot. The server's own functions,
// such as pg_get_indexdef, and every name in a statement go by the latest catalog instead. So DDL
// that commits meanwhile can make a correct query fail, in more ways than can be listed.

const catalogAttempts = 10

var oneSnapshot = pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}

// missingObject lists the SQLSTATEs for a table, column, type, schema or function that is not there, or
// is of another kind. The last is for an object that was dropped while the server was looking at it.
var missingObject = []string{pg.UndefinedTable, pg.UndefinedColumn, "42704", "3F000", "42883", "42809", "XX000"}

// inSnapshot runs read in a transaction with one snapshot. It may run it several times.
func inSnapshot(ctx context.Context, conn *pg.Conn, read func() error) error {
	return retryRaces(ctx, conn, func() error {
		return pgx.BeginTxFunc(ctx, conn, oneSnapshot, func(pgx.Tx) error { return read() })
	})
}

// retryRaces repeats work after any failure of a query. If objects keep vanishing, it returns an error
// that has the task tried again later.
func retryRaces(ctx context.Context, conn *pg.Conn, work func() error) (err error) {
	for range catalogAttempts {
		err = work()
		verdict := fault.NeedsPerson(err) || errors.Is(err, source.ErrChanged) || errors.As(err, new(*source.Reshaped))
		if err == nil || verdict || conn.IsClosed() || ctx.Err() != nil {
			return err
		}
	}
	if slices.Contains(missingObject, pg.Code(err)) {
		return fmt.Errorf("the catalog kept changing while it was read: %s", err.Error())
	}
	return err
}

// stillNamed is a condition for a query that reads the relation by its name. It is false if another
// table has taken that name, as can happen while the query waits for its lock.
func (r *relation) stillNamed() string {
	return fmt.Sprintf("%s::regclass::oid = %d", pg.Literal(pg.Qualified(r.name())), r.OID)
}

// changedIfMissing is for a statement that names tables, columns or types from an earlier description.
func changedIfMissing(err error) error {
	if code := pg.Code(err); code != "XX000" && slices.Contains(missingObject, code) {
		return source.ErrChanged
	}
	return err
}
