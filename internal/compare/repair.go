package compare

import (
	"context"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/internal/transform"
)

const (
	batchBytes = 4 << 20
	// rowOverhead is about what a row takes on its way to the sink, besides its values.
	rowOverhead = 160
)

// Repair says how tables are repaired.
type Repair struct {
	// Apply adds a batch to the sink's open transaction, with the tables in the order in which they
	// were given. They must hold nothing uncommitted, since they are read in other sessions.
	Apply func(context.Context, *change.Batch) error
	// Exact asks for the snapshot's boundary.
	Exact bool
	// Columns is Written, or Keys to do nothing but delete.
	Columns Columns
	// SkipMissing leaves out the rows that the sink lacks.
	SkipMissing bool
}

// Outcome counts the rows that a repair wrote to a table.
type Outcome struct {
	Updated, Inserted, Deleted uint64
}

// Repair makes the sink's tables equal to one snapshot of the source, and writes only the rows that
// differ. The caller commits. If it returns source.ErrChanged, nothing was written.
func (c *Comparison) Repair(ctx context.Context, mapped []transform.Table, how Repair) ([]Outcome, source.Boundary, error) {
	tables, err := c.Pair(ctx, mapped, how.Columns)
	if err != nil {
		return nil, nil, err
	}
	for _, t := range tables {
		if t.MissingTable || len(t.MissingColumns) > 0 {
			return nil, nil, fault.Stopf(fault.ResyncTable(fault.Source, t.Name), "sink table %s cannot be repaired, because Baton cannot read all of its columns", t.Compared.Name)
		}
	}
	// This comes first because its sessions could wait for DDL that waits for the snapshot.
	if err := c.Prepare(ctx, tables); err != nil {
		return nil, nil, err
	}
	outcomes := make([]Outcome, len(tables))
	boundary, err := c.Ends.Source.Snapshot(ctx, c.ID, described(Source, tables), how.Exact, func(held []source.TableSnapshot) error {
		for i, t := range tables {
			t.views[Source].snapshot = held[i]
			r := repairer{Comparison: c, how: how, table: t, replay: c.Ends.Sink.Needs().AlwaysReplay, pending: change.Delta{Table: i}}
			if err := r.run(ctx); err != nil {
				return err
			}
			outcomes[i] = r.outcome
		}
		return nil
	})
	return outcomes, boundary, err
}

// repairer repairs one table. It deletes before it writes, since a row that is to go may hold the key of
// one that is to come, in another spelling, or one of its unique values.
type repairer struct {
	*Comparison
	how    Repair
	table  *Table
	replay bool // the sink takes only deletes and upserts

	outcome Outcome
	pending change.Delta
	bytes   int
}

func (r *repairer) run(ctx context.Context) error {
	var carried [2][]byte
	carry := func(side Side, _ change.Row) []byte {
		carried[side] = append(append(carried[side][:0], byte(side)), r.table.views[side].picked...)
		return carried[side]
	}
	later := tally.New(r.Budget)
	defer later.Close()
	later.Working = func() { r.Progress(r.table, 0, 0) }
	err := r.differences(ctx, r.table, carry, func(m tally.Mark) error { return r.remove(ctx, m, later) })
	if err == nil {
		err = r.flush(ctx)
	}
	if err == nil {
		err = later.Drain(func(m tally.Mark) error { return r.write(ctx, m) })
	}
	if err != nil {
		return err
	}
	return r.flush(ctx)
}

// remove deletes what has to go of an identity, and leaves for later what has to be written: a
// mark with the number of rows to insert, or with none for an update.
func (r *repairer) remove(ctx context.Context, m tally.Mark, later *tally.Tally) error {
	t, side, row := r.table, Side(m.Key[0]), change.Row(m.Key[1:])
	if t.Keyed() && (m.Count > 1 || m.Count < -1 || m.Count < 0 && side == Source) {
		return fault.Stopf(fault.ResyncTable(fault.Source, t.Name), "sink table %s cannot be repaired, because the two sides do not tell its keys apart alike, as in row %s",
			t.Compared.Name, t.Compared.DescribeKey(row))
	}
	if side == Sink {
		row = t.views[Sink].respell(nil, row, t.sourceForms)
	}
	m.Key = row
	switch {
	case m.Count < 0:
		r.outcome.Deleted += uint64(-m.Count)
		return r.add(ctx, &r.pending.Deletes, t.toDelete(row), -m.Count)
	case m.Count > 0 && (r.how.SkipMissing || r.how.Columns == Keys):
		return nil
	case m.Count > 0:
		r.outcome.Inserted += uint64(m.Count)
	default:
		// Rows that have traded unique values may end up in different batches, so all go before any comes back.
		if r.outcome.Updated++; !r.replay && t.constrained() {
			if err := r.add(ctx, &r.pending.Deletes, t.toDelete(row), 1); err != nil {
				return err
			}
			m.Count = 1
		}
	}
	return later.Add(m)
}

func (r *repairer) write(ctx context.Context, m tally.Mark) error {
	list := &r.pending.Inserts
	if r.replay {
		list = &r.pending.Upserts
	} else if m.Count == 0 {
		list = &r.pending.Updates
	}
	return r.add(ctx, list, r.table.widen(m.Key), max(m.Count, 1))
}

// add puts a row on one of the pending delta's lists so many times.
func (r *repairer) add(ctx context.Context, list *[]change.Row, row change.Row, times int64) error {
	for range times {
		*list = append(*list, row)
		if r.bytes += len(row) + rowOverhead; r.bytes >= batchBytes {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// flush is no replay where the sink allows, so that a delete or an update that misses its row stops the job.
func (r *repairer) flush(ctx context.Context) error {
	if r.bytes == 0 {
		return nil
	}
	delta := r.pending
	r.pending, r.bytes = change.Delta{Table: delta.Table}, 0
	defer r.Progress(r.table, 0, 0)
	return r.how.Apply(ctx, &change.Batch{Deltas: []*change.Delta{&delta}, Replay: r.replay})
}

// constrained reports whether rows of the sink's table with different keys can conflict.
func (t *Table) constrained() bool {
	sink := &t.views[Sink].table
	return slices.ContainsFunc(sink.Indexes, func(index change.Index) bool {
		isKey := len(index.Columns) > 0 && slices.Equal(index.Columns, sink.Key)
		return index.Unique && !isKey || strings.HasPrefix(index.Native, "EXCLUDE ")
	})
}

// widen turns the compared columns of a row into the row that a writer expects.
func (t *Table) widen(row change.Row) change.Row {
	values, wide := row.Values(nil), make(change.Row, 0, len(row))
	for _, place := range t.places {
		if place < 0 {
			wide = wide.AppendNull()
		} else {
			wide = wide.AppendValue(values[place])
		}
	}
	return wide
}

// toDelete returns what a delta's Deletes hold for a row.
func (t *Table) toDelete(row change.Row) change.Row {
	if t.Keyed() {
		return t.Compared.AppendKey(nil, row)
	}
	return t.widen(row)
}
