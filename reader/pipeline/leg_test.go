package pipeline

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-cdc/baton/source"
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

func TestSettleOutlastsAChangeThatIsUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		log := new(undoneLog)
		l := &leg{stream: &stream{Pipeline: new(Pipeline)}, log: log}
		if err := l.settle(ctx); err != nil || log.audits != 2 {
			t.Fatalf("settle returned %v after %d audits", err, log.audits)
		}
	})
}
