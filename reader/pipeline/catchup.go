package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/reader/plan"
)

// The live tables wait while the stream replays the log over a copy. So a catch-up task first
// follows the log with the copied tables alone, until little is left to replay.

const (
	// catchUpInterval is how often the stream reads the task's checkpoint, and the time within which
	// the task must get to the log's end to count as caught up.
	catchUpInterval = time.Second
	// mostSetbacks ends a task that does not gain on the source.
	mostSetbacks = 3
	// The stream's next sessions read again all the log that the source keeps for the job. So a task that has
	// caught up goes on while that is more than littleRetained, for as long as a source needs to let go of
	// it: PostgreSQL does so every 15 s.
	littleRetained, longestLinger = 128 << 20, 20 * time.Second
)

// catchUpTask is the work of the task. Wherever it ends, the stream can go on from its checkpoint.
func (p *Pipeline) catchUpTask(ctx context.Context, writer *output, t *plan.Task) error {
	store := func(ctx context.Context, mapped uint64, _ bool) error {
		t.Mapped += mapped
		return p.storeTask(ctx, writer, t)
	}
	session := p.newSession(writer, t.Replay(nil), store)
	err := session.run(ctx, session.keepUp)
	if errors.Is(err, source.ErrOneReader) {
		slog.WarnContext(ctx, "the job's other tables will wait while the log is replayed over a copy", "job", p.task.Spec.Name, "cause", err)
		return writer.Rollback(ctx)
	}
	return err
}

// keepUp goes to the log's end again and again, until that is quick or gets no quicker.
func (s *session) keepUp(ctx context.Context) error {
	var caughtUpAt time.Time
	var before time.Duration
	for setbacks := 0; ; {
		began := time.Now()
		if _, err := s.reach(ctx); err != nil {
			return err
		}
		took := time.Since(began)
		if took > catchUpInterval && before > 0 && took >= before {
			setbacks++
		}
		if before = took; took > catchUpInterval && setbacks < mostSetbacks {
			continue
		}
		if caughtUpAt.IsZero() {
			caughtUpAt = time.Now()
		}
		backlog, err := s.audit(ctx)
		if err != nil || backlog.RetainedBytes <= littleRetained || time.Since(caughtUpAt) >= longestLinger {
			return err
		}
		if err := await.Sleep(ctx, catchUpInterval-took); err != nil {
			return err
		}
	}
}
