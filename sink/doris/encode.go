package doris

import (
	"bytes"
	"encoding/base64"
	"fmt"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/streamload"
)

// field says how one source column becomes a member of a JSON object. Every value is sent as a
// string, which Doris converts to the column's type without going through a float.
type field struct {
	prefix []byte // `"name":`, or nil for a column that is left out
	from   change.Kind
	to     change.Kind
}

const (
	upsertSign = `"` + streamload.DeleteSign + `":0,`
	deleteSign = `"` + streamload.DeleteSign + `":1,`
)

func (t *target) appendRow(text []byte, row change.Row, signed bool) ([]byte, error) {
	text = append(text, '{')
	rest := row
	for i := range t.fields {
		var value change.Value
		var ok bool
		value, rest = rest.Next()
		if text, ok = t.fields[i].append(text, value); !ok {
			return text, t.unfit(i, value, t.source.DescribeKey(row))
		}
	}
	if signed {
		text = append(text, upsertSign...)
	}
	return endObject(text), nil
}

func (t *target) appendDelete(text []byte, key change.Row, _ bool) ([]byte, error) {
	text = append(text, '{')
	for _, i := range t.source.Key {
		var value change.Value
		var ok bool
		value, key = key.Next()
		if text, ok = t.fields[i].append(text, value); !ok {
			return text, t.unfit(i, value, "that is deleted")
		}
	}
	return endObject(append(append(text, t.padding...), deleteSign...)), nil
}

// endObject replaces the comma that follows the last member.
func endObject(text []byte) []byte { return append(text[:len(text)-1], '}', '\n') }

func (t *target) unfit(column int, value change.Value, row string) error {
	name := t.source.Columns[column].Name
	if value.State == change.Unchanged {
		return fmt.Errorf("%s: the row %s came without the value of %s", t.source.Name, row, name)
	}
	return fault.Stopf("correct the value at the source, or make the table in Doris with a string type for this column; then "+fault.Recopy,
		"%s: column %s of the row %s is %.80q, which its type in Doris cannot hold", t.source.Name, name, row, value.Data)
}

// append adds a member and a comma, unless the column cannot hold the value.
func (f *field) append(text []byte, value change.Value) (_ []byte, ok bool) {
	if f.prefix == nil {
		return text, true
	}
	text = append(text, f.prefix...)
	if value.State != change.Present {
		return append(text, "null,"...), value.State == change.Null
	}
	data := value.Data
	text = append(text, '"')
	switch {
	case f.from == change.Bytes:
		text = base64.StdEncoding.AppendEncode(text, data)
	case f.to == change.Text:
		text = appendEscaped(text, data)
	case f.from == change.Bool && data[0] == 't':
		text = append(text, '1')
	case f.from == change.Bool:
		text = append(text, '0')
	case !fits(f.from, data):
		return text, false
	case f.from == change.Instant:
		text = append(text, bytes.TrimSuffix(data, []byte("+00"))...)
	default:
		text = append(text, data...)
	}
	return append(text, '"', ','), true
}

// fits is false for the numbers and dates that lie outside Doris's types.
func fits(kind change.Kind, data []byte) bool {
	last := data[len(data)-1]
	ordinary := last >= '0' && last <= '9' // not NaN, infinite or BC
	if kind == change.Date || kind == change.Timestamp || kind == change.Instant {
		return ordinary && data[4] == '-' && string(data[5:7]) != "00" && string(data[8:10]) != "00"
	}
	return ordinary
}

// appendEscaped adds UTF-8 text as the inside of a JSON string. encoding/json would allocate for each value.
func appendEscaped(text, data []byte) []byte {
	const hex = "0123456789abcdef"
	start := 0
	for i, b := range data {
		if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		text, start = append(text, data[start:i]...), i+1
		if b >= ' ' {
			text = append(text, '\\', b)
		} else {
			text = append(text, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		}
	}
	return append(text, data[start:]...)
}

func memberPrefix(name string) []byte {
	return append(appendEscaped([]byte{'"'}, []byte(name)), '"', ':')
}
