package source

import (
	"context"
	"errors"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Snapshot is some tables at one instant, by their index.
type Snapshot interface {
	// Read gives some columns, among them the key's, of each row. Rows are valid until emit returns.
	Read(ctx context.Context, table int, columns []int, emit func(change.Row) error) error
}

// Cascading is a Source whose tables may have References. Its boundaries are those of BoundaryAt.
type Cascading interface {
	// Hold lends a snapshot, with the position that parts the transactions on the tables into those
	// that it holds and those that it lacks. Like Copy, it may return ErrChanged before any row.
	Hold(ctx context.Context, id task.ID, tables []change.Table, use func(Snapshot, offsets.Position) error) error
	// Reread is Snapshot.Read of a table as it is now, with at least the transactions up to a position
	// that the log has delivered. It too may return ErrChanged before any row.
	Reread(ctx context.Context, id task.ID, table change.Table, after offsets.Position, columns []int, emit func(change.Row) error) error
}

// BoundaryAt is the boundary of a table that holds exactly the transactions up to a position.
func BoundaryAt(position offsets.Position) Boundary { return Boundary(offsets.Encode(position)) }

// Dating is a Source that can tell, without a log, which rows were written since a copy read them.
// In a job that only copies, that is what the boundary of an exact Copy of one table is for.
type Dating interface {
	// Earliest returns a boundary that stands for two copies of one table.
	Earliest(a, b Boundary) (Boundary, error)
	// Hold lends a snapshot. Like Copy, it may return ErrChanged before any row.
	Hold(ctx context.Context, id task.ID, tables []change.Table, use func(DatedSnapshot) error) error
}

// DatedSnapshot is a Snapshot of a Dating source.
type DatedSnapshot interface {
	Snapshot
	// Quiet is true only if the table is as it was at the boundary. It reads no row.
	Quiet(table int, since Boundary) bool
	// Recent is Read for at least those rows that may not have been as they are ever since the boundary.
	// It returns the number of all rows, or ErrUndated before any. It calls scanned as it gets on.
	Recent(ctx context.Context, table int, columns []int, since Boundary, emit func(change.Row) error, scanned func()) (uint64, error)
}

// ErrUndated means that any row of a table may have changed.
var ErrUndated = errors.New("the table's rows do not show whether they have changed")
