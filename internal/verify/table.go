package verify

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/internal/unfit"
)

// side is the source or the sink.
type side int

const (
	atSource side = iota
	atSink
)

var sides = [...]side{atSource, atSink}

func (s side) String() string { return [...]string{"source", "sink"}[s] }

// table is a source table together with the sink's.
type table struct {
	// shared has the sink's name and the source's columns that are compared.
	shared change.Table
	views  [2]view
	report *Table
}

// view is how one side's rows become rows of the shared table.
type view struct {
	table   change.Table // as the side describes it
	ranges  []change.Range
	columns []int // by shared column
	forms   []form
	mapper  *unfit.Mapper // nil unless the job may have written other values than these
	// key has, for each column of the side's key, its place in the shared key. It is nil if the
	// side's rows cannot be looked up.
	key []int

	values        []change.Value
	picked, found change.Row
	spelled       []byte
}

// findByName prefers the exact name, since only PostgreSQL always tells cases apart.
func findByName[T any](all []T, engine change.Engine, wanted string, name func(T) string) int {
	i := slices.IndexFunc(all, func(item T) bool { return name(item) == wanted })
	if i < 0 && engine != change.Postgres {
		i = slices.IndexFunc(all, func(item T) bool { return strings.EqualFold(name(item), wanted) })
	}
	return i
}

// pair matches a source table with one of the sink's, and notes in its report what that lacks.
func pair(spec *job.Spec, from change.Table, candidates []change.Table) *table {
	name, engine := spec.SinkName(from.Name), spec.To.Engine()
	t := &table{shared: change.Table{Name: name, Engine: from.Engine}, report: newTable(from.Name)}
	if engine == change.Postgres {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(c change.Table) bool { return c.Name != name })
	}
	at := findByName(candidates, engine, name.Name, func(c change.Table) string { return c.Name.Name })
	if t.report.MissingTable = at < 0; t.report.MissingTable {
		return t
	}
	to := candidates[at]
	t.views = [2]view{{table: from}, {table: to}}
	for i, column := range from.Columns {
		j := findByName(to.Columns, engine, column.Name, func(c change.Column) string { return c.Name })
		switch {
		case column.Excluded():
		case column.Absent && j < 0:
			t.report.SkippedColumns = append(t.report.SkippedColumns, column.Name)
		case j < 0:
			t.report.MissingColumns = append(t.report.MissingColumns, column.Name)
		default:
			t.shared.Columns = append(t.shared.Columns, column)
			forms := formsFor(&column, &to.Columns[j], from.Engine, engine, slices.Contains(from.Key, i))
			for s, index := range [...]int{i, j} {
				t.views[s].columns, t.views[s].forms = append(t.views[s].columns, index), append(t.views[s].forms, forms[s])
			}
		}
	}
	for _, i := range from.Key {
		t.shared.Key = append(t.shared.Key, slices.Index(t.views[atSource].columns, i))
	}
	if slices.Contains(t.shared.Key, -1) {
		t.shared.Key = nil
	}
	for _, s := range sides {
		t.views[s].key = t.lookupKey(&t.views[s])
		t.views[s].readCompared()
	}
	return t
}

// readCompared has the side read exactly the compared columns and its key. That takes in the generated
// columns that the log lacks, and leaves out any copy of an excluded column that the sink may have.
func (v *view) readCompared() {
	v.table.Columns = slices.Clone(v.table.Columns)
	for i := range v.table.Columns {
		v.table.Columns[i].Absent = !slices.Contains(v.columns, i) && !slices.Contains(v.table.Key, i)
	}
}

func (t *table) lookupKey(v *view) (places []int) {
	if len(v.table.Key) != len(t.shared.Key) {
		return nil
	}
	for _, column := range v.table.Key {
		place := slices.Index(t.shared.Key, slices.Index(v.columns, column))
		if place < 0 {
			return nil
		}
		// The compared form of these is not how a server spells them.
		switch shared := t.shared.Key[place]; t.shared.Columns[shared].Type.Kind {
		case change.JSON, change.Float, change.Bytes:
			if v.forms[shared] != nil {
				return nil
			}
		}
		places = append(places, place)
	}
	return places
}

func (t *table) comparable() bool { return len(t.shared.Columns) > 0 }

func (t *table) keyed() bool { return len(t.shared.Key) > 0 }

// limits implements unfit.Limited for one table.
type limits []unfit.Column

func (l limits) Limits(_, column int) unfit.Column { return l[column] }

// share returns one of the side's rows as a row of the shared table. It is valid until the next call.
func (v *view) share(row change.Row) change.Row {
	v.values, v.picked = row.Values(v.values), v.picked[:0]
	for _, column := range v.columns {
		v.picked = v.picked.AppendValue(v.values[column])
	}
	row = v.picked
	if v.mapper != nil {
		// A value that the job does not map stays as it is, and so differs.
		rows := []change.Row{row}
		if _, err := v.mapper.Map(&change.Batch{Deltas: []*change.Delta{{Inserts: rows}}}); err == nil {
			row = rows[0]
		}
	}
	v.found = v.found[:0]
	for _, form := range v.forms {
		var value change.Value
		if value, row = row.Next(); form != nil && value.State == change.Present {
			v.spelled = form(v.spelled[:0], value.Data)
			value.Data = v.spelled
		}
		v.found = v.found.AppendValue(value)
	}
	return v.found
}

// identify appends a shared row's key to keys, and returns its identity too: that of the key or, in
// a table without one, of all its values.
func (t *table) identify(keys, row change.Row) (change.Row, tally.Identity) {
	if t.keyed() {
		start := len(keys)
		keys = t.shared.AppendKey(keys, row)
		row = keys[start:]
	}
	return keys, tally.Identify(row)
}
