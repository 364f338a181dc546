package plan

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func TestTableInDoubtIsRepairedInPlace(t *testing.T) {
	s := streaming(t, table("a"), indexed("b"))
	s.ok(s.Revised(doubt(1)))
	s.restart()
	s.same(s.begin(20, s.held(indexed("b"))...), "")
	s.expect("run repairing")
	repair := s.expectTasks("copy-2/repairing: b")[0]
	repair.SetBoundary([]byte("25"))
	s.finish(repair)
	s.obey(s.expect("FindEnd"), 30)
	s.obey(s.expect("Overtake"), 30)
	s.obey(s.expect("catch up from 20 to 30, skipping b up to 25"), 0)
	s.obey(s.expect("Join"), 0)
	s.expectNotes()
}

func TestRepairInPlaceThatIsGivenUpIsTriedAgain(t *testing.T) {
	s := streaming(t, table("a"))
	s.ok(s.Revised(doubt(0)))
	s.begin(20, s.held(table("a"))...)
	repair := s.pending()[0]
	repair.GiveUpAll()
	s.finish(repair)
	s.complete(0)
	s.begin(30, s.held(table("a"))...)
	s.expectTasks("copy-3/repairing: a")
}

func TestTableIsAlteredToFitBeforeItsRepair(t *testing.T) {
	for name, test := range map[string]struct {
		outcome func(*script, Alter)
		created string // by the next run, if there is one
	}{
		"altered": {outcome: (*script).Altered},
		"refused": {func(s *script, c Alter) { s.Refused(c.Table, "no") }, "a~3"},
		"blocked": {func(s *script, c Alter) { s.Blocked(c.Table, "a lock", time.Time{}) }, "a~3"},
	} {
		t.Run(name, func(t *testing.T) {
			s := streaming(t, table("a", "old"))
			s.ok(s.Revised(doubt(0)))
			s.begin(20, s.held(table("a", "new"))...)
			s.restart()
			test.outcome(s, s.expect("alter a(id old) to a(id new)").(Alter))
			if test.created == "" {
				s.reach(Repairing, 0)
				s.expectTasks("copy-2/repairing: a")
				return
			}
			s.complete(0)
			s.same(s.begin(30, s.held(table("a", "new"))...), test.created)
			s.reach(Swapping, 30)
			s.expect("swap a~3 for a(id old)")
		})
	}
}

func TestTableThatCannotBeAlteredToFitIsCopied(t *testing.T) {
	for name, edit := range map[string]func(*change.Table){
		"another key":         func(t *change.Table) { t.Key = []int{1} },
		"another type":        func(t *change.Table) { t.Columns[1].Type.Kind = change.Text },
		"another collation":   func(t *change.Table) { t.Columns[1].Native.Collation = "C" },
		"no more NULL":        func(t *change.Table) { t.Columns[1].NotNull = true },
		"new required column": func(t *change.Table) { t.Columns = append(t.Columns, change.Column{Name: "n", NotNull: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			s := streaming(t, table("a", "v"))
			s.ok(s.Revised(doubt(0)))
			now := table("a", "v")
			edit(&now)
			s.same(s.begin(20, s.held(now)...), "a~2")
		})
	}
}

func TestOnlyACopyHelpsATableThatTheSinkFindsFaultWith(t *testing.T) {
	s := streaming(t, table("a"))
	s.ok(s.Revised(errors.Join(doubt(0), sink.ErrNeedsCopy)))
	s.same(s.begin(20, s.held(table("a"))...), "a~2")
}

func TestRepairRequestKeepsThePositionAndYieldsToAResync(t *testing.T) {
	s := streaming(t, table("a"), table("b"))
	s.request(task.Resync{Repair: true})
	s.expectNotes("a copying: a repair was asked for", "b copying: a repair was asked for")
	s.resync("b")
	if s.Position() != offsets.LSN(10) {
		t.Errorf("the job is at %v", s.Position())
	}
	s.same(s.begin(20, s.held(table("a"), table("b"))...), "b~2")
	s.request(task.Resync{Table: public("b"), Repair: true}) // its copy will do
	s.finish(s.expectTasks("copy-2/public.b/1: b~2")...)
	s.finish(s.expectTasks("copy-2/keying: b~2")...)
	s.expectTasks("copy-2/repairing: a")
}

func TestTablesThatShareCascadesAreAllRepairedOrAllCopied(t *testing.T) {
	group := []change.Table{child("x", "p"), child("y", "x")}
	s := streaming(t, group...)
	s.ok(s.Revised(doubt(0)))
	s.begin(20, s.held(group...)...)
	s.expectTasks("copy-2/repairing: x y")
	s.complete(20)
	s.resync("x")
	s.same(s.begin(30, s.held(group...)...), "x~3 y~3")
}

func TestModeExistingRepairsTheTablesThatTheSinkHas(t *testing.T) {
	s := newScript(t, inMode(job.Existing))
	s.same(s.begin(10, append(s.held(table("old")), s.fresh(table("new"))...)...), "old new")
	s.finish(s.expectTasks("copy-1/public.new/1: new")...)
	s.reach(Repairing, 0)
	s.expectTasks("copy-1/repairing: old")
	s.complete(10)
	s.resync("old")
	s.same(s.begin(20, s.held(table("old"))...), "old~2")
}

func TestSinkThatHasNoShadowsIsRepairedEvenForAResync(t *testing.T) {
	s := newScript(t, needing(sink.Needs{InPlace: true}))
	s.copyAll(table("a"))
	s.resync("a")
	tables := append(s.held(table("a", "new")), s.fresh(table("b"))...)
	tables[1].Staged = true
	s.same(s.begin(20, tables...), "a b")
	s.finish(s.expectTasks("copy-2/public.b/1: b")...)
	s.reach(Repairing, 0)
	s.expectTasks("copy-2/repairing: a")
}

func TestRepairDoesNotWriteATableThatTheJobNoLongerSelects(t *testing.T) {
	s := newScript(t, inMode(job.Existing))
	s.begin(10, s.held(table("a"), table("b"))...)
	s.reach(Repairing, 0)
	s.apply(func(wire *batonv1.JobSpec) { wire.Exclude = []string{"public.b"} })
	repair := s.pending()[0]
	repair.TakeOrders(s.job)
	s.same(list("", repair.Tables, func(t Table) string { return t.Name.Name }), " a")
}

func TestSplitOfSeveralTablesIsGivenUpAsAWholeAndOnlyForANewRequest(t *testing.T) {
	group := []change.Table{child("x", "p"), child("y", "x")}
	s := streaming(t, group...)
	s.resync("x")
	s.begin(20, s.held(group...)...)
	split := s.pending()[0]
	split.TakeOrders(s.job)
	s.same(fmt.Sprint(len(split.Tables), len(split.GivenUp)), "2 0")
	s.resync("x")
	split.TakeOrders(s.job)
	s.same(fmt.Sprint(len(split.Tables), len(split.GivenUp)), "0 2")
}
