package sinktest

import (
	"maps"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
)

func owners(t *testing.T, j *testJob) {
	want := func(want map[uuid.UUID]task.Generation, tables ...change.Name) {
		t.Helper()
		got, err := j.database.Sink(nil).Owners(j.ctx, task.ID{Job: uuid.New()}, tables)
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("the owners of %v are %v (%v), want %v", tables, got, err, want)
		}
	}
	want(nil, items().Name)

	j.create(1, items())
	j.claim(1)
	other := newJob(t, j.database)
	other.create(0, stock())
	ours, theirs := j.last, other.last
	if j.sink.Needs().AlwaysReplay {
		ours, theirs = 0, 0
	}
	want(nil)
	want(nil, seats().Name)
	want(map[uuid.UUID]task.Generation{j.uuid: ours}, seats().Name, items().Name)
	want(map[uuid.UUID]task.Generation{j.uuid: ours, other.uuid: theirs}, items().Name, stock().Name)

	j.must(j.sink.Drop(j.ctx, j.uuid))
	want(nil, items().Name)
}
