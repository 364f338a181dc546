package doris

import (
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// reader reads a table in one query, since Doris has no transaction to hold open.
type reader struct {
	sink   *Sink
	tables []change.Name
}

func (r reader) Inspect(ctx context.Context, _ task.ID) (source.Inspection, error) {
	tables, err := r.sink.Tables(ctx, r.tables)
	return source.Inspection{Tables: tables}, err
}

func (reader) Divide(_ context.Context, _ task.ID, tables []change.Table, _ []bool, _ int64) (ranges [][]change.Range, _ error) {
	for _, table := range tables {
		ranges = append(ranges, change.Ranges(table, nil, 0))
	}
	return ranges, nil
}

func (r reader) Copy(ctx context.Context, _ task.ID, ranges []change.Range, _ bool, emit func(int, change.Row) error) (source.Boundary, error) {
	for part := range ranges {
		if err := r.sink.Select(ctx, &ranges[part].Table, nil, func(row change.Row) error { return emit(part, row) }); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (r reader) Seek(context.Context, task.ID) (source.Seeker, error) { return r, nil }

func (r reader) Find(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	return r.sink.Select(ctx, table, keys, emit)
}

func (reader) Close() {}
