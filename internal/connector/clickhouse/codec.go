package clickhouse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
)

const secondsPerDay = 24 * 60 * 60

var powersOfTen = [maxTimeScale + 1]int64{1, 10, 100, 1_000, 10_000, 100_000, 1_000_000}

var (
	errNull  = errors.New("it is NULL")
	errUnfit = errors.New("it does not fit")
)

// width is the size of a value in the RowBinary format, or zero for a String.
func (t columnType) width() int {
	switch {
	case t.Kind == change.Text:
		return 0
	case t.Kind == change.Bool:
		return 1
	case t.Kind == change.Int, t.Kind == change.Float:
		return t.Size / 8
	case t.Kind == change.Date, t.Kind == change.Decimal && t.Size <= 9:
		return 4
	case t.Kind == change.UUID, t.Kind == change.Decimal && t.Size > 18 && t.Size <= 38:
		return 16
	case t.Kind == change.Decimal && t.Size > 38:
		return 32
	default:
		return 8
	}
}

// putBlank adds NULL or the type's zero.
func (t *columnType) putBlank(b *proto.Buffer) {
	if t.nullable {
		b.PutBool(true)
	} else {
		b.PutRaw(make([]byte, max(t.width(), 1)))
	}
}

// put adds a value in the RowBinary format. After an error the buffer holds a part of it.
func (t *columnType) put(b *proto.Buffer, value change.Value) error {
	if value.State == change.Unchanged {
		return errors.New("the source did not send it")
	}
	if t.nullable {
		b.PutBool(value.State == change.Null)
	} else if value.State == change.Null {
		return errNull
	}
	if value.State == change.Null {
		return nil
	}
	switch data := value.Data; t.Kind {
	case change.Text:
		b.PutLen(len(data))
		b.PutRaw(data)
	case change.Bool:
		b.PutBool(string(data) == "t" || string(data) == "1")
	case change.Int:
		return t.putInt(b, data)
	case change.Decimal:
		return t.putDecimal(b, data)
	case change.Float:
		number, err := strconv.ParseFloat(string(data), t.Size)
		if t.Size == 32 {
			b.PutFloat32(float32(number))
		} else {
			b.PutFloat64(number)
		}
		return err
	case change.UUID:
		id, err := uuid.ParseBytes(data)
		b.PutUInt64(binary.BigEndian.Uint64(id[:8]))
		b.PutUInt64(binary.BigEndian.Uint64(id[8:]))
		return err
	default:
		return t.putTime(b, data)
	}
	return nil
}

func (t *columnType) putInt(b *proto.Buffer, data []byte) error {
	digits, negative := bytes.CutPrefix(data, []byte("-"))
	number, ok := parseDigits(digits)
	largest := uint64(math.MaxUint64) >> (64 - t.Size)
	if !t.Unsigned {
		largest >>= 1
	}
	if negative {
		ok = ok && !t.Unsigned && number <= largest+1
		number = -number
	} else {
		ok = ok && number <= largest
	}
	if !ok {
		return errUnfit
	}
	b.PutUInt64(number)
	b.Buf = b.Buf[:len(b.Buf)-8+t.Size/8]
	return nil
}

// parseDigits reads a number without a sign. It is several times as fast as strconv, which wants a string.
func parseDigits(digits []byte) (number uint64, ok bool) {
	const alwaysFit = 19
	if len(digits) > alwaysFit {
		number, err := strconv.ParseUint(string(digits), 10, 64)
		return number, err == nil
	}
	for _, digit := range digits {
		if digit -= '0'; digit > 9 {
			return 0, false
		}
		number = number*10 + uint64(digit)
	}
	return number, len(digits) > 0
}

// putDecimal adds the number times ten to its scale, as an integer in two's complement.
func (t *columnType) putDecimal(b *proto.Buffer, data []byte) error {
	digits, negative := bytes.CutPrefix(data, []byte("-"))
	whole, fraction, _ := bytes.Cut(digits, []byte("."))
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	if len(whole) > t.Size-t.Scale || len(fraction) > t.Scale {
		return errUnfit
	}
	var all [4]uint64
	width := t.width()
	words := all[:(width+7)/8]
	for i := range len(whole) + t.Scale {
		digit := byte('0')
		if i < len(whole) {
			digit = whole[i]
		} else if i < len(whole)+len(fraction) {
			digit = fraction[i-len(whole)]
		}
		carry := uint64(digit - '0')
		if carry > 9 {
			return errUnfit
		}
		for w := range words {
			high, low := bits.Mul64(words[w], 10)
			words[w], carry = bits.Add64(low, carry, 0)
			carry += high
		}
	}
	var borrow uint64
	for _, word := range words {
		if negative {
			word, borrow = bits.Sub64(0, word, borrow)
		}
		b.PutUInt64(word)
	}
	b.Buf = b.Buf[:len(b.Buf)-8*len(words)+width]
	return nil
}

// putTime adds a date as days since 1970, and a timestamp as fractions of a second since then.
func (t *columnType) putTime(b *proto.Buffer, data []byte) error {
	data, fraction, _ := bytes.Cut(bytes.TrimSuffix(data, []byte("+00")), []byte("."))
	fraction = bytes.TrimRight(fraction, "0")
	if t.Kind == change.Date && len(data) != len(time.DateOnly) || t.Kind != change.Date && len(data) != len(time.DateTime) || len(fraction) > t.Scale {
		return errUnfit
	}
	valid := true
	part := func(from, to int) int {
		number, ok := parseDigits(data[from:to])
		valid = valid && ok
		return int(number)
	}
	month := time.Month(part(5, 7))
	day := time.Date(part(0, 4), month, part(8, 10), 0, 0, 0, 0, time.UTC)
	if t.Kind == change.Date {
		b.PutInt32(int32(day.Unix() / secondsPerDay))
	} else {
		seconds := day.Unix() + int64(part(11, 13)*3600+part(14, 16)*60+part(17, 19))
		ticks, ok := parseDigits(fraction)
		valid = valid && (ok || len(fraction) == 0)
		b.PutInt64(seconds*powersOfTen[t.Scale] + int64(ticks)*powersOfTen[t.Scale-len(fraction)])
	}
	if !valid || day.Month() != month {
		return errUnfit
	}
	return nil
}

// asText is the SQL that spells the column's values as a kind's. The server does that, so that a
// comparison with the source sees what a query would.
func (c *column) asText(kind change.Kind) string {
	text := "toString(" + c.quoted() + ")"
	switch {
	case c.Kind == change.Bool:
		text = "substring(" + text + ", 1, 1)"
	case kind == change.Instant && c.Kind != change.Text:
		text = "concat(toString(" + c.quoted() + ", 'UTC'), '+00')"
	}
	return "CAST(" + text + ", 'Nullable(String)')"
}

// constant spells a value in SQL, or fails if the type cannot hold it.
func (t *columnType) constant(value change.Value) (string, error) {
	if err := t.put(new(proto.Buffer), value); err != nil || value.State == change.Null {
		return "NULL", err
	}
	text := string(value.Data)
	switch t.Kind {
	case change.Text:
		return literal(text), nil
	case change.Bool:
		return strconv.FormatBool(text == "t"), nil
	case change.Float: // the server reads a number in a statement exactly, but not one in a string
		number, err := strconv.ParseFloat(text, t.Size)
		return strconv.FormatFloat(number, 'e', -1, 64), err
	default:
		return fmt.Sprintf("CAST(%s, %s)", literal(string(bytes.TrimSuffix(value.Data, []byte("+00")))), literal(t.String())), nil
	}
}
