package rig

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Load writes to a database in the background.
type Load struct {
	t       T
	stop    context.CancelFunc
	writers sync.WaitGroup
	count   atomic.Int64
	failure atomic.Pointer[error]
}

// StartLoad gives each writer a session, and runs the SQL that it returns again and again, with a pause between.
func StartLoad(t T, db Database, pause time.Duration, writers ...func() string) *Load {
	t.Helper()
	running, stop := context.WithCancel(t.Context())
	l := &Load{t: t, stop: stop}
	for _, next := range writers {
		conn := Connect(t, db).conn
		l.writers.Go(func() {
			for ; running.Err() == nil; time.Sleep(pause) {
				// Stop lets a statement finish, so that no commit is in doubt afterwards.
				sql := next()
				if _, err := conn.Query(t.Context(), sql); err != nil {
					err = fmt.Errorf("a write to the source failed: %w\nin: %.2000s", err, sql)
					l.failure.CompareAndSwap(nil, &err)
					return
				}
				l.count.Add(1)
			}
		})
	}
	t.Cleanup(l.writers.Wait)
	return l
}

// Advance returns when n more writes have been made.
func (l *Load) Advance(n int) {
	l.t.Helper()
	goal := l.count.Load() + int64(n)
	Eventually(l.t, func() error {
		l.check()
		if l.count.Load() < goal {
			return errors.New("writes to the source are blocked")
		}
		return nil
	})
}

// Stop ends the load, requires that no write failed, and returns how many were made.
func (l *Load) Stop() int64 {
	l.t.Helper()
	l.stop()
	l.writers.Wait()
	l.check()
	return l.count.Load()
}

func (l *Load) check() {
	l.t.Helper()
	if err := l.failure.Load(); err != nil {
		Must(l.t, *err)
	}
}
