package coordinator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/cutover/steps"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const (
	// callerGrace lets the command's own verdict arrive first when its part ends at the timeout.
	callerGrace = 2 * time.Second
	// stageTimeout bounds one try of a stage outside the pause. One that is repeated keeps what it has done.
	stageTimeout     = 10 * time.Minute
	firstStageRetry  = 50 * time.Millisecond
	longestStageWait = 5 * time.Second
)

// resumeCutovers takes up those that the last coordinator left unfinished. Their commands' calls have
// ended with it, so those that can still be undone are.
func (c *coordinator) resumeCutovers() {
	gone, cancel := context.WithCancelCause(context.Background())
	cancel(errors.New("the coordinator restarted or changed"))
	c.tell(func(s *scheduler.Scheduler) {
		for _, current := range s.Statuses() {
			if !current.Cutover.Over() {
				work := steps.New(current.ID, current.Spec, cutoverHost{c, current.Spec.Name})
				c.calls.Go(func() { c.runCutover(current.Spec.Name, work, caller{ctx: gone}) })
			}
		}
	})
}

// runCutover does the work of each stage once that stage is stored, until the attempt is over or the
// coordinator stops.
func (c *coordinator) runCutover(name string, work *steps.Steps, from caller) {
	defer work.Close()
	current, err := c.status(name)
	var pauseEnds time.Time
	for wait := firstStageRetry; err == nil && !current.Cutover.Over(); {
		record := current.Cutover
		if record.Stage == cutover.Ready {
			pauseEnds = time.Now().Add(record.Timeout)
		}
		work.Update(current.Spec)
		outcome := c.doStage(current, work, from, pauseEnds)
		if !c.leads() {
			return
		}
		if outcome.Failure != "" {
			c.log.Warn("a cutover's stage failed", "job", name, "stage", record.Stage, "error", outcome.Failure)
		}
		err = c.step(func(s *scheduler.Scheduler) (err error) {
			s.AdvanceCutover(current.ID, outcome)
			current, err = s.Status(name)
			return err
		})
		if current.Cutover.Error == "" {
			wait = firstStageRetry
			continue
		}
		select {
		case <-time.After(wait):
			wait = min(2*wait, longestStageWait)
		case <-c.life.Done():
		}
	}
}

func (c *coordinator) doStage(current scheduler.Status, work *steps.Steps, from caller, pauseEnds time.Time) (outcome cutover.Outcome) {
	record := current.Cutover
	waitsForCaller := record.Stage == cutover.Ready || record.Stage == cutover.Switching
	deadline, late := time.Now().Add(stageTimeout), fmt.Errorf("%v passed", stageTimeout)
	if record.Stage.Undoable() && !pauseEnds.IsZero() {
		deadline, late = pauseEnds, fmt.Errorf("the timeout of %v passed", record.Timeout)
	}
	if waitsForCaller {
		deadline = deadline.Add(callerGrace)
	}
	ctx, cancel := context.WithDeadlineCause(c.life, deadline, late)
	defer cancel()
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	if record.Stage.Undoable() {
		if from.ctx.Err() != nil {
			return cutover.Outcome{Failure: context.Cause(from.ctx).Error()}
		}
		defer context.AfterFunc(from.ctx, func() { interrupt(context.Cause(from.ctx)) })()
	}
	if waitsForCaller {
		select {
		case <-from.done:
			return outcome
		case <-ctx.Done():
			return cutover.Outcome{Failure: context.Cause(ctx).Error()}
		}
	}
	err := guard.Call(func() (err error) {
		outcome, err = work.Do(ctx, record)
		return err
	})
	if err == nil {
		return outcome
	}
	failure := current.Spec.ForRemedies().Explain(err).Error()
	if ctx.Err() != nil {
		failure = fmt.Sprintf("%v (%s)", context.Cause(ctx), failure)
	}
	return cutover.Outcome{Failure: wire.Text(failure)}
}

// cutoverHost implements steps.Host.
type cutoverHost struct {
	*coordinator
	job string
}

func (h cutoverHost) Leads(context.Context) error {
	if !h.leads() {
		return errStopping
	}
	return nil
}

func (h cutoverHost) Issue() (generation task.Generation, err error) {
	err = h.step(func(s *scheduler.Scheduler) error {
		generation = s.Issue()
		return nil
	})
	return generation, err
}

func (h cutoverHost) Drain(ctx context.Context) error {
	reply, err := (&operatorAPI{coordinator: h.coordinator}).Wait(ctx, &batonv1.WaitRequest{Job: h.job})
	if err != nil && ctx.Err() != nil {
		current, err := h.status(h.job)
		if err != nil {
			return err
		}
		if current.Stream != nil && current.Stream.Progress.Detail != "" {
			return fmt.Errorf("the job has not caught up, and is %s", current.Stream.Progress.Detail)
		}
		return fmt.Errorf("the job has not caught up, and its state is %s", strings.ToLower(strings.TrimPrefix(stateOf(current).String(), "JOB_STATE_")))
	}
	if err != nil {
		return errors.New(status.Convert(err).Message())
	}
	for _, note := range wire.ParseNotes(reply.GetTables()) {
		if note.State == task.TableProblem {
			return fmt.Errorf("table %s is not replicated: %s", note.Table, note.Reason)
		}
	}
	return nil
}

func (h cutoverHost) StartReverse(id uuid.UUID, spec job.Spec) error {
	return h.step(func(s *scheduler.Scheduler) error { return s.CreateReverse(id, spec) })
}
