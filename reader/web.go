package reader

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/web"
)

// serveWeb shows only what the coordinator cannot: a job's own figures are among its metrics.
func (r *reader) serveWeb(ctx context.Context) {
	gauge := func(name, help string, labels prometheus.Labels, value func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 {
			r.mu.Lock()
			defer r.mu.Unlock()
			return float64(value())
		})
	}
	tasks := func(kind string, streams bool) prometheus.Collector {
		return gauge("baton_reader_tasks", "Tasks that the reader is running.", prometheus.Labels{"kind": kind}, func() (running int) {
			for _, report := range r.claims.Reports() {
				if report.Outcome == "" && (report.ID.Unit == task.Stream) == streams {
					running++
				}
			}
			return running
		})
	}
	leased := gauge("baton_reader_leased", "1 while the reader holds a lease from the coordinator.", nil, func() int {
		if r.claims.Leased(time.Now()) {
			return 1
		}
		return 0
	})
	site := web.Site{Ready: r.ready, Metrics: []prometheus.Collector{tasks("stream", true), tasks("split", false), leased}}
	if err := web.Serve(ctx, r.Web, r.Access, site.Handler()); err != nil {
		r.Log.Error("the web port is closed", "error", err)
	}
}

// ready says why the reader would not take a task.
func (r *reader) ready() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closing:
		return errors.New("the reader is shutting down")
	case r.drained:
		return errors.New("the reader was drained")
	case !r.claims.Leased(time.Now()):
		return errors.New("the reader has no lease from a coordinator")
	}
	return nil
}
