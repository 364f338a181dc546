package doris

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
)

// Create implements sink.TableWriter.
func (w *writer) Create(ctx context.Context, tables []change.Table) error {
	if err := w.Note(ctx, w.Work()); err != nil {
		return err
	}
	return w.withTables(ctx, tables, func(db *catalog) error { return w.createTables(ctx, db, tables) })
}

func (w *writer) createTables(ctx context.Context, db *catalog, tables []change.Table) error {
	direct := slices.DeleteFunc(slices.Clone(tables), func(t change.Table) bool { return t.Replaces != nil })
	checker := newChecker(w.spec, w.id, new(fault.Findings))
	checker.Direct = true
	_, err := db.inspect(ctx, checker, direct)
	if err = cmp.Or(err, checker.Findings.Err()); err != nil {
		return err
	}
	if err := w.own(ctx, db, direct...); err != nil {
		return err
	}
	properties := map[string]string{}
	maps.Copy(properties, w.spec.TableProperties)
	for i := 0; i < len(tables) && err == nil; i++ {
		switch table := &tables[i]; {
		case db.has(table.Name.Name):
		case table.Replaces != nil:
			err = w.createShadow(ctx, db, table, properties)
		default:
			err = db.createTable(ctx, table, properties)
		}
	}
	return err
}

// Use implements sink.TableWriter.
func (w *writer) Use(ctx context.Context, tables []change.Table) error {
	var findings fault.Findings
	w.targets = make([]*target, len(tables))
	err := w.withTables(ctx, tables, func(db *catalog) (err error) {
		findings = nil
		for i := 0; i < len(tables) && err == nil; i++ {
			if name := tables[i].Name.Name; !db.has(name) {
				return fault.Stopf(fault.Resync, "table %s is gone from Doris", name)
			}
			if _, err = db.restoreColumns(ctx, w.streamID(), tables[i].Name.Name); err == nil {
				w.targets[i], err = db.match(ctx, &tables[i], &findings)
			}
		}
		return err
	})
	return cmp.Or(err, findings.Err())
}

// BuildKeys implements sink.TableWriter. The tables have had their keys from the start, so it only makes
// sure that no load of the copy can still land on top of the stream's.
func (w *writer) BuildKeys(ctx context.Context, _ []change.Table) error {
	heads, err := w.journal.Heads(ctx)
	for _, h := range heads {
		if h.Unit != task.Stream && h.Work.Round != nil {
			return fmt.Errorf("split %d still has loads to commit", h.Unit)
		}
	}
	return err
}

// BuildIndexes implements sink.TableWriter. A source's secondary indexes have no counterpart in Doris.
func (*writer) BuildIndexes(context.Context, []change.Table) (fault.Findings, error) { return nil, nil }

// AdvanceCounters implements sink.TableWriter. The tables in Doris number no rows themselves.
func (*writer) AdvanceCounters(context.Context, []change.Counter) error { return nil }
