package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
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

// watch runs beside the live tables while nothing is being copied. It answers calls of Sync, and
// returns when something has to be copied, an away table is not coming back, or a suspended one can go on.
func (l *leg) watch(ctx context.Context) (engine.Preflight, error) {
	ticker := time.NewTicker(auditInterval)
	defer ticker.Stop()
	var retried time.Time
	for v := &l.surveyor; ; {
		if len(l.state.Suspended) > 0 && time.Since(retried) >= auditInterval/2 {
			if err := l.between(ctx, l.retrySuspended); err != nil || l.state.resumable() {
				return engine.Preflight{}, err
			}
			retried = time.Now()
		}
		missing, err := l.missing(ctx)
		if err != nil {
			return engine.Preflight{}, err
		}
		awaited := slices.ContainsFunc(l.state.Away, func(a away) bool { return !a.Left })
		answerable := len(v.calls) > 0 && len(l.state.Suspended) == 0
		if answerable || awaited || v.due(missing) {
			found, err := l.lookLevel(ctx, awaited)
			if err != nil || awaited || len(found.Tables) > 0 {
				return found, err
			}
		}
		select {
		case call := <-l.syncCalls:
			v.calls = append(v.calls, call)
		case <-ticker.C:
		case <-ctx.Done():
			return engine.Preflight{}, ctx.Err()
		}
	}
}

// lookLevel waits until the live tables are level with the source, because before that a table that
// looks new may be one of them renamed. If it then finds nothing to copy, it answers the calls of Sync.
func (l *leg) lookLevel(ctx context.Context, awaited bool) (found engine.Preflight, err error) {
	v := &l.surveyor
	for more := true; more; {
		select {
		case call := <-l.syncCalls:
			v.calls = append(v.calls, call)
		default:
			more = false
		}
	}
	reached, err := l.reach(ctx)
	if err != nil {
		return found, err
	}
	missing, err := l.missing(ctx)
	if err != nil {
		return found, err
	}
	if awaited || v.due(missing) {
		if found, err = l.survey(ctx); err != nil {
			return found, err
		}
	}
	// After the survey, so that whatever it saw has been seen here too.
	if err := l.settle(ctx); err != nil || awaited || len(found.Tables) > 0 {
		return found, err
	}
	notes := v.notes(&l.state)
	l.report(func(progress *task.Progress) { progress.Tables = notes })
	if len(v.calls) == 0 || len(l.state.Suspended) > 0 {
		return found, nil
	}
	if level, err := l.levelCounters(ctx); err != nil || !level {
		return found, err
	}
	for _, call := range v.calls {
		call <- reached
	}
	v.calls = nil
	return found, nil
}

// missing lists the tables that the job selects and that are neither live nor suspended.
func (l *leg) missing(ctx context.Context) ([]change.Name, error) {
	names, err := l.log.Tables(ctx)
	live := l.state.followed()
	return slices.DeleteFunc(names, func(name change.Name) bool { return live[name] != nil }), err
}
