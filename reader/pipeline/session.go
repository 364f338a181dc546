package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/memlimit"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/reader/plan"
)

// auditInterval bounds how long a table that lost its replica identity stays published.
const auditInterval = 2 * time.Second

// reshapingInterval is how often the source is asked whether a change is still on its way.
const reshapingInterval = 200 * time.Millisecond

// leastAuditTimeout lets an audit wait behind a lock at the source, however short the job's timeout is.
const leastAuditTimeout = time.Minute

// session is one stretch of following the log for a fixed set of tables. While it runs, the task's
// state changes only on the applier's goroutine, and the set only in its checkpoint.
type session struct {
	*Pipeline
	writer  *output
	set     *plan.Set
	options source.ReadOptions
	reads   bool
	store   storeFunc
	// live is set for the job's live tables, streaming if the job counts as streaming meanwhile, and
	// measuresLag if the job's lag is that of these tables.
	live, streaming, measuresLag bool

	tables []transform.Table
	// checkpoint is the set's, as stored. Only the applier's goroutine uses it.
	checkpoint offsets.Checkpoint
	// spoiled means that a request has failed, and may have left a state that must not be stored.
	spoiled bool

	// applying ends when the applier has returned, and never sooner.
	applying context.Context

	log      source.Log
	requests chan *request
	endings  chan ending
}

// storeFunc commits the writer's transaction with the task's entry, and adds the mapped values to
// its count. Unless it is to be whole, only the position has changed.
type storeFunc func(ctx context.Context, mapped uint64, whole bool) error

// ending asks the applier to end the session.
type ending struct {
	err error // nil, or *source.Reshaped
	// drain means that the source has stopped at the right place, and all that it committed must be applied.
	drain bool
}

// request asks the applier to say when the checkpoint covers a position, or any if that is nil.
type request struct {
	head    offsets.Position
	then    func(context.Context) error // if set, the applier first does this, with no transaction open
	reached chan offsets.Position
}

// helper runs beside the applier. The session ends when one returns.
type helper func(context.Context) error

func (p *Pipeline) newSession(writer *output, reading plan.Reading, store storeFunc) *session {
	s := &session{
		Pipeline: p, writer: writer, set: reading.Set, options: reading.Options, reads: reading.Reads, store: store,
		tables: reading.Set.Written(), checkpoint: reading.Set.Checkpoint(), requests: make(chan *request), endings: make(chan ending),
	}
	s.options.CompleteRows = p.alwaysReplays() && !p.ends.Sink.Needs().Events
	return s
}

// alwaysReplays reports whether the sink can differ from the source's state at the checkpoint for good.
func (p *Pipeline) alwaysReplays() bool {
	return p.task.Spec.Mode == job.Latest || p.ends.Sink.Needs().AlwaysReplay
}

// run applies the log on the calling goroutine, while others read it, audit it and do the work.
func (s *session) run(ctx context.Context, work ...helper) (err error) {
	s.watchdog.beat()
	// Only the stream's setup timeout grows until it suffices, so a catch-up task has the task timeout throughout.
	s.watchdog.inSetup.Store(s.reads && s.task.ID.Unit == task.Stream)
	if err := s.host.AwaitLease(ctx); err != nil {
		return err
	}
	if s.log, err = s.ends.Source.Follow(ctx, s.task.ID, s.set.Sources(), s.checkpoint); err != nil {
		return err
	}
	defer s.log.Close()
	if err := s.writer.Use(ctx, transform.Sinks(s.tables)); err != nil {
		return recopyOutdated(err)
	}

	// Only a failure may interrupt the writer, which outlives the session.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	aside, cancel := context.WithCancel(ctx)
	share := memlimit.Process.Join(batchBytes)
	defer share.Leave()
	changes := newQueue(aside, &s.watchdog, share, s.options.Until)
	changes.mostTables = s.writer.extras.TablesPerCommit
	helpers := guard.NewGroup()
	applying, applied := context.WithCancel(context.Background())
	s.applying = applying
	stopHelpers := func() {
		cancel()
		applied()
		_ = helpers.Wait() // each has passed its own error on
	}
	defer stopHelpers()
	start := func(drain bool, help func() error) {
		helpers.Go(func() error {
			err := guard.Call(help)
			if _, reshaped := errors.AsType[*source.Reshaped](err); err == nil || reshaped {
				select {
				case s.endings <- ending{err: err, drain: drain}:
				case <-aside.Done():
				}
			} else if aside.Err() == nil {
				fail(err)
			}
			return nil
		})
	}
	changes.delivery.position = s.checkpoint.Position
	start(false, func() error { return s.auditRegularly(aside, changes, fail) })
	if s.reads {
		start(true, func() error { return changes.fill(s.log, s.options) })
	}
	for _, help := range work {
		start(false, func() error { return help(aside) })
	}
	err = s.apply(ctx, changes)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !s.spoiled {
		err = recopyOutdated(err)
	}
	if fault.NeedsPerson(err) && !s.spoiled {
		// The audit comes first, because to interrupt a helper may cost the log its connection.
		explained := s.explainRefusal(ctx, err)
		stopHelpers() // one of them may be using the follower
		switch err = s.relax(ctx, s.writer, s.tables, err); {
		case errors.Is(err, errRelaxed) && s.live:
			err = new(source.Reshaped) // the tables go on in a new session
		case fault.NeedsPerson(err):
			err = explained
		}
	}
	if err == nil || errors.As(err, new(*source.Reshaped)) {
		rollbackErr := s.writer.Rollback(ctx)
		// A helper that fails meanwhile interrupts the rollback, and only its error says what went wrong.
		return cmp.Or(context.Cause(ctx), rollbackErr, err)
	}
	return err
}

