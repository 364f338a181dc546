package pipeline

import (
	"context"
	"fmt"
	"sync"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/reader/plan"
)

// stream is the work of a stream task: it carries out the planner's commands, and stores its state.
// One goroutine owns the writer and the planner. Others get at them through decide.
type stream struct {
	*Pipeline
	writer  *output
	planner *plan.Planner
	// session is that of the live tables, and is nil unless there is work beside them.
	session *session
	// following is held during each comparison of the schemas.
	following sync.Mutex
	// followed is nil unless the schema is followed beside the session.
	followed *schema.Stream
	// calls are the calls of Sync that have been taken and not yet answered.
	calls []syncAnswer
}

// job describes the task's job to the planner.
func (p *Pipeline) job() plan.Job {
	return plan.Job{
		Spec: &p.task.Spec, Needs: p.ends.Sink.Needs(), Resyncs: p.task.Resyncs,
		Shadow: func(run int, table change.Name) change.Name { return p.ends.Store.Shadow(p.task.ID.Job, run, table) },
	}
}

func (p *Pipeline) runStream(ctx context.Context, writer *output, entry ledger.Entry) error {
	if entry.State == nil && p.task.Known != nil {
		return fault.Stopf(fault.Remedyf("point `to` at the database that the job was writing to, or %s", fault.Resync),
			"the job had reached %s, but the sink %s has no record of it", p.task.Known, p.task.Spec.To)
	}
	planner, err := plan.Open(p.job(), entry)
	if err != nil {
		return err
	}
	s := &stream{Pipeline: p, writer: writer, planner: planner}
	s.announce()
	for {
		if err := s.flush(ctx); err != nil {
			return s.explain(err)
		}
		command := planner.Next()
		if _, finished := command.(plan.Finish); finished {
			if err := s.finishSchema(ctx); err != nil {
				return s.explain(err)
			}
			return s.finishCounters(ctx)
		}
		// A catch-up deals with changes to its own tables, so any that come back here are to live ones.
		if err := planner.Revised(s.execute(ctx, command)); err != nil {
			return s.explain(err)
		}
	}
}

func (s *stream) execute(ctx context.Context, command plan.Command) error {
	switch command := command.(type) {
	case plan.Survey:
		return s.beginRun(ctx, command)
	case plan.Background:
		return s.directRun(ctx, command)
	case plan.CatchUp:
		return s.catchUp(ctx, command)
	case plan.Alter, plan.Swap:
		s.enter(schemaStep(command))
		_, err := s.changeSchema(ctx, command)
		return err
	case plan.Join:
		return s.planner.Joined(s.ends.Source.Join)
	case plan.Resume:
		s.planner.Resumed()
		return nil
	default:
		return fmt.Errorf("the stream cannot carry out %T", command)
	}
}

// beside does the work of a command while the live tables stream, if the job follows the log.
func (s *stream) beside(ctx context.Context, command plan.Command, work helper) error {
	if s.planner.Log != plan.LogFollowed {
		return work(ctx)
	}
	s.session = s.newSession(s.planner.Beside(command))
	defer func() { s.session = nil }()
	helpers := []helper{work}
	if s.planner.Streams() && s.writer.store != nil {
		helpers = append(helpers, s.session.followCounters)
	}
	if s.followed = s.toFollow(); s.followed != nil {
		helpers = append(helpers, s.followSchema)
	}
	return s.session.run(ctx, helpers...)
}

// decide lets the planner take a result, and stores the outcome before any other commit can.
func (s *stream) decide(ctx context.Context, report func(context.Context) error) error {
	do := func(ctx context.Context) error {
		if err := report(ctx); err != nil {
			return err
		}
		return s.flush(ctx)
	}
	if s.session == nil {
		return do(ctx)
	}
	return s.session.between(do)
}

// newSession prepares to follow the log with the live tables, or with those of the run.
func (s *stream) newSession(reading plan.Reading) *session {
	planner := s.planner
	session := s.Pipeline.newSession(s.writer, reading, s.store)
	session.live = reading.Set == &planner.Live
	session.streaming = planner.Streams() || planner.Run == nil
	// The job's lag is that of the live tables or, while there are none, that of the run's.
	if planner.Streams() {
		session.measuresLag = session.live
	} else {
		session.measuresLag = reading.Reads && (!session.live || !planner.Copying())
	}
	return session
}

// explain spells a remedy's commands while the tables are known: a sink names them as it has them,
// and `baton resync` as the source does.
func (s *stream) explain(err error) error {
	named := s.task.Spec.ForRemedies()
	named.Sources = map[change.Name]change.Name{}
	for _, t := range s.planner.Tables() {
		named.Sources[t.Into] = t.Name
	}
	return named.Explain(err)
}

// store is the storeFunc of the stream's sessions.
func (s *stream) store(ctx context.Context, mapped uint64, whole bool) (err error) {
	entry := ledger.Entry{Unit: task.Stream, Position: s.planner.Position()}
	if whole {
		s.planner.Mapped += mapped
		if entry, err = s.planner.Entry(); err != nil {
			return err
		}
	}
	if err := s.writer.Commit(ctx, entry); err != nil {
		return err
	}
	s.stored(entry)
	return nil
}

// flush stores what the planner has decided since it was last called.
func (s *stream) flush(ctx context.Context) error {
	save, err := s.planner.Flush()
	switch {
	case err != nil, len(save.Entries) == 0:
		return err
	case save.Plan:
		err = s.writer.Plan(ctx, save.Entries)
	default:
		err = s.writer.Commit(ctx, save.Entries[0])
	}
	if err != nil {
		return err
	}
	s.announce()
	s.stored(save.Entries[0])
	return nil
}

// stored reports that an entry is durable.
func (s *stream) stored(entry ledger.Entry) {
	s.planner.Stored(entry)
	s.watchdog.beat()
	s.report(func(progress *task.Progress) {
		progress.Position, progress.MappedValues, progress.Advanced = entry.Position, s.planner.Mapped, true
	})
}

// announce reports the state.
func (s *stream) announce() {
	planner, notes := s.planner, s.planner.Notes()
	s.report(func(progress *task.Progress) {
		progress.Position, progress.MappedValues, progress.Tables = planner.Position(), planner.Mapped, notes
		progress.Repairs = planner.Repairs()
		s.lag.behindSince = planner.BehindSince()
		if run := planner.Run; run != nil && len(planner.Live.Tables) == 0 {
			progress.Phase = task.CatchingUp
			if run.Stage == plan.Copying {
				progress.Phase = task.Copying
			}
		}
	})
}
