// Package sink is the contract between the pipeline and what it writes to. A Feed appends events as
// they are. A Store holds tables, and is written through the table adapter.
//
// Errors that need a person are fault.Stop; all others but task.ErrFenced are retried. Every call
// returns promptly when its context ends, and names its connections after the task that it was given.
// A call may leave a session for the next with package idle, whose pool ends with the task.
package sink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Sink is what a Feed and a Store have in common. Between calls it holds no connection but those
// that package idle keeps for a moment.
type Sink interface {
	Needs() Needs
	// Inspect is preflight for tables that are about to be copied. It changes nothing. A finding that
	// concerns one table names it.
	Inspect(ctx context.Context, id task.ID, tables []change.Table) (Inspection, error)
	// Owners names the jobs that own any of these tables, each with the highest generation that has
	// claimed one of its units, or zero if the ledger is not in the sink. It changes nothing.
	Owners(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error)
	// Evict ends the sessions and open loads of id's unit up to and including its generation, and
	// returns when they are gone.
	Evict(ctx context.Context, id task.ID) error
	// Drop fences every unit for good and gives up the job's tables, which keep their rows. It is safe to repeat.
	Drop(ctx context.Context, job uuid.UUID) error
}

// Feed is a sink that appends events. It commits them together with the ledger's entry.
type Feed interface {
	Sink
	// Claim fences the unit: when it returns, no lower generation can change the sink or the
	// ledger, or hold a lock there. It fails with task.ErrFenced unless id's generation is higher than
	// any before, and for a split that Plan has not recorded.
	Claim(ctx context.Context, id task.ID) (Writer, ledger.Entry, error)
}

// Needs is how a sink has to be fed.
type Needs struct {
	// Events is for a sink that keeps every change. It is given each change once, in order, with all
	// that the log has of the old row, and none that the source did not make. Every Feed needs it.
	Events bool
	// IgnoresCascades is for such a sink whose user does without the changes that a log leaves out.
	IgnoresCascades bool
	// OneStream is for a sink to which only the stream may write changes of the log. It gets no catch-up task.
	OneStream bool
	// AlwaysReplay is for a sink that commits rows and checkpoint separately, and so may be sent a
	// change again. Its batches hold only Truncate, Deletes and Upserts.
	AlwaysReplay bool
	// CommitInterval is the least time between commits, unless a batch is full or someone waits.
	CommitInterval time.Duration
	// OneSchema is for a sink that puts all tables in one database, whatever their schemas.
	OneSchema bool
	// Cascades is for a sink that carries out a batch's Cascades. Any other has the child tables
	// repaired from the source, which is ahead of the log, so it must also need AlwaysReplay.
	Cascades bool
	// MarksDeleted is for a Store that can keep deleted rows. It takes Delta.MarkDeletedAt and, even with
	// AlwaysReplay, Updates that leave all but the key and Baton's own columns Unchanged.
	MarksDeleted bool
	// InPlace is for a Store whose tables hold rows that a shadow would lack. A table that is Held is
	// given its columns by Create, and is then repaired in place, whatever the reason for its copy.
	InPlace bool
	// FinishesShadows is for a sink that needs BuildIndexes for every shadow, even one without indexes.
	FinishesShadows bool
	// BuildsInParallel is for a Store whose keys and indexes several tasks may build at once. Each may be
	// given a table with only some of its indexes, unless one is unique.
	BuildsInParallel bool
}

// Inspection is the result of preflight. Its lists are by table index, and may be nil.
type Inspection struct {
	Findings fault.Findings
	// Instance is equal for a source and a sink exactly when they are the same database.
	Instance string
	// Whole marks tables with constraints that ranges read at different times could break. Each is
	// copied in one snapshot, or through a shadow.
	Whole []bool
	// Held marks tables that exist and already belong to this job, so that their rows and columns are
	// no problem. A Store gets their copy through a shadow, and a Feed after a Truncate.
	Held []bool
	// Staged marks tables that are new to a Store which is already being read. They too are copied
	// through a shadow, so that no query sees a part of one.
	Staged []bool
}

// RowsTakenOver is the Cause of the advice on a table whose rows a job in mode existing repairs. Such a table counts as Held.
const RowsTakenOver = "these sink tables hold rows: those that differ from the source's will be overwritten, and those that the source lacks deleted"

// ErrNeedsCopy is returned by Alter if the sink refuses a change in place, for whatever reason.
var ErrNeedsCopy = errors.New("the sink cannot make the change in place")

// NeedsCopy returns ErrNeedsCopy with a reason, which is formatted as by fmt.Sprintf.
func NeedsCopy(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrNeedsCopy, fmt.Sprintf(format, args...))
}

// Session is what a Writer and a TableWriter have in common: one task's connection to the sink. It is not
// for concurrent use. After an error it can only be closed, except that Rollback may follow a fault.Stop
// from a write or Commit, and anything may follow ErrNeedsCopy, *Blocked or *Outdated.
type Session interface {
	ledger.Ledger
	// Create takes the tables for this job, and makes those that are missing. It refuses a table that
	// belongs to another job or, in a Store, holds rows. It is safe to repeat after a crash.
	Create(ctx context.Context, tables []change.Table) error
	// Alter follows a schema change, which may rename the table. No column's name passes to another
	// column, and the key stays. New indexes need not be built; a unique one that is gone must go.
	// It is safe to repeat after a crash, and is called between transactions, for a table that is not in use.
	Alter(ctx context.Context, alteration change.Alteration) error
	// Use names the tables that changes refer to by index. It comes before any write, and checks that
	// the sink can still take their rows.
	Use(ctx context.Context, tables []change.Table) error
	// Rollback abandons the open transaction, if there is one.
	Rollback(ctx context.Context) error
	// Close abandons the open transaction and closes the connections.
	Close()
}

// Writer takes events.
type Writer interface {
	Session
	// Write adds events to the open transaction, beginning one if need be. They are valid until it
	// returns. A large source transaction takes several calls, and Commit never comes inside one.
	Write(ctx context.Context, events Events) error
}

// Events is changes in the log's order, or rows of a copy. Each names its transaction.
type Events struct {
	*change.Buffer
	// Copied means that they are Inserts of a snapshot's rows, table by table, or the Truncates before a copy.
	Copied bool
	// Replay is as in change.Batch. A sink that needs Events can ignore it.
	Replay bool
	// Working may be nil. A writer that takes long over one event calls it whenever it gets on.
	Working func()
	// Boundaries are some of the points between the events' transactions, in order. They are given only when no
	// transaction is open. A writer may make the events up to one durable before the rest, by calling Commit
	// on the goroutine that called Write. That calls the writer's own Commit with the entry for the checkpoint.
	Boundaries []Boundary
	Commit     func(context.Context, offsets.Checkpoint) error
}

// Boundary is a point between two source transactions.
type Boundary struct {
	Mark       change.Mark
	Checkpoint offsets.Checkpoint
}
