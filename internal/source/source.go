// Package source is the contract between the pipeline and a database that is read.
//
// Errors that need a person are fault.Stop; all others are retried. Every call returns promptly
// when its context ends, and names its connections after the task that it was given.
// A call may leave a session for the next with package idle, whose pool ends with the task.
package source

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/condition"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Source is one job's source. Between calls it holds no connection but those that package idle keeps
// for a moment. Copy, Snapshot and Seek give only the rows that meet transform.FilterOf, and its log gives
// all. A job uses it only through transform.Wrap.
type Source interface {
	Observer
	Snapshotter
	// Inspect is preflight: it describes the job's tables as they are now, and changes nothing. A
	// finding that concerns one table names it. Every description that a source gives has been through
	// transform.Redact, and its rows hold NULL for the columns that are Excluded.
	Inspect(ctx context.Context, id task.ID) (Inspection, error)
	// Pin makes the source keep its log for these tables too, and returns a checkpoint for them at
	// the present end of the log. Any read that begins later sees every transaction up to there. It
	// is called for every copy of a job's life, also while the same task reads the log for other tables.
	// It calls admit between connecting and making anything: a task that is admitted then has a
	// session that a later Drop will find, so it cannot leave a slot behind a dropped job.
	Pin(ctx context.Context, id task.ID, tables []change.Table, admit func(context.Context) error) (offsets.Checkpoint, error)
	// Awaited names open transactions that a Pin of the same task may be waiting for, or returns nothing.
	Awaited(ctx context.Context, id task.ID) (string, error)
	// Divide cuts each table into ranges of about splitBytes that together hold every possible
	// key, or into one range if whole says so or it has no key.
	Divide(ctx context.Context, id task.ID, tables []change.Table, whole []bool, splitBytes int64) ([][]change.Range, error)
	// Copy reads the ranges in one snapshot. Rows are valid until emit returns; part is an index
	// into ranges. If exact is set it also says which transactions the snapshot holds.
	Copy(ctx context.Context, id task.ID, ranges []change.Range, exact bool, emit func(part int, row change.Row) error) (Boundary, error)
	// Follow ends the sessions of id's predecessors and makes sure that the log still reaches back
	// to the checkpoint. A task follows again, after closing the last Log, whenever its set of tables
	// changes: the tables may be none, or fewer than the checkpoint was made for. A task other
	// than the stream reads beside it: its Confirm frees none of the job's log, and Follow and Read
	// may fail with ErrOneReader.
	Follow(ctx context.Context, id task.ID, tables []change.Table, from offsets.Checkpoint) (Log, error)
	// Join merges the source states of two checkpoints at the same position. The second is for tables that
	// have just been copied, and has the last word on them.
	Join(live, copied []byte) ([]byte, error)
	// Counters is Log.Counters for a job that follows no log.
	Counters(ctx context.Context, id task.ID, tables []change.Table) ([]change.Counter, error)

	// Evict ends the sessions of id's unit up to and including its generation, with their
	// statements, and returns when they are gone.
	Evict(ctx context.Context, id task.ID) error
	// Guard does for a job without a running task what Log.Audit does to protect the source's
	// writers. It returns a fault.Stop if it had to act. Its Backlog is zero if the source keeps no
	// log for the job.
	Guard(ctx context.Context, job uuid.UUID) (Backlog, error)
	// Drop ends the job's sessions and removes what Pin made. It is safe to repeat.
	Drop(ctx context.Context, job uuid.UUID) error
}

// ErrChanged is returned by Pin, Divide and Copy if a table is no longer as it was described.
var ErrChanged = errors.New("the table's definition changed during its copy")

// ErrForked is the cause of a fault.Stop from Follow if the source may have lost changes that the
// sink holds: those up to the checkpoint or, if that has a ReplayUntil, those that a copy has read.
var ErrForked = errors.New("the source's history has forked")

// ErrOneReader means that no task but the stream can read the log now.
var ErrOneReader = errors.New("the source does not let a second task read its log")

// Inspection is the result of preflight.
type Inspection struct {
	Tables   []change.Table
	Findings fault.Findings
	// Instance is equal for a source and a sink exactly when they are the same database.
	Instance string
}

// Boundary tells the transactions that a copy holds from those that it lacks, in a format of the source's own.
type Boundary []byte

