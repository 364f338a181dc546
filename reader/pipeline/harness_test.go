package pipeline

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink/adapter"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader/plan"
	"github.com/baton-cdc/baton/test/memory"
)

// The OIDs of a testJob's tables. The first two have a key and an index, and events has neither.
const accounts, orders, events = 0, 1, 2

// testJob runs a job between an in-memory source and sink, inside a synctest bubble. It stands in for
// the coordinator and the reader, writes to the source between the tasks' calls, and checks every commit.
type testJob struct {
	t       *testing.T
	seed    uint64
	spec    job.Spec
	source  *memory.Source
	sink    *memory.Sink
	checker *memory.Checker
	resyncs []task.Resync
	stop    func() // returns when no task runs
	// unchecked saves the time of the checks, in a stretch that another test has been through.
	unchecked atomic.Bool

	mu         sync.Mutex
	random     *rand.Rand
	writing    bool
	intercept  memory.Hook
	generation task.Generation
	kills      map[task.Generation]context.CancelFunc
	stream     *Pipeline
	calls      map[string]uint64 // how often each has been made
	stages     []plan.Stage      // of the copies so far, as they were stored
	delegated  bool
	failure    error // what has stopped the job
}

// joined follows the last stage of a copy in testJob.stages.
const joined plan.Stage = "joined"

// smallSplits makes a split four rows, and has a catch-up task replay over four transactions if other tables are live.
const smallSplits, largeSplits = "400", "1000000"

// withJob runs a test on a job that has not started, whose source is being written to.
func withJob(t *testing.T, seed uint64, splitBytes string, test func(*testJob)) {
	t.Setenv("BATON_SPLIT_BYTES", splitBytes)
	defer slog.SetLogLoggerLevel(slog.SetLogLoggerLevel(slog.LevelError))
	synctest.Test(t, func(t *testing.T) { test(newTestJob(t, seed)) })
}

func shopSpec(t *testing.T) job.Spec {
	spec, err := job.FromProto(&batonv1.JobSpec{Name: "shop", From: "postgres://127.0.0.1/shop", To: "postgres://127.0.0.1/replica"})
	must(t, err)
	return spec
}

func newTestJob(t *testing.T, seed uint64) *testJob {
	j := &testJob{
		t: t, seed: seed, spec: shopSpec(t), stop: func() {}, random: rand.New(rand.NewPCG(seed, 0)), writing: true,
		kills: map[task.Generation]context.CancelFunc{}, calls: map[string]uint64{},
	}
	j.source, j.sink = memory.NewSource(j.hook), memory.NewSink(j.hook)
	j.checker = &memory.Checker{Source: j.source, Sink: j.sink}
	j.source.CreateFilled("accounts", true)
	j.source.CreateFilled("orders", true)
	j.source.CreateFilled("events", false)
	t.Cleanup(func() { j.stop() })
	return j
}

func public(name string) change.Name { return memory.Public(name) }

// locked is for whatever touches the fields below the mutex, or the source's tables.
func (j *testJob) locked(do func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	do()
}

func (j *testJob) setIntercept(hook memory.Hook) { j.locked(func() { j.intercept = hook }) }

// start runs one generation of the stream after another, until the job is stopped or fails.
func (j *testJob) start() {
	ctx, cancel := context.WithCancel(j.t.Context())
	var running sync.WaitGroup
	j.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() { j.runUnit(ctx, task.Stream) })
}

func (j *testJob) resync(table change.Name) {
	j.stop()
	j.resyncs = append(j.resyncs, task.Resync{Serial: uint64(len(j.resyncs) + 1), Table: table})
	j.start()
}

func (j *testJob) runUnit(ctx context.Context, unit task.Unit) {
	ends := engine.Open(&j.spec, nil)
	if ends.Feed == nil {
		ends.Sink, ends.Store, ends.ReadSink = j.sink, adapter.NewStore(j.sink, &j.spec), j.sink.Read
	}
	ends.Source = transform.Wrap(j.source, &j.spec, ends.Sink.Needs())
	ends.Schema = nil // it would connect to the job's URLs
	var known offsets.Position
	for ctx.Err() == nil && j.failed() == nil {
		running, kill := context.WithCancel(ctx)
		var p *Pipeline
		j.locked(func() {
			j.generation++
			j.kills[j.generation] = kill
			p = New(Task{ID: task.ID{Unit: unit, Generation: j.generation}, Spec: j.spec, Known: known, Resyncs: j.resyncs}, ends, j)
			if unit == task.Stream {
				j.stream = p
			}
		})
		result := p.Run(running)
		kill()
		known = result.Progress.Position
		switch {
		case result.Outcome == task.Completed:
			return
		case result.Outcome != task.Released && !errors.Is(result.Err, errLinkLost):
			j.fail(fmt.Errorf("unit %d ended as %s: %w", unit, result.Outcome, result.Err))
		}
	}
}

func (j *testJob) fail(err error) {
	j.locked(func() {
		if j.failure == nil {
			j.failure = err
		}
	})
}

func (j *testJob) failed() (err error) {
	j.locked(func() { err = j.failure })
	return err
}

func (*testJob) AwaitLease(ctx context.Context) error { return ctx.Err() }
func (*testJob) RunningSplits() int                   { return 1 }

func (j *testJob) RunSplits(ctx context.Context, order task.CopyOrder) error {
	var running sync.WaitGroup
	for _, split := range order.Pending {
		running.Go(func() { j.runUnit(ctx, split.Unit) })
	}
	running.Wait()
	if j.failed() != nil {
		<-ctx.Done()
	}
	return ctx.Err()
}

