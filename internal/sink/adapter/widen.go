package adapter

import (
	"context"
	"slices"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
)

// widener gives rows the values of Baton's own columns.
type widener struct {
	layout
	txn         *change.Txn
	committedAt []byte
	old, new    change.Row
}

// enter makes the rows that follow belong to a transaction.
func (w *widener) enter(txn *change.Txn) {
	if txn != w.txn {
		w.txn, w.committedAt = txn, AppendInstant(w.committedAt[:0], txn.Time)
	}
}

// appendOwn ends a row of the source's columns. A history has put its own columns there already.
func (w *widener) appendOwn(row change.Row, deleted bool) change.Row {
	if w.spec.Write == job.KeepDeleted {
		mark := "f"
		if deleted {
			mark = "t"
		}
		row = row.AppendString(mark).Append(w.committedAt)
	}
	return w.appendSource(row)
}

// deletedRow is the row of an update that marks the one with a key as deleted, and leaves its values alone.
func (w *widener) deletedRow(table *change.Table, valueOf func(keyPart, column int) change.Value) change.Row {
	var row change.Row
	for column := range len(table.Columns) - len(w.own) {
		value := change.Value{State: change.Unchanged}
		if part := slices.Index(table.Key, column); part >= 0 {
			value = valueOf(part, column)
		}
		row = row.AppendValue(value)
	}
	return w.appendOwn(row, true)
}

// widen returns the change with Baton's columns. Its rows are valid until the next call.
func (w *widener) widen(c change.Change) change.Change {
	if c.Old != nil {
		w.old = w.appendOwn(append(w.old[:0], c.Old...), false)
		c.Old = w.old
	}
	if c.New != nil {
		w.new = w.appendOwn(append(w.new[:0], c.New...), false)
		c.New = w.new
	}
	return c
}

// deletion returns the change that marks a row, given with or without Baton's columns.
func (w *widener) deletion(table *change.Table, c change.Change) change.Change {
	row := w.deletedRow(table, func(_, column int) change.Value { return c.Old.At(column) })
	return change.Change{Table: c.Table, Op: change.Update, New: row}
}

// writeWidened is Write for tables with columns of Baton's own. They are added before folding, so
// that a row which is inserted and deleted within one batch is kept, with the time of its deletion.
func (w *Writer) writeWidened(ctx context.Context, changes *change.Buffer, write func(*change.Buffer) error) error {
	keeps := w.spec().Write == job.KeepDeleted
	rows, marked := widener{layout: w.store.layout}, markedKeys{}
	defer w.widened.Reset()
	flush := func() error {
		defer w.widened.Reset()
		clear(marked)
		return write(&w.widened)
	}
	// applyNext is for what the folder cannot express. All that came before has to be in the sink.
	applyNext := func(delta *change.Delta) error {
		if err := flush(); err != nil {
			return err
		}
		return w.apply(ctx, &change.Batch{Deltas: []*change.Delta{delta}, Replay: true})
	}
	keep := func(c change.Change) error {
		table := &w.tables[c.Table]
		if c.Op == change.Truncate {
			return applyNext(&change.Delta{Table: c.Table, MarkDeletedAt: rows.committedAt})
		}
		// The row under an old key stays too. It is marked first, since the sink may take the new key for the same one.
		if c.Op == change.Delete || table.Rekeys(c) {
			w.widened.Add(rows.deletion(table, c))
			marked.add(c.Table, table, c.Old)
		}
		switch {
		case c.Op == change.Delete:
			return nil
		case table.Rekeys(c) && !c.New.Complete():
			move := change.Move{From: table.AppendKey(nil, c.Old), Row: c.New}
			return applyNext(&change.Delta{Table: c.Table, Deletes: []change.Row{table.AppendKey(nil, c.New)}, Moves: []change.Move{move}})
		case table.Rekeys(c):
			c.Op, c.Old = change.Insert, nil
		}
		if marked.resembles(c.Table, table, c.New) {
			if err := flush(); err != nil {
				return err
			}
		}
		w.widened.Add(c)
		return nil
	}
	for c := range changes.All() {
		if c.Op == change.Cascade {
			w.widened.Add(c)
			continue
		}
		rows.enter(c.Txn)
		if !keeps {
			w.widened.Add(rows.widen(c))
		} else if err := keep(rows.widen(c)); err != nil {
			return err
		}
	}
	return flush()
}

// widenBatch is for a repair, whose rows carry its own time, since no transaction is known for them.
func (w *Writer) widenBatch(batch *change.Batch) *change.Batch {
	rows := widener{layout: w.store.layout}
	rows.enter(&change.Txn{Time: time.Now()})
	keeps := rows.spec.Write == job.KeepDeleted
	each := func(list []change.Row) (widened []change.Row) {
		for _, row := range list {
			widened = append(widened, rows.appendOwn(slices.Clip(row), false))
		}
		return widened
	}
	wide := &change.Batch{Replay: batch.Replay || keeps}
	for _, delta := range batch.Deltas {
		d := &change.Delta{Table: delta.Table, Truncate: delta.Truncate, Inserts: each(delta.Inserts), Updates: each(delta.Updates), Upserts: each(delta.Upserts)}
		for _, move := range delta.Moves {
			d.Moves = append(d.Moves, change.Move{From: rows.appendSource(slices.Clip(move.From)), Row: rows.appendOwn(slices.Clip(move.Row), false)})
		}
		for _, key := range delta.Deletes {
			if keeps {
				d.Updates = append(d.Updates, rows.deletedRow(&w.tables[d.Table], func(part, _ int) change.Value { return key.At(part) }))
			} else {
				d.Deletes = append(d.Deletes, rows.appendSource(slices.Clip(key)))
			}
		}
		if keeps {
			d.Inserts, d.Upserts = nil, append(d.Upserts, d.Inserts...)
		}
		if keeps && d.Truncate {
			d.Truncate, d.MarkDeletedAt = false, rows.committedAt
		}
		wide.Deltas = append(wide.Deltas, d)
	}
	return wide
}
