package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// A cascade cannot be carried out over splits: it would meet rows from after it, and miss the
// children of rows that were gone before their split. So the log is replayed without cascades, and
// only their effects are noted. A group that had none is then exact. In any other, the sink has
// every row of the source, right but for the columns that a cascade may have updated, and perhaps
// rows that one deleted. A snapshot at the very position of the replay shows which.

var errSnapshotBehind = errors.New("the source's snapshot does not yet show all that its log does")

// settleCascades gives each table an outcome, and each that is settled a boundary.
func (s *settler) settleCascades(ctx context.Context) error {
	for {
		open := s.part(func(t *settledTable) bool { return t.Outcome == "" })
		if len(open.tables) == 0 {
			return nil
		}
		err := s.replay(ctx, open, nil)
		if err == nil {
			if open = s.firstReached(open); len(open.tables) > 0 {
				err = s.repairGroup(ctx, open)
			}
		}
		if err != nil {
			err = s.giveUpChanged(ctx, open, err)
		}
		if err == nil {
			err = s.save(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// part is some whole groups of the task's tables.
type part struct {
	tables  []transform.Table
	sources []change.Table
	states  []*settledTable
}

func (s *settler) part(wanted func(*settledTable) bool) (p part) {
	for i, t := range s.split.Written() {
		if wanted(&s.Tables[i]) {
			p.tables, p.sources, p.states = append(p.tables, t), append(p.sources, t.Source), append(p.states, &s.Tables[i])
		}
	}
	return p
}

// firstReached settles the groups that no cascade has reached, and returns one of the others, if any is left.
func (s *settler) firstReached(open part) part {
	reached, first := map[int]bool{}, 0
	for _, t := range slices.Backward(open.states) {
		if !t.Effect.None() {
			reached[t.Group], first = true, t.Group
		}
	}
	for _, t := range open.states {
		if !reached[t.Group] {
			t.Outcome, t.Boundary = settled, source.BoundaryAt(s.Position.Position)
		}
	}
	return s.part(func(t *settledTable) bool { return t.Group == first })
}

// repairGroup brings a group to a snapshot, in a sink transaction that it leaves open.
func (s *settler) repairGroup(ctx context.Context, group part) error {
	return s.ends.Source.(source.Cascading).Hold(ctx, s.task.ID, group.sources, func(snapshot source.Snapshot, at offsets.Position) error {
		if !at.Covers(s.Position.Position) {
			return errSnapshotBehind
		}
		if err := s.replay(ctx, group, at); err != nil {
			return err
		}
		effects := make([]*change.Effect, len(group.states))
		for i, t := range group.states {
			effects[i] = &t.Effect
		}
		change.Spread(group.sources, effects)
		for i, t := range group.states {
			if err := s.repairer(snapshot, group.tables, i).after(ctx, &t.Effect); err != nil {
				return err
			}
			t.Outcome, t.Boundary = settled, source.BoundaryAt(at)
		}
		return nil
	})
}

// after repairs what cascades may have done to the table.
func (r *repairer) after(ctx context.Context, effect *change.Effect) error {
	key := r.table.Source.Key
	switch {
	case effect.None():
		return nil
	// Rows that have traded keys differ only in their other columns.
	case len(key) == 0, slices.ContainsFunc(key, func(column int) bool { return slices.Contains(effect.Updated, column) }):
		return r.refill(ctx)
	}
	if err := r.reconcile(ctx, effect.Updated); !errors.Is(err, errKeysDiffer) {
		return err
	}
	return r.refill(ctx)
}

// giveUpChanged leaves to the next run the groups whose definitions, as err says, have changed. It returns any other error.
func (s *settler) giveUpChanged(ctx context.Context, p part, err error) error {
	changed := map[int]bool{}
	if reshaped, ok := errors.AsType[*source.Reshaped](err); ok && len(reshaped.Revisions) > 0 {
		for _, revision := range reshaped.Revisions {
			changed[p.states[revision.Table].Group] = true
		}
	} else if errors.Is(err, source.ErrChanged) {
		changed[p.states[0].Group] = true
	} else {
		return err
	}
	for _, t := range p.states {
		if changed[t.Group] {
			t.Outcome = outdated
		}
	}
	return s.writer.Rollback(ctx)
}

// replay applies the log without its cascades. With no position given it goes to the log's present
// end, and moves the checkpoint. Otherwise it goes exactly there, and commits nothing.
func (s *settler) replay(ctx context.Context, p part, until offsets.Position) error {
	if err := s.writer.Use(ctx, transform.Sinks(p.tables)); err != nil {
		return err
	}
	if err := s.host.AwaitLease(ctx); err != nil {
		return err
	}
	log, err := s.ends.Source.Follow(ctx, s.task.ID, p.sources, offsets.Checkpoint{Position: s.Position.Position, SourceState: s.SourceState})
	if err != nil {
		return err
	}
	defer log.Close()
	r := replayer{
		settler: s, ctx: ctx, part: p, until: until, commits: until == nil,
		projector: transform.NewProjector(p.tables),
	}
	if until == nil {
		if r.until, err = log.Head(ctx); err != nil {
			return err
		}
	}
	if s.Position.Covers(r.until) {
		return nil
	}
	options := source.ReadOptions{ReplayUntil: r.until, Until: r.until, Boundaries: map[int]source.Boundary{}}
	for i, t := range p.states {
		if t.Boundary != nil {
			options.Boundaries[i] = t.Boundary
		}
	}
	if err := log.Read(ctx, options, &r); !errors.Is(err, errReached) {
		return err
	}
	return nil
}

// replayer is the source.Receiver of a replay.
type replayer struct {
	*settler
	ctx       context.Context
	part      part
	until     offsets.Position
	commits   bool
	projector *transform.Projector
	changes   change.Buffer
	written   bool // since the last commit
}

func (r *replayer) Heard(bool) { r.watchdog.beat() }

func (r *replayer) Change(c change.Change) error {
	r.watchdog.beat()
	if c.Op == change.Cascade {
		cause := c.Cause()
		r.part.states[c.Table].Effect.Add(&r.part.sources[c.Table].References[cause.Reference], cause.New == nil)
		return nil
	}
	if r.changes.Add(r.projector.Project(c)); r.changes.Cost() < splitBatchBytes {
		return nil
	}
	return r.flush()
}

func (r *replayer) flush() error {
	defer r.changes.Reset()
	r.written = true
	return r.writer.Write(r.ctx, sink.Events{Buffer: &r.changes, Replay: true})
}

func (r *replayer) Commit(at offsets.Checkpoint) (err error) {
	r.watchdog.beat()
	reached := at.Position.Covers(r.until)
	if !reached && !r.written {
		return nil
	}
	if err = r.flush(); err == nil && r.commits {
		r.Position.Position, r.SourceState = at.Position, at.SourceState
		err = r.save(r.ctx)
	}
	if r.written = false; err == nil && reached {
		return errReached
	}
	return err
}
