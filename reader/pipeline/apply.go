package pipeline

import (
	"bytes"
	"context"
	"time"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/task"
)

// idleCommitInterval spaces the checkpoints that only let the source recycle its log.
const idleCommitInterval = time.Second

// applier writes what the queue holds whenever the sink is free, so that a quiet stream has low
// latency and a backlog has large batches.
type applier struct {
	*stream
	queue      *queue
	folder     *change.Folder
	groups     []int // of the tables, for cascades
	open       bool  // the sink's transaction holds part of a source transaction
	lastCommit time.Time
	waiting    []*syncRequest
}

func (s *stream) apply(ctx context.Context, changes *queue) error {
	a := applier{stream: s, queue: changes, folder: change.NewFolder(s.state.Tables), groups: change.CascadeGroups(s.state.Tables), lastCommit: time.Now()}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		changes.applying.Store(true)
		err := a.step(ctx, timer)
		changes.applying.Store(false)
		if err != nil {
			return err
		}
		select {
		case <-changes.ready:
		case <-timer.C:
		case request := <-s.syncs:
			a.waiting = append(a.waiting, request)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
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
	if a.state.Stage == replaying && !a.checkpoint.Replaying() {
		if err := a.finishReplay(ctx); err != nil {
			return err
		}
		a.announceStage(ctx)
	}
	return a.answerSyncs(ctx)
}

// spacing is how long after the last commit such a backlog is due.
func (a *applier) spacing(waiting backlog) time.Duration {
	switch {
	case waiting == fullBuffer, a.open, len(a.waiting) > 0:
		return 0
	case waiting == idlePosition && a.state.Stage == streaming:
		return idleCommitInterval
	default:
		return a.ends.Sink.Traits().CommitInterval
	}
}

func (a *applier) writeBatch(ctx context.Context) error {
	changes, next := a.queue.take()
	if changes.Len() > 0 {
		a.open = true
		for run, cascades := range changes.Folds(a.groups) {
			batch := a.folder.Fold(run, a.alwaysReplays() || a.checkpoint.Replaying())
			batch.Cascades = cascades
			if err := a.write(ctx, a.writer, batch); err != nil {
				return err
			}
			a.watchdog.beat()
		}
		a.report(func(progress *task.Progress) { progress.Rows += uint64(changes.Len()) })
	}
	if next.Position == nil {
		return nil
	}
	a.lastCommit = time.Now()
	if a.ends.Sink.Traits().AlwaysReplay {
		// Such a sink has rows read again for ever, and each read would put off the end of catching up.
		next.ReplayUntil = a.checkpoint.ReplayUntil
	}
	if !a.open && a.checkpoint.Position.Covers(next.Position) && bytes.Equal(next.Memo, a.checkpoint.Memo) {
		a.report(func(progress *task.Progress) { progress.Advanced = true })
		return nil
	}
	a.open = false
	return a.commit(ctx, next, a.state.Stage)
}
