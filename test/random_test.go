package test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
)

var (
	seed  = flag.Uint64("seed", 1, "seed of the random workload and of the moments at which Baton is killed")
	kills = flag.Int("kills", 4, "how often the random test kills Baton during the copy, and again after it")
)

// workload is random traffic for one source engine.
type workload struct {
	// setup makes the tables, with rows enough for dozens of 64 KiB splits.
	setup string
	// Each writer has a session of its own, and returns one transaction at a time. None may fail.
	writers []func(*rand.Rand) string
}

// workloadKey sends half of the writes to a few keys that lie far apart, so that changes meet in a batch and cross splits.
func workloadKey(r *rand.Rand) int {
	if r.IntN(2) == 0 {
		return 5 + 100*r.IntN(20)
	}
	return r.IntN(2100)
}

// randomTransaction has a few statements, of which some are rolled back to a savepoint.
func randomTransaction(r *rand.Rand, next func(*rand.Rand) string) string {
	statements := []string{"BEGIN"}
	for range 1 + r.IntN(6) {
		statement := next(r)
		if r.IntN(15) == 0 {
			statement = "SAVEPOINT s; " + statement + "; ROLLBACK TO s"
		}
		statements = append(statements, statement)
	}
	return strings.Join(append(statements, "COMMIT"), "; ")
}

// pair is a source engine, a sink engine and a workload that the one can send and the other hold.
type pair struct {
	source, sink string
	workload     workload
}

// pairs go through the random test and the handoff tests. Each engine's file adds its own.
var pairs []pair

// chosenPairs has each source and each sink once, unless the run is a full one.
func chosenPairs() []pair {
	if *interop {
		return clickHousePairs
	}
	return slices.DeleteFunc(slices.Clone(pairs), func(p pair) bool {
		return !*full && p.source != p.sink && (p.source != "postgresql" || p.sink != "doris")
	})
}

// forEachPair runs test with a job whose source is set up but not yet written to.
func forEachPair(t *testing.T, test func(t *testing.T, job *rig.Job, w workload)) {
	t.Parallel()
	for _, p := range chosenPairs() {
		t.Run(p.source+"-to-"+p.sink, func(t *testing.T) {
			t.Parallel()
			job := rig.NewJob(t, rig.Source(t, p.source), rig.Sink(t, p.sink))
			job.Source.Exec(t, p.workload.setup)
			job.Grant()
			test(t, job, p.workload)
		})
	}
}

func (w workload) start(t *testing.T, source rig.Database) *rig.Load {
	var writers []func() string
	for i, writer := range w.writers {
		random := rand.New(rand.NewPCG(*seed, uint64(i)))
		writers = append(writers, func() string { return writer(random) })
	}
	return rig.StartLoad(t, source, 10*time.Millisecond, writers...)
}

func TestRandomWorkloadUnderKills(t *testing.T) {
	forEachPair(t, func(t *testing.T, job *rig.Job, w workload) {
		t.Logf("-seed=%d", *seed)
		random := rand.New(rand.NewPCG(*seed, 0))
		load := w.start(t, job.Source)
		run := job.Run(rig.Options{SplitBytes: 64 << 10})
		killSoon := func() {
			rig.Sleep(t, time.Duration(random.IntN(250))*time.Millisecond)
			run.Restart()
		}

		job.AwaitStatus("the job", func(rig.Status) bool { return true })
		killSoon() // while it prepares
		duringCopy := 0
		for range *kills {
			status := job.AwaitStatus("work", func(s rig.Status) bool {
				return s.State == "copying" || s.State == "catching_up" || s.State == "streaming"
			})
			if status.State != "streaming" {
				duringCopy++
			}
			killSoon()
		}
		if duringCopy == 0 {
			t.Error("the copy was over before the first kill: the workload needs more rows")
		}

		// Later changes could overwrite a row that the copy got wrong, so compare now too.
		load.Stop()
		job.AwaitState("streaming")
		job.RequireEqual()

		load = w.start(t, job.Source)
		for range *kills {
			load.Advance(20)
			job.AwaitState("streaming")
			killSoon()
		}
		load.Stop()
		job.AwaitState("streaming")
		job.RequireEqual()
		run.Terminate()
		job.AwaitNoSessions()
	})
}
