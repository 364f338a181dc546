package pipeline

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/reader/plan"
)

const (
	defaultSplitBytes = 32 << 20
	// rawSplitBytes is larger, since nobody decodes them and smaller splits would spend much of their time on connecting.
	// Larger ones would often span a checkpoint of the sink, which then logs their pages twice.
	rawSplitBytes = 64 << 20

	pinStep = "fixing the copy's start position, which waits for transactions that are open at the source"
	// awaitedInterval is how often a source that keeps a copy waiting is asked what for.
	awaitedInterval = time.Second
)

// beginRun streams the live tables until others need a copy or a repair, and then prepares that.
func (s *stream) beginRun(ctx context.Context, survey plan.Survey) (err error) {
	if err := s.discard(ctx, survey.Discard); err != nil {
		return err
	}
	var found engine.Preflight
	if s.planner.Log == plan.LogFollowed {
		s.describe("")
		err = s.beside(ctx, survey, func(ctx context.Context) (err error) {
			found, err = s.watch(ctx)
			return err
		})
	} else {
		s.describe("running preflight")
		found, err = s.survey(ctx)
	}
	if err != nil {
		return err
	}
	prepare, needed := s.planner.Surveyed(found)
	if !needed {
		return nil
	}
	return s.prepare(ctx, prepare)
}

// discard removes the shadows of runs that will not finish.
func (s *stream) discard(ctx context.Context, shadows []change.Name) error {
	if len(shadows) == 0 {
		return nil
	}
	s.enter("removing unfinished copies from the sink")
	if err := s.host.RunSplits(ctx, task.CopyOrder{}); err != nil {
		return err
	}
	var kept []change.Name
	for _, shadow := range shadows {
		// One that somebody is reading, as a backup does, can go before the next copy.
		if err := s.writer.store.Discard(ctx, shadow); errors.As(err, new(*sink.Blocked)) {
			kept = append(kept, shadow)
		} else if err != nil {
			return err
		}
	}
	s.planner.Discarded(kept)
	return s.flush(ctx)
}

func (s *stream) survey(ctx context.Context) (engine.Preflight, error) {
	found := s.ends.Inspect(ctx, s.task.ID, s.planner.Missing())
	return s.planner.Judge(found, time.Now())
}

func (s *stream) prepare(ctx context.Context, prepare plan.Prepare) error {
	var division plan.Division
	var changed bool
	err := s.beside(ctx, prepare, func(ctx context.Context) (err error) {
		division, err = s.divide(ctx, prepare)
		// The next survey describes the table anew. An error would cut the live tables off in mid-transaction.
		if changed = errors.Is(err, source.ErrChanged); changed {
			return nil
		}
		return err
	})
	if err != nil || changed {
		return err
	}
	s.enter("creating tables in the sink")
	create := s.planner.Prepared(prepare, division)
	for _, t := range s.planner.Run.Tables {
		if t.Reason != "" {
			slog.InfoContext(ctx, "reading a table from the source", "job", s.task.Spec.Name, "table", t.Name, "reason", t.Reason)
		}
	}
	for _, shadow := range create.Discard {
		if err := s.writer.store.Discard(ctx, shadow); err != nil {
			return err
		}
	}
	return s.create(ctx, prepare, create)
}

func (s *stream) divide(ctx context.Context, prepare plan.Prepare) (division plan.Division, err error) {
	if prepare.Pin {
		if division.Start, err = s.pin(ctx, prepare.Sources()); err != nil {
			return division, err
		}
	}
	if !prepare.Divide {
		return division, nil
	}
	s.describe("planning the copy")
	if division.SplitBytes, err = splitBytes(s.usualSplitBytes()); err != nil {
		return division, err
	}
	division.Ranges, err = s.ends.Source.Divide(ctx, s.task.ID, prepare.Sources(), prepare.Whole, division.SplitBytes)
	return division, err
}

// pin fixes a copy's start position. While that takes long, the job's status names what it waits for.
func (s *stream) pin(ctx context.Context, tables []change.Table) (start offsets.Checkpoint, err error) {
	s.describe(pinStep)
	err = await.Ticking(ctx, awaitedInterval, s.nameAwaited, func(ctx context.Context) (err error) {
		start, err = s.ends.Source.Pin(ctx, s.task.ID, tables, s.host.AwaitLease)
		return err
	})
	return start, err
}

// nameAwaited does not use describe, because news of a wait is no progress.
func (s *stream) nameAwaited(ctx context.Context) error {
	if err := s.host.AwaitLease(ctx); err != nil {
		return err
	}
	awaited, err := s.ends.Source.Awaited(ctx, s.task.ID)
	if err != nil {
		return nil //nolint:nilerr // the copy can do without the names
	}
	detail := pinStep
	if awaited != "" {
		detail += ", such as " + awaited
	}
	s.report(func(progress *task.Progress) { progress.Detail = detail })
	return nil
}

// usualSplitBytes makes a split about ten seconds' worth of a copy rate, since each is read at full speed.
func (s *stream) usualSplitBytes() int {
	const seconds, least = 10, 1 << 20
	switch spec := &s.task.Spec; {
	case spec.CopyRowsPerSecond > 0:
		return min(max(spec.CopyRowsPerSecond*seconds*plan.TypicalRowBytes, least), defaultSplitBytes)
	case s.writer.extras.Raw != nil && spec.From.Engine() == spec.To.Engine():
		return rawSplitBytes
	default:
		return defaultSplitBytes
	}
}

func splitBytes(unlessSet int) (int64, error) {
	text := cmp.Or(os.Getenv("BATON_SPLIT_BYTES"), strconv.Itoa(unlessSet))
	size, err := strconv.ParseInt(text, 10, 64)
	if err != nil || size < 1 {
		return 0, fault.Stopf("set it to a number of bytes, or unset it", "BATON_SPLIT_BYTES on the reader is %q", text)
	}
	return size, nil
}
