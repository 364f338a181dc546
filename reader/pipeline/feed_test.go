package pipeline

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	example "github.com/baton-cdc/baton/internal/connector/memory"
	"github.com/baton-cdc/baton/internal/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/memory"
)

// The example connector is found by its URL, and gets a copy in splits and then a stream, with a handoff in each.
func TestExampleFeedGetsEachChangeOnceAcrossHandoffs(t *testing.T) {
	for seed := range uint64(5) {
		withJob(t, seed, smallSplits, func(j *testJob) {
			name := uuid.NewString()
			spec, err := job.FromProto(&batonv1.JobSpec{Name: "shop", From: "postgres://127.0.0.1/shop", To: "memory:///" + name})
			must(j.t, err)
			j.spec = spec
			j.unchecked.Store(true) // those checks are of tables
			feed := example.Named(name)

			var splits atomic.Int32
			j.setIntercept(func(ctx context.Context, call memory.Call) error {
				if call.Method == "Source.Copy" && call.After && splits.Add(1) == 3 {
					<-ctx.Done() // it has read its rows, and will not commit them
				}
				return ctx.Err()
			})
			j.start()
			j.await("a part of the copy is in the feed", func() bool { return splits.Load() >= 3 && len(feed.Events()) > 0 })
			j.stop()
			j.startStreaming()

			j.locked(j.write)
			j.await("the job has caught up", j.sync)
			j.stop()
			before := len(feed.Events())
			j.locked(func() {
				j.write()
				j.writing = false
			})
			j.start()
			j.await("the next task has caught up", j.sync)

			events := feed.Events()
			if len(events) == before || slices.ContainsFunc(events[before:], func(e example.Event) bool { return e.Copied }) {
				j.t.Errorf("seed %d: want the last task to stream without a copy, got %v", seed, events[before:])
			}
			for _, want := range j.source.Tables() {
				got := want
				if got.Rows = replayExactly(j.t, events, want.Table); !got.Equal(want) {
					j.t.Errorf("seed %d: the events end at\n%v, and the source has\n%v", seed, got, want)
				}
			}
		})
	}
}

// replayExactly returns the rows that a table's events end at. A change that was lost, repeated or
// reordered finds another row than the source had.
func replayExactly(t *testing.T, events []example.Event, table change.Table) (rows []change.Row) {
	copied := false
	for _, e := range events {
		if e.Table.Name != table.Name {
			continue
		}
		copied = copied || e.Copied
		if e.Old != nil {
			at := slices.IndexFunc(rows, func(row change.Row) bool { return bytes.Equal(row, e.Old) })
			if at < 0 {
				t.Fatalf("%s has no row %q to change", table.Name, e.Old)
			}
			rows = slices.Delete(rows, at, at+1)
		}
		if e.New == nil {
			continue
		}
		sameKey := func(row change.Row) bool { return bytes.Equal(row.At(0).Data, e.New.At(0).Data) }
		if len(table.Key) > 0 && slices.ContainsFunc(rows, sameKey) {
			t.Fatalf("%s has the key of %q twice", table.Name, e.New)
		}
		rows = append(rows, e.New)
	}
	if !copied {
		t.Errorf("%s was not copied", table.Name)
	}
	return rows
}
