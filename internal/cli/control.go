package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// remote makes a command that calls the coordinator about the one job or reader that it is given.
func (a *app) remote(use, short string, do func(ctx context.Context, s *session, name string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.call(cmd.Context(), func(ctx context.Context, s *session) error { return do(ctx, s, args[0]) })
		},
	}
}

func (a *app) pauseCommand() *cobra.Command {
	return a.remote("pause JOB", "Stop a job's tasks and keep its place in the log", func(ctx context.Context, s *session, name string) error {
		if _, err := s.Pause(ctx, &batonv1.PauseRequest{Job: name}); err != nil {
			return err
		}
		a.out.printf("Paused job %s. A source keeps its log for a paused job, so resume or drop it before long.\n", name)
		return nil
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.remote("resume JOB", "Carry on with a paused or failed job", func(ctx context.Context, s *session, name string) error {
		if _, err := s.Resume(ctx, &batonv1.ResumeRequest{Job: name}); err != nil {
			return err
		}
		a.out.printf("Resumed job %s.\n", name)
		a.noteIfIdle(s)
		return nil
	})
}

func (a *app) dropCommand() *cobra.Command {
	return a.remote("drop JOB", "End a job for good and remove what Baton made at the source", func(ctx context.Context, s *session, name string) error {
		if _, err := s.Drop(ctx, &batonv1.DropRequest{Job: name}); err != nil {
			if s.idle && status.Code(err) == codes.FailedPrecondition {
				return fmt.Errorf("%w\nNothing else is running this data directory's jobs, so run this command again", s.explain(err))
			}
			return err
		}
		a.out.printf("Dropped job %s. The source holds nothing for it any more, and the sink keeps its tables.\n", name)
		return nil
	})
}

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := a.remote("wait JOB", "Wait until the sink holds all that the source has now", func(ctx context.Context, s *session, name string) error {
		reply, err := s.waitWithin(ctx, name, timeout)
		if err != nil {
			return err
		}
		a.out.printf("Job %s has caught up%s.\n", name, atPosition(reply.GetPosition()))
		a.warnOfProblems(reply.GetTables())
		return nil
	})
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long, such as 30s (default: never)")
	return cmd
}

func (s *session) waitWithin(ctx context.Context, name string, timeout time.Duration) (*batonv1.WaitResponse, error) {
	if s.idle {
		reply, err := s.GetJob(ctx, &batonv1.GetJobRequest{Job: name})
		if err != nil {
			return nil, err
		}
		if reply.GetJob().GetState() != batonv1.JobState_JOB_STATE_COMPLETED {
			return nil, errIdle
		}
	}
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	reply, err := s.awaitCaughtUp(ctx, name)
	if timeout != 0 && status.Code(err) == codes.DeadlineExceeded {
		return nil, fmt.Errorf("job %s has not caught up after %v: `baton status %[1]s` shows what it is doing", name, timeout)
	}
	return reply, err
}

func (a *app) rescheduleCommand() *cobra.Command {
	var to string
	cmd := a.remote("reschedule JOB", "Move a job's stream to another reader", func(ctx context.Context, s *session, name string) error {
		if s.idle {
			return errIdle
		}
		reply, err := s.Reschedule(ctx, &batonv1.RescheduleRequest{Job: name, To: to})
		if err != nil {
			return err
		}
		a.out.printf("Job %s is now on reader %s, at generation %d.\n", name, reply.GetReader(), reply.GetGeneration())
		return nil
	})
	cmd.Flags().StringVar(&to, "to", "", "the `READER` to take it (default: the least loaded)")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("to", a.complete(readerNames)))
	return cmd
}

func (a *app) releaseCommand() *cobra.Command {
	var generation uint64
	cmd := a.remote("release JOB --generation N", "Stop one task; its work is then scheduled again", func(ctx context.Context, s *session, name string) error {
		reply, err := s.Release(ctx, &batonv1.ReleaseRequest{Job: name, Generation: generation})
		switch {
		case err != nil:
			return err
		case reply.GetReleased():
			a.out.printf("Released generation %d of job %s%s.\n", generation, name, atPosition(reply.GetPosition()))
		default:
			a.out.printf("Not released: %s.\n", reply.GetMessage())
		}
		return nil
	})
	cmd.Flags().Uint64Var(&generation, "generation", 0, "the task's number `N`, as baton status or baton tasks shows it")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("generation") {
			return usageError(cmd, errors.New("--generation is missing"))
		}
		return nil
	}
	return cmd
}

func (a *app) drainCommand() *cobra.Command {
	return a.remote("drain READER", "Move every task off a reader", func(ctx context.Context, s *session, name string) error {
		if _, err := s.Drain(ctx, &batonv1.DrainRequest{Reader: name}); err != nil {
			return err
		}
		a.out.printf("Drained reader %s. It gets no tasks until it restarts.\n", name)
		return nil
	})
}

func (a *app) noteIfIdle(s *session) {
	if s.idle {
		a.errOut.printf("Note: %v.\n", errIdle)
	}
}

func atPosition(position string) string {
	if position == "" {
		return ""
	}
	return " at " + position
}
