package pipeline

import (
	"context"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

const (
	pinStep = "fixing the copy's start position, which waits for transactions that are open at the source"
	// awaitedInterval is how often a source that keeps a copy waiting is asked what for.
	awaitedInterval = time.Second
)

// pin fixes a copy's start position. While that takes long, the job's status names what it waits for.
func (s *stream) pin(ctx context.Context, tables []change.Table) (offsets.Checkpoint, error) {
	s.describe(pinStep)
	asking, stop := context.WithCancel(ctx)
	asker := guard.NewGroup()
	defer func() {
		stop()
		_ = asker.Wait() // the copy can do without the names
	}()
	asker.Go(func() error { return s.nameAwaited(asking) })
	return s.ends.Source.Pin(ctx, s.task.ID, tables, s.host.AwaitLease)
}

// nameAwaited does not use describe, because news of a wait is no progress.
func (s *stream) nameAwaited(ctx context.Context) error {
	for {
		if err := sleep(ctx, awaitedInterval); err != nil {
			return err
		}
		if err := s.host.AwaitLease(ctx); err != nil {
			return err
		}
		awaited, err := s.ends.Source.Awaited(ctx, s.task.ID)
		if err != nil {
			continue
		}
		detail := pinStep
		if awaited != "" {
			detail += ", such as " + awaited
		}
		s.report(func(progress *task.Progress) { progress.Detail = detail })
	}
}
