package histories

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
	count     = flag.Uint64("histories", 0, "how many histories to run for each pair of engines; by default a few dozen")
	shrinking = flag.Bool("shrink", true, "shrink the first failing history of each job")
)

func TestMain(m *testing.M) {
	flag.StringVar(&onlyThemes, "themes", "", "draw only from these groups of changes, such as partitions,keys")
	flag.BoolVar(&refusals, "refusals", false, "have TestEveryChangeIsMade log the steps that were refused")
	// A job often waits for a timer, so more of them fit side by side than there are cores. The flag still overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	rig.Patience = 3 * time.Minute
	os.Exit(servers.Main(m))
}

func TestHistories(t *testing.T) {
	for _, run := range []struct {
		pair
		sizes []uint64
		count uint64
	}{
		{pair{"postgresql", "postgresql"}, largeBatches, 36},
		{pair{"mysql", "mysql"}, smallBatches, 7},
		{pair{"mariadb", "postgresql"}, largeBatches, 13},
	} {
		t.Run(run.source+"-to-"+run.sink, func(t *testing.T) {
			if *count > 0 {
				run.count = *count
			}
			for _, b := range batches(run.sizes, *firstSeed, run.count) {
				t.Run(fmt.Sprintf("seeds-%d-to-%d", b.histories[0].seed, b.histories[len(b.histories)-1].seed), func(t *testing.T) {
					t.Parallel()
					runBatch(t, run.pair, b)
				})
			}
		})
	}
}

func runBatch(t *testing.T, engines pair, b batch) {
	tr := runTrial(t.Context(), engines, b.plan, b.histories)
	failures := tr.differences()
	if tr.stop != "" {
		t.Errorf("the job did not get to the end:\n%s", tr.stop)
		if *shrinking {
			if culprit := tr.blame(t.Context()); culprit != nil {
				failures = append(failures, *culprit)
			}
		}
	}
	for i, f := range failures {
		if *shrinking && i == 0 {
			f = shrink(f, func(candidates []history) []failure {
				return stillFail(t.Context(), engines, b.plan, f, candidates)
			})
		}
		t.Errorf("-seed %d -histories 1\n%v", f.history.seed, f)
	}
}

// TestEveryChangeIsMade needs no job. Since a refused step is forgotten, a change with a mistake in its SQL would
// otherwise go unnoticed.
func TestEveryChangeIsMade(t *testing.T) {
	for engine, themes := range map[string][]theme{"postgresql": postgresThemes, "mariadb": mysqlThemes} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			missing := map[string]bool{}
			for _, theme := range themes {
				for _, c := range theme.changes {
					missing[c.name] = true
				}
			}
			for seed := uint64(0); len(missing) > 0 && seed < 1000 && !t.Failed(); {
				p := newPlan(seed/20, 1)
				t.Run(fmt.Sprint("from-seed-", seed), func(t *testing.T) {
					source := rig.Source(t, engine)
					dialectOf(engine).prepare(t, source, p)
					conn := connect(t, source, dialectOf(engine))
					for range 20 {
						a := newAuthor(newSession(t, conn, dialectOf(engine), p), history{seed: seed})
						seed++
						for round := range 4 {
							a.compose(round)
						}
						for name := range a.made {
							delete(missing, name)
						}
					}
				})
			}
			if len(missing) > 0 {
				t.Fatalf("no history made these changes: %v", missing)
			}
		})
	}
}
