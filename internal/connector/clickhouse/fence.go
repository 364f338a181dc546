package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/cenkalti/backoff/v5"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
)

// HTTP has no session that a successor could end, so a task makes one: an empty table, its token. Each of
// its statements that changes anything fails unless the token exists. A successor drops the token, and
// then kills the statements that are running, so none takes effect afterwards, however late it arrives.
//
// The task checks its journal after it has made the token. So either it learns that it has been
// replaced, or its successor will find the token.

// work is what a unit's head in the journal says of its last task.
type work struct {
	// Altering names a table that may have a constraint of the token's name. See writer.alterTable.
	Altering string `json:"altering,omitempty"`
}

// token starts the names of all tables that are to go with the task.
func token(id task.ID) string { return "_" + id.Session() }

// scratchName returns a new name for a table that is to go with the task.
func (w *writer) scratchName() string {
	w.scratch++
	return fmt.Sprint(token(w.id), "_", w.scratch)
}

func createToken(name string) string {
	return "CREATE TABLE IF NOT EXISTS " + name + " (nothing UInt8) ENGINE = Null"
}

// begin comes before the task changes anything.
func (w *writer) begin(ctx context.Context) error {
	if w.begun {
		return nil
	}
	if err := w.Note(ctx, work{}); err != nil {
		return err
	}
	w.begun = true
	if err := w.exec(ctx, createToken(token(w.id))); err != nil {
		return err
	}
	return w.Fence(ctx)
}

// guard is a condition that is true as long as the task has its token, and an error afterwards.
func (w *writer) guard() string { return "1 NOT IN (SELECT nothing FROM " + token(w.id) + ")" }

// rename renames the token there and back first, since the server stops at the first step that fails.
func (w *writer) rename(ctx context.Context, from, to string) error {
	return w.exec(ctx, fmt.Sprintf("RENAME TABLE %s TO %s, %[2]s TO %[1]s, %[3]s TO %[4]s", token(w.id), w.scratchName(), ident(from), ident(to)))
}

// exchange swaps two tables in one step, after swapping the token for another.
func (w *writer) exchange(ctx context.Context, a, b string) error {
	other := w.scratchName()
	return w.exec(ctx, createToken(other), fmt.Sprintf("EXCHANGE TABLES %s AND %s, %s AND %s", token(w.id), other, ident(a), ident(b)), "DROP TABLE "+other)
}

func (w *writer) drop(ctx context.Context, name string) error {
	doomed := w.scratchName()
	if err := w.rename(ctx, name, doomed); err != nil {
		return err
	}
	return w.exec(ctx, "DROP TABLE "+doomed)
}

// alterTable runs clauses of ALTER TABLE in one step. They cannot refer to the token, so the task gives the
// table a constraint instead. The clauses fail unless they can drop that, and a successor drops it first.
func (w *writer) alterTable(ctx context.Context, name string, clauses []string) error {
	if len(clauses) == 0 {
		return nil
	}
	alter := "ALTER TABLE " + ident(name)
	if err := w.Note(ctx, work{Altering: name}); err != nil {
		return err
	}
	if err := w.exec(ctx, alter+" ADD CONSTRAINT IF NOT EXISTS "+token(w.id)+" CHECK true"); err != nil {
		return err
	}
	err := w.Fence(ctx)
	if err == nil {
		err = w.exec(ctx, alter+" DROP CONSTRAINT "+token(w.id)+", "+strings.Join(clauses, ", "))
	}
	if err != nil {
		_ = w.dropConstraint(ctx, w.id, name) // one that is left admits every row
	}
	return err
}

func (c *client) dropConstraint(ctx context.Context, id task.ID, table string) error {
	err := c.exec(ctx, "ALTER TABLE "+ident(table)+" DROP CONSTRAINT IF EXISTS "+token(id))
	if code(err) == proto.ErrUnknownTable {
		return nil
	}
	return err
}

// evict ends a unit's tasks up to and including id's generation. Last is the unit's head.
func (c *client) evict(ctx context.Context, id task.ID, last ledger.Head[work]) error {
	if last.Work.Altering != "" && last.Generation <= id.Generation {
		if err := c.dropConstraint(ctx, task.ID{Job: id.Job, Unit: id.Unit, Generation: last.Generation}, last.Work.Altering); err != nil {
			return err
		}
	}
	return c.endTasks(ctx, id.SessionPrefix(), id.Generation)
}

// endTasks drops the tables, and then kills the statements, of the tasks whose sessions' names start with a
// prefix and go on with a number up to a limit. It returns when none is left.
func (c *client) endTasks(ctx context.Context, prefix string, limit task.Generation) error {
	named := func(name, prefix string) string {
		return fmt.Sprintf(`startsWith(%s, '%s') AND toUInt64OrZero(extract(substring(%[1]s, %[3]d), '^\\d+')) <= %[4]d`, name, prefix, len(prefix)+1, limit)
	}
	c = c.unnamed()
	pauses := &backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		tables, err := c.query(ctx, "FROM system.tables WHERE database = currentDatabase() AND "+named("name", "_"+prefix), "name")
		for i := 0; i < len(tables) && err == nil; i++ {
			err = c.exec(ctx, "DROP TABLE IF EXISTS "+ident(tables[i][0]))
		}
		var killed []byte // a row for each statement that is still running
		if err == nil {
			killed, err = c.fetch(ctx, "KILL QUERY WHERE "+named("Settings['log_comment']", prefix)+" ASYNC", nil)
		}
		if err == nil && len(tables)+len(killed) > 0 {
			return struct{}{}, errors.New("an earlier task's statements are still running in ClickHouse")
		}
		return struct{}{}, backoff.Permanent(err)
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	return err
}

// explain tells a task that has been replaced so, since a missing token looks like a fault that needs a person.
func (w *writer) explain(ctx context.Context, err error) error {
	refusal, ok := errors.AsType[*serverError](err)
	if !ok || !fault.NeedsPerson(err) {
		return err
	}
	if fenced := w.Fence(ctx); fenced != nil {
		return fenced
	}
	if tokens, lookErr := w.describe(ctx, token(w.id)); w.begun && lookErr == nil && len(tokens) == 0 {
		return fmt.Errorf("the task was evicted from ClickHouse: %w", refusal)
	}
	return err
}
