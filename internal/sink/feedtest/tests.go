package feedtest

import (
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

func claimNeedsHigherGeneration(j *testJob) {
	_, entry := j.claim(task.Stream)
	j.wantEntry(entry, nil, "")
	j.start()
	stale := j.id
	j.wantFenced(stale)
	stale.Generation--
	j.wantFenced(stale)
	// A stale claim may interrupt the owner, but must not keep the next one out.
	_, entry = j.claim(task.Stream)
	j.wantEntry(entry, offsets.LSN(1), "planned")
}

func eventsAndEntryCommitTogether(j *testJob) {
	writer := j.start()
	j.must(j.write(writer, Event{Insert, "1", "kept"}))
	j.must(writer.Commit(j.Context(), ledger.Entry{Position: offsets.LSN(2)}))
	j.must(j.write(writer, Event{Insert, "2", "abandoned"}))
	writer.Close()
	_, entry := j.claim(task.Stream)
	j.wantEntry(entry, offsets.LSN(2), "planned")
	j.wantEvents(Event{Insert, "1", "kept"})
}

func nothingIsFolded(j *testJob) {
	writer := j.start()
	events := []Event{{Insert, "1", "a"}, {Update, "1", "b"}, {Insert, "2", "'\"\\\né"}, {Update, "1", "b"}, {Delete, "1", ""}, {Insert, "1", "c"}}
	j.must(j.write(writer, events[:2]...))
	j.must(j.write(writer, events[2:]...))
	j.must(writer.Commit(j.Context(), ledger.Entry{Position: offsets.LSN(2)}))
	j.wantEvents(events...)
}

func staleWriterChangesNothing(j *testJob) {
	stale := j.start()
	j.must(j.write(stale, Event{Insert, "1", "stale"}))
	owner, _ := j.claim(task.Stream)
	if err := stale.Commit(j.Context(), ledger.Entry{Position: offsets.LSN(9), State: []byte("stale")}); err == nil {
		j.Fatal("a stale writer committed")
	}
	j.must(owner.Use(j.Context(), tables))
	j.must(j.write(owner, Event{Insert, "1", "owner"}))
	j.must(owner.Commit(j.Context(), ledger.Entry{Position: offsets.LSN(2)}))
	_, entry := j.claim(task.Stream)
	j.wantEntry(entry, offsets.LSN(2), "planned")
	j.wantEvents(Event{Insert, "1", "owner"})
}

func rollback(j *testJob) {
	writer := j.start()
	j.must(j.write(writer, Event{Insert, "1", "undone"}))
	j.must(writer.Rollback(j.Context()))
	j.must(j.write(writer, Event{Insert, "2", "kept"}))
	j.must(writer.Commit(j.Context(), ledger.Entry{Position: offsets.LSN(2)}))
	j.wantEvents(Event{Insert, "2", "kept"})
}

func splits(j *testJob) {
	stream := j.start(1, 2)
	j.wantFenced(task.ID{Job: j.id.Job, Unit: 3, Generation: j.id.Generation + 1})
	unfinished, _ := j.claim(1)
	j.must(unfinished.Use(j.Context(), tables))
	j.must(j.write(unfinished, Event{Copy, "1", "late"}))

	// One split's open transaction must not hide another's entry.
	split, entry := j.claim(2)
	j.wantEntry(entry, nil, "to do")
	j.must(split.Use(j.Context(), tables))
	j.must(j.write(split, Event{Copy, "2", "copied"}))
	j.must(split.Commit(j.Context(), ledger.Entry{Unit: 2, State: []byte("done")}))
	entries, err := stream.Splits(j.Context())
	j.must(err)
	if len(entries) != 2 {
		j.Fatalf("there are %d splits, want 2", len(entries))
	}
	j.wantEntry(entries[0], nil, "to do")
	j.wantEntry(entries[1], nil, "done")

	j.must(stream.Plan(j.Context(), plan()))
	if err := unfinished.Commit(j.Context(), ledger.Entry{Unit: 1, State: []byte("done")}); err == nil {
		j.Fatal("a split committed after it was removed")
	}
	j.wantFenced(task.ID{Job: j.id.Job, Unit: 1, Generation: j.id.Generation + 1})
	j.wantEvents(Event{Copy, "2", "copied"})
}

func definitions(j *testJob) {
	writer := j.start()
	for _, update := range []map[ledger.Version][]byte{{1: []byte("a"), 2: []byte("b")}, nil, {1: nil, 3: []byte("c")}} {
		j.must(writer.Commit(j.Context(), ledger.Entry{Position: offsets.LSN(2), Definitions: update}))
	}
	_, entry := j.claim(task.Stream)
	if got := entry.Definitions; len(got) != 2 || string(got[2]) != "b" || string(got[3]) != "c" {
		j.Fatalf("the definitions are %v, want b as 2 and c as 3", got)
	}
}

func ownership(j *testJob) {
	writer := j.start()
	owners, err := j.feed.Owners(j.Context(), j.id, []change.Name{orders.Name})
	j.must(err)
	if len(owners) != 1 || owners[j.id.Job] != j.id.Generation {
		j.Fatalf("the owners are %v, want the job at generation %d", owners, j.id.Generation)
	}
	found, err := j.feed.Inspect(j.Context(), j.id, tables)
	j.must(err)
	j.must(found.Findings.Err())
	if len(found.Held) == 0 || !found.Held[0] {
		j.Fatal("preflight does not find the job's own table held")
	}

	rival := newJob(j.T, j.server)
	found, err = rival.feed.Inspect(j.Context(), rival.id, tables)
	j.must(err)
	if found.Findings.Err() == nil {
		j.Fatal("preflight lets another job have the table")
	}
	intruder, _ := rival.claim(task.Stream)
	if err := intruder.Create(j.Context(), tables); !fault.NeedsPerson(err) {
		j.Fatalf("another job's Create gave %v, want a stop", err)
	}

	for range 2 {
		j.must(j.feed.Drop(j.Context(), j.id.Job))
	}
	if err := writer.Commit(j.Context(), ledger.Entry{Position: offsets.LSN(2)}); err == nil {
		j.Fatal("a dropped job committed")
	}
	j.wantFenced(task.ID{Job: j.id.Job, Generation: j.id.Generation + 10})
	owners, err = j.feed.Owners(j.Context(), rival.id, []change.Name{orders.Name})
	j.must(err)
	if len(owners) != 0 {
		j.Fatalf("after the drop the owners are %v", owners)
	}
}
