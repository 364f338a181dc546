package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// advanceRun takes the copy run's next step.
func (s *stream) advanceRun(ctx context.Context) error {
	run := s.state.Run
	if len(run.Members) == 0 || run.Stage == swapping {
		return s.finishRun(ctx)
	}
	s.enter("")
	if err := s.alongside(ctx, run.Position.Position, s.conduct); err != nil || len(run.Members) == 0 {
		return err
	}
	return s.catchUp(ctx)
}

// conduct takes the run through all that other tasks can do for it, and returns when it is the
// stream's turn. That is one leg, because the next would have to read again all the log that the
// source keeps for the run.
func (s *stream) conduct(ctx context.Context, l *leg) (err error) {
	for run, chased := s.state.Run, false; err == nil && len(run.Members) > 0; {
		switch {
		case run.Chasing:
			chased, err = true, l.awaitChase(ctx)
		case run.Stage != replaying && run.Stage != levelling:
			chased, err = false, s.runTasks(ctx, l)
		case l == nil:
			return nil
		default:
			if err = l.planReplay(ctx, !chased); err == nil && !run.Chasing {
				return l.passRun(ctx)
			}
		}
	}
	return err
}

// runTasks has the tasks of the run's stage done, as far as the ledger does not show them done, and
// then moves on to the next stage.
func (s *stream) runTasks(ctx context.Context, l *leg) error {
	run := s.state.Run
	var order task.CopyOrder
	var mapped uint64
	err := l.between(ctx, func(ctx context.Context) (err error) {
		order, mapped, err = s.surveySplits(ctx)
		return err
	})
	if err != nil || len(run.Members) == 0 {
		return err
	}
	if len(order.Pending) > 0 {
		s.describe(map[stage]string{keying: "building keys", settling: "settling what changed between splits", indexing: "building indexes"}[run.Stage])
		return s.runSplits(ctx, l, order)
	}
	if run.Stage == copying {
		if err := s.runSplits(ctx, l, order); err != nil { // for its totals
			return err
		}
	}
	s.describe("")
	return l.between(ctx, func(ctx context.Context) error {
		s.mapped += mapped
		return s.endStage(ctx, order)
	})
}

func (s *stream) runSplits(ctx context.Context, l *leg, order task.CopyOrder) error {
	if l == nil || !l.reads {
		s.watchdog.excused.Store(true) // the tasks have timeouts of their own
		defer s.watchdog.excused.Store(false)
	}
	return s.host.RunSplits(ctx, order)
}

// endStage stores the stage that follows one whose tasks are done.
func (s *stream) endStage(ctx context.Context, done task.CopyOrder) error {
	switch run := s.state.Run; run.Stage {
	case copying:
		run.Copied = done.Tables
		return s.build(ctx, keying)
	case keying:
		if slices.ContainsFunc(run.Members, func(m member) bool { return m.Group != 0 }) {
			return s.beginSettling(ctx)
		}
		run.Stage = replaying
	case settling:
		run.Stage = replaying
	default:
		run.Stage = levelling
	}
	return s.storeSplits(ctx, nil)
}

// build stores a stage whose work is one task, so that the live tables can stream meanwhile.
func (s *stream) build(ctx context.Context, next stage) error {
	run := s.state.Run
	run.Stage = next
	return s.storeSplits(ctx, []splitState{{Stage: next, Path: []string{s.runName(), string(next)}, Tables: run.written()}})
}

// surveySplits reads from the ledger what is left to do, and takes over the results of what is done.
func (s *stream) surveySplits(ctx context.Context) (order task.CopyOrder, mapped uint64, err error) {
	entries, err := s.writer.Splits(ctx)
	if err != nil {
		return order, 0, err
	}
	run := s.state.Run
	splits := make([]splitState, len(entries))
	for i, entry := range entries {
		if splits[i], err = decodeState[splitState](entry.State); err != nil {
			return order, 0, err
		}
		for n, t := range splits[i].Tables {
			if splits[i].Obsolete || splits[i].Settling != nil && splits[i].Settling.Tables[n].Outcome == outdated {
				s.state.sendAway(t.Source.Name, source.ErrChanged.Error(), false)
			}
		}
	}
	members, progress := run.byName(), newTotals(run.Copied)
	for i, split := range splits {
		if !slices.ContainsFunc(split.Tables, func(t transform.Table) bool { return members[t.Source.Name] != nil }) {
			continue
		}
		if !split.Done {
			progress.order.Pending = append(progress.order.Pending, task.SplitRef{Unit: entries[i].Unit, Path: split.Path})
		}
		if split.Stage == copying {
			progress.add(&split)
		}
		mapped += split.Mapped
		for n, t := range split.Tables {
			switch m := members[t.Source.Name]; {
			case m == nil, !split.Done:
			case split.MissingIndexes != nil:
				m.MissingIndexes = split.MissingIndexes[n]
			case split.Settling != nil:
				m.Boundary = split.Settling.Tables[n].Boundary
			case split.Exact && m.Boundary != nil && s.logless():
				if m.Boundary, err = s.ends.Source.(source.Dating).Earliest(m.Boundary, split.Boundary); err != nil {
					return order, 0, err
				}
			case split.Exact:
				m.Boundary = split.Boundary
			}
		}
	}
	return progress.order, mapped, nil
}

