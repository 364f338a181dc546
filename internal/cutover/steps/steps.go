// Package steps does the work of a cutover's stages at the source and the sink.
package steps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/reader/plan"
)

// workUnit is that of a cutover's sessions. No task has it, so none ends them as a predecessor's.
const workUnit task.Unit = math.MaxUint32 - 1

// Host is the coordinator.
type Host interface {
	// Leads fails if another coordinator may have taken over.
	Leads(ctx context.Context) error
	// Issue returns a generation above that of every task so far.
	Issue() (task.Generation, error)
	// Drain returns when the sink holds all that the source has now.
	Drain(ctx context.Context) error
	// StartReverse creates the reverse job, unless it has done so before.
	StartReverse(id uuid.UUID, spec job.Spec) error
}

// Steps is one attempt at a cutover. The stages that can be undone go on from what Check has found, and
// the others need only the record, so that any coordinator can do them. It is not for concurrent use.
type Steps struct {
	job  uuid.UUID
	spec job.Spec
	host Host

	// blockers stay connected, so that the pause does not have to wait for that.
	blockers map[fault.End]cutover.Blocker
	// working names the sessions of the schema's steps, for as long as those succeed.
	working task.ID

	tables   []transform.Table
	versions map[change.Name]ledger.Version
	// reverseTables are the reverse job's, and pinned is where it was in the log when it was prepared.
	reverseTables []transform.Table
	pinned        offsets.Position
}

// New does no I/O.
func New(id uuid.UUID, spec job.Spec, host Host) *Steps {
	return &Steps{job: id, spec: spec, host: host, blockers: map[fault.End]cutover.Blocker{}}
}

// Update gives the stages that follow the job's latest hosts and credentials.
func (s *Steps) Update(spec job.Spec) { s.spec = spec }

// Close ends the sessions.
func (s *Steps) Close() {
	for _, blocker := range s.blockers {
		blocker.Close()
	}
	clear(s.blockers)
}

// Do does the work of the record's stage, unless that is to wait for the user's command.
func (s *Steps) Do(ctx context.Context, record cutover.Record) (outcome cutover.Outcome, err error) {
	switch record.Stage {
	case cutover.Preparing:
		err = s.prepare(ctx, record)
	case cutover.Stopping:
		err = s.refuse(ctx, fault.Source, record.SourceBlock, s.sourceScope(record.Reverse.Wanted()))
	case cutover.Draining:
		err = s.host.Drain(ctx)
	case cutover.Moving:
		outcome.Position, err = s.move(ctx, record)
	case cutover.Trying:
		err = s.try(ctx, record)
	case cutover.Opening:
		err = s.open(ctx, record)
	case cutover.Retiring:
		err = s.retire(ctx, record)
	case cutover.Finishing:
		outcome.Note, err = s.finish(ctx, record)
	case cutover.Retracting:
		if outcome.Written, err = s.retract(ctx, record); record.Switches && !outcome.Written {
			outcome.Note = "The sink refuses writes until a cutover succeeds. To lift that, run there: " + strings.Join(record.UnblockSink, "; ") + ";"
		}
	case cutover.Reopening:
		err = s.admit(ctx, fault.Source, record.SourceBlock, cutover.Allow)
	case cutover.Cleaning:
		outcome.Note, err = s.clean(ctx, record)
	default:
		err = fault.Stopf("run the version of Baton that began it", "the cutover has the unknown stage %q", record.Stage)
	}
	return outcome, err
}

func (s *Steps) pair() engine.Pair { return engine.Open(&s.spec, nil) }

// observer names the sessions that change nothing.
func (s *Steps) observer() task.ID { return task.ID{Job: s.job, Unit: workUnit} }

// withBlocker is how every write block is reached. A coordinator that was frozen cannot change one after
// its successor has: the successor ends its session on connecting, and it asks whether it still leads
// after it has connected.
func (s *Steps) withBlocker(ctx context.Context, end fault.End, use func(cutover.Blocker) error) error {
	if s.blockers[end] == nil {
		url := s.spec.From
		if end == fault.Sink {
			url = s.spec.To
		}
		generation, err := s.host.Issue()
		if err != nil {
			return err
		}
		// These sessions are not named as the job's, because they have to outlast it.
		id := task.ID{Job: uuid.NewSHA1(s.job, []byte("cutover")), Unit: workUnit, Generation: generation}
		blocker, err := connector.For(url).Blocker(ctx, end, url, id)
		if err != nil {
			return err
		}
		s.blockers[end] = blocker
	}
	err := s.host.Leads(ctx)
	if err == nil {
		err = use(s.blockers[end])
	}
	if err != nil {
		s.blockers[end].Close()
		delete(s.blockers, end)
	}
	return err
}

