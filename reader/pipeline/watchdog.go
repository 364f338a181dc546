package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

var (
	errSetupTimeout = errors.New("setup timed out")
	errTaskTimeout  = errors.New("the task timed out")
)

// watchdog ends a task that makes no progress.
type watchdog struct {
	setupTimeout, taskTimeout time.Duration

	inSetup atomic.Bool
	beaten  atomic.Bool // a flag, not a time, because it is set for every row
	excuses atomic.Int32
	writer  atomic.Pointer[sink.Extras]
	// blocker is set while the writer is known to wait for another session's lock.
	blocker atomic.Pointer[sink.Blocked]
}

func (w *watchdog) beat() {
	if !w.beaten.Load() {
		w.beaten.Store(true)
	}
}

// excuse keeps the task from timing out until the result is called. It is for work that shows no progress.
func (w *watchdog) excuse() (end func()) {
	w.excuses.Add(1)
	return func() { w.excuses.Add(-1) }
}

// watch makes a long statement of the writer count as progress while the server works on it.
func (w *watchdog) watch(writer sink.Extras) { w.writer.Store(&writer) }

// run returns nil when ctx ends, or else the timeout.
func (w *watchdog) run(ctx context.Context, progress func() task.Progress) error {
	interval := min(max(min(w.setupTimeout, w.taskTimeout)/10, time.Millisecond), time.Second)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var asked time.Time
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		limit, cause := w.taskTimeout, errTaskTimeout
		if w.inSetup.Load() {
			limit, cause = w.setupTimeout, errSetupTimeout
		}
		quiet := time.Since(last)
		switch {
		case w.beaten.Swap(false), w.excuses.Load() > 0, quiet > limit/2 && w.sinkWorking(ctx, limit/4):
			last = time.Now()
			w.blocker.Store(nil)
		case quiet >= limit:
			if step := progress().Detail; step != "" {
				return fmt.Errorf("%w: no progress for %v while %s", cause, limit, step)
			}
			return fmt.Errorf("%w: no progress for %v; look for a lock in the sink or a dead link", cause, limit)
		case quiet >= min(blockerInterval, limit/2) && time.Since(asked) >= blockerInterval:
			w.findBlocker(ctx, min(blockerInterval, limit/4))
			asked = time.Now()
		}
	}
}

// blockerInterval is how long a task may be quiet before the sink is asked why, and how often it is asked.
const blockerInterval = 2 * time.Second

func (w *watchdog) findBlocker(ctx context.Context, patience time.Duration) {
	writer := w.writer.Load()
	if writer == nil || writer.Blocker == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if by := writer.Blocker(ctx); by != "" {
		w.blocker.Store(&sink.Blocked{By: by})
	} else {
		w.blocker.Store(nil)
	}
}

func (w *watchdog) sinkWorking(ctx context.Context, patience time.Duration) bool {
	writer := w.writer.Load()
	if writer == nil || writer.Working == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return writer.Working(ctx)
}
