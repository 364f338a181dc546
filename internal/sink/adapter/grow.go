package adapter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// A table that holds deleted rows, a history or the rows of other jobs cannot be replaced by a new copy.
// It grows instead: it gains the columns that it lacks, and its types widen.

// describe returns each table as the sink has it now, or nil if it is missing.
func (s *Store) describe(ctx context.Context, id task.ID, tables []change.Table) ([]*change.Table, error) {
	spec := s.layout.spec
	names := make([]change.Name, len(tables))
	for i := range tables {
		names[i] = tables[i].Name
	}
	found, err := connector.For(spec.To).ReadSink(spec, names).Inspect(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("describe the sink's tables: %w", err)
	}
	oneSchema := s.Store.Needs().OneSchema
	byName := map[change.Name]*change.Table{}
	for i, table := range found.Tables {
		if oneSchema {
			table.Name.Schema = ""
		}
		byName[table.Name] = &found.Tables[i]
	}
	existing := make([]*change.Table, len(tables))
	for i, name := range names {
		if oneSchema {
			name.Schema = ""
		}
		existing[i] = byName[name]
	}
	return existing, nil
}

// columnOf returns nil if the sink's table lacks the column.
func columnOf(existing *change.Table, name string) *change.Column {
	at := slices.IndexFunc(existing.Columns, func(c change.Column) bool { return existing.Engine.SameName(c.Name, name) })
	if at < 0 {
		return nil
	}
	return &existing.Columns[at]
}

// outgrows reports whether a column needs a wider type than the sink's, which that one can become without loss.
func outgrows(wanted, has change.Type) bool {
	switch {
	case wanted.Kind == change.Text && has.Kind != change.Text:
		return has.Kind == change.Int || has.Kind == change.Decimal || has.Kind == change.UUID
	case wanted.Kind == change.Decimal && has.Kind == change.Int:
		const digitsPerByte = 2.5
		return wanted.Size == 0 || float64(wanted.Size-wanted.Scale) >= float64(has.Size/8)*digitsPerByte
	case wanted.Kind != has.Kind || wanted.Kind == change.Float || wanted == has:
		return false
	case has.Size == 0 && wanted.Size != 0, wanted.Unsigned && !has.Unsigned:
		return false
	case wanted.Size == 0:
		return has.Size != 0 || wanted.Scale > has.Scale
	default:
		return wanted.Scale >= has.Scale && wanted.Size-wanted.Scale >= has.Size-has.Scale
	}
}

// withoutGrowth leaves out of a table the columns that grow is going to see to, so that the sink does not find fault with them.
func withoutGrowth(table change.Table, existing *change.Table) change.Table {
	if existing == nil {
		return table
	}
	var ready []int
	for i, column := range table.Columns {
		has := columnOf(existing, column.Name)
		own := strings.HasPrefix(column.Name, "_baton_")
		if own || slices.Contains(table.Key, i) || has != nil && !outgrows(column.Type, has.Type) {
			ready = append(ready, i)
		}
	}
	return narrowed(table, ready)
}

// narrowed is Table.Narrowed with what a sink needs to define the columns.
func narrowed(table change.Table, columns []int) change.Table {
	narrow := table.Narrowed(columns)
	narrow.Collation, narrow.Needs, narrow.Computations = table.Collation, table.Needs, table.Computations
	return narrow
}

// growth is the alteration that gives a table in the sink room for a source's rows. It mentions only
// the key and the columns that change. Added columns are NULL. Only the sink can tell whether a type has to grow.
func growth(table change.Table, existing *change.Table) (a change.Alteration, needed bool) {
	var kept, all []int
	for i, column := range table.Columns {
		has := columnOf(existing, column.Name)
		widens := has != nil && outgrows(column.Type, has.Type)
		if widens || slices.Contains(table.Key, i) {
			kept = append(kept, i)
		}
		if widens || has == nil || slices.Contains(table.Key, i) {
			all = append(all, i)
		}
		needed = needed || widens || has == nil
	}
	before, after := narrowed(table, kept), narrowed(table, all)
	before.Needs = nil
	for i := range before.Columns {
		column := &before.Columns[i]
		if has := columnOf(existing, column.Name); has != nil && outgrows(column.Type, has.Type) {
			column.Type, column.Native.Type, column.Declared = has.Type, has.Native.Type, ""
		}
	}
	a = change.ByName(before, after)
	a.Grows = true
	return a, needed || slices.ContainsFunc(table.Needs, func(need change.Definition) bool { return !need.Optional })
}

