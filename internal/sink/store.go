package sink

import (
	"context"
	"io"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

// Store is a sink that holds tables.
type Store interface {
	Sink
	// Claim is as for a Feed.
	Claim(ctx context.Context, id task.ID) (TableWriter, ledger.Entry, error)
	// Shadow names the table in which a copy run gathers rows before they replace a table's. Create is
	// told what a shadow Replaces. To every other method it is a table like any other.
	Shadow(job uuid.UUID, run int, table change.Name) change.Name
	// ColumnLimits says what each column of another engine's table cannot hold. If the sink has yet to make
	// the table, it answers for the one that it would make, or with an error. It claims nothing and changes nothing.
	ColumnLimits(ctx context.Context, id task.ID, table change.Table) ([]unfit.Column, error)
}

// TableWriter is a task's session with a Store.
type TableWriter interface {
	Session
	Builder
	unfit.Limited
	// Apply adds a batch to the open transaction, beginning one if need be. Until BuildKeys has run,
	// a table's deltas hold only Truncate and Inserts.
	Apply(ctx context.Context, batch *change.Batch) error
	// Extras declares the optional parts that the writer has.
	Extras() Extras
}

// Builder is the part of a TableWriter that finishes a copy. Each call is safe to repeat after a crash
// at any point of it, and none is made inside an open transaction. Like Alter, each waits for a lock for
// about LockPatience, and then returns *Blocked. Swap and Discard may come between two batches, for a
// table that is not in use.
type Builder interface {
	// BuildKeys runs after the copy, in a task of its own like BuildIndexes, and gives the tables that Create made their keys.
	BuildKeys(ctx context.Context, tables []change.Table) error
	// BuildIndexes runs once the sink is consistent, and gives the tables that Create made their
	// secondary indexes. It returns advice on those that it had to leave out.
	BuildIndexes(ctx context.Context, tables []change.Table) (fault.Findings, error)
	// Swap gives a table the columns, key and rows of its finished shadow in one step for its readers,
	// and removes the shadow; if that is gone, so is the work. What users attached to the table (views,
	// grants, triggers, indexes, columns of their own) stays. Before is the table as the job last
	// wrote it; it may have been left without its key.
	Swap(ctx context.Context, shadow change.Name, before, after change.Table) error
	// Discard removes a shadow, if it exists.
	Discard(ctx context.Context, shadow change.Name) error
	// AdvanceCounters moves the sequences or auto-increment counters of the tables in use past the
	// source's or, where those are not given, past the values in the table. It is called several times a
	// minute, so it takes no lock where nothing has to move. It moves all that it can before it returns *Blocked.
	AdvanceCounters(ctx context.Context, counters []change.Counter) error
}

// Extras is the optional parts of a TableWriter. Each may be nil.
type Extras struct {
	// Working asks the server, over another connection, whether the writer's statement is getting on,
	// as opposed to waiting for a lock or not running at all. It is called while other methods run.
	Working func(ctx context.Context) bool
	// Blocker likewise asks whose lock the statement is waiting for. It answers as Blocked.By does, or with nothing.
	Blocker func(ctx context.Context) string
	// Latest reads, of the rows in a table's scope that have these values in these columns, the one with
	// the highest change.SequenceColumn below a number, or returns nil. It sees all that was applied, and gives the row
	// in a form that Apply takes. A history needs it for the values that the source's log omits.
	Latest func(ctx context.Context, table int, columns []int, values change.Row, before uint64) (change.Row, error)
	// TablesPerCommit, if not zero, is about how many tables the server lets one transaction write.
	TablesPerCommit int
	Raw             RawLoader
	Parallel        Parallel
}

// RawLoader takes a split's rows as a source of its own engine sent them.
type RawLoader interface {
	// RawColumns names the columns that LoadRaw expects, or none if a value of the table could mean
	// something else to the sink than to the source.
	RawColumns(table int) []string
	// LoadRaw is Apply for rows in PostgreSQL's binary COPY format. It returns their number.
	LoadRaw(ctx context.Context, table int, rows io.Reader) (uint64, error)
}

// Parallel is for a server in which several transactions can write at once, and that checks its unique indexes across
// them. Its writers have Working and Blocker. They take Rollback after any error of Apply, and can go on if that succeeds.
type Parallel interface {
	// UniqueIndexes lists the columns of each unique index of a table in use, other than its key. It may leave out
	// those that are not on whole columns of the table.
	UniqueIndexes(table int) [][]int
	// OpenAnother opens another writer for the task and the tables in use. Each may apply while the others apply or commit.
	// It fails if the task is fenced, since no eviction would then end that session. It also fails on any server but the
	// first writer's: after a failover, a checkpoint there would pass rows that only the old server has.
	OpenAnother(ctx context.Context) (TableWriter, error)
}
