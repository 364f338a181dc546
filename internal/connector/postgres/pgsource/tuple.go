package pgsource

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/baton-cdc/baton/internal/change"
)

var errShortTuple = fmt.Errorf("%w: a row that does not fit its relation", errUnknownMessage)

// tuple unpacks pgoutput's rows without allocating. pglogrepl's parser allocates for every value.
type tuple struct {
	rowBuilder
	partial bool // some values are Unchanged
	// forbiddenNull is a column that is NULL though the table says it cannot be, or -1.
	forbiddenNull int
	fields        []change.Value
	filled        rowBuilder
}

// extent says what a row has outside its key.
type extent int

const (
	allColumns extent = iota
	keyAndNulls
	keyAndUnchanged
)

// read takes one tagged tuple from the front of data, and returns what follows it.
func (t *tuple) read(data []byte, layout *layout, wanted extent) ([]byte, error) {
	if len(data) < 3 || int(binary.BigEndian.Uint16(data[1:])) != layout.fields {
		return nil, errShortTuple
	}
	data, t.fields = data[3:], t.fields[:0]
	for range layout.fields {
		switch {
		case len(data) >= 5 && data[0] == pglogrepl.TupleDataTypeText:
			end := 5 + int(binary.BigEndian.Uint32(data[1:]))
			if end > len(data) {
				return nil, errShortTuple
			}
			t.fields, data = append(t.fields, change.Value{Data: data[5:end]}), data[end:]
		case len(data) >= 1 && data[0] == pglogrepl.TupleDataTypeNull:
			t.fields, data = append(t.fields, change.Value{State: change.Null}), data[1:]
		case len(data) >= 1 && data[0] == pglogrepl.TupleDataTypeToast:
			t.fields, data = append(t.fields, change.Value{State: change.Unchanged}), data[1:]
		default:
			return nil, errShortTuple
		}
	}
	t.reset()
	t.partial, t.forbiddenNull = false, -1
	for i, column := range layout.columns {
		switch {
		case column.field < 0, wanted == keyAndNulls && !slices.Contains(layout.key, i):
			t.row = t.row.AppendNull()
		case wanted == keyAndUnchanged && !slices.Contains(layout.key, i):
			t.row = t.row.AppendValue(change.Value{State: change.Unchanged})
		case t.fields[column.field].State == change.Unchanged:
			t.row, t.partial = t.row.AppendValue(t.fields[column.field]), true
		case t.fields[column.field].State == change.Null && column.notNull:
			t.row, t.forbiddenNull = t.row.AppendNull(), i
		default:
			t.add(column.kind, t.fields[column.field].Data)
		}
	}
	return data, t.err
}

// fill takes Unchanged values from the old tuple, which has them all or only those of the key.
func (t *tuple) fill(old *tuple, layout *layout, whole bool) (change.Row, error) {
	t.filled.reset()
	t.partial = false
	rest := t.row
	for i, column := range layout.columns {
		var v change.Value
		v, rest = rest.Next()
		inOld := v.State == change.Unchanged && (whole || slices.Contains(layout.key, i))
		if inOld && old.fields[column.field].State != change.Unchanged {
			t.filled.add(column.kind, old.fields[column.field].Data)
			continue
		}
		t.filled.row = t.filled.row.AppendValue(v)
		t.partial = t.partial || v.State == change.Unchanged
	}
	return t.filled.row, t.filled.err
}

// release lets go of the last message and row, which may be large.
func (t *tuple) release() {
	clear(t.fields[:cap(t.fields)])
	t.reset()
	t.filled.reset()
}
