package sim_test

import (
	"fmt"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/reader/claim"
)

// reader does for the claim table what package reader does.
type reader struct {
	process
	slot             int
	identity         scheduler.Process
	claims           claim.Table[*work]
	drained, closing bool
	// serving is the generation that the call being served names, or zero between calls.
	serving task.Generation
}

func (w *world) startReader(slot int) {
	name := string(rune('a' + slot))
	r := &reader{process: process{world: w}, slot: slot, identity: scheduler.Process{Name: name, Incarnation: fmt.Sprint(name, len(w.processes))}}
	w.readers[slot], w.processes[r.identity.Incarnation] = r, r
	r.beat()
}

func (r *reader) exit() {
	r.trace("reader %s exits", r.identity.Incarnation)
	r.dead = true
	for generation, running := range r.launched {
		if running.reader == r {
			running.stop()
			delete(r.launched, generation)
		}
	}
	r.breakStream()
	r.after(r.upTo(lease), func() { r.startReader(r.slot) })
}

func (r *reader) breakStream() {
	c := r.coordinator
	r.send(&c.process, func() { c.step(func(s *scheduler.Scheduler) { s.Disconnected(r.identity) }) })
}

func (r *reader) shutDown() {
	r.closing = true
	r.claims.ReleaseAll()
}

func (r *reader) beat() {
	beat := scheduler.Heartbeat{
		Reader: r.identity, Reports: r.claims.Reports(), Draining: r.drained || r.closing, Leaving: r.closing && r.claims.Idle(),
	}
	sent, c := r.now, r.coordinator
	next := func() {
		if beat.Leaving {
			r.exit()
		} else {
			r.later(lease/6, r.beat)
		}
	}
	call(&r.process, &c.process, func(reply func(scheduler.Renewal)) { c.heartbeat(beat, reply) },
		func(renewal scheduler.Renewal) {
			r.claims.Renew(renewal.Roster, sent.Add(renewal.Lease))
			r.drained = renewal.Draining
			next()
		},
		func() {
			r.breakStream()
			next()
		})
}

func (r *reader) start(order scheduler.StartCall, reply func(accepted bool)) {
	if r.closing {
		return
	}
	r.serving = order.Task.Generation
	reply(r.claims.Start(order.Spec.Name, order.Task, func() *work { return newWork(r, order) }))
	r.serving = 0
}

func (r *reader) release(job string, generation task.Generation, reply func(task.Result)) {
	r.trace("reader %s is asked to release generation %d", r.identity.Incarnation, generation)
	r.serving = generation
	if r.mutation == noGenerationCheck {
		generation = r.newestOfSameUnit(generation)
	}
	claimed := r.claims.Release(job, generation)
	r.serving = 0
	switch {
	case claimed == nil, r.mutation == noReleaseWait:
		reply(task.Result{})
	case claimed.Ended():
		reply(claimed.Result)
	default:
		claimed.Work.waiters = append(claimed.Work.waiters, reply)
	}
}

// newestOfSameUnit is whom a release would hit if it went by unit alone.
func (r *reader) newestOfSameUnit(generation task.Generation) task.Generation {
	asked := r.store.ids[generation]
	for _, report := range r.claims.Reports() {
		if report.ID.Job == asked.Job && report.ID.Unit == asked.Unit {
			generation = max(generation, report.ID.Generation)
		}
	}
	return generation
}
