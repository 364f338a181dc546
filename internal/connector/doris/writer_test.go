package doris

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/fakedoris"
)

func TestLongTransactionKeepsFewLoadsOpen(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a", "b")...)
	w := f.start()
	for i := range 2 * maxRoundLoads {
		f.must(f.apply(w, change.Delta{Truncate: i%50 == 20, Upserts: rows(fmt.Sprint("0|", i), fmt.Sprint(1+i/120, "|x"))}))
		if open := len(f.OpenLoads()); open > maxRoundLoads {
			t.Fatalf("%d loads are open", open)
		}
	}
	f.must(f.commit(w, 2))
	f.want("0|127", "2|x") // row 1 was last written before the last truncate
}

func TestKeyDeletedAndWrittenInOneDelta(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	f.must(f.commit(f.start(), 2,
		change.Delta{Upserts: rows("1|a", "2|b", "3|c")}, change.Delta{Deletes: rows("3", "2", "1"), Inserts: rows("1|again"), Upserts: rows("3|too")}))
	f.want("1|again", "3|too")
}

func TestSplitIsSentInFewBoundedLoads(t *testing.T) {
	f := newFixture(t, fakedoris.Options{Discard: true}, pairs("a")...)
	f.start(ledger.Entry{Unit: 1})
	w, _ := f.claim(1)
	for i := range 20 {
		f.must(f.apply(w, change.Delta{Inserts: rows(fmt.Sprint(i, "|", strings.Repeat("x", queueBytes/16)))}))
	}
	f.must(w.Commit(f.ctx, ledger.Entry{Unit: 1}))
	if f.Loads() != 2 {
		t.Fatalf("a split of one and a quarter queues took %d loads", f.Loads())
	}
}

func TestTablesLoadSideBySide(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, numbered(parallelism)...)
	w := f.start()
	var arrivals sync.WaitGroup
	arrivals.Add(parallelism)
	atEvent(fakedoris.DuringLoad, "")(f, func() { arrivals.Done(); arrivals.Wait() })
	f.must(f.commit(w, 2, change.Delta{Upserts: rows("1|x")}))
	f.want("1|x")
}

func TestOwnLoadsDoNotCrowdOutTheRest(t *testing.T) {
	f := newFixture(t, fakedoris.Options{MaxRunning: 3}, numbered(12)...)
	f.must(f.commit(f.start(), 2, change.Delta{Truncate: true, Upserts: rows("1|old", "2|x")}, change.Delta{Upserts: rows("1|new")}))
	f.want("1|new", "2|x")
}

func TestLostRepliesLoadOnce(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	w := f.start()
	var replies atomic.Int32
	f.SetHook(func(e fakedoris.Event) fakedoris.Fault {
		return fakedoris.Fault{HangUp: e.Step == fakedoris.AfterCommit || e.Step == fakedoris.AfterLoad && replies.Add(1) == 1}
	})
	f.must(f.commit(w, 2, change.Delta{Upserts: rows("1|ok")}))
	f.want("1|ok")
}

func TestCheckpointWaitsUntilRowsAreVisible(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	w := f.start()
	f.must(f.apply(w, change.Delta{Upserts: rows("1|x")}))
	f.HoldPublishing(true)
	brief, cancel := context.WithTimeout(f.ctx, 300*time.Millisecond)
	defer cancel()
	if err := w.Commit(brief, ledger.Entry{Position: offsets.LSN(2)}); !errors.Is(err, context.DeadlineExceeded) || !w.Extras().Working(f.ctx) {
		t.Fatalf("got %v, and Working is %t", err, w.Extras().Working(f.ctx))
	}
}

func TestIdleCommitIsOneWrite(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	w := f.start()
	writes, before := 0, f.FrontEndBytes()
	f.journal.around = func(_ task.ID, write func() error) error { writes++; return write() }
	atEvent(fakedoris.BeforeStatement, "")(f, func() { t.Error("a statement ran") })
	f.must(f.commit(w, 2))
	if writes != 1 || f.FrontEndBytes() != before {
		t.Fatalf("it took %d writes and %d bytes of HTTP", writes, f.FrontEndBytes()-before)
	}
}

func TestUnchangedValueIsNeverSent(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	f.must(f.commit(f.start(), 2, change.Delta{Upserts: rows("1|kept")}))
	partial := []change.Row{rows("1")[0].AppendValue(change.Value{State: change.Unchanged})}
	for _, delta := range []change.Delta{{Upserts: partial}, {Updates: partial}} {
		w, _ := f.claim(task.Stream)
		wantMention(t, f.commit(w, 3, delta), "shop.a")
	}
	f.want("1|kept")
}

func TestColumnRenamedInDorisStopsTheJob(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	w := f.start()
	f.sql("ALTER TABLE a RENAME COLUMN v w")
	wantMention(t, f.commit(w, 2, change.Delta{Upserts: rows("1|x")}), "altered")
	w, _, err := f.tryClaim(task.Stream)
	f.must(err)
	if err := w.Use(f.ctx, f.tables); !fault.NeedsPerson(err) || len(f.sql("SELECT id FROM a")) > 0 {
		t.Fatalf("got %v, and the rows %q", err, f.sql("SELECT id FROM a"))
	}
}

func TestLargePlanFitsTheJournal(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	var want []ledger.Entry
	for unit := range task.Unit(250) {
		want = append(want, ledger.Entry{Unit: unit + 1, State: fmt.Append(nil, "range ", unit)})
	}
	w := f.start(want...)
	got, err := w.Splits(f.ctx)
	f.must(err)
	if !slices.EqualFunc(got, want, func(a, b ledger.Entry) bool { return a.Unit == b.Unit && bytes.Equal(a.State, b.State) }) {
		t.Fatalf("got %d splits: %.20v", len(got), got)
	}

	large := make([]byte, 3<<19)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	writes := 0
	f.journal.around = func(_ task.ID, write func() error) error {
		if writes++; writes == 2 {
			return errors.New("killed")
		}
		return write()
	}
	wantMention(t, w.Commit(f.ctx, ledger.Entry{State: large}), "killed")
	for _, states := range [][2][]byte{{[]byte("planned"), large}, {large, []byte("small")}} {
		w, entry := f.claim(task.Stream)
		if !bytes.Equal(entry.State, states[0]) {
			t.Fatalf("the state is %.20q, want %.20q", entry.State, states[0])
		}
		f.must(w.Commit(f.ctx, ledger.Entry{State: states[1]}))
	}
	if left, _ := f.journal.Read(f.ctx, "doris/0000000000/"); len(left) != 2 {
		t.Fatalf("the stream has %d records, want its head and one part", len(left))
	}
}

func TestNewerJournalIsRefused(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	f.start()
	f.must(f.journal.Write(f.ctx, f.id, task.Record{Key: "doris/0000000000/head", Value: []byte(`{"format":2,"entry":[]}`)}))
	_, _, err := f.tryClaim(task.Stream)
	wantMention(t, err, "format 2", "upgrade Baton")
}
