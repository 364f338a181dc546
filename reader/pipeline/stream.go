package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-cdc/baton/job"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/source"
	"github.com/baton-cdc/baton/task"
)

// auditInterval bounds how long a table that lost its replica identity stays published.
const auditInterval = 2 * time.Second

// stream is the work of a stream task. One goroutine owns the writer, the state and the checkpoint.
type stream struct {
	*Pipeline
	writer     sink.Writer
	log        source.Log
	state      streamState
	checkpoint offsets.Checkpoint // as stored in the ledger
	syncs      chan *syncRequest
	group      *errgroup.Group // the task's goroutines; the first error ends them all
}

func (p *Pipeline) runStream(ctx context.Context, writer sink.Writer, entry sink.Entry) (err error) {
	if entry.State == nil {
		if entry, err = p.plan(ctx, writer); err != nil {
			return err
		}
	}
	s := &stream{Pipeline: p, writer: writer, syncs: make(chan *syncRequest)}
	if s.state, err = decodeState[streamState](entry.State); err != nil {
		return err
	}
	s.checkpoint = offsets.Checkpoint{Position: entry.Position, Memo: s.state.Memo}
	if s.checkpoint.ReplayUntil, err = offsets.Decode(s.state.ReplayUntil); err != nil {
		return err
	}
	p.report(func(progress *task.Progress) {
		progress.Position, progress.MappedValues = entry.Position, s.state.Mapped
	})
	if p.task.Spec.Mode == job.Snapshot {
		return s.snapshot(ctx)
	}

	p.describe("connecting to the source")
	if err := p.host.AwaitLease(ctx); err != nil {
		return err
	}
	if s.log, err = p.ends.Source.Follow(ctx, p.task.ID, s.state.Tables, s.checkpoint); err != nil {
		return err
	}
	defer s.log.Close()
	s.group, ctx = errgroup.WithContext(ctx)
	s.group.Go(func() error { return s.auditRegularly(ctx) })
	s.group.Go(func() error { return s.replicate(ctx) })
	return s.group.Wait()
}

// snapshot runs a job that only copies.
func (s *stream) snapshot(ctx context.Context) error {
	if s.state.Stage == streaming {
		return nil
	}
	if err := s.copy(ctx); err != nil {
		return err
	}
	if err := s.use(ctx, s.writer, s.state.Tables); err != nil {
		return err
	}
	if err := s.writer.AdvanceCounters(ctx, nil); err != nil {
		return err
	}
	return s.finishReplay(ctx)
}

// replicate finishes the copy if need be, and then applies the log until an error ends it.
func (s *stream) replicate(ctx context.Context) (err error) {
	if s.state.Stage == copying {
		if err := s.copy(ctx); err != nil {
			return err
		}
		next := s.checkpoint
		if next.ReplayUntil, err = s.log.Head(ctx); err != nil {
			return err
		}
		if err := s.commit(ctx, next, replaying); err != nil {
			return err
		}
	}
	if err := s.use(ctx, s.writer, s.state.Tables); err != nil {
		return err
	}
	s.describe("waiting for the source to find the position")
	s.watchdog.inSetup.Store(true)
	changes := newQueue(ctx, &s.watchdog)
	options := source.ReadOptions{ReplayUntil: s.checkpoint.ReplayUntil, Cuts: s.state.Cuts, CompleteRows: s.alwaysReplays()}
	s.group.Go(func() error { return s.log.Read(ctx, options, changes) })
	select {
	case <-changes.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.describe("")
	s.watchdog.inSetup.Store(false)
	s.announceStage(ctx)
	return s.apply(ctx, changes)
}

// alwaysReplays reports whether the sink can differ from the source's state at the checkpoint for good.
func (s *stream) alwaysReplays() bool {
	return s.task.Spec.Mode == job.Latest || s.ends.Sink.Traits().AlwaysReplay
}

// finishReplay builds what an inconsistent sink could have broken.
func (s *stream) finishReplay(ctx context.Context) error {
	s.describe("building indexes")
	advice, err := s.writer.BuildIndexes(ctx, s.state.Tables)
	if err != nil {
		return err
	}
	for _, finding := range advice {
		slog.WarnContext(ctx, finding.Message, "job", s.task.Spec.Name, "fix", finding.Fix)
	}
	if err := s.use(ctx, s.writer, s.state.Tables); err != nil {
		return err
	}
	s.describe("")
	s.state.Cuts = nil
	return s.commit(ctx, s.checkpoint, streaming)
}

func (s *stream) announceStage(ctx context.Context) {
	phase := task.CatchingUp
	if s.state.Stage == streaming {
		phase = task.Streaming
		s.group.Go(func() error { return s.serveSyncs(ctx) })
	}
	s.report(func(progress *task.Progress) { progress.Phase = phase })
}

// commit is the one place that acknowledges: sink and checkpoint durable, then the source told.
func (s *stream) commit(ctx context.Context, next offsets.Checkpoint, reached stage) (err error) {
	entry := sink.Entry{Unit: task.Stream, Position: next.Position}
	replayUntil := ""
	if reached == replaying {
		replayUntil = offsets.Encode(next.ReplayUntil)
	}
	if reached != s.state.Stage || replayUntil != s.state.ReplayUntil || !bytes.Equal(next.Memo, s.state.Memo) || s.mapped > 0 {
		s.state.Mapped, s.mapped = s.state.Mapped+s.mapped, 0
		s.state.Stage, s.state.ReplayUntil, s.state.Memo = reached, replayUntil, next.Memo
		if entry.State, err = json.Marshal(s.state); err != nil {
			return err
		}
	}
	if err := s.writer.Commit(ctx, entry); err != nil {
		return err
	}
	s.checkpoint = next
	if s.log != nil {
		s.log.Confirm(next.Position)
	}
	s.watchdog.beat()
	s.report(func(progress *task.Progress) {
		progress.Position, progress.Advanced, progress.MappedValues = next.Position, true, s.state.Mapped
	})
	return nil
}

func (s *stream) auditRegularly(ctx context.Context) error {
	ticker := time.NewTicker(auditInterval)
	defer ticker.Stop()
	for {
		if err := s.audit(ctx); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *stream) audit(ctx context.Context) error {
	backlog, err := s.log.Audit(ctx)
	if err == nil {
		s.report(func(progress *task.Progress) {
			progress.LagBytes, progress.RetainedBytes = backlog.LagBytes, backlog.RetainedBytes
		})
	}
	return err
}
