package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/reader/plan"
)

// Indexes, constraints and other objects are not in the log, so a schema.Follower compares the catalogs.
const (
	// followInterval is the least time between two comparisons that nobody waits for. Slow ones are
	// spaced out to a twentieth of the time, though an index build puts off the next only so long.
	followInterval, longestFollowInterval = 5 * time.Second, time.Minute
	followShare                           = 20

	followingSchema = "bringing the sink's indexes, constraints and other objects level with the source's"
)

// errRelaxed is transient, so that the next task writes the rows again.
var errRelaxed = errors.New("the sink refused rows because its schema was behind the source's, which has been mended")

// following runs a schema.Follower beside one session of the live tables.
type following struct {
	session *session
	copying []change.Name
	// calls takes the channels that are told whether a comparison that began later left the schema level.
	calls  chan chan bool
	halted context.Context
	stop   context.CancelFunc
	ended  chan struct{}
}

// newFollowing returns nil if there is nothing to follow. While a table is suspended, the stream makes
// other calls of the follower between its batches.
func (s *stream) newFollowing(live *session) *following {
	if s.follower == nil || len(live.tables) == 0 || len(s.planner.Suspended) > 0 {
		return nil
	}
	f := &following{session: live, calls: make(chan chan bool), ended: make(chan struct{})}
	f.halted, f.stop = context.WithCancel(context.Background())
	if run := s.planner.Run; run != nil {
		for _, t := range run.Tables {
			f.copying = append(f.copying, t.Name)
		}
	}
	for _, d := range s.planner.Detached {
		if d.Fate != plan.Leave {
			f.copying = append(f.copying, d.Name)
		}
	}
	return f
}

// run returns only an error, and then ends the session unless it was halted.
func (f *following) run(session context.Context) error {
	ctx, cancel := context.WithCancel(session)
	defer cancel()
	defer context.AfterFunc(f.halted, cancel)()
	err := guard.Call(func() error { return f.repeat(ctx) })
	close(f.ended)
	if ctx.Err() != nil {
		<-session.Done()
		return session.Err()
	}
	return err
}

// halt returns when the follower is free for other calls.
func (f *following) halt() {
	f.stop()
	<-f.ended
}

