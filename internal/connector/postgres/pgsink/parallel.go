package pgsink

import (
	"context"
	"errors"
	"slices"

	"github.com/baton-cdc/baton/internal/sink"
)

var _ sink.Parallel = (*writer)(nil)

// UniqueIndexes implements sink.Parallel.
func (w *writer) UniqueIndexes(table int) (indexes [][]int) {
	t := w.targets[table]
	for _, index := range t.indexes {
		var columns []int
		for _, name := range index.Columns {
			columns = append(columns, t.source.ColumnIndex(name))
		}
		if !t.isKey(index) && len(columns) > 0 && !slices.Contains(columns, -1) {
			indexes = append(indexes, columns)
		}
	}
	return indexes
}

// OpenAnother implements sink.Parallel.
func (w *writer) OpenAnother(ctx context.Context) (sink.TableWriter, error) {
	other, err := w.connect(ctx, w.id)
	if err != nil {
		return nil, err
	}
	var beside bool
	err = other.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_stat_get_activity($1) WHERE pid <> pg_backend_pid()
		AND application_name = current_setting('application_name')) AND EXISTS (`+w.selectEntry()+`)`, w.conn.PID).Scan(&beside)
	if err == nil && !beside {
		err = errors.New("the task is fenced, or its first session is not on this server")
	}
	if err != nil {
		other.Close()
		return nil, w.server.Explain(err, "opening another session")
	}
	other.sweep = w.sweep
	for _, t := range w.targets {
		own := *t // a session adds to its targets as it goes
		other.targets = append(other.targets, &own)
	}
	return other, nil
}
