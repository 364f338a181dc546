package pipeline

import (
	"context"
	"errors"
	"log/slog"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/reader/plan"
)

// changeSchema carries out a plan.Alter or a plan.Swap. If another session of the sink is in the way,
// it tells the planner and returns the reason.
func (s *stream) changeSchema(ctx context.Context, command plan.Command) (blockedBecause string, err error) {
	var table change.Name
	switch command := command.(type) {
	case plan.Alter:
		table, err = command.Table, s.alter(ctx, command)
	case plan.Swap:
		table, err = command.Table.Name, s.swap(ctx, command)
	}
	reason := waiting(schemaStep(command), err)
	if reason == "" {
		return "", err
	}
	s.planner.Blocked(table, reason, s.currentAt())
	return reason, nil
}

func (s *stream) alter(ctx context.Context, alter plan.Alter) error {
	if err := s.release(ctx, alter.Alteration, false); err != nil {
		return err
	}
	switch err := s.writer.Alter(ctx, alter.Alteration); {
	case errors.Is(err, sink.ErrNeedsCopy):
		s.planner.Refused(alter.Table, err.Error())
	case err != nil:
		return err
	default:
		slog.InfoContext(ctx, "followed a schema change", "job", s.task.Spec.Name, "table", alter.Table)
		s.planner.Altered(alter)
	}
	return nil
}

func (s *stream) swap(ctx context.Context, swap plan.Swap) (err error) {
	after := swap.Table.Sink()
	call := func() error {
		if err := s.release(ctx, change.ByName(swap.Before, after), true); err != nil {
			return err
		}
		err := s.writer.store.Swap(ctx, swap.Shadow, swap.Before, after)
		return s.relax(ctx, s.writer, []transform.Table{swap.Table.Table}, err)
	}
	if swap.Wait {
		err = s.persist(ctx, schemaStep(swap), call)
	} else {
		err = call()
	}
	if err == nil {
		s.planner.Swapped(swap)
	}
	return err
}

// schemaStep names a plan.Alter or a plan.Swap for the job's status.
func schemaStep(command plan.Command) string {
	if alter, ok := command.(plan.Alter); ok {
		return "altering " + alter.Table.String() + " in the sink"
	}
	return "swapping in the new copy of " + command.(plan.Swap).Table.Name.String()
}

// waiting says who keeps a step waiting if the error is *sink.Blocked, and otherwise nothing.
func waiting(step string, err error) string {
	if blocked, ok := errors.AsType[*sink.Blocked](err); ok {
		return step + ": " + task.BlockedBy + blocked.By
	}
	return ""
}

// retrySuspended tries again what the suspended tables wait for, between the live tables' batches. An
// attempt that is blocked is no progress: to count it would hide a stream that is dead.
func (s *stream) retrySuspended(ctx context.Context) (err error) {
	var blockedBecause string
	for command := s.planner.Retry(); command != nil && blockedBecause == ""; command = s.planner.Retry() {
		if blockedBecause, err = s.changeSchema(ctx, command); err != nil {
			return err
		}
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	s.report(func(progress *task.Progress) { progress.Detail = blockedBecause })
	s.announce()
	return nil
}

// persist repeats a schema call for as long as it is blocked, in a task that has nothing else to do.
func (p *Pipeline) persist(ctx context.Context, step string, call func() error) error {
	return sink.WhileBlocked(ctx, min(auditInterval, p.task.Spec.TaskTimeout/4), func() error {
		err := call()
		p.describe(waiting(step, err))
		return err
	})
}
