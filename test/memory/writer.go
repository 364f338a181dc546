package memory

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

// writer is a task's session with the sink.
type writer struct {
	sink    *Sink
	id      task.ID
	inUse   []change.Table
	pending []write // the open transaction
	failure error   // after which it can only be closed
}

type write struct {
	table  change.Name
	delta  change.Delta
	replay bool
}

// call does the work with the database locked, if the task still owns its unit.
func (w *writer) call(ctx context.Context, method string, work func() error) error {
	return w.note(w.sink.call(ctx, w.id, method, func() error { return w.fenced(work) }))
}

func (w *writer) fenced(work func() error) error {
	s := w.sink
	_, recorded := s.ledger[w.id.Unit]
	switch {
	case w.failure != nil:
		return breach("the writer was used after this: %v", w.failure)
	case s.dropped || !recorded || s.claimed[w.id.Unit] != w.id.Generation:
		return task.ErrFenced
	case w.id.Generation <= s.evicted[w.id.Unit]:
		return errEvicted
	default:
		return work()
	}
}

// note passes an error on, and remembers whether the writer can be used after it.
func (w *writer) note(err error) error {
	if err != nil && !errors.Is(err, sink.ErrNeedsCopy) && !errors.As(err, new(*sink.Blocked)) {
		w.failure = cmp.Or(w.failure, err)
	}
	return err
}

func (w *writer) Splits(ctx context.Context) (entries []ledger.Entry, err error) {
	err = w.call(ctx, "Writer.Splits", func() error {
		for _, unit := range slices.Sorted(maps.Keys(w.sink.ledger)) {
			if unit != task.Stream {
				entry := w.sink.ledger[unit]
				entry.Definitions = nil
				entries = append(entries, entry)
			}
		}
		return nil
	})
	return entries, err
}

func (w *writer) Use(ctx context.Context, tables []change.Table) error {
	return w.call(ctx, "Writer.Use", func() error {
		for _, table := range tables {
			if !sameColumns(w.sink.tables[table.Name].Table.Table, table) {
				return breach("%s is missing, or has other columns", table.Name)
			}
		}
		w.inUse = tables
		return nil
	})
}

func (w *writer) Apply(ctx context.Context, batch *change.Batch) error {
	return w.call(ctx, "Writer.Apply", func() error {
		for _, delta := range batch.Deltas {
			w.pending = append(w.pending, write{table: w.inUse[delta.Table].Name, delta: cloneDelta(*delta), replay: batch.Replay})
		}
		_, err := w.view()
		return err
	})
}

// view returns the tables as the open transaction sees them, on top of what others have committed.
func (w *writer) view() (map[change.Name]SinkTable, error) {
	tables := maps.Clone(w.sink.tables)
	for _, pending := range w.pending {
		table, exists := tables[pending.table]
		if !exists {
			return nil, breach("%s was written, but does not exist", pending.table)
		}
		if err := table.apply(pending.delta, pending.replay); err != nil {
			return nil, err
		}
		tables[pending.table] = table
	}
	return tables, nil
}

func (w *writer) Commit(ctx context.Context, entry ledger.Entry) error {
	return w.call(ctx, "Writer.Commit", func() error {
		if entry.Unit != w.id.Unit {
			return breach("unit %d committed the entry of unit %d", w.id.Unit, entry.Unit)
		}
		tables, err := w.view()
		if err != nil {
			return err
		}
		w.sink.tables, w.pending = tables, nil
		w.sink.store(entry)
		return nil
	})
}

func (w *writer) Rollback(ctx context.Context) error {
	return w.call(ctx, "Writer.Rollback", func() error {
		w.pending = nil
		return nil
	})
}

func (w *writer) Extras() sink.Extras { return sink.Extras{Working: w.Working} }

func (*writer) Limits(_, _ int) unfit.Column { return unfit.Column{} }

// Working is false because no statement takes any time of its own.
func (w *writer) Working(ctx context.Context) bool {
	_ = w.sink.call(ctx, w.id, "Writer.Working", func() error { return nil }) // no answer means the same
	return false
}

func (w *writer) Close() { w.pending, w.failure = nil, errors.New("it was closed") }

// cloneDelta is needed because a batch's rows are valid only during the call.
func cloneDelta(d change.Delta) change.Delta {
	for _, rows := range []*[]change.Row{&d.Deletes, &d.Inserts, &d.Updates, &d.Upserts} {
		*rows = slices.Clone(*rows)
		for i, row := range *rows {
			(*rows)[i] = slices.Clone(row)
		}
	}
	d.Moves = slices.Clone(d.Moves)
	for i, move := range d.Moves {
		d.Moves[i] = change.Move{From: slices.Clone(move.From), Row: slices.Clone(move.Row)}
	}
	return d
}

func (t *SinkTable) apply(d change.Delta, replay bool) error {
	if !t.Keyed && len(d.Deletes)+len(d.Updates)+len(d.Upserts)+len(d.Moves) > 0 {
		return breach("%s got more than inserts before its key was built", t.Name)
	}
	if d.Truncate {
		t.Rows = nil
	}
	before := t.Table
	t.Rows = slices.Clone(t.Rows)
	missed := false
	for _, key := range d.Deletes {
		missed = !t.remove(key) || missed
	}
	for _, row := range d.Upserts {
		t.remove(t.identify(row))
	}
	moves := slices.Clone(d.Moves)
	for _, row := range d.Updates {
		t.remove(t.identify(row))
		moves = append(moves, change.Move{From: t.identify(row), Row: row})
	}
	added := slices.Concat(d.Inserts, d.Upserts)
	for _, move := range moves {
		if at := before.find(move.From); at >= 0 {
			added = append(added, change.Row(nil).AppendFilled(move.Row, before.Rows[at]))
		} else {
			missed = true
		}
	}
	if missed && !replay {
		return breach("%s lacks a row that was deleted or updated", t.Name)
	}
	t.Rows = append(t.Rows, added...)
	return t.checkKey()
}

func (t *SinkTable) remove(key change.Row) (found bool) {
	at := t.find(key)
	if at >= 0 {
		t.Rows = slices.Delete(t.Rows, at, at+1)
	}
	return at >= 0
}

func (t *SinkTable) checkKey() error {
	if !t.Keyed || len(t.Key) == 0 {
		return nil
	}
	seen := make(map[string]bool, len(t.Rows))
	for _, row := range t.Rows {
		key := string(t.identify(row))
		if seen[key] {
			return breach("%s has the key %s twice", t.Name, t.DescribeKey(row))
		}
		seen[key] = true
	}
	return nil
}
