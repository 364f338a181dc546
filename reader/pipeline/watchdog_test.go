package pipeline

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

func writerThat(works bool) sink.Extras {
	return sink.Extras{Working: func(context.Context) bool { return works }}
}

func TestWatchdog(t *testing.T) {
	beatEvery := func(interval time.Duration) func(context.Context, *watchdog) {
		return func(ctx context.Context, w *watchdog) {
			for ; ctx.Err() == nil; time.Sleep(interval) {
				w.beat()
			}
		}
	}
	for name, c := range map[string]struct {
		setup bool
		work  func(context.Context, *watchdog)
		want  error
		after time.Duration
	}{
		"silent setup":            {setup: true, want: errSetupTimeout, after: 30 * time.Second},
		"silent task":             {want: errTaskTimeout, after: time.Minute},
		"slow but moving setup":   {setup: true, work: beatEvery(25 * time.Second), after: time.Hour},
		"slow but moving task":    {work: beatEvery(55 * time.Second), after: time.Hour},
		"waiting for splits":      {work: func(_ context.Context, w *watchdog) { w.excuse() }, after: time.Hour},
		"long working statement":  {work: func(_ context.Context, w *watchdog) { w.watch(writerThat(true)) }, after: time.Hour},
		"statement behind a lock": {work: func(_ context.Context, w *watchdog) { w.watch(writerThat(false)) }, want: errTaskTimeout, after: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer time.Sleep(time.Minute) // lets the work see the end
				defer cancel()
				w := &watchdog{setupTimeout: 30 * time.Second, taskTimeout: time.Minute}
				w.inSetup.Store(c.setup)
				if c.work != nil {
					go c.work(ctx, w)
				}
				start := time.Now()
				err := w.run(ctx, func() task.Progress { return task.Progress{} })
				if !errors.Is(err, c.want) || time.Since(start) != c.after {
					t.Errorf("got %v after %v, want %v after %v", err, time.Since(start), c.want, c.after)
				}
			})
		})
	}
}
