package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/reader/plan"
)

// stillness is how long a checkpoint rests before the log is asked whether anything lies beyond it.
// That of a running job moves every second, even if its tables are quiet.
const stillness = 1500 * time.Millisecond

// Standing is how far a job has come.
type Standing struct {
	Job        uuid.UUID // zero if no job writes to the tables
	Copying    bool
	Checkpoint offsets.Position
}

// Ledger says how far the job has come now.
type Ledger func(context.Context) (Standing, error)

func sinkLedger(inSink ledger.Reader, id task.ID, tables []change.Name) Ledger {
	return func(ctx context.Context) (standing Standing, err error) {
		streams, err := inSink.Streams(ctx, id, tables)
		if len(streams) > 1 {
			return standing, errors.New("the sink's tables belong to several jobs: verify each with its own job file")
		}
		for owner, entry := range streams {
			standing = Standing{Job: owner, Checkpoint: entry.Position}
			if err == nil {
				standing.Copying, err = plan.Unfinished(entry)
			}
		}
		return standing, err
	}
}

// lagError says why the sink is not known to have caught up.
type lagError struct{ error }

// lag follows the job's checkpoint.
type lag struct {
	mode     job.Mode
	id       task.ID
	source   source.Observer
	tables   []change.Table
	ledger   Ledger
	patience time.Duration
	// hurry, if set, has the job commit now. One whose tables are quiet would do so only within a second.
	hurry func(context.Context)

	last  Standing
	since time.Time // when the job was first seen there
	// behind is set once the log may hold a change beyond the last checkpoint.
	behind error
}

// catchUp returns when the sink holds all that the source had at the call, or is final: no job will
// change it. It gives up with a lagError when the job has not moved for too long.
func (l *lag) catchUp(ctx context.Context) (final bool, err error) {
	var head offsets.Position
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if err := l.refresh(ctx); err != nil {
			return false, err
		}
		var why error
		switch now := l.last; {
		case now.Job == uuid.Nil, l.mode == job.Snapshot && !now.Copying:
			return true, nil
		case now.Copying:
			why = errors.New("the job has not finished its copy")
		case now.Checkpoint == nil:
			return false, &lagError{errors.New("the job that wrote the sink has no checkpoint: check `mode` in the job file")}
		default:
			if head == nil {
				if head, err = l.source.Head(ctx, l.id, now.Checkpoint); err != nil {
					return false, err
				}
				if l.hurry != nil && !now.Checkpoint.Covers(head) {
					l.hurry(ctx)
					continue
				}
			}
			if now.Checkpoint.Covers(head) || l.nothingPending(ctx, head) {
				return false, nil
			}
			why = fmt.Errorf("the job has stayed at %s for %v", now.Checkpoint, l.patience)
			if l.behind != nil {
				why = fmt.Errorf("%w, and %w", why, l.behind)
			}
		}
		if time.Since(l.since) > l.patience && ctx.Err() == nil {
			return false, &lagError{fmt.Errorf("%w: see `baton status`, and verify again when the job is streaming", why)}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (l *lag) refresh(ctx context.Context) error {
	now, err := l.ledger(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return &lagError{fmt.Errorf("how far the job has come is unknown: %w", err)}
	}
	if l.since.IsZero() || now.Job != l.last.Job || now.Copying != l.last.Copying || offsets.Encode(now.Checkpoint) != offsets.Encode(l.last.Checkpoint) {
		l.last, l.since, l.behind = now, time.Now(), nil
	}
	return nil
}

// nothingPending is how a job that is not running counts as caught up. The log's end is no guide to
// that, since other tables and the server itself move it.
func (l *lag) nothingPending(ctx context.Context, head offsets.Position) bool {
	if l.behind != nil || time.Since(l.since) < min(stillness, l.patience/2) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, max(l.patience, time.Minute))
	defer cancel()
	switch pending, err := l.source.Pending(ctx, l.id, l.last.Job, l.tables, l.last.Checkpoint, head); {
	case err != nil:
		l.behind = fmt.Errorf("the source's log could not be read from there (%w)", err)
	case pending:
		l.behind = errors.New("the source has changed since")
	}
	return l.behind == nil
}
