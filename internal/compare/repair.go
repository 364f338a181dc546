package compare

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/internal/task"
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
	// Commit, if set, asks for the tables to be confirmed, for which their rows may have to be committed.
	// It is called at most once, after the last batch. Nothing else may write to the tables until Repair returns.
	Commit func(context.Context) error
	// Exact asks for the snapshot's boundary. If the source is too busy to tell that of all tables at once,
	// each of Groups gets a snapshot of its own. It has the same number for tables that must share one.
	Exact  bool
	Groups []int
	// Columns is Written, or Keys to do nothing but delete.
	Columns Columns
	// SkipMissing leaves out the rows that the sink lacks.
	SkipMissing bool
}

// Result is what a repair did to a table.
type Result struct {
	Written  task.Repair
	Boundary source.Boundary
}

// Repair makes the sink's tables equal to a snapshot of the source, and writes only the rows that
// differ. The caller commits. It returns source.ErrChanged if a table is no longer as described.
func (c *Comparison) Repair(ctx context.Context, mapped []transform.Table, how Repair) ([]Result, error) {
	tables, err := c.Pair(ctx, mapped, how.Columns)
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		if t.MissingTable || len(t.MissingColumns) > 0 {
			return nil, fault.Stopf(fault.ResyncTable(fault.Source, t.Name), "sink table %s cannot be repaired, because Baton cannot read all of its columns", t.Compared.Name)
		}
	}
	// This comes first because its sessions could wait for DDL that waits for the snapshot.
	if err := c.Prepare(ctx, tables); err != nil {
		return nil, err
	}
	results := make([]Result, len(tables))
	all, groups := make([]int, len(tables)), map[int][]int{}
	for i := range all {
		all[i] = i
	}
	for i, group := range how.Groups {
		groups[group] = append(groups[group], i)
	}
	err = c.repairTogether(ctx, tables, all, how, results)
	if errors.Is(err, source.ErrBusy) && len(groups) > 1 {
		for _, group := range groups {
			if err = c.repairTogether(ctx, tables, group, how, results); err != nil {
				break
			}
		}
	}
	if err == nil {
		err = c.confirm(ctx, tables, how, results)
	}
	if err != nil {
		return nil, err
	}
	return results, nil
}

// repairTogether repairs the chosen tables from one snapshot, and fills in their results.
func (c *Comparison) repairTogether(ctx context.Context, tables []*Table, chosen []int, how Repair, results []Result) error {
	sources := make([]change.Table, len(chosen))
	for n, i := range chosen {
		sources[n] = tables[i].views[Source].read
	}
	c.Progress(tables[chosen[0]], 0, 0)
	boundary, err := c.Ends.Source.Snapshot(ctx, c.ID, sources, how.Exact, func(held []source.TableSnapshot) error {
		for n, i := range chosen {
			tables[i].views[Source].snapshot = held[n]
			tables[i].confirmable = tables[i].hashed && how.Commit != nil
			r := repairer{Comparison: c, how: how, table: tables[i], replay: c.Ends.Sink.Needs().AlwaysReplay, pending: change.Delta{Table: i}}
			if err := r.run(ctx); err != nil {
				return err
			}
			results[i].Written = r.outcome
		}
		return nil
	})
	for _, i := range chosen {
		results[i].Boundary = boundary
	}
	return err
}

// repairer repairs one table. It deletes before it writes, since a row that is to go may hold the key of
// one that is to come, in another spelling, or one of its unique values.
type repairer struct {
	*Comparison
	how    Repair
	table  *Table
	replay bool // the sink takes only deletes and upserts

	outcome task.Repair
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
	err := r.differences(ctx, r.table, toEnd, carry, func(m tally.Mark) error { return r.remove(ctx, m, later) })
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
