// Package history makes a store of tables into a feed, with a row for every change.
package history

import (
	"context"

	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/adapter"
	"github.com/baton-cdc/baton/internal/task"
)

type feed struct {
	sink.Sink
	store *adapter.Store
}

// New returns the feed of a job with `write: history`.
func New(store *adapter.Store) sink.Feed { return feed{Sink: store, store: store} }

func (f feed) Needs() sink.Needs {
	needs := f.store.Needs()
	// Only the stream may number the log's changes, or two tasks would give out the same numbers.
	return sink.Needs{Events: true, OneStream: true, CommitInterval: needs.CommitInterval, OneSchema: needs.OneSchema}
}

func (f feed) Claim(ctx context.Context, id task.ID) (sink.Writer, ledger.Entry, error) {
	tables, entry, err := f.store.Open(ctx, id)
	if err != nil {
		return nil, entry, err
	}
	w := &writer{Session: tables, tables: tables, unit: id.Unit, replays: f.store.Needs().AlwaysReplay, stored: entry.Definitions[ledger.WrapperVersion]}
	w.position = entry.Position
	delete(entry.Definitions, ledger.WrapperVersion)
	if err := w.restoreNumbers(); err != nil {
		tables.Close()
		return nil, entry, err
	}
	return w, entry, nil
}