// planReplay fixes the end of the copy in the log. If it may, it leaves a long replay to a chase.
func (l *leg) planReplay(ctx context.Context, mayChase bool) error {
	run := l.state.Run
	head, err := l.log.Head(ctx)
	if err != nil {
		return err
	}
	little, err := splitBytes(defaultSplitBytes)
	if err != nil {
		return err
	}
	return l.between(ctx, func(ctx context.Context) error {
		if run.ReplayUntil.Position == nil {
			run.ReplayUntil.Position = head
		}
		if mayChase && l.reads && !offsets.Near(run.Position.Position, head, uint64(little)) {
			return l.beginChase(ctx)
		}
		return nil
	})
}

// passRun returns when the live tables are past the end of the copy, and past the run's tables.
func (l *leg) passRun(ctx context.Context) error {
	if !l.reads {
		return nil
	}
	run := l.state.Run
	end, err := l.reach(ctx)
	if err != nil || end.Covers(run.Position.Position) && end.Covers(run.ReplayUntil.Position) {
		return err
	}
	return l.between(ctx, func(ctx context.Context) error { return l.abandon(ctx, source.ErrForked) })
}

// catchUp has the run's tables follow the log to where the live ones are, which wait meanwhile.
func (s *stream) catchUp(ctx context.Context) error {
	run := s.state.Run
	if run.Position.Position != nil {
		until := s.position
		if len(s.state.Live.Members) == 0 && run.Stage == replaying {
			until = run.ReplayUntil.Position
		}
		if err := s.followRun(ctx, until); err != nil {
			return s.abandon(ctx, err)
		}
		if run.checkpoint().Replaying() {
			return nil
		}
	}
	if run.awaitsIndexes(s.ends.Sink.Needs()) {
		return s.build(ctx, indexing)
	}
	run.Stage = swapping
	return s.save(ctx)
}

// awaitsIndexes reports whether the run's tables are exact, and have indexes that are yet to be built.
func (r *copyRun) awaitsIndexes(needs sink.Needs) bool {
	return r.Stage == replaying && !r.checkpoint().Replaying() &&
		slices.ContainsFunc(r.Members, func(m member) bool { return len(m.Source.Indexes) > 0 || m.shadowed() && needs.FinishesShadows })
}

func (r *copyRun) checkpoint() offsets.Checkpoint {
	return offsets.Checkpoint{Position: r.Position.Position, ReplayUntil: r.ReplayUntil.Position, SourceState: r.SourceState}
}

// abandon leaves to the next run the tables whose copy, as err says, cannot be finished. It returns any other error.
func (s *stream) abandon(ctx context.Context, err error) error {
	tables := s.state.Run.sources()
	switch reshaped, ok := errors.AsType[*source.Reshaped](err); {
	case ok:
		for _, revision := range reshaped.Revisions {
			if name := tables[revision.Table].Name; revision.Gone != "" {
				s.state.sendAway(name, revision.Gone, true)
			} else {
				s.state.sendAway(name, source.ErrChanged.Error(), false)
			}
		}
	case errors.Is(err, source.ErrForked):
		for _, table := range tables {
			s.state.sendAway(table.Name, "the source failed over during its copy, which may hold changes that were lost", false)
		}
	default:
		return err
	}
	return s.save(ctx)
}

// finishRun swaps the run's shadows in, and makes its tables live.
func (s *stream) finishRun(ctx context.Context) (err error) {
	run := s.state.Run
	if err := s.swapRun(ctx); err != nil {
		return err
	}
	if live := &s.state.Live; len(live.Members) == 0 {
		s.position, live.SourceState = run.Position.Position, run.SourceState
	} else if len(run.Members) > 0 {
		if live.SourceState, err = s.ends.Source.Join(live.SourceState, run.SourceState); err != nil {
			return err
		}
	}
	for _, m := range run.Members {
		s.state.Live.Members = append(s.state.Live.Members, member{Table: m.Table, MissingIndexes: m.MissingIndexes})
	}
	s.state.Run = nil
	return s.storeSplits(ctx, nil)
}
