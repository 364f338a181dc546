// Package verify compares a job's sink with its source while both change.
//
// Package compare goes through each table once, and the rows that differ are suspects. Lag
// makes suspects too, so they are read again, by key, each time that the sink has caught up.
package verify

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/compare"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/idle"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const (
	defaultBudget = 32 << 20
	// MaxListed is the most differences that a report lists, over all tables.
	MaxListed = 10_000
	// scannedDifferences ends the rechecks of a table that each batch of suspects would read in full.
	scannedDifferences = 100_000
)

// Options tunes a comparison.
type Options struct {
	// Schema asks for the objects of the schemas to be compared, instead of the rows.
	Schema bool
	// Patience is how long to wait for a job that does not move, and to watch rows that keep changing.
	Patience time.Duration
	// Listed is the most differences to list for each table.
	Listed int
	// Quick only finds out which tables differ, for a caller that will repair them. It may stop reading a
	// table at its first differences, and may rarely take a row that changes and changes back for one.
	Quick bool
	// EqualTables are those that the caller has just found equal. Their rows are neither read nor counted.
	EqualTables []string
	// Confirmed comes from repairs that the caller has just asked and waited for. A table that it is about is not read again.
	Confirmed []*batonv1.Confirmation
	// Coordinator is asked about a job whose sink keeps no ledger.
	Coordinator Ledger
	// Progress is called often, and never concurrently.
	Progress func(Progress)
	// Budget is the bytes that finding suspects may take, and a batch of suspects again. Zero is the default.
	Budget int
}

// Progress is how far a comparison has come.
type Progress struct {
	Doing               string
	Rows, EstimatedRows uint64 // of the source
}

// run is one comparison.
type run struct {
	spec     *job.Spec
	options  Options
	compare  compare.Comparison
	tables   map[*compare.Table]*table
	lag      *lag
	report   *Report
	progress Progress

	batch      []*group
	batchBytes int
}

// table is a compared table with its report.
type table struct {
	*compare.Table
	report *Table
}

