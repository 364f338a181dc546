package doris

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/fakedoris"
)

// freezePoint arranges for hold to be called where the task is to freeze.
type freezePoint func(f *fixture, hold func())

func atEvent(step fakedoris.Step, statement string) freezePoint {
	return func(f *fixture, hold func()) {
		f.SetHook(func(e fakedoris.Event) fakedoris.Fault {
			if e.Step == step && strings.Contains(e.Statement, statement) {
				hold()
			}
			return fakedoris.Fault{}
		})
	}
}

// atNth holds the nth event of a step, which the other table's has then passed or is about to.
func atNth(n int32, step fakedoris.Step, statement string) freezePoint {
	return func(f *fixture, hold func()) {
		var seen atomic.Int32
		atEvent(step, statement)(f, func() {
			if seen.Add(1) == n {
				hold()
			}
		})
	}
}

func atWrite(n int, before bool) freezePoint {
	return func(f *fixture, hold func()) {
		stale, seen := f.id, 0
		f.journal.around = func(writer task.ID, write func() error) error {
			if writer != stale {
				return write()
			}
			if seen++; seen != n {
				return write()
			}
			if before {
				hold()
			} else {
				defer hold()
			}
			return write()
		}
	}
}

func TestFrozenOwnerBringsNothingBack(t *testing.T) {
	points := map[string]freezePoint{
		"before the load":         atEvent(fakedoris.BeforeLoad, ""),
		"during the load":         atEvent(fakedoris.DuringLoad, ""),
		"after the pre-commit":    atEvent(fakedoris.AfterLoad, ""),
		"before recording":        atWrite(1, true),
		"after recording":         atWrite(1, false),
		"between the commits":     atNth(2, fakedoris.BeforeCommit, ""),
		"before the checkpoint":   atWrite(2, true),
		"before making a shadow":  atEvent(fakedoris.BeforeStatement, " LIKE "),
		"before a shadow's swap":  atNth(1, fakedoris.BeforeStatement, "REPLACE"),
		"between shadows' swaps":  atNth(2, fakedoris.BeforeStatement, "REPLACE"),
		"before a shadow's check": atEvent(fakedoris.BeforeStatement, "DESC"),
		"before a shadow's swap, unseen by the front end": func(f *fixture, hold func()) {
			atNth(1, fakedoris.BeforeStatement, "REPLACE")(f, func() { f.FallBehind(); hold() })
		},
	}
	for name, point := range points {
		for _, truncate := range []bool{false, true} {
			if truncate || !strings.Contains(name, "shadow") {
				t.Run(fmt.Sprintf("%s, truncate=%t", name, truncate), func(t *testing.T) { frozenOwner(t, point, truncate) })
			}
		}
	}
}

func frozenOwner(t *testing.T, point freezePoint, truncate bool) {
	f := newFixture(t, fakedoris.Options{}, pairs("a", "b")...)
	stale := f.start()
	f.must(f.commit(stale, 2, change.Delta{Upserts: rows("1|first", "3|first")}))

	frozen, thaw, woken := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var held atomic.Bool
	point(f, func() {
		if held.CompareAndSwap(false, true) {
			close(frozen)
			select {
			case <-thaw:
			case <-f.ctx.Done():
			}
		}
	})
	old := change.Delta{Truncate: truncate, Deletes: rows("3"), Upserts: rows("1|old", "2|old")}
	go func() { woken <- f.commit(stale, 3, old) }()
	select {
	case <-frozen:
	case err := <-woken:
		t.Fatalf("the owner never froze: %v", err)
	}

	successor, entry := f.claim(task.Stream)
	if entry.Position == offsets.LSN(2) {
		f.must(f.commit(successor, 3, old))
	}
	f.must(f.commit(successor, 4, change.Delta{Deletes: rows("2"), Upserts: rows("1|new", "3|new")}))

	close(thaw)
	if err := <-woken; err == nil || fault.NeedsPerson(err) {
		t.Fatalf("the woken owner got %v", err)
	}
	stale.Close()
	f.want("1|new", "3|new")
	if _, entry = f.claim(task.Stream); entry.Position != offsets.LSN(4) {
		t.Fatalf("the checkpoint is %v", entry.Position)
	}
}

