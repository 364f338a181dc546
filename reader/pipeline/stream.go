package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// stream is the work of a stream task: a loop that takes whatever step the ledger's state calls
// for. Every step ends in a state from which any later task can go on. One goroutine owns the
// writer, the state and the position.
type stream struct {
	*Pipeline
	writer *output
	state  streamState
	// position is the live tables', or the copy run's while there are none. It is nil before the
	// first copy, and in a job without a log.
	position offsets.Position

	surveyor surveyor
	// split is set in a chase, whose entry holds the state.
	split *splitState
}

func (p *Pipeline) runStream(ctx context.Context, writer *output, entry ledger.Entry) (err error) {
	s := &stream{Pipeline: p, writer: writer, state: streamState{versioned: currentFormat}, position: entry.Position}
	if entry.State != nil {
		if s.state, err = decodeState[streamState](entry.State); err != nil {
			return err
		}
	} else if p.task.Known != nil {
		return fault.Stopf(fault.Remedyf("point `to` at the database that the job was writing to, or %s", fault.Resync),
			"the job had reached %s, but the sink %s has no record of it", p.task.Known, p.task.Spec.To)
	}
	if s.state.Logged {
		s.ends = s.ends.WithLog()
	}
	s.announce()
	if s.takeOrders() {
		err = s.save(ctx)
	}
	for err == nil && !s.finished() {
		err = s.step(ctx)
	}
	if err != nil {
		return s.explain(err)
	}
	return s.finishCounters(ctx)
}

// explain spells a remedy's commands while the tables are known: a sink names them as it has them,
// and `baton resync` as the source does.
func (s *stream) explain(err error) error {
	named := s.task.Spec.ForRemedies()
	named.Sources = map[change.Name]change.Name{}
	for _, m := range s.state.members() {
		named.Sources[m.Into] = m.Source.Name
	}
	return named.Explain(err)
}

// finished is true only of a job that only copies.
func (s *stream) finished() bool {
	return s.task.Spec.Mode == job.Snapshot && !s.state.copying()
}

// logless reports whether the job has no log to replay.
func (s *stream) logless() bool { return s.task.Spec.Mode == job.Snapshot && !s.state.Logged }

func (s *stream) step(ctx context.Context) (err error) {
	switch {
	case len(s.state.Altering) > 0:
		return s.alter(ctx)
	case s.state.Run != nil:
		err = s.advanceRun(ctx)
	case s.state.resumable():
		return s.resume(ctx)
	default:
		err = s.beginRun(ctx)
	}
	// A catch-up deals with changes to its own tables, so these are to live ones.
	if reshaped, ok := errors.AsType[*source.Reshaped](err); ok {
		return s.revise(ctx, reshaped)
	}
	return err
}

// takeOrders acts on new resync requests and on changes to the job file, and reports whether there were any.
func (s *stream) takeOrders() (changed bool) {
	recovered := s.state.recoverSwapped()
	changed = s.dropOverruled() || recovered
	taken := s.state.Resynced
	for _, request := range s.task.Resyncs {
		if request.Serial <= taken {
			continue
		}
		s.state.Resynced, changed = max(s.state.Resynced, request.Serial), true
		if request.Table == (change.Name{}) {
			s.state.Run, s.state.Live.SourceState, s.position = nil, nil, nil
		}
	}
	return changed
}

func (s *stream) dropOverruled() (changed bool) {
	for _, m := range s.state.members() {
		if reason, left := s.overruled(&m.Table); reason != "" {
			s.state.sendAway(m.Source.Name, reason, left)
			changed = true
		}
	}
	return s.redact() || changed
}

// overruled says why the job file, or a resync request that has not been taken up, forbids going
// on with a table. Left means that it is not to be copied again either.
func (s *stream) overruled(t *transform.Table) (reason string, left bool) {
	name, now := t.Source.Name, transform.Of(&s.task.Spec, transform.Redact(&s.task.Spec, t.Source))
	asked := func(r task.Resync) bool {
		return r.Serial > s.state.Resynced && (r.Table == name || r.Table == change.Name{})
	}
	switch selected, _ := s.task.Spec.Select([]change.Name{name}); {
	case slices.ContainsFunc(s.task.Resyncs, asked):
		return "a resync was asked for", false
	case len(selected) == 0:
		return "the job no longer selects it", true
	case now.Into != t.Into || !slices.Equal(now.Omit, t.Omit):
		return "the job's rename or exclude_columns changed", false
	default:
		return "", false
	}
}

// alwaysReplays reports whether the sink can differ from the source's state at the checkpoint for good.
func (s *stream) alwaysReplays() bool {
	return s.task.Spec.Mode == job.Latest || s.ends.Sink.Needs().AlwaysReplay
}

// entry returns the stream's ledger entry, with its whole state.
func (s *stream) entry() (entry ledger.Entry, err error) {
	s.state.Mapped, s.mapped = s.state.Mapped+s.mapped, 0
	if s.split != nil {
		entry.Unit = s.task.ID.Unit
		entry.State, err = json.Marshal(s.split)
		return entry, err
	}
	if run := s.state.Run; run != nil && len(s.state.Live.Members) == 0 {
		s.position, s.state.Live.SourceState = run.Position.Position, run.SourceState
	}
	entry = ledger.Entry{Unit: task.Stream, Position: s.position}
	entry.State, err = json.Marshal(s.state)
	return entry, err
}

// save commits the sink's open transaction, if there is one, with the state and the position.
func (s *stream) save(ctx context.Context) error {
	entry, err := s.entry()
	if err == nil {
		err = s.writer.Commit(ctx, entry)
	}
	if err == nil {
		s.announce()
		s.stored()
	}
	return err
}

// stored reports that the position is durable.
func (s *stream) stored() {
	s.watchdog.beat()
	s.report(func(progress *task.Progress) {
		progress.Position, progress.MappedValues, progress.Advanced = s.position, s.state.Mapped, true
	})
}

// announce reports the state.
func (s *stream) announce() {
	notes := s.surveyor.notes(&s.state)
	s.report(func(progress *task.Progress) {
		progress.Position, progress.MappedValues, progress.Tables = s.position, s.state.Mapped, notes
		s.lag.behindSince = s.state.behindSince()
		if run := s.state.Run; run != nil && len(s.state.Live.Members) == 0 {
			if progress.Phase = task.CatchingUp; run.Stage == copying {
				progress.Phase = task.Copying
			}
		}
	})
}
