package pipeline

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/memlimit"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
)

// batchBytes is the most that each of a stream's two buffers holds, if the reader's budget allows it.
const batchBytes = 12 << 20

// boundaryStep spaces the boundaries that a writer is offered: the batch grows by that part of itself between two.
const boundaryStep = 32

// queue is the source.Receiver of a stream. The source fills one buffer while the sink applies the other.
type queue struct {
	ctx      context.Context
	watchdog *watchdog
	until    offsets.Position // where to stop the source, or nil
	// mostTables, if not zero, ends a batch at the first commit by which it has changes to so many.
	mostTables int
	// applying is set while the sink works: life at the source is then no sign of progress.
	applying atomic.Bool

	start                 sync.Once
	started               chan struct{} // closed when the source has reached the checkpoint
	ready, room, returned chan struct{}

	mu             sync.Mutex
	filling, spare *change.Buffer
	committed      change.Mark        // the end of the last whole transaction in filling
	checkpoint     offsets.Checkpoint // at committed; without a position if there is none
	boundaries     []sink.Boundary    // some of those in filling
	nextBoundary   int                // the cost from which another is kept
	tables         map[int]bool       // those with changes in filling, if there is a mostTables
	crowded        bool               // filling has reached mostTables
	share          *memlimit.Share
	limit          int       // of each buffer, as the share allows
	lastLarge      time.Time // when the stream last had a use for that limit
	// lent is a change that is larger than the limit, and follows all in filling. It is not copied: the
	// source waits until the sink is done with it.
	lent      *change.Buffer
	lentTaken bool
	// When the source wrote the oldest change that waits here, and that the sink is working on.
	waitingSince, takenSince time.Time
	delivery                 delivery
}

// backlog is what waits in a queue.
type backlog uint8

const (
	nothing      backlog = iota
	idlePosition         // a checkpoint with no changes before it
	transactions
	fullBuffer
)

func newQueue(ctx context.Context, watchdog *watchdog, share *memlimit.Share, until offsets.Position) *queue {
	return &queue{
		ctx: ctx, watchdog: watchdog, until: until,
		started: make(chan struct{}), ready: make(chan struct{}, 1), room: make(chan struct{}, 1), returned: make(chan struct{}, 1),
		share: share, limit: memlimit.LeastBatch,
		filling: new(change.Buffer), spare: new(change.Buffer), tables: map[int]bool{},
	}
}

var errReached = errors.New("the log has been read far enough")

// fill reads the log into the queue. It returns nil if it has reached until.
func (q *queue) fill(log source.Log, options source.ReadOptions) error {
	if err := log.Read(q.ctx, options, q); !errors.Is(err, errReached) {
		return err
	}
	return nil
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
	for {
		accepted, wait := q.offer(c)
		if wait != nil {
			await.Signal(q.ready)
			select {
			case <-wait:
			case <-q.ctx.Done():
				return q.ctx.Err()
			}
		}
		if accepted {
			return nil
		}
	}
}

// offer takes a change if there is room. It returns what the source must then wait for, if anything.
func (q *queue) offer(c change.Change) (accepted bool, wait <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := len(c.Old) + len(c.New)
	if q.filling.Cost()+size >= q.limit*7/8 && q.limit < batchBytes {
		q.limit, q.lastLarge = q.share.Grow(), time.Now()
	}
	if q.filling.Cost() >= q.limit || q.crowded {
		return false, q.room
	}
	if q.mostTables > 0 && !q.tables[c.Table] {
		q.tables[c.Table] = true
	}
	if q.waitingSince.IsZero() {
		q.waitingSince = time.Now() // until the transaction's commit tells better
	}
	if size > q.limit {
		q.lent = change.Lend(c)
		return true, q.returned
	}
	q.filling.Add(c)
	return true, nil
}

func (q *queue) Commit(at offsets.Checkpoint) error {
	q.Heard(false)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.committed, q.checkpoint = q.filling.End(), at
	q.crowded = q.mostTables > 0 && len(q.tables) >= q.mostTables
	q.delivery.reached(at)
	if q.committed.Cost() > q.nextBoundary {
		q.boundaries = append(q.boundaries, sink.Boundary{Mark: q.committed, Checkpoint: at})
		q.nextBoundary = q.committed.Cost() + q.committed.Cost()/boundaryStep
	}
	if !at.Time.IsZero() && at.Time.Before(q.waitingSince) {
		q.waitingSince = at.Time
	}
	await.Signal(q.ready)
	if q.until != nil && at.Position.Covers(q.until) {
		return errReached
	}
	return nil
}

func (q *queue) holdsCommit() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.checkpoint.Position != nil
}

// durable notes that all that was taken is durable.
func (q *queue) durable() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.takenSince = time.Time{}
}

// lag is the age of the oldest change that the source has sent and the sink has not committed.
func (q *queue) lag() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if oldest := cmp.Or(q.takenSince, q.waitingSince); !oldest.IsZero() {
		return time.Since(oldest)
	}
	return 0
}

func (q *queue) backlog() backlog {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.filling.Cost() >= q.limit, q.lent != nil, q.crowded:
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
func (q *queue) take() (taken *change.Buffer, boundaries []sink.Boundary, at offsets.Checkpoint) {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken, boundaries, at = q.filling, q.boundaries, q.checkpoint
	if taken.Cost() > max(q.limit/4, memlimit.LeastBatch) {
		q.lastLarge = time.Now()
	}
	if q.lent != nil {
		if taken.Len() == 0 && at.Position == nil {
			q.lentTaken, q.takenSince = true, cmp.Or(q.takenSince, q.waitingSince)
			return q.lent, nil, at
		}
		await.Signal(q.ready)
	}
	if at.Position == nil {
		q.committed = taken.End()
	}
	taken.MoveTail(q.committed, q.spare)
	q.filling, q.spare = q.spare, taken
	q.committed, q.checkpoint = change.Mark{}, offsets.Checkpoint{}
	q.boundaries, q.nextBoundary, q.crowded = nil, 0, false
	clear(q.tables)
	if q.takenSince = cmp.Or(q.takenSince, q.waitingSince); q.filling.Len() == 0 && q.lent == nil {
		q.waitingSince = time.Time{}
	} else {
		q.waitingSince = time.Now()
	}
	await.Signal(q.room)
	return taken, boundaries, at
}
