package sim_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
)

var (
	seeds         = flag.Uint64("seeds", 2000, "how many seeds to run")
	pipelineSeeds = flag.Uint64("pipeline-seeds", 15, "how many seeds to run with the real pipeline")
	replay        = flag.Uint64("seed", 0, "run this seed alone, and trace it")
)

var withStandIn = kind{
	jobs: []string{"orders", "users"}, newDatabases: newNumbers,
	storm: 4 * time.Second, interval: 300 * time.Millisecond, calm: 30 * time.Second,
}

func TestInvariantsHoldUnderFaults(t *testing.T) {
	if *replay != 0 {
		if _, broken := simulate(withStandIn, *replay, intact, t.Logf); broken != nil {
			t.Fatalf("%+v", *broken)
		}
		return
	}
	outcomes := map[task.Outcome]int{}
	for seed := uint64(1); seed <= *seeds; seed++ {
		w, broken := simulate(withStandIn, seed, intact, nil)
		if broken != nil {
			t.Fatalf("%s: %s\nreplay with: go test ./test/sim -run Invariants -seed %d", broken.invariant, broken.detail, seed)
		}
		for outcome, count := range w.outcomes {
			outcomes[outcome] += count
		}
	}
	t.Log(outcomes)
	for _, outcome := range append([]task.Outcome{task.Completed, task.Released, task.Reaped}, mishaps...) {
		if outcomes[outcome] == 0 {
			t.Errorf("no task ended as %s, so the faults miss a path", outcome)
		}
	}
}

func TestPipelineKeepsItsTablesExactUnderFaults(t *testing.T) {
	t.Setenv("BATON_SPLIT_BYTES", "400") // a split is four rows, and a catch-up task replays over four transactions
	defer slog.SetLogLoggerLevel(slog.SetLogLoggerLevel(slog.LevelError))
	if *replay != 0 {
		simulatePipeline(t, *replay)
		return
	}
	seen := map[string]int{}
	for seed := uint64(1); seed <= *pipelineSeeds && !t.Failed(); seed++ {
		for state, count := range simulatePipeline(t, seed) {
			seen[state] += count
		}
	}
	t.Log(seen)
	for _, state := range strings.Fields("copying keying repairing replaying indexing catching-up swapping delegated altering suspended") {
		if seen[state] == 0 && !t.Failed() {
			t.Errorf("no job was %s, so the faults miss a path", state)
		}
	}
}

// simulatePipeline returns the states that the planner has been through. It prints the trace of a
// failure, since a replay need not be exact.
func simulatePipeline(t *testing.T, seed uint64) (seen map[string]int) {
	synctest.Test(t, func(t *testing.T) {
		life, end := context.WithCancel(t.Context())
		b := &bridge{inbox: make(chan func()), life: life}
		defer b.running.Wait()
		defer end()
		var trace strings.Builder
		w, broken := simulate(kind{
			jobs: []string{"shop"}, newDatabases: newTables, bridge: b,
			storm: 30 * time.Second, interval: 2 * time.Second, calm: 2 * time.Minute,
		}, seed, intact, func(format string, args ...any) { fmt.Fprintf(&trace, format+"\n", args...) })
		if seen = w.seen; broken != nil {
			t.Errorf("the trace:\n%sviolated: %s: %s\nreplay with: go test ./test/sim -run Pipeline -seed %d", &trace, broken.invariant, broken.detail, seed)
		}
	})
	return seen
}

func TestEachMissingSafeguardIsFound(t *testing.T) {
	for mutation, invariant := range map[mutation]string{
		noReleaseWait:     "release before reschedule",
		noGenerationCheck: "a stale call is harmless",
		noSinkFence:       "one writer",
	} {
		t.Run(string(mutation), func(t *testing.T) {
			for seed := uint64(1); seed <= 200; seed++ {
				if _, broken := simulate(withStandIn, seed, mutation, nil); broken != nil && broken.invariant == invariant {
					t.Logf("seed %d: %s", seed, broken.detail)
					return
				}
			}
			t.Fatalf("no seed broke %q", invariant)
		})
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	trace := func(seed uint64) (lines []string) {
		simulate(withStandIn, seed, intact, func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) })
		return lines
	}
	for seed := uint64(1); seed <= 20; seed++ {
		if first := trace(seed); len(first) == 0 || !slices.Equal(first, trace(seed)) {
			t.Fatalf("two runs of seed %d differ", seed)
		}
	}
}

