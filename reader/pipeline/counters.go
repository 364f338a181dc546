package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/transform"
)

// Sequences and auto-increment counters are not in the log, so they are read from the source.
const (
	counterInterval = 15 * time.Second
	// counterShare keeps a sink that has to scan tables for this from spending over a twentieth of its time on it.
	counterShare = 20
)

// followCounters keeps the sink ready to be promoted. It returns only an error.
func (s *session) followCounters(ctx context.Context) error {
	// The first look is early, since a table that was just swapped in has new sequences.
	for wait := auditInterval; ; {
		if err := await.Sleep(ctx, wait); err != nil {
			return err
		}
		wait = counterInterval
		counters, err := s.log.Counters(ctx)
		if err != nil {
			// Whatever keeps the job from going on, the audit meets too.
			if ctx.Err() == nil {
				slog.WarnContext(ctx, "cannot read the source's sequences or counters", "job", s.task.Spec.Name, "cause", err)
			}
			continue
		}
		err = s.between(ctx, func(ctx context.Context) error {
			began := time.Now()
			_, err := s.advanceCounters(ctx, counters)
			wait = max(wait, counterShare*time.Since(began))
			return err
		})
		if err != nil {
			return err
		}
	}
}

// syncCounters reports whether the sink's counters are now past the source's.
func (s *session) syncCounters(ctx context.Context) (bool, error) {
	if s.writer.store == nil {
		return true, nil
	}
	counters, err := s.log.Counters(ctx)
	if err != nil {
		return false, err
	}
	detail := new(string)
	err = s.between(ctx, func(ctx context.Context) error {
		blocked, err := s.advanceCounters(ctx, counters)
		if blocked != nil {
			*detail = waiting(advancing, blocked)
		}
		return err
	})
	if err != nil {
		return false, err
	}
	s.describe(*detail)
	return *detail == "", nil
}

const advancing = "advancing sequences or counters"

// advanceCounters does not count it as an error that it has been blocked.
func (s *session) advanceCounters(ctx context.Context, counters []change.Counter) (*sink.Blocked, error) {
	err := s.writer.store.AdvanceCounters(ctx, counters)
	if blocked, ok := errors.AsType[*sink.Blocked](err); ok {
		return blocked, nil
	}
	return nil, err
}

// finishCounters is the last step of a job that only copies.
func (s *stream) finishCounters(ctx context.Context) error {
	if s.writer.store == nil {
		return nil
	}
	tables := s.planner.Live.Written()
	if err := s.writer.Use(ctx, transform.Sinks(tables)); err != nil {
		return err
	}
	counters, err := s.ends.Source.Counters(ctx, s.task.ID, s.planner.Live.Sources())
	if err != nil {
		return err
	}
	return s.persist(ctx, advancing, func() error { return s.writer.store.AdvanceCounters(ctx, counters) })
}
