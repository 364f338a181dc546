package scheduler

import (
	"slices"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

func (s *script) shopStatus() Status {
	status, err := s.Status("shop")
	s.ok(err)
	return status
}

func (s *script) expectLag(want time.Duration) {
	s.Helper()
	if status := s.shopStatus(); !status.LagKnown || status.Lag != want {
		s.Fatalf("the lag is %v (known: %t), want %v", status.Lag, status.LagKnown, want)
	}
}

func TestLagGrowsAcrossTasksThatGetNowhere(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.progress(1, task.Progress{Phase: task.Streaming, Advanced: true})
	s.pass(time.Minute)
	s.expectLag(0)

	stalled := task.Progress{Phase: task.Streaming, Advanced: true, Lag: 30 * time.Second}
	s.beat("a", task.Report{ID: s.id(1), Result: task.Result{Outcome: task.TaskTimeout, Progress: stalled}})
	s.pass(10 * time.Second)
	s.expect("start 2 on a")
	s.progress(2, task.Progress{Phase: task.Streaming})
	s.expectLag(40 * time.Second)

	s.progress(2, task.Progress{Phase: task.Streaming, Advanced: true})
	s.expectLag(0)
	if status := s.expectJob(Active, ""); status.LastError != "task_timeout" || s.now.Sub(status.LastErrorAt) != 10*time.Second {
		t.Errorf("the last error is %q, from %v", status.LastError, status.LastErrorAt)
	}
}

func TestTheGuardMeasuresOnlyWhatNoTaskDoes(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	expectLog := func(lag, retained uint64) {
		t.Helper()
		if got := s.shopStatus().Log; got != (source.Backlog{LagBytes: lag, RetainedBytes: retained}) {
			t.Fatalf("got %+v, want %d and %d", got, lag, retained)
		}
	}
	s.progress(1, task.Progress{Phase: task.Streaming, LagBytes: 1, RetainedBytes: 2})
	s.Measured(s.shop, source.Backlog{LagBytes: 8, RetainedBytes: 9})
	expectLog(1, 2)
	s.finish(1, task.Failed)
	expectLog(1, 2)
	s.Measured(s.shop, source.Backlog{LagBytes: 8, RetainedBytes: 9})
	expectLog(8, 9)
	s.Measured(s.shop, source.Backlog{})
	expectLog(8, 0)
}

func TestRateSpansHandoffsAndFallsToZero(t *testing.T) {
	s := newScript(t, "a")
	for generation := task.Generation(1); generation <= 2; generation++ {
		s.collect()
		for second := range uint64(3) {
			s.progress(generation, task.Progress{Phase: task.Streaming, Rows: 100 * (second + 1)})
			s.pass(time.Second)
		}
		s.finish(generation, task.Released)
	}
	if status := s.shopStatus(); status.RowsPerSecond != 100 || status.Applied != 600 {
		t.Errorf("%v rows a second, and %d in all", status.RowsPerSecond, status.Applied)
	}
	if s.pass(rateSeconds * time.Second); s.shopStatus().RowsPerSecond != 0 {
		t.Errorf("an idle job shows %v rows a second", s.shopStatus().RowsPerSecond)
	}
}

func TestCopyProgressByTableLeavesBuildsOut(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.ok(s.OrderSplits(s.id(1), 1, task.CopyOrder{
		Splits: 3, DoneRows: 10, EstimatedRows: 30,
		Tables: []task.TableCopy{{Table: "b", Splits: 1, EstimatedRows: 10}, {Table: "a", Splits: 2, SplitsDone: 1, Rows: 10, EstimatedRows: 20}},
		Pending: []task.SplitRef{
			{Unit: 2, Path: []string{"copy", "a", "2"}}, {Unit: 3, Path: []string{"copy", "b", "1"}}, {Unit: 4, Path: []string{"copy", "keys", "a"}},
		},
	}))
	s.expect("start 2 on a", "start 3 on a", "start 4 on a")
	complete := func(generation task.Generation, rows uint64) {
		s.beat("a", task.Report{ID: s.id(generation), Result: task.Result{Outcome: task.Completed, Progress: task.Progress{Rows: rows}}})
	}
	expect := func(total Copy, tables ...task.TableCopy) {
		t.Helper()
		if got, gotTables := s.shopStatus().Copy, s.TableCopies("shop"); got != total || !slices.Equal(gotTables, tables) {
			t.Fatalf("got %+v and %+v", got, gotTables)
		}
	}
	complete(2, 11)
	s.progress(3, task.Progress{Rows: 4})
	s.progress(4, task.Progress{Rows: 1000})
	a, b := task.TableCopy{Table: "a", Splits: 2, SplitsDone: 2, Rows: 21, EstimatedRows: 20}, task.TableCopy{Table: "b", Splits: 1, Rows: 4, EstimatedRows: 10}
	expect(Copy{Splits: 3, SplitsDone: 2, Rows: 25, EstimatedRows: 30}, a, b)
	complete(4, 1000)
	complete(3, 4)
	b.SplitsDone = 1
	s.ok(s.OrderSplits(s.id(1), 2, task.CopyOrder{Pending: []task.SplitRef{{Unit: 5, Path: []string{"copy", "indexes"}}}}))
	expect(Copy{Splits: 3, SplitsDone: 3, Rows: 25, EstimatedRows: 30}, a, b)

	again := task.TableCopy{Table: "b", Splits: 1}
	s.ok(s.OrderSplits(s.id(1), 3, task.CopyOrder{Splits: 1, Tables: []task.TableCopy{again}, Pending: []task.SplitRef{{Unit: 6, Path: []string{"again", "b"}}}}))
	expect(Copy{Splits: 1}, again)
}
