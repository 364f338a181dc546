package engine

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/internal/unfit"
)

// CheckValues reads the source's rows for at most so long, and advises on the values that would stop the
// job. It reads nothing if the sink holds every value. What keeps it from reading is left to preflight to report.
func (p Pair) CheckValues(ctx context.Context, budget time.Duration) (findings fault.Findings) {
	crossesEngines := p.spec.From.Engine() != p.spec.To.Engine()
	if !crossesEngines && len(p.spec.Columns) == 0 || p.spec.Mode == job.Latest {
		return nil
	}
	id := task.ID{Job: uuid.New(), Unit: math.MaxUint32}
	inspection, err := p.Source.Inspect(ctx, id)
	if err != nil {
		return nil
	}
	end := time.Now().Add(budget)
	for i, source := range inspection.Tables {
		// What a table leaves of its share goes to those after it.
		const leastShare = 250 * time.Millisecond
		left := time.Until(end)
		share := min(left, max(leastShare, left/time.Duration(len(inspection.Tables)-i)))
		ctx, cancel := context.WithTimeout(ctx, share)
		err := p.checkTableValues(ctx, id, transform.Of(p.spec, source), crossesEngines, &findings)
		if stop, refused := errors.AsType[*fault.Stop](err); refused {
			findings.Advise(stop.Remedy, "the job will stop: %v", stop.Cause)
		} else if err != nil && ctx.Err() != nil {
			findings.Advisef("nothing: the job checks every value as it copies", "table %s was not searched to its end for values that do not fit, to spare the source", source.Name).
				Among("these tables were not searched to their end for values that do not fit, to spare the source", source.Name.String())
		}
		cancel()
	}
	for i, finding := range findings {
		findings[i].Fix = finding.Fix.For(p.spec.ForRemedies())
	}
	return findings.Grouped()
}

// checkTableValues reports the first such value of each column.
func (p Pair) checkTableValues(ctx context.Context, id task.ID, t transform.Table, crossesEngines bool, findings *fault.Findings) error {
	table := t.Sink()
	columns := make([]unfit.Column, len(table.Columns))
	if crossesEngines && p.Store != nil {
		// A sink that cannot tell for a table which it has yet to make leaves only the conversions to try.
		if limits, err := p.Store.ColumnLimits(ctx, id, table); err == nil {
			columns = limits
		}
	}
	if t.Verbatim() && !slices.ContainsFunc(columns, func(c unfit.Column) bool { return len(c.Limits) > 0 }) {
		return ctx.Err()
	}
	var values []change.Value
	_, err := p.Source.Copy(ctx, id, []change.Range{{Table: t.Source}}, false, func(_ int, row change.Row) error {
		values = row.Values(values)
		for i, value := range values {
			if columns[i].Check(value) == nil {
				continue
			}
			batch := &change.Batch{Deltas: []*change.Delta{{Inserts: []change.Row{row}}}}
			_, err := unfit.NewMapper(p.spec.UnfitValues, []change.Table{table}, oneColumn{i, columns[i]}).Map(batch)
			if stop, refused := errors.AsType[*fault.Stop](err); refused {
				findings.Advise(stop.Remedy, "the job will stop at %v", stop.Cause)
				columns[i].Limits = nil
			}
		}
		return nil
	})
	return err
}

// oneColumn implements unfit.Limited for a table in which only one column has limits.
type oneColumn struct {
	index  int
	column unfit.Column
}

func (c oneColumn) Limits(_, column int) unfit.Column {
	if column != c.index {
		return unfit.Column{}
	}
	return c.column
}
