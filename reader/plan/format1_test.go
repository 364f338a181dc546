package plan

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/golden"
)

// Ledgers hold records like those in testdata, so the files must never change. The first release
// stored those in testdata/released, and the flag -record of test/upgrade saved them.

func (s *script) readFixture(name string, into any) {
	s.Helper()
	stored, err := os.ReadFile("testdata/" + name + ".json")
	s.ok(err)
	s.ok(json.Unmarshal(stored, into))
}

// inherit takes over a ledger, and then reads back what that has stored.
func (s *script) inherit(entries ...ledger.Entry) {
	s.Helper()
	s.Planner = nil
	for _, entry := range entries {
		s.ledger[entry.Unit] = entry
	}
	s.restart()
	s.restart()
	if s.Format != format {
		s.Fatalf("the state was stored again with format %d", s.Format)
	}
}

func (s *script) releasedLedger(name string) (entries []ledger.Entry) {
	var rows []struct {
		Unit     task.Unit
		Position offsets.Stored
		State    json.RawMessage
	}
	s.readFixture("released/"+name, &rows)
	for _, row := range rows {
		entries = append(entries, ledger.Entry{Unit: row.Unit, Position: row.Position.Position, State: row.State})
	}
	return entries
}

func (s *script) releasedJournal(name string) []ledger.Entry {
	var records []task.Record
	s.readFixture("released/"+name, &records)
	journal, id := sinktest.NewJournal(), task.ID{Generation: 1000}
	journal.Assign(id)
	s.ok(journal.Write(s.Context(), id, records...))
	nothingOpen := func(context.Context, ledger.Head[struct{}], bool) (*ledger.Stored, error) { return nil, nil }
	claim, stream, err := ledger.InJournal[struct{}](journal, "doris/").Claim(s.Context(), id, nothingOpen)
	s.ok(err)
	splits, err := claim.Splits(s.Context())
	s.ok(err)
	return append(splits, stream)
}

// requireKept compares a set with what format 1 stored of it, and has the source read its state.
func (s *script) requireKept(stored storedSet, set *Set) {
	s.Helper()
	if len(set.Tables) != len(stored.Members) {
		s.Fatalf("%+v is now %+v", stored, set)
	}
	for i, member := range stored.Members {
		rewritten, err := json.Marshal(set.Tables[i].Source)
		s.ok(err)
		golden.RequireKept(s.TB.(*testing.T), member.Source, rewritten)
	}
	if s.State.Log == LogUnused {
		return // a repair takes the place of whatever replay there was to be
	}
	s.same(string(set.SourceState), string(stored.Memo))
	for i, member := range stored.Members {
		s.same(string(set.Tables[i].Boundary), string(member.Cut))
	}
	if len(stored.Members) > 0 {
		spec := s.spec(func(spec *batonv1.JobSpec) { spec.From = string(set.Tables[0].Source.Engine) + "://db1/shop" })
		_, err := engine.Open(spec, nil).Source.Join(set.SourceState, set.SourceState)
		s.ok(err)
	}
}

type storedSet struct {
	Members []struct {
		Source json.RawMessage
		Cut    []byte
	}
	Memo []byte
}

