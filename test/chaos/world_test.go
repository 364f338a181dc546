package chaos

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

const (
	faultsInFirstCopy = 5
	faultsPerRound    = 40
	lease             = time.Second
	electionLease     = 2 * time.Second
)

// A world is one cluster with its databases and jobs, and all that can break there.
type world struct {
	t      *recorder
	seed   uint64
	random *rand.Rand // only the goroutine that runs the rounds draws from it
	report *report

	// A scenario may change the options until the world runs.
	options rig.Options
	cluster *rig.Cluster
	hosts   []*host
	banks   []*bank
	routes  map[string]*route
	// coordinator guards the first of the cluster's.
	coordinator *target

	deck, undealt []fault
	// rare holds the faults that cost seconds of CPU. They take turns, one in every so many rounds.
	rare          []fault
	roundsPerRare int
	// parallel holds the names of the jobs that have written through several sessions.
	parallel sync.Map
	// sessions holds a channel for each teller and auditor, on which it is asked for a burst of work.
	sessions []chan struct{}
	// preparations run before each round but the first.
	preparations []func()
}

func newWorld(name string, seed uint64) *world {
	w := &world{seed: seed, report: newReport(), routes: map[string]*route{}, roundsPerRare: 1, coordinator: &target{name: "coordinator-1"}}
	w.random = rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(name)))))
	w.options = rig.Options{Readers: 2, Lease: lease, ElectionLease: electionLease, SplitBytes: 32 << 10,
		Env: []string{"BATON_SINK_SESSIONS=3"},
		Via: func(name, addr string) string { return w.route(name).add(w.t, addr).Addr }}
	return w
}

func (w *world) run(count int) {
	w.startCluster()
	for _, b := range w.banks {
		b.job.Submit(w.cluster)
	}
	w.round(w.deal(faultsInFirstCopy), nil)
	w.eachBank((*bank).fallBehind)
	for n := 0; w.report.total(injected) < count; n++ {
		for _, prepare := range w.preparations {
			prepare()
		}
		storm := w.deal(min(faultsPerRound, count-w.report.total(injected)))
		if len(w.rare) > 0 && n%w.roundsPerRare == 0 {
			storm[w.random.IntN(len(storm))] = w.timed(w.rare[(int(w.seed)+n/w.roundsPerRare)%len(w.rare)])
		}
		var errands []errand
		for _, b := range w.banks {
			errands = append(errands, b.planRound(storm)...)
		}
		w.round(storm, errands)
	}
	w.eachBank((*bank).close)
	w.requireParallelApply()
	if unharmed := w.report.get(owners, "running") + w.report.get(owners, "released"); count >= faultsPerRound && w.report.total(owners) == unharmed {
		w.t.Fatalf("no fault ended an owner of a stream")
	}
}

func (w *world) startCluster() {
	w.cluster = rig.NewCluster(w.t, w.options)
	for _, node := range w.cluster.Readers {
		reader := loggedReader{node, w}
		on := &target{name: reader.Name}
		w.addProcess("reader", on, reader, 4)
		w.add(2, on, "terminate reader", span(func() {
			reader.Signal(syscall.SIGTERM)
			if reader.ExitCode() > 0 { // one that has only just started dies of the signal itself
				w.t.Fatalf("%s ended with %v after SIGTERM", reader.Name, reader.State())
			}
		}, reader.Restart))
	}
	w.addProcess("coordinator", w.coordinator, w.cluster.Coordinator, 2)
	for _, coordinator := range w.cluster.Coordinators[1:] {
		w.addProcess("coordinator", &target{name: coordinator.Name}, coordinator, 2)
	}
	if w.cluster.Etcd != nil {
		for i, member := range w.cluster.Etcd.Members {
			w.addProcess("etcd member", &target{name: fmt.Sprint("etcd-", i+1)}, member, 1)
		}
	}
}

