package pipeline

import (
	"context"
	"fmt"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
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
	return s.beside(ctx, command, func(ctx context.Context) error {
		for {
			if err := s.executeBeside(ctx, command); err != nil {
				return err
			}
			var goesOn bool
			err := s.decide(ctx, func(context.Context) error {
				command, goesOn = s.planner.Next().(plan.Background)
				return nil
			})
			if err != nil || !goesOn {
				return err
			}
		}
	})
}

func (s *stream) executeBeside(ctx context.Context, command plan.Background) error {
	switch command := command.(type) {
	case plan.RunTasks:
		return s.runTasks(ctx, command.Stage)
	case plan.AwaitCatchUp:
		return await.Ticking(ctx, catchUpInterval, s.followCatchUp, func(ctx context.Context) error { return s.runTasks(ctx, command.Stage) })
	case plan.FindEnd:
		return s.findEnd(ctx)
	case plan.Overtake:
		reached, err := s.session.reach(ctx)
		if err != nil {
			return err
		}
		return s.decide(ctx, func(context.Context) error { return s.planner.Overtaken(reached) })
	default:
		return fmt.Errorf("the stream cannot carry out %T", command)
	}
}

// runTasks has the tasks of the run's stage done, as far as the ledger does not show them done.
func (s *stream) runTasks(ctx context.Context, stage plan.Stage) error {
	var order *task.CopyOrder
	var idle bool
	err := s.decide(ctx, func(ctx context.Context) error {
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
	if idle {
		defer s.watchdog.excuse()() // the tasks have timeouts of their own
	}
	return s.host.RunSplits(ctx, *order)
}

// followCatchUp takes the checkpoint of a catch-up task that is running, and lets the source drop the log before that.
func (s *stream) followCatchUp(ctx context.Context) error {
	var keep offsets.Position
	err := s.decide(ctx, func(ctx context.Context) error {
		entries, err := s.writer.Splits(ctx)
		if err == nil {
			keep, err = s.planner.CatchUpMoved(entries)
		}
		return err
	})
	if err == nil {
		s.session.log.Keep(keep)
	}
	return err
}

func (s *stream) findEnd(ctx context.Context) error {
	end, err := s.session.log.Head(ctx)
	if err != nil {
		return err
	}
	little, err := splitBytes(defaultSplitBytes)
	if err != nil {
		return err
	}
	return s.decide(ctx, func(context.Context) error {
		s.planner.EndFound(end, uint64(little))
		return nil
	})
}

// catchUp has the run's tables follow the log to where the live ones are, which wait meanwhile.
func (s *stream) catchUp(ctx context.Context, command plan.CatchUp) error {
	var work []helper
	switch {
	case !command.Reads:
		// The log is opened all the same. It may be that of another server, which lacks what the copy has read.
		work = append(work, func(context.Context) error { return nil })
	case s.planner.Streams():
		s.enter("letting the copied tables catch up with the others, which wait meanwhile")
	default:
		s.enter("")
	}
	if err := s.newSession(command.Reading).run(ctx, work...); err != nil {
		return s.planner.Abandon(err)
	}
	s.planner.CaughtUp()
	return nil
}