// createInPlace is Create for tables that no shadow may replace. It builds their keys at once, since
// other jobs may stream into them while this one copies.
func (w *Writer) createInPlace(ctx context.Context, tables []change.Table) error {
	existing, err := w.store.describe(ctx, w.id, tables)
	if err != nil {
		return err
	}
	ready := make([]change.Table, len(tables))
	for i := range tables {
		ready[i] = withoutGrowth(tables[i], existing[i])
	}
	found, err := w.store.Store.Inspect(ctx, w.id, ready)
	if err != nil {
		return err
	}
	var taken []change.Table
	for i := range ready {
		if i >= len(found.Held) || !found.Held[i] {
			taken = append(taken, ready[i])
		}
	}
	if err := w.TableWriter.Create(ctx, taken); err != nil {
		return err
	}
	if err := sink.WhileBlocked(ctx, sink.LockPatience, func() error { return w.TableWriter.BuildKeys(ctx, ready) }); err != nil {
		return err
	}
	var lacking []change.Table
	for i, table := range tables {
		// Another job may have made a missing table meanwhile, with other columns.
		mayLack := w.store.layout.shared()
		if existing[i] != nil {
			_, mayLack = growth(table, existing[i])
		}
		if mayLack {
			lacking = append(lacking, table)
		}
	}
	if len(lacking) > 0 {
		err = sink.WhileBlocked(ctx, sink.LockPatience, func() error { return w.grow(ctx, lacking) })
	}
	if err == nil && w.spec().Write == job.History { // the copy into a feed has no step for them
		err = sink.WhileBlocked(ctx, sink.LockPatience, func() error {
			_, err := w.TableWriter.BuildIndexes(ctx, tables)
			return err
		})
	}
	if errors.Is(err, sink.ErrNeedsCopy) {
		return fault.Stopf(fault.Remedyf("alter the table in the sink so that it holds the source's columns, then %s", fault.Resume),
			"a table that holds deleted rows, a history or other jobs' rows cannot be copied anew, and %s", err.Error())
	}
	return err
}

func (w *Writer) grow(ctx context.Context, tables []change.Table) error {
	existing, err := w.store.describe(ctx, w.id, tables)
	if err != nil {
		return err
	}
	for i, table := range tables {
		if existing[i] == nil {
			return fmt.Errorf("%w: table %s is missing", sink.ErrNeedsCopy, table.Name)
		}
		a, needed := growth(table, existing[i])
		if !needed {
			continue
		}
		if err := w.TableWriter.Alter(ctx, a); err != nil {
			return fmt.Errorf("table %s: %w", table.Name, err)
		}
	}
	return nil
}

// alterShared follows a schema change that the other jobs' sources may make later, or never. So the
// table keeps every column. Whatever would change the job's existing rows has them repaired instead.
func (w *Writer) alterShared(ctx context.Context, a change.Alteration) error {
	if a.Before.Name != a.After.Name {
		return fmt.Errorf("%w: other jobs share the table under its old name", sink.ErrNeedsCopy)
	}
	if err := w.grow(ctx, []change.Table{a.After}); err != nil {
		return err
	}
	filled := slices.Clone(a.After.Key)
	var origins []change.Origin
	for i := range filled {
		origins = append(origins, change.Origin{Column: i})
	}
	for i, origin := range a.Origins {
		name := a.After.Columns[i].Name
		switch {
		case origin.Column >= 0 && a.Before.Columns[origin.Column].Name != name:
			return fmt.Errorf("%w: other jobs share the column that is now %s", sink.ErrNeedsCopy, name)
		case origin.Column >= 0, a.After.Columns[i].Absent:
		case origin.Fill.At(0).State != change.Present && w.spec().Write == job.History:
		default: // even NULL has to be written, since the job may have had a column of that name before
			filled, origins = append(filled, i), append(origins, origin)
		}
	}
	if len(filled) == len(a.After.Key) {
		return nil
	}
	if w.store.Needs().AlwaysReplay {
		return fmt.Errorf("%w: it cannot fill a new column in only this job's rows", sink.ErrNeedsCopy)
	}
	// The table has the new columns by now, so the sink only fills them.
	after := narrowed(a.After, filled)
	return w.TableWriter.Alter(ctx, change.Alteration{Before: narrowed(a.After, a.After.Key), After: after, Origins: origins, Grows: true})
}

// Leftover returns a column that an alteration adds, and that the sink's table still has from an earlier
// time, or else nothing. A table that jobs share has none, since its columns are all theirs.
func (w *Writer) Leftover(ctx context.Context, a change.Alteration) (column string, err error) {
	if w.store.layout.shared() {
		return "", nil
	}
	existing, err := w.store.describe(ctx, w.id, []change.Table{a.Before})
	if err != nil || existing[0] == nil {
		return "", err
	}
	for i, origin := range a.Origins {
		if name := a.After.Columns[i].Name; origin.Column < 0 && columnOf(existing[0], name) != nil {
			return name, nil
		}
	}
	return "", nil
}

// alterHistory leaves a dropped column in the table, since earlier rows have values in it.
func (w *Writer) alterHistory(ctx context.Context, a change.Alteration) error {
	var kept []int
	origins := slices.Clone(a.Origins)
	for i, origin := range a.Origins {
		if origin.Column >= 0 {
			origins[i].Column = len(kept)
			kept = append(kept, origin.Column)
		}
	}
	a.After.Indexes = nil // the history keeps the one that it has
	return w.TableWriter.Alter(ctx, change.Alteration{Before: narrowed(a.Before, kept), After: a.After, Origins: origins})
}
