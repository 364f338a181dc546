package pipeline

import (
	"context"
	"errors"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/reader/plan"
)

// settleByDate brings the splits of a job without a log to one snapshot. A row that has been as it is
// since before the first split is in the sink already. With all others written again, the sink has
// every row of the snapshot, so it has no more exactly if their numbers agree. That also holds over
// whatever an earlier attempt has committed.
func (s *settler) settleByDate(ctx context.Context) error {
	all := s.part(func(*settledTable) bool { return true })
	if err := s.writer.Use(ctx, transform.Sinks(all.tables)); err != nil {
		return err
	}
	err := s.ends.Source.(source.Dating).Hold(ctx, s.task.ID, all.sources, func(snapshot source.DatedSnapshot) error {
		for i, t := range all.states {
			if err := s.repairer(snapshot, all.tables, i).since(ctx, snapshot, t); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, source.ErrChanged) {
		s.split.GiveUpAll()
		return nil
	}
	s.split.Mapped += s.writer.takeMapped()
	return err
}

// since repairs what has changed since the table's boundary. Without one, it fills the table.
func (r *repairer) since(ctx context.Context, snapshot source.DatedSnapshot, state *settledTable) error {
	if state.Boundary != nil {
		if err := r.sendRecent(ctx, snapshot, state.Boundary); !errors.Is(err, source.ErrUndated) && !errors.Is(err, errKeysDiffer) {
			return err
		}
		// A sink may commit part of what follows, and then lack old rows.
		state.Boundary = nil
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	return r.refill(ctx)
}

func (r *repairer) sendRecent(ctx context.Context, snapshot source.DatedSnapshot, boundary source.Boundary) error {
	// A sink that commits part of a split may have rows from attempts before the boundary.
	if snapshot.Quiet(r.index, boundary) && !r.ends.Sink.Needs().AlwaysReplay {
		return nil
	}
	rows, err := snapshot.Recent(ctx, r.index, r.kept, boundary, r.paced(ctx, &r.pending.Upserts), r.watchdog.beat)
	if err == nil {
		err = r.flush(ctx)
	}
	if err != nil {
		return err
	}
	if held, err := r.writer.store.Count(ctx, r.index); err != nil || held == rows {
		return err
	}
	return r.reconcile(ctx, nil)
}

// startOver removes the rows that earlier attempts left of the tables that a split has whole. In a
// job that only copies, nothing else may ever learn that the source has deleted some of them.
func (p *Pipeline) startOver(ctx context.Context, writer *output, split *plan.Task) error {
	if p.task.Spec.Mode != job.Snapshot || !p.ends.Sink.Needs().AlwaysReplay {
		return nil
	}
	var batch change.Batch
	for table, keys := range split.Ranges {
		if keys.Lower != nil || keys.Upper != nil {
			continue
		}
		rows, err := writer.store.Count(ctx, table)
		if err != nil {
			return err
		}
		if p.watchdog.beat(); rows > 0 {
			batch.Deltas = append(batch.Deltas, &change.Delta{Table: table, Truncate: true})
		}
	}
	return writer.store.Apply(ctx, &batch)
}
