package pgsink

import (
	"encoding/binary"
	"encoding/hex"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// encoder turns rows into parameters and COPY data.
type encoder struct {
	buffer []byte
	params [][]byte
	large  []largeValue // that the params lack, in order
	rests  []change.Row
	values []change.Value
}

// reset invalidates what the encoder has returned.
func (e *encoder) reset() {
	e.buffer, e.params, e.large = e.buffer[:0], e.params[:0], nil
}

// expect makes room for about these rows at once, which costs less than growing by steps.
func (e *encoder) expect(rows []change.Row) {
	size := 0
	for _, row := range rows {
		if len(row) < change.LargeBytes {
			size += len(row)
		}
	}
	e.buffer = slices.Grow(e.buffer, size+size/8)
}

// array adds a text[] parameter in binary form, whose elements come from element.
func (e *encoder) array(length int, column *change.Column, element func(i int) change.Value) {
	const null = 1<<32 - 1
	start, b := len(e.buffer), e.buffer
	// One dimension, which may hold NULLs, and starts at 1.
	for _, field := range [...]uint32{1, 1, pgtype.TextOID, uint32(length), 1} {
		b = binary.BigEndian.AppendUint32(b, field)
	}
	for i := range length {
		v := element(i)
		b = binary.BigEndian.AppendUint32(b, null)
		switch at := len(b); {
		case len(v.Data) >= change.LargeBytes:
			large := largeValue{param: len(e.params), offset: at - start, column: column, data: v.Data}
			e.large = append(e.large, large)
			binary.BigEndian.PutUint32(b[at-4:], uint32(large.textBytes()))
		case v.State == change.Present:
			b = pg.AppendText(b, column.Type.Kind, v.Data)
			binary.BigEndian.PutUint32(b[at-4:], uint32(len(b)-at))
		}
	}
	e.buffer, e.params = b, append(e.params, b[start:])
}

// keys adds a parameter for each column of the table's key.
func (e *encoder) keys(table *change.Table, keys []change.Row) {
	for place, column := range table.Key {
		e.array(len(keys), &table.Columns[column], func(i int) change.Value { return keys[i].At(place) })
	}
}

// rows adds a parameter for each of these columns of the rows. It is quickest if they ascend.
func (e *encoder) rows(table *change.Table, columns []int, rows []change.Row) {
	e.expect(rows)
	reached := len(table.Columns)
	for _, column := range columns {
		if column < reached {
			e.rests, reached = append(e.rests[:0], rows...), 0
		}
		e.array(len(rows), &table.Columns[column], func(i int) (v change.Value) {
			for range column - reached + 1 {
				v, e.rests[i] = e.rests[i].Next()
			}
			return v
		})
		reached = column + 1
	}
}

// kept adds a parameter that has, for each row, a 1 for each Unchanged column and a 0 for the others.
func (e *encoder) kept(rows []change.Row) {
	var mask []byte
	e.array(len(rows), &change.Column{Type: change.Type{Kind: change.Text}}, func(i int) change.Value {
		mask, e.values = mask[:0], rows[i].Values(e.values)
		for _, v := range e.values {
			if mask = append(mask, '0'); v.State == change.Unchanged {
				mask[len(mask)-1] = '1'
			}
		}
		return change.Value{Data: mask}
	})
}

// copyData returns the rows in COPY's text format.
func (e *encoder) copyData(table *change.Table, columns []int, rows []change.Row) []byte {
	e.reset()
	b := e.buffer
	for _, row := range rows {
		e.values = row.Values(e.values)
		for _, column := range columns {
			switch v := e.values[column]; {
			case v.State != change.Present:
				b = append(b, `\N`...)
			case table.Columns[column].Type.Kind == change.Bytes:
				b = hex.AppendEncode(append(b, `\\x`...), v.Data)
			default:
				b = appendEscaped(b, v.Data)
			}
			b = append(b, '\t')
		}
		b[len(b)-1] = '\n'
	}
	e.buffer = b
	return b
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendEscaped(b, text []byte) []byte {
	start := 0
	for i, c := range text {
		if escape := copyEscapes[c]; escape != 0 {
			b, start = append(append(b, text[start:i]...), '\\', escape), i+1
		}
	}
	return append(b, text[start:]...)
}