func (s *Steps) refuse(ctx context.Context, end fault.End, block string, scope cutover.Scope) error {
	return s.withBlocker(ctx, end, func(b cutover.Blocker) error { return b.Refuse(ctx, block, scope) })
}

func (s *Steps) admit(ctx context.Context, end fault.End, block string, mode cutover.Mode) error {
	return s.withBlocker(ctx, end, func(b cutover.Blocker) error { return b.Admit(ctx, block, mode) })
}

func (s *Steps) sourceScope(reverse bool) cutover.Scope {
	scope := cutover.Scope{Whole: len(s.spec.Tables)+len(s.spec.Exclude) == 0, BatonWrites: reverse}
	for i := range s.tables {
		scope.Tables = append(scope.Tables, s.tables[i].Source.Name)
	}
	return scope
}

// sinkScope is never the whole database, which may have other uses.
func (s *Steps) sinkScope() cutover.Scope {
	scope := cutover.Scope{BatonWrites: true}
	for i := range s.tables {
		scope.Tables = append(scope.Tables, s.tables[i].Into)
	}
	return scope
}

// schemaStep takes one for a job's tables. It first ends the sessions of an earlier try, whose statement
// could otherwise take effect later.
func (s *Steps) schemaStep(ctx context.Context, pair engine.Pair, jobID uuid.UUID, step schema.Step, tables []transform.Table) error {
	if pair.Schema == nil {
		return nil
	}
	if s.working.Job != jobID {
		generation, err := s.host.Issue()
		if err != nil {
			return err
		}
		id := task.ID{Job: jobID, Unit: workUnit, Generation: generation}
		if err := pair.Sink.Evict(ctx, id.Predecessors()); err != nil {
			return err
		}
		s.working = id
	}
	err := pair.Schema.Cutover(ctx, s.working, step, tables)
	if err != nil {
		s.working = task.ID{}
	}
	return err
}

func (s *Steps) prepare(ctx context.Context, record cutover.Record) error {
	patience := cutover.Patience(record.Timeout)
	if record.Reverse.Wanted() {
		if err := s.prepareReverse(ctx, record); err != nil {
			return err
		}
	}
	if record.SinkBlock != "" {
		err := s.withBlocker(ctx, fault.Sink, func(b cutover.Blocker) error { return b.Install(ctx, record.SinkBlock, s.sinkScope(), patience) })
		if err != nil {
			return err
		}
	}
	err := s.withBlocker(ctx, fault.Source, func(b cutover.Blocker) error {
		return b.Install(ctx, record.SourceBlock, s.sourceScope(record.Reverse.Wanted()), patience)
	})
	if err != nil {
		return err
	}
	if err := s.schemaStep(ctx, s.pair(), s.job, schema.Approach, s.tables); err != nil {
		return err
	}
	// The pause then has to drain only what is written from here on.
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the sink lags by more than %v", patience))
	defer cancel()
	if err := s.host.Drain(ctx); err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	return nil
}

// claim fences every task that a job has had so far. The caller closes the writer.
func (s *Steps) claim(ctx context.Context, pair engine.Pair, id uuid.UUID) (sink.TableWriter, ledger.Entry, error) {
	generation, err := s.host.Issue()
	if err != nil {
		return nil, ledger.Entry{}, err
	}
	return pair.Store.Claim(ctx, task.ID{Job: id, Unit: task.Stream, Generation: generation})
}

// fence keeps the job's tasks so far out of the sink. One that starts after an undo outranks it.
func (s *Steps) fence(ctx context.Context) (ledger.Entry, error) {
	writer, entry, err := s.claim(ctx, s.pair(), s.job)
	if err == nil {
		writer.Close()
	}
	return entry, err
}

func (s *Steps) move(ctx context.Context, record cutover.Record) (offsets.Position, error) {
	entry, err := s.fence(ctx)
	if err != nil {
		return nil, err
	}
	versions, err := plan.LiveVersions(entry)
	if err != nil {
		return nil, err
	}
	if !maps.Equal(versions, s.versions) {
		return nil, errors.New("a table was made, altered or dropped at the source after the checks")
	}
	if err := s.schemaStep(ctx, s.pair(), s.job, schema.Finish, s.tables); err != nil || !record.Reverse.Wanted() {
		return nil, err
	}
	reverse, err := s.reverseSpec(record)
	if err != nil {
		return nil, err
	}
	return engine.Open(&reverse, nil).Source.Head(ctx, s.observer(), s.pinned)
}

