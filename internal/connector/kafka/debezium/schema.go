package debezium

import (
	"strconv"
	"strings"
)

// schemaType is one of Kafka Connect's types, as its JSON converter spells it.
type schemaType string

const (
	typeInt8    schemaType = "int8"
	typeInt16   schemaType = "int16"
	typeInt32   schemaType = "int32"
	typeInt64   schemaType = "int64"
	typeFloat   schemaType = "float"
	typeDouble  schemaType = "double"
	typeBoolean schemaType = "boolean"
	typeString  schemaType = "string"
	typeBytes   schemaType = "bytes"
	typeArray   schemaType = "array"
	typeMap     schemaType = "map" // with strings as its keys
	typeStruct  schemaType = "struct"
)

// The logical types of Kafka Connect itself.
const (
	connectDecimal   = "org.apache.kafka.connect.data.Decimal"
	connectDate      = "org.apache.kafka.connect.data.Date"
	connectTime      = "org.apache.kafka.connect.data.Time"
	connectTimestamp = "org.apache.kafka.connect.data.Timestamp"
)

// schema is a schema of Kafka Connect.
type schema struct {
	of       schemaType
	optional bool
	name     string
	version  int
	doc      string
	params   []param
	// preset is the default, as JSON. Only the types without parts have one.
	preset []byte
	items  *schema // of an array or a map
	fields []field // of a struct
}

type param struct{ name, value string }

type field struct {
	name string
	schema
}

func named(of schemaType, name string, params ...param) schema {
	return schema{of: of, name: name, version: 1, params: params}
}

func required(name string, of schemaType) field { return field{name, schema{of: of}} }

func optional(name string, of schemaType) field { return field{name, schema{of: of, optional: true}} }

func (s schema) orNull() schema {
	s.optional = true
	return s
}

func (s *schema) isInteger() bool { return strings.HasPrefix(string(s.of), "int") }

func (s *schema) param(name string) string {
	for _, p := range s.params {
		if p.name == name {
			return p.value
		}
	}
	return ""
}

// writeConnect spells the schema as JsonConverter does, to the byte, since that of a key decides its partition.
func (s *schema) writeConnect(o *output, fieldName string) {
	o.syntax(`{"type":"` + string(s.of) + `"`)
	switch s.of {
	case typeArray:
		o.syntax(`,"items":`)
		s.items.writeConnect(o, "")
	case typeMap:
		o.syntax(`,"keys":{"type":"string","optional":false},"values":`)
		s.items.writeConnect(o, "")
	case typeStruct:
		o.syntax(`,"fields":[`)
		for i := range s.fields {
			o.item(i)
			s.fields[i].writeConnect(o, s.fields[i].name)
		}
		o.syntax("]")
	}
	o.syntax(`,"optional":` + strconv.FormatBool(s.optional))
	s.writeProperties(o, "")
	if s.preset != nil {
		o.syntax(`,"default":` + string(s.preset))
	}
	o.property("field", fieldName)
	o.syntax("}")
}

func (s *schema) writeProperties(o *output, prefix string) {
	o.property(prefix+"name", s.name)
	if s.version != 0 {
		o.syntax(`,"` + prefix + `version":` + strconv.Itoa(s.version))
	}
	o.property(prefix+"doc", s.doc)
	if len(s.params) == 0 {
		return
	}
	o.syntax(`,"` + prefix + `parameters":{`)
	for i, p := range s.params {
		o.item(i)
		o.string(p.name)
		o.syntax(":")
		o.string(p.value)
	}
	o.syntax("}")
}

// property adds a member to a JSON object that has one already, unless its value is empty.
func (o *output) property(name, value string) {
	if value != "" {
		o.syntax(`,"` + name + `":`)
		o.string(value)
	}
}
