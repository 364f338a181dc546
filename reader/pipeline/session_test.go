package pipeline

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/internal/source"
)

// undoneLog shows a schema change at its first audit, and no more at later ones.
type undoneLog struct {
	source.Log
	audits int
}

func (l *undoneLog) Audit(context.Context) (source.Backlog, error) {
	l.audits++
	return source.Backlog{Reshaping: l.audits == 1}, nil
}

func TestWaitForSchemaChangesOutlastsOneThatIsUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		log := new(undoneLog)
		l := &session{Pipeline: new(Pipeline), log: log}
		if err := l.awaitSchemaChanges(ctx); err != nil || log.audits != 2 {
			t.Fatalf("it returned %v after %d audits", err, log.audits)
		}
	})
}

type deadLog struct{ source.Log }

func (deadLog) Audit(ctx context.Context) (source.Backlog, error) {
	<-ctx.Done()
	return source.Backlog{}, ctx.Err()
}

func TestAuditThatIsNeverAnsweredEndsTheTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, fail := context.WithCancelCause(t.Context())
		defer fail(nil)
		l := &session{Pipeline: new(Pipeline), log: deadLog{}}
		if err := l.auditRegularly(ctx, emptyQueue(t), fail); err == nil || !errors.Is(context.Cause(ctx), errTaskTimeout) {
			t.Fatalf("got %v, caused by %v", err, context.Cause(ctx))
		}
	})
}
