package doris

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// A statement that drops or renames something is fenced by the name that it uses. The table or
// column is first set aside under a name of the task's own; then the task checks that it still owns
// the stream; only then does it drop the thing, or give it its new name. A successor begins by
// putting back whatever its predecessors set aside, so their later statements find nothing. The
// worst that a stale task can do is set something aside, which is put back in the same way.
//
// A new column or a shadow starts under such a name too, and a successor drops it.

// What follows the task's name says what was set aside. A shadow has no mark, only a number.
const (
	tableMark     = "t" // then the digest of its name
	columnMark    = "was_"
	newColumnMark = "new_"
)

func asideName(id task.ID, mark, rest string) string { return id.Session() + "_" + mark + rest }

// setAsideBy reports whether id, or one of its predecessors, gave a name with a mark, and returns what follows the mark.
func setAsideBy(id task.ID, mark, name string) (rest string, ok bool) {
	numbered, isUnits := strings.CutPrefix(name, id.SessionPrefix())
	number, marked, _ := strings.Cut(numbered, "_")
	generation, err := strconv.ParseUint(number, 10, 64)
	rest, isMarked := strings.CutPrefix(marked, mark)
	return rest, isUnits && isMarked && err == nil && task.Generation(generation) <= id.Generation
}

// mostLooks bounds how often withTables starts over. Each replaced task can upset it only once.
const mostLooks = 8

// withTables lends a connection that has surveyed the database, once nothing of these tables is aside.
//
// The last statement of a replaced task can arrive at any moment, also between a look at a table
// and the statement that relies on it. So use must be safe to repeat: when Doris turns it down, it
// starts over from a fresh look, and only an answer that comes twice in a row is believed.
func (w *writer) withTables(ctx context.Context, tables []change.Table, use func(*catalog) error) error {
	names := make([]change.Name, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	attempt := func(db *catalog) error {
		if err := db.survey(ctx); err != nil {
			return err
		}
		if err := db.restoreTables(ctx, w.streamID(), names); err != nil {
			return err
		}
		return use(db)
	}
	return w.explain(ctx, w.cluster.withCatalog(ctx, func(db *catalog) error {
		var lastAnswer string
		for look := 1; ; look++ {
			err := attempt(db)
			turnedDown := refusal(err) || errors.Is(err, errNoTable)
			if !turnedDown || err.Error() == lastAnswer || look == mostLooks {
				return err
			}
			lastAnswer = err.Error()
			// The look may have been upset by a successor, whose work must be left alone.
			if err := w.Fence(ctx); err != nil {
				return err
			}
		}
	}))
}

// streamID covers the stream's tasks that came before this one. Only they set things aside.
func (w *writer) streamID() task.ID {
	return task.ID{Job: w.id.Job, Unit: task.Stream, Generation: w.id.Generation}
}

func (db *catalog) restoreTables(ctx context.Context, id task.ID, names []change.Name) error {
	aside := map[string]string{}
	for _, table := range db.tables {
		if digest, ok := setAsideBy(id, tableMark, table); ok {
			aside[digest] = table
		}
	}
	for _, name := range names {
		if table := aside[sink.Digest(name.Name)]; table != "" && !db.has(name.Name) {
			if err := db.renameTable(ctx, table, name.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (db *catalog) alter(ctx context.Context, table, format string, names ...string) error {
	quoted := make([]any, len(names))
	for i, name := range names {
		quoted[i] = mysqlconn.Ident(name)
	}
	return db.exec(ctx, "ALTER TABLE "+mysqlconn.Ident(table)+" "+fmt.Sprintf(format, quoted...))
}

func (db *catalog) renameTable(ctx context.Context, from, to string) error {
	if err := db.alter(ctx, from, "RENAME %s", to); err != nil {
		return err
	}
	delete(db.tables, db.canonical(from))
	db.tables[db.canonical(to)] = to
	return nil
}

// restoreColumns returns a table's columns, once it has seen none of them aside.
func (db *catalog) restoreColumns(ctx context.Context, id task.ID, table string) ([]column, error) {
	for {
		columns, err := db.columns(ctx, table)
		restored := false
		for i := 0; i < len(columns) && err == nil; i++ {
			if name, ok := setAsideBy(id, columnMark, columns[i].name); ok {
				err, restored = db.alter(ctx, table, "RENAME COLUMN %s %s", columns[i].name, name), true
			} else if _, ok := setAsideBy(id, newColumnMark, columns[i].name); ok {
				err, restored = db.alter(ctx, table, "DROP COLUMN %s", columns[i].name), true
			}
		}
		if err != nil || !restored {
			return columns, err
		}
	}
}

// setTableAside returns the name under which the table may now be dropped or renamed.
func (w *writer) setTableAside(ctx context.Context, db *catalog, table string) (string, error) {
	aside := asideName(w.id, tableMark, sink.Digest(table))
	if err := db.renameTable(ctx, table, aside); err != nil {
		return "", err
	}
	if err := w.Fence(ctx); err != nil {
		_ = db.renameTable(ctx, aside, table) // or else the owner will
		return "", err
	}
	return aside, nil
}

// backOut undoes the first half of a step, for a task that may have been replaced. Whatever it leaves, the owner undoes.
func (w *writer) backOut(ctx context.Context, db *catalog, table, aside string, step columnStep) {
	if step.from == "" {
		_ = db.alter(ctx, table, "DROP COLUMN %s", aside)
		return
	}
	// Doris has dropped the column's values from the owner's loads meanwhile. A spare column keeps
	// the table from looking unaltered, so that the owner does not commit them.
	if db.alter(ctx, table, "ADD COLUMN %s BOOLEAN NULL", asideName(w.id, newColumnMark, "")) == nil {
		_ = db.alter(ctx, table, "RENAME COLUMN %s %s", aside, step.from)
	}
}
