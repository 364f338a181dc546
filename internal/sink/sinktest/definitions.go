package sinktest

import (
	"maps"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

type definitions = map[ledger.Version][]byte

func (j *testJob) wantDefinitions(got ledger.Entry, want definitions) {
	j.t.Helper()
	if !maps.EqualFunc(got.Definitions, want, func(a, b []byte) bool { return string(a) == string(b) }) {
		j.t.Fatalf("unit %d has the definitions %.80v, want %.80v", got.Unit, got.Definitions, want)
	}
}

func definitionsByVersion(t *testing.T, j *testJob) {
	const highest = 1<<32 - 1
	long := []byte(`{"it's": "\\ ü 🎉"}` + strings.Repeat(" long", 20_000))
	neighbour := newJob(t, j.database)
	neighbour.must(neighbour.start(stock()).Commit(j.ctx, ledger.Entry{Definitions: definitions{1: []byte("neighbour's")}}))

	writer := j.start(items())
	j.must(writer.Apply(j.ctx, upserts("1|1|a")))
	j.must(writer.Commit(j.ctx, ledger.Entry{Definitions: definitions{0: []byte("a"), 1: []byte("one"), 2: []byte("two"), highest: long}}))
	j.commit(writer, 2)
	writer, entry := j.claim(task.Stream)
	j.wantDefinitions(entry, definitions{0: []byte("a"), 1: []byte("one"), 2: []byte("two"), highest: long})

	// A version is replaced or removed, with or without rows, and one that was never stored may be removed.
	j.must(writer.Commit(j.ctx, ledger.Entry{Definitions: definitions{0: []byte("b"), 1: nil, 2: []byte("again"), 7: nil}}))
	j.must(writer.Commit(j.ctx, ledger.Entry{Position: offsets.LSN(3), Definitions: definitions{0: []byte("c")}}))
	successor, entry := j.claim(task.Stream)
	want := definitions{0: []byte("c"), 2: []byte("again"), highest: long}
	j.wantEntry(entry, task.Stream, offsets.LSN(3), "planned")
	j.wantDefinitions(entry, want)

	j.wantCutOff(writer.Commit(j.ctx, ledger.Entry{Definitions: definitions{2: nil, 3: []byte("stale")}}))
	j.must(successor.Commit(j.ctx, ledger.Entry{Definitions: definitions{0: nil}}))
	delete(want, 0)
	_, entry = j.claim(task.Stream)
	j.wantDefinitions(entry, want)

	j.journal.drop()
	j.must(j.sink.Drop(j.ctx, j.uuid))
	_, entry = neighbour.claim(task.Stream)
	neighbour.wantDefinitions(entry, definitions{1: []byte("neighbour's")})
}

func definitionsOfAPlan(_ *testing.T, j *testJob) {
	writer := j.create(0, items())
	j.must(writer.Plan(j.ctx, []ledger.Entry{
		{Definitions: definitions{1: []byte("one"), 2: []byte("two")}},
		{Unit: 1, State: []byte("range 1"), Definitions: definitions{1: []byte("of split 1")}},
		{Unit: 2, State: []byte("range 2")},
	}))
	split, entry := j.claim(1)
	j.wantDefinitions(entry, definitions{1: []byte("of split 1")})
	j.must(split.Commit(j.ctx, ledger.Entry{Unit: 1, Definitions: definitions{0: []byte("its own")}}))
	_, entry = j.claim(1)
	j.wantDefinitions(entry, definitions{0: []byte("its own"), 1: []byte("of split 1")})
	_, entry = j.claim(2)
	j.wantDefinitions(entry, nil)
	splits, err := writer.Splits(j.ctx)
	j.must(err)
	if len(splits) != 2 || len(splits[0].Definitions) > 0 {
		j.t.Fatalf("the splits are %v", splits)
	}

	j.must(writer.Plan(j.ctx, []ledger.Entry{
		{Definitions: definitions{1: nil, 3: []byte("three")}},
		{Unit: 3, State: []byte("range 3"), Definitions: definitions{2: []byte("of split 3")}},
	}))
	_, entry = j.claim(3)
	j.wantDefinitions(entry, definitions{2: []byte("of split 3")})
	_, entry = j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, nil, "planned")
	j.wantDefinitions(entry, definitions{2: []byte("two"), 3: []byte("three")})
}
