package history

import (
	"context"
	"slices"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/adapter"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// The values of change.OpColumn.
const (
	opCopy     = "copy"
	opInsert   = "insert"
	opUpdate   = "update"
	opDelete   = "delete"
	opTruncate = "truncate"
)

type writer struct {
	sink.Session
	tables  *adapter.Writer
	unit    task.Unit
	replays bool // the sink may keep rows that were not committed

	numbers numbers
	stored  []byte        // numbers, as of the last commit
	created []change.Name // since the last Plan
	// position is that of the last commit.
	position offsets.Position

	inUse []change.Table
	batch batch
}

// batch is the rows of one call of Write.
type batch struct {
	rows [][]change.Row // by table
	// latest has, by table and key, the last of the rows. A table has none until an update omits a value.
	latest map[int]map[string]change.Row
}

func (w *writer) Use(ctx context.Context, tables []change.Table) error {
	w.inUse, w.batch.rows = tables, make([][]change.Row, len(tables))
	return w.tables.Use(ctx, tables)
}

func (w *writer) Write(ctx context.Context, events sink.Events) error {
	w.batch.latest = map[int]map[string]change.Row{}
	defer func() {
		clear(w.batch.rows)
		w.batch.latest = nil
	}()
	for c := range events.All() {
		if err := w.addChange(ctx, c, events.Copied); err != nil {
			return err
		}
	}
	if err := w.recordReach(ctx); err != nil {
		return err
	}
	applied := change.Batch{Replay: w.replays}
	for table, rows := range w.batch.rows {
		switch {
		case len(rows) == 0:
		case w.replays:
			applied.Deltas = append(applied.Deltas, &change.Delta{Table: table, Upserts: rows})
		default:
			applied.Deltas = append(applied.Deltas, &change.Delta{Table: table, Inserts: rows})
		}
	}
	return w.tables.Apply(ctx, &applied)
}

func (w *writer) addChange(ctx context.Context, c change.Change, copied bool) (err error) {
	table := &w.inUse[c.Table]
	if !c.New.Complete() {
		if c.New, err = w.complete(ctx, c); err != nil {
			return err
		}
	}
	switch {
	case c.Op == change.Truncate:
		var nulls change.Row
		for range table.Columns {
			nulls = nulls.AppendNull()
		}
		w.add(c, opTruncate, nulls)
	case copied:
		w.add(c, opCopy, c.New)
	case c.Op == change.Insert:
		w.add(c, opInsert, c.New)
	case c.Op == change.Delete:
		w.add(c, opDelete, c.Old)
	case len(table.Key) == 0 || table.Rekeys(c):
		// One row could not say which row has ended.
		w.add(c, opDelete, c.Old)
		w.add(c, opInsert, c.New)
	default:
		w.add(c, opUpdate, c.New)
	}
	return nil
}

func (w *writer) add(c change.Change, op string, values change.Row) {
	const ownBytes = 80
	table := &w.inUse[c.Table]
	var scratch [32]byte
	row := make(change.Row, 0, len(values)+ownBytes)
	for rest := values; len(rest) > 0; {
		var value change.Value
		if value, rest = rest.Next(); value.State == change.Unchanged { // only in an old row, of which the log has the key
			value.State = change.Null
		}
		row = row.AppendValue(value)
	}
	row = row.Append(strconv.AppendUint(scratch[:0], w.numbers.next(w.counterOf(table.Name)), 10))
	row = row.AppendString(op).Append(adapter.AppendInstant(scratch[:0], c.Txn.Time))
	w.batch.rows[c.Table] = append(w.batch.rows[c.Table], row)
	if latest := w.batch.latest[c.Table]; latest != nil {
		latest[string(table.AppendKey(nil, row))] = row
	}
}

// complete takes the values that an update omits from the key's previous row in the history.
func (w *writer) complete(ctx context.Context, c change.Change) (change.Row, error) {
	table := &w.inUse[c.Table]
	key := table.AppendKey(nil, c.New)
	if c.Old != nil {
		key = table.AppendKey(nil, c.Old)
	}
	previous, err := w.previous(ctx, c.Table, key)
	if err != nil {
		return nil, err
	}
	opColumn := len(table.Columns) + 1
	if previous == nil || !slices.Contains([]string{opCopy, opInsert, opUpdate}, string(previous.At(opColumn).Data)) {
		return nil, fault.Stopf(fault.Remedyf("give the table REPLICA IDENTITY FULL at the source, then %s", fault.ResyncTable(fault.Sink, table.Name)),
			"the log omits a large value that an update of %s, row %s, left alone, and no earlier row of the history can supply it", table.Name, table.DescribeKey(c.New))
	}
	return change.Row(nil).AppendFilled(c.New, previous), nil
}

func (w *writer) previous(ctx context.Context, index int, key change.Row) (change.Row, error) {
	table := &w.inUse[index]
	if w.batch.latest[index] == nil {
		w.batch.latest[index] = map[string]change.Row{}
		for _, row := range w.batch.rows[index] {
			w.batch.latest[index][string(table.AppendKey(nil, row))] = row
		}
	}
	read := w.tables.Extras().Latest
	if row := w.batch.latest[index][string(key)]; row != nil || read == nil {
		return row, nil
	}
	return read(ctx, index, table.Key, key, w.numbers.last(w.counterOf(table.Name))+1)
}
