package idle

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type session struct{ closed atomic.Int32 }

func (s *session) Close() { s.closed.Add(1) }

func TestASessionIsPassedOnOrClosedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, closeAll := WithPool(t.Context())
		put := func(ctx context.Context, key string) *session {
			s := new(session)
			Put(ctx, key, s)
			return s
		}
		expect := func(what string, s *session, closed int32) {
			t.Helper()
			if got := s.closed.Load(); got != closed {
				t.Errorf("%s was closed %d times, not %d", what, got, closed)
			}
		}
		expect("a session without a pool", put(t.Context(), "a"), 1)
		ended, cancel := context.WithCancel(ctx)
		cancel()
		expect("the session of an interrupted call", put(ended, "a"), 1)

		taken, expired := put(ctx, "a"), put(ctx, "b")
		expect("a second session under one key", put(ctx, "a"), 1)
		if Take(ctx, "c") != nil || Take(ctx, "a") != taken || Take(ctx, "a") != nil {
			t.Error("a session must be given once, and only under its own key")
		}
		time.Sleep(2 * lifetime)
		expect("a session that nobody took", expired, 1)

		left := put(ctx, "a")
		closeAll()
		expect("a session at the pool's end", left, 1)
		expect("a session after the pool's end", put(ctx, "a"), 1)
		expect("a session that was taken", taken, 0)
	})
}
