package pipeline

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/reader/plan"
	"github.com/baton-cdc/baton/test/memory"
)

var wholeCopy = []plan.Stage{plan.Copying, plan.Keying, plan.Replaying, plan.Indexing, plan.CatchingUp, plan.Swapping, joined}

// scenario is something that happens to a job, after which the sink must come to equal the source.
type scenario struct {
	name       string
	splitBytes string
	unstarted  bool // otherwise the job is streaming when it is played
	play       func(*testJob)
	stages     []plan.Stage // through which its copies go if nothing fails
}

var scenarios = []scenario{
	{name: "first copy", splitBytes: largeSplits, unstarted: true, play: (*testJob).start, stages: wholeCopy},
	{name: "first copy in splits", splitBytes: smallSplits, unstarted: true, play: (*testJob).start, stages: wholeCopy},
	{name: "resync in splits", splitBytes: smallSplits, stages: wholeCopy, play: func(j *testJob) { j.resync(public("orders")) }},
	{name: "resync of the whole job", splitBytes: largeSplits, stages: wholeCopy, play: func(j *testJob) { j.resync(change.Name{}) }},
	{
		name: "resync without a key", splitBytes: largeSplits, stages: []plan.Stage{plan.Copying, plan.Keying, plan.Replaying, plan.Swapping, joined},
		play: func(j *testJob) { j.resync(public("events")) },
	},
	{name: "new column", splitBytes: largeSplits, play: func(j *testJob) { j.addColumn(orders) }},
	{
		name: "rename to a name that is freed", splitBytes: largeSplits,
		play: func(j *testJob) { j.rename(map[int]string{accounts: "orders", orders: "sales"}) },
	},
	{name: "rewrite", splitBytes: largeSplits, stages: []plan.Stage{plan.Repairing, plan.Replaying, plan.Swapping, joined}, play: func(j *testJob) { j.rewrite(orders) }},
	{
		name: "swapped names", splitBytes: largeSplits, stages: wholeCopy,
		play: func(j *testJob) { j.rename(map[int]string{accounts: "orders", orders: "accounts"}) },
	},
	{
		name: "blocked alteration", splitBytes: largeSplits, stages: []plan.Stage{plan.CatchingUp, plan.Swapping, joined},
		play: func(j *testJob) { j.whileOrdersAreLocked(func() { j.addColumn(orders) }) },
	},
	{
		name: "blocked swap", splitBytes: largeSplits, stages: append(slices.Clone(wholeCopy), plan.CatchingUp, plan.Swapping, joined),
		play: func(j *testJob) { j.whileOrdersAreLocked(func() { j.resync(public("orders")) }) },
	},
}

func (j *testJob) addColumn(oid int)           { j.locked(func() { j.source.AddColumn(oid) }) }
func (j *testJob) rename(names map[int]string) { j.locked(func() { j.source.Rename(names) }) }
func (j *testJob) rewrite(oid int)             { j.locked(func() { j.source.Overwrite(oid) }) }

// whileOrdersAreLocked requires that the table is suspended, and that the others stream on.
func (j *testJob) whileOrdersAreLocked(cause func()) {
	j.sink.SetLocked(public("orders"), true)
	defer j.sink.SetLocked(public("orders"), false)
	cause()
	j.await("the table is reported as blocked", func() bool {
		return slices.ContainsFunc(j.currentStream().Progress().Tables, func(note task.TableNote) bool {
			return note.Table == public("orders") && note.State == task.TableBlocked
		})
	})
	j.awaitStreaming(accounts)
}

func TestScenarioGoesThroughItsStagesAndEndsEqual(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			for seed := range uint64(5) {
				withJob(t, seed, s.splitBytes, func(j *testJob) {
					j.t.Logf("seed %d", seed)
					if !s.unstarted {
						j.startStreaming()
					}
					s.play(j)
					j.wantEqual()
					j.wantStages(s.stages...)
					j.stop()
					if want := s.splitBytes == smallSplits && !s.unstarted; j.delegated != want {
						j.t.Errorf("a catch-up task ran: %t, want %t", j.delegated, want)
					}
					if freed := j.source.Freed(); freed != j.source.End() {
						j.t.Errorf("the source keeps its log from %s, though the sink has it up to %s", freed, j.source.End())
					}
				})
			}
		})
	}
}

