package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/offsets"
)

var errEnded = errors.New("the task ended before the sink had caught up")

// syncRequest asks the applier to say when the checkpoint covers a position.
type syncRequest struct {
	head     offsets.Position
	counters []change.Counter
	reached  chan offsets.Position
}

// syncAnswer is the result of one call of Sync.
type syncAnswer chan offsets.Position

// Sync returns when the sink holds all that the source had at the call, or with an error if the
// task ends first. The task's own goroutines do the work, so a caller that gives up disturbs nothing.
func (p *Pipeline) Sync(ctx context.Context) (offsets.Position, error) {
	answer := make(syncAnswer, 1)
	for calls := p.syncCalls; ; calls = nil {
		select {
		case calls <- answer:
		case position := <-answer:
			return position, nil
		case <-p.ended:
			return nil, errEnded
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// serveSyncs takes calls of Sync. It runs once the sink is consistent.
func (s *stream) serveSyncs(ctx context.Context) error {
	for {
		select {
		case answer := <-s.syncCalls:
			s.group.Go(func() error { return s.sync(ctx, answer) })
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *stream) sync(ctx context.Context, answer syncAnswer) (err error) {
	request := &syncRequest{reached: make(chan offsets.Position, 1)}
	if request.head, err = s.log.Head(ctx); err != nil {
		return err
	}
	if request.counters, err = s.log.Counters(ctx); err != nil {
		return err
	}
	for requests := s.syncs; ; requests = nil {
		select {
		case requests <- request:
		case position := <-request.reached:
			if err = s.audit(ctx); err == nil {
				answer <- position
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// answerSyncs runs between sink transactions.
func (a *applier) answerSyncs(ctx context.Context) (err error) {
	a.waiting = slices.DeleteFunc(a.waiting, func(request *syncRequest) bool {
		if err != nil || !a.checkpoint.Position.Covers(request.head) {
			return false
		}
		if err = a.writer.AdvanceCounters(ctx, request.counters); err == nil {
			request.reached <- a.checkpoint.Position
		}
		return true
	})
	return err
}
