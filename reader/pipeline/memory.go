package pipeline

import (
	"time"

	"github.com/baton-cdc/baton/internal/await"
)

// restInterval is how long a stream keeps room for large batches after it last had one.
const restInterval = 2 * time.Second

// release is called between batches. It lets the source go on if it has lent a row, and gives up the
// memory that the stream does not need or that others are due. It returns the size of batches from now on,
// and whether the stream still counts among those that share the budget.
func (q *queue) release() (limit int, sharing bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lentTaken {
		q.lent, q.lentTaken = nil, false
		await.Signal(q.returned)
	}
	sharing = time.Since(q.lastLarge) < restInterval
	if sharing {
		q.limit = q.share.Yield()
	} else {
		q.limit = q.share.Rest()
	}
	q.spare.Reset()
	q.spare.Trim(2 * q.limit)
	q.filling.Trim(2 * q.limit)
	return q.limit, sharing
}

// release is the queue's release, together with the folders, which keep the memory of their largest batch.
// It returns a channel that says when to call it again if no batch comes.
func (a *applier) release() <-chan time.Time {
	a.shrinkFolders(2 * batchBytes) // they may point into a lent row, which the source is about to free
	limit, sharing := a.queue.release()
	a.shrinkFolders(2 * limit)
	if !sharing {
		return nil
	}
	return time.After(restInterval)
}

// shrinkFolders frees their memory if they have had a batch of more than that cost.
func (a *applier) shrinkFolders(most int) {
	if a.largest > most && a.writer.store != nil {
		a.largest = 0
		a.writer.store.Shrink()
	}
}
