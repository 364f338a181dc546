package doris

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/sink"
	"github.com/baton-cdc/baton/task"
)

// Create implements sink.Schema.
func (w *writer) Create(ctx context.Context, tables []change.Table, entries []sink.Entry) error {
	begun := w.head
	begun.Begun = true
	if err := w.store(ctx, begun, nil); err != nil {
		return err
	}
	if err := w.cluster.withCatalog(ctx, func(db *catalog) error { return w.createTables(ctx, db, tables) }); err != nil {
		return w.explain(ctx, err)
	}
	next := w.head
	next.Plan, next.LastSplit = cmp.Or(next.Plan, w.id.Generation), 0
	var records []task.Record
	for _, entry := range entries {
		var current storedEntry
		if entry.Unit == task.Stream {
			current = next.Entry
		}
		stored, state, err := stage(entry.Unit, current, entry)
		if err != nil {
			return err
		}
		if records = append(records, state...); entry.Unit == task.Stream {
			next.Entry = stored
			continue
		}
		records = append(records, head{Begun: true, Plan: next.Plan, Entry: stored}.record(entry.Unit))
		next.LastSplit = max(next.LastSplit, entry.Unit)
	}
	return w.store(ctx, next, records)
}

func (w *writer) createTables(ctx context.Context, db *catalog, tables []change.Table) error {
	findings, err := db.inspect(ctx, w.id.Job, tables, w.spec.TableProperties)
	if err = cmp.Or(err, findings.Err()); err != nil {
		return err
	}
	properties := map[string]string{}
	maps.Copy(properties, w.spec.TableProperties)
	if err := db.own(ctx, w.id.Job, tables, properties); err != nil {
		return err
	}
	for i := range tables {
		if !db.has(tables[i].Name.Name) {
			if err := db.createTable(ctx, &tables[i], properties); err != nil {
				return err
			}
		}
	}
	return nil
}

// Use implements sink.Writer.
func (w *writer) Use(ctx context.Context, tables []change.Table) error {
	var findings fault.Findings
	w.targets = make([]*target, len(tables))
	err := w.cluster.withCatalog(ctx, func(db *catalog) error {
		err := db.survey(ctx)
		for i := 0; i < len(tables) && err == nil; i++ {
			if name := tables[i].Name.Name; !db.has(name) {
				return fault.Stopf(fault.Recopy, "table %s is gone from Doris", name)
			}
			w.targets[i], err = db.match(ctx, &tables[i], &findings)
		}
		return err
	})
	if err = cmp.Or(err, findings.Err()); err != nil || !w.startOver {
		return err
	}
	w.startOver = false
	for _, t := range w.targets {
		if err := w.truncate(ctx, t); err != nil {
			return w.explain(ctx, err)
		}
	}
	return nil
}

// BuildKeys implements sink.Schema. The tables have had their keys from the start, so it only makes
// sure that no load of the copy can still land on top of the stream's.
func (w *writer) BuildKeys(ctx context.Context, _ []change.Table) error {
	splits, err := w.ledger.splits(ctx, w.head)
	for _, split := range splits {
		if split.head.Round != nil {
			return fmt.Errorf("split %d still has loads to commit", split.number)
		}
	}
	return err
}

// BuildIndexes implements sink.Schema. A source's secondary indexes have no counterpart in Doris.
func (*writer) BuildIndexes(context.Context, []change.Table) (fault.Findings, error) { return nil, nil }

// AdvanceCounters implements sink.Schema. The tables in Doris number no rows themselves.
func (*writer) AdvanceCounters(context.Context, []change.Counter) error { return nil }
