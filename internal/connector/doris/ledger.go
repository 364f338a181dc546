package doris

import (
	"context"

	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
)

// journalPrefix starts the keys of all that the sink keeps in the job's journal.
const journalPrefix = "doris/"

// work is what a unit's head says of its last task's loads.
type work struct {
	// Loads is how many labels the task had used when it wrote the head. Later ones are not recorded.
	Loads int `json:"loads,omitempty"`
	// Round is the loads that may have been committed since the unit's entry was stored.
	Round *round `json:"round,omitempty"`
	// Finished is set from a split's commit until it writes again. Meanwhile it has nothing open.
	Finished bool `json:"finished,omitempty"`
}

type head = ledger.Head[work]

// endLoads is the writer's ledger.Ender.
func (w *writer) endLoads(ctx context.Context, last head, removed bool) (*ledger.Stored, error) {
	r := last.Work.Round
	upTo := w.id.Predecessors()
	if removed {
		if last.Work.Finished {
			return nil, nil
		}
		if r != nil {
			r.Entry = nil // so that it is aborted
		}
		upTo = task.ID{Job: w.id.Job, Unit: last.Unit, Generation: last.Generation}
	}
	complete, err := w.cluster.endWork(ctx, upTo, last)
	if err != nil || !complete {
		return nil, err
	}
	return r.Entry, w.cluster.awaitVisible(ctx, r)
}

// Plan implements ledger.Ledger.
func (w *writer) Plan(ctx context.Context, entries []ledger.Entry) error {
	return w.explain(ctx, w.Claim.Plan(ctx, entries))
}
