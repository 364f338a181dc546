package source

import (
	"context"
	"errors"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Snapshotter is a database whose tables can be read many times at one instant.
type Snapshotter interface {
	// Snapshot lends the tables as they are at one instant. Like Copy, it may return ErrChanged
	// before it does, and gives a boundary if exact is set. An error from use is returned as it is.
	Snapshot(ctx context.Context, id task.ID, tables []change.Table, exact bool, use func([]TableSnapshot) error) (Boundary, error)
}

// ErrBusy means that the source found no moment at which it could tell the boundary of a snapshot of so many
// tables. It may find one for fewer, or later.
var ErrBusy = errors.New("waiting for a pause in the writes")

// TableSnapshot is one table of a snapshot. The tables of a snapshot are not for concurrent use.
type TableSnapshot interface {
	// Read gives the rows of a part as Copy would. They are valid until emit returns.
	Read(ctx context.Context, part Part, emit func(change.Row) error) error
	// Hashing describes how the server hashes these columns. If two tables give the same answer, equal
	// sums mean equal rows, although different sums need not mean different ones. The answer is empty
	// if the rows cannot be hashed, or if the bounds do not ascend in this table's order of keys.
	Hashing(ctx context.Context, columns []int, bounds []change.Row) (string, error)
	// Sums has the server hash the rows of a part, and add the hashes up in buckets of so many bits,
	// which are no fewer than the part's. It leaves out empty buckets.
	Sums(ctx context.Context, part Part, bits int) (map[uint32]Sum, error)
}

// Part is the rows of a table that are in a range of keys, and in some buckets. The zero value is all rows.
type Part struct {
	// Lower and Upper are as in change.Range. They may have only the first columns of the key.
	Lower, Upper change.Row
	Hash         Hash
	// A row's bucket is the lowest Bits bits of a hash of its key. With no bits, Buckets is ignored.
	Bits    int
	Buckets []uint32
}

// Hash says what is hashed, by column index.
type Hash struct {
	// Key decides a row's bucket, and Columns its hash.
	Key, Columns []int
	// Seed is new in each comparison, so that no two rows are confused twice.
	Seed uint32
}

// Sum stands for the rows of a bucket.
type Sum struct {
	Rows uint64
	Hash string
}

// Cascading is a Source whose tables may have References. Its boundaries are those of BoundaryAt.
type Cascading interface {
	// AwaitVisible returns when a snapshot of the tables would hold every transaction up to a position that the log has delivered.
	AwaitVisible(ctx context.Context, id task.ID, tables []change.Table, position offsets.Position) error
}

// BoundaryAt is the boundary of a table that holds exactly the transactions up to a position.
func BoundaryAt(position offsets.Position) Boundary { return Boundary(offsets.Encode(position)) }
