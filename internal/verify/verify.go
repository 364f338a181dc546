// Package verify compares a job's sink with its source while both change.
//
// A survey reads each table once on both sides, and names as suspects the rows that differ. Lag
// makes suspects too, so they are read again, by key, each time that the sink has caught up.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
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
	// Patience is how long to wait for a job that does not move, and to watch rows that keep changing.
	Patience time.Duration
	// Listed is the most differences to list for each table.
	Listed int
	// Coordinator is asked about a job whose sink keeps no ledger.
	Coordinator Ledger
	// Progress is called often, and never concurrently.
	Progress func(Progress)
	// Budget is the bytes that a survey may take, and a batch of suspects again. Zero is the default.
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
	ends     [2]*end
	sink     sink.Store
	lag      *lag
	report   *Report
	progress Progress

	batch      []*group
	batchBytes int
}

// Run compares every table of the job. Its sessions belong to no job, so it ends none of another's.
func Run(ctx context.Context, spec *job.Spec, options Options) (*Report, error) {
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
	if err := r.compareAll(ctx, slices.DeleteFunc(tables, func(t *table) bool { return !t.comparable() })); err != nil {
		return nil, err
	}
	r.report.conclude()
	return r.report, nil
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
	for _, t := range from.Tables {
		names = append(names, r.spec.SinkName(t.Name))
	}
	r.sink = ends.Store
	r.ends = [2]*end{{side: atSource, id: id, reader: source}, {side: atSink, id: id, reader: ends.ReadSink(names)}}
	to, err := r.ends[atSink].reader.Inspect(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("describe the sink: %w", err)
	}
	if from.Instance == to.Instance {
		return nil, errors.New("source and sink are the same database")
	}
	for _, t := range from.Tables {
		tables = append(tables, pair(r.spec, t, to.Tables))
	}
	r.lag = &lag{mode: r.spec.Mode, id: id, source: source, tables: from.Tables, ledger: r.options.Coordinator, patience: r.options.Patience}
	if inSink, ok := ends.Sink.(ledger.Reader); ok {
		r.lag.ledger = sinkLedger(inSink, id, names)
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
	for _, t := range tables {
		if err := r.prepare(ctx, t); err != nil {
			return err
		}
	}
	for _, t := range tables {
		if err := r.compare(ctx, t); err != nil {
			return err
		}
	}
	return r.settle(ctx)
}

func (r *run) prepare(ctx context.Context, t *table) error {
	for _, e := range r.ends {
		if err := e.divide(ctx, t); err != nil {
			return err
		}
	}
	for _, keys := range t.views[atSource].ranges {
		r.progress.EstimatedRows += keys.EstimatedRows
	}
	if len(r.spec.UnfitValues) == 0 || r.spec.From.Engine() == r.spec.To.Engine() {
		return nil
	}
	columns, err := r.sink.ColumnLimits(ctx, r.ends[atSink].id, t.shared)
	if err == nil {
		t.views[atSource].mapper = unfit.NewMapper(r.spec.UnfitValues, []change.Table{t.shared}, limits(columns))
	}
	return err
}

// compare surveys a table, and adds its suspects to the batch.
func (r *run) compare(ctx context.Context, t *table) error {
	marks := tally.New(r.options.Budget)
	defer marks.Close()
	if err := r.survey(ctx, t, marks); err != nil {
		return err
	}
	return marks.Drain(func(m tally.Mark) error {
		scanned := t.views[atSource].key == nil || t.views[atSink].key == nil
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
				return r.settle(ctx)
			}
		}
		return ctx.Err()
	})
}

// settle decides about the batch. It takes in several tables, so that they share the waiting.
func (r *run) settle(ctx context.Context) error {
	batch := r.batch
	if r.batch, r.batchBytes = nil, 0; len(batch) == 0 {
		return nil
	}
	return r.recheck(ctx, batch)
}
