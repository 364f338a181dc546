package compare

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/tally"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/internal/unfit"
)

// Side is the source or the sink.
type Side int

// The two sides.
const (
	Source Side = iota
	Sink
)

// Sides lists both.
var Sides = [...]Side{Source, Sink}

func (s Side) String() string { return [...]string{"source", "sink"}[s] }

// Columns says which columns are compared.
type Columns int

// The choices of columns.
const (
	// Written is those whose values the job writes.
	Written Columns = iota
	// All adds the generated columns that the log lacks, if the sink computes them.
	All
	// Keys finds only the rows that one side lacks.
	Keys
)

// Table is a source table together with the sink's.
type Table struct {
	// Name is the source's.
	Name change.Name
	// Compared describes rows as they are compared. It has the sink's name, and the source's types.
	Compared change.Table
	// MissingTable and MissingColumns are what the sink lacks. SkippedColumns are generated ones that neither it nor the log has.
	MissingTable                   bool
	MissingColumns, SkippedColumns []string
	// EstimatedRows is known once the table is prepared.
	EstimatedRows uint64
	// Subject is the same in two comparisons only if they are of the same rows and columns in the same databases.
	Subject string

	views [2]view
	// places has, for each column that a writer expects, its place in Compared, or -1.
	places      []int
	sourceForms []form // by compared column
	// hashed means that the servers hash the ranges between bounds, and only the parts that differ are read.
	hashed     bool
	bounds     []change.Row
	rangesDone int
	differing  []source.Part // as found by Differences
	sourceRows uint64        // in the ranges that are done
	// confirmable means that the table is being repaired, and expected has all of its parts that differ.
	confirmable bool
	expected    []expectation
}

// view is how one side's rows become compared rows.
type view struct {
	// table describes the side's rows, and read is what its reader is asked for. They differ for the source, whose rows are transformed.
	table   change.Table
	read    change.Table
	ranges  []change.Range
	columns []int // by compared column
	forms   []form
	mapper  *unfit.Mapper // nil unless the job may have written other values than these
	// encode is set for the source if the sink is source.Encoded.
	encode func(change.Row) change.Row
	// key has, for each column of the side's key, its place in the compared key. It is nil if the
	// side's rows cannot be looked up.
	key []int
	// snapshot is set while all of the side's reads have to come from it.
	snapshot source.TableSnapshot
	hash     source.Hash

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

// pair matches a source table with one of the sink's, and notes what that lacks.
func pair(mapped *transform.Table, candidates []change.Table, engine change.Engine, scope change.Scope, which Columns) *Table {
	from, kept := mapped.Sink(), mapped.Kept()
	t := &Table{Name: mapped.Source.Name, Compared: change.Table{Name: from.Name, Engine: from.Engine}}
	if engine == change.Postgres {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(c change.Table) bool { return c.Name != from.Name })
	}
	at := findByName(candidates, engine, from.Name.Name, func(c change.Table) string { return c.Name.Name })
	if t.MissingTable = at < 0; t.MissingTable {
		return t
	}
	to := candidates[at]
	to.Scope = scope
	t.views = [2]view{{table: from, read: mapped.Source}, {table: to, read: to}}
	t.places = slices.Repeat([]int{-1}, len(from.Columns))
	for i, column := range from.Columns {
		j := findByName(to.Columns, engine, column.Name, func(c change.Column) string { return c.Name })
		isKey := slices.Contains(from.Key, i)
		switch {
		case which == Keys && !isKey:
		case column.Absent && (j < 0 || which != All):
			t.SkippedColumns = append(t.SkippedColumns, column.Name)
		case j < 0:
			t.MissingColumns = append(t.MissingColumns, column.Name)
		default:
			t.places[i] = len(t.Compared.Columns)
			t.Compared.Columns = append(t.Compared.Columns, column)
			t.sourceForms = append(t.sourceForms, sourceFormFor(&column, &to.Columns[j], engine))
			forms := formsFor(&column, &to.Columns[j], from.Engine, engine, isKey)
			for s, index := range [...]int{i, j} {
				t.views[s].columns, t.views[s].forms = append(t.views[s].columns, index), append(t.views[s].forms, forms[s])
			}
		}
	}
	for _, i := range from.Key {
		t.Compared.Key = append(t.Compared.Key, t.places[i])
	}
	if slices.Contains(t.Compared.Key, -1) {
		t.Compared.Key = nil
	}
	for _, s := range Sides {
		t.views[s].key = t.lookupKey(&t.views[s])
	}
	t.views[Source].readCompared(func(column int) int { return slices.Index(kept, column) })
	t.views[Sink].readCompared(func(column int) int { return column })
	return t
}

