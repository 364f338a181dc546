package sim_test

import (
	"errors"
	"slices"
	"time"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
)

var errUnreachable = errors.New("unreachable")

// coordinator does for the scheduler what package coordinator does.
type coordinator struct {
	process
	scheduler *scheduler.Scheduler
}

func (w *world) startCoordinator() {
	c := &coordinator{process: process{world: w}, scheduler: scheduler.Restore(w.store.Records, lease, w.now)}
	w.coordinator = c
	var tick func()
	tick = func() {
		c.step((*scheduler.Scheduler).Tick)
		c.later(c.scheduler.TickInterval(), tick)
	}
	tick()
}

func (c *coordinator) crash() {
	c.trace("the coordinator crashes")
	c.dead = true
	c.after(c.upTo(lease), c.startCoordinator)
}

// step delivers an event. It can crash after storing any part of the changes, and then reports false.
func (c *coordinator) step(event func(*scheduler.Scheduler)) bool {
	c.scheduler.SetTime(c.now)
	event(c.scheduler)
	effects := c.scheduler.Flush()
	writes := c.store.writes(effects.Changes)
	crashes := len(writes) > 0 && c.fault(2)
	if crashes {
		writes = writes[:c.random.IntN(len(writes)+1)]
	}
	for _, write := range writes {
		write()
	}
	if crashes {
		c.crash()
		return false
	}
	for _, asked := range effects.Calls {
		c.perform(asked)
	}
	return true
}

func (c *coordinator) perform(asked scheduler.Call) {
	switch asked := asked.(type) {
	case scheduler.StartCall:
		c.start(asked)
	case scheduler.ReleaseCall:
		r := c.processes[asked.Reader.Incarnation]
		call(&c.process, &r.process,
			func(reply func(task.Result)) { r.release(asked.Job, asked.Task.Generation, reply) },
			func(result task.Result) {
				c.step(func(s *scheduler.Scheduler) { s.ReleaseAnswered(asked.Task, result) })
			},
			func() { c.step(func(s *scheduler.Scheduler) { s.ReleaseFailed(asked.Task) }) })
	case scheduler.ProbeCall:
		dead := c.processes[asked.Reader.Incarnation].dead && !c.fault(30)
		c.answer(func(s *scheduler.Scheduler) { s.Probed(asked.Reader, dead) })
	case scheduler.EvictCall:
		err := c.atDatabases(func() { c.databases[asked.Task.Job].evict(asked.Task) })
		c.answer(func(s *scheduler.Scheduler) { s.Evicted(asked.Task, err) })
	case scheduler.GuardCall:
		c.answer(func(s *scheduler.Scheduler) { s.Guarded(asked, nil) })
	case scheduler.DropCall:
		c.require(!slices.ContainsFunc(c.store.Tasks, func(t scheduler.Task) bool { return t.ID.Job == asked.Job && t.Outcome == "" }) &&
			slices.ContainsFunc(c.store.Jobs, func(j scheduler.Job) bool { return j.ID == asked.Job && j.Standing == scheduler.Dropping }),
			"release keeps the source's state", "job %s is cleaned up too soon", asked.Spec.Name)
		err := c.atDatabases(c.databases[asked.Job].drop)
		c.answer(func(s *scheduler.Scheduler) { s.Dropped(asked.Job, err) })
	}
}

func (c *coordinator) start(asked scheduler.StartCall) {
	c.require(c.store.owns(asked.Task), "store before acting", "generation %d is started, but not stored", asked.Task.Generation)
	r := c.processes[asked.Reader.Incarnation]
	call(&c.process, &r.process,
		func(reply func(bool)) { r.start(asked, reply) },
		func(accepted bool) { c.step(func(s *scheduler.Scheduler) { s.StartAnswered(asked.Task, accepted) }) },
		func() { c.step(func(s *scheduler.Scheduler) { s.StartFailed(asked.Task, errUnreachable) }) })
}

func (c *coordinator) answer(event func(*scheduler.Scheduler)) {
	c.later(c.latency(), func() { c.step(event) })
}

func (c *coordinator) atDatabases(do func()) error {
	if c.fault(20) {
		return errUnreachable
	}
	do()
	return nil
}

func (c *coordinator) heartbeat(beat scheduler.Heartbeat, reply func(scheduler.Renewal)) {
	var renewal scheduler.Renewal
	var err error
	survived := c.step(func(s *scheduler.Scheduler) {
		renewal, err = s.Heartbeat(beat)
		if taken, ok := errors.AsType[*scheduler.NameTakenError](err); ok && c.processes[taken.Holder.Incarnation].dead {
			s.Probed(taken.Holder, true)
			renewal, err = s.Heartbeat(beat)
		}
	})
	if survived && err == nil {
		reply(renewal)
	}
}

// runSplits answers once the order is done. It gives up when its caller would have.
func (c *coordinator) runSplits(stream task.ID, sequence uint64, order task.CopyOrder, reply func(error)) {
	var err error
	if !c.step(func(s *scheduler.Scheduler) { err = s.OrderSplits(stream, sequence, order) }) {
		return
	}
	deadline := c.now.Add(callTimeout)
	var poll func()
	poll = func() {
		if done, fenced := c.scheduler.SplitsDone(stream, sequence); done || errors.Join(err, fenced) != nil {
			reply(errors.Join(err, fenced))
		} else if c.now.Before(deadline) {
			c.later(100*time.Millisecond, poll)
		}
	}
	poll()
}
