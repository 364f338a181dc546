package pipeline

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/memlimit"
	"github.com/baton-cdc/baton/offsets"
)

func insertOf(bytes int) change.Change {
	return change.Change{Op: change.Insert, New: change.Row(nil).Append(make([]byte, bytes))}
}

func TestOutsizedRowKeepsItsPlaceAndIsNotCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := loneQueue(t)
		outsized := insertOf(batchBytes + 1)
		go func() {
			must(t, q.Change(insertOf(1)))
			must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(1)}))
			must(t, q.Change(insertOf(1)))
			must(t, q.Change(outsized))
			must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(2)}))
		}()
		for _, position := range []offsets.Position{offsets.LSN(1), nil} {
			synctest.Wait()
			wantTaken(t, q, 1, position)
			q.release()
		}
		taken, _, _ := q.take()
		var rows []change.Row
		for c := range taken.All() {
			rows = append(rows, c.New)
		}
		if len(rows) != 1 || &rows[0][0] != &outsized.New[0] {
			t.Errorf("want the source's own row, got %d others", len(rows))
		}
		if synctest.Wait(); q.holdsCommit() {
			t.Error("the source went on while the sink was reading its row")
		}
		q.release()
		synctest.Wait()
		wantTaken(t, q, 0, offsets.LSN(2))
	})
}

func TestQuietStreamLeavesItsMemoryToABusyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := memlimit.NewBudget(batchBytes - memlimit.LeastBatch)
		// fill returns how much a queue takes before its source would have to wait.
		fill := func(q *queue) int {
			for accepted := true; accepted; {
				accepted, _ = q.offer(insertOf(10_000))
			}
			taken, _, _ := q.take()
			cost := taken.Cost()
			q.release()
			return cost
		}
		var queues [2]*queue
		for i := range queues {
			queues[i] = newQueue(t.Context(), new(watchdog), budget.Join(batchBytes), nil)
		}
		want := func(q *queue, bytes int) {
			t.Helper()
			if got := fill(q); got < bytes-memlimit.LeastBatch/2 || got > bytes+memlimit.LeastBatch {
				t.Errorf("a batch has %d bytes, want about %d", got, bytes)
			}
		}
		want(queues[0], batchBytes)
		want(queues[1], memlimit.LeastBatch)
		queues[0].release()
		want(queues[0], batchBytes/2)
		want(queues[1], batchBytes/2)
		time.Sleep(restInterval)
		queues[0].release()
		want(queues[1], batchBytes)
	})
}