func TestJobOfTheFirstReleaseGoesOn(t *testing.T) {
	for name, want := range map[string]struct{ next, tasks, then string }{
		"ledger-postgresql-to-postgresql": {next: "survey"},
		"ledger-mysql-to-postgresql":      {next: "survey"},
		"journal-streaming-to-doris":      {next: "survey"},
		"journal-doris":                   {"run copying", "child/3 t/1 t/2 t/3", "run keying"},
		"ledger-copying":                  {"run copying", "t/3", "run keying"},
		"ledger-keying":                   {"run keying", "keying", "FindEnd"},
		"ledger-repairing":                {"run repairing", "repairing", "FindEnd"},
		"ledger-repairing-done":           {"run repairing", "", "FindEnd"},
		"ledger-replaying":                {next: "FindEnd"},
		"ledger-catch-up-task":            {"await replaying", "replaying", "Overtake"},
		"ledger-catch-up-task-done":       {"await replaying", "", "run indexing"},
		"ledger-indexing":                 {"run indexing", "indexing", "FindEnd"},
		"ledger-catching-up":              {next: "FindEnd"},
		"ledger-swapping":                 {next: "swap t for t(id v pad)"},
		"ledger-snapshot-copying":         {"run copying", "t/3", "run keying"},
		"ledger-snapshot-repairing":       {"run repairing", "repairing", "run indexing"},
		"ledger-snapshot-repaired":        {"run repairing", "", "run indexing"},
		"ledger-snapshot-with-a-log":      {"run repairing", "repairing", "run indexing"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			if strings.Contains(name, "snapshot") {
				s.job.Spec.Mode = job.Snapshot
			}
			read := s.releasedLedger
			if strings.HasPrefix(name, "journal") {
				read = s.releasedJournal
			}
			var before ledger.Entry
			entries := read(name)
			for _, entry := range entries {
				if entry.Unit == task.Stream {
					before = entry
				}
			}
			s.inherit(entries...)

			var stored struct{ Live, Run storedSet }
			s.ok(json.Unmarshal(before.State, &stored))
			if s.requireKept(stored.Live, &s.Live); s.Run != nil {
				s.requireKept(stored.Run, &s.Run.Set)
			}
			if s.job.Spec.Mode != job.Snapshot {
				s.same(offsets.Encode(s.Position()), offsets.Encode(before.Position))
			}
			if s.expect(want.next); s.Copying() != (want.next != "survey") {
				t.Errorf("the job is copying: %t", s.Copying())
			}
			if want.then == "" {
				return
			}
			tasks := s.pending()
			s.same(strings.TrimSpace(list("", tasks, func(t *Task) string { return strings.TrimPrefix(strings.Join(t.Path[1:], "/"), "public.") })), want.tasks)
			if len(tasks) > 0 {
				s.finish(tasks...)
			}
			s.expect(want.then)
		})
	}
}

func TestEveryFieldOfFormat1IsKept(t *testing.T) {
	s := newScript(t)
	read := func(name string) (entry ledger.Entry) {
		s.readFixture("format1/"+name, (*json.RawMessage)(&entry.State))
		return entry
	}
	entry := read("stream")
	entry.Position = offsets.LSN(1)
	state, err := Read(entry)
	s.ok(err)
	live, run, gone, alteration := state.Live.Tables[0], state.Run.Tables[0], state.Detached[0], state.Live.Alterations[0]
	s.same(fmt.Sprint(state.Runs, state.Units, state.Resynced, state.Mapped, state.Abandoned), "2 7 3 4 [shop._baton_d]")
	s.same(fmt.Sprint(live.Name, live.Into, live.Omit), "shop.orders shop.sales [half]")
	s.same(fmt.Sprintf("%s %s %s %d", run.Shadow, run.Former.Name, run.Reason, run.Group), "shop._baton_b shop.b resync 1")
	s.same(fmt.Sprint(state.Run.Copied), "[{shop.b 5 9 2 2}]")
	s.same(fmt.Sprint(gone.Removal, gone.Former.Name, gone.Omitted), "{shop.c it was dropped at the source leave} shop.c [ssn]")
	s.same(describe(alteration.command())+string(alteration.Origins[1].Fill.At(0).Data), "alter a(id) to a(id n)7")

	split, err := OpenTask(read("split-copying"))
	s.ok(err)
	s.same(fmt.Sprintf("%s %s %d %d %t", split.GivenUp[0].Name, split.Ranges[0].Upper.At(0).Data, split.Rows, split.Mapped, split.Done), "shop.moods 200 99 1 true")
	repair, err := OpenTask(read("split-settling"))
	s.ok(err)
	s.same(fmt.Sprint(repair.Path, repair.Stage, repair.Done), "[copy-1 repairing]repairingfalse")
}

// laterFields has what format 1 gained after the first release.
const laterFields = `{"format":1,"runs":2,"units":9,
	"live":{"members":[{"source":{"name":{"schema":"public","name":"a"},"engine":"postgres","oid":1},"into":{"schema":"public","name":"a"},
		"missing_indexes":[{"cause":"too long","fix":"shorten it"}]}]},
	"suspended":[{"members":[{"source":{"name":{"schema":"public","name":"b"},"engine":"postgres","oid":2},"into":{"schema":"public","name":"b"}}],
		"memo":"bWVtbw==","position":"lsn:0/5","since":"2020-01-02T03:04:05Z","reason":"a backup",
		"altering":[{"before":{"name":{"schema":"public","name":"was"}},"after":{"name":{"schema":"public","name":"b"}},"source":{"schema":"public","name":"b"}}]}],
	"away":[{"name":{"schema":"public","name":"c"},"omitted":["ssn"],"implied":{"hint":"*.ssn"},"oid":3,"omitted_by_number":{"2":"ssn"},"reason":"it was rewritten"}],
	"vacated":[{"name":{"schema":"public","name":"d"}}]}`

