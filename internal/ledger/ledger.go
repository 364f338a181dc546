// Package ledger is the contract for a job's durable record of its own progress. A ledger is kept
// in the sink if that has transactions, and otherwise in the coordinator's journal.
package ledger

import (
	"context"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Version identifies one table definition among those of a unit.
type Version uint32

// WrapperVersion holds no table definition. It is reserved for a small record of a wrapper around the
// sink, which may be stored again with every commit.
const WrapperVersion Version = 0

// Entry is a unit's record in the ledger.
type Entry struct {
	Unit     task.Unit
	Position offsets.Position // nil for a split, and for a stream without a checkpoint
	// State is the pipeline's, in UTF-8, and is nil in a new entry. To store nil keeps what is stored.
	State []byte
	// Definitions are the table definitions that State refers to, in UTF-8. They are large and rarely
	// change, so each is stored once. The entry from a claim has all of the unit's. An entry that is
	// stored has only the new ones, and a nil value for each that is to be removed. Storing a
	// version again replaces it. They are stored atomically with the entry, and removed with their unit.
	Definitions map[Version][]byte
}

// Ledger is one task's access to the ledger. A write fails with task.ErrFenced, and keeps nothing,
// once a higher generation has claimed the task's unit.
type Ledger interface {
	// Commit stores the entry of the task's own unit. All that the task has written to the sink
	// is durable no later than the entry.
	Commit(ctx context.Context, entry Entry) error
	// Plan stores the stream's entry and those of new splits, and removes and fences all other splits.
	// If it does not finish, the stream's entry stays as it was. A split's unit is never used again.
	// Only the stream calls it, and never inside an open transaction.
	Plan(ctx context.Context, entries []Entry) error
	// Splits returns the entries of the job's splits, by unit, without their definitions.
	Splits(ctx context.Context) ([]Entry, error)
}

// Reader reads a ledger that is kept in the sink, from outside the job.
type Reader interface {
	// Streams returns the stream's entry, without its definitions, of each job that owns one of the
	// sink's tables with these names.
	Streams(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]Entry, error)
}
