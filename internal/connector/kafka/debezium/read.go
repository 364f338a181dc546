package debezium

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/baton-cdc/baton/internal/change"
)

// Fields is a row as an event has it: the JSON of each field, by its name.
type Fields map[string]json.RawMessage

// Event is what a consumer needs of a record's value.
type Event struct {
	Op            Op
	Before, After Fields
	// Source.Sequence is the same in the delete and the create of one of PostgreSQL's key changes, and in no other.
	Source struct{ Sequence string }
}

// Decoder reads values in any Format.
type Decoder struct {
	// Schema returns the Avro schema that has an id.
	Schema func(id int) (string, error)

	schemas map[int]*avroNode
	reader  avroReader
}

// ErrNotAnEvent is the cause of an error for a value that is not in any of Debezium's formats.
var ErrNotAnEvent = errors.New("it is not a change event")

// Decode reads a value.
func (d *Decoder) Decode(value []byte) (event Event, err error) {
	const avroHeader = 5
	if len(value) >= avroHeader && value[0] == avroMagic {
		if value, err = d.fromAvro(int(binary.BigEndian.Uint32(value[1:])), value[avroHeader:]); err != nil {
			return event, err
		}
	} else if bytes.HasPrefix(value, []byte(`{"schema":`)) {
		_, value, _ = bytes.Cut(value[:len(value)-1], []byte(payloadLabel))
	}
	// The JSON decoder's own error could quote a value.
	if json.Unmarshal(value, &event) != nil || event.Op == "" {
		return event, ErrNotAnEvent
	}
	return event, nil
}

func (d *Decoder) fromAvro(id int, value []byte) ([]byte, error) {
	if d.schemas[id] == nil {
		text, err := d.Schema(id)
		if err != nil {
			return nil, err
		}
		var node avroNode
		if err := json.Unmarshal([]byte(text), &node); err != nil {
			return nil, fmt.Errorf("%w: schema %d is not Avro", ErrNotAnEvent, id)
		}
		node.resolve("", map[string]*avroNode{})
		if d.schemas == nil {
			d.schemas = map[int]*avroNode{}
		}
		d.schemas[id] = &node
	}
	d.reader = avroReader{rest: value, out: output{data: d.reader.out.data[:0]}}
	if d.reader.read(d.schemas[id]); d.reader.err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotAnEvent, d.reader.err)
	}
	return d.reader.out.data, nil
}

// Image is a row of a topic: a value for each field of the table's events, spelled as JSON.
type Image = change.Row

// AppendImage appends the table's fields of a row that was read. Those that it lacks are null.
func (t *Table) AppendImage(dst Image, fields Fields) Image {
	for i := range t.columns {
		dst = appendJSONValue(dst, fields[t.columns[i].field])
	}
	return dst
}

func appendJSONValue(dst Image, text []byte) Image {
	if text == nil || string(text) == "null" {
		return dst.AppendNull()
	}
	return dst.Append(text)
}

// KeyOnly returns an image with nulls outside the key, unless the table has none.
func (t *Table) KeyOnly(image Image) (trimmed Image) {
	for i, value := range image.Values(nil) {
		if !t.columns[i].isKey && len(t.keys) > 0 {
			value = change.Value{State: change.Null}
		}
		trimmed = trimmed.AppendValue(value)
	}
	return trimmed
}

// Marked reports whether a value of an image stands for one that the log lacked.
func (t *Table) Marked(field int, value change.Value) bool {
	return value.State == change.Present && bytes.Equal(value.Data, t.columns[field].marker)
}

// Column returns the index in the table of an image's field.
func (t *Table) Column(field int) int { return t.columns[field].index }

// AppendSpelled appends the image that one of the table's rows has in its events.
// A value that cannot be put in an event differs from all that can.
func (t *Table) AppendSpelled(dst Image, row change.Row) Image {
	t.values = row.Values(t.values)
	for i := range t.columns {
		dst = appendJSONValue(dst, t.spell(&t.columns[i], t.values[t.columns[i].index]))
	}
	return dst
}

// spell returns a value as JSON, which is valid until the table is next used.
func (t *Table) spell(c *column, value change.Value) []byte {
	t.out.data, t.out.avro = t.out.data[:0], false
	if t.putValue(&t.out, c, value) != nil {
		t.out.data = append(append(t.out.data[:0], '!'), value.Data...)
	}
	return t.out.data
}

// Reshaping is what an alteration has done to the rows of earlier events.
type Reshaping struct {
	// Renamed has the old name of each field that has a new one.
	Renamed map[string]string `json:"renamed,omitempty"`
	// Added has the value of each new field.
	Added Fields `json:"added,omitempty"`
}

// ReshapingOf describes the alteration that has led to the table.
func (t *Table) ReshapingOf(a *change.Alteration) Reshaping {
	r := Reshaping{Renamed: map[string]string{}, Added: Fields{}}
	for i := range t.columns {
		c := &t.columns[i]
		if origin := a.Origins[c.index]; origin.Column < 0 {
			r.Added[c.field] = json.RawMessage("null")
			if fill := t.spell(c, origin.Fill.At(0)); json.Valid(fill) {
				r.Added[c.field] = bytes.Clone(fill)
			}
		} else if was := t.options.FieldName(a.Before.Columns[origin.Column].Name); was != c.field {
			r.Renamed[c.field] = was
		}
	}
	return r
}

// Apply brings a row of an earlier event up to date.
func (r *Reshaping) Apply(row Fields) {
	if row == nil {
		return
	}
	for now, was := range r.Renamed {
		row[now] = row[was]
	}
	for name, value := range r.Added {
		row[name] = value
	}
}
