package doris

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
)

// Create implements sink.TableWriter.
func (w *writer) Create(ctx context.Context, tables []change.Table) error {
	begun := w.head
	begun.Begun = true
	if err := w.store(ctx, begun, nil); err != nil {
		return err
	}
	return w.withTables(ctx, tables, func(db *catalog) error { return w.createTables(ctx, db, tables) })
}

// Plan implements ledger.Ledger.
func (w *writer) Plan(ctx context.Context, entries []ledger.Entry) error {
	next := w.head
	next.Begun = true
	next.Plan, next.Removed = cmp.Or(next.Plan, w.id.Generation), next.LastSplit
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
		next.Removed, next.LastSplit = min(next.Removed, entry.Unit-1), max(next.LastSplit, entry.Unit)
	}
	next.Swept = min(next.Swept, next.Removed)
	if err := w.store(ctx, next, records); err != nil {
		return err
	}
	return w.explain(ctx, w.sweep(ctx))
}

// sweep ends what the splits that were removed have left open, and deletes their records.
func (w *writer) sweep(ctx context.Context) error {
	removed, err := w.ledger.units(ctx, w.head, w.head.Swept+1, w.head.Removed)
	if err != nil || w.head.Swept == w.head.Removed {
		return err
	}
	var deletions []task.Record
	for _, split := range removed {
		if id := (task.ID{Job: w.id.Job, Unit: split.number, Generation: split.head.Generation}); id.Generation != 0 && !split.head.Finished {
			if split.head.Round != nil {
				split.head.Round.Entry = nil // so that it is aborted
			}
			if _, err := w.cluster.settle(ctx, id, split.head); err != nil {
				return err
			}
		}
		// In this order the head goes last.
		prefix := unitPrefix(split.number)
		for _, key := range slices.Backward(slices.Sorted(maps.Keys(split.records))) {
			if strings.HasPrefix(key, prefix) {
				deletions = append(deletions, task.Record{Key: key})
			}
		}
	}
	next := w.head
	next.Swept = next.Removed
	return w.store(ctx, next, deletions)
}

func (w *writer) createTables(ctx context.Context, db *catalog, tables []change.Table) error {
	shadows := copyShadows(w.id.Job)
	direct := slices.DeleteFunc(slices.Clone(tables), func(t change.Table) bool { return shadows.Has(t.Name.Name) })
	inspection, err := db.inspect(ctx, w.id.Job, direct, w.spec.TableProperties, true)
	if err = cmp.Or(err, inspection.Findings.Err()); err != nil {
		return err
	}
	properties := w.properties()
	if err := db.own(ctx, w.id, direct, properties); err != nil {
		return err
	}
	o, err := db.owners(ctx, w.id.Job)
	if err != nil {
		return err
	}
	original := shadows.Originals(slices.Collect(maps.Values(o.ours)))
	for i := range tables {
		switch name := tables[i].Name.Name; {
		case db.has(name):
		case shadows.Has(name):
			err = w.createShadow(ctx, db, &tables[i], original(name), properties)
		default:
			err = db.createTable(ctx, &tables[i], properties)
		}
		if err != nil {
			return err
		}
	}
	return w.remember(ctx, direct...)
}

func (w *writer) properties() map[string]string {
	properties := map[string]string{}
	maps.Copy(properties, w.spec.TableProperties)
	return properties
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
	stream, err := w.ledger.head(ctx, task.Stream)
	if err != nil {
		return err
	}
	splits, err := w.ledger.units(ctx, stream, stream.Swept+1, stream.LastSplit)
	for _, split := range splits {
		if split.head.Round != nil {
			return fmt.Errorf("split %d still has loads to commit", split.number)
		}
	}
	return err
}

// BuildIndexes implements sink.TableWriter. A source's secondary indexes have no counterpart in Doris.
func (*writer) BuildIndexes(context.Context, []change.Table) (fault.Findings, error) { return nil, nil }

// AdvanceCounters implements sink.TableWriter. The tables in Doris number no rows themselves.
func (*writer) AdvanceCounters(context.Context, []change.Counter) error { return nil }
