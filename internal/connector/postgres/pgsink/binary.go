package pgsink

import (
	"encoding/binary"
	"strconv"
	"unsafe"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// The server parses COPY's binary format at about half the cost of its text format. Baton uses it
// for tables whose every value it can convert without interpreting it.

// wireForm is how a value becomes binary.
type wireForm uint8

const (
	textOnly wireForm = iota
	verbatim
	versionedJSON
	boolean
	integer2
	integer4
	integer8
)

func wireFormOf(from change.Kind, to *pg.Column) wireForm {
	switch oid := to.BaseOID; {
	case from == change.Bytes && oid == pgtype.ByteaOID:
		return verbatim
	case from == change.Bytes:
		return textOnly
	case to.Enum, oid == pgtype.TextOID, oid == pgtype.VarcharOID, oid == pgtype.BPCharOID, oid == pgtype.JSONOID:
		return verbatim
	case oid == pgtype.JSONBOID:
		return versionedJSON
	case from == change.Bool && oid == pgtype.BoolOID:
		return boolean
	case from == change.Int:
		return map[uint32]wireForm{pgtype.Int2OID: integer2, pgtype.Int4OID: integer4, pgtype.Int8OID: integer8}[oid]
	default:
		return textOnly
	}
}

// wireForms returns the form of each written column, or nil if one has none.
func (t *target) wireForms() []wireForm {
	forms := make([]wireForm, len(t.written))
	for i, column := range t.written {
		if forms[i] = wireFormOf(t.source.Columns[column].Type.Kind, t.bound[column]); forms[i] == textOnly {
			return nil
		}
	}
	return forms
}

// binaryCopyData returns the rows in COPY's binary format, or nil if a number does not fit its
// column: the server's message for the text form says more than Baton's could.
func (e *encoder) binaryCopyData(columns []int, forms []wireForm, rows []change.Row) []byte {
	const signature, null, trailer = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00", 1<<32 - 1, 1<<16 - 1
	e.reset()
	e.buffer = append(e.buffer, signature...)
	b := e.buffer
	for _, row := range rows {
		e.values = row.Values(e.values)
		b = binary.BigEndian.AppendUint16(b, uint16(len(columns)))
		for i, column := range columns {
			switch v, form := e.values[column], forms[i]; {
			case v.State != change.Present:
				b = binary.BigEndian.AppendUint32(b, null)
			case form == verbatim:
				b = append(binary.BigEndian.AppendUint32(b, uint32(len(v.Data))), v.Data...)
			case form == versionedJSON:
				b = append(append(binary.BigEndian.AppendUint32(b, uint32(len(v.Data)+1)), 1), v.Data...)
			case form == boolean && string(v.Data) == "t":
				b = append(b, 0, 0, 0, 1, 1)
			case form == boolean:
				b = append(b, 0, 0, 0, 1, 0)
			default:
				size := 2 << (form - integer2)
				n, err := strconv.ParseInt(unsafe.String(unsafe.SliceData(v.Data), len(v.Data)), 10, 8*size)
				if err != nil {
					return nil
				}
				b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(b, uint32(size)), uint64(n)<<(64-8*size))
				b = b[:len(b)-8+size]
			}
		}
	}
	e.buffer = binary.BigEndian.AppendUint16(b, trailer)
	return e.buffer
}
