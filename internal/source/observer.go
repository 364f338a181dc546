package source

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Reader reads the tables of a database that need not be a job's source.
type Reader interface {
	// Inspect, Divide and Copy are those of Source.
	Inspect(ctx context.Context, id task.ID) (Inspection, error)
	Divide(ctx context.Context, id task.ID, tables []change.Table, whole []bool, splitBytes int64) ([][]change.Range, error)
	Copy(ctx context.Context, id task.ID, ranges []change.Range, exact bool, emit func(part int, row change.Row) error) (Boundary, error)
	// Seek opens a session that reads rows by key.
	Seek(ctx context.Context, id task.ID) (Seeker, error)
}

// ErrCannotSeek is for a key that the server cannot be trusted to find.
var ErrCannotSeek = errors.New("rows cannot be looked up by this key")

// Seeker is a session without an open transaction. After an error it can only be closed.
type Seeker interface {
	// Find reads the rows that have these keys now, and perhaps others, each once. Rows are valid until emit returns.
	Find(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error
	Close()
}

// Observer looks at a job's source from outside the job, and does not disturb it.
type Observer interface {
	Reader
	// Head is Log.Head, for a job whose checkpoint is like the given one.
	Head(ctx context.Context, id task.ID, like offsets.Position) (offsets.Position, error)
	// Pending reports whether the log holds a change to the tables between the job's checkpoint and a head
	// that the checkpoint does not cover.
	Pending(ctx context.Context, id task.ID, job uuid.UUID, tables []change.Table, checkpoint, head offsets.Position) (bool, error)
}
