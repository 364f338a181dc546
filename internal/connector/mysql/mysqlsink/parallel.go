package mysqlsink

import (
	"context"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
)

var _ sink.Parallel = (*writer)(nil)

// UniqueIndexes implements sink.Parallel.
func (w *writer) UniqueIndexes(table int) (indexes [][]int) {
	t := w.targets[table]
	key := t.found.keyIndex(&t.source)
	for _, index := range t.found.indexes {
		var columns []int
		for _, name := range index.columns {
			columns = append(columns, slices.IndexFunc(t.source.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) }))
		}
		if index.unique && index != key && !slices.Contains(columns, -1) {
			indexes = append(indexes, columns)
		}
	}
	return indexes
}

// OpenAnother implements sink.Parallel.
func (w *writer) OpenAnother(ctx context.Context) (sink.TableWriter, error) {
	session, err := w.sink.connect(ctx, w.id)
	if err != nil {
		return nil, err
	}
	err = session.RequireBeside(ctx, w.Conn, w.id)
	if err == nil {
		err = session.fence(ctx)
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	other := newWriter(session)
	other.targets, other.maxPacket = slices.Clone(w.targets), w.maxPacket
	return other, nil
}
