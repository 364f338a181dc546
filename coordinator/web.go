package coordinator

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-cdc/baton/coordinator/dashboard"
	"github.com/baton-cdc/baton/internal/web"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func (c *coordinator) serveWeb(listener net.Listener) {
	board := dashboard.New(&operatorAPI{coordinator: c})
	var recording sync.WaitGroup
	defer recording.Wait()
	recording.Go(func() { board.Record(c.life) })
	site := web.Site{
		Metrics: []prometheus.Collector{c.evictFailures, c.tasksEnded, unchecked(c.collect)},
		Ready:   c.ready,
		Pages:   board.Handler(),
	}
	if err := web.Serve(c.life, listener, site.Handler()); err != nil {
		c.log.Error("the web port is closed", "error", err)
	}
}

// ready waits its turn with the scheduler, so a store that hangs makes it hang too.
func (c *coordinator) ready() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return errors.New("the coordinator is shutting down")
	}
	return nil
}

// unchecked is a collector whose series come and go, so it describes none in advance.
type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc)           {}
func (u unchecked) Collect(metrics chan<- prometheus.Metric) { u(metrics) }

// Owners implements dashboard.Cluster.
func (a *operatorAPI) Owners(ctx context.Context, job string, limit int) (*batonv1.ListTasksResponse, error) {
	current, err := a.status(job)
	if err != nil {
		return nil, apiError(err)
	}
	tasks, err := a.store.Latest(ctx, current.ID, current.Root, limit)
	response := &batonv1.ListTasksResponse{}
	for _, t := range tasks {
		response.Tasks = append(response.Tasks, describeTask(t))
	}
	return response, apiError(err)
}
