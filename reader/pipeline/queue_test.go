package pipeline

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/offsets"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func wantTaken(t *testing.T, q *queue, changes int, position offsets.Position) {
	t.Helper()
	if taken, _, at := q.take(); taken.Len() != changes || at.Position != position {
		t.Errorf("took %d changes up to %v, want %d up to %v", taken.Len(), at.Position, changes, position)
	}
}

func TestQueueKeepsAnOpenTransactionBack(t *testing.T) {
	q := newQueue(t.Context(), new(watchdog), nil)
	insert := change.Change{Op: change.Insert, New: change.Row(nil).AppendString("x")}
	must(t, q.Change(insert))
	if q.backlog() != nothing {
		t.Error("half of a transaction is due")
	}
	must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(1)}))
	must(t, q.Change(insert))
	must(t, q.Change(insert))
	wantTaken(t, q, 1, offsets.LSN(1))
	must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(2)}))
	wantTaken(t, q, 2, offsets.LSN(2))
}

func TestQueuePassesAHugeTransactionInPartsAndBlocksTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t.Context(), new(watchdog), nil)
		go func() {
			for range 5 {
				must(t, q.Change(change.Change{Op: change.Insert, New: change.Row(nil).Append(make([]byte, batchBytes/2))}))
			}
			must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(1)}))
		}()
		for range 2 {
			synctest.Wait()
			wantTaken(t, q, 2, nil)
		}
		synctest.Wait()
		wantTaken(t, q, 1, offsets.LSN(1))
	})
}

func TestLagCountsFromTheSourcesCommitUntilTheSinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t.Context(), new(watchdog), nil)
		for i, age := range []time.Duration{time.Hour, time.Minute} {
			must(t, q.Change(change.Change{Op: change.Truncate}))
			must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(i + 1), Time: time.Now().Add(-age)}))
		}
		q.take()
		if lag := q.lag(); lag != time.Hour {
			t.Errorf("while the sink works, the lag is %v", lag)
		}
		q.durable()
		if lag := q.lag(); lag != 0 {
			t.Errorf("once it has committed, the lag is %v", lag)
		}
	})
}

func TestQueueOffersTheBoundaryNearestItsMiddle(t *testing.T) {
	q := newQueue(t.Context(), new(watchdog), nil)
	for i, tenths := range []int{1, 3, 3, 2} {
		must(t, q.Change(change.Change{Op: change.Insert, New: change.Row(nil).Append(make([]byte, tenths*batchBytes/10))}))
		must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(i + 1)}))
	}
	taken, middle, _ := q.take()
	if head, tail := taken.Cut(middle.mark); head.Len() != 2 || tail.Len() != 2 || middle.checkpoint.Position != offsets.LSN(2) {
		t.Errorf("boundary into %d and %d changes at %v, want 2 and 2 at the second commit", head.Len(), tail.Len(), middle.checkpoint.Position)
	}
	if _, middle, _ = q.take(); !middle.mark.Empty() {
		t.Errorf("an empty queue has a middle at %v", middle.checkpoint.Position)
	}
}
