package adapter

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
)

const (
	// leastSegmentBytes repays a segment's round trips and its commit. It also keeps the sessions of all of
	// a reader's jobs in proportion to its memory budget.
	leastSegmentBytes = 1 << 20
	// A stream does without a session that does not open within openPatience, and asks again after openRetry.
	openPatience, openRetry = 3 * time.Second, time.Minute
	// mostFixedSessions keeps the number of a segment within a holder.
	mostFixedSessions = 64
)

// fixedSessions returns the number of sessions that the operator has set, or zero.
func fixedSessions() (int, error) {
	text := os.Getenv("BATON_SINK_SESSIONS")
	if text == "" {
		return 0, nil
	}
	sessions, err := strconv.Atoi(text)
	if err != nil || sessions < 1 || sessions > mostFixedSessions {
		return 0, fault.Stopf(fault.Remedyf("set it to a number from 1 to %d, or unset it", mostFixedSessions), "BATON_SINK_SESSIONS on the reader is %q", text)
	}
	return sessions, nil
}

// Write implements sink.Writer. It uses several sessions if the events have boundaries, and while that helps.
func (w *Writer) Write(ctx context.Context, events sink.Events) error {
	// A key that the source inserts may belong to a row that was kept.
	events.Replay = events.Replay || w.spec().Write == job.KeepDeleted
	if len(events.Boundaries) == 0 || w.TableWriter.Extras().Parallel == nil {
		return w.writeAlone(ctx, events)
	}
	if w.FixedSessions > 0 {
		return w.writeThrough(ctx, w.openOthers(ctx, w.FixedSessions), events)
	}
	room := events.Cost() / leastSegmentBytes
	if room < 2 {
		return w.writeAlone(ctx, events)
	}
	wanted := w.governor.sessions(room)
	sessions := w.openOthers(ctx, wanted)
	began := time.Now()
	err := w.writeThrough(ctx, sessions, events)
	w.governor.observe(wanted, events.Cost(), time.Since(began))
	if !w.governor.tried {
		w.keepOthers(w.governor.best() - 1)
	}
	return err
}

// writeThrough uses at most so many sessions.
func (w *Writer) writeThrough(ctx context.Context, sessions int, events sink.Events) error {
	segments := cut(events, sessions)
	if len(segments) == 1 {
		return w.writeAlone(ctx, events)
	}
	if !events.Replay && events.OnlyInserts() {
		// The source held all these rows at once, so none has to wait.
		return w.writeSegments(ctx, segments, events)
	}
	if w.conflicts == nil {
		w.conflicts = newConflicts(w.given, w.TableWriter.Extras().Parallel.UniqueIndexes)
	}
	waiting := w.conflicts.separate(segments, events.Replay)
	// Where so much conflicts, one session folds more than several gain.
	if w.FixedSessions == 0 && waiting > events.Len()/4 {
		return w.writeAlone(ctx, events)
	}
	return w.writeSegments(ctx, segments, events)
}

// openOthers returns how many of the wanted sessions there are, counting the writer's own.
func (w *Writer) openOthers(ctx context.Context, wanted int) int {
	for len(w.others)+1 < wanted && !time.Now().Before(w.nextOpen) {
		if err := w.openOther(ctx); err != nil {
			w.nextOpen = time.Now().Add(openRetry)
			slog.InfoContext(ctx, "another sink session did not open", "job", w.spec().Name, "cause", err)
			// The server may be at its limit, and splits, other jobs and the watchdog need connections too.
			w.keepOthers(len(w.others) / 2)
		}
	}
	if len(w.others) > w.mostLogged {
		w.mostLogged = len(w.others)
		slog.InfoContext(ctx, "writing through several sink sessions", "job", w.spec().Name, "sessions", len(w.others)+1)
	}
	return min(len(w.others)+1, wanted)
}

func (w *Writer) openOther(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, min(openPatience, w.spec().TaskTimeout/4))
	defer cancel()
	session, err := w.TableWriter.Extras().Parallel.OpenAnother(ctx)
	if err != nil {
		return err
	}
	other := newWriter(session, w.store, w.id)
	other.bind(w.given)
	w.others = append(w.others, other)
	return nil
}

// keepOthers closes all but so many of the further sessions.
func (w *Writer) keepOthers(count int) {
	for len(w.others) > count {
		last := len(w.others) - 1
		w.others[last].Close()
		w.others = slices.Delete(w.others, last, last+1)
	}
}

func (w *Writer) inTurn() *Writer { return (*w.turns.Load())[0] }

// working asks about all sessions, since the one in turn may be waiting for a later one to finish a statement.
func (w *Writer) working(ctx context.Context) bool {
	return slices.ContainsFunc(*w.turns.Load(), func(session *Writer) bool { return session.TableWriter.Extras().Working(ctx) })
}

func (w *Writer) blocker(ctx context.Context) string {
	return w.inTurn().TableWriter.Extras().Blocker(ctx)
}

// Commit implements ledger.Ledger, for the session whose turn it is.
func (w *Writer) Commit(ctx context.Context, entry ledger.Entry) error {
	return w.inTurn().TableWriter.Commit(ctx, entry)
}

// Close implements sink.Session.
func (w *Writer) Close() {
	w.keepOthers(0)
	w.TableWriter.Close()
}