// simulate runs a storm of faults and commands. In the calm after it every job must catch up, and
// once the jobs are dropped nothing may be left.
func simulate(kind kind, seed uint64, mutation mutation, logf func(string, ...any)) (w *world, broken *violation) {
	w = &world{
		kind: kind, random: rand.New(rand.NewPCG(seed, 0)), mutation: mutation, logf: logf, now: time.Unix(0, 0),
		readers: make([]*reader, 1+seed%3), processes: map[string]*reader{}, databases: map[uuid.UUID]databases{},
		launched: map[task.Generation]*work{}, outcomes: map[task.Outcome]int{}, seen: map[string]int{},
	}
	if w.bridge != nil {
		w.now = time.Now()
	}
	w.store = &store{world: w, ids: map[task.Generation]task.ID{}, ended: map[task.Generation]task.Outcome{}}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			broken = &cause
		default:
			panic(fmt.Sprintf("seed %d: %v", seed, cause))
		}
	}()
	w.startCoordinator()
	for slot := range w.readers {
		w.startReader(slot)
	}
	for _, name := range w.jobs {
		w.coordinator.step(func(s *scheduler.Scheduler) { w.create(s, name) })
	}
	w.stormy = true
	w.disturb()
	w.runUntil(w.storm, func() bool { return false })
	w.stormy = false
	w.trace("the storm is over")

	caughtUp := w.runUntil(w.calm, w.caughtUp)
	w.require(caughtUp, "progress", "the jobs have not caught up after %s of calm: %v", w.calm, w.behind)
	w.require(w.runUntil(w.calm, w.nothingLeft), "nothing outlives its task", "something is left after the jobs were dropped")
	return w, nil
}

func (w *world) create(s *scheduler.Scheduler, name string) {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:], w.random.Uint64())
	if _, err := s.Status(name); err != nil {
		w.databases[id] = w.newDatabases(w)
		s.Create(id, w.databases[id].spec(name))
	}
}

// command runs an operator's command, unless the coordinator is down or frozen.
func (w *world) command(run func(*scheduler.Scheduler)) {
	if c := w.coordinator; !c.dead && !c.thawAt.After(w.now) {
		c.step(run)
	}
}

// disturb does one thing to the cluster, and plans the next.
func (w *world) disturb() {
	if !w.stormy {
		return
	}
	w.after(w.upTo(w.interval), w.disturb)
	if w.bridge != nil && w.fault(60) {
		w.command(w.disturbTables)
		return
	}
	name, r, c := w.jobs[w.random.IntN(len(w.jobs))], w.readers[w.random.IntN(len(w.readers))], w.coordinator
	recent := w.store.Issued + 1 - min(w.store.Issued, task.Generation(w.random.IntN(6)))
	switch w.random.IntN(24) {
	case 0:
		r.do(r.exit)
	case 1:
		r.do(r.shutDown)
	case 2, 3:
		r.thawAt = w.now.Add(w.upTo(3 * lease))
	case 4:
		c.do(c.crash)
	case 5:
		c.thawAt = w.now.Add(w.upTo(2 * lease))
	case 6:
		w.send(&r.process, func() { r.release(name, recent, func(task.Result) {}) })
	default:
		w.command(func(s *scheduler.Scheduler) { w.operate(s, name, r.identity.Name, recent) })
	}
}

func (w *world) disturbTables(s *scheduler.Scheduler) {
	for _, status := range s.Statuses() {
		_ = s.Resume(status.Spec.Name) // refused while it is being dropped
		w.databases[status.ID].(*tables).disturb(s, status.Spec.Name)
	}
}

// operate ignores refusals, as a careless operator would.
func (w *world) operate(s *scheduler.Scheduler, job, reader string, generation task.Generation) {
	switch w.random.IntN(17) {
	case 0:
		_ = s.Drop(job)
	case 1:
		_, _ = s.Drain(reader)
	case 2:
		_ = s.Pause(job)
	case 3, 4:
		_, _ = s.Release(job, generation)
	case 5, 6:
		_ = s.Reschedule(job, reader)
	case 7, 8, 9:
		_ = s.Reschedule(job, "")
	default:
		w.create(s, job)
		_ = s.Resume(job)
	}
}

// caughtUp does what an operator would after an outage, and reports whether every sink equals its source.
func (w *world) caughtUp() bool {
	for _, r := range w.readers {
		if r.drained && !r.closing {
			r.do(r.shutDown)
		}
	}
	done := 0
	w.command(func(s *scheduler.Scheduler) {
		for _, name := range w.jobs {
			status, err := s.Status(name)
			if err != nil {
				w.create(s, name)
				continue
			}
			_ = s.Resume(name) // refused while it is being dropped
			if !streams(status) {
				w.behind = fmt.Errorf("job %s is not streaming: %s", name, status.Error)
			} else if w.behind = w.databases[status.ID].behind(status); w.behind == nil {
				done++
			}
		}
	})
	return done == len(w.jobs)
}

// nothingLeft drops the jobs, and reports whether all trace of them is gone.
func (w *world) nothingLeft() bool {
	w.command(func(s *scheduler.Scheduler) {
		for _, name := range w.jobs {
			_ = s.Drop(name) // refused once it is gone
		}
	})
	remembered := slices.ContainsFunc(w.readers, func(r *reader) bool { return !r.dead && len(r.claims.Reports()) > 0 })
	return !remembered && len(w.launched)+len(w.store.Jobs)+len(w.store.Splits)+len(w.store.Tasks) == 0
}

// streams reports whether a job's stream is running without trouble.
func streams(status scheduler.Status) bool {
	return status.Stream != nil && status.Stream.Progress.Phase == task.Streaming && status.Error == ""
}
