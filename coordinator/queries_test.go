package coordinator_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// stuckPair has a source whose guards last until the test ends.
type stuckPair struct {
	fakePair
	guards atomic.Int32
	until  <-chan struct{}
}

func (p *stuckPair) Guard(context.Context, uuid.UUID) (source.Backlog, error) {
	p.guards.Add(1)
	<-p.until
	return source.Backlog{}, nil
}

func TestStatusDoesNotQueueBehindOtherGuards(t *testing.T) {
	const guardsAtOnce = 16
	pair := &stuckPair{until: t.Context().Done()}
	c := newCluster(t, func(config *coordinator.Config) {
		config.Databases = func(*job.Spec, task.Journal) coordinator.Pair { return pair }
	})
	c.apply(spec("shop"))
	measure := func() error {
		_, err := c.api.GetJob(c.ctx, &batonv1.GetJobRequest{Job: "shop", Measure: true})
		return err
	}
	for range guardsAtOnce {
		inBackground(measure)
	}
	c.eventually("every place is taken", func() bool { return pair.guards.Load() == guardsAtOnce })
	c.check(receive(c, inBackground(measure)))
}
