package doris

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
)

// copyShadows names the shadows of copy runs. Doris wants a table's name to start with a letter.
func copyShadows(job uuid.UUID) sink.Shadows { return sink.ShadowsOf("baton_", job) }

// Shadow implements sink.Store.
func (*Sink) Shadow(job uuid.UUID, run int, table change.Name) change.Name {
	return change.Name{Schema: table.Schema, Name: copyShadows(job).Name(run, table.Name)}
}

// createShadow gives a shadow all that the user gave its original, so that a swap loses nothing. It
// is made under the task's name, or else a stale task could bring back, empty, one that was swapped in.
func (w *writer) createShadow(ctx context.Context, db *catalog, table *change.Table, original string, properties map[string]string) (err error) {
	w.shadows++
	draft := *table
	draft.Name.Name = newShadow(w.id, w.shadows, "").name
	if !db.has(original) {
		err = db.createTable(ctx, &draft, properties)
	} else {
		err = w.createLike(ctx, db, &draft, original)
	}
	if err != nil {
		return err
	}
	if err = w.Fence(ctx); err == nil {
		err = db.renameTable(ctx, draft.Name.Name, table.Name.Name)
	}
	if err != nil {
		_ = db.drop(ctx, draft.Name.Name) // or else the next claim will
	}
	return err
}

// Swap implements sink.TableWriter. A stale task's statement is harmless: a finished shadow is swapped in
// or dropped before the table is written again, and its name is never used again.
func (w *writer) Swap(ctx context.Context, name change.Name, _, after change.Table) error {
	if err := w.Fence(ctx); err != nil {
		return err
	}
	err := w.withTables(ctx, []change.Table{{Name: name}, after}, func(db *catalog) error {
		s := shadow{name: name.Name, replaces: after.Name.Name}
		switch {
		case !db.has(s.name):
			return nil
		case db.has(s.replaces):
			return s.swapIn(ctx, db)
		}
		if err := w.own(ctx, db, after); err != nil {
			return err
		}
		return db.renameTable(ctx, s.name, s.replaces)
	})
	if err != nil {
		return fmt.Errorf("swap in the new copy of %s: %w", after.Name, err)
	}
	return w.remember(ctx, after)
}

// Discard implements sink.TableWriter. The name may be that of a run that is yet to begin.
func (w *writer) Discard(ctx context.Context, name change.Name) error {
	if err := w.Fence(ctx); err != nil {
		return err
	}
	return w.withTables(ctx, []change.Table{{Name: name}}, func(db *catalog) error {
		if !db.has(name.Name) {
			return nil
		}
		aside, err := w.setTableAside(ctx, db, name.Name)
		if err != nil {
			return err
		}
		return db.drop(ctx, aside)
	})
}
