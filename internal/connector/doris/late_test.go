package doris

import (
	"errors"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/fakedoris"
)

var (
	// alters matches the statements whose late arrival a successor can notice.
	alters = regexp.MustCompile(`^(ALTER|DROP)`)
	// looksOrAlters matches those between which it matters when one arrives.
	looksOrAlters = regexp.MustCompile(`^(ALTER|DROP|DESC|SHOW TABLES)`)
)

// interrupt ends a task's call at its nth statement that alters something. It returns that
// statement, which has yet to reach Doris, or nothing if the call has fewer.
func (f *fixture) interrupt(n int64, call func(sink.TableWriter) error) string {
	w := f.successor()
	defer w.Close()
	var seen atomic.Int64
	unsent := make(chan string, 1)
	f.SetHook(func(e fakedoris.Event) fakedoris.Fault {
		if !alters.MatchString(e.Statement) || seen.Add(1) != n {
			return fakedoris.Fault{}
		}
		unsent <- e.Statement
		return fakedoris.Fault{HangUp: true}
	})
	defer f.SetHook(nil)
	if err := call(w); err == nil {
		return ""
	}
	return <-unsent
}

// deliverAt runs a late statement just before the nth that looks at or alters something.
func (f *fixture) deliverAt(n int64, late string) (delivered *atomic.Bool) {
	delivered = new(atomic.Bool)
	var seen atomic.Int64
	f.SetHook(func(e fakedoris.Event) fakedoris.Fault {
		if !looksOrAlters.MatchString(e.Statement) || seen.Add(1) != n {
			return fakedoris.Fault{}
		}
		conn, err := fakedoris.Dial(f.ctx, f.URL())
		if err != nil {
			return fakedoris.Fault{Fail: err.Error()}
		}
		defer conn.Close()
		_, _ = conn.Query(f.ctx, late) // nobody hears whether it still fits
		delivered.Store(true)
		return fakedoris.Fault{}
	})
	return delivered
}

// inEveryOrder interrupts a call at each of its statements, and has that statement arrive at each
// point of the successor's same call, which must succeed all the same.
func inEveryOrder(t *testing.T, leastOrders int, prepare func(*fixture) (call func(sink.TableWriter) error), check func(*fixture)) {
	t.Helper()
	orders := 0
	for n, m := int64(1), int64(1); ; orders++ {
		f := newFixture(t, fakedoris.Options{}, pairs("a")...)
		call := prepare(f)
		late := f.interrupt(n, call)
		if late == "" {
			break
		}
		w := f.successor()
		delivered := f.deliverAt(m, late)
		if err := call(w); err != nil {
			t.Fatalf("with %q arriving before the successor's statement %d: %v", late, m, err)
		}
		f.SetHook(nil)
		check(f)
		if m++; !delivered.Load() {
			n, m = n+1, 1
		}
	}
	if orders < leastOrders {
		t.Fatalf("only %d orders were tried", orders)
	}
}

func TestLateStatementDoesNotUpsetAnAlter(t *testing.T) {
	before, after := pairs("a")[0], pairs("b")[0]
	after.Columns[0].Name, after.Columns[1].Name = "k", "w"
	a := change.Alteration{Before: before, After: after, Origins: []change.Origin{{Column: 0}, {Column: -1, Fill: rows("fill")[0]}}}
	inEveryOrder(t, 60, func(f *fixture) func(sink.TableWriter) error {
		f.must(f.commit(f.start(), 2, change.Delta{Upserts: rows("1|old")}))
		return func(w sink.TableWriter) error { return w.Alter(f.ctx, a) }
	}, func(f *fixture) {
		f.tables = []change.Table{after}
		f.claim(task.Stream) // drops a new column that came after the successor had added its own
		f.wantColumns("b", "k", "w")
		if got, tables := f.sql("SELECT k, w FROM b"), f.sql("SHOW TABLES"); len(got) != 1 || got[0][1] != "fill" || len(tables) != 2 {
			f.t.Fatalf("b holds %q, and the tables are %q", got, tables)
		}
	})
}

func TestLateStatementDoesNotUpsetTheEndOfACopy(t *testing.T) {
	for want, end := range map[string]func(*fixture, sink.TableWriter, change.Name) error{
		"2|new": func(f *fixture, w sink.TableWriter, shadow change.Name) error {
			return w.Swap(f.ctx, shadow, f.tables[0], f.tables[0])
		},
		"1|old": func(f *fixture, w sink.TableWriter, shadow change.Name) error { return w.Discard(f.ctx, shadow) },
	} {
		inEveryOrder(t, 2, func(f *fixture) func(sink.TableWriter) error {
			w := f.start()
			f.must(f.commit(w, 2, change.Delta{Upserts: rows("1|old")}))
			shadow, err := f.copyAgain(w, f.tables[0], "2|new")
			f.must(err)
			return func(w sink.TableWriter) error { return end(f, w, shadow) }
		}, func(f *fixture) { f.want(want) })
	}
}

func TestDropPutsBackAColumnThatWasAside(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	f.must(f.commit(f.start(), 2, change.Delta{Upserts: rows("1|kept")}))
	f.sql("ALTER TABLE a RENAME COLUMN v " + asideName(f.id, columnMark, "v"))
	f.must(f.sink.Drop(f.ctx, f.id.Job))
	f.want("1|kept")
}

func TestTableThatGoesAsideAfterALoadIsWaitedFor(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	f.start()
	aside := asideName(f.id, tableMark, sink.Digest("a"))
	w, _ := f.claim(task.Stream)
	f.must(f.apply(w, change.Delta{Upserts: rows("1|x")}))
	f.sql("ALTER TABLE a RENAME " + aside)
	if err := f.commit(w, 2); err == nil || fault.NeedsPerson(err) {
		t.Fatalf("got %v, want an error that is retried", err)
	}
	w, _ = f.claim(task.Stream)
	f.must(f.commit(w, 2, change.Delta{Upserts: rows("1|x")}))
	f.want("1|x")
}

// Doris gives each of these refusals a number of its own.
func TestEveryRefusedChangeNeedsACopy(t *testing.T) {
	for _, table := range []change.Table{pairs("not a name")[0], pairs("a")[0]} {
		f := newFixture(t, fakedoris.Options{}, pairs("a")...)
		w := f.start()
		if !strings.Contains(table.Name.Name, " ") {
			table.Columns = append(table.Columns, change.Column{Name: "mv_total", Type: table.Columns[0].Type})
		}
		if err := w.Alter(f.ctx, change.ByName(f.tables[0], table)); !errors.Is(err, sink.ErrNeedsCopy) || fault.NeedsPerson(err) {
			t.Errorf("got %v, want sink.ErrNeedsCopy", err)
		}
		f.wantColumns("a", "id", "v")
	}
}
