package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/baton-cdc/baton/internal/cutover"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

var errCallLost = errors.New("the call to the coordinator was lost")

// attend sees an attempt to its end, across a coordinator's restart or a change of leader. If the
// `baton run` that held the data directory has died, this process takes its place for that.
func (c *cutoverRun) attend(ctx context.Context) error {
	const pause = 200 * time.Millisecond
	var lostAt time.Time
	for {
		s, err := c.connect(context.WithoutCancel(ctx))
		if err == nil {
			before := c.latest
			err = errors.Join(s.explain(c.converse(ctx, s)), s.close())
			if !errors.Is(err, errCallLost) {
				return err
			}
			if c.latest != before {
				lostAt = time.Time{} // the coordinator was back, so this is another loss
			}
		} else if lostAt.IsZero() {
			return err
		}
		if lostAt.IsZero() {
			lostAt = time.Now()
		}
		if time.Since(lostAt) > cutoverPatience || ctx.Err() != nil && !c.began {
			return fmt.Errorf("%w\n%s", err, c.unfinished())
		}
		time.Sleep(pause)
	}
}

func (c *cutoverRun) unfinished() string {
	if c.latest == nil {
		return "Run this again when the coordinator is back."
	}
	return fmt.Sprintf("The cutover is unfinished (%s). The coordinator finishes or undoes it as soon as it can: run this again to see that through.", c.stage().Activity())
}

// converse is one call of Cutover. An interruption does not end it, but asks the coordinator to turn back.
func (c *cutoverRun) converse(ctx context.Context, s *session) error {
	calling, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	call, err := c.open(ctx, calling, s)
	if err != nil {
		return orLost(err)
	}
	responses, ended := make(chan *batonv1.CutoverResponse), make(chan error, 1)
	go func() { ended <- receiveAll(calling, call, responses) }()
	// An error of Send means that the call has ended, and Recv says why.
	report := func(failure error) {
		message := &batonv1.CutoverReport{}
		if failure != nil {
			message.Failure = failure.Error()
		}
		_ = call.Send(&batonv1.CutoverRequest{Message: &batonv1.CutoverRequest_Report{Report: message}})
	}
	var stuck <-chan time.Time
	for interrupted := ctx.Done(); ; {
		select {
		case response := <-responses:
			if checks := response.GetChecks(); checks != nil {
				if err := c.checked(checks); err != nil {
					return err
				}
				continue
			}
			stuck = c.patienceFor(response.GetStatus(), stuck)
			c.advance(ctx, response.GetStatus(), report)
		case <-interrupted:
			interrupted = nil
			report(errInterrupted)
		case <-stuck:
			return fmt.Errorf("%s\n%s", cmp.Or(c.latest.GetError(), "the coordinator has not moved on"), c.unfinished())
		case err := <-ended:
			switch {
			case c.over():
				return nil // a `baton run` may end as soon as the cutover has
			case status.Code(err) == codes.AlreadyExists:
				c.paused = false // the pools are the other command's
			case err != nil && ctx.Err() != nil && !c.began:
				return errInterrupted
			}
			return orLost(err)
		}
	}
}

func orLost(err error) error {
	if code := status.Code(err); code == codes.Unavailable || code == codes.Canceled {
		return fmt.Errorf("%w: %s", errCallLost, status.Convert(err).Message())
	}
	return err
}

func (c *cutoverRun) open(ctx, calling context.Context, s *session) (batonv1.CoordinatorService_CutoverClient, error) {
	reply, err := s.GetJob(calling, &batonv1.GetJobRequest{Job: c.name})
	if err != nil {
		return nil, err
	}
	c.job = reply.GetJob()
	if err := c.findPools(ctx); err != nil {
		return nil, err
	}
	// Without a reader nothing can be drained, but an attempt can still be finished or undone.
	stage := cutover.Stage(c.job.GetCutover().GetStage())
	if s.idle && !c.began && (stage == "" || stage == cutover.Undone) {
		return nil, errIdle
	}
	call, err := s.Cutover(calling)
	if err != nil {
		return nil, err
	}
	_ = call.Send(&batonv1.CutoverRequest{Message: &batonv1.CutoverRequest_Start{Start: &batonv1.CutoverStart{ // Recv has any error
		Job: c.name, DryRun: c.dryRun, Reverse: c.reverse, Timeout: durationpb.New(c.timeout), Switches: c.then != "", Follow: c.began || s.idle,
	}}})
	return call, nil
}

func receiveAll(ctx context.Context, call batonv1.CoordinatorService_CutoverClient, responses chan<- *batonv1.CutoverResponse) error {
	for {
		response, err := call.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case responses <- response:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *cutoverRun) checked(checks *batonv1.CutoverChecks) error {
	findings := parseFindings(checks.GetFindings())
	printFindings(c.out, findings)
	if problems := countProblems(findings); problems > 0 {
		return fmt.Errorf("job %s cannot be cut over: %s. Nothing was changed", c.name, count(problems, "problem"))
	}
	c.out.printf("Job %s can be cut over: it caught up in %v, and no long transaction is open.\n", c.name, checks.GetLag().AsDuration().Round(time.Millisecond))
	c.began = !c.dryRun
	return nil
}

// patienceFor says when to stop waiting for the stage after this one. Slow stages get all the time
// that they need, since the application runs meanwhile, unless they keep failing.
func (c *cutoverRun) patienceFor(next *batonv1.CutoverStatus, running <-chan time.Time) <-chan time.Time {
	switch stage := cutover.Stage(next.GetStage()); {
	case next.GetError() != "" && c.latest.GetError() != "" && stage == c.stage() && running != nil:
		return running
	case next.GetError() != "":
		return time.After(cutoverPatience)
	case stage == cutover.Preparing, stage == cutover.Retiring, stage == cutover.Finishing, stage == cutover.Cleaning:
		return nil
	default:
		return time.After(c.timeout + cutoverPatience)
	}
}

// advance does the command's part in a stage.
func (c *cutoverRun) advance(ctx context.Context, next *batonv1.CutoverStatus, report func(error)) {
	moved := next.GetStage() != c.latest.GetStage()
	c.latest = next
	// The pools wait for a switch that is still to come, and for an attempt that is.
	switchDue := c.then != "" && !c.ranThen && !next.GetSwitched()
	if c.sinkIsPrimary() && !switchDue || c.sourceIsPrimary() && c.began && !c.switched {
		_ = c.resume(ctx) // execute tries again, and reports that
	}
	if !moved {
		return
	}
	if c.stage() != "" && !c.over() {
		c.out.printf("%s: %s\n", c.name, c.stage().Activity())
	}
	switch {
	case !c.began:
	case c.stage() == cutover.Ready:
		report(c.pause(ctx))
	case c.stage() == cutover.Switching:
		ctx, cancel := c.withinTimeout(ctx, c.pausedAt)
		defer cancel()
		report(c.switchTraffic(ctx))
	}
}
