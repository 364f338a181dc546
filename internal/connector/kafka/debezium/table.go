package debezium

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/unfit"
)

// Table writes the keys and values of one table's events. It is not for concurrent use.
type Table struct {
	options *Options
	table   *change.Table
	columns []column // without those that the rows never have
	keys    []column
	key     message
	value   message
	source  sourceBlock

	out    output
	values []change.Value
}

// message is what surrounds every key, or every value, of a topic.
type message struct {
	schema
	format  Format
	subject string
	// head is the schema, or its id, and tail is what closes the message.
	head, tail []byte
}

func newMessage(s schema, format Format, subject string) message {
	m := message{schema: s, format: format, subject: subject}
	if format == JSON {
		var head output
		head.syntax(`{"schema":`)
		s.writeConnect(&head, "")
		head.syntax(payloadLabel)
		m.head, m.tail = head.data, []byte("}")
	}
	return m
}

const payloadLabel = `,"payload":`

func (m *message) register(register Register) error {
	if m.format != Avro || len(m.fields) == 0 {
		return nil
	}
	id, err := register(m.subject, m.avroSchema())
	m.head = binary.BigEndian.AppendUint32([]byte{avroMagic}, uint32(id))
	return err
}

func (m *message) begin(o *output, dst []byte) {
	o.data, o.avro = dst, m.format == Avro
	o.raw(m.head)
}

// end lets go of the message, and of a scratch buffer that a large value has blown up.
func (m *message) end(o *output) []byte {
	o.raw(m.tail)
	data := o.data
	o.data = nil
	if cap(o.scratch) > change.LargeBytes {
		o.scratch = nil
	}
	return data
}

// NewTable prepares the events of a table. For Avro, Register has to follow.
func NewTable(options *Options, table *change.Table, topic string) (*Table, error) {
	t := &Table{options: options, table: table, source: newSourceBlock(options, table.Name)}
	name := options.Prefix + "." + table.Name.String()
	row, key := schema{of: typeStruct, optional: true, name: name + ".Value"}, schema{of: typeStruct, name: name + ".Key"}
	for i := range table.Columns {
		if table.Columns[i].Absent || table.Columns[i].Excluded() {
			continue
		}
		c := options.newColumn(table, i)
		c.isKey = slices.Contains(table.Key, i)
		if other := slices.IndexFunc(t.columns, func(other column) bool { return other.field == c.field }); other >= 0 {
			return nil, fault.Stopf("give one of them another name under the job's `columns`", "the columns %s and %s of %s are both %s in Avro",
				table.Columns[t.columns[other].index].Name, table.Columns[i].Name, table.Name, c.field)
		}
		t.columns, row.fields = append(t.columns, c), append(row.fields, field{c.field, c.schema})
	}
	for _, i := range table.Key {
		c := options.newColumn(table, i)
		c.isKey = true
		t.keys, key.fields = append(t.keys, c), append(key.fields, field{c.field, c.schema})
	}
	t.key = newMessage(key, options.Key, topic+"-key")
	t.value = newMessage(envelopeSchema(name, row, options.Engine), options.Value, topic+"-value")
	return t, nil
}

// Register gets the ids of the table's Avro schemas, if it has any.
func (t *Table) Register(register Register) error {
	if err := t.key.register(register); err != nil {
		return err
	}
	return t.value.register(register)
}

// Continues reports whether a row has the same key and values in both tables' events, apart from columns
// that were added, dropped or renamed. Otherwise the records of one do not replace those of the other.
func (t *Table) Continues(before *Table, origins []change.Origin) bool {
	if !bytes.Equal(t.keyForm(), before.keyForm()) {
		return false
	}
	for _, now := range t.columns {
		at := slices.IndexFunc(before.columns, func(was column) bool { return was.index == origins[now.index].Column })
		if at >= 0 && !now.spellsLike(&before.columns[at].schema) {
			return false
		}
	}
	return true
}

// Schema spells the schema of the table's values.
func (t *Table) Schema() []byte {
	var o output
	t.value.writeConnect(&o, "")
	return o.data
}

