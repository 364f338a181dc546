package coordinator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/coordinator/store"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
)

const (
	saveAttempts = 4
	// databaseCalls bounds the calls of each kind that have connections open to sources and sinks.
	databaseCalls = 16
)

var errStopping = status.Error(codes.Unavailable, "the coordinator is shutting down, or no longer leads")

// coordinator feeds events to the scheduler one at a time, and carries out their effects.
type coordinator struct {
	life      context.Context
	stop      context.CancelFunc
	log       *slog.Logger
	store     *store.Store
	databases Databases
	readers   connections
	calls     sync.WaitGroup

	evictions, guards, drops limiter

	// cutoverCallers has the name of each job whose cutover a command attends.
	cutoverCallers sync.Map

	counters

	// mu is held from an event until its changes are stored, and never across a call.
	mu        sync.Mutex
	scheduler *scheduler.Scheduler
	changed   map[string]chan struct{} // by job; closed when it is next touched
	failure   error
}

// start installs a coordinator that resumes from the store, and lives as long as ctx.
func (n *node) start(ctx, loading context.Context, records *store.Store) (*coordinator, error) {
	stored, err := records.Load(loading)
	if err != nil {
		return nil, err
	}
	c := &coordinator{
		log: n.Log, store: records, databases: n.Databases, counters: n.counters,
		evictions: make(limiter, databaseCalls), guards: make(limiter, databaseCalls), drops: make(limiter, databaseCalls),
		readers:   connections{dial: rpc.DialAs(n.Access)},
		scheduler: scheduler.Restore(stored, n.Lease, time.Now()),
		changed:   map[string]chan struct{}{},
	}
	c.life, c.stop = context.WithCancel(ctx)
	c.resumeCutovers()
	n.install(c)
	return c, nil
}

// leads is asked before every decision and every call, since the process may have been frozen since the last.
func (c *coordinator) leads() bool {
	if c.store.Held() != nil {
		c.stop()
	}
	return c.life.Err() == nil
}

// close waits for the calls in flight, and returns the error that stopped the coordinator, if one did.
func (c *coordinator) close() error {
	c.stop()
	c.mu.Lock() // after this, no event starts another call
	failure := c.failure
	c.mu.Unlock()
	c.calls.Wait()
	return failure
}

func (c *coordinator) tick() {
	ticker := time.NewTicker(c.scheduler.TickInterval())
	defer ticker.Stop()
	for {
		c.tell((*scheduler.Scheduler).Tick)
		select {
		case <-ticker.C:
		case <-c.life.Done():
			return
		}
	}
}

// step runs one event or query, and returns once whatever it changed is stored.
func (c *coordinator) step(event func(*scheduler.Scheduler) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.leads() {
		return errStopping
	}
	c.scheduler.SetTime(time.Now())
	err := event(c.scheduler)
	effects := c.scheduler.Flush()
	if c.failure = c.save(effects.Changes); c.failure != nil {
		// Memory is now ahead of the store, and only a new coordinator brings them together again.
		c.stop()
		return errStopping
	}
	c.announce(effects.Ended, effects.Changes.Tasks)
	for _, call := range effects.Calls {
		c.calls.Go(func() { c.perform(call) })
	}
	for _, name := range effects.Touched {
		if changed := c.changed[name]; changed != nil {
			close(changed)
			delete(c.changed, name)
		}
	}
	return err
}

// tell delivers an event that nobody waits on.
func (c *coordinator) tell(event func(*scheduler.Scheduler)) {
	_ = c.step(func(s *scheduler.Scheduler) error { event(s); return nil }) // it fails only when stopping
}

// save tries again because a write times out if the process is frozen in the middle of it.
func (c *coordinator) save(changes scheduler.Records) error {
	if changes.Empty() {
		return nil
	}
	ctx := context.WithoutCancel(c.life)
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		if err = c.store.Save(ctx, changes); err != nil && c.store.Held() != nil {
			err = backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithMaxTries(saveAttempts), backoff.WithMaxElapsedTime(0))
	if err != nil {
		return fmt.Errorf("store the coordinator's state: %w", err)
	}
	return nil
}

func (c *coordinator) announce(ended, saved []scheduler.Task) {
	logAt := func(level slog.Level, message string, t scheduler.Task, more ...any) {
		c.log.Log(c.life, level, message, append([]any{
			"job", t.Path[0], "unit", strings.Join(t.Path[1:], "/"), "generation", t.ID.Generation, "reader", t.Reader.Name,
		}, more...)...)
	}
	routine := func(t scheduler.Task) slog.Level {
		if t.ID.Unit == task.Stream {
			return slog.LevelInfo
		}
		return slog.LevelDebug
	}
	for _, t := range ended {
		c.tasksEnded.WithLabelValues(string(t.Outcome)).Inc()
		level := slog.LevelWarn
		if t.Outcome == task.Completed || t.Outcome == task.Released {
			level = routine(t)
		}
		logAt(level, "task ended", t, "outcome", t.Outcome, "reason", t.Reason)
	}
	for _, t := range saved {
		if t.Outcome == "" && t.Handoff.Reason == "" {
			logAt(routine(t), "task assigned", t)
		}
	}
}

// await checks a condition now and after each change to the job, until it holds or fails.
func (c *coordinator) await(ctx context.Context, job string, holds func(*scheduler.Scheduler) (bool, error)) error {
	for {
		var changed chan struct{}
		err := c.step(func(s *scheduler.Scheduler) error {
			if done, err := holds(s); done || err != nil {
				return err
			}
			if changed = c.changed[job]; changed == nil {
				changed = make(chan struct{})
				c.changed[job] = changed
			}
			return nil
		})
		if changed == nil || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
			return errStopping
		}
	}
}

// awaitStatus is await for conditions on the job's status. It returns the last one that it saw.
func (c *coordinator) awaitStatus(ctx context.Context, job string, holds func(scheduler.Status) (bool, error)) (scheduler.Status, error) {
	var last scheduler.Status
	err := c.await(ctx, job, func(s *scheduler.Scheduler) (bool, error) {
		current, err := s.Status(job)
		if err != nil {
			return false, err
		}
		last = current
		return holds(current)
	})
	return last, err
}

// awaitEnd returns when the generation no longer owns its unit.
func (c *coordinator) awaitEnd(ctx context.Context, job string, generation task.Generation) error {
	return c.await(ctx, job, func(s *scheduler.Scheduler) (bool, error) { return !s.Owns(generation), nil })
}

func (c *coordinator) status(job string) (current scheduler.Status, err error) {
	err = c.step(func(s *scheduler.Scheduler) (err error) {
		current, err = s.Status(job)
		return err
	})
	return current, err
}

// apiError gives an error its gRPC code.
func apiError(err error) error {
	if _, coded := status.FromError(err); coded {
		return err
	}
	code := codes.Unavailable
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	case errors.Is(err, scheduler.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, scheduler.ErrRefused):
		code = codes.FailedPrecondition
	case errors.Is(err, task.ErrFenced):
		code = codes.Aborted
	case errors.Is(err, store.ErrTooLarge):
		code = codes.InvalidArgument
	}
	return status.Error(code, wire.Text(err.Error()))
}
