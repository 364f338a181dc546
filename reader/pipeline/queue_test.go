package pipeline

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/memlimit"
	"github.com/baton-cdc/baton/offsets"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

// loneQueue has a budget to itself.
func loneQueue(t *testing.T) *queue {
	return newQueue(t.Context(), new(watchdog), memlimit.NewBudget(batchBytes).Join(batchBytes), nil)
}

func wantTaken(t *testing.T, q *queue, changes int, position offsets.Position) {
	t.Helper()
	if taken, _, at := q.take(); taken.Len() != changes || at.Position != position {
		t.Errorf("took %d changes up to %v, want %d up to %v", taken.Len(), at.Position, changes, position)
	}
}

func TestQueueKeepsAnOpenTransactionBack(t *testing.T) {
	q := loneQueue(t)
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

func TestQueueEndsABatchOfManyTablesBetweenTransactions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := loneQueue(t)
		q.mostTables = 2
		go func() {
			for position, tables := range [][]int{{0}, {0}, {1, 2, 3}, {4}} {
				for _, table := range tables {
					must(t, q.Change(change.Change{Table: table, Op: change.Insert, New: change.Row(nil).AppendString("x")}))
				}
				must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(position + 1)}))
			}
		}()
		synctest.Wait()
		wantTaken(t, q, 5, offsets.LSN(3))
		synctest.Wait()
		wantTaken(t, q, 1, offsets.LSN(4))
	})
}

func TestQueuePassesAHugeTransactionInPartsAndBlocksTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := loneQueue(t)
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
		q := loneQueue(t)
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

func TestQueueOffersBoundariesThroughoutABatch(t *testing.T) {
	const transactions = 1000
	q := loneQueue(t)
	for i := range transactions {
		must(t, q.Change(change.Change{Op: change.Insert, New: change.Row(nil).AppendString("row")}))
		must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(i + 1)}))
	}
	taken, boundaries, _ := q.take()
	before := 0
	for _, boundary := range boundaries {
		changes := taken.Between(change.Mark{}, boundary.Mark).Len()
		if boundary.Checkpoint.Position != offsets.LSN(changes) || changes-before > transactions/16 {
			t.Errorf("a boundary at %v follows %d changes, and the one before it %d", boundary.Checkpoint.Position, changes, before)
		}
		before = changes
	}
	if len(boundaries) > transactions/4 || before < transactions*15/16 {
		t.Errorf("there are %d boundaries, the last after %d changes", len(boundaries), before)
	}
	if _, boundaries, _ = q.take(); len(boundaries) > 0 {
		t.Errorf("an empty queue has boundaries %v", boundaries)
	}
}
