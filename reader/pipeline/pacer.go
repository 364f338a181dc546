package pipeline

import (
	"context"

	"golang.org/x/time/rate"

	"github.com/baton-cdc/baton/task"
)

// pacer counts a split's rows, and holds it to its share of the job's copy rate.
type pacer struct {
	pipeline *Pipeline
	limiter  *rate.Limiter
	unpaced  int
}

func (p *Pipeline) newPacer() *pacer {
	const mostRowsPerStep, stepsPerSecond = 1000, 20
	spec := &p.task.Spec
	if spec.CopyRowsPerSecond == 0 {
		return &pacer{pipeline: p, limiter: rate.NewLimiter(rate.Inf, mostRowsPerStep)}
	}
	share := float64(spec.CopyRowsPerSecond) / float64(max(spec.CopyParallelism, 1))
	step := min(max(int(share/stepsPerSecond), 1), mostRowsPerStep)
	return &pacer{pipeline: p, limiter: rate.NewLimiter(rate.Limit(share), step)}
}

func (p *pacer) row(ctx context.Context) error {
	p.pipeline.watchdog.beat()
	if p.unpaced++; p.unpaced < p.limiter.Burst() {
		return nil
	}
	rows := p.unpaced
	p.unpaced = 0
	p.pipeline.report(func(progress *task.Progress) { progress.Rows += uint64(rows) })
	return p.limiter.WaitN(ctx, rows)
}
