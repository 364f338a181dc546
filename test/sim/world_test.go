// Package sim_test runs the real scheduler and the real claim logic on a simulated network, clock,
// store, source and sink. In one kind of world a stand-in takes the pipeline's place. One seed then decides
// everything, so a failure replays exactly. In the other the real planner and pipeline run too. The seed
// does not decide the order of their goroutines within one instant, so a replay may have to be repeated.
package sim_test

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

const (
	lease       = 600 * time.Millisecond
	callTimeout = 400 * time.Millisecond
)

// mutation takes one safeguard out, to show that the checks can fail.
type mutation string

const (
	intact            mutation = ""
	noReleaseWait     mutation = "no release wait"
	noGenerationCheck mutation = "no generation check"
	noSinkFence       mutation = "no sink fence"
)

// violation ends a run.
type violation struct{ invariant, detail string }

// databases is one job's source and sink, with the way in which tasks work on them.
type databases interface {
	spec(name string) job.Spec
	launch(*work)
	evict(task.ID)
	drop()
	// holds reports whether the coordinator may have been told that the sink has a position.
	holds(offsets.Position) bool
	// behind says how the job has not caught up, or is nil.
	behind(scheduler.Status) error
}

// kind is what differs between the two kinds of world.
type kind struct {
	jobs         []string
	newDatabases func(*world) databases
	// The storm has a disturbance at least once in each interval. The calm is ample for the longest backoff.
	storm, interval, calm time.Duration
	bridge                *bridge // nil for the stand-in
}

type world struct {
	kind
	random   *rand.Rand
	mutation mutation
	logf     func(format string, args ...any)
	now      time.Time
	agenda   agenda
	steps    int
	behind   error // why a job had not caught up when last asked
	stormy   bool  // faults are being injected

	store       *store
	coordinator *coordinator
	readers     []*reader // the latest process under each name
	processes   map[string]*reader
	databases   map[uuid.UUID]databases
	launched    map[task.Generation]*work // until they end, or their process dies
	outcomes    map[task.Outcome]int
	seen        map[string]int // the stages and steps of the real planner
}

func (w *world) require(holds bool, invariant, format string, args ...any) {
	if !holds {
		panic(violation{invariant, fmt.Sprintf(format, args...)})
	}
}

func (w *world) trace(format string, args ...any) {
	if w.logf != nil {
		w.logf("%s "+format, append([]any{w.now.Format("05.000")}, args...)...)
	}
}

// fault is true that many times in a hundred, during the storm.
func (w *world) fault(percent int) bool { return w.stormy && w.random.IntN(100) < percent }

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit)))
}

func (w *world) after(delay time.Duration, run func()) {
	heap.Push(&w.agenda, &event{at: w.now.Add(delay).UnixNano(), run: run})
}

// runUntil reports whether the condition came to hold within the limit.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for end := w.now.Add(limit); w.now.Before(end); w.steps++ {
		if w.steps%16 == 0 && done() {
			return true
		}
		if w.bridge != nil {
			if posted := w.bridge.await(time.Unix(0, w.agenda[0].at)); posted != nil {
				w.now = time.Now()
				posted()
				continue
			}
		}
		next := heap.Pop(&w.agenda).(*event)
		w.now = time.Unix(0, next.at)
		next.run()
	}
	return false
}

// process is anything that can be frozen or killed.
type process struct {
	*world
	dead   bool
	thawAt time.Time
}

// do runs a step of the process as soon as it is not frozen.
func (p *process) do(step func()) {
	switch {
	case p.dead:
	case p.thawAt.After(p.now):
		p.after(p.thawAt.Sub(p.now)+p.upTo(time.Millisecond), func() { p.do(step) })
	default:
		step()
	}
}

func (p *process) later(delay time.Duration, step func()) { p.after(delay, func() { p.do(step) }) }

func (w *world) latency() time.Duration {
	if w.fault(6) {
		return w.upTo(3 * lease)
	}
	return w.upTo(10 * time.Millisecond)
}

// send loses, delays, repeats and so reorders messages.
func (w *world) send(to *process, deliver func()) {
	if !w.fault(5) {
		to.later(w.latency(), deliver)
	}
	if w.fault(8) {
		to.later(w.upTo(2*lease), deliver)
	}
}

// call gives the caller exactly one answer or failure, however often the server gets the request.
func call[Reply any](from, to *process, serve func(reply func(Reply)), answered func(Reply), failed func()) {
	over := false
	once := func(step func()) {
		if !over {
			over = true
			step()
		}
	}
	from.later(callTimeout, func() { once(failed) })
	from.send(to, func() {
		serve(func(reply Reply) {
			from.send(from, func() { once(func() { answered(reply) }) })
		})
	})
}

type event struct {
	at  int64
	run func()
}

type agenda []*event

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at < a[j].at }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)        { *a = append(*a, x.(*event)) }

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
