package engine

import (
	"context"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
)

// Tables lists the source tables that the job takes now.
func (p Pair) Tables(ctx context.Context) ([]change.Name, error) {
	found, err := p.Source.Inspect(ctx, task.ID{Job: uuid.New()})
	if err == nil && len(found.Tables) == 0 {
		err = found.Findings.Err()
	}
	names := make([]change.Name, len(found.Tables))
	for i := range found.Tables {
		names[i] = found.Tables[i].Name
	}
	return names, err
}
