package clickhouse

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

// target is a source's table together with the table that takes its rows.
type target struct {
	*table
	source *change.Table
	// fields has a column for each of the source's, or nil for one that ClickHouse does not get.
	fields []*column
	// written lists the source's columns that ClickHouse gets.
	written []int

	// pending is what the open transaction has yet to send, in order.
	pending []*insert
	// batches counts the batches in pending, and so orders their rows.
	batches uint32
	values  []change.Value
}

func newTarget(source *change.Table, found *table) *target {
	t := &target{table: found, source: source, fields: make([]*column, len(source.Columns)), written: stored(source)}
	for _, i := range t.written {
		t.fields[i] = found.column(source.Columns[i].Name)
	}
	return t
}

// insert is one INSERT. Every change to a row is a new version of it, also one that deletes it.
type insert struct {
	// given lists the source's columns that rows has, before each row's batch and delete mark.
	given []int
	rows  *sent
	// Without rows, it is a new version of every row in the scope that meets a condition.
	condition string
	set       map[string]string // SQL by column
	deletes   bool
}

// structure describes sent rows, which have some of the source's columns under the names c0, c1 and so on.
func (t *target) structure(columns []int) string {
	return list(columns, func(i int) string { return fmt.Sprint("c", i, " ", t.fields[i].columnType) })
}

func (t *target) names(columns []int) string {
	return list(columns, func(i int) string { return t.fields[i].quoted() })
}

// among is a condition for the rows whose values in some columns are those of a sent row.
func (t *target) among(columns []int) string {
	return fmt.Sprintf("(%s) IN (SELECT %s FROM %s)", t.names(columns), list(columns, func(i int) string { return fmt.Sprint("c", i) }), sentTable)
}

// rowsWith returns the last insert's rows if they have these columns, and else starts another.
func (t *target) rowsWith(columns []int) *sent {
	if len(t.pending) == 0 || !slices.Equal(t.pending[len(t.pending)-1].given, columns) {
		t.pending = append(t.pending, &insert{given: columns, rows: &sent{structure: t.structure(columns) + ", batch UInt32, deleted UInt8"}})
	}
	return t.pending[len(t.pending)-1].rows
}

// add encodes a delta.
func (t *target) add(delta *change.Delta) error {
	if len(delta.Moves) > 0 {
		return fmt.Errorf("the batch for %s depends on rows that ClickHouse may not hold", t.name)
	}
	if delta.Truncate {
		t.pending = []*insert{{condition: "true", deletes: true}}
	}
	if delta.MarkDeletedAt != nil {
		at, err := t.column(change.CommittedAtColumn).constant(change.Value{Data: delta.MarkDeletedAt})
		if err != nil {
			return fmt.Errorf("the time of a commit to %s: %w", t.name, err)
		}
		t.pending = append(t.pending, &insert{condition: "true", set: map[string]string{change.DeletedColumn: "true", change.CommittedAtColumn: at}})
	}
	t.batches++
	for _, key := range delta.Deletes {
		t.addDelete(key)
	}
	t.batches++ // a key may be deleted and inserted in one batch
	for _, rows := range [][]change.Row{delta.Inserts, delta.Upserts, delta.Updates} {
		for _, row := range rows {
			if err := t.addRow(row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *target) addDelete(key change.Row) {
	rows := t.rowsWith(t.written)
	start := len(rows.Buf)
	t.values = key.Values(t.values)
	for _, i := range t.written {
		if place := slices.Index(t.source.Key, i); place < 0 {
			t.fields[i].putBlank(&rows.Buffer)
		} else if t.fields[i].put(&rows.Buffer, t.values[place]) != nil { // no row can have that key
			rows.Buf = rows.Buf[:start]
			return
		}
	}
	rows.PutUInt32(t.batches)
	rows.PutBool(true)
}

func (t *target) addRow(row change.Row) error {
	t.values = row.Values(t.values)
	given := t.written
	if slices.ContainsFunc(t.values, func(v change.Value) bool { return v.State == change.Unchanged }) {
		given = slices.DeleteFunc(slices.Clone(given), func(i int) bool { return t.values[i].State == change.Unchanged })
	}
	rows := t.rowsWith(given)
	if cap(rows.Buf)-len(rows.Buf) < len(row) { // append would copy a large buffer far more often
		rows.Buf = slices.Grow(rows.Buf, len(rows.Buf)+len(row))
	}
	for _, i := range given {
		if err := t.fields[i].put(&rows.Buffer, t.values[i]); err != nil {
			return fault.Stopf(fault.Remedyf("give the sink's column a type that holds it, then %s", fault.Resume),
				"table %s, column %s, row %s: the value cannot be written as %s, because %w",
				t.source.Name, t.fields[i].name, t.source.DescribeKey(row), t.fields[i].spelledType, err)
		}
	}
	rows.PutUInt32(t.batches)
	rows.PutBool(false)
	return nil
}

func (t *target) pendingBytes() (size int) {
	for _, in := range t.pending {
		if in.rows != nil {
			size += len(in.rows.Buf)
		}
	}
	return size
}

// nextVersion is above every version in the table, whichever task wrote it and whatever that task's
// clock said. The time serves only to spare the server from reading the versions of older parts.
func (t *table) nextVersion() string {
	return fmt.Sprintf("greatest(toUInt64(%d), ifNull((SELECT max(%s) + 1 FROM %s WHERE %[2]s >= %[1]d), 0))", time.Now().UnixNano(), t.version, t.quoted())
}

// statement spells an insert that takes effect only where the guard holds.
func (t *target) statement(in *insert, guard string) string {
	given := map[string]string{}
	for _, i := range in.given {
		given[t.fields[i].name] = fmt.Sprint("sent.c", i)
	}
	from, version, mark := sentTable+" AS sent", t.nextVersion()+" + sent.batch", "sent.deleted"
	readsOld := len(in.given) < len(t.written)
	switch {
	case in.rows == nil:
		given = in.set
		from = fmt.Sprintf("(SELECT * %s AND %s) AS old", t.current(t.source.Scope), in.condition)
		version, mark = t.nextVersion(), fmt.Sprint(in.deletes)
	case readsOld:
		same := list(t.source.Key, func(i int) string { return "old." + t.fields[i].quoted() })
		sentKey := list(t.source.Key, func(i int) string { return fmt.Sprint("sent.c", i) })
		from = fmt.Sprintf("(SELECT * %s AND %s) AS old ALL INNER JOIN %s ON (%s) = (%s)", t.current(change.Scope{}), t.among(t.source.Key), from, same, sentKey)
	}
	var names, values []string
	for _, c := range t.ordinary() {
		value, isGiven := given[c.name]
		if !isGiven && readsOld && c.writable() && (c.inKey || !in.deletes) {
			value = "old." + c.quoted()
		}
		if value != "" {
			names, values = append(names, c.quoted()), append(values, value)
		}
	}
	return fmt.Sprintf("INSERT INTO %s (%s, %s, %s) SELECT %s, %s, %s FROM %s WHERE %s",
		t.quoted(), strings.Join(names, ", "), t.version, t.mark, strings.Join(values, ", "), version, mark, from, guard)
}