// keyForm is all that decides the bytes of a key, apart from its values.
func (t *Table) keyForm() []byte {
	if t.key.format == Schemaless {
		var labels []byte
		for _, c := range t.keys {
			labels = append(labels, c.label...)
		}
		return labels
	}
	var form output
	t.key.writeConnect(&form, "")
	return form.data
}

func (s *schema) spellsLike(other *schema) bool {
	if s.items != nil && other.items != nil {
		return s.items.spellsLike(other.items)
	}
	return (s.of == other.of || s.isInteger() && other.isInteger()) && s.name == other.name && s.param("scale") == other.param("scale")
}

// AppendKey appends the key of a row's events. A table without a key has none.
func (t *Table) AppendKey(dst []byte, row change.Row) ([]byte, error) {
	if len(t.keys) == 0 {
		return dst, nil
	}
	t.key.begin(&t.out, dst)
	err := t.putRow(&t.out, t.keys, row, false)
	return t.key.end(&t.out), err
}

// KeyHeader returns a row's key as the headers of a key change have it.
func (t *Table) KeyHeader(row change.Row) ([]byte, error) {
	var o output
	err := t.putRow(&o, t.keys, row, false)
	return o.data, err
}

// putRow writes a struct. In an old row, the values that the log lacks are null or zero, and in a new one they are marked.
func (t *Table) putRow(o *output, columns []column, row change.Row, old bool) error {
	t.values = row.Values(t.values)
	o.syntax("{")
	for i := range columns {
		c := &columns[i]
		if i > 0 {
			o.syntax(",")
		}
		o.syntax(c.label)
		value := t.values[c.index]
		if old && value.State != change.Present {
			c.putUnknown(o)
		} else if err := t.putValue(o, c, value); err != nil {
			return t.explain(err, c, row)
		}
	}
	o.syntax("}")
	return nil
}

var (
	errUnlogged = errors.New("the log lacks it, since an update left it alone, and its type has no way to say so")
	errNull     = errors.New("it is NULL, but the column is not nullable")
)

func (t *Table) putValue(o *output, c *column, value change.Value) error {
	switch {
	case value.State == change.Unchanged && c.marker == nil:
		return errUnlogged
	case value.State == change.Unchanged:
		c.putJSON(o, c.marker)
		return nil
	case value.State == change.Null && !c.optional:
		return errNull
	case value.State == change.Null:
		o.null()
		return nil
	}
	start := len(o.data)
	if c.optional {
		o.present()
	}
	err := c.put(o, value.Data)
	if err == nil {
		return nil
	}
	if misfit, ok := errors.AsType[*unfitError](err); ok && !c.isKey && t.options.Unfit[misfit.class] == unfit.ToNull {
		o.data = o.data[:start]
		c.putUnknown(o)
		return nil
	}
	return err
}

func (c *column) putUnknown(o *output) {
	if c.optional {
		o.null()
	} else {
		_ = c.put(o, []byte(c.filler)) // a filler is a value of the type
	}
}

func (t *Table) explain(err error, c *column, row change.Row) error {
	resync := fault.ResyncTable(fault.Sink, t.table.Name)
	remedy := fault.CorrectValue(t.table.Name)
	if misfit, ok := errors.AsType[*unfitError](err); ok {
		if !c.isKey {
			remedy = fault.Remedyf("add `unfit_values: {%s: to_null}` to the job file, and apply it again", misfit.class)
		}
		if misfit.setting != "" {
			remedy = fault.Remedyf("add %s to the URL in `to`, apply the job again, and %s; or %s", misfit.setting, fault.Resync, remedy)
		}
	} else if errors.Is(err, errUnlogged) {
		remedy = fault.Remedyf("give the table REPLICA IDENTITY FULL, and %s", resync)
	} else if errors.Is(err, errNull) {
		remedy = resync
	}
	return fault.Stopf(remedy, "%s: the value cannot be put in an event: %w", t.Describe(t.table.Columns[c.index].Name, row), err)
}

// Describe names a row, and perhaps one of its columns, for an error message.
func (t *Table) Describe(column string, row change.Row) string {
	if column != "" {
		column = ", column " + column
	}
	return fmt.Sprintf("table %s%s, row %s", t.table.Name, column, t.table.DescribeKey(row))
}
