package sim_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

const stepTime = 150 * time.Millisecond

var mishaps = []task.Outcome{task.Interrupted, task.Interrupted, task.TaskTimeout, task.SetupTimeout, task.Failed}

// work is a task on a reader. Unless it runs the real pipeline, it takes a few steps in that one's
// place, any of which can be the last before a freeze or a crash.
type work struct {
	*reader
	id      task.ID
	order   scheduler.StartCall
	stop    func()
	report  func() task.Progress
	orders  uint64
	waiters []func(task.Result)

	finished bool

	// These are the stand-in's.
	servers   *numbers
	progress  task.Progress
	cancelled bool
}

func newWork(r *reader, order scheduler.StartCall) *work {
	k := &work{reader: r, id: order.Task, order: order}
	k.stop, k.report = func() { k.cancelled = true }, func() task.Progress { return k.progress }
	return k
}

func (k *work) Launch() {
	for _, other := range k.launched {
		k.require(other.reader != k.reader || other.id.Job != k.id.Job || other.id.Unit != k.id.Unit,
			"one claim", "generation %d is launched beside %d", k.id.Generation, other.id.Generation)
	}
	k.launched[k.id.Generation] = k
	k.databases[k.id.Job].launch(k)
}

func (k *work) Cancel() {
	k.require(k.serving == 0 || k.id.Generation <= k.serving, "a stale call is harmless",
		"a call for generation %d stopped %d", k.serving, k.id.Generation)
	k.stop()
}

func (k *work) Finish(result task.Result) {
	k.require(!k.finished, "one outcome", "generation %d finished twice", k.id.Generation)
	k.finished = true
	for _, reply := range k.waiters {
		reply(result)
	}
}

func (k *work) Progress() task.Progress { return k.report() }

func (k *work) ended(result task.Result) {
	k.trace("generation %d ends as %s: %v", k.id.Generation, result.Outcome, result.Err)
	delete(k.launched, k.id.Generation)
	k.claims.Ended(k.id, result)
}

// orderSplits repeats an order until the coordinator answers it. It leaves to retry when that is.
func (k *work) orderSplits(order task.CopyOrder, answered func(error), retry func(again func())) {
	k.orders++
	sequence := k.orders
	var ask func()
	ask = func() {
		c := k.coordinator
		call(&k.process, &c.process, func(reply func(error)) { c.runSplits(k.id, sequence, order, reply) }, answered, func() { retry(ask) })
	}
	k.do(ask)
}

func (k *work) then(step func()) {
	k.later(k.upTo(stepTime), func() {
		switch {
		case k.cancelled:
			k.end(task.Released)
		case k.fault(2):
			k.end(mishaps[k.random.IntN(len(mishaps))])
		default:
			step()
		}
	})
}

// atSink sends a statement, which runs even if the reader has since been frozen or killed.
func (k *work) atSink(statement func() error, next func()) {
	k.after(k.latency(), func() {
		if err := statement(); errors.Is(err, task.ErrFenced) {
			k.do(func() { k.end(task.Fenced) })
		} else {
			k.do(func() { k.then(next) })
		}
	})
}

func (k *work) end(outcome task.Outcome) {
	result := task.Result{Outcome: outcome, Progress: k.progress, SessionsLeft: k.fault(5)}
	if outcome != task.Completed && outcome != task.Released {
		result.Err = errors.New(string(outcome))
	}
	if !result.SessionsLeft {
		k.servers.evict(k.id)
	}
	k.ended(result)
}

func (k *work) connect() {
	if !k.claims.Leased(k.now) {
		k.then(k.connect)
		return
	}
	k.require(k.store.owns(k.id), "connect only as the owner", "generation %d connects after it was replaced", k.id.Generation)
	var claimed entry
	k.atSink(func() (err error) {
		if claimed, err = k.servers.claim(k.id); k.dead || !k.store.owns(k.id) {
			k.servers.evict(k.id) // a server ends a new connection whose client has gone
		}
		return err
	}, func() {
		switch {
		case k.id.Unit == task.Stream:
			k.copy(claimed.checkpoint)
		case claimed.checkpoint == 0:
			k.atSink(func() error { return k.servers.commit(k.id, 0, 1) }, func() { k.end(task.Completed) })
		default:
			k.end(task.Completed)
		}
	})
}

func (k *work) pendingSplits() (pending []task.SplitRef) {
	for unit := task.Unit(1); unit <= splitCount; unit++ {
		if k.servers.ledger[unit].checkpoint == 0 {
			pending = append(pending, task.SplitRef{Unit: unit, Path: []string{"copy", fmt.Sprint(unit)}})
		}
	}
	return pending
}

func (k *work) copy(checkpoint uint64) {
	order := task.CopyOrder{Pending: k.pendingSplits(), Splits: splitCount}
	if len(order.Pending) == 0 {
		k.stream(checkpoint)
		return
	}
	k.progress.Phase = task.Copying
	k.orderSplits(order, func(err error) {
		if err != nil {
			k.end(task.Fenced)
			return
		}
		k.require(len(k.pendingSplits()) == 0, "partial work is never marked done", "%v are not in the sink", k.pendingSplits())
		k.then(func() { k.stream(checkpoint) })
	}, k.then)
}

func (k *work) stream(checkpoint uint64) {
	k.progress = task.Progress{Phase: task.Streaming, Position: offsets.LSN(checkpoint), Advanced: true}
	if k.stormy {
		k.servers.head += uint64(k.random.IntN(4))
	}
	head := k.servers.head
	k.atSink(func() error { return k.servers.commit(k.id, checkpoint, head) }, func() { k.stream(head) })
}
