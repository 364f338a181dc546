package sim_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
)

var (
	seeds  = flag.Uint64("seeds", 2000, "how many seeds to run")
	replay = flag.Uint64("seed", 0, "run this seed alone, and trace it")
)

const (
	storm = 4 * time.Second
	calm  = 30 * time.Second // ample for the longest backoff
)

var jobNames = []string{"orders", "users"}

func TestInvariantsHoldUnderFaults(t *testing.T) {
	if *replay != 0 {
		if _, broken := simulate(*replay, intact, t.Logf); broken != nil {
			t.Fatalf("%+v", *broken)
		}
		return
	}
	outcomes := map[task.Outcome]int{}
	for seed := uint64(1); seed <= *seeds; seed++ {
		w, broken := simulate(seed, intact, nil)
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

func TestEachMissingSafeguardIsFound(t *testing.T) {
	for mutation, invariant := range map[mutation]string{
		noReleaseWait:     "release before reschedule",
		noGenerationCheck: "a stale call is harmless",
		noSinkFence:       "one writer",
	} {
		t.Run(string(mutation), func(t *testing.T) {
			for seed := uint64(1); seed <= 200; seed++ {
				if _, broken := simulate(seed, mutation, nil); broken != nil && broken.invariant == invariant {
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
		simulate(seed, intact, func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) })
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
func simulate(seed uint64, mutation mutation, logf func(string, ...any)) (w *world, broken *violation) {
	w = &world{
		random: rand.New(rand.NewPCG(seed, 0)), mutation: mutation, logf: logf, now: time.Unix(0, 0),
		readers: make([]*reader, 1+seed%3), processes: map[string]*reader{}, databases: map[uuid.UUID]*databases{},
		launched: map[task.Generation]*work{}, outcomes: map[task.Outcome]int{},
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
	for _, name := range jobNames {
		w.coordinator.step(func(s *scheduler.Scheduler) { w.create(s, name) })
	}
	w.stormy = true
	w.disturb()
	w.runUntil(storm, func() bool { return false })
	w.stormy = false
	w.trace("the storm is over")

	w.require(w.runUntil(calm, w.caughtUp), "progress", "the jobs have not caught up after %s of calm", calm)
	w.require(w.runUntil(calm, w.nothingLeft), "nothing outlives its task", "something is left after the jobs were dropped")
	return w, nil
}

func (w *world) create(s *scheduler.Scheduler, name string) {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:], w.random.Uint64())
	w.databases[id] = &databases{world: w, head: 1, sessions: map[task.ID]bool{}}
	s.Create(id, job.Spec{Name: name, Mode: job.Initial, CopyParallelism: 4, SetupTimeout: time.Second})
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
	w.after(w.upTo(300*time.Millisecond), w.disturb)
	name, r, c := jobNames[w.random.IntN(len(jobNames))], w.readers[w.random.IntN(len(w.readers))], w.coordinator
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
	level := 0
	w.command(func(s *scheduler.Scheduler) {
		for _, name := range jobNames {
			status, err := s.Status(name)
			if err != nil {
				w.create(s, name)
				continue
			}
			_ = s.Resume(name) // refused while it is being dropped
			servers := w.databases[status.ID]
			if status.Stream != nil && status.Stream.Progress.Phase == task.Streaming && status.Error == "" &&
				servers.ledger[task.Stream].checkpoint == servers.head && len(servers.sessions) == 1 {
				level++
			}
		}
	})
	return level == len(jobNames)
}

// nothingLeft drops the jobs, and reports whether all trace of them is gone.
func (w *world) nothingLeft() bool {
	w.command(func(s *scheduler.Scheduler) {
		for _, name := range jobNames {
			_ = s.Drop(name) // refused once it is gone
		}
	})
	remembered := slices.ContainsFunc(w.readers, func(r *reader) bool { return !r.dead && len(r.claims.Reports()) > 0 })
	return !remembered && len(w.launched)+len(w.store.Jobs)+len(w.store.Splits)+len(w.store.Tasks) == 0
}
