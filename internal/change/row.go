package change

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// Row is a list of values packed into one slice, so that rows cost no allocation each. A table's
// row has a value for every column; a key has one for every key column, in the key's order.
type Row []byte

// State says whether a Value has data.
type State uint8

// The states of a Value.
const (
	Present State = iota
	Null
	// Unchanged stands for a large value that an update left alone and the log omits.
	Unchanged
)

// Value is one column of a Row. Data points into the row, in the form that its Kind fixes.
type Value struct {
	Data  []byte
	State State
}

// Each value starts with four bytes: its length, or one of these.
const (
	nullMark      = 1<<32 - 1
	unchangedMark = 1<<32 - 2
)

// Append adds a present value.
func (r Row) Append(data []byte) Row {
	return append(binary.LittleEndian.AppendUint32(r, uint32(len(data))), data...)
}

// AppendString adds a present value.
func (r Row) AppendString(data string) Row {
	return append(binary.LittleEndian.AppendUint32(r, uint32(len(data))), data...)
}

// LargeBytes is the size from which a value is not worth a copy, nor a row's memory worth keeping for the next.
const LargeBytes = 1 << 20

// Reserve makes room for a large value. It leaves some to spare, so that the values after it do not have
// it copied, yet not the quarter more that append would take.
func (r Row) Reserve(size int) Row {
	if size < LargeBytes || cap(r)-len(r) >= 4+size {
		return r
	}
	return append(make(Row, 0, len(r)+size+LargeBytes), r...)
}

// Extend adds a present value of so many bytes, and returns them for the caller to fill.
func (r Row) Extend(size int) (extended Row, data []byte) {
	r = binary.LittleEndian.AppendUint32(r, uint32(size))
	extended = slices.Grow(r, size)[:len(r)+size]
	return extended, extended[len(r):]
}

// AppendNull adds a NULL.
func (r Row) AppendNull() Row { return binary.LittleEndian.AppendUint32(r, nullMark) }

// AppendValue adds a value in any state.
func (r Row) AppendValue(v Value) Row {
	switch v.State {
	case Null:
		return r.AppendNull()
	case Unchanged:
		return binary.LittleEndian.AppendUint32(r, unchangedMark)
	default:
		return r.Append(v.Data)
	}
}

// Next splits a row that is not empty into its first value and the rest.
func (r Row) Next() (Value, Row) {
	switch size := binary.LittleEndian.Uint32(r); size {
	case nullMark:
		return Value{State: Null}, r[4:]
	case unchangedMark:
		return Value{State: Unchanged}, r[4:]
	default:
		return Value{Data: r[4 : 4+size]}, r[4+size:]
	}
}

// Values unpacks the row, reusing the memory of scratch.
func (r Row) Values(scratch []Value) []Value {
	values := scratch[:0]
	for len(r) > 0 {
		var v Value
		v, r = r.Next()
		values = append(values, v)
	}
	return values
}

// At returns the value of one column.
func (r Row) At(column int) Value {
	v, rest := r.Next()
	for range column {
		v, rest = rest.Next()
	}
	return v
}

// Complete reports whether no value is Unchanged.
func (r Row) Complete() bool {
	for len(r) > 0 {
		var v Value
		if v, r = r.Next(); v.State == Unchanged {
			return false
		}
	}
	return true
}

// AppendFilled adds the values of row, taking each Unchanged one from earlier.
func (r Row) AppendFilled(row, earlier Row) Row {
	for len(row) > 0 {
		var v, before Value
		v, row = row.Next()
		before, earlier = earlier.Next()
		if v.State == Unchanged {
			v = before
		}
		r = r.AppendValue(v)
	}
	return r
}

// AppendKey adds the key of one of the table's rows to dst.
func (t *Table) AppendKey(dst, row Row) Row {
	for _, column := range t.Key {
		dst = dst.AppendValue(row.At(column))
	}
	return dst
}

// Rekeys reports whether a change is an update that gives one of the table's rows another key.
func (t *Table) Rekeys(c Change) bool {
	if c.Op != Update || c.Old == nil {
		return false
	}
	return slices.ContainsFunc(t.Key, func(column int) bool { return !slices.Equal(c.Old.At(column).Data, c.New.At(column).Data) })
}

// DescribeKey names one of the table's rows for an error message.
func (t *Table) DescribeKey(row Row) string {
	if len(t.Key) == 0 {
		return "(no key)"
	}
	parts := make([]string, len(t.Key))
	for i, column := range t.Key {
		if t.Columns[column].Secret {
			parts[i] = t.Columns[column].Name + " is masked"
		} else {
			parts[i] = fmt.Sprintf("%s=%.80q", t.Columns[column].Name, row.At(column).Data)
		}
	}
	return "(" + strings.Join(parts, ", ") + ")"
}
