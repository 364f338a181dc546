package sink

import (
	"context"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/task"
	"github.com/baton-cdc/baton/unfit"
)

// Observer looks at a sink from outside the job. It claims nothing and changes nothing.
type Observer interface {
	// ColumnLimits says what each column of another engine's table cannot hold. The sink has all of them.
	ColumnLimits(ctx context.Context, id task.ID, table change.Table) ([]unfit.Column, error)
}

// Ledger is a sink that keeps its ledger beside its tables.
type Ledger interface {
	// Streams returns the stream's entry of each job that owns one of the sink's tables with these names.
	Streams(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]Entry, error)
}
