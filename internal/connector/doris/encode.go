package doris

import (
	"bytes"
	"encoding/base64"
	"fmt"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/streamload"
)

// field says how one source column becomes a member of a JSON object. Every value is sent as a
// string, which Doris converts to the column's type without going through a float.
type field struct {
	prefix  []byte // `"name":`, or nil for a column that is left out
	from    change.Kind
	to      change.Type
	notNull bool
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
		if value, rest = rest.Next(); value.State == change.Unchanged {
			return text, fmt.Errorf("%s: the row %s came without the value of %s", t.source.Name, t.source.DescribeKey(row), t.source.Columns[i].Name)
		}
		text = t.fields[i].append(text, value)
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
		value, key = key.Next()
		text = t.fields[i].append(text, value)
	}
	return endObject(append(append(text, t.padding...), deleteSign...)), nil
}

// endObject replaces the comma that follows the last member.
func endObject(text []byte) []byte { return append(text[:len(text)-1], '}', '\n') }

// append adds a member and a comma.
func (f *field) append(text []byte, value change.Value) []byte {
	if f.prefix == nil {
		return text
	}
	text = append(text, f.prefix...)
	if value.State == change.Null {
		return append(text, "null,"...)
	}
	data := value.Data
	text = append(text, '"')
	switch {
	case f.from == change.Bytes:
		text = base64.StdEncoding.AppendEncode(text, data)
	case f.to.Kind == change.Text:
		text = appendEscaped(text, data)
	case f.from == change.Bool && data[0] == 't':
		text = append(text, '1')
	case f.from == change.Bool:
		text = append(text, '0')
	case f.from == change.Instant:
		text = append(text, bytes.TrimSuffix(data, []byte("+00"))...)
	default:
		text = append(text, data...)
	}
	return append(text, '"', ',')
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
