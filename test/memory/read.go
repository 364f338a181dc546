package memory

import (
	"context"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// Read is engine.Pair's ReadSink. The reader sees what has been committed.
func (s *Sink) Read(tables []change.Name) source.Reader { return sinkReader{s, tables} }

type sinkReader struct {
	sink   *Sink
	tables []change.Name
}

func (r sinkReader) Inspect(ctx context.Context, id task.ID) (found source.Inspection, err error) {
	err = r.sink.call(ctx, id, "Reader.Inspect", func() error {
		for name, table := range r.sink.tables {
			if slices.Contains(r.tables, name) {
				described := table.Table.Table
				described.Name = name
				found.Tables = append(found.Tables, described)
			}
		}
		return nil
	})
	return found, err
}

func (sinkReader) Divide(_ context.Context, _ task.ID, tables []change.Table, _ []bool, _ int64) (ranges [][]change.Range, _ error) {
	for _, table := range tables {
		ranges = append(ranges, change.Ranges(table, nil, 0))
	}
	return ranges, nil
}

func (r sinkReader) Copy(ctx context.Context, id task.ID, ranges []change.Range, _ bool, emit func(int, change.Row) error) (source.Boundary, error) {
	return nil, r.sink.hook.around(ctx, Call{Task: id, Method: "Reader.Copy"}, func() error {
		tables, _ := r.sink.Committed()
		for part, keys := range ranges {
			for _, row := range tables[keys.Table.Name].Rows {
				if err := emit(part, row); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (sinkReader) Seek(context.Context, task.ID) (source.Seeker, error) {
	return nil, source.ErrCannotSeek
}
