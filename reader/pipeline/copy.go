package pipeline

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/source"
	"github.com/baton-cdc/baton/task"
)

// copy has every split run that the ledger does not show as done, and then builds the keys.
func (s *stream) copy(ctx context.Context) error {
	s.watchdog.inSetup.Store(false)
	s.report(func(progress *task.Progress) { progress.Phase, progress.Advanced = task.Copying, true })
	for {
		s.describe("")
		order, err := s.surveySplits(ctx)
		if err != nil {
			return err
		}
		s.watchdog.excused.Store(true)
		err = s.host.RunSplits(ctx, order)
		s.watchdog.excused.Store(false)
		if err != nil {
			return err
		}
		if len(order.Pending) == 0 {
			break
		}
	}
	s.report(func(progress *task.Progress) { progress.Phase = task.CatchingUp })
	s.describe("building keys")
	return s.writer.BuildKeys(ctx, s.state.Tables)
}

// surveySplits reads from the ledger what is left to copy, and the cuts of what is done.
func (s *stream) surveySplits(ctx context.Context) (task.CopyOrder, error) {
	entries, err := s.writer.Splits(ctx)
	if err != nil {
		return task.CopyOrder{}, err
	}
	order := task.CopyOrder{Splits: len(entries)}
	s.state.Cuts, s.state.Mapped = map[int]source.Cut{}, 0
	for _, entry := range entries {
		split, err := decodeState[splitState](entry.State)
		if err != nil {
			return task.CopyOrder{}, err
		}
		for _, keys := range split.Ranges {
			order.EstimatedRows += keys.EstimatedRows
		}
		if !split.Done {
			order.Pending = append(order.Pending, task.SplitRef{Unit: entry.Unit, Path: split.Path})
			continue
		}
		order.DoneRows += split.Rows
		s.state.Mapped += split.Mapped
		if split.Exact {
			for _, keys := range split.Ranges {
				s.state.Cuts[slices.IndexFunc(s.state.Tables, func(t change.Table) bool { return t.Name == keys.Table.Name })] = split.Cut
			}
		}
	}
	return order, nil
}
