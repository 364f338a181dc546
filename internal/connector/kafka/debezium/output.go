package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// output appends values as JSON or as Avro.
type output struct {
	data []byte
	avro bool
	// scratch is where a value is put together before it is written.
	scratch []byte
}

// syntax writes what only JSON has: brackets, commas and the names of fields.
func (o *output) syntax(text string) {
	if !o.avro {
		o.data = append(o.data, text...)
	}
}

// raw writes what is in the output's format already.
func (o *output) raw(encoded []byte) { o.data = append(o.data, encoded...) }

// null writes the absence of an optional value without a default.
func (o *output) null() {
	if o.avro {
		o.data = append(o.data, 0)
	} else {
		o.data = append(o.data, "null"...)
	}
}

// present comes before an optional value without a default. In Avro that is the second branch of a union.
func (o *output) present() {
	if o.avro {
		o.data = append(o.data, 2)
	}
}

// item comes before each item of an array. In Avro each is a block of its own, so that none has to be counted.
func (o *output) item(index int) {
	if o.avro {
		o.data = append(o.data, 2)
	} else if index > 0 {
		o.data = append(o.data, ',')
	}
}

func (o *output) endArray() {
	if o.avro {
		o.data = append(o.data, 0)
	} else {
		o.data = append(o.data, ']')
	}
}

func (o *output) bool(value bool) {
	switch {
	case !o.avro:
		o.data = strconv.AppendBool(o.data, value)
	case value:
		o.data = append(o.data, 1)
	default:
		o.data = append(o.data, 0)
	}
}

func (o *output) int(value int64) {
	if o.avro {
		o.data = binary.AppendVarint(o.data, value)
	} else {
		o.data = strconv.AppendInt(o.data, value, 10)
	}
}

func (o *output) float(value float64, bits int) {
	switch {
	case o.avro && bits == 32:
		o.data = binary.LittleEndian.AppendUint32(o.data, math.Float32bits(float32(value)))
	case o.avro:
		o.data = binary.LittleEndian.AppendUint64(o.data, math.Float64bits(value))
	case math.IsNaN(value):
		o.syntax(`"NaN"`)
	case math.IsInf(value, 1):
		o.syntax(`"Infinity"`)
	case math.IsInf(value, -1):
		o.syntax(`"-Infinity"`)
	default:
		o.data = appendJavaFloat(o.data, value, bits)
	}
}

// appendJavaFloat spells a finite number as Java does: 0.5, 100.0 or 1.0E-7.
func appendJavaFloat(dst []byte, value float64, bits int) []byte {
	var room [32]byte
	format := byte('E')
	if size := math.Abs(value); size == 0 || size >= 1e-3 && size < 1e7 {
		format = 'f'
	}
	digits, exponent, scientific := bytes.Cut(strconv.AppendFloat(room[:0], value, format, -1, bits), []byte("E"))
	dst = append(dst, digits...)
	if bytes.IndexByte(digits, '.') < 0 {
		dst = append(dst, ".0"...)
	}
	if !scientific {
		return dst
	}
	power, _ := strconv.Atoi(string(exponent))
	return strconv.AppendInt(append(dst, 'E'), int64(power), 10)
}

func (o *output) bytes(value []byte) {
	if o.avro {
		o.data = append(binary.AppendVarint(o.data, int64(len(value))), value...)
	} else {
		o.data = append(base64.StdEncoding.AppendEncode(append(o.data, '"'), value), '"')
	}
}

// string writes one of Baton's own texts, or a name.
func (o *output) string(value string) { o.text([]byte(value)) }

// plain marks the bytes that JSON has as they are, whatever their neighbours.
var plain = func() (table [256]bool) {
	for b := ' '; b < utf8.RuneSelf; b++ {
		table[b] = b != '"' && b != '\\'
	}
	return table
}()

var shortEscapes = [utf8.RuneSelf]byte{'"': '"', '\\': '\\', '\b': 'b', '\t': 't', '\n': 'n', '\f': 'f', '\r': 'r'}

// text writes UTF-8, with the escapes that Kafka Connect uses.
func (o *output) text(value []byte) {
	if o.avro {
		o.bytes(value)
		return
	}
	const firstOfFourBytes = 0xf0
	data, done := o.data, 0
	data = append(data, '"')
	for i := 0; i < len(value); i++ {
		b := value[i]
		if plain[b] || b >= utf8.RuneSelf && b < firstOfFourBytes {
			continue
		}
		data = append(data, value[done:i]...)
		switch {
		case b >= firstOfFourBytes:
			r, size := utf8.DecodeRune(value[i:])
			high, low := utf16.EncodeRune(r)
			data, i = appendEscape(appendEscape(data, high), low), i+size-1
		case shortEscapes[b] != 0:
			data = append(data, '\\', shortEscapes[b])
		default:
			data = appendEscape(data, rune(b))
		}
		done = i + 1
	}
	o.data = append(append(data, value[done:]...), '"')
}

func appendEscape(dst []byte, unit rune) []byte {
	const digits = "0123456789ABCDEF"
	return append(dst, '\\', 'u', digits[unit>>12&15], digits[unit>>8&15], digits[unit>>4&15], digits[unit&15])
}