// hook delays each call by a time that the seed fixes, so that the seed also decides how tasks interleave.
func (j *testJob) hook(ctx context.Context, call memory.Call) error {
	if err := j.check(call); err != nil {
		j.fail(fmt.Errorf("at %s: %w", describeCall(call), err))
	}
	if call.Method != "Log.Confirm" { // which must not block
		if err := await.Sleep(ctx, j.delay(call)); err != nil {
			return err
		}
	}
	var intercept memory.Hook
	j.locked(func() {
		intercept = j.intercept
		for range j.writesAt(call) {
			j.write()
		}
	})
	if intercept == nil {
		return nil
	}
	return intercept(ctx, call)
}

// check holds a call to what must be true at every moment of a job, and records the stage of its copy.
func (j *testJob) check(call memory.Call) error {
	if j.unchecked.Load() {
		return nil
	}
	state, err := j.checker.Check(call)
	if err != nil || state == nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if run := state.Run; run != nil {
		j.stages, j.delegated = append(j.stages, run.Stage), j.delegated || run.Step == plan.Delegated
	} else if len(j.stages) > 0 {
		j.stages = append(j.stages, joined)
	}
	j.stages = slices.Compact(j.stages)
	return nil
}

// writesAt returns how many transactions the source commits at this moment.
func (j *testJob) writesAt(call memory.Call) int {
	switch {
	case !j.writing:
		return 0
	case call.Method == "Source.Copy":
		return 3 // so every snapshot has changes on both sides, and enough of them for a catch-up task
	case call.After, call.Method == "Writer.Commit", call.Method == "Log.Confirm":
		return 0 // or each write would lead to another
	case j.random.IntN(3) == 0:
		return 1
	default:
		return 0
	}
}

func describeCall(call memory.Call) string {
	moment := "the start"
	if call.After {
		moment = "the end"
	}
	return fmt.Sprintf("%s of %s in unit %d", moment, call.Method, call.Task.Unit)
}

func (j *testJob) delay(call memory.Call) time.Duration {
	name := describeCall(call)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.calls[name]++
	random := rand.NewPCG(j.seed, j.calls[name]<<32|uint64(crc32.ChecksumIEEE([]byte(name))))
	return time.Duration(1 + random.Uint64()%uint64(time.Millisecond))
}

func (j *testJob) write() { j.source.WriteRandom(j.random) }

// patience is in the bubble's time, and longer than the tasks' timeouts.
const patience = 3 * time.Minute

// await returns when a condition holds, and ends the test if the job fails first.
func (j *testJob) await(what string, holds func() bool) {
	j.t.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		done := holds()
		if err := j.failed(); err != nil {
			j.t.Fatalf("waiting until %s: %v", what, err)
		}
		if done {
			return
		}
		if time.Since(began) > patience {
			j.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (j *testJob) currentStream() (p *Pipeline) {
	j.locked(func() { p = j.stream })
	return p
}

// sync does what `baton wait` does, and gives up after a while.
func (j *testJob) sync() bool {
	ctx, cancel := context.WithTimeout(j.t.Context(), 10*time.Second)
	defer cancel()
	stream := j.currentStream()
	if stream == nil {
		return false
	}
	_, err := stream.Sync(ctx)
	return err == nil
}

// startStreaming starts the job, and returns when its first copy is over and forgotten.
func (j *testJob) startStreaming() {
	j.t.Helper()
	j.start()
	j.await("the first copy is over", j.sync)
	j.locked(func() { j.stages, j.delegated = nil, false })
}

// continueFrom makes the job go on from where another was stopped.
func (j *testJob) continueFrom(stopped *testJob) {
	j.source, j.sink, j.generation = stopped.source.Clone(j.hook), stopped.sink.Clone(j.hook), stopped.generation
	j.checker = &memory.Checker{Source: j.source, Sink: j.sink}
}

// awaitStreaming writes to the source, and returns when that has reached a table in the sink.
func (j *testJob) awaitStreaming(oid int) {
	j.t.Helper()
	j.locked(j.write)
	j.await("a table equals the source", func() bool {
		want := j.source.Tables()[oid]
		return j.inSink(want.Name).Equal(want)
	})
}

func (j *testJob) inSink(name change.Name) memory.Table {
	tables, _ := j.sink.Committed()
	return tables[name].Table
}

// wantEqual lets the job catch up, ends the writes, and requires the sink to have the source's tables and no others.
func (j *testJob) wantEqual() {
	j.t.Helper()
	j.await("the job has caught up under writes", j.sync)
	j.locked(func() {
		j.write()
		j.writing = false
	})
	j.await("the job has caught up", j.sync)
	tables, ledger := j.sink.Committed()
	for _, want := range j.source.Tables() {
		got := tables[want.Name]
		if !got.Equal(want) {
			j.t.Errorf("the sink has\n%v, and the source\n%v", got.Table, want)
		}
		if !got.Keyed || len(want.Indexes) > 0 && !got.Indexed {
			j.t.Errorf("%s lacks its key or index in the sink", want.Name)
		}
		delete(tables, want.Name)
	}
	if len(tables) > 0 || len(ledger) > 1 {
		j.t.Errorf("%d splits are left in the sink, and the tables %v", len(ledger)-1, tables)
	}
}

func (j *testJob) wantStages(want ...plan.Stage) {
	j.t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.Equal(j.stages, want) {
		j.t.Errorf("the copies went through %v, want %v", j.stages, want)
	}
}

// awaitFailure returns what has stopped the job.
func (j *testJob) awaitFailure() error {
	j.t.Helper()
	for began := time.Now(); j.failed() == nil; time.Sleep(time.Second) {
		if time.Since(began) > patience {
			j.t.Fatal("the job has not failed")
		}
	}
	return j.failed()
}
