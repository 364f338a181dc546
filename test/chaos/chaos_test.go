// Package chaos runs seeded, overlapping faults against real processes under load. `make chaos` is the long run.
package chaos

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

var (
	firstSeed = flag.Uint64("seed", 1, "fixes the faults, their timing and the writers' statements")
	faults    = flag.Int("faults", 0, "how many faults to inject over all worlds; by default a few in each world that starts quickly")
)

const (
	// faultsPerSeed bounds the life of a world, and so what its failure costs and how long it takes to run again.
	faultsPerSeed = 2500
	// fewestFaults gives a world one storm during its first copy, and one after it.
	fewestFaults = 10
)

// noDisks is why this machine cannot make a disk to fill, or nil.
var noDisks error

func TestMain(m *testing.M) {
	noDisks = servers.AllowDisks()
	// A world mostly waits, so more of them fit side by side than there are cores. The flag still overrides this.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	servers.OwnSessions = true
	rig.Patience = 2 * time.Minute
	os.Exit(m.Run())
}

func long() bool { return *faults > 0 }

func TestFaults(t *testing.T) {
	if long() && noDisks != nil {
		t.Errorf("no disk can be filled: %v. Run this on Linux, as root or with user namespaces allowed", noDisks)
	}
	rig.Binary(t, "baton")
	if noDisks == nil {
		// In memory, a sync costs nothing and waits for no other program's writes. No fault here ends a machine.
		before := os.TempDir()
		rig.Must(t, os.Setenv("TMPDIR", servers.NewDisk(t).Dir))
		t.Cleanup(func() { _ = os.Setenv("TMPDIR", before) }) // t.Setenv forbids parallel tests
	}
	totals, began := newReport(), time.Now()
	t.Cleanup(func() {
		t.Logf("after %v:\n%v", time.Since(began).Round(time.Second), totals)
		for _, kind := range totals.neverHit() {
			t.Errorf("%q was dealt again and again, and never hit anything", kind)
		}
	})
	seeds := max(1, (*faults+faultsPerSeed-1)/faultsPerSeed)
	for n := range seeds {
		seed, count := *firstSeed+uint64(n), min(faultsPerSeed, *faults-n*faultsPerSeed)
		for _, s := range scenarios {
			if s.slow && !long() {
				continue
			}
			t.Run(fmt.Sprintf("%s-%d", s.name, seed), func(t *testing.T) {
				t.Parallel()
				totals.add(runWorld(t, s, seed, max(fewestFaults, (count*s.percent+99)/100)))
			})
		}
	}
}

// runWorld has the world log to a file. If it fails, the output of all its processes is added.
func runWorld(t *testing.T, s scenario, seed uint64, count int) *report {
	path := filepath.Join(servers.Root(t), "bin", "chaos", fmt.Sprintf("%s-%d.log", s.name, seed))
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	log, err := os.Create(path)
	rig.Must(t, err)
	defer log.Close()

	w := newWorld(s.name, seed)
	passed := servers.Try(t.Context(), log, func(inner rig.T) {
		w.t = &recorder{T: inner}
		defer w.describeFailure()
		s.build(w)
		w.run(count)
	})
	if passed {
		w.report.count(worlds, "passed", 1)
	} else {
		w.report.count(worlds, "FAILED", 1)
		t.Errorf("%.3000s\nThe faults and the logs are in %s", w.t.failure, path)
	}
	t.Logf("%d faults", w.report.total(injected))
	return w.report
}

// recorder dates what a world logs, and remembers its first failure.
type recorder struct {
	rig.T
	once    sync.Once
	failure string
}

func clock() string { return time.Now().Format("15:04:05.000") }

func (r *recorder) Logf(format string, args ...any) {
	r.T.Logf("%s %s", clock(), fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	message := clock() + " FAILURE: " + fmt.Sprintf(format, args...)
	r.once.Do(func() { r.failure = message })
	r.T.Fatalf("%s", message)
}

// A section is a heading of the report.
type section string

const (
	injected   section = "faults"
	missed     section = "faults that found nothing to hit, and do not count"
	operations section = "operations among the faults"
	owners     section = "owners of streams"
	copiers    section = "tasks of copies and repairs"
	checks     section = "checks and observations"
	worlds     section = "worlds"
)

// report counts by section and name.
type report struct {
	mu     sync.Mutex
	counts map[section]map[string]int
}

func newReport() *report { return &report{counts: map[section]map[string]int{}} }

func (r *report) count(s section, name string, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts[s] == nil {
		r.counts[s] = map[string]int{}
	}
	r.counts[s][name] += n
}

func (r *report) get(s section, name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[s][name]
}

func (r *report) total(s section) (sum int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.counts[s] {
		sum += n
	}
	return sum
}

// add takes in the report of a world that has ended.
func (r *report) add(other *report) {
	for s, counts := range other.counts {
		for name, n := range counts {
			r.count(s, name, n)
		}
	}
}

func (r *report) neverHit() (kinds []string) {
	for kind, n := range r.counts[missed] {
		if n >= 8 && r.get(injected, kind) == 0 {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func (r *report) String() string {
	var text strings.Builder
	for _, s := range []section{injected, missed, operations, owners, copiers, checks, worlds} {
		fmt.Fprintf(&text, "%s:\n", s)
		for _, name := range slices.Sorted(maps.Keys(r.counts[s])) {
			fmt.Fprintf(&text, "%9d %s\n", r.counts[s][name], name)
		}
	}
	fmt.Fprintf(&text, "%d faults in all, in %d worlds, of which %d failed", r.total(injected), r.total(worlds), r.get(worlds, "FAILED"))
	return text.String()
}
