package pipeline

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/internal/transform"
)

// compareBytes is the memory for rows that one side has given and the other has not yet. More go to files.
const compareBytes = 16 << 20

var errKeysDiffer = errors.New("the sink does not spell the table's keys as the source does")

// repairer makes one table of the sink equal to a snapshot.
type repairer struct {
	*settler
	snapshot source.Snapshot
	table    *transform.Table
	index    int   // in the snapshot, and among the tables in use
	kept     []int // the source's columns, by the sink's

	pending change.Delta
	bytes   int
}

func (s *settler) repairer(snapshot source.Snapshot, tables []transform.Table, index int) *repairer {
	return &repairer{settler: s, snapshot: snapshot, table: &tables[index], index: index, kept: tables[index].Kept()}
}

// add copies a row to one of the pending delta's lists.
func (r *repairer) add(ctx context.Context, list *[]change.Row, row change.Row) error {
	const bookkeepingBytes = 160
	r.watchdog.beat()
	if *list, r.bytes = append(*list, slices.Clone(row)), r.bytes+len(row)+bookkeepingBytes; r.bytes < splitBatchBytes {
		return nil
	}
	return r.flush(ctx)
}

func (r *repairer) flush(ctx context.Context) error {
	delta := r.pending
	if r.bytes == 0 && !delta.Truncate {
		return nil
	}
	delta.Table, r.pending, r.bytes = r.index, change.Delta{}, 0
	return r.writer.store.Apply(ctx, &change.Batch{Deltas: []*change.Delta{&delta}, Replay: true})
}

// paced adds whole rows to a list. They count towards the job's copy rate, for which the task waits once it has committed.
func (r *repairer) paced(ctx context.Context, list *[]change.Row) func(change.Row) error {
	return func(row change.Row) error {
		r.pacer.row()
		return r.add(ctx, list, row)
	}
}

// refill replaces all of the table's rows.
func (r *repairer) refill(ctx context.Context) error {
	if len(r.table.Source.Key) > 0 {
		slog.InfoContext(ctx, "reading a table again in one snapshot, to settle its copy", "job", r.task.Spec.Name, "table", r.table.Source.Name)
	}
	r.pending, r.bytes = change.Delta{Truncate: true}, 0
	if err := r.snapshot.Read(ctx, r.index, r.kept, r.paced(ctx, &r.pending.Inserts)); err != nil {
		return err
	}
	return r.flush(ctx)
}

// reconcile is for a table in which the sink has every row of the snapshot, right but for some
// columns outside the key. It reads only the key and those, sets them, and deletes all other rows.
// It returns errKeysDiffer if the sink seems to lack a row, or is left with too many.
func (r *repairer) reconcile(ctx context.Context, doubtful []int) error {
	rows, err := r.mend(ctx, slices.Concat(r.table.Source.Key, doubtful))
	if err != nil {
		return err
	}
	if left, err := r.writer.store.Count(ctx, r.index); err != nil || left == rows {
		return err
	}
	return errKeysDiffer
}

// mend compares columns that start with the key's, and returns the number of rows in the snapshot.
func (r *repairer) mend(ctx context.Context, columns []int) (rows uint64, err error) {
	narrow, inSink := r.table.Source.Narrowed(columns), make([]int, len(columns))
	for i, column := range columns {
		if kind := narrow.Columns[i].Type.Kind; kind == change.Float || kind == change.Bits || kind == change.JSON {
			return 0, errKeysDiffer
		}
		inSink[i] = slices.Index(r.kept, column)
	}
	found := tally.New(compareBytes)
	defer found.Close()
	found.Working = r.watchdog.beat
	err = found.Compare(ctx,
		func(ctx context.Context, add tally.Add) error {
			return r.snapshot.Read(ctx, r.index, columns, marker(&narrow, add))
		},
		func(ctx context.Context, add tally.Add) error {
			return r.writer.store.Scan(ctx, r.index, inSink, marker(&narrow, add))
		},
		func(fromSource, _ uint64) {
			rows += fromSource
			r.watchdog.beat()
		})
	if err != nil {
		return 0, err
	}
	err = found.Drain(func(m tally.Mark) error {
		switch {
		case m.Count > 0:
			return errKeysDiffer
		case m.Count < 0:
			return r.add(ctx, &r.pending.Deletes, narrow.AppendKey(nil, m.Key))
		default:
			return r.add(ctx, &r.pending.Updates, r.widen(m.Key, inSink))
		}
	})
	if err != nil {
		return 0, err
	}
	return rows, r.flush(ctx)
}

// widen makes an update of some of the sink's columns.
func (r *repairer) widen(values change.Row, columns []int) (row change.Row) {
	for column := range r.kept {
		value := change.Value{State: change.Unchanged}
		if at := slices.Index(columns, column); at >= 0 {
			value = values.At(at)
		}
		row = row.AppendValue(value)
	}
	return row
}

// marker adds rows whose first columns are their key.
func marker(table *change.Table, add tally.Add) func(change.Row) error {
	var plain change.Row
	return func(row change.Row) error {
		var id tally.Identity
		plain = plain[:0]
		for i, rest := 0, row; len(rest) > 0; i++ {
			var value change.Value
			value, rest = rest.Next()
			value.Data = unpadded(table.Columns[i].Type, value.Data)
			if plain = plain.AppendValue(value); i == len(table.Key)-1 {
				id = tally.Identify(plain)
			}
		}
		return add(id, tally.Digest(plain), row)
	}
}

// unpadded drops the zeros that a sink may add to a fraction.
func unpadded(of change.Type, value []byte) []byte {
	switch of.Kind {
	case change.Instant:
		return change.TrimFraction(bytes.TrimSuffix(value, []byte("+00")))
	case change.Decimal:
		if of.Size == 0 { // the source itself may hold 1.5 at one time and 1.50 at another
			return value
		}
		return change.TrimFraction(value)
	case change.Int, change.Timestamp, change.Time, change.Duration:
		return change.TrimFraction(value)
	default:
		return value
	}
}
