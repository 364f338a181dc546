package pipeline

import (
	"context"
	"log/slog"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/compare"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/reader/plan"
)

// compareBytes is the memory for rows that one side has given and the other has not yet. More go to files.
const compareBytes = 16 << 20

func (p *Pipeline) comparison() *compare.Comparison {
	return &compare.Comparison{
		Spec: &p.task.Spec, Ends: p.ends, ID: p.task.ID, Budget: compareBytes,
		Progress: func(*compare.Table, uint64, uint64) { p.watchdog.beat() },
	}
}

// repairTask makes the task's tables equal to a snapshot of the source, and leaves the last commit to its caller.
func (p *Pipeline) repairTask(ctx context.Context, writer *output, t *plan.Task) error {
	if err := writer.Use(ctx, transform.Sinks(t.Written())); err != nil {
		return err
	}
	if boundary := p.unchangedSinceCopy(ctx, t); boundary != nil {
		t.SetBoundary(boundary)
		return nil
	}
	how := compare.Repair{Exact: p.task.Spec.Mode != job.Snapshot}
	for _, table := range t.Tables {
		how.Groups = append(how.Groups, table.Group)
		if table.InPlace {
			how.Commit = func(ctx context.Context) error { return p.storeTask(ctx, writer, t) }
		}
	}
	how.Apply = func(ctx context.Context, batch *change.Batch) error {
		// The task waits for the job's copy rate once it has committed.
		for _, delta := range batch.Deltas {
			for range len(delta.Inserts) + len(delta.Updates) + len(delta.Upserts) {
				p.pacer.row()
			}
		}
		return writer.store.Apply(ctx, batch)
	}
	results, err := p.comparison().Repair(ctx, t.Written(), how)
	for i, result := range results {
		table := &t.Tables[i]
		if table.Boundary = result.Boundary; table.InPlace {
			table.Repaired = &result.Written
			slog.InfoContext(ctx, "repairing a table in place", "job", p.task.Spec.Name, "table", table.Name,
				"updated", result.Written.Updated, "inserted", result.Written.Inserted, "deleted", result.Written.Deleted)
		}
	}
	return err
}

// unchangedSinceCopy returns a boundary if the tables have just been copied, and the log shows that
// nothing has changed them since before their first split. They then need no repair.
func (p *Pipeline) unchangedSinceCopy(ctx context.Context, t *plan.Task) source.Boundary {
	began := t.Position.Position
	if began == nil || slices.ContainsFunc(t.Tables, func(table plan.Table) bool { return table.InPlace }) {
		return nil
	}
	// An error is no reason to stop, since the repair does without the log.
	head, err := p.ends.Source.Head(ctx, p.task.ID, began)
	if err != nil {
		return nil
	}
	if !began.Covers(head) {
		ctx, cancel := context.WithTimeout(ctx, p.task.Spec.TaskTimeout/2)
		defer cancel()
		if changed, err := p.ends.Source.Pending(ctx, p.task.ID, p.task.ID.Job, t.Sources(), began, head); changed || err != nil {
			p.watchdog.beat()
			return nil
		}
	}
	// Only a Cascading source has copied tables repaired while it follows the log.
	return source.BoundaryAt(head)
}
