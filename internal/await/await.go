// Package await has the ways in which goroutines wait for time to pass, and wake each other.
package await

import (
	"context"
	"time"

	"github.com/baton-cdc/baton/internal/guard"
)

// Sleep returns nil after the duration, or the cause of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Signal wakes the receiver of a channel that has room for one value. It never blocks.
func Signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Ticking calls tick at intervals for as long as work runs. An error of either ends both.
func Ticking(ctx context.Context, interval time.Duration, tick, work func(context.Context) error) error {
	group, ctx := guard.WithContext(ctx)
	ticking, stop := context.WithCancel(ctx)
	group.Go(func() error {
		defer stop()
		return work(ctx)
	})
	group.Go(func() error {
		for Sleep(ticking, interval) == nil {
			if err := tick(ticking); err != nil && ticking.Err() == nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}
