package plan

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func TestAlterationIsStoredBeforeItIsMade(t *testing.T) {
	s := streaming(t, table("a"))
	s.revise(map[string]change.Table{"a": table("a", "new")})
	s.restart()
	s.obey(s.expect("alter a(id) to a(id new)"), 0)
	s.restart()
	s.expect("survey")
}

func TestRefusedAlterationLeadsToACopy(t *testing.T) {
	s := streaming(t, table("a"))
	s.revise(map[string]change.Table{"a": table("a", "new")})
	s.Refused(public("a"), "the sink cannot")
	s.begin(20, s.held(table("a", "new"))...)
	s.reach(Swapping, 20)
	s.expect("swap a~2 for a(id)")
}

func TestChangeOfKeyLeadsToACopy(t *testing.T) {
	s := streaming(t, table("a"))
	s.revise(map[string]change.Table{"a": keyless("a")})
	s.expect("survey")
	s.expectNotes("a copying: its key changed")
}

func TestATableGivesUpItsNameBeforeAnotherTakesIt(t *testing.T) {
	s := streaming(t, table("next"), table("same"), table("t"), table("old"))
	s.revise(map[string]change.Table{"next": table("t"), "same": table("same"), "t": table("old"), "old": table("older")})
	for _, want := range []string{"old(id) to older(id)", "t(id) to old(id)", "next(id) to t(id)", "same(id) to same(id)"} {
		s.obey(s.expect("alter "+want), 0)
	}
}

func TestTablesThatExchangeNamesAreCopied(t *testing.T) {
	s := streaming(t, table("a", "x"), table("b", "y"))
	s.revise(map[string]change.Table{"a": table("b", "x"), "b": table("a", "y")})
	s.expect("survey")
	s.same(s.begin(20, s.held(table("a", "y"), table("b", "x"))...), "a~2 b~2")
	s.reach(Swapping, 20)
	s.expect("swap a~2 for a(id x)")
}

func TestDroppedTableIsLeftUntilItsNameComesBack(t *testing.T) {
	s := streaming(t, table("a"), table("b"))
	s.ok(s.Revised(&source.Reshaped{Revisions: []source.Revision{{Table: 1, Gone: "it was dropped"}}}))
	s.expectNotes("b left: it was dropped")
	if s.Copying() {
		t.Error("the job waits for a table that is gone")
	}
	s.same(s.begin(20, s.held(table("b"))...), "b~2")
	s.expectNotes("b copying: the source has a table of this name again")
}

func TestBlockedTableIsSuspendedAndThenCatchesUp(t *testing.T) {
	s, since := streaming(t, table("a"), child("x", "p"), child("y", "x")), time.Unix(7, 0)
	wider := child("x", "p")
	wider.Columns = append(wider.Columns, change.Column{Name: "new"})
	s.revise(map[string]change.Table{"x": wider})
	s.Blocked(public("x"), "a backup", since)
	s.move(&s.Live, 50)
	s.restart()
	s.expect("survey")
	s.expectKept(offsets.LSN(10))
	s.expectNotes("x blocked: a backup", "y blocked: a backup")

	s.Blocked(public("x"), "a report", time.Time{})
	if s.flush() {
		t.Error("an attempt that was blocked is stored, and so counts as progress")
	}
	s.obey(s.Retry(), 0)
	s.same(describe(s.Retry()), "nothing")
	s.expect("Resume")
	s.Resumed()
	s.obey(s.expect("FindEnd"), 60)
	s.expectKept(offsets.LSN(10))
	s.obey(s.expect("Overtake"), 60)
	s.obey(s.expect("catch up from 10 to 60"), 0)
	if !s.BehindSince().Equal(since) {
		t.Errorf("the tables are behind since %v", s.BehindSince())
	}
	s.obey(s.expect("Join"), 0)
	s.expectNotes()
}

func TestBlockedSwapSuspendsOnlyItsTable(t *testing.T) {
	s := newScript(t)
	s.begin(10, s.held(table("a"), table("b"))...)
	s.reach(Swapping, 20)
	s.Blocked(s.expect("swap a~1 for a(id)").(Swap).Table.Name, "a backup", time.Time{})
	s.obey(s.expect("swap b~1 for b(id)"), 0)
	s.complete(0)
	s.expectKept(offsets.LSN(20))
	s.obey(s.Retry(), 0)
	s.restart()
	s.expect("Resume")
}

