package source

import (
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
)

// RawCopier is a Source that can hand a sink of its own engine rows that nobody has to interpret.
type RawCopier interface {
	// CopyRaw is Copy for some columns of one range. It emits PostgreSQL's binary COPY format a row at
	// a time, the first with the header, and then the trailer as if it were a row.
	CopyRaw(ctx context.Context, id task.ID, keys change.Range, columns []string, exact bool, emit func([]byte) error) (Boundary, error)
}
