package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/compare"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
)

// A sink that may be sent a change twice cannot carry out a cascade: the second time it would meet
// rows that came after it. So the child tables that a cascade can have reached are compared with the
// source as it is now, and repaired, before the checkpoint passes the cascade.
//
// That is right although the source is ahead of the log. If the last change to a row is in the log,
// it is applied whole after every repair that could have read something older. If it is a cascade,
// its repair comes after all of the row's changes in the log. The same holds over splits that were
// read at different times, and over whatever a crash repeats, so such a copy needs no repair of its own.

// children is what an applier keeps for such a sink.
type children struct {
	effects []*change.Effect // by table; nil unless a cascade has come since the last repair
	// restUntil is when the log has had as much time as the last repair took.
	restUntil time.Time
}

// noteCascades notes the cascades among the changes, if the sink cannot carry them out.
func (a *applier) noteCascades(changes *change.Buffer) {
	if a.ends.Sink.Needs().Cascades {
		return
	}
	for c := range changes.All() {
		if c.Op != change.Cascade {
			continue
		}
		for len(a.children.effects) < len(a.tables) {
			a.children.effects = append(a.children.effects, new(change.Effect))
		}
		cause := c.Cause()
		a.children.effects[cause.Table].Add(&a.tables[cause.Table].Source.References[cause.Reference], cause.New == nil)
	}
}

// repairChildren reports whether the checkpoint may move to a position. While more transactions wait
// it lets one repair serve several batches, or else a backlog could take a repair for each and never end.
func (a *applier) repairChildren(ctx context.Context, position offsets.Position) (done bool, err error) {
	effects, began := a.children.effects, time.Now()
	if effects == nil {
		return true, nil
	}
	if a.queue.holdsCommit() && began.Before(a.children.restUntil) {
		return false, nil
	}
	// The sink is read in other sessions, so its rows are committed first, with the checkpoint that it has.
	if err := a.commit(ctx, a.checkpoint); err != nil {
		return false, err
	}
	change.Spread(a.set.Sources(), effects)
	for i, effect := range effects {
		if effect.None() {
			continue
		}
		err := a.repairChild(ctx, i, effect, position)
		if errors.Is(err, source.ErrChanged) {
			return false, source.DoubtGroup(a.set.Sources(), i, "the definition of "+a.tables[i].Source.Name.String()+" changed before a cascade into it was repaired")
		}
		if err != nil {
			return false, err
		}
	}
	a.children = children{restUntil: time.Now().Add(time.Since(began))}
	return true, nil
}

// repairChild repairs one of the session's tables from a snapshot that covers a position.
func (a *applier) repairChild(ctx context.Context, index int, effect *change.Effect, position offsets.Position) error {
	table := &a.tables[index].Source
	if err := a.ends.Source.AwaitVisible(ctx, a.task.ID, []change.Table{*table}, position); err != nil {
		return err
	}
	moved := slices.ContainsFunc(table.Key, func(column int) bool { return slices.Contains(effect.Updated, column) })
	how := compare.Repair{
		// In mode latest, a row that the sink lacks is one that the log will bring, or one that was never copied.
		SkipMissing: a.task.Spec.Mode == job.Latest && !moved,
		Apply: func(ctx context.Context, batch *change.Batch) error {
			batch.Deltas[0].Table = index
			return a.writer.store.Apply(ctx, batch)
		},
	}
	if len(effect.Updated) == 0 && len(table.Key) > 0 {
		how.Columns = compare.Keys
	}
	_, err := a.comparison().Repair(ctx, a.tables[index:index+1], how)
	return err
}