func TestNameOfASuspendedTableIsNotTakenBeforeItIsFree(t *testing.T) {
	blockedRename := func(t *testing.T) *script {
		s := streaming(t, table("t"), table("next"))
		s.revise(map[string]change.Table{"t": table("old")})
		s.Blocked(public("old"), "a backup", time.Time{})
		return s
	}
	t.Run("at the same position", func(t *testing.T) {
		s := blockedRename(t)
		s.revise(map[string]change.Table{"next": table("t")})
		s.expectNotes("old blocked: a backup", "t blocked: a backup")
		s.obey(s.Retry(), 0)
		s.same(describe(s.Retry()), "alter next(id) to t(id)")
	})
	t.Run("later", func(t *testing.T) {
		s := blockedRename(t)
		s.move(&s.Live, 20)
		s.revise(map[string]change.Table{"next": table("t")})
		s.expect("alter next(id) to t(id)")
		s.expectNotes("old copying: another table has taken the name that it still has in the sink")
	})
	t.Run("by a new table", func(t *testing.T) {
		s := blockedRename(t)
		s.begin(20, s.held(table("t"))...)
		s.same(describe(s.Retry()), "nothing")
	})
}

func TestChangedJobFileOverrulesTables(t *testing.T) {
	s := streaming(t, table("a", "v"), table("b"), table("c"), table("d"))
	s.apply(func(spec *batonv1.JobSpec) {
		spec.ExcludeColumns, spec.Exclude, spec.Rename = []string{"public.a.v"}, []string{"public.b"}, map[string]string{"public.c": "public.z"}
	})
	if len(s.Live.Tables) != 1 || s.findDetached(public("b")).Fate != Leave {
		t.Fatalf("the notes are %v", s.Notes())
	}
	s.same(s.begin(20, append(s.held(table("a", "v")), s.fresh(table("c"))...)...), "a~2 z")
	s.complete(20)

	// The sink's table c stayed behind, and is what a new table's shadow replaces.
	s.apply(func(spec *batonv1.JobSpec) {
		spec.ExcludeColumns, spec.Rename = []string{"public.a.v"}, map[string]string{"public.c": "public.z", "public.e": "public.c"}
	})
	s.begin(30, s.held(table("e", "w"))...)
	s.reach(Swapping, 30)
	s.expect("swap c~3 for c(id)")
}

func TestProblemStopsTheJobOnlyIfTheSinkHasTheTable(t *testing.T) {
	s, now := streaming(t, table("a")), time.Unix(0, 0)
	faulty := func(name string) (found engine.Preflight) {
		found.Tables = s.fresh(table(name))
		done := found.Findings.About(public(name))
		found.Findings.Problemf("give it one", "it has no replica identity")
		done()
		return found
	}
	selected := []change.Name{public("a"), public("new")}
	if s.SurveyDue(selected[:1], true, now) || !s.SurveyDue(selected, false, now) {
		t.Error("a survey is due exactly if there is a new table")
	}
	found, err := s.Judge(faulty("new"), now)
	if _, needed := s.Surveyed(found); err != nil || needed || !strings.Contains(s.Notes()[0].Reason, "replica identity") {
		t.Fatalf("got %v, and the notes %v", err, s.Notes())
	}
	if s.SurveyDue(selected, false, now) || !s.SurveyDue(selected, true, now) || !s.SurveyDue(selected, false, now.Add(problemInterval)) {
		t.Error("a known problem is looked at again exactly if someone waits, or after a while")
	}
	s.resync("a")
	if _, err := s.Judge(faulty("a"), now); !fault.NeedsPerson(err) {
		t.Errorf("got %v", err)
	}
}

func TestRenamedChildIsInDoubtIfTheSinkLeavesCascadesToBeRepaired(t *testing.T) {
	for cascades, next := range map[bool]string{true: "alter x(id parent) to y(id parent)", false: "survey"} {
		s := newScript(t, needing(sink.Needs{Cascades: cascades}))
		s.copyAll(child("x", "p"))
		s.revise(map[string]change.Table{"x": child("y", "p")})
		s.expect(next)
		if !cascades {
			s.expectNotes("x copying: it has a cascading foreign key, and it or one of its columns was renamed")
		}
	}
}
