package debezium

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
)

// postgresKinds is for the elements of arrays, of which a table's description has only the type's name.
var postgresKinds = map[string]change.Type{
	"boolean": {Kind: change.Bool}, "smallint": {Kind: change.Int, Size: 16}, "integer": {Kind: change.Int, Size: 32},
	"bigint": {Kind: change.Int, Size: 64}, "real": {Kind: change.Float, Size: 32}, "double precision": {Kind: change.Float, Size: 64},
	"numeric": {Kind: change.Decimal}, "json": {Kind: change.JSON}, "jsonb": {Kind: change.JSON}, "uuid": {Kind: change.UUID},
	"date": {Kind: change.Date}, "time without time zone": {Kind: change.Time, Scale: microDigits},
	"timestamp without time zone": {Kind: change.Timestamp, Scale: microDigits}, "timestamp with time zone": {Kind: change.Instant, Scale: microDigits},
}

var (
	qualifiedName = regexp.MustCompile(`^("(?:[^"]|"")+"|[^".(]+)\.("(?:[^"]|"")+"|[^".(]+)`)
	typeModifier  = regexp.MustCompile(`\([^)]*\)`)
)

func unquote(name string) string {
	if name[0] != '"' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
}

// postgresType reads a type as format_type spells it without a search path.
func postgresType(native string, definitions []change.Definition) sqlType {
	if element, isArray := strings.CutSuffix(native, "[]"); isArray {
		t := postgresType(element, definitions)
		if t.array || t.name == "box" { // boxes are parted by semicolons
			return sqlType{Type: change.Type{Kind: change.Other}}
		}
		t.array = true
		return t
	}
	if parts := qualifiedName.FindStringSubmatch(native); parts != nil {
		return userType(change.Name{Schema: unquote(parts[1]), Name: unquote(parts[2])}, definitions)
	}
	t := sqlType{name: typeModifier.ReplaceAllString(native, "")}
	if strings.HasPrefix(t.name, "interval") { // it may name its fields
		t.name = "interval"
	}
	var known bool
	if t.Type, known = postgresKinds[t.name]; !known {
		t.Kind = change.Other
	}
	var first, second int
	if given, _ := fmt.Sscanf(typeModifier.FindString(native), "(%d,%d", &first, &second); t.Kind == change.Decimal {
		t.Size, t.Scale = first, second
	} else if given > 0 {
		t.Scale = first
	}
	return t
}

func userType(name change.Name, definitions []change.Definition) sqlType {
	at := slices.IndexFunc(definitions, func(d change.Definition) bool { return d.Name == name && (d.Class == "type" || d.Class == "composite") })
	switch {
	case at < 0: // it comes with an extension
		return sqlType{Type: change.Type{Kind: change.Other}, name: name.Name}
	case definitions[at].Base != "":
		return postgresType(definitions[at].Base, definitions)
	case definitions[at].Labels != nil:
		return sqlType{Type: change.Type{Kind: change.Text}, labels: definitions[at].Labels}
	default:
		return sqlType{Type: change.Type{Kind: change.Other}}
	}
}

// postgresCodec is for the types that have no kind of their own. Most are carried as their text.
func (p *Options) postgresCodec(name string) codec {
	switch name {
	case "oid":
		return codec{schema{of: typeInt64}, putInt, "0"}
	case "money":
		return p.moneyCodec()
	case "bytea": // in an array
		return hexCodec(p.bytesCodec(sqlType{}))
	case "time with time zone":
		return zonedTimeCodec
	case "interval":
		return p.intervalCodec()
	case "point":
		return codec{pointSchema, putPostgresPoint, "(0,0)"}
	case "hstore":
		return codec{schema: named(typeString, "io.debezium.data.Json"), put: putHstore}
	case "xml":
		return textCodec("io.debezium.data.Xml", "")
	case "ltree":
		return textCodec("io.debezium.data.Ltree", "")
	case "tsvector":
		return textCodec("io.debezium.data.Tsvector", "")
	default:
		return stringCodec
	}
}

// moneyCodec reads amounts in the C locale, such as -$1,234.56.
func (p *Options) moneyCodec() codec {
	const digits, cents = 19, 2
	c := p.decimalCodec(digits, cents)
	c.params = c.params[:min(len(c.params), 1)] // Debezium states no precision
	put := c.put
	c.put = func(o *output, value []byte) error {
		return put(o, slices.DeleteFunc(bytes.Clone(value), func(b byte) bool { return b == '$' || b == ',' }))
	}
	return c
}

func hexCodec(c codec) codec {
	put := c.put
	c.put = func(o *output, value []byte) error {
		decoded, err := hex.AppendDecode(nil, bytes.TrimPrefix(value, []byte(`\x`)))
		if err != nil {
			return errMalformed
		}
		return put(o, decoded)
	}
	return c
}

// element reads what is first in an array or an hstore: a string in quotes, or a word. It returns nil for NULL.
func element(text []byte) (value, rest []byte) {
	if len(text) == 0 || text[0] != '"' {
		end := bytes.IndexByte(text, ',')
		if end < 0 {
			end = len(text)
		}
		if string(text[:end]) == "NULL" {
			return nil, text[end:]
		}
		return text[:end], text[end:]
	}
	value = []byte{}
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return value, text[i+1:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		value = append(value, text[i])
	}
	return value, nil
}

var errDimensions = errors.New("Debezium's format has no arrays of more than one dimension") //nolint:staticcheck // it starts with a name

func arrayCodec(of codec) codec {
	items := of.orNull()
	return codec{schema{of: typeArray, items: &items}, func(o *output, value []byte) error {
		_, rest, found := bytes.Cut(value, []byte("{")) // after the bounds, if there are any
		if rest = bytes.TrimSuffix(rest, []byte("}")); !found {
			return errMalformed
		}
		if bytes.HasPrefix(rest, []byte("{")) {
			return errDimensions
		}
		o.syntax("[")
		for i := 0; len(rest) > 0; i++ {
			var item []byte
			item, rest = element(rest)
			rest = bytes.TrimPrefix(rest, []byte(","))
			o.item(i)
			if item == nil {
				o.null()
				continue
			}
			o.present()
			if err := of.put(o, item); err != nil {
				return err
			}
		}
		o.endArray()
		return nil
	}, "{}"}
}

// putHstore writes "a"=>"1", "b"=>NULL as a JSON object in a string.
func putHstore(o *output, value []byte) error {
	if !utf8.Valid(value) {
		return errNotUTF8
	}
	object := output{data: append(o.scratch[:0], '{')}
	for i := 0; len(value) > 0; i++ {
		name, rest := element(value)
		member, rest := element(bytes.TrimPrefix(rest, []byte("=>")))
		value = bytes.TrimPrefix(rest, []byte(", "))
		object.item(i)
		object.text(name)
		object.syntax(":")
		if member == nil {
			object.null()
		} else {
			object.text(member)
		}
	}
	object.syntax("}")
	o.scratch = object.data
	o.text(o.scratch)
	return nil
}