// dieAfterRecording leaves a writer's loads recorded but not committed.
func (f *fixture) dieAfterRecording(w sink.TableWriter, entry ledger.Entry, delta change.Delta) {
	f.t.Helper()
	f.must(f.apply(w, delta))
	f.journal.around = func(_ task.ID, write func() error) error { return errors.Join(write(), errors.New("killed")) }
	wantMention(f.t, w.Commit(f.ctx, entry), "killed")
	f.journal.around = nil
}

func TestSuccessorFinishesWhatWasRecorded(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a", "b")...)
	f.dieAfterRecording(f.start(), ledger.Entry{Position: offsets.LSN(2), State: []byte("next")}, change.Delta{Upserts: rows("1|x")})
	if _, entry := f.claim(task.Stream); entry.Position != offsets.LSN(2) || string(entry.State) != "next" {
		t.Fatalf("the entry is %v, %q", entry.Position, entry.State)
	}
	f.want("1|x")
}

// onEachKind runs a test on the kinds of cluster that answer differently about a load.
func onEachKind(t *testing.T, test func(*testing.T, fakedoris.Options)) {
	for name, options := range map[string]fakedoris.Options{"current": {}, "older": {OlderLookup: true}, "cloud": {CloudMode: true}} {
		t.Run(name, func(t *testing.T) { test(t, options) })
	}
}

func TestExpiredLoadsCostAReplay(t *testing.T) {
	onEachKind(t, expiredLoadsCostAReplay)
}

func expiredLoadsCostAReplay(t *testing.T, options fakedoris.Options) {
	for _, idle := range []time.Duration{2 * time.Hour, 24 * time.Hour} {
		f := newFixture(t, options, pairs("a", "b")...)
		f.dieAfterRecording(f.start(), ledger.Entry{Position: offsets.LSN(2), State: []byte("next")}, change.Delta{Upserts: rows("1|x")})
		f.Advance(2 * time.Hour)
		f.Advance(idle - 2*time.Hour) // by a day, the labels are forgotten too
		if _, entry := f.claim(task.Stream); entry.Position != offsets.LSN(1) || string(entry.State) != "planned" {
			t.Fatalf("after %v the entry is %v, %q", idle, entry.Position, entry.State)
		}
		f.want()
	}
}

func TestRecordedLoadOfADroppedTableHoldsNothingUp(t *testing.T) {
	onEachKind(t, recordedLoadOfADroppedTable)
}

func recordedLoadOfADroppedTable(t *testing.T, options fakedoris.Options) {
	for name, next := range map[string]func(*fixture){
		"claim": func(f *fixture) {
			if _, entry, err := f.tryClaim(task.Stream); err != nil || entry.Position != offsets.LSN(1) {
				f.t.Fatalf("the successor got %v, %v", entry.Position, err)
			}
		},
		"drop": func(f *fixture) {
			if f.must(f.sink.Drop(f.ctx, f.id.Job)); len(f.sql("SELECT job_id FROM "+ownersTable)) > 0 {
				f.t.Fatal("the job still owns its tables")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, options, pairs("a", "b")...)
			f.dieAfterRecording(f.start(), ledger.Entry{Position: offsets.LSN(2)}, change.Delta{Upserts: rows("1|x")})
			f.sql("DROP TABLE a FORCE")
			beyondAborting := 0
			if options.OlderLookup {
				beyondAborting = 1
			}
			if next(f); len(f.OpenLoads()) != beyondAborting {
				t.Fatalf("the loads %q are open", f.OpenLoads())
			}
		})
	}
}

func TestOpenLoadsEndWithTheirTask(t *testing.T) { onEachKind(t, openLoadsEndWithTheirTask) }

