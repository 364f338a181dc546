package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// Owner names the job that owns the spec's tables in the sink, and the highest generation in its
// ledger. That is zero if the sink does not keep the ledger itself.
func (p Pair) Owner(ctx context.Context) (none task.ID, _ error) {
	tables, err := p.Tables(ctx)
	if err != nil {
		return none, err
	}
	for i, name := range tables {
		tables[i] = transform.Of(p.spec, change.Table{Name: name}).Into
	}
	owners, err := p.Sink.Owners(ctx, task.ID{Job: uuid.New()}, tables)
	switch jobs := slices.Collect(maps.Keys(owners)); {
	case err != nil:
		return none, err
	case len(jobs) == 0:
		return none, fault.Stopf("check `to` and `rename`, or start it as a new job with `baton apply` or `baton run`",
			"no job owns any of these tables in the sink %s", p.spec.To)
	case len(jobs) > 1:
		return none, fault.Stopf("use the job file that the job was running with",
			"these tables belong to %d jobs in the sink, such as %s and %s", len(jobs), jobs[0], jobs[1])
	default:
		return task.ID{Job: jobs[0], Generation: owners[jobs[0]]}, nil
	}
}
