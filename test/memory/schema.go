package memory

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// define is writer.call for a schema call, which gives way if one of the tables is locked.
func (w *writer) define(ctx context.Context, call Call, needs []change.Name, work func() error) error {
	call.Task = w.id
	err := w.sink.hook.around(ctx, call, func() error {
		w.sink.mu.Lock()
		defer w.sink.mu.Unlock()
		return w.fenced(func() error {
			if len(w.pending) > 0 {
				return breach("%s was called inside a transaction", call.Method)
			}
			for _, name := range needs {
				if w.sink.locked[name] {
					return &sink.Blocked{By: "a long query"}
				}
			}
			return work()
		})
	})
	if errors.As(err, new(*sink.Blocked)) {
		select {
		case <-time.After(sink.LockPatience):
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return w.note(err)
}

func (w *writer) Create(ctx context.Context, tables []change.Table) error {
	s := w.sink
	return w.define(ctx, Call{Method: "Writer.Create"}, nil, func() error {
		for _, table := range tables {
			if len(s.tables[table.Name].Rows) > 0 {
				return breach("%s was to be created, but holds rows", table.Name)
			}
		}
		for _, table := range tables {
			if _, exists := s.tables[table.Name]; !exists {
				s.tables[table.Name] = SinkTable{Table: Table{Table: table}}
			}
		}
		return nil
	})
}

func (w *writer) Plan(ctx context.Context, entries []ledger.Entry) error {
	s := w.sink
	return w.define(ctx, Call{Method: "Writer.Plan"}, nil, func() error {
		maps.DeleteFunc(s.ledger, func(unit task.Unit, _ ledger.Entry) bool { return unit != task.Stream })
		for _, entry := range entries {
			s.store(entry)
		}
		return nil
	})
}

func (w *writer) BuildKeys(ctx context.Context, tables []change.Table) error {
	return w.build(ctx, "Writer.BuildKeys", tables, func(table *SinkTable) { table.Keyed = true })
}

func (w *writer) BuildIndexes(ctx context.Context, tables []change.Table) (fault.Findings, error) {
	return nil, w.build(ctx, "Writer.BuildIndexes", tables, func(table *SinkTable) { table.Indexed = true })
}

func (w *writer) build(ctx context.Context, method string, tables []change.Table, mark func(*SinkTable)) error {
	var names []change.Name
	for _, table := range tables {
		names = append(names, table.Name)
	}
	return w.define(ctx, Call{Method: method}, names, func() error {
		for _, name := range names {
			table, exists := w.sink.tables[name]
			if !exists {
				return breach("%s was called for %s, which does not exist", method, name)
			}
			mark(&table)
			if err := table.checkKey(); err != nil {
				return err
			}
			w.sink.tables[name] = table
		}
		return nil
	})
}

func (w *writer) Alter(ctx context.Context, a change.Alteration) error {
	s, from, to := w.sink, a.Before.Name, a.After.Name
	return w.define(ctx, Call{Method: "Writer.Alter", Table: from}, []change.Name{from}, func() error {
		if obstacle := a.Obstacle(); obstacle != "" {
			return breach("%s was to be altered, but %s", from, obstacle)
		}
		table, exists := s.tables[from]
		_, taken := s.tables[to]
		switch {
		case !exists && taken: // an earlier call has renamed it
			return nil
		case !exists:
			return breach("%s was to be altered, but does not exist", from)
		case taken && from != to:
			return sink.ErrNeedsCopy
		}
		table.Table = table.altered(a)
		delete(s.tables, from)
		s.tables[to] = table
		return nil
	})
}

func (w *writer) Swap(ctx context.Context, shadow change.Name, _, after change.Table) error {
	s := w.sink
	return w.define(ctx, Call{Method: "Writer.Swap"}, []change.Name{shadow, after.Name}, func() error {
		if table, exists := s.tables[shadow]; exists {
			table.Name = after.Name
			s.tables[after.Name] = table
			delete(s.tables, shadow)
		}
		return nil
	})
}

func (w *writer) Discard(ctx context.Context, shadow change.Name) error {
	return w.define(ctx, Call{Method: "Writer.Discard"}, []change.Name{shadow}, func() error {
		delete(w.sink.tables, shadow)
		return nil
	})
}

func (w *writer) AdvanceCounters(ctx context.Context, _ []change.Counter) error {
	return w.define(ctx, Call{Method: "Writer.AdvanceCounters"}, nil, func() error { return nil })
}
