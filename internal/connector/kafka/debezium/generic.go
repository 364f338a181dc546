package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strconv"
)

// This file writes values that are given as JSON. They are rare: markers, schema changes, and rows that are read back.

// putJSON writes a value that is spelled as JSON, or writes nothing and reports that it does not fit the schema.
func (s *schema) putJSON(o *output, text []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	start := len(o.data)
	if decoder.Decode(&value) == nil && s.putDecoded(o, value) {
		return true
	}
	o.data = o.data[:start]
	return false
}

func (s *schema) putDecoded(o *output, value any) bool {
	if value == nil {
		o.null()
		return s.optional
	}
	if s.optional {
		o.present()
	}
	switch value := value.(type) {
	case bool:
		o.bool(value)
		return s.of == typeBoolean
	case json.Number:
		return s.putNumber(o, string(value))
	case string:
		return s.putString(o, value)
	case []any:
		o.syntax("[")
		for i, item := range value {
			if o.item(i); s.of != typeArray || !s.items.putDecoded(o, item) {
				return false
			}
		}
		o.endArray()
		return s.of == typeArray
	case map[string]any:
		o.syntax("{")
		fits := s.of == typeStruct && putMembers(o, s.fields, value)
		o.syntax("}")
		return fits
	default:
		return false
	}
}

func putMembers(o *output, fields []field, members map[string]any) bool {
	for i := range fields {
		if i > 0 {
			o.syntax(",")
		}
		o.syntax(`"` + fields[i].name + `":`)
		if !fields[i].putDecoded(o, members[fields[i].name]) {
			return false
		}
	}
	return true
}

var widths = map[schemaType]int{typeInt8: 8, typeInt16: 16, typeInt32: 32, typeInt64: 64, typeFloat: 32, typeDouble: 64}

func (s *schema) putNumber(o *output, text string) bool {
	if s.isInteger() {
		number, err := strconv.ParseInt(text, 10, widths[s.of])
		o.int(number)
		return err == nil
	}
	if widths[s.of] == 0 {
		return false
	}
	number, err := strconv.ParseFloat(text, widths[s.of])
	o.float(number, widths[s.of])
	return err == nil
}

func (s *schema) putString(o *output, text string) bool {
	switch s.of {
	case typeString:
		o.string(text)
		return true
	case typeBytes:
		decoded, err := base64.StdEncoding.DecodeString(text)
		o.bytes(decoded)
		return err == nil
	default: // NaN and the infinities are strings in JSON
		return !s.isInteger() && s.putNumber(o, text)
	}
}
