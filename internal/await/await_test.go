package await

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTickingEndsWithTheWorkOrAtTheFirstError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		work := func(ctx context.Context) error { return Sleep(ctx, 3500*time.Millisecond) }
		ticks := 0
		err := Ticking(t.Context(), time.Second, func(ctx context.Context) error {
			if ticks++; ticks == 3 {
				return Sleep(ctx, time.Hour) // the end of the work interrupts it, which is no failure
			}
			return nil
		}, work)
		if err != nil || ticks != 3 {
			t.Errorf("got %v after %d ticks", err, ticks)
		}

		failure, began := errors.New("the tick failed"), time.Now()
		err = Ticking(t.Context(), time.Second, func(context.Context) error { return failure }, work)
		if !errors.Is(err, failure) || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
