package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/mapping"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/source"
	"github.com/baton-cdc/baton/task"
)

// advanceRun takes the copy run's next step.
func (s *stream) advanceRun(ctx context.Context) error {
	switch run := s.state.Run; {
	case len(run.Members) == 0, run.Stage == swapping:
		return s.finishRun(ctx)
	case run.Stage == replaying, run.Stage == levelling:
		return s.catchUp(ctx)
	default:
		return s.runTasks(ctx)
	}
}

// runTasks has the tasks of the run's stage done, as far as the ledger does not show them done, and
// then moves on to the next stage.
func (s *stream) runTasks(ctx context.Context) error {
	run := s.state.Run
	order, mapped, err := s.surveySplits(ctx)
	if err != nil || len(run.Members) == 0 {
		return err
	}
	if len(order.Pending) > 0 {
		s.enter(map[stage]string{keying: "building keys", settling: "settling what changed between splits", indexing: "building indexes"}[run.Stage])
		return s.alongside(ctx, run.Position.Position, func(ctx context.Context, l *leg) error {
			if l == nil || !l.reads {
				s.watchdog.excused.Store(true) // the tasks have timeouts of their own
				defer s.watchdog.excused.Store(false)
			}
			return s.host.RunSplits(ctx, order)
		})
	}
	switch run.Stage {
	case copying:
		if err := s.host.RunSplits(ctx, order); err != nil { // for its totals
			return err
		}
		s.mapped += mapped
		run.Copied = order.Tables
		return s.build(ctx, keying)
	case keying:
		if slices.ContainsFunc(run.Members, func(m member) bool { return m.Group != 0 }) {
			return s.beginSettling(ctx)
		}
		run.Stage = replaying
	case settling:
		s.mapped += mapped
		run.Stage = replaying
	default:
		run.Stage = levelling
	}
	return s.create(ctx, nil, nil)
}

// build stores a stage whose work is one task, so that the live tables can stream meanwhile.
func (s *stream) build(ctx context.Context, next stage) error {
	run := s.state.Run
	run.Stage = next
	return s.create(ctx, nil, []splitState{{Stage: next, Path: []string{s.runName(), string(next)}, Tables: run.written()}})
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
		if !slices.ContainsFunc(split.Tables, func(t mapping.Table) bool { return members[t.Source.Name] != nil }) {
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
			case split.Settling != nil:
				m.Cut = split.Settling.Tables[n].Cut
			case split.Exact && m.Cut != nil && s.logless():
				if m.Cut, err = s.ends.Source.(source.Dating).Earliest(m.Cut, split.Cut); err != nil {
					return order, 0, err
				}
			case split.Exact:
				m.Cut = split.Cut
			}
		}
	}
	return progress.order, mapped, nil
}

// catchUp has the run's tables follow the log to where the live ones are, which wait meanwhile.
func (s *stream) catchUp(ctx context.Context) error {
	run := s.state.Run
	if run.Position.Position != nil {
		alone := len(s.state.Live.Members) == 0
		// The replay has to pass the end of the copy, so the live tables must have.
		if run.Stage == replaying && (run.ReplayUntil.Position == nil || !alone && !s.position.Covers(run.ReplayUntil.Position)) {
			var end offsets.Position
			s.enter("")
			err := s.alongside(ctx, run.Position.Position, func(ctx context.Context, l *leg) (err error) {
				end, err = l.reach(ctx, false)
				return err
			})
			if err != nil {
				return err
			}
			run.ReplayUntil.Position = end
		}
		until := s.position
		if alone && run.Stage == replaying {
			until = run.ReplayUntil.Position
		}
		if err := s.followRun(ctx, until); err != nil {
			if reshaped, ok := errors.AsType[*source.Reshaped](err); ok {
				return s.abandon(ctx, reshaped)
			}
			return err
		}
		if run.checkpoint().Replaying() {
			return nil
		}
	}
	if run.Stage == replaying && slices.ContainsFunc(run.Members, func(m member) bool { return len(m.Source.Indexes) > 0 }) {
		return s.build(ctx, indexing)
	}
	run.Stage = swapping
	return s.save(ctx)
}

func (r *copyRun) checkpoint() offsets.Checkpoint {
	return offsets.Checkpoint{Position: r.Position.Position, ReplayUntil: r.ReplayUntil.Position, Memo: r.Memo}
}

// abandon leaves tables that changed before their copy was finished to the next run.
func (s *stream) abandon(ctx context.Context, reshaped *source.Reshaped) error {
	tables := s.state.Run.sources()
	for _, revision := range reshaped.Revisions {
		if name := tables[revision.Table].Name; revision.Gone != "" {
			s.state.sendAway(name, revision.Gone, true)
		} else {
			s.state.sendAway(name, source.ErrChanged.Error(), false)
		}
	}
	return s.save(ctx)
}

// finishRun swaps the run's shadows in, and makes its tables live.
func (s *stream) finishRun(ctx context.Context) (err error) {
	run := s.state.Run
	for _, m := range run.Members {
		if m.shadowed() {
			s.enter("swapping in the new copy of " + m.Source.Name.String())
			defined := []change.Table{m.Sink(), m.Sink()}
			if m.Former != nil && m.Former.Name == m.Into {
				defined[0] = *m.Former
			}
			defined = s.toCreate(defined)
			if err := s.writer.Swap(ctx, m.Shadow, defined[0], defined[1]); err != nil {
				return err
			}
		}
	}
	if live := &s.state.Live; len(live.Members) == 0 {
		s.position, live.Memo = run.Position.Position, run.Memo
	} else if len(run.Members) > 0 {
		if live.Memo, err = s.ends.Source.Join(live.Memo, run.Memo); err != nil {
			return err
		}
	}
	for _, m := range run.Members {
		s.state.Live.Members = append(s.state.Live.Members, member{Table: m.Table})
	}
	s.state.Run = nil
	return s.create(ctx, nil, nil)
}
