package pipeline

import (
	"context"
	"log/slog"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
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
		_, took, err := s.advanceCounters(counters)
		if err != nil {
			return err
		}
		wait = max(wait, counterShare*took)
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
	blockedBecause, _, err := s.advanceCounters(counters)
	s.describe(blockedBecause)
	return blockedBecause == "", err
}

const advancing = "advancing sequences or counters"

// advanceCounters does not count it as an error that it has been blocked.
func (s *session) advanceCounters(counters []change.Counter) (blockedBecause string, took time.Duration, err error) {
	err = s.between(func(ctx context.Context) error {
		began := time.Now()
		err := s.writer.store.AdvanceCounters(ctx, counters)
		blockedBecause, took = waiting(advancing, err), time.Since(began)
		if blockedBecause != "" {
			return nil
		}
		return err
	})
	return blockedBecause, took, err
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
