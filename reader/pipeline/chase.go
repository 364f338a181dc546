package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// The live tables wait while the stream replays the log over a copy. So it first lends the run to a
// chase: a task that follows the log with those tables alone, until little is left to replay.

const (
	// chaseInterval is how often the stream reads a chase's checkpoint, and the time within which a
	// chase must get to the log's end to count as level.
	chaseInterval = time.Second
	// mostSetbacks ends a chase that does not gain on the source.
	mostSetbacks = 3
	// The stream's next legs read again all the log that the source keeps for the job. So a chase that is
	// level goes on while that is more than littleRetained, for as long as a source needs to let go of
	// it: PostgreSQL does so every 15 s.
	littleRetained, longestLinger = 128 << 20, 20 * time.Second
)

// beginChase stores the task.
func (s *stream) beginChase(ctx context.Context) error {
	run := s.state.Run
	lent := &streamState{
		Run:      &copyRun{lane: run.lane, Stage: run.Stage, Position: run.Position, ReplayUntil: run.ReplayUntil},
		Resynced: s.state.Resynced,
	}
	run.Chasing = true
	return s.storeSplits(ctx, []splitState{{Stage: chasing, Path: []string{s.runName(), string(run.Stage)}, Chase: lent}})
}

// awaitChase has the task done, and takes the run back.
func (l *leg) awaitChase(ctx context.Context) error {
	l.describe("replaying the log over the copied tables")
	defer l.describe("")
	for run := l.state.Run; ; {
		ref, split, err := l.trailChase(ctx)
		if err != nil || len(run.Members) == 0 {
			return err
		}
		if split.Done {
			return l.between(ctx, func(ctx context.Context) error {
				l.mapped += split.Chase.Mapped
				if run.Chasing = false; run.awaitsIndexes(l.ends.Sink.Needs()) {
					return l.build(ctx, indexing)
				}
				return l.storeSplits(ctx, nil)
			})
		}
		if err := l.runChase(ctx, ref); err != nil {
			return err
		}
	}
}

// runChase returns when the task has completed.
func (l *leg) runChase(ctx context.Context, ref task.SplitRef) error {
	group, ctx := guard.WithContext(ctx)
	completed := make(chan struct{})
	group.Go(func() error {
		defer close(completed)
		return l.runSplits(ctx, l, task.CopyOrder{Pending: []task.SplitRef{ref}})
	})
	group.Go(func() error {
		for {
			select {
			case <-completed:
				return nil
			case <-time.After(chaseInterval):
			}
			if _, _, err := l.trailChase(ctx); err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

// trailChase takes over the task's checkpoint, and lets the source drop the log before it.
func (l *leg) trailChase(ctx context.Context) (task.SplitRef, *splitState, error) {
	ref, split := new(task.SplitRef), new(splitState)
	err := l.between(ctx, func(ctx context.Context) error {
		entries, err := l.writer.Splits(ctx)
		if err == nil && len(entries) == 1 {
			*split, err = decodeState[splitState](entries[0].State)
		}
		if err != nil {
			return err
		}
		if split.Chase == nil {
			return fault.Stopf(fault.Resync, "the sink's ledger has lost the record of how far the log was replayed over a copy")
		}
		ref.Unit, ref.Path = entries[0].Unit, split.Path
		return l.takeOver(ctx, split.Chase)
	})
	if err != nil {
		return task.SplitRef{}, nil, err
	}
	return *ref, split, nil
}

func (l *leg) takeOver(ctx context.Context, lent *streamState) error {
	run, members := l.state.Run, l.state.Run.byName()
	changed := !run.Position.Covers(lent.Run.Position.Position)
	run.Position, run.ReplayUntil, run.SourceState = lent.Run.Position, lent.Run.ReplayUntil, lent.Run.SourceState
	for _, a := range lent.Away {
		if members[a.Name] != nil {
			l.state.sendAway(a.Name, a.Reason, a.Left)
			changed = true
		}
	}
	if !changed {
		return nil
	}
	if err := l.save(ctx); err != nil {
		return err
	}
	l.log.Keep(l.state.keep(run.Position.Position))
	return nil
}

// chase is the work of the task. Wherever it ends, the stream can go on from its checkpoint.
func (p *Pipeline) chase(ctx context.Context, writer *output, split *splitState) error {
	s := &stream{Pipeline: p, writer: writer, state: *split.Chase, split: split}
	split.Chase = &s.state
	s.dropOverruled()
	for len(s.state.Run.Members) > 0 {
		err := s.runLeg(nil).run(ctx, keepUp)
		if errors.Is(err, source.ErrOneReader) {
			slog.WarnContext(ctx, "the job's other tables will wait while the log is replayed over a copy", "job", p.task.Spec.Name, "cause", err)
			return writer.Rollback(ctx)
		}
		if err == nil {
			return nil
		}
		if err := s.abandon(ctx, err); err != nil {
			return err
		}
	}
	return nil
}

// keepUp goes to the log's end again and again, until that is quick or gets no quicker.
func keepUp(ctx context.Context, l *leg) error {
	var levelSince time.Time
	var before time.Duration
	for setbacks := 0; ; {
		began := time.Now()
		if _, err := l.reach(ctx); err != nil {
			return err
		}
		took := time.Since(began)
		if took > chaseInterval && before > 0 && took >= before {
			setbacks++
		}
		if before = took; took > chaseInterval && setbacks < mostSetbacks {
			continue
		}
		if levelSince.IsZero() {
			levelSince = time.Now()
		}
		backlog, err := l.audit(ctx)
		if err != nil || backlog.RetainedBytes <= littleRetained || time.Since(levelSince) >= longestLinger {
			return err
		}
		if err := sleep(ctx, chaseInterval-took); err != nil {
			return err
		}
	}
}
