// Package pipeline runs one task: it moves a split's rows, or a stream's changes, from source to sink.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/idle"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// evictTimeout bounds how long a server that does not answer can hold up a release.
const evictTimeout = 2 * time.Second

// errOutranked is news only to a coordinator that still takes the task for the owner.
var errOutranked = errors.New("the sink's ledger already has this generation or a higher one")

// Task is what the coordinator sent.
type Task struct {
	ID   task.ID
	Spec job.Spec
	// Known is the coordinator's copy of the checkpoint, or nil.
	Known offsets.Position
	// Resyncs has the latest request for each table, and for the whole job.
	Resyncs []task.Resync
}

// Host is the reader that runs the task.
type Host interface {
	// AwaitLease returns when the reader holds a lease.
	AwaitLease(ctx context.Context) error
	// RunSplits has the coordinator run the splits, and returns when all have completed.
	RunSplits(ctx context.Context, order task.CopyOrder) error
	// RunningSplits is how many splits of a job with a copy rate were last known to run, on all readers.
	RunningSplits() int
}

// Pipeline is the work of one task, with its source session and sink writer.
type Pipeline struct {
	task     Task
	ends     engine.Pair
	host     Host
	watchdog watchdog
	pacer    pacer
	// follower is set once the task has claimed its unit, unless the sink only gets tables and their columns.
	follower schema.Follower

	syncCalls chan syncAnswer
	ended     chan struct{}

	mu       sync.Mutex
	progress task.Progress
	lag      lagMeter
	schema   schemaReport
}

// New prepares a task without starting any of its work.
func New(t Task, ends engine.Pair, host Host) *Pipeline {
	p := &Pipeline{task: t, ends: ends, host: host, syncCalls: make(chan syncAnswer), ended: make(chan struct{})}
	p.pacer = pacer{pipeline: p, counted: time.Now()}
	p.watchdog.taskTimeout, p.watchdog.setupTimeout = t.Spec.TaskTimeout, t.Spec.SetupTimeout
	if t.ID.Unit == task.Stream {
		p.progress.Position = t.Known
		p.watchdog.inSetup.Store(true)
	} else {
		p.progress.Phase = task.Copying
	}
	return p
}

// Run does the task's work until it is done, fails, times out or ctx ends. When it returns, the
// task's goroutines have ended, and so have its server sessions unless the result says otherwise.
func (p *Pipeline) Run(ctx context.Context) task.Result {
	defer close(p.ended)
	work, stop := context.WithCancelCause(ctx)
	watching := guard.NewGroup()
	watching.Go(func() error {
		stop(guard.Call(func() error { return p.watchdog.run(work, p.Progress) }))
		return nil
	})
	err := p.host.AwaitLease(work)
	connected := err == nil
	if connected {
		err = guard.Call(func() error { return p.work(work) })
	}
	if err != nil && work.Err() != nil {
		err = context.Cause(work)
	}
	result := task.Result{Outcome: outcome(err), Err: p.task.Spec.ForRemedies().Explain(err)}
	if err != nil && ctx.Err() != nil {
		result = task.Result{Outcome: task.Released}
	}
	stop(nil)
	_ = watching.Wait() // its error is the cause of work
	if connected && err != nil {
		// Closing a socket does not stop a statement that is running or waiting for a lock.
		evicting, cancel := context.WithTimeout(context.WithoutCancel(ctx), evictTimeout)
		defer cancel()
		result.SessionsLeft = p.ends.Evict(evicting, p.task.ID) != nil
	}
	result.Progress, result.EndedAt = p.Progress(), time.Now()
	return result
}

func (p *Pipeline) work(ctx context.Context) error {
	ctx, closeIdle := idle.WithPool(ctx)
	defer closeIdle()
	p.describe("claiming the sink")
	writer, entry, err := p.claim(ctx)
	if errors.Is(err, task.ErrFenced) && p.task.ID.Unit == task.Stream {
		return errOutranked
	}
	if err != nil {
		return err
	}
	defer writer.Close()
	if p.ends.Schema != nil {
		p.follower = p.ends.Schema.Follower(p.task.ID)
		defer p.follower.Close()
	}
	p.watchdog.watch(writer.extras)
	p.describe("")
	if p.task.ID.Unit == task.Stream {
		return p.runStream(ctx, writer, entry)
	}
	return p.runTask(ctx, writer, entry)
}

func outcome(err error) task.Outcome {
	switch {
	case err == nil:
		return task.Completed
	case errors.Is(err, errSetupTimeout):
		return task.SetupTimeout
	case errors.Is(err, errTaskTimeout):
		return task.TaskTimeout
	case errors.Is(err, errOutranked):
		return task.Outranked
	case errors.Is(err, task.ErrFenced):
		return task.Fenced
	case fault.NeedsPerson(err):
		return task.Failed
	default:
		return task.Interrupted
	}
}

// Progress returns the task's report on itself. It may be called at any time.
func (p *Pipeline) Progress() task.Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	lag, known := p.lag.read()
	p.progress.Lag, p.progress.LagUnknown = lag, !known
	if known && lag == 0 && p.progress.Phase == task.Streaming {
		// An idle source may give the task nothing to commit.
		p.progress.Advanced = true
	}
	progress := p.progress
	p.schema.addTo(&progress)
	if blocker := p.watchdog.blocker.Load(); blocker != nil {
		progress.Detail = waiting(cmp.Or(progress.Detail, "writing to the sink"), blocker)
	}
	return progress
}

func (p *Pipeline) report(update func(*task.Progress)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	update(&p.progress)
}

// describe names the next step, and counts the end of the last one as progress.
func (p *Pipeline) describe(step string) {
	p.watchdog.beat()
	p.report(func(progress *task.Progress) { progress.Detail = step })
}

// enter is describe for a step that is no part of the setup phase.
func (p *Pipeline) enter(step string) {
	p.watchdog.inSetup.Store(false)
	p.describe(step)
}
