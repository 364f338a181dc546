package doris

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// A shadow is a table that is filled out of sight, and then takes another's place in one step.
//
// That is how a truncate is fenced. Its shadow is named for its task and made once, before the
// task's round is recorded; it is swapped in only after. A successor drops its predecessors'
// shadows before it loads, so that a swap that comes later finds nothing to swap in.

// newShadow returns a name for a shadow that is to go with the task.
func (w *writer) newShadow() string {
	w.shadows++
	return asideName(w.id, "", strconv.Itoa(w.shadows))
}

func (db *catalog) swapIn(ctx context.Context, shadow, table string) error {
	return db.alter(ctx, table, "REPLACE WITH TABLE %s PROPERTIES ('swap' = 'false')", shadow)
}

// drop needs FORCE for a table whose loads are still being published.
func (db *catalog) drop(ctx context.Context, table string) error {
	return db.exec(ctx, "DROP TABLE IF EXISTS "+mysqlconn.Ident(table)+" FORCE")
}

// dropShadows drops those of id's unit, up to and including its generation.
func (c *cluster) dropShadows(ctx context.Context, id task.ID) error {
	return c.withCatalog(ctx, func(db *catalog) error {
		tables, err := db.query(ctx, "SHOW TABLES")
		for i := 0; i < len(tables) && err == nil; i++ {
			if rest, ours := setAsideBy(id, "", tables[i][0]); ours && !strings.HasPrefix(rest, tableMark) {
				err = db.drop(ctx, tables[i][0])
			}
		}
		return err
	})
}

// copyShadows names the shadows of copy runs. Doris wants a table's name to start with a letter.
func copyShadows(job uuid.UUID) sink.Shadows { return sink.ShadowsOf("baton_", job) }

// Shadow implements sink.Store.
func (*Sink) Shadow(job uuid.UUID, run int, table change.Name) change.Name {
	return change.Name{Schema: table.Schema, Name: copyShadows(job).Name(run, table.Name)}
}

// createShadow gives a shadow all that the user gave its original, so that a swap loses nothing. It
// is made under the task's name, or else a stale task could bring back, empty, one that was swapped in.
func (w *writer) createShadow(ctx context.Context, db *catalog, table *change.Table, properties map[string]string) (err error) {
	draft := *table
	draft.Name.Name = w.newShadow()
	if db.has(table.Replaces.Name.Name) {
		err = db.createLike(ctx, w.id, draft)
	} else {
		err = db.createTable(ctx, &draft, properties)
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
		switch {
		case !db.has(name.Name):
			return nil
		case db.has(after.Name.Name):
			return db.swapIn(ctx, name.Name, after.Name.Name)
		}
		if err := w.own(ctx, db, after); err != nil {
			return err
		}
		return db.renameTable(ctx, name.Name, after.Name.Name)
	})
	if err != nil {
		return fmt.Errorf("swap in the new copy of %s: %w", after.Name, err)
	}
	return nil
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