// readCompared has the side read exactly the compared columns and its key. That takes in the generated
// columns that the log lacks, and leaves out any copy of an excluded column that the sink may have.
// InRow finds a column of what is read in the side's rows.
func (v *view) readCompared(inRow func(column int) int) {
	v.read.Columns = slices.Clone(v.read.Columns)
	for i := range v.read.Columns {
		v.read.Columns[i].Absent = !slices.Contains(v.columns, inRow(i)) && !slices.Contains(v.read.Key, i)
	}
}

// ownKey is the side's key, without the column that tells several jobs' rows apart.
func (v *view) ownKey() []int {
	if key := v.table.Key; v.table.Scope.Shared() && len(key) > 0 && v.table.Columns[key[len(key)-1]].Name == change.SourceColumn {
		return key[:len(key)-1]
	}
	return v.table.Key
}

func (t *Table) lookupKey(v *view) (places []int) {
	if len(v.ownKey()) != len(t.Compared.Key) {
		return nil
	}
	for _, column := range v.ownKey() {
		place := slices.Index(t.Compared.Key, slices.Index(v.columns, column))
		if place < 0 {
			return nil
		}
		// The compared form of these is not how a server spells them.
		switch compared := t.Compared.Key[place]; t.Compared.Columns[compared].Type.Kind {
		case change.JSON, change.Float, change.Bytes:
			if v.forms[compared] != nil {
				return nil
			}
		}
		places = append(places, place)
	}
	return places
}

// Comparable reports whether the two tables have any column in common.
func (t *Table) Comparable() bool { return len(t.Compared.Columns) > 0 }

// Finished reports, after a call of Differences, whether no range is left to compare.
func (t *Table) Finished() bool { return !t.hashed || t.rangesDone > len(t.bounds) }

// Keyed reports whether rows are told apart by a key.
func (t *Table) Keyed() bool { return len(t.Compared.Key) > 0 }

// Seekable reports whether Find can be used on a side.
func (t *Table) Seekable(side Side) bool { return t.views[side].key != nil }

// Identify appends a compared row's key to keys, and returns its identity too: that of the key or, in
// a table without one, of all its values.
func (t *Table) Identify(keys, row change.Row) (change.Row, tally.Identity) {
	if t.Keyed() {
		start := len(keys)
		keys = t.Compared.AppendKey(keys, row)
		row = keys[start:]
	}
	return keys, tally.Identify(row)
}

// limits implements unfit.Limited for one table.
type limits []unfit.Column

func (l limits) Limits(_, column int) unfit.Column { return l[column] }

// compared returns one of the side's rows as it is compared, and leaves its compared columns in picked
// as the side spells them. Both are valid until the next call.
func (v *view) compared(row change.Row) change.Row {
	v.values, v.picked = row.Values(v.values), v.picked[:0]
	for _, column := range v.columns {
		v.picked = v.picked.AppendValue(v.values[column])
	}
	row = v.picked
	if v.encode != nil {
		return v.encode(row)
	}
	if v.mapper != nil {
		// A value that the job does not map stays as it is, and so differs.
		rows := []change.Row{row}
		if _, err := v.mapper.Map(&change.Batch{Deltas: []*change.Delta{{Inserts: rows}}}); err == nil {
			row = rows[0]
		}
	}
	v.found = v.respell(v.found[:0], row, v.forms)
	return v.found
}

// respell appends a row to dst with each value in its form.
func (v *view) respell(dst, row change.Row, forms []form) change.Row {
	for _, form := range forms {
		var value change.Value
		if value, row = row.Next(); form != nil && value.State == change.Present {
			v.spelled = form(v.spelled[:0], value.Data)
			value.Data = v.spelled
		}
		dst = dst.AppendValue(value)
	}
	return dst
}
