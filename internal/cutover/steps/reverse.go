package steps

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader/plan"
)

// pinPatience is the least time that making the reverse job's slot may wait for open transactions.
const pinPatience = 30 * time.Second

// ReverseName returns the name of a job's reverse job. The reverse of that has the job's own name again.
func ReverseName(name string) string {
	const suffix = "-reverse"
	if forward, reversed := strings.CutSuffix(name, suffix); reversed {
		return forward
	}
	return name + suffix
}

// reverseSpec gives the stored reverse job the forward job's URLs.
func (s *Steps) reverseSpec(record cutover.Record) (job.Spec, error) {
	var wire batonv1.JobSpec
	if err := proto.Unmarshal(record.Reverse.Spec, &wire); err != nil {
		return job.Spec{}, err
	}
	return s.backwards(&wire)
}

func (s *Steps) backwards(wire *batonv1.JobSpec) (job.Spec, error) {
	forward := s.spec.Proto()
	wire = proto.CloneOf(wire)
	wire.From, wire.To = forward.GetTo(), forward.GetFrom()
	return job.FromProto(wire)
}

// takingRows returns the ends of a job as they are for a sink that already holds the rows.
func takingRows(spec job.Spec) engine.Pair {
	spec.Mode = job.Existing
	return engine.Open(&spec, nil)
}

// checkReverse chooses the reverse job's settings, and runs its preflight.
func (s *Steps) checkReverse(ctx context.Context, earlier *job.Spec, findings *fault.Findings) (reverse cutover.Reverse, err error) {
	reverse = cutover.Reverse{ID: uuid.New(), Name: ReverseName(s.spec.Name)}
	mirror := mirrorOf(&s.spec, s.tables)
	// The way back leads to the job as it was, if that still fits, so that its file describes it.
	var wire *batonv1.JobSpec
	var found engine.Preflight
	try := func(settings *batonv1.JobSpec) (selectsOthers bool) {
		wire = settings
		found, err = s.inspectReverse(ctx, reverse.ID, wire)
		return err == nil && len(mirror.others(found)) > 0
	}
	if earlier == nil || !mirror.isMappedBy(earlier) || try(earlier.Proto()) {
		if try(mirror.settings(nil)) {
			try(mirror.settings(mirror.others(found)))
		}
	}
	if err != nil {
		return reverse, fmt.Errorf("the reverse job: %w", err)
	}
	const prefix = "in the reverse job, whose source is the new primary and whose sink is the old one, "
	for _, finding := range found.Findings {
		// Advice in prose is about what a copy would overwrite or leave out, and this job makes none. The
		// old primary's triggers go out of action before it starts.
		if finding.Advice && len(finding.Fix.Statements) == 0 || finding.Cause == sink.TriggersWouldFire {
			continue
		}
		if finding.Message = prefix + finding.Message; finding.Cause != "" {
			finding.Cause = prefix + finding.Cause
		}
		*findings = append(*findings, finding)
	}
	if !findings.HasProblem() && len(found.Tables) != len(s.tables) {
		findings.Problemf("cut over without --reverse", "the reverse job would have %d tables, and the job has %d", len(found.Tables), len(s.tables))
	}
	for _, t := range found.Tables {
		s.reverseTables = append(s.reverseTables, t.Table)
	}
	wire.From, wire.To = "", ""
	reverse.Spec, err = proto.Marshal(wire)
	return reverse, err
}

func (s *Steps) inspectReverse(ctx context.Context, id uuid.UUID, wire *batonv1.JobSpec) (engine.Preflight, error) {
	spec, err := s.backwards(wire)
	if err != nil {
		return engine.Preflight{}, err
	}
	spec.ExcludeMayMiss = true
	found := takingRows(spec).Inspect(ctx, task.ID{Job: id, Unit: workUnit}, func(change.Name) bool { return true })
	return found, errors.Join(found.Errors...)
}

// prepareReverse makes the new primary keep its log, and stores the reverse job's tables in the old
// primary's ledger. The pause then has only a position to fix.
func (s *Steps) prepareReverse(ctx context.Context, record cutover.Record) error {
	spec, err := s.reverseSpec(record)
	if err != nil {
		return err
	}
	pair := engine.Open(&spec, nil)
	sources := make([]change.Table, len(s.reverseTables))
	for i := range s.reverseTables {
		sources[i] = s.reverseTables[i].Source
	}
	pinning, cancel := context.WithTimeout(ctx, max(pinPatience, record.Timeout))
	defer cancel()
	start, err := pair.Source.Pin(pinning, task.ID{Job: record.Reverse.ID, Unit: workUnit, Generation: 1}, sources, s.host.Leads)
	if err != nil {
		return fmt.Errorf("starting the reverse job's log, which waits for the transactions that are open on the sink's server: %w", err)
	}
	s.pinned = start.Position
	entry, err := plan.Streaming(s.reverseTables, start)
	if err != nil {
		return err
	}
	writer, _, err := s.claim(ctx, pair, record.Reverse.ID)
	if err != nil {
		return err
	}
	defer writer.Close()
	return writer.Plan(ctx, []ledger.Entry{entry})
}

// positionReverse gives the reverse job the old primary's tables, and moves it past the forward job's writes.
func (s *Steps) positionReverse(ctx context.Context, record cutover.Record) error {
	spec, err := s.reverseSpec(record)
	if err != nil {
		return err
	}
	pair := takingRows(spec)
	writer, entry, err := s.claim(ctx, pair, record.Reverse.ID)
	if err != nil {
		return err
	}
	defer writer.Close()
	state, err := plan.Read(entry)
	if err != nil {
		return err
	}
	tables := state.Live.Written()
	if err := s.schemaStep(ctx, pair, record.Reverse.ID, schema.Deactivate, tables); err != nil {
		return err
	}
	if err := writer.Create(ctx, transform.Sinks(tables)); err != nil {
		return err
	}
	return writer.Commit(ctx, ledger.Entry{Unit: task.Stream, Position: record.Reverse.Position.Position})
}