// Run compares every table of the job. Its sessions belong to no job, so it ends none of another's.
func Run(ctx context.Context, spec *job.Spec, options Options) (*Report, error) {
	if options.Schema {
		return compareSchema(ctx, spec, options)
	}
	ctx, closeIdle := idle.WithPool(ctx)
	defer closeIdle()
	options.Budget = cmp.Or(options.Budget, defaultBudget)
	r := &run{spec: spec, options: options, report: &Report{Job: spec.Name, Reasons: []string{}, perTable: options.Listed, room: MaxListed}}
	id := task.ID{Job: uuid.New(), Generation: 1}
	r.tell("finding the tables")
	tables, err := r.plan(ctx, id)
	if err == nil && slices.ContainsFunc(tables, func(t *table) bool { return t.report.incomplete() }) {
		// The job may be about to add them. If it does not catch up, they are missing all the same.
		r.tell("waiting for the sink to catch up")
		if _, err = r.lag.catchUp(ctx); err == nil {
			tables, err = r.plan(ctx, id)
		} else if errors.As(err, new(*lagError)) {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		r.report.Tables = append(r.report.Tables, t.report)
	}
	if err := r.compareAll(ctx, r.toRead(tables)); err != nil {
		return nil, err
	}
	r.report.conclude()
	return r.report, nil
}

// toRead returns the tables whose rows have to be compared, and reports the size of those that a repair has confirmed.
func (r *run) toRead(tables []*table) (unknown []*table) {
	equal, confirmedRows := map[string]bool{}, map[string]uint64{}
	for _, name := range r.options.EqualTables {
		equal[name] = true
	}
	// The subject differs if the job file is not the one that was applied, or if the sink computes columns that no repair writes.
	for _, confirmation := range r.options.Confirmed {
		confirmedRows[confirmation.GetSubject()] = confirmation.GetRows()
	}
	for _, t := range tables {
		rows, confirmed := confirmedRows[t.Subject]
		switch {
		case equal[t.report.Name] || !t.Comparable():
		case confirmed:
			t.report.SourceRows, t.report.SinkRows = rows, rows
		default:
			unknown = append(unknown, t)
		}
	}
	return unknown
}

func (r *run) tell(doing string) {
	r.progress.Doing = doing
	r.options.Progress(r.progress)
}

// plan describes both ends, and pairs their tables.
func (r *run) plan(ctx context.Context, id task.ID) (tables []*table, err error) {
	if err := checkReadable(ctx, *r.spec, id); err != nil {
		return nil, err
	}
	ends := engine.Open(r.spec, nil)
	source := ends.Source
	from, err := source.Inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	var names []change.Name
	var mapped []transform.Table
	for _, t := range from.Tables {
		mapped = append(mapped, transform.Of(r.spec, t))
		names = append(names, r.spec.SinkName(t.Name))
	}
	r.compare = compare.Comparison{Spec: r.spec, Ends: ends, ID: id, Budget: r.options.Budget, Progress: r.count}
	paired, err := r.compare.Pair(ctx, mapped, compare.All)
	if err != nil {
		return nil, err
	}
	if from.Instance == r.compare.SinkInstance {
		return nil, errors.New("source and sink are the same database")
	}
	r.tables = map[*compare.Table]*table{}
	for _, t := range paired {
		r.tables[t] = &table{Table: t, report: newTable(t)}
		tables = append(tables, r.tables[t])
	}
	r.lag = &lag{mode: r.spec.Mode, id: id, source: source, tables: from.Tables, ledger: r.options.Coordinator, patience: r.options.Patience}
	if ends.Ledger != nil {
		r.lag.ledger = sinkLedger(ends.Ledger, id, names)
		if r.options.Quick { // a repair needs a coordinator, so there is one to ask
			r.lag.hurry = func(ctx context.Context) { _, _ = r.options.Coordinator(ctx) }
		}
	}
	return tables, nil
}

// checkReadable makes sure that no table is left out unnoticed. The preflight of a snapshot asks
// for that and nothing else.
func checkReadable(ctx context.Context, spec job.Spec, id task.ID) error {
	spec.Mode, spec.ExcludeMayMiss = job.Snapshot, true
	found, err := engine.Open(&spec, nil).Source.Inspect(ctx, id)
	return errors.Join(err, found.Findings.Err())
}

func (r *run) compareAll(ctx context.Context, tables []*table) error {
	paired := make([]*compare.Table, len(tables))
	for i, t := range tables {
		paired[i] = t.Table
	}
	if err := r.compare.Prepare(ctx, paired); err != nil {
		return err
	}
	for _, t := range tables {
		r.progress.EstimatedRows += t.EstimatedRows
	}
	if err := r.compare.FinishSmall(ctx, paired); err != nil {
		return err
	}
	for _, t := range tables {
		if err := r.compareTable(ctx, t); err != nil {
			return err
		}
	}
	return r.decideBatch(ctx)
}

// count notes the rows that the comparison has got through.
func (r *run) count(t *compare.Table, fromSource, fromSink uint64) {
	report := r.tables[t].report
	report.SourceRows += fromSource
	report.SinkRows += fromSink
	r.progress.Rows += fromSource
	r.tell("reading " + report.Name)
}

// compareTable leaves the table's last suspects in the batch.
func (r *run) compareTable(ctx context.Context, t *table) error {
	if r.options.Quick {
		if err := r.compare.FirstDifferences(ctx, t.Table, r.suspectsOf(ctx, t)); err != nil || t.Finished() {
			return err
		}
		if err := r.decideBatch(ctx); err != nil || t.report.Differing() > 0 {
			return err
		}
	}
	return r.compare.Differences(ctx, t.Table, r.suspectsOf(ctx, t))
}

// suspectsOf returns what adds a table's differences to the batch.
func (r *run) suspectsOf(ctx context.Context, t *table) func(tally.Mark) error {
	return func(m tally.Mark) error {
		scanned := !t.Seekable(compare.Source) || !t.Seekable(compare.Sink)
		switch {
		case r.spec.Mode == job.Latest && m.Count > 0:
			t.report.NotCopied += uint64(m.Count)
		case scanned && t.report.Differing() >= scannedDifferences:
			r.report.undecided(t.report, 1, "their table cannot be read by key, and so many rows of it differ that the rest were read only once")
		default:
			if len(r.batch) == 0 || r.batch[len(r.batch)-1].table != t {
				r.batch = append(r.batch, &group{table: t})
			}
			g := r.batch[len(r.batch)-1]
			g.suspects = append(g.suspects, newSuspect(t, m))
			if r.batchBytes += suspectBytes(t, m); r.batchBytes > r.options.Budget {
				return r.decideBatch(ctx)
			}
		}
		return ctx.Err()
	}
}

// decideBatch takes in several tables, so that they share the waiting.
func (r *run) decideBatch(ctx context.Context) error {
	batch := r.batch
	if r.batch, r.batchBytes = nil, 0; len(batch) == 0 {
		return nil
	}
	return r.recheck(ctx, batch)
}
