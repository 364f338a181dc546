package history

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/replay"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

const (
	replayBytes = 16 << 20
	readBytes   = 64 << 20
)

// reader reads a history as the table that its changes end at.
type reader struct {
	source.Reader
	// written describes the job's tables without Baton's columns.
	written func(context.Context, task.ID) ([]change.Table, error)
	tables  []change.Table
}

// Reader wraps a reader of the sink's tables. It lends no snapshot, so nothing compares a history by hashes.
func Reader(tables source.Reader, written func(context.Context, task.ID) ([]change.Table, error)) source.Reader {
	return &reader{Reader: tables, written: written}
}

func (r *reader) Inspect(ctx context.Context, id task.ID) (_ source.Inspection, err error) {
	if r.tables, err = r.written(ctx, id); err != nil {
		return source.Inspection{}, err
	}
	return r.Reader.Inspect(ctx, id)
}

// Divide gives one range, because the rows of a key can be anywhere in its history.
func (r *reader) Divide(_ context.Context, _ task.ID, tables []change.Table, _ []bool, _ int64) (ranges [][]change.Range, _ error) {
	for _, table := range tables {
		ranges = append(ranges, change.Ranges(table, nil, 0))
	}
	return ranges, nil
}

func (r *reader) Seek(context.Context, task.ID) (source.Seeker, error) {
	return nil, source.ErrCannotSeek
}

func (r *reader) Copy(ctx context.Context, id task.ID, ranges []change.Range, _ bool, emit func(int, change.Row) error) (source.Boundary, error) {
	for part := range ranges {
		if err := r.replay(ctx, id, ranges[part].Table, func(row change.Row) error { return emit(part, row) }); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (r *reader) replay(ctx context.Context, id task.ID, history change.Table, emit func(change.Row) error) error {
	sequence, op := history.ColumnIndex(change.SequenceColumn), history.ColumnIndex(change.OpColumn)
	if sequence < 0 || op < 0 {
		return fmt.Errorf("it is no history, since it lacks the column %s or %s", change.SequenceColumn, change.OpColumn)
	}
	history.Columns = slices.Clone(history.Columns)
	history.Columns[sequence].Absent, history.Columns[op].Absent = false, false
	identifying, keyed := r.identifying(&history)
	rows := replay.New(keyed, replayBytes)
	defer rows.Close()
	var values []change.Value
	var identity change.Row
	add := func(_ int, row change.Row) error {
		values, identity = row.Values(values), identity[:0]
		order, err := strconv.ParseUint(string(values[sequence].Data), 10, 64)
		if err != nil {
			return fmt.Errorf("column %s: %w", change.SequenceColumn, err)
		}
		for _, column := range identifying {
			identity = identity.AppendValue(values[column])
		}
		switch string(values[op].Data) {
		case opTruncate:
			rows.Truncate(order)
			return nil
		case opDelete:
			row = nil
		}
		return rows.Add(replay.Event{Identity: identity, Order: order, Row: row})
	}
	ranges, err := r.Reader.Divide(ctx, id, []change.Table{history}, []bool{false}, readBytes)
	if err != nil {
		return err
	}
	for i := range ranges[0] {
		if _, err := r.Reader.Copy(ctx, id, ranges[0][i:i+1], false, add); err != nil {
			return err
		}
	}
	return rows.Rows(emit)
}

// identifying finds in a history the columns of the source's key or, if it has none, all of the source's.
func (r *reader) identifying(history *change.Table) (columns []int, keyed bool) {
	same := history.Engine.SameName
	for _, table := range r.tables {
		if !same(table.Name.Name, history.Name.Name) || history.Engine == change.Postgres && table.Name != history.Name {
			continue
		}
		keyed = len(table.Key) > 0
		for i, column := range table.Columns {
			at := slices.IndexFunc(history.Columns, func(c change.Column) bool { return same(c.Name, column.Name) })
			if at >= 0 && !column.Absent && (!keyed || slices.Contains(table.Key, i)) {
				columns = append(columns, at)
			}
		}
	}
	return columns, keyed
}
