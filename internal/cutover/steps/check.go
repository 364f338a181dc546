package steps

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/cutover"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/reader/plan"
)

// longTransaction is the age from which a transaction keeps a cutover from starting, unless its timeout is shorter.
const longTransaction = 3 * time.Second

// Request is what the user asked for.
type Request struct {
	Timeout           time.Duration
	Reverse, Switches bool
	// Earlier is the job that has the reverse job's name and has been cut over, if there is one.
	Earlier *job.Spec
}

// CheckJob finds what in a job's settings keeps its sink from taking the source's place.
func CheckJob(spec *job.Spec, reverse bool) (findings fault.Findings) {
	const another = "migrate with a job that has no such key"
	if sink := connector.For(spec.To); sink.Blocker == nil {
		findings.Problemf("cut over a job whose sink is PostgreSQL, MySQL or MariaDB", "the sink is %s, which cannot be an application's primary", sink.Title)
	}
	switch spec.Mode {
	case job.Snapshot:
		findings.Problemf("stream with a job in mode existing, and cut that over", "a job in mode snapshot does not have the source's latest writes")
	case job.Latest:
		findings.Problemf("drop the job, apply it again with `mode: existing`, and cut that over", "a job in mode latest has not copied the source's rows, so the sink may lack some")
	}
	if spec.Reshapes() {
		findings.Problemf(another, "with `write` or `source_id`, the sink's tables have other rows and columns than the source's")
	}
	if len(spec.Where) > 0 {
		findings.Problemf(another, "with `where`, the sink lacks rows that the application would lose")
	}
	if slices.ContainsFunc(spec.Columns, func(rule job.ColumnRule) bool { return rule.Mask != "" }) {
		findings.Problemf(another, "with a `mask`, the sink does not have the application's values")
	}
	if len(spec.ExcludeColumns) > 0 && reverse {
		findings.Problemf("cut over without --reverse, or "+another, "with `exclude_columns`, a reverse job could not keep the old primary's rows whole")
	} else if len(spec.ExcludeColumns) > 0 {
		findings.Advisef("make sure that the application no longer uses them", "the sink lacks the columns in `exclude_columns`")
	}
	return findings
}

// Check adds to the findings what stands in the way at the two servers, and changes nothing there. The
// job has just caught up. Unless there is a problem, the record is that of an attempt that can begin.
func (s *Steps) Check(ctx context.Context, request Request, findings *fault.Findings) (cutover.Record, error) {
	record := cutover.Record{Stage: cutover.Preparing, Timeout: request.Timeout, Switches: request.Switches}
	if err := s.readTables(ctx); err != nil {
		return record, err
	}
	if err := s.checkSchema(ctx, findings); err != nil {
		return record, err
	}
	if err := s.checkOtherWriters(ctx, findings); err != nil {
		return record, err
	}
	if request.Reverse {
		var err error
		if record.Reverse, err = s.checkReverse(ctx, request.Earlier, findings); err != nil {
			return record, err
		}
	}
	err := s.withBlocker(ctx, fault.Source, func(b cutover.Blocker) error {
		found, err := checkBlock(ctx, b, s.sourceScope(request.Reverse), request.Timeout, true, findings)
		if record.SourceBlock, record.Unblock = found.Block, found.Unblock; found.Mode == cutover.Refuse {
			findings.Problem(fault.Source.Run(found.Unblock...).Notef("if it is the application's primary again"),
				"the source already refuses writes, as it does after a cutover")
		}
		return err
	})
	if err != nil {
		return record, err
	}
	err = s.withBlocker(ctx, fault.Sink, func(b cutover.Blocker) error {
		found, err := checkBlock(ctx, b, s.sinkScope(), request.Timeout, request.Switches, findings)
		record.SinkBlock, record.UnblockSink = found.Block, found.Unblock
		return err
	})
	*findings = findings.Grouped()
	return record, err
}

// checkBlock names no block if none is needed, and the tables have none.
func checkBlock(ctx context.Context, b cutover.Blocker, scope cutover.Scope, timeout time.Duration, needed bool, findings *fault.Findings) (cutover.Survey, error) {
	found, err := b.Survey(ctx, scope)
	*findings = append(*findings, found.Counters...)
	if err != nil || !needed && found.Mode == "" {
		return cutover.Survey{}, err
	}
	*findings = append(*findings, found.Findings...)
	if found.Findings.HasProblem() {
		return found, nil // it may not be allowed to see transactions
	}
	long, err := b.LongTransactions(ctx, scope, min(longTransaction, timeout))
	*findings = append(*findings, long...)
	return found, err
}

// readTables describes the job's tables, and notes the versions of them that the ledger has.
func (s *Steps) readTables(ctx context.Context) error {
	spec := s.spec
	spec.ExcludeMayMiss = true
	pair, id := engine.Open(&spec, nil), s.observer()
	found, err := pair.Source.Inspect(ctx, id)
	if err != nil {
		return err
	}
	for _, table := range found.Tables {
		s.tables = append(s.tables, transform.Of(&spec, table))
	}
	if pair.Ledger == nil {
		return errors.New("the sink keeps no ledger")
	}
	streams, err := pair.Ledger.Streams(ctx, id, s.sinkScope().Tables)
	if err != nil {
		return err
	}
	if s.versions, err = plan.LiveVersions(streams[s.job]); err != nil {
		return err
	}
	isNew := func(t transform.Table) bool { return s.versions[t.Source.Name] == 0 }
	if len(s.tables) == 0 || len(s.versions) != len(s.tables) || slices.ContainsFunc(s.tables, isNew) {
		return errors.Join(errors.New("the source's tables are not those that the job streams: try again when no DDL is running"), found.Findings.Err())
	}
	return nil
}

// checkSchema refuses a sink that lacks what the job was meant to give it. What the job leaves to the
// user is advice, since the new primary may be meant to differ.
func (s *Steps) checkSchema(ctx context.Context, findings *fault.Findings) error {
	carrier := s.pair().Schema
	if carrier == nil {
		return nil
	}
	differences, err := carrier.Differences(ctx, s.observer(), s.tables)
	for _, d := range differences {
		if d.State == schema.Extra {
			continue
		}
		verb, reason := "lacks", ""
		if d.State == schema.Different {
			verb = "differs in"
		}
		if d.Reason != "" {
			reason = ": " + d.Reason
		}
		if d.Carried {
			findings.Problem(d.Fix, "the sink %s %s %s%s", verb, d.Kind, d.Name, reason)
			continue
		}
		findings.Advisef("run `baton verify "+s.spec.Name+" --schema` for the statements, and make what the application needs",
			"the sink %s %s %s, which the job does not carry%s", verb, d.Kind, d.Name, reason).
			Among("the sink lacks or differs in these objects, which the job does not carry", d.Kind+" "+d.Name)
	}
	return err
}

// checkOtherWriters looks for a job whose sink is this job's source. A write block lets Baton's sessions through.
func (s *Steps) checkOtherWriters(ctx context.Context, findings *fault.Findings) error {
	into := s.spec
	into.To = s.spec.From
	owners, err := connector.For(into.To).Store(&into, nil).Owners(ctx, s.observer(), s.sourceScope(false).Tables)
	if fault.NeedsPerson(err) {
		findings.Advisef("make sure that none does", "whether another job writes to the source's tables cannot be told: %v", errors.Unwrap(err))
		return nil
	}
	for owner := range owners {
		findings.Problemf("cut that job over, or drop it, first", "the job with id %s writes to the source's tables, and would go on doing so", owner)
	}
	return err
}
