package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

var errEnded = errors.New("the task ended before the sink had caught up")

// syncAnswer takes the result of one call of Sync.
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

// watch runs beside the live tables while there is no run. It answers calls of Sync, and returns when
// something has to be copied, a detached table is not coming back, or a suspended one can go on.
func (s *stream) watch(ctx context.Context) (none engine.Preflight, _ error) {
	// An order that nobody waited out may still name a task that the ledger no longer has. The
	// coordinator would try it again for ever.
	if err := s.host.RunSplits(ctx, task.CopyOrder{}); err != nil {
		return none, err
	}
	interval := auditInterval
	if len(s.planner.Suspended) == 0 {
		interval = max(interval, source.CatalogPause(len(s.planner.Live.Tables)))
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var retried time.Time
	for {
		if len(s.planner.Suspended) > 0 && time.Since(retried) >= auditInterval/2 {
			if err := s.session.between(s.retrySuspended); err != nil || s.planner.Resumable() {
				return none, err
			}
			retried = time.Now()
		}
		due, err := s.surveyDue(ctx)
		if err != nil {
			return none, err
		}
		if due || s.answerable() {
			found, err := s.surveyAtEnd(ctx)
			if err != nil || s.planner.Awaits() || len(found.Tables) > 0 {
				return found, err
			}
		}
		select {
		case call := <-s.syncCalls:
			s.calls = append(s.calls, call)
		case <-ticker.C:
			if quiet := s.Progress().LagBytes == 0; quiet {
				if err := s.session.trim(ctx); err != nil {
					return none, err
				}
			}
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

func (s *stream) surveyDue(ctx context.Context) (bool, error) {
	selected, err := s.session.log.Tables(ctx)
	return s.planner.SurveyDue(selected, len(s.calls) > 0, time.Now()), err
}

func (s *stream) answerable() bool { return len(s.calls) > 0 && len(s.planner.Suspended) == 0 }

// surveyAtEnd waits until the live tables are at the end of the log, because before that a table that
// looks new may be one of them renamed. If it then finds nothing to copy, it answers the calls of Sync.
func (s *stream) surveyAtEnd(ctx context.Context) (found engine.Preflight, err error) {
	for more := true; more; {
		select {
		case call := <-s.syncCalls:
			s.calls = append(s.calls, call)
		default:
			more = false
		}
	}
	reached, err := s.session.reach(ctx)
	if err != nil {
		return found, err
	}
	due, err := s.surveyDue(ctx)
	if err == nil && due {
		found, err = s.survey(ctx)
	}
	if err != nil {
		return found, err
	}
	// After the survey, so that whatever it saw has been seen here too.
	if err := s.session.awaitSchemaChanges(ctx); err != nil || s.planner.Awaits() || len(found.Tables) > 0 {
		return found, err
	}
	notes := s.planner.Notes()
	s.report(func(progress *task.Progress) { progress.Tables = notes })
	if !s.answerable() {
		return found, nil
	}
	if level, err := s.syncSchema(ctx); err != nil || !level {
		return found, err
	}
	if advanced, err := s.session.syncCounters(ctx); err != nil || !advanced {
		return found, err
	}
	// The caller may be about to stop the job, and the next task would read again all that the source keeps.
	if err := s.session.trim(ctx); err != nil {
		return found, err
	}
	for _, call := range s.calls {
		call <- reached
	}
	s.calls = nil
	return found, nil
}

// trim has the source let go of the log before the checkpoint, unless other tables need it.
func (s *session) trim(ctx context.Context) error {
	if !s.reads || s.options.Keep != nil {
		return nil
	}
	return s.log.Trim(ctx, func(ctx context.Context) error {
		_, err := s.reach(ctx)
		return err
	})
}
