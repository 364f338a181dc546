package reader

import (
	"context"
	"sync/atomic"

	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/reader/pipeline"
)

// work is the one value that holds a task's runner and its cancel function. It is also the task's Host.
type work struct {
	reader *reader
	id     task.ID
	runner Runner
	ctx    context.Context
	cancel context.CancelFunc
	orders atomic.Uint64
	done   chan struct{} // closed once the claim has its result
}

func (r *reader) newWork(t pipeline.Task) *work {
	w := &work{reader: r, id: t.ID, done: make(chan struct{})}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.runner = r.Prepare(Assignment{Task: t, Host: w, Journal: journal{cluster: r.cluster, job: t.ID.Job}})
	return w
}

func (w *work) Launch() {
	r := w.reader
	r.running.Go(func() {
		result := w.runner.Run(w.ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.claims.Ended(w.id, result)
	})
	r.announce()
}

func (w *work) Cancel() { w.cancel() }

func (w *work) Finish(task.Result) {
	w.cancel()
	close(w.done)
	w.reader.announce()
}

func (w *work) Progress() task.Progress { return w.runner.Progress() }
