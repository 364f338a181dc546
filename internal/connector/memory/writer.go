package memory

import (
	"context"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// writer implements sink.Writer.
type writer struct {
	feed    *Feed
	id      task.ID
	inUse   []change.Table
	pending []Event // the open transaction
}

// fenced does the work as one transaction, if the task still owns its unit.
func (w *writer) fenced(work func(units map[task.Unit]*unit) error) error {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	units := w.feed.ledgers[w.id.Job]
	if own := units[w.id.Unit]; own == nil || own.claimed != w.id.Generation {
		return task.ErrFenced
	}
	return work(units)
}

func (w *writer) Create(_ context.Context, tables []change.Table) error {
	return w.fenced(func(map[task.Unit]*unit) error {
		if err := w.feed.rivals(w.id.Job, tables).Err(); err != nil {
			return err
		}
		for _, table := range tables {
			w.feed.owners[table.Name] = w.id.Job
		}
		return nil
	})
}

// Alter has only a new name to take, since every event carries its table's definition.
func (w *writer) Alter(ctx context.Context, alteration change.Alteration) error {
	return w.Create(ctx, []change.Table{alteration.After})
}

func (w *writer) Use(_ context.Context, tables []change.Table) error {
	w.inUse = tables
	return nil
}

func (w *writer) Write(_ context.Context, events sink.Events) error {
	for c := range events.All() {
		c.Old, c.New = slices.Clone(c.Old), slices.Clone(c.New)
		w.pending = append(w.pending, Event{Change: c, Table: &w.inUse[c.Table], Copied: events.Copied})
	}
	return nil
}

func (w *writer) Commit(_ context.Context, entry ledger.Entry) error {
	return w.fenced(func(units map[task.Unit]*unit) error {
		w.feed.events, w.pending = append(w.feed.events, w.pending...), nil
		units[w.id.Unit].store(entry)
		return nil
	})
}

func (w *writer) Plan(_ context.Context, entries []ledger.Entry) error {
	return w.fenced(func(units map[task.Unit]*unit) error {
		maps.DeleteFunc(units, func(number task.Unit, _ *unit) bool { return number != task.Stream })
		for _, entry := range entries {
			if entry.Unit != task.Stream {
				units[entry.Unit] = new(unit)
			}
			units[entry.Unit].store(entry)
		}
		return nil
	})
}

func (w *writer) Splits(context.Context) (entries []ledger.Entry, err error) {
	err = w.fenced(func(units map[task.Unit]*unit) error {
		for _, number := range slices.Sorted(maps.Keys(units)) {
			if number != task.Stream {
				entries = append(entries, ledger.Entry{Unit: number, State: units[number].entry.State})
			}
		}
		return nil
	})
	return entries, err
}

func (w *writer) Rollback(context.Context) error {
	w.pending = nil
	return nil
}

func (w *writer) Close() { w.pending = nil }