func openLoadsEndWithTheirTask(t *testing.T, options fakedoris.Options) {
	for name, end := range map[string]func(*fixture, sink.TableWriter){
		"close": func(_ *fixture, w sink.TableWriter) { w.Close() },
		"evict": func(f *fixture, _ sink.TableWriter) { f.must(f.sink.Evict(f.ctx, f.id)) },
		"claim": func(f *fixture, _ sink.TableWriter) { f.claim(task.Stream) },
		"drop":  func(f *fixture, _ sink.TableWriter) { f.must(f.sink.Drop(f.ctx, f.id.Job)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, options, numbered(2*parallelism)...)
			w := f.start()
			f.must(f.commit(w, 2, change.Delta{Upserts: rows("1|kept")}))
			f.must(f.apply(w, change.Delta{Truncate: true, Upserts: rows("2|lost")}))
			if open := f.OpenLoads(); len(open) != len(f.tables) {
				t.Fatalf("open loads: %q", open)
			}
			end(f, w)
			f.want("1|kept")
		})
	}
}

// A task that replays the log over a copy is a split that commits many times.
func TestSplitThatHasCommittedBeforeLeavesNothing(t *testing.T) {
	for name, end := range map[string]func(*fixture, sink.TableWriter){
		"evict":  func(f *fixture, _ sink.TableWriter) { f.must(f.sink.Evict(f.ctx, f.id)) },
		"drop":   func(f *fixture, _ sink.TableWriter) { f.must(f.sink.Drop(f.ctx, f.id.Job)) },
		"remove": func(f *fixture, stream sink.TableWriter) { f.must(stream.Plan(f.ctx, []ledger.Entry{{}})) },
	} {
		for _, delta := range []change.Delta{{Upserts: rows("2|lost")}, {Truncate: true}} {
			t.Run(fmt.Sprintf("%s, truncate=%t", name, delta.Truncate), func(t *testing.T) {
				f := newFixture(t, fakedoris.Options{}, pairs("a")...)
				stream := f.start(ledger.Entry{Unit: 1, State: []byte("replay")})
				split, _ := f.claim(1)
				f.must(f.commit(split, 2, change.Delta{Upserts: rows("1|kept")}))
				f.must(f.apply(split, delta))
				end(f, stream)
				f.want("1|kept")
			})
		}
	}
}

// In cloud mode Doris reports success for every abort by label, also for one that it did not carry out.
func TestFailedAbortLetsNoFrozenOwnerCommit(t *testing.T) {
	f := newFixture(t, fakedoris.Options{CloudMode: true}, pairs("a")...)
	stale := f.start()
	// A large transaction commits in parts, one of which a successor aborts and does not finish.
	f.must(f.apply(stale, change.Delta{Upserts: rows("1|old")}))
	f.SetHook(func(e fakedoris.Event) fakedoris.Fault {
		if e.Step == fakedoris.BeforeAbortByLabel {
			return fakedoris.Fault{Fail: "the meta service is away"}
		}
		return fakedoris.Fault{}
	})
	f.journal.around = func(_ task.ID, write func() error) error {
		f.journal.around = nil
		err := write()
		successor, _ := f.claim(task.Stream)
		f.must(f.commit(successor, 2, change.Delta{Upserts: rows("1|new")}))
		return err
	}
	f.must(stale.(*writer).send(f.ctx))
	if err := stale.(*writer).explain(f.ctx, stale.(*writer).commitRound(f.ctx, nil, nil)); !errors.Is(err, task.ErrFenced) {
		t.Errorf("the woken owner got %v", err)
	}
	f.want("1|new")

	// A load that was never recorded can never be committed, so it need not hold a successor up.
	w, _ := f.claim(task.Stream)
	f.must(f.apply(w, change.Delta{Upserts: rows("1|lost")}))
	f.claim(task.Stream)
	f.Advance(2 * time.Hour)
	f.want("1|new")
}

func TestStreamWaitsForRecordedSplit(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	stream := f.start(ledger.Entry{Unit: 1, State: []byte("pending")})
	split, _ := f.claim(1)
	f.dieAfterRecording(split, ledger.Entry{Unit: 1, State: []byte("done")}, change.Delta{Inserts: rows("1|x")})
	if splits, err := stream.Splits(f.ctx); err != nil || string(splits[0].State) != "pending" {
		t.Fatalf("the splits are %v, %v", splits, err)
	}
	wantMention(t, stream.BuildKeys(f.ctx, f.tables), "split 1")

	if _, entry := f.claim(1); string(entry.State) != "done" {
		t.Fatalf("the split is %q", entry.State)
	}
	f.must(stream.BuildKeys(f.ctx, f.tables))
	f.want("1|x")
}
