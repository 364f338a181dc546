package doris

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// Alter implements sink.TableWriter. It makes only the changes that Doris finishes before it answers:
// adding, dropping and renaming columns of a table with light_schema_change, and renaming a table.
func (w *writer) Alter(ctx context.Context, a change.Alteration) error {
	if err := w.Fence(ctx); err != nil {
		return err
	}
	err := w.withTables(ctx, []change.Table{a.Before, a.After}, func(db *catalog) error { return w.alter(ctx, db, &a) })
	if !refusal(err) {
		return err
	}
	if err := w.Fence(ctx); err != nil {
		return err
	}
	return sink.NeedsCopy("%v", mysqlconn.Cause(err))
}

func (w *writer) alter(ctx context.Context, db *catalog, a *change.Alteration) error {
	from, to := a.Before.Name.Name, a.After.Name.Name
	owners, err := db.owners(ctx)
	if err != nil {
		return err
	}
	renamed, err := check.Locate(w.id.Job, db.found(from, owners), db.found(to, owners))
	if err != nil {
		return err
	}
	table := from
	if renamed {
		table = to
	}
	if err := w.alterColumns(ctx, db, table, a); err != nil || from == to {
		return err
	}
	// The table is the job's at every step.
	if err := w.own(ctx, db, a.After); err != nil {
		return err
	}
	if db.canonical(table) != db.canonical(to) {
		aside, err := w.setTableAside(ctx, db, from)
		if err != nil {
			return err
		}
		if err := db.renameTable(ctx, aside, to); err != nil {
			_ = db.renameTable(ctx, aside, from) // Doris may have refused the name
			return err
		}
	}
	return db.disown(ctx, w.id, &a.Before)
}

// columnStep drops a column if it has no new name, and adds one if it has no old name.
type columnStep struct{ from, to, definition string }

var lightProperty = regexp.MustCompile(`(?m)^"light_schema_change" = "true"`)

func (w *writer) alterColumns(ctx context.Context, db *catalog, table string, a *change.Alteration) error {
	columns, err := db.restoreColumns(ctx, w.id, table)
	if err != nil {
		return err
	}
	steps, err := planSteps(a, columns)
	if err != nil || len(steps) == 0 {
		return err
	}
	if text, err := db.definition(ctx, table); err != nil {
		return err
	} else if !lightProperty.MatchString(text) {
		return sink.NeedsCopy("the table in Doris lacks light_schema_change")
	}
	for _, step := range steps {
		if err := w.takeStep(ctx, db, table, step); err != nil {
			if refusal(err) {
				_, _ = db.restoreColumns(ctx, w.id, table) // its readers should not wait for the new copy
			}
			return err
		}
	}
	return nil
}

func (w *writer) takeStep(ctx context.Context, db *catalog, table string, step columnStep) (err error) {
	aside := asideName(w.id, columnMark, step.from)
	if step.from == "" {
		aside = asideName(w.id, newColumnMark, step.to)
		err = db.exec(ctx, fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s %s", mysqlconn.Ident(table), mysqlconn.Ident(aside), step.definition))
	} else {
		err = db.alter(ctx, table, "RENAME COLUMN %s %s", step.from, aside)
	}
	if err != nil {
		return err
	}
	if err := w.Fence(ctx); err != nil {
		w.backOut(ctx, db, table, aside, step)
		return err
	}
	if step.to == "" {
		return db.alter(ctx, table, "DROP COLUMN %s", aside)
	}
	return db.alter(ctx, table, "RENAME COLUMN %s %s", aside, step.to)
}

func findColumn(columns []column, name string) *column {
	if at := slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.name, name) }); at >= 0 {
		return &columns[at]
	}
	return nil
}

// planSteps goes by what Doris has now, so it leaves out what an earlier attempt has done.
func planSteps(a *change.Alteration, columns []column) (steps []columnStep, err error) {
	places, err := (&target{columns: columns}).described().LocateColumns(a)
	if err != nil {
		return nil, err
	}
	for i, after := range a.After.Columns {
		var found *column
		if places[i] >= 0 {
			found = &columns[places[i]]
		}
		var step *columnStep
		switch origin := a.Origins[i]; {
		case after.Absent:
		case origin.Column < 0:
			step, err = planAddition(after, origin.Fill.At(0), found)
		default:
			step, err = planChange(a.Before.Columns[origin.Column], after, found)
		}
		if err != nil {
			return nil, err
		} else if step != nil {
			steps = append(steps, *step)
		}
	}
	for _, gone := range a.Dropped() {
		if found := findColumn(columns, gone.Name); found != nil && !gone.Absent {
			steps = append(steps, columnStep{from: found.name})
		}
	}
	return steps, nil
}

func planChange(before, after change.Column, found *column) (*columnStep, error) {
	switch {
	case found == nil || before.Absent:
		return nil, sink.NeedsCopy("it has no column %s", before.Name)
	case found.notNull && before.NotNull && !after.NotNull, !keeps(found, before.Type, after.Type):
		return nil, sink.NeedsCopy("Doris changes the definition of a column such as %s only in the background", after.Name)
	case found.name == after.Name || before.Name == after.Name:
		return nil, nil
	}
	return &columnStep{from: found.name, to: after.Name}, nil
}

// keeps reports whether a column serves a source's new type as well as it served the old one.
func keeps(c *column, before, after change.Type) bool {
	spelledAlike := before.Kind == after.Kind || before.Kind == change.Other && after.Kind == change.Text
	wanted, stored := columnType(after, c.key), parseType(c.spelledType)
	roomy := stored.Kind == change.Text && parseType(wanted).Kind == change.Text && stored.Size >= parseType(wanted).Size
	return spelledAlike && (roomy || wanted == columnType(before, c.key))
}

// unsafeDefault matches what Doris may read as something other than its text, or not show again as it was given.
var unsafeDefault = regexp.MustCompile(`(?i)['"\\]|^(current_.*|now\(.*|null|pi|e|bitmap_empty|hll_empty)$`)

// planAddition makes the fill the column's default, which is what its existing rows are read as.
func planAddition(c change.Column, fill change.Value, found *column) (*columnStep, error) {
	spelled, text := columnType(c.Type, false), ""
	step := &columnStep{to: c.Name, definition: spelled + " NULL"}
	if fill.State == change.Present {
		stored := parseType(spelled)
		for _, limit := range limits(stored, c.Type) {
			if misfit := limit(fill.Data); misfit != nil {
				return nil, sink.NeedsCopy("column %s cannot hold %s", c.Name, misfit.Why)
			}
		}
		member := (&field{prefix: []byte{}, from: c.Type.Kind, to: stored}).append(nil, fill)
		if text = string(member[1 : len(member)-len(`",`)]); unsafeDefault.MatchString(text) {
			return nil, sink.NeedsCopy("Doris might misread the default of column %s", c.Name)
		}
		step.definition += " DEFAULT " + literal(text)
	}
	switch {
	case found == nil:
		return step, nil
	case found.defaults != (fill.State == change.Present) || found.fallback != text || !holds(parseType(found.spelledType), c.Type):
		return nil, sink.NeedsCopy("it already has a column %s, with other values", c.Name)
	}
	return nil, nil
}
