package source

import (
	"context"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/task"
)

// Snapshot is some tables at one instant, by their index.
type Snapshot interface {
	// Read gives some columns, among them the key's, of each row. Rows are valid until emit returns.
	Read(ctx context.Context, table int, columns []int, emit func(change.Row) error) error
}

// Cascading is a Source whose tables may have References. Its cuts are those of CutAt.
type Cascading interface {
	// Hold lends a snapshot, with the position that parts the transactions on the tables into those
	// that it holds and those that it lacks. Like Copy, it may return ErrChanged before any row.
	Hold(ctx context.Context, id task.ID, tables []change.Table, use func(Snapshot, offsets.Position) error) error
}

// CutAt is the cut of a table that holds exactly the transactions up to a position.
func CutAt(position offsets.Position) Cut { return Cut(offsets.Encode(position)) }