func TestLaterFieldsOfFormat1AreKept(t *testing.T) {
	s := newScript(t)
	s.inherit(ledger.Entry{Position: offsets.LSN(9), State: []byte(laterFields)})
	s.expectNotes("a lacks_index: too long. To fix: shorten it", "b blocked: a backup", "c copying: it was rewritten")
	s.expectKept(offsets.LSN(5))
	s.same(describe(s.Retry()), "alter was() to b()")
	waiting := s.Detached[0]
	s.same(fmt.Sprint(waiting.Fate, waiting.Implied, waiting.OID, waiting.OmittedByNumber, s.Vacated[0].Name), "copymap[hint:*.ssn] 3 map[2:ssn] public.d")
	s.same(fmt.Sprintf("%s %d", s.Suspended[0].SourceState, s.BehindSince().Year()), "memo 2020")
}

const damagedBySwap = `{"format":1,"runs":1,"live":{"members":[
	{"source":{"name":{"schema":"public","name":"t"},"engine":"postgres"},"into":{"schema":"public","name":"t"}},
	{"source":{"name":{"schema":"public","name":"other"},"engine":"postgres"},"into":{"schema":"public","name":"other"}}]},
	"away":[{"name":{"schema":"public","name":"u"},"reason":"it was renamed to public.t","left":true}]}`

func TestStateThatASwapDamagedCopiesTheTableOnce(t *testing.T) {
	s := newScript(t)
	s.inherit(ledger.Entry{Position: offsets.LSN(9), State: []byte(damagedBySwap)})
	const left = "u left: it was renamed, and took the place of public.t"
	s.expectNotes("t copying: another table took its name", left)
	s.same(s.begin(10, s.held(table("t"))...), "t~2")
	s.complete(10)
	s.restart()
	s.expectNotes(left)
}

// The first release stored the whole definition of an excluded column.
const unredacted = `{"format":1,"runs":1,"units":0,"live":{"members":[{"into":{"schema":"public","name":"users"},"omit":["ssn"],"source":{
	"name":{"schema":"public","name":"users"},"engine":"postgres","key":[0],
	"columns":[
		{"name":"id","type":{"kind":"text"},"native":{"type":"public.\"Tier\"","default":"DEFAULT ('gold'::public.\"Tier\")"}},
		{"name":"ssn","type":{"kind":"text"},"native":{"type":"public.codes","default":"DEFAULT ('{s3cret}'::public.code[])"}}],
	"indexes":[{"name":"i","native":"USING btree (id) WHERE (ssn <> '{s3cret}'::public.code[])"}],
	"needs":[
		{"class":"type","name":{"schema":"public","name":"Tier"},"create":"CREATE TYPE public.\"Tier\" AS ENUM ('gold')","labels":["gold"]},
		{"class":"type","name":{"schema":"public","name":"code"},"create":"CREATE TYPE public.code AS ENUM ('s3cret')","labels":["s3cret"]},
		{"class":"type","name":{"schema":"public","name":"codes"},"create":"CREATE DOMAIN public.codes AS public.code[] "}]}}]}}`

func TestStoredTableLosesWhatItHeldOfAnExcludedColumn(t *testing.T) {
	s := newScript(t)
	s.job.Spec = s.spec(func(spec *batonv1.JobSpec) { spec.ExcludeColumns = []string{"*.ssn"} })
	s.inherit(ledger.Entry{Position: offsets.LSN(9), State: []byte(unredacted)})
	s.expectNotes()
	stored := fmt.Sprintf("%s %s", s.ledger[task.Stream].State, slices.Collect(maps.Values(s.ledger[task.Stream].Definitions)))
	if strings.Contains(stored, "s3cret") || strings.Count(stored, "gold") != 3 {
		t.Errorf("the ledger holds %s", stored)
	}
	if s.flush() {
		t.Error("the next task would store it once more")
	}
}