// explainRefusal looks for a change at the source that allowed what the sink has refused, and otherwise
// returns the refusal. Which table it concerns is not known, so every one that was altered lately is copied again.
func (s *session) explainRefusal(ctx context.Context, refusal error) error {
	_, err := s.log.Audit(ctx)
	if errors.As(err, new(*source.Reshaped)) {
		return err
	}
	altered := s.log.RecentlyAltered()
	if err != nil || len(altered) == 0 {
		return refusal
	}
	outdated := &sink.Outdated{Reasons: map[int]string{}}
	for _, table := range altered {
		outdated.Reasons[table] = "the sink refused rows from around the time when it was altered"
	}
	return recopyOutdated(outdated)
}

// recopyOutdated turns a sink's call for a new copy of some of a session's tables into the end of that session.
func recopyOutdated(err error) error {
	outdated, ok := errors.AsType[*sink.Outdated](err)
	if !ok {
		return err
	}
	reshaped := new(source.Reshaped)
	for table, reason := range outdated.Reasons {
		reshaped.Revisions = append(reshaped.Revisions, source.Revision{Table: table, Doubt: reason})
	}
	return errors.Join(reshaped, sink.ErrNeedsCopy)
}

// commit is the one place that acknowledges: sink and checkpoint durable, then the source told.
func (s *session) commit(ctx context.Context, next offsets.Checkpoint) error {
	mapped := s.writer.takeMapped()
	whole := !s.live || mapped > 0 || !bytes.Equal(next.SourceState, s.checkpoint.SourceState)
	s.set.MoveTo(next)
	if err := s.store(ctx, mapped, whole); err != nil {
		// A refusal may end in a revision, which must not store a position past the rows that were lost.
		s.set.MoveTo(s.checkpoint)
		return err
	}
	s.checkpoint = next
	s.log.Confirm(next.Position)
	return nil
}

// reach returns when the sink holds all that the source had at the call.
func (s *session) reach(ctx context.Context) (reached offsets.Position, err error) {
	head, err := s.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	return s.ask(ctx, &request{head: head})
}

// between is how a helper may use the writer and change the state, though not the session's own tables.
// It cannot be interrupted, so nothing of do runs once it has returned. An error of do ends the session.
func (s *session) between(do func(context.Context) error) error {
	_, err := s.ask(s.applying, &request{then: do})
	return err
}

func (s *session) ask(ctx context.Context, r *request) (offsets.Position, error) {
	r.reached = make(chan offsets.Position, 1)
	for requests := s.requests; ; requests = nil {
		select {
		case requests <- r:
		case reached := <-r.reached:
			return reached, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// auditRegularly has a timeout of its own, because a stream that moves satisfies the watchdog even
// if the source's other connection is dead.
func (s *session) auditRegularly(ctx context.Context, changes *queue, fail context.CancelCauseFunc) error {
	limit := max(s.task.Spec.TaskTimeout, leastAuditTimeout)
	ticker := time.NewTicker(auditInterval)
	defer ticker.Stop()
	for {
		overdue := time.AfterFunc(limit, func() { fail(fmt.Errorf("%w: the source has not answered a query for %v", errTaskTimeout, limit)) })
		began := time.Now()
		_, err := s.audit(source.Routine(ctx))
		if overdue.Stop(); err != nil {
			return err
		}
		changes.expect(logEnd{position: s.log.End(), at: began})
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *session) audit(ctx context.Context) (source.Backlog, error) {
	backlog, err := s.log.Audit(ctx)
	if err == nil {
		s.report(func(progress *task.Progress) {
			progress.LagBytes, progress.RetainedBytes = backlog.LagBytes, backlog.RetainedBytes
		})
	}
	return backlog, err
}

// awaitSchemaChanges returns nil only if no change to the session's tables is still on its way. Such a change
// normally ends the session, but not if it is undone before the log reaches it.
func (s *session) awaitSchemaChanges(ctx context.Context) error {
	for {
		if backlog, err := s.audit(ctx); err != nil || !backlog.Reshaping {
			return err
		}
		if err := await.Sleep(ctx, reshapingInterval); err != nil {
			return err
		}
	}
}