// recallTables is for a coordinator that did not make the checks. It does without the source, which may be gone.
func (s *Steps) recallTables(ctx context.Context) error {
	if s.tables != nil {
		return nil
	}
	entry, err := s.fence(ctx)
	if err != nil {
		return err
	}
	state, err := plan.Read(entry)
	if err == nil {
		s.tables = state.Live.Written()
	}
	return err
}

// try brings the sink's triggers into action, since the application needs them. That can fail or wait for
// a lock, so it comes before the point of no return.
func (s *Steps) try(ctx context.Context, record cutover.Record) error {
	if err := s.schemaStep(ctx, s.pair(), s.job, schema.Activate, s.tables); err != nil || !record.Switches {
		return err
	}
	return s.admit(ctx, fault.Sink, record.SinkBlock, cutover.Note)
}

func (s *Steps) open(ctx context.Context, record cutover.Record) error {
	if record.Cause != "" { // an undo that was overruled may have taken some triggers out of action
		if err := s.recallTables(ctx); err != nil {
			return err
		}
		if err := s.schemaStep(ctx, s.pair(), s.job, schema.Activate, s.tables); err != nil {
			return err
		}
	}
	if record.SinkBlock == "" {
		return nil
	}
	return s.admit(ctx, fault.Sink, record.SinkBlock, cutover.Allow)
}

// retract takes the sink back from the application, unless that has written to it.
func (s *Steps) retract(ctx context.Context, record cutover.Record) (written bool, err error) {
	if err := s.recallTables(ctx); err != nil {
		return false, err
	}
	if !record.Switches { // the application was never let in
		return false, s.schemaStep(ctx, s.pair(), s.job, schema.Deactivate, s.tables)
	}
	err = s.withBlocker(ctx, fault.Sink, func(b cutover.Blocker) (err error) {
		// The first look spares an application that is already at work there.
		if written, err = b.Written(ctx, record.SinkBlock); err != nil || written {
			return err
		}
		if err := b.Refuse(ctx, record.SinkBlock, s.sinkScope()); err != nil {
			return err
		}
		written, err = b.Written(ctx, record.SinkBlock)
		return err
	})
	if err != nil || written {
		return written, err
	}
	return false, s.schemaStep(ctx, s.pair(), s.job, schema.Deactivate, s.tables)
}

// retire removes the job's slot before the reverse job starts, or each would stream the other's changes.
func (s *Steps) retire(ctx context.Context, record cutover.Record) error {
	if err := s.schemaStep(ctx, s.pair(), s.job, schema.StartEvents, nil); err != nil {
		return err
	}
	if err := s.pair().Drop(ctx, s.job); err != nil || !record.Reverse.Wanted() {
		return err
	}
	return s.positionReverse(ctx, record)
}

func (s *Steps) finish(ctx context.Context, record cutover.Record) (note string, err error) {
	if record.Reverse.Wanted() {
		reverse, err := s.reverseSpec(record)
		if err != nil {
			return "", err
		}
		if err := s.host.StartReverse(record.Reverse.ID, reverse); err != nil {
			return "", err
		}
	}
	return s.remove(ctx, fault.Sink, record.SinkBlock, record)
}

func (s *Steps) clean(ctx context.Context, record cutover.Record) (note string, err error) {
	sourceNote, sourceErr := s.remove(ctx, fault.Source, record.SourceBlock, record)
	sinkNote, sinkErr := s.remove(ctx, fault.Sink, record.SinkBlock, record)
	err = errors.Join(sourceErr, sinkErr)
	if record.Reverse.Wanted() {
		reverse, specErr := s.reverseSpec(record)
		if specErr != nil {
			return "", specErr
		}
		err = errors.Join(err, engine.Open(&reverse, nil).Drop(ctx, record.Reverse.ID))
	}
	return strings.TrimSpace(sourceNote + "\n" + sinkNote), err
}

// remove gives up on a block that a long query is in the way of. It allows writes, and the next cutover uses it.
func (s *Steps) remove(ctx context.Context, end fault.End, block string, record cutover.Record) (note string, err error) {
	if block == "" {
		return "", nil
	}
	err = s.withBlocker(ctx, end, func(b cutover.Blocker) error { return b.Remove(ctx, block, cutover.Patience(record.Timeout)) })
	if errors.Is(err, cutover.ErrLocked) {
		return fmt.Sprintf("Some triggers of %s are left. They let writes through, and may be dropped at any time (%v).", block, err), nil
	}
	return "", err
}
