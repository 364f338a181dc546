package pipeline

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/offsets"
)

const farEnd = offsets.LSN(1 << 30)

func emptyQueue(t *testing.T) *queue {
	q := loneQueue(t)
	q.delivery.position = offsets.LSN(1)
	return q
}

func wantLag(t *testing.T, meter *lagMeter, want time.Duration) {
	t.Helper()
	if lag, known := meter.read(); !known || lag != want {
		t.Errorf("the lag is %v (known: %t), want %v", lag, known, want)
	}
}

func TestLagIsUnknownUntilTheSourceHasShownIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := emptyQueue(t)
		meter := &lagMeter{changes: q}
		q.expect(logEnd{position: farEnd, at: time.Now()})
		time.Sleep(time.Minute)
		must(t, q.Commit(offsets.Checkpoint{Position: farEnd / 2}))
		if lag, known := meter.read(); known {
			t.Errorf("halfway through other tables' changes, the lag is given as %v", lag)
		}
		must(t, q.Change(change.Change{Op: change.Truncate}))
		must(t, q.Commit(offsets.Checkpoint{Position: farEnd/2 + 1, Time: time.Now().Add(-time.Hour)}))
		q.take()
		q.durable()
		wantLag(t, meter, time.Hour) // the queue is empty, but more may follow

		q.expect(logEnd{position: farEnd, at: time.Now()})
		must(t, q.Commit(offsets.Checkpoint{Position: farEnd}))
		wantLag(t, meter, 0)
	})
}

func TestLagGrowsWhileTheSourceDeliversNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := emptyQueue(t)
		meter := &lagMeter{changes: q}
		q.expect(logEnd{position: offsets.LSN(1), at: time.Now()})
		wantLag(t, meter, 0)
		for range 2 * maxLogEnds {
			time.Sleep(time.Second)
			q.expect(logEnd{position: offsets.LSN(100), at: time.Now()})
		}
		wantLag(t, meter, 2*maxLogEnds*time.Second)

		time.Sleep(unflushedWait)
		must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(1)}))
		wantLag(t, meter, 0) // a live source that stays so near has only an unflushed record left
	})
}

func TestLagGrowsBetweenSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, q := new(Pipeline), emptyQueue(t)
		p.measureLagBy(q)
		must(t, q.Change(change.Change{Op: change.Truncate}))
		must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(2), Time: time.Now().Add(-time.Second)}))
		q.take()
		p.measureLagBy(nil)
		time.Sleep(time.Second)
		p.measureLagBy(emptyQueue(t))
		wantLag(t, &p.lag, 2*time.Second)
	})
}

func TestSourceClockThatIsAheadHidesNoLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := emptyQueue(t)
		meter := &lagMeter{changes: q}
		q.expect(logEnd{position: offsets.LSN(2), at: time.Now()})
		must(t, q.Commit(offsets.Checkpoint{Position: offsets.LSN(2), Time: time.Now().Add(time.Hour)}))
		wantLag(t, meter, 0)
		q.expect(logEnd{position: farEnd, at: time.Now()})
		time.Sleep(time.Minute)
		wantLag(t, meter, time.Minute)
	})
}
