package pipeline

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/offsets"
)

// batchBytes is the budget of each of a stream's two buffers. A larger row is a batch of its own.
const batchBytes = 12 << 20

// queue is the source.Receiver of a stream. The source fills one buffer while the sink applies the other.
type queue struct {
	ctx      context.Context
	watchdog *watchdog
	// applying is set while the sink works: life at the source is then no sign of progress.
	applying atomic.Bool

	start       sync.Once
	started     chan struct{} // closed when the source has reached the checkpoint
	ready, room chan struct{}

	mu             sync.Mutex
	filling, spare *change.Buffer
	committed      change.Mark        // the end of the last whole transaction in filling
	checkpoint     offsets.Checkpoint // at committed; without a position if there is none
}

// backlog is what waits in a queue.
type backlog uint8

const (
	nothing      backlog = iota
	idlePosition         // a checkpoint with no changes before it
	transactions
	fullBuffer
)

func newQueue(ctx context.Context, watchdog *watchdog) *queue {
	return &queue{
		ctx: ctx, watchdog: watchdog,
		started: make(chan struct{}), ready: make(chan struct{}, 1), room: make(chan struct{}, 1),
		filling: new(change.Buffer), spare: new(change.Buffer),
	}
}

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func (q *queue) Heard(searching bool) {
	if !searching {
		q.start.Do(func() { close(q.started) })
	}
	if !q.applying.Load() {
		q.watchdog.beat()
	}
}

func (q *queue) Change(c change.Change) error {
	q.Heard(false)
	q.mu.Lock()
	for q.filling.Cost() >= batchBytes {
		q.mu.Unlock()
		signal(q.ready)
		select {
		case <-q.room:
		case <-q.ctx.Done():
			return q.ctx.Err()
		}
		q.mu.Lock()
	}
	q.filling.Add(c)
	q.mu.Unlock()
	return nil
}

func (q *queue) Commit(at offsets.Checkpoint) error {
	q.Heard(false)
	q.mu.Lock()
	q.committed, q.checkpoint = q.filling.End(), at
	q.mu.Unlock()
	signal(q.ready)
	return nil
}

func (q *queue) backlog() backlog {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.filling.Cost() >= batchBytes:
		return fullBuffer
	case q.checkpoint.Position == nil:
		return nothing
	case q.committed.Empty():
		return idlePosition
	default:
		return transactions
	}
}

// take returns the whole transactions that wait, with the checkpoint after them. If there is none,
// it returns part of a transaction and a checkpoint without a position. The changes are valid
// until the next call.
func (q *queue) take() (*change.Buffer, offsets.Checkpoint) {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken, at := q.filling, q.checkpoint
	if at.Position == nil {
		q.committed = taken.End()
	}
	taken.MoveTail(q.committed, q.spare)
	q.filling, q.spare = q.spare, taken
	q.committed, q.checkpoint = change.Mark{}, offsets.Checkpoint{}
	signal(q.room)
	return taken, at
}
