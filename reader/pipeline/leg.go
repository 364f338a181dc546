package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/memlimit"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// auditInterval bounds how long a table that lost its replica identity stays published.
const auditInterval = 2 * time.Second

// reshapingInterval is how often the source is asked whether a change is still on its way.
const reshapingInterval = 200 * time.Millisecond

// leastAuditTimeout lets an audit wait behind a lock at the source, however short the job's timeout is.
const leastAuditTimeout = time.Minute

// leg is one stretch of following the log for a fixed set of tables. While it runs, the state
// changes only on the applier's goroutine, and its lane only in position and source state.
type leg struct {
	*stream
	lane    *lane
	tables  []transform.Table
	options source.ReadOptions
	reads   bool // false if there is nothing to read the log for
	// checkpoint is the lane's, as stored. Only the applier's goroutine uses it.
	checkpoint offsets.Checkpoint
	// spoiled means that a request has failed, and may have left a state that must not be stored.
	spoiled bool

	log      source.Log
	requests chan *request
	endings  chan ending
}

// ending asks the applier to end the leg.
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

type legWork func(context.Context, *leg) error

// alongside runs work for a copy while the live tables stream. The source keeps its log after keep.
// Before the job has a position, and in one that has no log, work gets no leg.
func (s *stream) alongside(ctx context.Context, keep offsets.Position, work legWork) error {
	if s.position == nil {
		return work(ctx, nil)
	}
	return s.followLive(ctx, keep, work)
}

// followLive streams the live tables until work returns, or until one of them changes.
func (s *stream) followLive(ctx context.Context, keep offsets.Position, work legWork) error {
	live := &s.state.Live
	l := &leg{
		stream: s, lane: live, reads: len(live.Members) > 0 || keep == nil,
		checkpoint: offsets.Checkpoint{Position: s.position, SourceState: live.SourceState}, options: source.ReadOptions{Keep: keep},
	}
	return l.run(ctx, work)
}

// runLeg applies the log to the copy run's tables until their position covers until, if that is set.
func (s *stream) runLeg(until offsets.Position) *leg {
	run := s.state.Run
	l := &leg{stream: s, lane: &run.lane, checkpoint: run.checkpoint(), reads: until == nil || !run.Position.Covers(until)}
	l.options = source.ReadOptions{ReplayUntil: l.checkpoint.ReplayUntil, Until: until, Boundaries: map[int]source.Boundary{}}
	for i, m := range run.Members {
		if m.Boundary != nil && l.checkpoint.Replaying() {
			l.options.Boundaries[i] = m.Boundary
		}
	}
	return l
}

// followRun runs such a leg in the stream's own task.
func (s *stream) followRun(ctx context.Context, until offsets.Position) error {
	l := s.runLeg(until)
	if !l.reads {
		// A log with nothing to replay may be that of another server, which lacks what the copy has read.
		return l.run(ctx, func(context.Context, *leg) error { return nil })
	}
	if len(s.state.Live.Members) > 0 {
		l.options.Keep = s.position
		s.enter("bringing the copied tables level with the others, which wait meanwhile")
	} else {
		s.enter("")
	}
	return l.run(ctx, nil)
}

// run applies the log on the calling goroutine, while others read it, audit it and do the work.
func (l *leg) run(ctx context.Context, work legWork) (err error) {
	l.tables, l.options.CompleteRows = l.lane.written(), l.alwaysReplays() && !l.ends.Sink.Needs().Events
	l.options.Keep = l.state.keep(l.options.Keep)
	l.requests, l.endings = make(chan *request), make(chan ending)
	l.watchdog.beat()
	// Only the stream's setup timeout grows until it suffices, so a chase has the task timeout throughout.
	l.watchdog.inSetup.Store(l.reads && l.split == nil)
	if err := l.host.AwaitLease(ctx); err != nil {
		return err
	}
	if l.log, err = l.ends.Source.Follow(ctx, l.task.ID, l.lane.sources(), l.checkpoint); err != nil {
		return err
	}
	defer l.log.Close()
	if err := l.writer.Use(ctx, transform.Sinks(l.tables)); err != nil {
		return recopyOutdated(err)
	}

	// Only a failure may interrupt the writer, whose session outlives the leg.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	aside, stop := context.WithCancel(ctx)
	changes := newQueue(aside, &l.watchdog, transform.NewProjector(l.tables), l.options.Until)
	defer changes.drawOn(memlimit.Process)()
	helpers := guard.NewGroup()
	defer func() { _ = helpers.Wait() }() // each has passed its own error on
	defer stop()
	start := func(drain bool, help func() error) {
		helpers.Go(func() error {
			err := guard.Call(help)
			if _, reshaped := errors.AsType[*source.Reshaped](err); err == nil || reshaped {
				select {
				case l.endings <- ending{err: err, drain: drain}:
				case <-aside.Done():
				}
			} else if aside.Err() == nil {
				fail(err)
			}
			return nil
		})
	}
	changes.delivery.position = l.checkpoint.Position
	start(false, func() error { return l.auditRegularly(aside, changes, fail) })
	if l.reads {
		start(true, func() error { return changes.fill(l.log, l.options) })
	}
	if l.lane == &l.state.Live && len(l.tables) > 0 && l.writer.store != nil {
		start(false, func() error { return l.followCounters(aside) })
	}
	if work != nil {
		start(false, func() error { return work(aside, l) })
	}
	err = l.apply(ctx, changes)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !l.spoiled {
		err = recopyOutdated(err)
	}
	if fault.NeedsPerson(err) && !l.spoiled {
		err = l.explainRefusal(ctx, err)
	}
	if err == nil || errors.As(err, new(*source.Reshaped)) {
		l.mapped = 0
		rollbackErr := l.writer.Rollback(ctx)
		// A helper that fails meanwhile interrupts the rollback, and only its error says what went wrong.
		return cmp.Or(context.Cause(ctx), rollbackErr, err)
	}
	return err
}

