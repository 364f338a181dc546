package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/offsets"
)

// A large batch of nothing but inserts is divided between two source transactions, and two sessions
// write the halves at once. They commit in the log's order, each with its own checkpoint, so the
// sink passes only through states that the source had.

const (
	// The stream does without a twin that does not open within twinPatience, and tries again after twinRetry.
	twinPatience, twinRetry = 3 * time.Second, time.Minute
	// twinHold is how long a twin that has written its half keeps its locks while the first is uncommitted.
	twinHold = time.Second
)

// twin is the applier's second session. It is opened when a batch first needs it.
type twin struct {
	writer  *output
	apart   []bool // by table, as in sink.Twinned
	nextTry time.Time
}

func (t *twin) close() {
	if t.writer != nil {
		t.writer.Close()
	}
}

// apply writes the second half, and returns once its turn to commit has come. The server cannot see
// that the twin waits for the first half, so it would not find a deadlock if that waited for the
// twin, as it does behind an ALTER or LOCK TABLES that is queued. So the twin gives way, and writes again.
func (t *twin) apply(ctx context.Context, events sink.Events, turn <-chan struct{}) error {
	err := t.writer.Write(ctx, events)
	select {
	case <-turn:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(twinHold):
	}
	if err := cmp.Or(err, t.writer.Rollback(ctx)); err != nil {
		return err
	}
	select {
	case <-turn:
		return t.writer.Write(ctx, events)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// overlaps reports whether the twin is ready to take the second half of these changes.
func (a *applier) overlaps(ctx context.Context, changes *change.Buffer, middle transactionEnd) bool {
	first := a.writer.extras.Twins
	if first == nil || a.open || a.alwaysReplays() || a.checkpoint.Replaying() || middle.mark.Empty() || middle.mark == changes.End() {
		return false
	}
	t := &a.twin
	for table := len(t.apart); table < len(a.tables); table++ {
		t.apart = append(t.apart, first.InsertsApart(table))
	}
	for c := range changes.All() {
		if c.Op != change.Insert || !t.apart[c.Table] {
			return false
		}
	}
	if t.writer == nil && time.Now().After(t.nextTry) {
		if err := a.openTwin(ctx); err != nil && ctx.Err() == nil {
			t.nextTry = time.Now().Add(twinRetry)
			slog.InfoContext(ctx, "writing a backlog through one session, because a second did not open", "job", a.task.Spec.Name, "cause", err)
		}
	}
	return t.writer != nil
}

func (a *applier) openTwin(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, min(twinPatience, a.task.Spec.TaskTimeout/4))
	defer cancel()
	if err := a.host.AwaitLease(ctx); err != nil {
		return err
	}
	second, err := a.writer.store.Twin(ctx)
	if err == nil {
		a.twin.writer = storeOutput(second)
	}
	return err
}

// writeHalves commits the changes up to the middle, and then the rest. After an error the twin can only be closed.
func (a *applier) writeHalves(ctx context.Context, changes *change.Buffer, middle transactionEnd, end offsets.Checkpoint) error {
	head, tail := changes.Cut(middle.mark)
	applying := guard.NewGroup()
	aside, cancel := context.WithCancel(ctx)
	defer func() { _ = applying.Wait() }() // after an error of the first half, the second's does not matter
	defer cancel()
	turn := make(chan struct{})
	applying.Go(func() error { return a.twin.apply(aside, sink.Events{Buffer: &tail}, turn) })

	if err := a.writer.Write(ctx, sink.Events{Buffer: &head}); err != nil {
		return err
	}
	if err := a.commit(ctx, a.writer, middle.checkpoint); err != nil {
		return err
	}
	close(turn)
	a.count(head.Len())
	a.watchdog.watch(a.twin.writer.extras)
	defer a.watchdog.watch(a.writer.extras)
	if err := applying.Wait(); err != nil {
		return err
	}
	a.count(tail.Len())
	a.lastCommit = time.Now()
	return a.commit(ctx, a.twin.writer, end)
}
