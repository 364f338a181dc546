// Package chaos runs seeded, overlapping faults against real processes under load. `make chaos` is the long run.
package chaos

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

var (
	seed   = flag.Uint64("seed", 1, "fixes the faults, their timing and the writers' statements")
	faults = flag.Int("faults", 40, "how many faults to inject")
)

const (
	faultsPerRound = 20
	lease          = time.Second
	electionLease  = 2 * time.Second
)

func TestFaults(t *testing.T) {
	w := newWorld(t)
	random := rand.New(rand.NewPCG(*seed, 0))
	plan, injected, began := w.plan(random, *faults), tally{}, time.Now()
	for _, b := range w.banks {
		b.job.Submit(w.cluster) // the first round hits the first copy
	}
	for round := range slices.Chunk(plan, faultsPerRound) {
		w.storm(t, round, w.errands(random))
		for _, f := range round {
			injected[f.kind]++
		}
		calm := time.Now()
		w.requireAlive(t)
		for _, b := range w.banks {
			b.requireProgress(t)
		}
		t.Logf("%v: %d faults; caught up in %v", time.Since(began).Round(time.Second), injected.total(), time.Since(calm).Round(time.Millisecond))
	}

	t.Logf("seed %d, %d faults:%v", *seed, injected.total(), injected)
	for _, b := range w.banks {
		b.close(t)
		b.report(t)
		b.requireVerified(t)
		b.requireTamperingShows(t)
		b.job.Do("pause") // before a drop, which could hide what old tasks left
		b.job.AwaitNoSessions()
		b.job.Drop()
	}
}

// world is everything that can break.
type world struct {
	cluster *rig.Cluster
	banks   []*bank
	deck    []fault
}

func newWorld(t *testing.T) *world {
	w := &world{}
	routes := map[string][]*servers.Link{}
	via := func(route, addr string) string {
		link := servers.NewLink(t, addr)
		routes[route] = append(routes[route], link)
		return link.Addr
	}
	for _, engine := range []servers.Engine{servers.PostgreSQL, servers.MySQL} {
		job := rig.NewJob(t, w.database(t, engine, "source"), w.database(t, engine, "sink"))
		job.SourceAddr = via(fmt.Sprintf("readers to %s source", engine), job.SourceAddr)
		job.SinkAddr = via(fmt.Sprintf("readers to %s sink", engine), job.SinkAddr)
		job.Options = "task_timeout: 3s\nsetup_timeout: 3s"
		w.banks = append(w.banks, openBank(t, engine, job))
	}
	w.cluster = rig.NewCluster(t, rig.Options{
		Coordinators: 2, Readers: 3, Lease: lease, ElectionLease: electionLease, SplitBytes: 32 << 10, Via: via,
	})
	for _, route := range slices.Sorted(maps.Keys(routes)) {
		w.addRoute(route, routes[route])
	}
	for _, reader := range w.cluster.Readers {
		w.addProcess("reader", reader.Name, reader, 3)
	}
	for _, coordinator := range w.cluster.Coordinators {
		w.addProcess("coordinator", coordinator.Name, coordinator, 2)
	}
	for i, member := range w.cluster.Etcd.Members {
		w.addProcess("etcd member", fmt.Sprint("etcd-", i+1), member, 1)
	}
	return w
}

func (w *world) database(t *testing.T, engine servers.Engine, side string) rig.Database {
	server := servers.New(t, servers.Config{Engine: engine, Durable: true})
	w.addServer(t, side, server)
	if engine == servers.PostgreSQL {
		return rig.NewPostgres(t, server)
	}
	return rig.NewMySQL(t, server)
}

// errands are an operator's commands, so that faults also hit handoffs and copies. The faults may make them fail.
func (w *world) errands(random *rand.Rand) (errands []func()) {
	for _, b := range w.banks {
		name := b.job.Name
		commands := [][]string{
			{"reschedule", name}, {"reschedule", name}, {"resync", name}, {"resync", name, "accounts"}, {"resync", name, "journal"},
		}
		command, delay := commands[random.IntN(len(commands))], between(random, 0, 2*time.Second)
		errands = append(errands, func() {
			time.Sleep(delay)
			b.job.Try(command...)
		})
	}
	return errands
}

// storm returns when every fault has come and gone. Faults overlap, except those of one target.
func (w *world) storm(t *testing.T, round []fault, errands []func()) {
	var running sync.WaitGroup
	for _, errand := range errands {
		running.Go(errand)
	}
	for _, f := range round {
		time.Sleep(f.after)
		running.Go(func() {
			f.target.Lock()
			defer f.target.Unlock()
			t.Logf("%s %s: %s for %v", time.Now().Format("15:04:05.000"), f.target.name, f.kind, f.lasts)
			f.begin()
			time.Sleep(f.lasts)
			f.end()
		})
	}
	running.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

func (w *world) requireAlive(t *testing.T) {
	for _, node := range slices.Concat(w.cluster.Readers, w.cluster.Coordinators) {
		select {
		case <-node.Done():
			t.Fatalf("%s ended by itself: %v", node.Name, node.State())
		default:
		}
	}
}

// tally counts by name.
type tally map[string]int

func (t tally) total() (sum int) {
	for _, n := range t {
		sum += n
	}
	return sum
}

func (t tally) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&text, "\n%6d %s", t[name], name)
	}
	return text.String()
}