// Log is a task's session with the source's log. Read runs once; the other methods may be called
// from other goroutines before and while it does.
type Log interface {
	// Read delivers the transactions after the checkpoint, in commit order, until ctx ends or an
	// error occurs. It keeps the connection alive while the receiver blocks. At a schema change it
	// returns *Reshaped, which applies at the last Commit; the open transaction is read again after it.
	Read(ctx context.Context, options ReadOptions, to Receiver) error
	// Confirm tells the source that the sink is durable up to a position. It does not block.
	Confirm(offsets.Position)
	// Keep moves ReadOptions.Keep on. It does not block.
	Keep(offsets.Position)
	// Trim is for a source that keeps much log before a confirmed position until it is prompted. It does
	// nothing for a stream that is far behind. It may call reach, which returns when all that the source
	// has by then is confirmed. It is not for a Read with a Keep, and only one goroutine calls it.
	Trim(ctx context.Context, reach func(context.Context) error) error
	// Head returns a position that covers every transaction committed so far, and that Read will
	// reach even if nothing more is written.
	Head(ctx context.Context) (offsets.Position, error)
	// Audit looks for changes to the tables that the log does not show, and measures the log. It
	// returns *Reshaped only for revisions that are right at any position from the checkpoint on.
	Audit(ctx context.Context) (Backlog, error)
	// End returns where the log ended at the last Audit. Unlike Head, it writes nothing to the source.
	End() offsets.Position
	// RecentlyAltered lists, by index, the tables that the last Audit found changed at a moment which the sink
	// has yet to pass. Until then the log may hold rows of theirs that broke a constraint while it was lifted.
	RecentlyAltered() []int
	// Tables lists the tables that the job selects now.
	Tables(ctx context.Context) ([]change.Name, error)
	// Counters reads the sequences or auto-increment counters that the role may see.
	Counters(ctx context.Context) ([]change.Counter, error)
	Close()
}

// Judge is the Log of a source whose tables can be filtered.
type Judge interface {
	// Judge has the server say whether values meet a test on one of the tables. The receiver of Read may call it.
	Judge(ctx context.Context, table int, test *condition.Test, values change.Row) (bool, error)
}

// ReadOptions says what the sink holds.
type ReadOptions struct {
	// ReplayUntil starts as the checkpoint's. Up to there, no change may depend on a row of the
	// sink under another key, except in a table with a boundary. A source that reads current rows to
	// avoid that moves ReplayUntil past the moment of the read.
	ReplayUntil offsets.Position
	// Boundaries holds, by table index, the boundary of each table that was copied exactly. Read leaves out
	// the changes that such a copy already holds.
	Boundaries map[int]Boundary
	// Splits is Boundaries for the tables that reached a sink of events in several splits, in the order of their keys.
	Splits map[int][]Split
	// CompleteRows forbids Unchanged values, for a sink that may lack the row or cannot keep them.
	CompleteRows bool
	// NeedsComplete, if set, is asked about each update that has Unchanged values, and can forbid them in that one.
	NeedsComplete func(change.Change) (bool, error)
	// WholeOld marks, by table index, the tables whose old rows are to be as for a sink that needs events.
	WholeOld map[int]bool
	// Keep, if set, is the furthest position to confirm: other tables will need the log after it.
	Keep offsets.Position
	// Until, if set, is a position that some Commit must cover before any change past it is delivered.
	Until offsets.Position
}

// HoldsBack reports whether Read may deliver changes past Keep, whose log the source must not let go of.
func (o ReadOptions) HoldsBack() bool {
	return o.Keep != nil && (o.Until == nil || !o.Keep.Covers(o.Until))
}

// Receiver takes what Log.Read delivers. Calls block while the sink is behind.
type Receiver interface {
	// Change adds to the open transaction. Its rows are valid until it returns.
	Change(change.Change) error
	// Commit ends a transaction, or with no changes before it moves an idle position on.
	Commit(offsets.Checkpoint) error
	// Heard reports a sign of life, at least once a second from a healthy source. Searching means
	// that the source has moved closer to the checkpoint, but has yet to reach it.
	Heard(searching bool)
}

// Backlog measures the source's log against the job's checkpoint.
type Backlog struct {
	LagBytes      uint64 // written since the checkpoint
	RetainedBytes uint64 // kept for the job
	// Reshaping means that Read will return *Reshaped before long, even if nothing more is written,
	// unless the change is undone first.
	Reshaping bool
}
