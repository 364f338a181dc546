package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/cutover/steps"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// caller is the command that attends a cutover.
type caller struct {
	// ctx ends when it reports a failure or is gone.
	ctx context.Context
	// done has a value for each part that it has done.
	done chan struct{}
}

// listen takes a caller's reports until its call ends.
func listen(ctx context.Context, call batonv1.CoordinatorService_CutoverServer) caller {
	ctx, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	const parts = 2
	from := caller{ctx: ctx, done: make(chan struct{}, parts)}
	go func() {
		for {
			request, err := call.Recv()
			switch failure := request.GetReport().GetFailure(); {
			case err != nil:
				fail(errors.New("the command went away"))
				return
			case failure != "":
				fail(errors.New(wire.Text(failure)))
			case request.GetReport() != nil && len(from.done) < parts:
				from.done <- struct{}{}
			}
		}
	}()
	return from
}

// Cutover only checks, and then watches. The work goes on without it, in runCutover.
func (a *operatorAPI) Cutover(call batonv1.CoordinatorService_CutoverServer) error {
	request, err := call.Recv()
	if err != nil {
		return err
	}
	start := request.GetStart()
	if timeout := start.GetTimeout().AsDuration(); timeout <= 0 || timeout > job.MaxTimeout {
		return invalid(fmt.Errorf("a cutover needs a start with a timeout above zero and up to %v", job.MaxTimeout))
	}
	ctx, cancel := context.WithCancel(call.Context())
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	err = a.attend(ctx, start, call)
	if err != nil && a.life.Err() != nil {
		return errStopping
	}
	return apiError(err)
}

func (a *operatorAPI) attend(ctx context.Context, start *batonv1.CutoverStart, call batonv1.CoordinatorService_CutoverServer) error {
	name := start.GetJob()
	if !start.GetDryRun() {
		if err := a.admitCaller(ctx, name); err != nil {
			return err
		}
		defer a.cutoverCallers.Delete(name)
	}
	current, err := a.status(name)
	if err != nil {
		return err
	}
	if current.Cutover.Over() && current.Cutover.Stage != cutover.Done && !start.GetFollow() {
		if begun, err := a.beginCutover(ctx, current, start, call); !begun {
			return err
		}
	} else if start.GetDryRun() {
		return status.Errorf(codes.FailedPrecondition, "job %q has a cutover that is under way or done, so there is nothing to check", name)
	} else if err := a.checkLatest(current); err != nil {
		return err
	}
	return a.reportStages(ctx, name, call)
}

// admitCaller lets one command at a time pause pools and switch traffic for a job. The call of one that
// has just been killed takes a moment to end.
func (a *operatorAPI) admitCaller(ctx context.Context, name string) error {
	const pause, patience = 20 * time.Millisecond, time.Second
	for waited := time.Duration(0); waited < patience && ctx.Err() == nil; waited += pause {
		if _, taken := a.cutoverCallers.LoadOrStore(name, struct{}{}); !taken {
			return nil
		}
		time.Sleep(pause)
	}
	return status.Errorf(codes.AlreadyExists, "another `baton cutover %s` is running: wait for it, or stop it", name)
}

// checkLatest keeps a command from switching the traffic to a sink that has since stopped being the primary.
func (a *operatorAPI) checkLatest(current scheduler.Status) error {
	name := current.Cutover.Reverse.Name
	if reverse, err := a.status(name); err == nil && reverse.ID == current.Cutover.Reverse.ID && reverse.Cutover.HoldsJob() {
		return status.Errorf(codes.FailedPrecondition, "job %q was cut over, and so was its reverse job %q after it", current.Spec.Name, name)
	}
	return nil
}

// beginCutover sends the result of the checks and, if they allow it, starts an attempt.
func (a *operatorAPI) beginCutover(
	ctx context.Context, current scheduler.Status, start *batonv1.CutoverStart, call batonv1.CoordinatorService_CutoverServer,
) (begun bool, err error) {
	if err := current.Halted(); err != nil {
		return false, err
	}
	from := listen(ctx, call)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(from.ctx, cancel)()

	request := steps.Request{Timeout: start.GetTimeout().AsDuration(), Reverse: start.GetReverse(), Switches: start.GetSwitches()}
	findings := steps.CheckJob(&current.Spec, request.Reverse)
	if request.Reverse {
		err := a.step(func(s *scheduler.Scheduler) error {
			name := steps.ReverseName(current.Spec.Name)
			if earlier, err := s.Status(name); err == nil {
				request.Earlier = &earlier.Spec
			}
			return s.CanReverse(name)
		})
		if err != nil {
			return false, err
		}
	}
	var lag time.Duration
	if !findings.HasProblem() {
		lag = a.checkLag(ctx, current.Spec.Name, cutover.Patience(request.Timeout), &findings)
	}
	work := steps.New(current.ID, current.Spec, cutoverHost{a.coordinator, current.Spec.Name})
	handedOver := false
	defer func() {
		if !handedOver {
			work.Close()
		}
	}()
	var record cutover.Record
	if !findings.HasProblem() {
		err = guard.Call(func() (err error) {
			record, err = work.Check(ctx, request, &findings)
			return err
		})
	}
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	if err != nil {
		return false, status.Errorf(codes.FailedPrecondition, "job %q could not be checked: %s", current.Spec.Name, wire.Text(current.Spec.ForRemedies().Explain(err).Error()))
	}
	checks := &batonv1.CutoverChecks{Findings: describeFindings(findings), Lag: durationpb.New(lag)}
	if err := call.Send(&batonv1.CutoverResponse{Checks: checks}); err != nil || findings.HasProblem() || start.GetDryRun() {
		return false, err
	}
	err = a.step(func(s *scheduler.Scheduler) error {
		if err := s.BeginCutover(current.ID, current.Spec, record); err != nil {
			return err
		}
		handedOver = true
		a.calls.Go(func() { a.runCutover(current.Spec.Name, work, from) })
		return nil
	})
	return err == nil, err
}

// checkLag measures how long the job takes to catch up, since the pause would last about as long.
func (a *operatorAPI) checkLag(ctx context.Context, name string, patience time.Duration, findings *fault.Findings) time.Duration {
	fix := fmt.Sprintf("see `baton status %s`, and try again when `baton wait %[1]s` returns promptly", name)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	err := cutoverHost{a.coordinator, name}.Drain(ctx)
	if err != nil && ctx.Err() != nil {
		findings.Problemf(fix, "the sink lags by more than %v: %v", patience, err)
	} else if err != nil {
		findings.Problemf(fix, "%v", err)
	}
	return time.Since(began)
}

// reportStages sends the job's cutover whenever it has moved on, until it is over.
func (a *operatorAPI) reportStages(ctx context.Context, name string, call batonv1.CoordinatorService_CutoverServer) error {
	var sent *cutover.Record
	for sent == nil || !sent.Over() {
		current, err := a.awaitStatus(ctx, name, func(current scheduler.Status) (bool, error) {
			return sent == nil || current.Cutover.Stage != sent.Stage || current.Cutover.Error != sent.Error, nil
		})
		if err != nil {
			return err
		}
		sent = &current.Cutover
		if err := call.Send(&batonv1.CutoverResponse{Status: describeCutover(*sent)}); err != nil {
			return err
		}
	}
	return nil
}
