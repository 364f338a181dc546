package pipeline

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	// idleCommitInterval spaces the checkpoints that only let the source recycle its log.
	idleCommitInterval = time.Second
	// A stream that is so far behind lets its batches grow for backlogInterval: it is short of
	// throughput, not of latency.
	behind, backlogInterval = time.Second, 50 * time.Millisecond
)

// applier writes what the queue holds whenever the sink is free, so that a quiet stream has low
// latency and a backlog has large batches.
type applier struct {
	*session
	queue      *queue
	largest    int // the cost of the largest batch that the folders have had
	children   children
	open       bool // the sink's transaction holds part of a source transaction
	lastCommit time.Time
	waiting    []*request
}

// apply returns nil or *source.Reshaped when the session is asked to end. The sink's transaction may
// then hold part of a source transaction.
func (s *session) apply(ctx context.Context, changes *queue) error {
	a := applier{session: s, queue: changes, lastCommit: time.Now()}
	if s.measuresLag {
		s.measureLagBy(changes)
		defer s.measureLagBy(nil)
	}
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	started, workDone := changes.started, false
	var rested <-chan time.Time
	for !workDone || a.open {
		select {
		case <-started:
			started = nil
			s.begin()
		case <-changes.ready:
		case <-timer.C:
		case <-rested:
		case r := <-s.requests:
			a.waiting = append(a.waiting, r)
		case end := <-s.endings:
			if end.drain && changes.holdsCommit() {
				if err := a.writeBatch(ctx); err != nil {
					return err
				}
			}
			if end.drain || end.err != nil {
				return end.err
			}
			workDone = true
		case <-ctx.Done():
			return ctx.Err()
		}
		changes.applying.Store(true)
		err := a.step(ctx, timer)
		changes.applying.Store(false)
		if err != nil {
			return err
		}
		rested = a.release()
	}
	return nil
}

// begin notes that the source has found the position.
func (s *session) begin() {
	s.watchdog.inSetup.Store(false)
	s.report(func(progress *task.Progress) {
		if s.streaming {
			progress.Phase = task.Streaming
		}
	})
}

// step writes one batch if one is due, or sets the timer for when it will be.
func (a *applier) step(ctx context.Context, timer *time.Timer) error {
	if waiting := a.queue.backlog(); waiting != nothing {
		if early := a.spacing(waiting) - time.Since(a.lastCommit); early > 0 {
			timer.Reset(early)
		} else if err := a.writeBatch(ctx); err != nil {
			return err
		}
	}
	if a.open {
		return nil
	}
	return a.answer(ctx)
}

// spacing is how long after the last commit such a backlog is due.
func (a *applier) spacing(waiting backlog) time.Duration {
	switch {
	case waiting == fullBuffer, a.open, len(a.waiting) > 0:
		return 0
	case waiting == idlePosition:
		return idleCommitInterval
	case a.queue.lag() > behind:
		return max(backlogInterval, a.ends.Sink.Needs().CommitInterval)
	default:
		return a.ends.Sink.Needs().CommitInterval
	}
}

func (a *applier) writeBatch(ctx context.Context) error {
	changes, boundaries, next := a.queue.take()
	a.largest = max(a.largest, changes.Cost())
	if changes.Len() > 0 {
		a.noteCascades(changes)
		events := sink.Events{Buffer: changes, Replay: a.alwaysReplays() || a.checkpoint.Replaying(), Working: a.watchdog.beat}
		// No checkpoint may pass a cascade before its child tables are repaired.
		if !a.open && a.children.effects == nil {
			events.Boundaries, events.Commit = boundaries, a.commit
		}
		a.open = true
		if err := a.writer.Write(ctx, events); err != nil {
			return err
		}
		a.watchdog.beat()
		a.report(func(progress *task.Progress) { progress.Rows += uint64(changes.Len()) })
	}
	if next.Position == nil {
		return nil
	}
	if repaired, err := a.repairChildren(ctx, next.Position); !repaired {
		return err
	}
	a.lastCommit = time.Now()
	if !a.open && a.checkpoint.Position.Covers(next.Position) && bytes.Equal(next.SourceState, a.checkpoint.SourceState) {
		a.report(func(progress *task.Progress) { progress.Advanced = true })
		a.queue.durable()
		return nil
	}
	a.open = false
	if err := a.commit(ctx, next); err != nil {
		return err // the batch still counts towards the lag
	}
	a.queue.durable()
	return nil
}

// answer runs between sink transactions.
func (a *applier) answer(ctx context.Context) (err error) {
	a.waiting = slices.DeleteFunc(a.waiting, func(r *request) bool {
		if err != nil || r.head != nil && !a.checkpoint.Position.Covers(r.head) {
			return false
		}
		if r.then != nil {
			err = r.then(ctx)
			a.spoiled = err != nil
		}
		if err == nil {
			r.reached <- a.checkpoint.Position
		}
		return true
	})
	return err
}
