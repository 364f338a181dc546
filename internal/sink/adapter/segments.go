package adapter

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// A large batch is cut between source transactions into segments, and each gets a session of its own.
// All write at once what conflicts with no earlier segment. Then they take turns in the log's order: each
// writes its other changes, and commits with its own checkpoint. So the sink passes only through states
// that the source had.
//
// Writing early is only an attempt. A segment whose attempt fails, or that waits long for its turn, rolls
// back and writes everything in its turn, as a single session would have.

// leastHold is how long a segment keeps its locks while no earlier one commits, besides the time that it took itself.
const leastHold = 250 * time.Millisecond

// segment is whole source transactions that one session writes and commits.
type segment struct {
	all, early *change.Buffer
	late       change.Buffer
	end        offsets.Checkpoint

	session *Writer
	replay  bool
	// attempt ends when the session is free for the segment's turn. Its error means that the session is lost.
	attempt    guard.Group
	wroteEarly bool
	committed  chan struct{}
}

func newSegment(changes *change.Buffer, end offsets.Checkpoint) *segment {
	return &segment{all: changes, early: changes, end: end}
}

// cut divides events into at most so many segments of about equal size.
func cut(events sink.Events, count int) (segments []*segment) {
	var from change.Mark
	for _, boundary := range events.Boundaries {
		share := (events.Cost() - from.Cost()) / (count - len(segments))
		if boundary.Mark.Cost()-from.Cost() >= share && boundary.Mark.Cost() < events.Cost() {
			segments = append(segments, newSegment(events.Between(from, boundary.Mark), boundary.Checkpoint))
			from = boundary.Mark
		}
	}
	return append(segments, newSegment(events.Between(from, events.End()), offsets.Checkpoint{}))
}

// writeSegments commits all segments but the last, which it leaves in the open transaction of w's own session.
func (w *Writer) writeSegments(ctx context.Context, segments []*segment, events sink.Events) error {
	recalled, recall := context.WithCancel(ctx)
	defer recall()
	giveWay := func(later []*segment) (err error) {
		recall()
		for _, s := range later {
			err = errors.Join(err, s.attempt.Wait())
		}
		return err
	}
	last := len(segments) - 1
	sessions := append(slices.Clone(w.others[:last]), w)
	for i, s := range segments {
		s.session, s.replay, s.attempt, s.committed = sessions[i], events.Replay, guard.NewGroup(), make(chan struct{})
		if i > 0 {
			s.attempt.Go(func() error { return s.writeEarly(ctx, segments[:i], recalled.Done()) })
		}
	}
	defer w.turns.Store(new(sessions[last:]))
	for i, s := range segments[:last] {
		w.turns.Store(new(sessions[i:]))
		err := guard.Call(func() error {
			if err := s.writeInTurn(ctx, func() error { return giveWay(segments[i+1:]) }); err != nil {
				return err
			}
			return events.Commit(ctx, s.end)
		})
		if err != nil {
			// Later segments may be waiting for this one's locks. Their errors add nothing to its own.
			_ = s.session.Rollback(ctx)
			_ = giveWay(segments[i+1:])
			w.keepOthers(0)
			return err
		}
		close(s.committed)
	}
	w.turns.Store(new(sessions[last:]))
	return segments[last].writeInTurn(ctx, func() error { return nil })
}

func (s *segment) write(ctx context.Context, changes *change.Buffer) error {
	if changes.Len() == 0 {
		return nil
	}
	return s.session.writeAlone(ctx, sink.Events{Buffer: changes, Replay: s.replay})
}

// writeEarly returns when the earlier segments have committed, or when it has given way. The server cannot see
// that a segment waits for its turn, so it would find no deadlock if an earlier one waited for its locks.
// That happens over a unique value, and behind an ALTER TABLE that is queued.
func (s *segment) writeEarly(ctx context.Context, earlier []*segment, recalled <-chan struct{}) error {
	began := time.Now()
	if s.write(ctx, s.early) != nil {
		// The error may be for a state that the source never had. If it is not, it comes again in the segment's turn.
		return s.session.Rollback(ctx)
	}
	hold := min(leastHold+time.Since(began), s.session.spec().TaskTimeout/4)
	for _, other := range earlier {
		select {
		case <-other.committed:
		case <-recalled:
			return s.session.Rollback(ctx)
		case <-time.After(hold):
			return s.session.Rollback(ctx)
		}
	}
	s.wroteEarly = true
	return nil
}

// writeInTurn writes what the segment has yet to. A failure may be the doing of later segments, as a deadlock
// is, so only a failure after they have given way counts.
func (s *segment) writeInTurn(ctx context.Context, giveWay func() error) error {
	if err := s.attempt.Wait(); err != nil {
		return err
	}
	rest := s.all
	if s.wroteEarly {
		rest = &s.late
	}
	failure := s.write(ctx, rest)
	if failure == nil {
		return nil
	}
	if errors.Is(failure, task.ErrFenced) || s.session.Rollback(ctx) != nil {
		return failure
	}
	if err := giveWay(); err != nil {
		return err
	}
	return s.write(ctx, s.all)
}