func (f *following) repeat(ctx context.Context) error {
	s := f.session
	stream := schema.Stream{Tables: s.tables, Copying: f.copying, CaughtUp: f.caughtUp, Hold: f.hold}
	for pause := auditInterval / 2; ; {
		var call chan bool
		select {
		case call = <-f.calls:
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		began := time.Now()
		outcome, err := s.followOnce(ctx, stream)
		if err == nil && outcome.Changed {
			err = f.hold(ctx, func() error { return nil })
		}
		if err != nil {
			return err
		}
		if call != nil {
			call <- outcome.Waiting == ""
		}
		pause = min(max(followInterval, followShare*time.Since(began)), longestFollowInterval)
	}
}

// level compares the schemas now, and reports whether that left nothing to wait for.
func (f *following) level(ctx context.Context) (bool, error) {
	if f == nil {
		return true, nil
	}
	call := make(chan bool, 1)
	return exchange(ctx, f.calls, call, call)
}

func (f *following) caughtUp(ctx context.Context) error {
	// A call that is interrupted loses the log's connection, which the session needs after a halt.
	asking, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(f.session.aside, stop)()
	s := f.session
	head, err := s.log.Head(asking)
	if err == nil {
		_, err = s.ask(ctx, &request{head: head})
	}
	for err == nil {
		var backlog source.Backlog
		if backlog, err = s.audit(asking); err != nil || !backlog.Reshaping {
			break
		}
		err = await.Sleep(ctx, reshapingInterval)
	}
	return err
}

// hold does the work on the caller's goroutine, so that nothing of it runs once Follow has returned.
func (f *following) hold(ctx context.Context, work func() error) error {
	s := f.session
	held, released := make(chan struct{}), make(chan struct{})
	r := &request{reached: make(chan offsets.Position, 1), then: func(ctx context.Context) error {
		close(held)
		for {
			select {
			case <-released:
				return s.useAgain(ctx)
			case <-time.After(min(auditInterval, s.task.Spec.TaskTimeout/4)):
				s.watchdog.beat()
			}
		}
	}}
	defer close(released)
	if _, err := exchange(ctx, s.requests, r, held); err != nil {
		return err
	}
	return work()
}

// useAgain leaves it to the next task to judge a table that can no longer be used.
func (s *session) useAgain(ctx context.Context) error {
	if err := s.writer.Use(ctx, transform.Sinks(s.tables)); err != nil {
		return fmt.Errorf("the sink's tables have to be checked again: %s", err.Error())
	}
	return nil
}

// followOnce reports the outcome in the job's status. An error that may pass is something to wait
// for, since the rows can stream without the schema.
func (p *Pipeline) followOnce(ctx context.Context, stream schema.Stream) (schema.Outcome, error) {
	if err := p.host.AwaitLease(ctx); err != nil {
		return schema.Outcome{}, err
	}
	slow := time.AfterFunc(auditInterval, func() { p.noteSchemaStep(followingSchema) })
	outcome, err := p.follower.Follow(ctx, stream)
	slow.Stop()
	if ctx.Err() != nil || fault.NeedsPerson(err) || errors.Is(err, task.ErrFenced) || errors.As(err, new(*source.Reshaped)) {
		p.noteSchemaStep("")
		return outcome, cmp.Or(err, ctx.Err())
	}
	if err != nil {
		outcome.Waiting = err.Error()
	} else {
		p.noteRefused(ctx, outcome.Refused)
	}
	if outcome.Waiting == "" {
		p.noteSchemaStep("")
	} else {
		p.noteSchemaStep(followingSchema + ": " + outcome.Waiting)
	}
	return outcome, nil
}

// schemaReport is the follower's part of a task's progress.
type schemaReport struct {
	step string
	// known is set once a comparison has finished. Its notes then replace those that the copy left.
	known bool
	notes []task.TableNote
}

func (p *Pipeline) noteSchemaStep(step string) {
	p.report(func(*task.Progress) { p.schema.step = step })
}

func (p *Pipeline) noteRefused(ctx context.Context, refused []schema.Difference) {
	var notes []task.TableNote
	for _, d := range refused {
		reason := fmt.Sprintf("%s %s is %s", d.Kind, d.Name, d.State)
		if d.Reason != "" {
			reason += ": " + d.Reason
		}
		reason += ". To fix: " + d.Fix.For(p.task.Spec.ForRemedies()).String()
		note := task.TableNote{Table: d.Table, State: task.TableLacksObject, Reason: reason}
		if d.Kind == "index" {
			note.State = task.TableLacksIndex
		}
		if d.Table == (change.Name{}) {
			note.Table = change.Name{Schema: "*", Name: "*"}
		}
		at := slices.IndexFunc(notes, func(other task.TableNote) bool { return other.Table == note.Table })
		if at < 0 {
			notes = append(notes, note)
		} else {
			notes[at].Reason += " | " + reason
		}
	}
	var before []task.TableNote
	p.report(func(*task.Progress) { before, p.schema.notes, p.schema.known = p.schema.notes, notes, true })
	for _, note := range notes {
		if !slices.Contains(before, note) {
			slog.WarnContext(ctx, "the sink would not take a part of the schema", "job", p.task.Spec.Name, "cause", note.Reason)
		}
	}
}

// addTo completes a copy of the task's progress.
func (r *schemaReport) addTo(progress *task.Progress) {
	progress.Detail = cmp.Or(progress.Detail, r.step)
	if !r.known {
		return
	}
	notes := slices.DeleteFunc(slices.Clone(progress.Tables), func(note task.TableNote) bool { return note.State == task.TableLacksIndex })
	for _, note := range r.notes {
		if !slices.ContainsFunc(notes, func(other task.TableNote) bool { return other.Table == note.Table }) {
			notes = append(notes, note)
		}
	}
	slices.SortFunc(notes, func(a, b task.TableNote) int {
		return cmp.Or(strings.Compare(a.Table.Schema, b.Table.Schema), strings.Compare(a.Table.Name, b.Table.Name))
	})
	progress.Tables = notes
}

// relax returns the refusal, unless the sink's schema was its cause and has been mended: then it returns errRelaxed.
func (p *Pipeline) relax(ctx context.Context, writer *output, tables []transform.Table, refusal error) error {
	if p.follower == nil || !fault.NeedsPerson(refusal) || writer.Rollback(ctx) != nil {
		return refusal
	}
	own := slices.Clone(tables)
	for i := range own {
		own[i].Into = p.task.Spec.SinkName(own[i].Source.Name)
	}
	var relaxed bool
	err := p.patiently(func() (err error) {
		relaxed, err = p.follower.Relax(ctx, own, refusal)
		return err
	})
	switch {
	case relaxed:
		return errRelaxed
	case err != nil && !fault.NeedsPerson(err):
		return err
	default:
		return refusal
	}
}

// patiently keeps the task from timing out while the whole schema is read, which shows no progress.
func (p *Pipeline) patiently(work func() error) error {
	if p.task.Spec.Schema == job.SchemaAll {
		defer p.watchdog.excused.Store(p.watchdog.excused.Swap(true))
	}
	return work()
}

// create makes a copy's tables in the sink.
func (s *stream) create(ctx context.Context, prepare plan.Prepare, create plan.Create) error {
	if s.follower == nil {
		return s.writer.Create(ctx, create.Tables)
	}
	tables := make([]transform.Table, len(prepare.Tables))
	for i, candidate := range prepare.Tables {
		tables[i] = candidate.Table
	}
	if err := s.patiently(func() error { return s.follower.Prepare(ctx, tables) }); err != nil {
		return err
	}
	if err := s.writer.Create(ctx, create.Tables); err != nil {
		return err
	}
	return s.patiently(func() error { return s.follower.Created(ctx, tables) })
}

func (s *stream) release(ctx context.Context, alteration change.Alteration, swap bool) error {
	if s.follower == nil {
		return nil
	}
	return s.patiently(func() error { return s.follower.Release(ctx, alteration, swap) })
}

// finishSchema completes the sink of a job that only copies, which no cutover will.
func (s *stream) finishSchema(ctx context.Context) error {
	if s.follower == nil {
		return nil
	}
	s.enter(followingSchema)
	s.watchdog.excused.Store(true)
	defer s.watchdog.excused.Store(false)
	stream := schema.Stream{
		Tables:   s.planner.Live.Written(),
		CaughtUp: func(context.Context) error { return nil },
		Hold:     func(_ context.Context, work func() error) error { return work() },
	}
	for {
		outcome, err := s.followOnce(ctx, stream)
		if err != nil {
			return err
		}
		if s.describe(""); outcome.Waiting == "" {
			break
		}
		if err := await.Sleep(ctx, auditInterval); err != nil {
			return err
		}
	}
	for _, step := range []schema.Step{schema.Finish, schema.Activate} {
		if err := s.ends.Schema.Cutover(ctx, s.task.ID, step, stream.Tables); err != nil {
			return err
		}
	}
	return nil
}
