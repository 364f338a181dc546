package plan

import (
	"errors"
	"slices"
	"testing"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

func TestFirstCopyGoesThroughEveryStage(t *testing.T) {
	s := newScript(t)
	s.rangesOf["a"] = 2
	s.expect("survey")
	s.same(s.begin(10, s.fresh(indexed("a"), keyless("bag"))...), "a bag")
	s.expect("run copying")
	splits := s.expectTasks("copy-1/public.a/1: a", "copy-1/public.a/2: a", "copy-1/public.bag/1: bag, exact")
	splits[2].SetBoundary([]byte("15"))
	s.finish(splits[0], splits[2])
	s.restart()
	s.finish(s.expectTasks("copy-1/public.a/2: a")...)

	s.expect("run keying")
	s.finish(s.expectTasks("copy-1/keying: a bag")...)
	s.expect("FindEnd")
	s.EndFound(offsets.LSN(5000), littleLog)
	s.expect("catch up from 10 to 5000, skipping bag up to 15")
	s.move(&s.Run.Set, 5000)
	s.CaughtUp()

	s.expect("run indexing")
	indexing := s.expectTasks("copy-1/indexing: a bag")[0]
	indexing.Tables[0].MissingIndexes = []MissingIndex{{Name: "a_v", Cause: "it is too long", Fix: "shorten it"}}
	s.finish(indexing)
	s.expect("FindEnd")
	s.EndFound(offsets.LSN(6000), littleLog)
	s.expect("catch up from 5000 to 5000")
	s.CaughtUp()
	s.obey(s.expect("Join"), 0)

	s.restart()
	s.expect("survey")
	s.expectKept(nil)
	s.expectNotes("a lacks_index: it is too long. To fix: shorten it")
	if s.Position() != offsets.LSN(5000) || s.Copying() || len(s.ledger) != 1 {
		t.Errorf("the job is at %v with %d entries, and is copying: %t", s.Position(), len(s.ledger), s.Copying())
	}
}

func TestResyncFillsAShadowWhileTheOthersStream(t *testing.T) {
	s := streaming(t, table("a"), table("b"))
	s.resync("b")
	s.expectNotes("b copying: a resync was asked for")
	if keep := s.Beside(Prepare{}).Options.Keep; keep != offsets.LSN(10) {
		t.Errorf("while the start is being fixed, the source keeps its log after %v", keep)
	}
	s.same(s.begin(20, s.held(table("b", "new"))...), "b~2")
	s.expectKept(offsets.LSN(20))
	s.finish(s.expectTasks("copy-2/public.b/1: b~2")...)
	s.finish(s.expectTasks("copy-2/keying: b~2")...)
	s.EndFound(offsets.LSN(30), littleLog)
	s.obey(s.expect("Overtake"), 40)
	catchUp := s.expect("catch up from 20 to 40").(CatchUp)
	if catchUp.Options.Keep != offsets.LSN(40) {
		t.Errorf("the source keeps the live tables' log after %v", catchUp.Options.Keep)
	}
	s.obey(catchUp, 0)
	s.obey(s.expect("swap b~2 for b(id)"), 0)
	s.obey(s.expect("Join"), 0)
	s.restart()
	s.expect("survey")
	s.expectNotes()
	s.same(string(s.Live.SourceState), "run1run2")
}

// farBehind returns a resync of b that has a long replay before it.
func farBehind(t *testing.T) (*script, *Task) {
	s := streaming(t, table("a"), indexed("b"), table("c"))
	s.resync("b")
	s.resync("c")
	s.begin(20, s.held(indexed("b"), table("c"))...)
	s.reach(Replaying, 0)
	s.EndFound(offsets.LSN(1000), littleLog)
	s.expect("await replaying")
	return s, s.expectTasks("copy-2/replaying: b~2 c~2")[0]
}

func TestCatchUpTaskDoesALongReplay(t *testing.T) {
	s, catchUp := farBehind(t)
	catchUp.MoveTo(offsets.Checkpoint{Position: offsets.LSN(500)})
	s.commit(catchUp)
	keep, err := s.CatchUpMoved(s.splits())
	if err != nil || keep != offsets.LSN(500) || !s.flush() {
		t.Fatalf("the source keeps its log after %v (%v), or that was not stored", keep, err)
	}
	s.restart()
	s.expect("await replaying")
	catchUp.MoveTo(offsets.Checkpoint{Position: offsets.LSN(1000)})
	s.finish(catchUp)

	s.finish(s.expectTasks("copy-2/indexing: b~2 c~2")...)
	s.expect("FindEnd")
	s.EndFound(offsets.LSN(2000), littleLog)
	s.expect("await catching-up")
	catchUp = s.expectTasks("copy-2/catching-up: b~2 c~2")[0]
	catchUp.MoveTo(offsets.Checkpoint{Position: offsets.LSN(1500)})
	s.finish(catchUp)
	s.obey(s.expect("Overtake"), 3000)
	s.expect("catch up from 1500 to 3000")
}

func TestStreamDoesTheReplayThatACatchUpTaskLeaves(t *testing.T) {
	s, catchUp := farBehind(t)
	s.finish(catchUp)
	s.obey(s.expect("Overtake"), 1000)
	s.expect("catch up from 20 to 1000")
	s.restart()
	s.expect("FindEnd")
}

func TestCatchUpTaskGivesUpWhatChangedOrWasOverruled(t *testing.T) {
	s, catchUp := farBehind(t)
	s.ok(catchUp.Abandon(doubt(0)))
	s.commit(catchUp)
	s.expectTasks("copy-2/replaying: c~2")
	s.expectNotes("b copying: "+source.ErrChanged.Error(), "c copying: a resync was asked for")

	asked := s.job
	asked.Resyncs = append(asked.Resyncs, task.Resync{Serial: 9, Table: public("c")})
	catchUp.TakeOrders(asked)
	s.finish(catchUp)
	s.obey(s.expect("Join"), 0)
	s.expect("survey, discarding b~2 c~2")
	s.Discarded(nil)
	s.expect("survey")
}

func TestLostCatchUpTaskStopsTheJob(t *testing.T) {
	s, _ := farBehind(t)
	if _, err := s.TasksRead(nil); !fault.NeedsPerson(err) {
		t.Errorf("got %v", err)
	}
}

func TestSinkWithOneStreamGetsNoCatchUpTask(t *testing.T) {
	s := newScript(t, needing(sink.Needs{Events: true, OneStream: true}))
	s.copyAll(table("a"))
	s.begin(20, s.fresh(table("b"))...)
	s.reach(Replaying, 0)
	s.EndFound(offsets.LSN(1000), littleLog)
	s.expect("Overtake")
}

func TestReplayGoesOnIfTheSourceMovesItsEnd(t *testing.T) {
	s := newScript(t)
	s.begin(10, s.fresh(indexed("a"))...)
	s.reach(Replaying, 0)
	s.EndFound(offsets.LSN(20), littleLog)
	s.Run.MoveTo(offsets.Checkpoint{Position: offsets.LSN(20), ReplayUntil: offsets.LSN(30)})
	s.CaughtUp()
	s.expect("FindEnd")
	s.EndFound(offsets.LSN(99), littleLog)
	s.obey(s.expect("catch up from 20 to 30"), 0)
	s.expect("run indexing")
}

func TestCopyThatAFailoverMayHaveSpoiledIsDoneAgain(t *testing.T) {
	s := streaming(t, table("a"))
	s.begin(20, s.fresh(table("b"))...)
	s.expectNotes("b copying: it is new")
	s.reach(Replaying, 0)
	s.EndFound(offsets.LSN(50), littleLog)
	s.ok(s.Overtaken(offsets.LSN(40)))
	s.obey(s.expect("Join"), 0)
	s.expectNotes("b copying: the source failed over during its copy, which may hold changes that were lost")
	s.same(s.begin(60, s.held(table("b"))...), "b~3")
}

func TestOnlyTheTableThatChangedLeavesTheRun(t *testing.T) {
	s := newScript(t)
	s.begin(10, s.fresh(table("a"), table("b"), table("c"))...)
	splits := s.pending()
	splits[0].GiveUpAll()
	s.finish(splits...)
	s.finish(s.expectTasks("copy-1/keying: b c")...)
	s.EndFound(offsets.LSN(20), littleLog)
	s.ok(s.Abandon(&source.Reshaped{Revisions: []source.Revision{{Table: 1, Gone: "it was dropped"}}}))
	s.expect("FindEnd")
	if lost := errors.New("the link was lost"); !errors.Is(s.Abandon(lost), lost) {
		t.Error("an error that says nothing about the tables was swallowed")
	}
	s.complete(20)
	s.expectNotes("a copying: "+source.ErrChanged.Error(), "c left: it was dropped")
	s.same(s.begin(30, s.held(table("a"))...), "a~2") // not in place: it never got its key
}

func TestCascadesAreCopiedInOneSnapshotOrRepaired(t *testing.T) {
	s := newScript(t)
	s.rangesOf["big"] = 2
	s.begin(10, s.fresh(child("x", "p"), child("y", "x"), child("big", "p"), child("under", "big"), table("p"))...)
	s.finish(s.expectTasks("copy-1/public.x/1: x y, exact", "copy-1/public.big/1: big", "copy-1/public.big/2: big",
		"copy-1/public.under/1: under", "copy-1/public.p/1: p")...)
	s.finish(s.pending()...)
	s.expect("run repairing")
	repair := s.expectTasks("copy-1/repairing: big under")[0]
	repair.SetBoundary([]byte("17"))
	s.finish(repair)
	s.EndFound(offsets.LSN(20), littleLog)
	s.expect("catch up from 10 to 20, skipping big up to 17, skipping under up to 17")
	s.ok(s.Abandon(doubt(2)))
	s.expectNotes("big copying: "+source.ErrChanged.Error(), "under copying: it has to be copied together with public.big")
}

func TestTableWithUniqueIndexesOfTheUsersIsReadWholeOrShadowed(t *testing.T) {
	s := newScript(t)
	s.rangesOf["big"] = 2
	tables := s.fresh(table("small"), table("big"), table("staged"))
	tables[0].Whole, tables[1].Whole, tables[2].Staged = true, true, true
	s.same(s.begin(10, tables...), "small big~1 staged~1")
	s.expectTasks("copy-1/public.small/1: small, exact", "copy-1/public.big/1: big~1", "copy-1/public.big/2: big~1", "copy-1/public.staged/1: staged~1")
}

func TestShadowWithoutIndexesIsFinishedIfTheSinkNeedsThat(t *testing.T) {
	s := newScript(t, needing(sink.Needs{FinishesShadows: true}))
	s.begin(10, s.held(table("a"))...)
	s.reach(Indexing, 10)
	s.expectTasks("copy-1/indexing: a~1")
}

func TestSnapshotJobNeedsNoLog(t *testing.T) {
	s := newScript(t, inMode(job.Snapshot))
	s.rangesOf["a"] = 2
	s.begin(0, s.held(indexed("a"), table("b"))...)
	s.finish(s.expectTasks("copy-1/public.a/1: a~1", "copy-1/public.a/2: a~1", "copy-1/public.b/1: b~1")...)
	s.finish(s.expectTasks("copy-1/keying: a~1 b~1")...)
	s.finish(s.expectTasks("copy-1/repairing: a~1 b~1")...)
	s.finish(s.expectTasks("copy-1/indexing: a~1 b~1")...)
	if swap := s.expect("swap a~1 for a(id v)").(Swap); !swap.Wait {
		t.Error("a job without a log would suspend a table")
	}
	s.complete(0)
	s.expect("Finish")
	if s.Position() != nil {
		t.Errorf("the job is at %v", s.Position())
	}
}

func TestSmallSnapshotJobIsOneSplit(t *testing.T) {
	s := newScript(t, inMode(job.Snapshot))
	s.begin(0, s.fresh(table("a"), keyless("bag"))...)
	s.finish(s.expectTasks("copy-1/public.a/1: a bag")...)
	s.finish(s.expectTasks("copy-1/keying: a bag")...)
	s.expect("Join")
}

func TestModeLatestCopiesNothingAtFirst(t *testing.T) {
	s := newScript(t, inMode(job.Latest))
	s.same(s.begin(10, s.fresh(table("a"))...), "a")
	s.expectTasks("copy-1/keying: a")
	s.complete(10)
	s.begin(20, s.fresh(table("b"))...)
	s.expectTasks("copy-2/public.b/1: b")
}

func TestSinkOfEventsHasABoundaryForEachSplit(t *testing.T) {
	s := newScript(t, needing(sink.Needs{Events: true}))
	s.rangesOf["a"] = 2
	s.begin(10, s.fresh(indexed("a"), table("b"))...)
	splits := s.expectTasks("copy-1/public.a/1: a, exact", "copy-1/public.a/2: a, exact", "copy-1/public.b/1: b, exact")
	splits[0].SetBoundary([]byte("13"))
	splits[1].SetBoundary([]byte("11"))
	splits[2].SetBoundary([]byte("12"))
	s.finish(splits...)
	s.expect("FindEnd")
	s.EndFound(offsets.LSN(20), littleLog)
	catchUp := s.expect("catch up from 10 to 20, skipping b up to 12")
	got := catchUp.(CatchUp).Options.Splits[0]
	if len(got) != 2 || string(got[0].Boundary) != "13" || string(got[1].Boundary) != "11" || !slices.Equal(got[1].Lower, splits[1].Ranges[0].Lower) {
		t.Errorf("the splits of a are %q", got)
	}
	s.obey(catchUp, 0)
	s.obey(s.expect("Join"), 0)

	s.ok(s.Revised(doubt(0)))
	s.same(s.begin(30, s.held(indexed("a"))...), "a")
	s.finish(s.expectTasks("copy-2/truncating: a")...)
	s.expectTasks("copy-2/public.a/1: a, exact", "copy-2/public.a/2: a, exact")
}

func TestResyncOfTheWholeJobStartsFromANewPosition(t *testing.T) {
	s, _ := farBehind(t)
	s.request(task.Resync{})
	s.expect("survey, discarding b~2 c~2")
	if s.State.Log != LogUnpinned || s.ledger[task.Stream].Position != nil {
		t.Errorf("the log is %s, and the job is at %v", s.State.Log, s.ledger[task.Stream].Position)
	}
	s.same(s.begin(7, s.held(table("a"))...), "a~3")
	s.complete(7)
	s.restart()
	s.expectNotes("b left: it is no longer one of the job's tables at the source", "c left: it is no longer one of the job's tables at the source")
}

func TestOrderCountsTheRowsThatAreCopied(t *testing.T) {
	s := newScript(t)
	s.rangesOf["a"] = 2
	s.begin(10, s.fresh(table("a"))...)
	splits := s.pending()
	splits[0].Rows, splits[1].Rows, splits[1].Mapped = 4, 3, 2
	s.finish(splits...)
	order, err := s.TasksRead(s.splits())
	s.ok(err)
	if want := (task.TableCopy{Table: "public.a", Rows: 7, EstimatedRows: 10, Splits: 2, SplitsDone: 2}); order.Tables[0] != want || s.Mapped != 2 {
		t.Errorf("while the keys are built the order is %+v, and %d values are mapped", order, s.Mapped)
	}
}
