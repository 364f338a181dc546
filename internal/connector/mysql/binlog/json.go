package binlog

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// AppendJSON appends MySQL's binary JSON as the text that SELECT gives for it, byte for byte, so
// that a copied row and a logged one compare equal.
func AppendJSON(dst, value []byte) (_ []byte, err error) {
	const greatestGrowth = 8 // a control character takes six bytes of text, and nothing takes many more
	defer Recover(&err)
	if len(value) == 0 {
		return append(dst, "null"...), nil
	}
	return appendJSONValue(dst, value[0], value[1:], jsonLimits{end: len(dst) + greatestGrowth*len(value)})
}

// jsonLimits keep a damaged document, whose offsets lead in a circle or many times to one value, from filling the stack
// or the memory.
type jsonLimits struct {
	depth int // how many containers are open
	end   int // the text may not grow beyond this
}

func appendJSONValue(dst []byte, kind byte, data []byte, limits jsonLimits) ([]byte, error) {
	const deepest = 200 // twice the server's limit
	if limits.depth > deepest || len(dst) > limits.end {
		return dst, fmt.Errorf("%w: the parts of its JSON overlap", ErrMalformed)
	}
	switch kind {
	case replication.JSONB_SMALL_OBJECT, replication.JSONB_SMALL_ARRAY:
		return appendContainer(dst, data, 2, kind == replication.JSONB_SMALL_OBJECT, limits)
	case replication.JSONB_LARGE_OBJECT, replication.JSONB_LARGE_ARRAY:
		return appendContainer(dst, data, 4, kind == replication.JSONB_LARGE_OBJECT, limits)
	case replication.JSONB_LITERAL:
		return append(dst, [...]string{"null", "true", "false"}[data[0]]...), nil
	case replication.JSONB_INT16, replication.JSONB_UINT16:
		return AppendInt(dst, data[:2], kind == replication.JSONB_UINT16), nil
	case replication.JSONB_INT32, replication.JSONB_UINT32:
		return AppendInt(dst, data[:4], kind == replication.JSONB_UINT32), nil
	case replication.JSONB_INT64, replication.JSONB_UINT64:
		return AppendInt(dst, data[:8], kind == replication.JSONB_UINT64), nil
	case replication.JSONB_DOUBLE:
		f := Float(data[:8])
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return dst, fmt.Errorf("%w: its JSON has the number %v", ErrMalformed, f)
		}
		return appendJSONDouble(dst, f), nil
	case replication.JSONB_STRING:
		return appendJSONString(dst, sized(data)), nil
	case replication.JSONB_OPAQUE:
		return appendOpaque(dst, data[0], sized(data[1:])), nil
	default:
		return dst, fmt.Errorf("its JSON has a value of the unknown type %d", kind)
	}
}

func sized(data []byte) []byte {
	size, start := binary.Uvarint(data)
	return data[start:][:size]
}

// appendContainer reads a count, a size, the entries of any keys, and those of the values. Offsets
// are word bytes wide, and a value that fits in a word takes the place of its offset.
func appendContainer(dst, data []byte, word int, object bool, limits jsonLimits) (_ []byte, err error) {
	limits.depth++
	count, keys := int(littleEndian(data[:word])), data[2*word:]
	values, brackets := keys, "[]"
	if object {
		values, brackets = keys[count*(word+2):], "{}"
	}
	dst = append(dst, brackets[0])
	for i := range count {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if object {
			entry := keys[i*(word+2):]
			key := data[littleEndian(entry[:word]):][:littleEndian(entry[word:word+2])]
			dst = append(appendJSONString(dst, key), ": "...)
		}
		kind, value := values[i*(1+word)], values[i*(1+word)+1:][:word]
		inline := replication.JSONB_LITERAL <= kind && kind <= replication.JSONB_UINT16 ||
			word == 4 && (kind == replication.JSONB_INT32 || kind == replication.JSONB_UINT32)
		if !inline {
			value = data[littleEndian(value):]
		}
		if dst, err = appendJSONValue(dst, kind, value, limits); err != nil {
			return dst, err
		}
	}
	return append(dst, brackets[1]), nil
}

func appendJSONDouble(dst []byte, f float64) []byte {
	const plainDigits = 15 // beyond this many places from the point, MySQL writes an exponent
	start := len(dst)
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	e := start + bytes.IndexByte(dst[start:], 'e')
	exponent, _ := strconv.Atoi(string(dst[e+1:])) // strconv has just written it
	_, decimals, _ := bytes.Cut(dst[start:e], []byte{'.'})
	if exponent < -plainDigits || exponent >= plainDigits && len(decimals) <= exponent {
		return strconv.AppendInt(dst[:e+1], int64(exponent), 10)
	}
	if dst = strconv.AppendFloat(dst[:start], f, 'f', -1, 64); bytes.IndexByte(dst[start:], '.') < 0 {
		dst = append(dst, ".0"...)
	}
	return dst
}

func appendJSONString(dst, text []byte) []byte {
	const hex, shortEscapes = "0123456789abcdef", "btn_fr"
	dst = append(dst, '"')
	for _, b := range text {
		switch {
		case b == '"' || b == '\\':
			dst = append(dst, '\\', b)
		case b >= ' ':
			dst = append(dst, b)
		case '\b' <= b && b <= '\r' && b != '\v':
			dst = append(dst, '\\', shortEscapes[b-'\b'])
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		}
	}
	return append(dst, '"')
}

// appendOpaque appends a value of a SQL type that JSON lacks.
func appendOpaque(dst []byte, sqlType byte, data []byte) []byte {
	switch sqlType {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return AppendDecimal(dst, data[2:], int(data[0]), int(data[1]))
	case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_TIME, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		return append(appendPackedMoment(append(dst, '"'), sqlType, int64(littleEndian(data))), '"')
	case mysql.MYSQL_TYPE_VAR_STRING:
		return appendJSONString(dst, data)
	default:
		const bytesPerLine = 57
		dst = fmt.Appendf(dst, `"base64:type%d:`, sqlType)
		for ; len(data) > bytesPerLine; data = data[bytesPerLine:] {
			dst = append(base64.StdEncoding.AppendEncode(dst, data[:bytesPerLine]), `\n`...)
		}
		return append(base64.StdEncoding.AppendEncode(dst, data), '"')
	}
}

func appendPackedMoment(dst []byte, sqlType byte, packed int64) []byte {
	if packed < 0 {
		dst, packed = append(dst, '-'), -packed
	}
	clock, microseconds := uint64(packed>>24), uint64(packed&(1<<24-1))
	if sqlType != mysql.MYSQL_TYPE_TIME {
		if dst = appendPackedDay(dst, clock>>17); sqlType == mysql.MYSQL_TYPE_DATE {
			return dst
		}
		dst, clock = append(dst, ' '), clock&(1<<17-1)
	}
	return appendFraction(appendPackedClock(dst, clock), microseconds, 6)
}
