package pipeline

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/sink/adapter"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/reader/plan"
	"github.com/baton-cdc/baton/test/memory"
)

// lockedSink records the alterations and commits that it is asked for.
type lockedSink struct {
	*memory.Sink
	calls []string
}

func sinkWithLocks(tables ...string) *lockedSink {
	w := new(lockedSink)
	w.Sink = memory.NewSink(func(_ context.Context, call memory.Call) error {
		switch {
		case call.After:
		case call.Method == "Writer.Alter":
			w.calls = append(w.calls, "alter "+call.Table.Name)
		case call.Method == "Writer.Commit":
			w.calls = append(w.calls, "commit")
		}
		return nil
	})
	for _, table := range tables {
		w.SetLocked(postgresTable(table).Name, true)
	}
	return w
}

func (w *lockedSink) unlock(tables ...string) {
	for _, table := range tables {
		w.SetLocked(postgresTable(table).Name, false)
	}
}

func (w *lockedSink) wantCalls(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(w.calls, want) {
		t.Errorf("the sink's calls are %q, want %q", w.calls, want)
	}
	w.calls = nil
}

func postgresTable(name string) change.Table {
	return change.Table{Name: public(name), Engine: change.Postgres}
}

// blockedStream has been a minute behind, and has tried to give each table the second of its names.
func blockedStream(t *testing.T, locked *lockedSink, renames ...[2]string) *stream {
	session, entry, err := adapter.NewStore(locked, new(shopSpec(t))).Open(t.Context(), task.ID{Generation: 1})
	must(t, err)
	p := New(Task{Spec: shopSpec(t)}, engine.Pair{Sink: locked, Source: transform.Wrap(memory.NewSource(nil), new(shopSpec(t)), locked.Needs())}, nil)
	planner, err := plan.Open(p.job(), entry)
	must(t, err)
	s := &stream{Pipeline: p, writer: &output{Writer: session, store: session, extras: session.Extras()}, planner: planner}
	s.lag.currentAt = time.Now().Add(-time.Minute)
	planner.Log, planner.Runs, planner.Live.Position.Position = plan.LogFollowed, 1, offsets.LSN(1)
	reshaped := new(source.Reshaped)
	for i, names := range renames {
		before, after := postgresTable(names[0]), postgresTable(names[1])
		must(t, session.Create(t.Context(), []change.Table{before}))
		planner.Live.Tables = append(planner.Live.Tables, plan.Table{Definition: plan.Definition{Name: before.Name, Table: transform.Of(&p.task.Spec, before)}})
		reshaped.Revisions = append(reshaped.Revisions, source.Revision{Table: i, Altered: &change.Alteration{Before: before, After: after}})
	}
	must(t, planner.Revised(reshaped))
	for len(planner.Live.Alterations) > 0 {
		step(t, s)
	}
	locked.calls = nil
	return s
}

func step(t *testing.T, s *stream) {
	t.Helper()
	must(t, s.execute(t.Context(), s.planner.Next()))
	must(t, s.flush(t.Context()))
}

func TestBlockedTablesTakeTurnsAndAreNoProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locked := sinkWithLocks("a", "b", "c")
		s := blockedStream(t, locked, [2]string{"a", "a"}, [2]string{"b", "b"}, [2]string{"c", "c"})
		s.watchdog.beaten.Store(false)
		must(t, s.retrySuspended(t.Context()))
		locked.wantCalls(t, "alter a")
		if s.watchdog.beaten.Load() {
			t.Error("an attempt that was blocked counts as progress")
		}
		locked.unlock("b", "c")
		must(t, s.retrySuspended(t.Context()))
		locked.wantCalls(t, "alter b", "commit", "alter c", "commit", "alter a")
	})
}

func TestSuspendedRenameIsStoredBeforeItsNameIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locked := sinkWithLocks("t")
		s := blockedStream(t, locked, [2]string{"t", "old"}, [2]string{"next", "t"})
		if len(s.planner.Suspended) != 1 {
			t.Fatalf("want both tables in one suspension, got %d suspensions", len(s.planner.Suspended))
		}
		locked.unlock("t")
		must(t, s.retrySuspended(t.Context()))
		locked.wantCalls(t, "alter t", "commit", "alter next", "commit")
	})
}

func TestLagIsASuspendedTablesUntilItHasCaughtUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locked, currentAt := sinkWithLocks("a"), time.Now().Add(-time.Minute)
		s := blockedStream(t, locked, [2]string{"a", "a"})
		time.Sleep(time.Hour)
		s.lag.currentAt = time.Now() // the other tables lack nothing
		wantLag(t, &s.lag, time.Since(currentAt))

		locked.unlock("a")
		must(t, s.retrySuspended(t.Context()))
		step(t, s)
		wantLag(t, &s.lag, time.Since(currentAt))

		must(t, s.execute(t.Context(), plan.Join{}))
		must(t, s.flush(t.Context()))
		wantLag(t, &s.lag, 0)
	})
}
