package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
)

func shadowsOf(job uuid.UUID) sink.Shadows { return sink.ShadowsOf(reservedPrefix, job) }

// Shadow implements sink.Store.
func (*Sink) Shadow(job uuid.UUID, run int, table change.Name) change.Name {
	return change.Name{Schema: table.Schema, Name: shadowsOf(job).Name(run, table.Name)}
}

// define runs a step that changes tables' definitions.
func (w *writer) define(ctx context.Context, step func() error) error {
	err := w.begin(ctx)
	if err == nil {
		err = w.Fence(ctx)
	}
	if err == nil {
		err = step()
	}
	return w.explain(ctx, err)
}

// Create implements sink.Session.
func (w *writer) Create(ctx context.Context, tables []change.Table) error {
	return w.define(ctx, func() error {
		direct := slices.DeleteFunc(slices.Clone(tables), func(t change.Table) bool { return t.Replaces != nil })
		checker := &check.Checker{Job: w.id.Job, Spec: w.spec, Findings: new(fault.Findings), GiveUp: giveUp, Direct: true}
		_, err := w.inspect(ctx, checker, direct)
		if err = cmp.Or(err, checker.Findings.Err()); err != nil {
			return err
		}
		if err := w.own(ctx, direct...); err != nil {
			return err
		}
		for i := range tables {
			if err := w.create(ctx, &tables[i]); err != nil {
				return fmt.Errorf("make table %s: %w", tables[i].Name.Name, err)
			}
		}
		return nil
	})
}

// create makes a table if it is missing. A shadow has an original, and gets all that the user gave that
// unless the key has changed. The table has a scratch name at first, or else a stale task could bring
// back, empty, a shadow that was swapped in.
func (w *writer) create(ctx context.Context, source *change.Table) error {
	name, original := source.Name.Name, ""
	if source.Replaces != nil {
		original = source.Replaces.Name.Name
	}
	found, err := w.describe(ctx, name, original)
	if err != nil {
		return err
	}
	if t := found[name]; t != nil {
		return w.exec(ctx, "ALTER TABLE "+t.quoted()+" ADD INDEX IF NOT EXISTS "+indexOn(t.version))
	}
	draft := w.scratchName()
	statements, version := []string{createStatement(draft, source)}, versionColumn
	var clauses []string
	if model := found[original]; model != nil && model.hasKeyOf(source) {
		statements, version, clauses = []string{"CREATE TABLE " + draft + " AS " + model.quoted()}, model.version, model.conform(source)
	}
	if source.Replaces != nil {
		clauses = append(clauses, "COMMENT COLUMN "+version+" "+literal(name)) // see Swap
	}
	for _, clause := range clauses {
		statements = append(statements, "ALTER TABLE "+draft+" "+clause)
	}
	if err := w.exec(ctx, statements...); err != nil {
		return err
	}
	err = w.rename(ctx, draft, name)
	if code(err) == proto.ErrTableAlreadyExists { // a job that shares it was quicker
		return w.exec(ctx, "DROP TABLE "+draft)
	}
	return err
}

// hasKeyOf reports whether the table can take a source's rows with the key that it has, which cannot be altered.
func (t *table) hasKeyOf(source *change.Table) bool {
	return t.unusable(source) == "" && !slices.ContainsFunc(source.Key, func(i int) bool { return !t.column(source.Columns[i].Name).holds(source, i) })
}

// conform returns the clauses that give an empty table a source's columns.
func (t *table) conform(source *change.Table) (clauses []string) {
	for _, i := range stored(source) {
		c := t.column(source.Columns[i].Name)
		if c == nil {
			clauses = append(clauses, addColumn(source, i, ""))
			continue
		}
		if c.writable() && c.holds(source, i) {
			continue
		}
		if c.defaultKind != "" {
			clauses = append(clauses, "MODIFY COLUMN "+c.quoted()+" REMOVE "+c.defaultKind)
		}
		wanted := typeFor(source, i)
		wanted.nullable = wanted.nullable || c.nullable
		clauses = append(clauses, fmt.Sprintf("MODIFY COLUMN %s %s", c.quoted(), wanted))
	}
	return clauses
}

// addColumn returns the clause that adds one of a source's columns in its place.
func addColumn(source *change.Table, column int, attributes string) string {
	place := " FIRST"
	for _, c := range source.Columns[:column] {
		if !c.Absent {
			place = " AFTER " + ident(c.Name)
		}
	}
	if source.Scope.Shared() { // the table has columns that this job does not know
		place = ""
	}
	return fmt.Sprintf("ADD COLUMN IF NOT EXISTS %s %s%s%s", ident(source.Columns[column].Name), typeFor(source, column), attributes, place)
}

// usersColumns returns the table's columns that no version of the source's has.
func (t *table) usersColumns(sources ...*change.Table) []column {
	return slices.DeleteFunc(t.ordinary(), func(c column) bool {
		return slices.ContainsFunc(sources, func(source *change.Table) bool {
			at := source.ColumnIndex(c.name)
			return at >= 0 && !source.Columns[at].Absent
		})
	})
}

// Swap implements sink.Builder. The comment on a shadow's version column is the shadow's name. So after
// a crash it tells a shadow from the old table, which has that name from the exchange until it is dropped.
func (w *writer) Swap(ctx context.Context, shadowName change.Name, before, after change.Table) error {
	return w.define(ctx, func() error {
		found, err := w.describe(ctx, shadowName.Name, after.Name.Name)
		shadow, old := found[shadowName.Name], found[after.Name.Name]
		if err != nil || shadow == nil {
			return err
		}
		if shadow.version == "" || shadow.column(shadow.version).comment != shadow.name {
			return w.drop(ctx, shadow.name)
		}
		checker := &check.Checker{Job: w.id.Job, Spec: w.spec, Findings: new(fault.Findings), GiveUp: giveUp}
		_, err = w.inspect(ctx, checker, []change.Table{after})
		if err = cmp.Or(err, checker.Findings.Err()); err != nil {
			return err
		}
		if err := w.own(ctx, after); err != nil {
			return err
		}
		if old == nil {
			return w.rename(ctx, shadow.name, after.Name.Name)
		}
		var clauses []string
		for _, c := range shadow.usersColumns(&after) {
			if at := before.ColumnIndex(c.name); at >= 0 && !before.Columns[at].Absent {
				clauses = append(clauses, "DROP COLUMN "+c.quoted())
			}
		}
		for _, c := range old.usersColumns(&before, &after) {
			if shadow.column(c.name) == nil {
				clauses = append(clauses, "ADD COLUMN "+c.definition())
			}
		}
		if err := w.alterTable(ctx, shadow.name, clauses); err != nil {
			return fmt.Errorf("alter table %s, which is the new copy of %s and has its indexes: %w", shadow.name, old.name, err)
		}
		if old.version != "" && old.column(old.version).comment == shadow.name { // a restored ledger has used the name again
			if err := w.alterTable(ctx, old.name, []string{"COMMENT COLUMN " + old.version + " ''"}); err != nil {
				return err
			}
		}
		if err := w.exchange(ctx, shadow.name, old.name); err != nil {
			return err
		}
		return w.drop(ctx, shadow.name)
	})
}

// Discard implements sink.Builder.
func (w *writer) Discard(ctx context.Context, shadow change.Name) error {
	return w.define(ctx, func() error {
		found, err := w.describe(ctx, shadow.Name)
		if err != nil || len(found) == 0 {
			return err
		}
		return w.drop(ctx, shadow.Name)
	})
}
