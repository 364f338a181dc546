package sim_test

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/sink/adapter"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/reader/pipeline"
	"github.com/baton-cdc/baton/test/memory"
)

var errLinkLost = errors.New("the link was lost")

// bridge lets pipelines, which have goroutines of their own, take part in a world. The world then runs
// in a synctest bubble, and its clock is the bubble's.
type bridge struct {
	inbox   chan func()
	life    context.Context // ends with the world
	running sync.WaitGroup
}

// post has the world's goroutine run a step.
func (b *bridge) post(step func()) {
	select {
	case b.inbox <- step:
	case <-b.life.Done():
	}
}

// await returns a step that is posted before a time, or nil.
func (b *bridge) await(at time.Time) func() {
	select {
	case step := <-b.inbox:
		return step
	case <-time.After(time.Until(at)):
		return nil
	}
}

// ask posts a step, and waits for its one answer. A process that is frozen answers late, and a dead one never.
func (k *work) ask(ctx context.Context, step func(answer func(error))) error {
	answers := make(chan error, 1)
	k.bridge.post(func() { step(func(err error) { answers <- err }) })
	select {
	case err := <-answers:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

type workKey struct{}

// launch runs the real pipeline.
func (d *tables) launch(k *work) {
	ends := engine.Open(&k.order.Spec, nil)
	ends.Source = transform.Wrap(selection{d.source, &k.order.Spec}, &k.order.Spec, d.sink.Needs())
	ends.Sink, ends.Store, ends.ReadSink = d.sink, adapter.NewStore(d.sink, &k.order.Spec), d.sink.Read
	ends.Schema = nil // it would connect to the job's URLs
	p := pipeline.New(pipeline.Task{ID: k.id, Spec: k.order.Spec, Known: k.order.Known, Resyncs: k.order.Resyncs}, ends, k)
	ctx, stop := context.WithCancel(context.WithValue(d.bridge.life, workKey{}, k))
	k.stop, k.report = stop, p.Progress
	d.bridge.running.Go(func() {
		defer stop()
		result := p.Run(ctx)
		d.bridge.post(func() { k.do(func() { k.ended(result) }) })
	})
}

// hook checks each call to a database. If a task made it, the call takes time, can fail, and waits while the task's reader is frozen.
func (d *tables) hook(ctx context.Context, call memory.Call) error {
	if state, err := d.checker.Check(call); state != nil || err != nil {
		d.bridge.post(func() {
			d.require(err == nil, "the ledger tells the truth", "generation %d, in %s: %v", call.Task.Generation, call.Method, err)
			d.noteState(state)
		})
	}
	k, byTask := ctx.Value(workKey{}).(*work)
	if !byTask {
		return nil
	}
	return k.ask(ctx, func(answer func(error)) {
		delay := k.upTo(4 * time.Millisecond)
		if k.fault(2) {
			delay = k.upTo(lease)
		}
		k.later(delay, func() {
			if k.fault(1) && k.fault(20) {
				answer(errLinkLost)
			} else {
				answer(nil)
			}
		})
	})
}

// AwaitLease implements pipeline.Host.
func (k *work) AwaitLease(ctx context.Context) error {
	return k.ask(ctx, func(answer func(error)) {
		var look func()
		look = func() {
			if ctx.Err() != nil || k.claims.Leased(k.now) {
				answer(ctx.Err())
			} else {
				k.later(lease/10, look)
			}
		}
		k.do(look)
	})
}

// RunSplits implements pipeline.Host.
func (k *work) RunSplits(ctx context.Context, order task.CopyOrder) error {
	return k.ask(ctx, func(answer func(error)) {
		k.orderSplits(order, answer, func(again func()) {
			if ctx.Err() == nil {
				k.later(lease/10, again)
			}
		})
	})
}

// RunningSplits implements pipeline.Host.
func (*work) RunningSplits() int { return 1 }
