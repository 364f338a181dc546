package debezium

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

// avroMagic starts a message in the wire format of schema registries. A schema's id follows in four bytes.
const avroMagic = 0

var notInAvroName = regexp.MustCompile(`\W`)

// avroName adjusts a name as Debezium's adjustment mode `avro` does.
func avroName(name string) string {
	name = notInAvroName.ReplaceAllString(name, "_")
	if name == "" || name[0] >= '0' && name[0] <= '9' {
		return "_" + name
	}
	return name
}

var avroTypes = map[schemaType]string{typeInt8: "int", typeInt16: "int", typeInt32: "int", typeInt64: "long", typeStruct: "record"}

var avroLogicalTypes = map[string]string{connectDate: "date", connectTime: "time-millis", connectTimestamp: "timestamp-millis"}

// avroSchema spells the schema as the Avro converters of Kafka Connect do.
func (s *schema) avroSchema() string {
	var o output
	s.writeAvro(&o, map[string]bool{})
	return string(o.data)
}

// writeAvro defines each record once, and refers to it by name after that.
func (s *schema) writeAvro(o *output, defined map[string]bool) {
	switch {
	case !s.optional:
		s.writeAvroType(o, defined)
	case s.preset != nil: // a union's default is of its first branch
		o.syntax("[")
		s.writeAvroType(o, defined)
		o.syntax(`,"null"]`)
	default:
		o.syntax(`["null",`)
		s.writeAvroType(o, defined)
		o.syntax("]")
	}
}

func (s *schema) writeAvroType(o *output, defined map[string]bool) {
	avroType := cmp.Or(avroTypes[s.of], string(s.of))
	narrow := s.of == typeInt8 || s.of == typeInt16
	if s.name == "" && s.preset == nil && s.items == nil && !narrow {
		o.string(avroType)
		return
	}
	adjusted := *s
	if s.of == typeStruct {
		parts := strings.Split(s.name, ".")
		for i, part := range parts {
			parts[i] = avroName(part)
		}
		if adjusted.name = strings.Join(parts, "."); defined[adjusted.name] {
			o.string(adjusted.name)
			return
		}
		defined[adjusted.name] = true
	}
	o.syntax(`{"type":"` + avroType + `"`)
	adjusted.writeAvroParts(o, defined)
	adjusted.writeProperties(o, "connect.")
	if narrow {
		o.property("connect.type", string(s.of))
	}
	if s.preset != nil {
		o.syntax(`,"connect.default":`)
		s.writeAvroDefault(o)
	}
	o.property("logicalType", avroLogicalTypes[s.name])
	s.writeAvroDecimal(o)
	o.syntax("}")
}

func (s *schema) writeAvroParts(o *output, defined map[string]bool) {
	switch s.of {
	case typeArray:
		o.syntax(`,"items":`)
		s.items.writeAvro(o, defined)
	case typeMap:
		o.syntax(`,"values":`)
		s.items.writeAvro(o, defined)
	case typeStruct:
		dot := strings.LastIndexByte(s.name, '.')
		o.property("name", s.name[dot+1:])
		o.property("namespace", s.name[:dot])
		o.syntax(`,"fields":[`)
		for i, f := range s.fields {
			o.item(i)
			o.syntax(`{"name":"` + f.name + `","type":`)
			f.writeAvro(o, defined)
			if f.preset != nil || f.optional {
				o.syntax(`,"default":`)
				f.writeAvroDefault(o)
			}
			o.syntax("}")
		}
		o.syntax("]")
	}
}

func (s *schema) writeAvroDecimal(o *output) {
	const assumedDigits = "64"
	if s.name != connectDecimal {
		return
	}
	digits, _ := strconv.Atoi(cmp.Or(s.param("connect.decimal.precision"), assumedDigits))
	scale, _ := strconv.Atoi(s.param("scale"))
	if scale >= 0 && scale <= digits { // Avro has no other decimals
		o.syntax(`,"logicalType":"decimal","scale":` + strconv.Itoa(scale) + `,"precision":` + strconv.Itoa(digits))
	}
}

// writeAvroDefault differs from JSON for bytes, each of which is the character of that number.
func (s *schema) writeAvroDefault(o *output) {
	var decoded []byte
	switch {
	case s.preset == nil:
		o.null()
	case s.of == typeBytes && json.Unmarshal(s.preset, &decoded) == nil:
		characters := make([]rune, len(decoded))
		for i, b := range decoded {
			characters[i] = rune(b)
		}
		o.string(string(characters))
	default:
		o.raw(s.preset)
	}
}
