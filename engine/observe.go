package engine

import (
	"context"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/job"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/sink/doris"
	"github.com/baton-cdc/baton/source"
	mysource "github.com/baton-cdc/baton/source/mysql"
	pgsource "github.com/baton-cdc/baton/source/postgres"
	"github.com/baton-cdc/baton/task"
)

// Observe returns the ends of a job for someone who only looks at them. It does no I/O.
func Observe(spec *job.Spec) (source.Observer, sink.Observer) {
	pair := Open(spec, nil)
	return pair.Source.(source.Observer), pair.Sink.(sink.Observer)
}

// ReadSink returns a reader of the job's sink, whose Inspect describes at least the named tables
// that exist. An engine that can be a source is read as one, so both ends spell their values alike.
func ReadSink(spec *job.Spec, tables []change.Name) source.Reader {
	switch spec.To.Engine() {
	case change.Postgres:
		return pgsource.ReadSink(spec.To)
	case change.MySQL:
		return mysource.ReadSink(spec.To)
	default:
		return dorisReader{doris.New(spec, nil), tables}
	}
}

// dorisReader reads a table in one query, since Doris has no transaction to hold open.
type dorisReader struct {
	sink   *doris.Sink
	tables []change.Name
}

func (r dorisReader) Inspect(ctx context.Context, _ task.ID) (source.Inspection, error) {
	tables, err := r.sink.Tables(ctx, r.tables)
	return source.Inspection{Tables: tables}, err
}

func (dorisReader) Divide(_ context.Context, _ task.ID, tables []change.Table, _ []bool, _ int64) (ranges [][]change.Range, _ error) {
	for _, table := range tables {
		ranges = append(ranges, change.Ranges(table, nil, 0))
	}
	return ranges, nil
}

func (r dorisReader) Copy(ctx context.Context, _ task.ID, ranges []change.Range, _ bool, emit func(int, change.Row) error) (source.Cut, error) {
	for part := range ranges {
		if err := r.sink.Select(ctx, &ranges[part].Table, nil, func(row change.Row) error { return emit(part, row) }); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (r dorisReader) Seek(context.Context, task.ID) (source.Seeker, error) { return r, nil }

func (r dorisReader) Find(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	return r.sink.Select(ctx, table, keys, emit)
}

func (dorisReader) Close() {}