// hold keeps the calls of a method by tasks other than the stream waiting. It returns when one is.
func (j *testJob) hold(method string, cause func()) (release func()) {
	var reached atomic.Bool
	released := make(chan struct{})
	j.setIntercept(func(ctx context.Context, call memory.Call) error {
		if call.Method != method || call.Task.Unit == task.Stream {
			return nil
		}
		reached.Store(true)
		select {
		case <-released:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	cause()
	j.await(method+" is called", reached.Load)
	return func() { close(released) }
}

// slowSteps has a call from each task of a copy: a split, the keys, the catch-up and the indexes.
var slowSteps = []string{"Source.Copy", "Writer.BuildKeys", "Log.Read", "Writer.BuildIndexes"}

func TestResyncLeavesTheOldRowsWhileOtherTablesStream(t *testing.T) {
	for _, method := range slowSteps {
		t.Run(method, func(t *testing.T) {
			withJob(t, 1, smallSplits, func(j *testJob) {
				j.startStreaming()
				j.stop()
				old := j.inSink(public("orders"))
				release := j.hold(method, func() { j.resync(public("orders")) })
				j.awaitStreaming(accounts)
				j.awaitStreaming(events)
				if got := j.inSink(public("orders")); !got.Equal(old) {
					j.t.Errorf("during the resync the sink has\n%v, want\n%v", got, old)
				}
				release()
				j.wantEqual()
			})
		})
	}
}

func TestTableThatChangesDuringItsCopyIsCopiedAgain(t *testing.T) {
	for name, alter := range map[string]func(*testJob, int){"new column": (*testJob).addColumn, "rewrite": (*testJob).rewrite} {
		for _, method := range slowSteps {
			t.Run(name+"/"+method, func(t *testing.T) {
				withJob(t, 1, smallSplits, func(j *testJob) {
					j.startStreaming()
					release := j.hold(method, func() { j.resync(public("orders")) })
					alter(j, orders)
					release()
					j.wantEqual()
				})
			})
		}
	}
}

func TestTableThatChangesAsItsCopyBeginsDoesNotInterruptTheOthers(t *testing.T) {
	withJob(t, 1, largeSplits, func(j *testJob) {
		j.startStreaming()
		var dividing, applying atomic.Bool
		j.setIntercept(func(ctx context.Context, call memory.Call) error {
			switch {
			case call.Method == "Source.Divide" && !dividing.Swap(true):
				for j.locked(j.write); !applying.Load() && ctx.Err() == nil; {
					time.Sleep(time.Millisecond)
				}
				return source.ErrChanged
			case call.Method == "Writer.Apply" && dividing.Load() && !applying.Swap(true):
				return await.Sleep(ctx, time.Second)
			}
			return nil
		})
		j.resync(public("orders"))
		j.wantEqual()
	})
}

func TestFailureThatInterruptsARollbackKeepsItsCause(t *testing.T) {
	withJob(t, 1, largeSplits, func(j *testJob) {
		j.startStreaming()
		cause := errors.New("the slot is gone")
		var rollingBack atomic.Bool
		j.setIntercept(func(ctx context.Context, call memory.Call) error {
			if call.Method == "Writer.Rollback" {
				rollingBack.Store(true)
				<-ctx.Done()
			}
			if call.Method == "Log.Audit" && rollingBack.Load() {
				return fault.Stopf(fault.Resync, "%w", cause)
			}
			return ctx.Err()
		})
		j.addColumn(orders)
		if err := j.awaitFailure(); !errors.Is(err, cause) || !fault.NeedsPerson(err) {
			j.t.Errorf("want the job to stop because %v, got: %v", cause, err)
		}
	})
}

func TestTaskThatWasReplacedCannotCommit(t *testing.T) {
	withJob(t, 1, largeSplits, func(j *testJob) {
		j.startStreaming()
		successor, entry, err := j.sink.Claim(j.t.Context(), task.ID{Generation: 1000})
		must(j.t, err)
		defer successor.Close()
		j.locked(j.write)
		if err := j.awaitFailure(); outcome(err) != task.Fenced {
			j.t.Errorf("want the stream to be fenced, got: %v", err)
		}
		if _, ledger := j.sink.Committed(); ledger[task.Stream].Position != entry.Position {
			j.t.Errorf("the checkpoint has moved from %s to %s", entry.Position, ledger[task.Stream].Position)
		}
	})
}

func (j *testJob) repairAll() {
	j.stop()
	j.resyncs = append(j.resyncs, task.Resync{Serial: uint64(len(j.resyncs) + 1), Repair: true})
	j.start()
}

// A resync is the remedy for a table that cannot be repaired, so the task must not come back to that table.
func TestRepairLeavesOutATableThatHasSinceBeenResynced(t *testing.T) {
	withJob(t, 1, largeSplits, func(j *testJob) {
		j.startStreaming()
		j.hold("Source.Snapshot", j.repairAll)
		old := j.inSink(public("orders"))
		j.rewrite(orders)
		release := j.hold("Source.Copy", func() { j.resync(public("orders")) })
		if got := j.inSink(public("orders")); !got.Equal(old) {
			j.t.Errorf("before its copy the sink has\n%v, want\n%v", got, old)
		}
		release()
		j.wantEqual()
	})
}

func TestRepairGivesUpOnlyTheTableThatChanged(t *testing.T) {
	withJob(t, 1, largeSplits, func(j *testJob) {
		j.startStreaming()
		release := j.hold("Source.Snapshot", j.repairAll)
		j.addColumn(orders)
		release()
		j.wantEqual()
		j.stop()
		_, ledger := j.sink.Committed()
		state, err := plan.Read(ledger[task.Stream])
		must(j.t, err)
		// Tables become live in the order of their runs.
		if last := state.Live.Tables[2].Name; last != public("orders") {
			j.t.Errorf("%s was put off too", last)
		}
	})
}
