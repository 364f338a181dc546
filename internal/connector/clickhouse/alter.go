package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/check"
)

// Alter implements sink.Session. It goes by the names that the table has, so it takes up where an earlier attempt stopped.
func (w *writer) Alter(ctx context.Context, a change.Alteration) error {
	err := w.define(ctx, func() error { return w.alter(ctx, &a) })
	if refusal, ok := errors.AsType[*serverError](err); ok && fault.NeedsPerson(err) {
		return sink.NeedsCopy("%v", refusal)
	}
	return err
}

func (w *writer) alter(ctx context.Context, a *change.Alteration) error {
	from, to := a.Before.Name.Name, a.After.Name.Name
	found, err := w.describe(ctx, from, to)
	if err != nil {
		return err
	}
	owners, err := w.owners(ctx)
	if err != nil {
		return err
	}
	renamed, err := check.Locate(w.id.Job, lookUp(from, found, owners), lookUp(to, found, owners))
	if err != nil {
		return err
	}
	t := found[from]
	if renamed {
		t = found[to]
	}
	if t.version == "" || !checkSource(&a.After, new(fault.Findings)) {
		return sink.NeedsCopy("it cannot have such a table")
	}
	if err := w.alterColumns(ctx, t, a); err != nil || from == to {
		return err
	}
	// The table is the job's at every step.
	if err := w.own(ctx, a.After); err != nil {
		return err
	}
	if t.name != to {
		if err := w.rename(ctx, from, to); err != nil {
			return err
		}
	}
	return w.record(ctx, false, a.Before)
}

// columnPlan is what is left to do to a table's columns.
type columnPlan struct {
	drops []string
	// renames has each new name by the old one.
	renames    map[string]string
	renamesKey bool
	changes    []string
	// fills has the value, in SQL, of each new column that a default cannot give to the job's rows.
	fills map[string]string

	allYears bool
}

func planColumns(t *table, a *change.Alteration, allYears bool) (*columnPlan, error) {
	plan := &columnPlan{renames: map[string]string{}, fills: map[string]string{}, allYears: allYears}
	for _, c := range a.Dropped() {
		if !c.Absent && t.column(c.Name) != nil {
			plan.drops = append(plan.drops, "DROP COLUMN "+ident(c.Name))
		}
	}
	for _, i := range stored(&a.After) {
		var err error
		if a.Origins[i].Column < 0 {
			err = plan.add(t, a, i)
		} else {
			err = plan.keep(t, a, i)
		}
		if err != nil {
			return nil, err
		}
	}
	return plan, nil
}

func (p *columnPlan) add(t *table, a *change.Alteration, i int) error {
	name, wanted, fill := a.After.Columns[i].Name, typeFor(&a.After, i), a.Origins[i].Fill.At(0)
	value, err := wanted.constant(fill)
	for _, limit := range wanted.limits(a.After.Columns[i].Type, p.allYears) {
		if err == nil && fill.State == change.Present && limit(fill.Data) != nil {
			err = errUnfit
		}
	}
	existing := t.column(name)
	switch {
	case err != nil:
		return sink.NeedsCopy("the value of column %s cannot be written, because %v", name, err)
	case existing != nil && (!existing.writable() || !existing.holds(&a.After, i) || name == t.version || name == t.mark):
		return sink.NeedsCopy("the table has another column %s", name)
	case existing != nil:
		p.fills[name] = value
	case fill.State == change.Null:
		p.changes = append(p.changes, addColumn(&a.After, i, ""))
	case a.After.Scope.Shared():
		p.changes, p.fills[name] = append(p.changes, addColumn(&a.After, i, "")), value
	default: // the default stays, since the rows that are there have the value only through it
		p.changes = append(p.changes, addColumn(&a.After, i, " DEFAULT "+value))
	}
	return nil
}

func (p *columnPlan) keep(t *table, a *change.Alteration, i int) error {
	before, name, wanted := a.Before.Columns[a.Origins[i].Column], a.After.Columns[i].Name, typeFor(&a.After, i)
	c := t.column(name)
	if old := t.column(before.Name); old != nil && before.Name != name {
		if c != nil {
			return sink.NeedsCopy("the table has another column %s", name)
		}
		c, p.renames[before.Name] = old, name
		p.renamesKey = p.renamesKey || old.inKey
	}
	if c == nil || before.Absent {
		return sink.NeedsCopy("the table lacks column %s", before.Name)
	}
	wanted.nullable = wanted.nullable || c.nullable
	switch {
	case c.holds(&a.After, i):
	case c.inKey || !wanted.covers(c.columnType):
		return sink.NeedsCopy("column %s cannot become %s", name, wanted)
	default:
		p.changes = append(p.changes, fmt.Sprintf("MODIFY COLUMN %s %s", ident(name), wanted))
	}
	return nil
}

func (w *writer) alterColumns(ctx context.Context, t *table, a *change.Alteration) error {
	allYears, err := w.knowsAllYears(ctx)
	if err != nil {
		return err
	}
	plan, err := planColumns(t, a, allYears)
	if err != nil {
		return err
	}
	if plan.renamesKey {
		err = w.rebuild(ctx, t, a, plan.renames)
	} else {
		clauses := plan.drops
		for old, name := range plan.renames {
			clauses = append(clauses, fmt.Sprintf("RENAME COLUMN %s TO %s", ident(old), ident(name)))
		}
		err = w.alterTable(ctx, t.name, clauses)
	}
	if err == nil {
		err = w.alterTable(ctx, t.name, plan.changes)
	}
	if err != nil || len(plan.fills) == 0 {
		return err
	}
	found, err := w.describe(ctx, t.name)
	if err != nil || found[t.name] == nil {
		return errors.Join(err, fmt.Errorf("table %s cannot be described", t.name))
	}
	filled := newTarget(&a.After, found[t.name])
	for name, value := range plan.fills {
		differs := fmt.Sprintf("NOT ifNull(%s = %s, isNull(%[1]s) AND isNull(%[2]s))", ident(name), value)
		filled.pending = append(filled.pending, &insert{condition: differs, set: map[string]string{name: value}})
	}
	return w.send(ctx, filled)
}

// rebuild drops and renames columns by copying the table within the server, which renames no column of a key.
func (w *writer) rebuild(ctx context.Context, t *table, a *change.Alteration, renames map[string]string) error {
	dropped := a.Dropped()
	kept := slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool {
		return slices.ContainsFunc(dropped, func(d change.Column) bool { return d.Name == c.name && !d.Absent })
	})
	written := slices.DeleteFunc(slices.Clone(kept), func(c column) bool { return !c.writable() })
	renamed := func(c column) column {
		c.name = cmp.Or(renames[c.name], c.name)
		return c
	}
	draft := w.scratchName()
	err := w.exec(ctx,
		defineTable(draft, list(kept, func(c column) string { return renamed(c).definition() }), t.version, t.mark, &a.After),
		fmt.Sprintf("INSERT INTO %s (%s) SELECT %s %s", draft, list(written, func(c column) string { return renamed(c).quoted() }), list(written, column.quoted), t.current(change.Scope{})))
	if err == nil {
		err = w.exchange(ctx, draft, t.name)
	}
	return errors.Join(err, w.exec(ctx, "DROP TABLE IF EXISTS "+draft))
}
