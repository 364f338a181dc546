package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const (
	readerTimeout   = 5 * time.Second
	databaseTimeout = 10 * time.Second
	dropTimeout     = time.Minute
)

// perform makes one of the scheduler's calls and gives it the answer.
func (c *coordinator) perform(call scheduler.Call) {
	if !c.leads() {
		return
	}
	switch call := call.(type) {
	case scheduler.StartCall:
		c.startTask(call)
	case scheduler.ReleaseCall:
		c.releaseTask(call)
	case scheduler.ProbeCall:
		dead := c.readers.probe(c.life, call.Reader) == gone
		c.tell(func(s *scheduler.Scheduler) { s.Probed(call.Reader, dead) })
	case scheduler.EvictCall:
		err := c.onDatabases(c.life, c.evictions, databaseTimeout, call.Task.Job, &call.Spec, func(ctx context.Context, pair Pair) error {
			return pair.Evict(ctx, call.Task)
		})
		if err != nil && c.life.Err() == nil {
			c.evictFailures.Inc()
			c.log.Warn("could not end a task's sessions", "job", call.Spec.Name, "session", call.Task.Session(), "error", err)
		}
		c.tell(func(s *scheduler.Scheduler) { s.Evicted(call.Task, err) })
	case scheduler.GuardCall:
		err := c.guard(c.life, call)
		c.tell(func(s *scheduler.Scheduler) { s.Guarded(call, err) })
	case scheduler.DropCall:
		err := c.onDatabases(c.life, c.drops, dropTimeout, call.Job, &call.Spec, func(ctx context.Context, pair Pair) error {
			return pair.Drop(ctx, call.Job)
		})
		c.tell(func(s *scheduler.Scheduler) { s.Dropped(call.Job, err) })
	}
}

func (c *coordinator) guard(ctx context.Context, call scheduler.GuardCall) error {
	var backlog source.Backlog
	err := c.onDatabases(ctx, c.guards, databaseTimeout, call.Job, &call.Spec, func(ctx context.Context, pair Pair) (err error) {
		backlog, err = pair.Guard(ctx, call.Job)
		return err
	})
	if fault.NeedsPerson(err) {
		c.log.Error("the source needs attention", "job", call.Spec.Name, "error", err)
	}
	if err == nil || backlog != (source.Backlog{}) {
		c.tell(func(s *scheduler.Scheduler) { s.Measured(call.Job, backlog) })
	}
	return err
}

func (c *coordinator) startTask(call scheduler.StartCall) {
	ctx, cancel := context.WithTimeout(c.life, readerTimeout)
	defer cancel()
	response, err := callReader(ctx, &c.readers, call.Reader, batonv1.ReaderServiceClient.Start, &batonv1.StartRequest{
		Task: wire.ID(call.Task), Spec: call.Spec.Proto(), KnownPosition: offsets.Encode(call.Known), Resyncs: wire.Resyncs(call.Resyncs),
	})
	c.tell(func(s *scheduler.Scheduler) {
		if err != nil {
			s.StartFailed(call.Task, errors.New(status.Convert(err).Message()))
		} else {
			s.StartAnswered(call.Task, response.GetAccepted())
		}
	})
}

func (c *coordinator) releaseTask(call scheduler.ReleaseCall) {
	ctx, cancel := context.WithTimeout(c.life, readerTimeout)
	defer cancel()
	response, err := callReader(ctx, &c.readers, call.Reader, batonv1.ReaderServiceClient.Release,
		&batonv1.ReleaseRequest{Job: call.Job, Generation: uint64(call.Task.Generation)})
	var report task.Report
	if response.GetReport() != nil {
		report, err = wire.ParseReport(response.GetReport())
	}
	c.tell(func(s *scheduler.Scheduler) {
		if err != nil {
			s.ReleaseFailed(call.Task)
		} else {
			s.ReleaseAnswered(call.Task, report.Result)
		}
	})
}

// callReader calls one method of one reader process.
func callReader[Request, Response any](
	ctx context.Context, readers *connections, process scheduler.Process,
	method func(batonv1.ReaderServiceClient, context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (response Response, err error) {
	err = readers.use(ctx, process, func(ctx context.Context, conn *connection) (err error) {
		response, err = method(batonv1.NewReaderServiceClient(conn), ctx, request)
		if code := status.Code(err); code != codes.OK && code != codes.Canceled {
			conn.proven.Store(false)
		}
		return err
	})
	return response, err
}

// limiter holds a token for each call in flight.
type limiter chan struct{}

// onDatabases waits its turn for as long as ctx allows. The timeout starts after that.
func (c *coordinator) onDatabases(
	ctx context.Context, tokens limiter, timeout time.Duration, id uuid.UUID, spec *job.Spec, do func(context.Context, Pair) error,
) error {
	select {
	case tokens <- struct{}{}:
		defer func() { <-tokens }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !c.leads() {
		return errStopping
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return do(ctx, c.databases(spec, c.store.Journal(id)))
}
