package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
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

// toFollow returns nil if there is nothing to follow beside the session. While a table is suspended, the
// stream makes other calls of the follower between its batches.
func (s *stream) toFollow() *schema.Stream {
	if s.follower == nil || !s.planner.Streams() || len(s.planner.Suspended) > 0 {
		return nil
	}
	return &schema.Stream{Tables: s.session.tables, Copying: s.planner.InCopy(), CaughtUp: s.session.caughtUp, Hold: s.session.hold}
}

// followSchema returns only an error.
func (s *stream) followSchema(ctx context.Context) error {
	for pause := auditInterval / 2; ; {
		if err := await.Sleep(ctx, pause); err != nil {
			return err
		}
		began := time.Now()
		if _, err := s.syncSchema(ctx); err != nil {
			return err
		}
		pause = min(max(followInterval, followShare*time.Since(began)), longestFollowInterval)
	}
}

// syncSchema compares the schemas now, and reports whether that left nothing to wait for.
func (s *stream) syncSchema(ctx context.Context) (level bool, err error) {
	if s.followed == nil {
		return true, nil
	}
	s.following.Lock()
	defer s.following.Unlock()
	outcome, err := s.followOnce(ctx, *s.followed)
	if err == nil && outcome.Changed {
		err = s.session.between(s.session.useAgain)
	}
	return outcome.Waiting == "", err
}

// caughtUp is as in schema.Stream.
func (s *session) caughtUp(ctx context.Context) error {
	if _, err := s.reach(ctx); err != nil {
		return err
	}
	return s.awaitSchemaChanges(ctx)
}

// hold is as in schema.Stream. An error of the work is the follower's to judge, and does not end the session.
func (s *session) hold(_ context.Context, work func() error) error {
	var failure error
	err := s.between(func(ctx context.Context) error {
		end := s.watchdog.excuse()
		failure = work()
		end()
		return s.useAgain(ctx)
	})
	return cmp.Or(err, failure)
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
	// notes is nil until a comparison has finished. They then replace those that the copy left.
	notes task.Notes
}

func (p *Pipeline) noteSchemaStep(step string) {
	p.report(func(*task.Progress) { p.schema.step = step })
}

func (p *Pipeline) noteRefused(ctx context.Context, refused []schema.Difference) {
	notes := task.Notes{}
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
		if earlier, noted := notes[note.Table]; noted {
			note.State, note.Reason = earlier.State, earlier.Reason+" | "+reason
		}
		notes[note.Table] = note
	}
	var before task.Notes
	p.report(func(*task.Progress) { before, p.schema.notes = p.schema.notes, notes })
	for table, note := range notes {
		if before[table] != note {
			slog.WarnContext(ctx, "the sink would not take a part of the schema", "job", p.task.Spec.Name, "cause", note.Reason)
		}
	}
}

// addTo completes a copy of the task's progress.
func (r *schemaReport) addTo(progress *task.Progress) {
	progress.Detail = cmp.Or(progress.Detail, r.step)
	if r.notes == nil {
		return
	}
	notes := maps.Clone(r.notes)
	for _, note := range progress.Tables {
		if note.State != task.TableLacksIndex {
			notes[note.Table] = note
		}
	}
	progress.Tables = notes.Sorted()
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
		defer p.watchdog.excuse()()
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
	defer s.watchdog.excuse()()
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