// round lets a storm of faults come and go, and then requires that every job recovers.
func (w *world) round(storm []fault, errands []errand) {
	began := time.Now()
	var running sync.WaitGroup
	tasksBefore, aimed := w.copyTasks(), len(errands) == 0 // the first round has the first copy
	for _, e := range errands {
		delay := between(w.random, 0, time.Duration(len(storm))*longestPause/3)
		if e.startsTasks {
			delay, aimed = 0, true
		}
		running.Go(func() {
			time.Sleep(delay)
			e.run()
		})
	}
	if aimed {
		w.aimAtCopy(storm, tasksBefore)
	}
	for _, f := range storm {
		time.Sleep(f.after)
		running.Go(func() { w.inject(f) })
	}
	w.join(&running)
	calm := time.Now()
	for _, node := range slices.Concat(w.cluster.Readers, w.cluster.Coordinators) {
		if !node.Running() {
			w.t.Fatalf("%s ended by itself: %v", node.Name, node.State())
		}
	}
	for _, e := range errands {
		if e.finish != nil {
			e.finish()
		}
	}
	w.eachBank((*bank).requireRecovery)
	w.t.Logf("the storm took %v, and the recovery %v", calm.Sub(began).Round(time.Millisecond), time.Since(calm).Round(time.Millisecond))
}

// copyTasks counts the tasks other than streams that the coordinators' logs show. No fault may be under way.
func (w *world) copyTasks() (count int) {
	for _, coordinator := range w.cluster.Coordinators {
		for line := range strings.Lines(coordinator.Output()) {
			if strings.Contains(line, "task assigned") && !strings.Contains(line, "unit=stream") {
				count++
			}
		}
	}
	return count
}

// aimAtCopy waits for a task of a copy or a repair, and has the storm begin with faults in the rows' way. These tasks
// are so short that they would otherwise run in the calm after it.
func (w *world) aimAtCopy(storm []fault, tasksBefore int) {
	const atOnce = 2
	front := 0
	for i, f := range storm {
		if front < atOnce && inTheWay.MatchString(f.kind) {
			storm[front], storm[i] = f, storm[front]
			storm[front].after = 0
			front++
		}
	}
	if w.random.IntN(3) == 0 { // for the stages after the splits
		storm[0].after = between(w.random, 0, 2*longestPause)
	}
	for deadline := time.Now().Add(3 * time.Second); w.copyTasks() == tasksBefore && time.Now().Before(deadline); {
		time.Sleep(15 * time.Millisecond)
	}
}

var inTheWay = regexp.MustCompile(`^(kill|terminate) reader|^cut reader to [^c]|^(crash|restart|end a session|failover|switchover)`)

// inject lets faults overlap, except those of one target.
func (w *world) inject(f fault) {
	f.target.Lock()
	defer f.target.Unlock()
	if w.t.Failed() {
		return
	}
	w.rush()
	time.Sleep(f.intoRush)
	w.t.Logf("%s: %s for %v", f.target.name, f.kind, f.lasts)
	if f.do(f.lasts) {
		w.report.count(injected, f.kind, 1)
	} else {
		w.report.count(missed, f.kind, 1)
	}
}

// rush has the application work in a short burst. It is nearly idle otherwise, so that CPU goes where faults meet transactions.
func (w *world) rush() {
	for _, session := range w.sessions {
		select {
		case session <- struct{}{}:
		default:
		}
	}
}

func (w *world) eachBank(do func(*bank)) {
	var running sync.WaitGroup
	for _, b := range w.banks {
		running.Go(func() { do(b) })
	}
	w.join(&running)
}

// join ends the caller too, if a goroutine has failed.
func (w *world) join(running *sync.WaitGroup) {
	running.Wait()
	if w.t.Failed() {
		runtime.Goexit()
	}
}

// describeFailure logs what the rig does not, while the processes are still there to be asked.
func (w *world) describeFailure() {
	if !w.t.Failed() {
		return
	}
	for _, h := range w.hosts {
		log := h.current().Log()
		w.t.Logf("log of %s:\n%s", h.name, log[max(0, len(log)-100_000):])
	}
	if w.cluster == nil {
		return
	}
	for _, b := range w.banks {
		w.t.Logf("%v\n%v", b.job.Try("status", b.job.Name), b.job.Try("tasks", b.job.Name))
	}
	for _, h := range w.hosts {
		sessions := "SHOW PROCESSLIST"
		if h.engine == servers.PostgreSQL {
			sessions = "SELECT pid, application_name, state, wait_event, pg_blocking_pids(pid), left(query, 200) FROM pg_stat_activity WHERE datname <> ''"
		}
		w.t.Logf("sessions of %s:\n%s", h.name, rig.Format(h.current().Exec(w.t, sessions)))
	}
}
