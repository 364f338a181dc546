package change

import (
	"bytes"
	"strings"
)

// Engine is a family of database servers. Native definitions mean something only within one.
type Engine string

// The engines that Baton knows.
const (
	Postgres   Engine = "postgres"
	MySQL      Engine = "mysql"
	Doris      Engine = "doris"
	ClickHouse Engine = "clickhouse"
)

// SameName reports whether the engine takes two names for one. Only PostgreSQL always tells cases apart.
func (e Engine) SameName(a, b string) bool { return a == b || e != Postgres && strings.EqualFold(a, b) }

// Kind is a logical type. It fixes the bytes of a value, whichever engine it came from.
type Kind string

// Each kind, with the form of its values.
const (
	Bool    Kind = "bool"    // t or f
	Int     Kind = "int"     // decimal digits with an optional minus sign
	Decimal Kind = "decimal" // -12.50, or NaN, Infinity, -Infinity
	Float   Kind = "float"   // text that parses back exactly, or NaN, Infinity, -Infinity
	Text    Kind = "text"    // UTF-8, which may hold NUL
	Bytes   Kind = "bytes"   // the bytes themselves
	Bits    Kind = "bits"    // a 0 or 1 for each bit
	JSON    Kind = "json"    // a JSON text in UTF-8
	UUID    Kind = "uuid"    // 36 characters, lower case
	// Date is 2024-02-29. It may have a longer year, end in " BC", have zero parts
	// (0000-00-00), or be infinity or -infinity. So may the two kinds of timestamp.
	Date      Kind = "date"
	Timestamp Kind = "timestamp" // 2024-02-29 13:05:09.25, the fraction optional
	Instant   Kind = "instant"   // 2024-02-29 13:05:09.25+00, always in UTC
	Time      Kind = "time"      // 13:05:09.25, from 00:00:00 to 24:00:00
	Duration  Kind = "duration"  // -838:59:59.25
	// Other is the source's own UTF-8 text for a type with no counterpart in other engines.
	Other Kind = "other"
)

// Type is the logical type of a column.
type Type struct {
	Kind Kind `json:"kind"`
	// Size is the width in bits of an Int or Float, the digits of a Decimal, and the greatest
	// length of Text (in characters), Bytes or Bits. Zero means no declared limit.
	Size int `json:"size,omitempty"`
	// Scale is the digits after the point of a Decimal with a Size, or of a time's seconds.
	Scale    int  `json:"scale,omitempty"`
	Unsigned bool `json:"unsigned,omitempty"`
}

// Holds reports whether a column of type t either keeps a value of the other type exactly or
// refuses it. It is false where a server would round or reinterpret the value without an error.
func (t Type) Holds(other Type) bool {
	switch t.Kind {
	case Text:
		return other.Kind != Bytes
	case Decimal:
		return other.Kind == Int && t.Scale >= 0 ||
			other.Kind == Decimal && (t.Size == 0 || other.Size != 0 && t.Scale >= other.Scale)
	case Float:
		return other.Kind == Float && t.Size == other.Size
	case Timestamp, Instant, Time, Duration:
		return other.Kind == t.Kind && t.Scale >= other.Scale
	case Other:
		return false
	default:
		return other.Kind == t.Kind
	}
}

// TrimFraction drops the zeros at the end of a number's or a time's fraction, on which engines disagree.
func TrimFraction(value []byte) []byte {
	if bytes.IndexByte(value, '.') >= 0 {
		value = bytes.TrimSuffix(bytes.TrimRight(value, "0"), []byte("."))
	}
	if string(value) == "-0" { // what a tiny number is rounded to
		return value[1:]
	}
	return value
}
