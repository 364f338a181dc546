package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/reader/plan"
)

// stageSteps is what the job's status says while the tasks of a stage run.
var stageSteps = map[plan.Stage]string{
	plan.Keying:     "building keys",
	plan.Repairing:  "repairing the rows that differ from the source",
	plan.Replaying:  "replaying the log over the copied tables",
	plan.Indexing:   "building indexes",
	plan.CatchingUp: "replaying the log over the copied tables",
}

// directRun takes the run through all that other tasks can do for it, while the live tables stream.
// That is one session, because the next would have to read again all the log that the source keeps for the run.
func (s *stream) directRun(ctx context.Context, command plan.Background) error {
	s.enter("")
	if s.planner.Log != plan.LogFollowed {
		return s.runTasks(ctx, command.(plan.RunTasks).Stage, directly)
	}
	return s.newSession(s.planner.Beside(command)).run(ctx, func(ctx context.Context, live *session) error {
		for {
			if err := s.executeBeside(ctx, live, command); err != nil {
				return err
			}
			var goesOn bool
			err := live.between(ctx, func(context.Context) error {
				command, goesOn = s.planner.Next().(plan.Background)
				return nil
			})
			if err != nil || !goesOn {
				return err
			}
		}
	})
}

func (s *stream) executeBeside(ctx context.Context, live *session, command plan.Background) error {
	switch command := command.(type) {
	case plan.RunTasks:
		return s.runTasks(ctx, command.Stage, live.between)
	case plan.AwaitCatchUp:
		return s.awaitCatchUp(ctx, live, command.Stage)
	case plan.FindEnd:
		return s.findEnd(ctx, live)
	case plan.Overtake:
		reached, err := live.reach(ctx)
		if err != nil {
			return err
		}
		return s.decide(ctx, live.between, func(context.Context) error { return s.planner.Overtaken(reached) })
	default:
		return fmt.Errorf("the stream cannot carry out %T", command)
	}
}

// turn runs a function on the goroutine that owns the writer and the planner, as session.between does.
type turn func(context.Context, func(context.Context) error) error

// directly is the turn of a stream that has no session.
func directly(ctx context.Context, do func(context.Context) error) error { return do(ctx) }

// decide lets the planner take a result, and stores the outcome before any other commit can.
func (s *stream) decide(ctx context.Context, inTurn turn, report func(context.Context) error) error {
	return inTurn(ctx, func(ctx context.Context) error {
		if err := report(ctx); err != nil {
			return err
		}
		return s.flush(ctx)
	})
}

// runTasks has the tasks of the run's stage done, as far as the ledger does not show them done.
func (s *stream) runTasks(ctx context.Context, stage plan.Stage, inTurn turn) error {
	var order *task.CopyOrder
	var idle bool
	err := s.decide(ctx, inTurn, func(ctx context.Context) error {
		entries, err := s.writer.Splits(ctx)
		if err != nil {
			return err
		}
		idle = !s.planner.Streams()
		order, err = s.planner.TasksRead(entries)
		return err
	})
	if err != nil || order == nil {
		return err
	}
	s.describe(stageSteps[stage])
	defer s.describe("")
	s.watchdog.excused.Store(idle) // the tasks have timeouts of their own
	defer s.watchdog.excused.Store(false)
	return s.host.RunSplits(ctx, *order)
}

// awaitCatchUp follows the task's checkpoint while it runs, and lets the source drop the log before that.
func (s *stream) awaitCatchUp(ctx context.Context, live *session, stage plan.Stage) error {
	group, ctx := guard.WithContext(ctx)
	completed := make(chan struct{})
	group.Go(func() error {
		defer close(completed)
		return s.runTasks(ctx, stage, live.between)
	})
	group.Go(func() error {
		for {
			select {
			case <-completed:
				return nil
			case <-time.After(catchUpInterval):
			}
			if err := live.between(ctx, func(ctx context.Context) error { return s.followCatchUp(ctx, live) }); err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

func (s *stream) followCatchUp(ctx context.Context, live *session) error {
	entries, err := s.writer.Splits(ctx)
	if err != nil {
		return err
	}
	keep, err := s.planner.CatchUpMoved(entries)
	if err != nil {
		return err
	}
	if err := s.flush(ctx); err != nil {
		return err
	}
	live.log.Keep(keep)
	return nil
}

func (s *stream) findEnd(ctx context.Context, live *session) error {
	end, err := live.log.Head(ctx)
	if err != nil {
		return err
	}
	little, err := splitBytes(defaultSplitBytes)
	if err != nil {
		return err
	}
	return s.decide(ctx, live.between, func(context.Context) error {
		s.planner.EndFound(end, uint64(little))
		return nil
	})
}

// catchUp has the run's tables follow the log to where the live ones are, which wait meanwhile.
func (s *stream) catchUp(ctx context.Context, command plan.CatchUp) error {
	var work sessionWork
	switch {
	case !command.Reads:
		// The log is opened all the same. It may be that of another server, which lacks what the copy has read.
		work = func(context.Context, *session) error { return nil }
	case s.planner.Streams():
		s.enter("letting the copied tables catch up with the others, which wait meanwhile")
	default:
		s.enter("")
	}
	if err := s.newSession(command.Reading).run(ctx, work); err != nil {
		return s.planner.Abandon(err)
	}
	s.planner.CaughtUp()
	return nil
}
