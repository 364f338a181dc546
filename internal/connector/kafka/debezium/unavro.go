package debezium

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
)

// avroNode is an Avro schema, with no more than it takes to read its values.
type avroNode struct {
	Type      string
	Name      string
	Namespace string
	Fields    []struct {
		Name string
		Type *avroNode
	}
	Items, Values *avroNode
	branches      []*avroNode
}

// UnmarshalJSON takes any of a schema's three forms: a name, a union or an object.
func (n *avroNode) UnmarshalJSON(text []byte) error {
	type object avroNode
	switch text[0] {
	case '"':
		return json.Unmarshal(text, &n.Type)
	case '[':
		n.Type = "union"
		return json.Unmarshal(text, &n.branches)
	default:
		return json.Unmarshal(text, (*object)(n))
	}
}

// resolve replaces the names of records with their definitions. A record that contains itself keeps the name.
func (n *avroNode) resolve(namespace string, records map[string]*avroNode) {
	if n == nil {
		return
	}
	qualified := func(name string) string {
		if strings.Contains(name, ".") {
			return name
		}
		return namespace + "." + name
	}
	if record := records[qualified(n.Type)]; record != nil {
		*n = *record
		return
	}
	if n.Namespace != "" {
		namespace = n.Namespace
	}
	for _, f := range n.Fields {
		f.Type.resolve(namespace, records)
	}
	for _, part := range append(n.branches, n.Items, n.Values) {
		part.resolve(namespace, records)
	}
	if n.Type == "record" {
		records[qualified(n.Name)] = n
	}
}

var errShortAvro = errors.New("it does not fit its Avro schema")

// avroReader turns Avro's binary encoding into the JSON that Kafka Connect would have written.
type avroReader struct {
	rest []byte
	out  output
	err  error
}

func (r *avroReader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

func (r *avroReader) long() int64 {
	value, size := binary.Varint(r.rest)
	if size <= 0 {
		r.fail(errShortAvro)
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

// take returns zeros if there are not so many bytes left.
func (r *avroReader) take(size int64) []byte {
	if size < 0 || size > int64(len(r.rest)) {
		r.fail(errShortAvro)
		return make([]byte, 8)
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *avroReader) read(n *avroNode) {
	if n == nil {
		r.fail(errShortAvro)
		return
	}
	o := &r.out
	switch n.Type {
	case "null":
		o.null()
	case "boolean":
		o.bool(r.take(1)[0] != 0)
	case "int", "long":
		o.int(r.long())
	case "float":
		o.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(r.take(4)))), 32)
	case "double":
		o.float(math.Float64frombits(binary.LittleEndian.Uint64(r.take(8))), 64)
	case "string":
		o.text(r.take(r.long()))
	case "bytes":
		o.bytes(r.take(r.long()))
	case "union":
		if branch := r.long(); branch >= 0 && branch < int64(len(n.branches)) {
			r.read(n.branches[branch])
		} else {
			r.fail(errShortAvro)
		}
	case "record":
		o.syntax("{")
		for i, f := range n.Fields {
			o.item(i)
			o.string(f.Name)
			o.syntax(":")
			r.read(f.Type)
		}
		o.syntax("}")
	case "array":
		o.syntax("[")
		r.readBlocks(func() { r.read(n.Items) })
		o.syntax("]")
	case "map":
		o.syntax("{")
		r.readBlocks(func() {
			o.text(r.take(r.long()))
			o.syntax(":")
			r.read(n.Values)
		})
		o.syntax("}")
	default:
		r.fail(fmt.Errorf("its Avro schema has the type %s, which Debezium does not write", n.Type))
	}
}

func (r *avroReader) readBlocks(readItem func()) {
	items := 0
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 { // the block's size follows
			count = -count
			r.long()
		}
		if count > int64(len(r.rest)) {
			r.fail(errShortAvro)
			return
		}
		for range count {
			r.out.item(items)
			readItem()
			items++
		}
	}
}
