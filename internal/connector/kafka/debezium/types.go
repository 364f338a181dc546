package debezium

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/unfit"
)

// codec is how the values of one type are written.
type codec struct {
	schema
	// put writes a value that is in the form of its change.Kind.
	put func(o *output, value []byte) error
	// zero is what Debezium takes for a value that is required but not known, in the same form.
	zero string
}

// unfitError is for a value that its field cannot hold, and that the job may have written as null.
type unfitError struct {
	class unfit.Class
	// setting is a parameter of the URL under which the value would fit, if there is one.
	setting string
	what    string
}

func (e *unfitError) Error() string { return e.what }

var (
	errNotUTF8   = errors.New("it is not UTF-8")
	errMalformed = errors.New("it does not have the form of its type")
)

// sqlType is a column's type, seen through its domains.
type sqlType struct {
	change.Type
	name   string   // without its schema, length or precision
	labels []string // of an enum or a set
	array  bool     // the rest describes its elements
}

func typeOf(table *change.Table, column *change.Column) sqlType {
	if column.Declared != "" {
		return sqlType{Type: column.Type}
	}
	native := column.Native.Type
	if table.Engine == change.Postgres {
		t := postgresType(native, table.Needs)
		if column.Type.Kind != change.Other {
			t.Type, t.array = column.Type, false
		}
		return t
	}
	t := sqlType{Type: column.Type, name: native[:strings.IndexAny(native+" ", "( ")]}
	if t.name == "enum" || t.name == "set" {
		t.labels = statement.Labels(native)
	}
	return t
}

func (p *Options) codecFor(t sqlType) codec {
	if t.array {
		t.array = false
		return arrayCodec(p.codecFor(t))
	}
	switch t.Kind {
	case change.Bool:
		return boolCodec
	case change.Int:
		return p.intCodec(t)
	case change.Float:
		return floatCodec(t.Size)
	case change.Decimal:
		return p.decimalCodec(t.Size, t.Scale)
	case change.Bits:
		return p.bitsCodec(t.Size)
	case change.Bytes:
		return p.bytesCodec(t)
	case change.Date:
		return p.dateCodec()
	case change.Time, change.Duration:
		return p.timeCodec(t.Type)
	case change.Timestamp:
		return p.timestampCodec(t.Scale)
	case change.Instant:
		return instantCodec(t.Scale)
	case change.JSON:
		return textCodec("io.debezium.data.Json", "{}")
	case change.UUID:
		return textCodec("io.debezium.data.Uuid", "00000000-0000-0000-0000-000000000000")
	case change.Text:
		return p.labelledCodec(t)
	default:
		return p.postgresCodec(t.name)
	}
}

var boolCodec = codec{schema{of: typeBoolean}, func(o *output, value []byte) error {
	o.bool(len(value) > 0 && (value[0] == 't' || value[0] == '1'))
	return nil
}, "f"}

func putText(o *output, value []byte) error {
	if !utf8.Valid(value) {
		return errNotUTF8
	}
	o.text(value)
	return nil
}

var stringCodec = codec{schema: schema{of: typeString}, put: putText}

func textCodec(name, zero string) codec { return codec{named(typeString, name), putText, zero} }

// labelledCodec is for text, which may be an enum or a set.
func (p *Options) labelledCodec(t sqlType) codec {
	if t.labels == nil {
		return stringCodec
	}
	c := textCodec("io.debezium.data.Enum", "")
	allowed := make([]string, len(t.labels))
	for i, label := range t.labels {
		if allowed[i] = label; p.Engine == change.MySQL {
			allowed[i] = strings.ReplaceAll(label, ",", `\,`)
		}
	}
	if p.Engine == change.MySQL && t.name == "set" {
		c.name = "io.debezium.data.EnumSet"
	}
	c.params = []param{{"allowed", strings.Join(allowed, ",")}}
	return c
}

func (p *Options) bytesCodec(t sqlType) codec {
	if p.Engine == change.MySQL && spatialTypes[t.name] {
		return mysqlGeometryCodec(t.name == "point")
	}
	var spell func(dst, value []byte) []byte
	switch p.Binary {
	case Base64:
		spell = base64.StdEncoding.AppendEncode
	case Base64URL:
		spell = base64.URLEncoding.AppendEncode
	case Hex:
		spell = hex.AppendEncode
	default:
		return codec{schema: schema{of: typeBytes}, put: func(o *output, value []byte) error {
			o.bytes(value)
			return nil
		}}
	}
	return codec{schema: schema{of: typeString}, put: func(o *output, value []byte) error {
		o.scratch = spell(o.scratch[:0], value)
		o.text(o.scratch)
		return nil
	}}
}

// bitsCodec writes a bit string as a little-endian number. That of PostgreSQL has no zero bytes at its end.
func (p *Options) bitsCodec(size int) codec {
	const unlimited = 1<<31 - 1
	switch size {
	case 1:
		return boolCodec
	case 0:
		size = unlimited
	}
	trims := p.Engine == change.Postgres
	return codec{named(typeBytes, "io.debezium.data.Bits", param{"length", strconv.Itoa(size)}), func(o *output, value []byte) error {
		o.scratch = append(o.scratch[:0], make([]byte, (len(value)+7)/8)...)
		packed := o.scratch
		for i, digit := range value {
			bit := len(value) - 1 - i
			packed[bit/8] |= digit & 1 << (bit % 8)
		}
		for trims && len(packed) > 0 && packed[len(packed)-1] == 0 {
			packed = packed[:len(packed)-1]
		}
		o.bytes(packed)
		o.scratch = packed
		return nil
	}, "0"}
}