// explainRefusal looks for a change at the source that allowed what the sink has refused, and otherwise
// returns the refusal. Which table it concerns is not known, so every unsettled one is copied again.
func (l *leg) explainRefusal(ctx context.Context, refusal error) error {
	_, err := l.log.Audit(ctx)
	if errors.As(err, new(*source.Reshaped)) {
		return err
	}
	unsettled := l.log.Unsettled()
	if err != nil || len(unsettled) == 0 {
		return refusal
	}
	reshaped := new(source.Reshaped)
	for _, table := range unsettled {
		reshaped.Revisions = append(reshaped.Revisions, source.Revision{Table: table, Doubt: "the sink refused rows from around the time when it was altered"})
	}
	return reshaped
}

// commit is the one place that acknowledges: sink and checkpoint durable, then the source told.
func (l *leg) commit(ctx context.Context, writer *output, next offsets.Checkpoint) (err error) {
	l.mapped += writer.takeMapped()
	whole := l.mapped > 0 || !bytes.Equal(next.SourceState, l.lane.SourceState) || l.followsRun()
	l.moveTo(next)
	defer func() {
		if err != nil {
			// A refusal may end in a revision, which must not store a position past the rows that were lost.
			l.moveTo(l.checkpoint)
		}
	}()
	entry := ledger.Entry{Unit: task.Stream, Position: l.position}
	if whole {
		if entry, err = l.entry(); err != nil {
			return err
		}
	}
	if err := writer.Commit(ctx, entry); err != nil {
		return err
	}
	l.checkpoint = next
	l.log.Confirm(next.Position)
	l.stored()
	return nil
}

func (l *leg) followsRun() bool { return l.state.Run != nil && l.lane == &l.state.Run.lane }

// moveTo puts the leg's tables at a checkpoint in the state, without storing it.
func (l *leg) moveTo(at offsets.Checkpoint) {
	l.lane.SourceState = at.SourceState
	if !l.followsRun() {
		l.position = at.Position
		return
	}
	l.state.Run.Position.Position = at.Position
	if at.ReplayUntil != nil {
		l.state.Run.ReplayUntil.Position = at.ReplayUntil
	}
}

// reach returns when the lane holds all that the source had at the call.
func (l *leg) reach(ctx context.Context) (reached offsets.Position, err error) {
	var r request
	if r.head, err = l.log.Head(ctx); err != nil || !l.reads {
		return r.head, err
	}
	return l.ask(ctx, &r)
}

// between is how a leg's work may use the writer and change the state, though not the leg's own
// tables. With no leg, it can simply do so.
func (l *leg) between(ctx context.Context, do func(context.Context) error) error {
	if l == nil {
		return do(ctx)
	}
	_, err := l.ask(ctx, &request{then: do})
	return err
}

func (l *leg) ask(ctx context.Context, r *request) (reached offsets.Position, err error) {
	r.reached = make(chan offsets.Position, 1)
	for requests := l.requests; ; requests = nil {
		select {
		case requests <- r:
		case reached = <-r.reached:
			return reached, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// auditRegularly has a timeout of its own, because a stream that moves satisfies the watchdog even
// if the source's other connection is dead.
func (l *leg) auditRegularly(ctx context.Context, changes *queue, fail context.CancelCauseFunc) error {
	limit := max(l.task.Spec.TaskTimeout, leastAuditTimeout)
	ticker := time.NewTicker(auditInterval)
	defer ticker.Stop()
	for {
		overdue := time.AfterFunc(limit, func() { fail(fmt.Errorf("%w: the source has not answered a query for %v", errTaskTimeout, limit)) })
		began := time.Now()
		_, err := l.audit(ctx)
		if overdue.Stop(); err != nil {
			return err
		}
		changes.expect(logEnd{position: l.log.End(), at: began})
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *leg) audit(ctx context.Context) (source.Backlog, error) {
	backlog, err := l.log.Audit(ctx)
	if err == nil {
		l.report(func(progress *task.Progress) {
			progress.LagBytes, progress.RetainedBytes = backlog.LagBytes, backlog.RetainedBytes
		})
	}
	return backlog, err
}

// settle returns nil only if no change to the lane's tables is still on its way. Such a change
// normally ends the leg, but not if it is undone before the log reaches it.
func (l *leg) settle(ctx context.Context) error {
	for {
		if backlog, err := l.audit(ctx); err != nil || !backlog.Reshaping {
			return err
		}
		if err := sleep(ctx, reshapingInterval); err != nil {
			return err
		}
	}
}
