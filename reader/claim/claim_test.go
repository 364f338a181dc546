package claim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/task"
)

var shop = uuid.New()

func stream(generation task.Generation) task.ID { return task.ID{Job: shop, Generation: generation} }

// bench is a table whose work only writes down what it is told.
type bench struct {
	*testing.T
	table Table[work]
	told  []string
}

type work struct {
	bench      *bench
	generation task.Generation
}

func (w work) note(verb string) {
	w.bench.told = append(w.bench.told, fmt.Sprint(verb, " ", w.generation))
}
func (w work) Launch()                 { w.note("launch") }
func (w work) Cancel()                 { w.note("cancel") }
func (w work) Finish(task.Result)      { w.note("finish") }
func (w work) Progress() task.Progress { return task.Progress{} }

func (b *bench) start(id task.ID, accepted bool) {
	b.Helper()
	if got := b.table.Start("shop", id, func() work { return work{b, id.Generation} }); got != accepted {
		b.Fatalf("the start of generation %d was accepted: %t", id.Generation, got)
	}
}

func (b *bench) end(generation task.Generation) {
	b.table.Ended(stream(generation), task.Result{Outcome: task.Released})
}

func (b *bench) renew(issued task.Generation, assigned ...task.ID) {
	b.table.Renew(task.Roster{Issued: issued, Assigned: assigned}, time.Time{})
}

// expect takes all that work was told since the last call.
func (b *bench) expect(told ...string) {
	b.Helper()
	if !slices.Equal(b.told, told) {
		b.Fatalf("work was told %q, want %q", b.told, told)
	}
	b.told = nil
}

func (b *bench) expectLen(want int) {
	b.Helper()
	if got := b.table.Len(); got != want {
		b.Fatalf("the table remembers %d things, want %d", got, want)
	}
}

func TestRepeatedAndLowerStarts(t *testing.T) {
	b := &bench{T: t}
	b.start(stream(2), true)
	b.start(stream(2), true)
	b.start(stream(1), false)
	b.start(task.ID{Job: shop, Unit: 1, Generation: 1}, true)
	b.expect("launch 2", "launch 1")
	b.end(2)
	b.start(stream(2), true)
	b.expect("finish 2")
}

func TestLateReleaseAfterTheReplacementHasStarted(t *testing.T) {
	b := &bench{T: t}
	b.start(stream(1), true)
	b.end(1)
	b.start(stream(2), true)
	b.expect("launch 1", "finish 1", "launch 2")
	b.table.Release("shop", 1)
	b.renew(2, stream(2))
	b.table.Release("shop", 1)
	b.table.Release("another", 2)
	b.expect()
}

func TestReleaseRacingAClaim(t *testing.T) {
	for name, releaseFirst := range map[string]bool{"release first": true, "claim first": false} {
		t.Run(name, func(t *testing.T) {
			b := &bench{T: t}
			b.start(stream(1), true)
			if releaseFirst {
				b.table.Release("shop", 1)
			}
			b.start(stream(2), true)
			if !releaseFirst {
				b.table.Release("shop", 1)
			}
			b.end(1)
			b.expect("launch 1", "cancel 1", "cancel 1", "finish 1", "launch 2")
		})
	}
}

func TestOldCleanupCannotReachTheNewWriter(t *testing.T) {
	b := &bench{T: t}
	b.start(stream(1), true)
	b.start(stream(2), true)
	b.expect("launch 1", "cancel 1") // the new writer opens only after the old one has closed
	b.end(1)
	b.expect("finish 1", "launch 2")
	b.end(1)
	b.expect()
	if b.table.Find("shop", 2).Ended() {
		t.Fatal("the end of generation 1 ended generation 2")
	}
}

func TestReleaseThatOvertakesItsStart(t *testing.T) {
	b := &bench{T: t}
	b.table.Release("shop", 1)
	b.renew(1, stream(1))
	b.start(stream(1), false)
	b.renew(1)
	b.expectLen(0)
	b.start(stream(1), false)
	b.start(stream(2), true)
	b.expect("launch 2")
}

func TestCancelBetweenRegistrationAndLaunch(t *testing.T) {
	b := &bench{T: t}
	b.start(stream(1), true)
	b.start(stream(2), true)
	if claimed := b.table.Release("shop", 2); claimed.Result.Outcome != task.Released {
		t.Fatalf("got %+v", claimed)
	}
	b.end(1)
	b.expect("launch 1", "cancel 1", "finish 2", "finish 1")
	b.renew(2)
	b.expectLen(0)
}

func TestResultIsKeptOnlyUntilItIsStored(t *testing.T) {
	b := &bench{T: t}
	b.start(stream(1), true)
	b.end(1)
	b.renew(0)
	b.renew(1, stream(1))
	if reports := b.table.Reports(); len(reports) != 1 || reports[0].Outcome != task.Released {
		t.Fatalf("got %+v", reports)
	}
	b.renew(1)
	b.expectLen(0)
	b.start(stream(1), false)
}

func TestRosterStopsOnlyReplacedTasks(t *testing.T) {
	b := &bench{T: t}
	b.start(stream(1), true)
	b.start(task.ID{Job: shop, Unit: 1, Generation: 3}, true)
	b.renew(2)
	b.end(1)
	b.expect("launch 1", "launch 3", "cancel 1", "finish 1")
	b.expectLen(1)
}

func TestMistypedReleasesAreBoundedAndBlockNothing(t *testing.T) {
	b := &bench{T: t}
	b.renew(10)
	b.table.Release("unknown", 10)
	b.expectLen(0)
	for i := range task.Generation(2 * maxTombstones) {
		b.table.Release("shop", 1<<60+i)
	}
	b.expectLen(maxTombstones)
	b.start(stream(11), true)
}
