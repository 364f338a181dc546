package transform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
)

// Convert appends a value in the form of another type. It fails rather than round, cut or guess,
// with an error that completes the sentence "the value ...".
type Convert func(dst, value []byte) ([]byte, error)

// Converter returns nil if values of the one type cannot become values of the other.
func Converter(from, to change.Type) Convert {
	is := func(kinds ...change.Kind) bool { return slices.Contains(kinds, from.Kind) }
	switch to.Kind {
	case change.Bool, change.Int, change.Decimal:
		if is(change.Bool, change.Int, change.Decimal, change.Bits, change.Text) {
			return toNumber(from, to)
		}
	case change.Float:
		if is(change.Float, change.Int) {
			return toFloat(from, to)
		}
	case change.Text:
		return toText(to)
	case change.Bytes:
		if is(change.Bytes, change.Text, change.UUID) {
			return toBytes(from, to)
		}
	case change.UUID:
		if is(change.UUID, change.Text, change.Bytes) {
			return toUUID(from)
		}
	case change.JSON:
		if is(change.JSON, change.Text) {
			return toJSON
		}
	case change.Date, change.Timestamp, change.Instant:
		if is(change.Date, change.Timestamp, change.Instant) {
			return toDate(to)
		}
	case change.Time, change.Duration:
		if is(change.Time, change.Duration) {
			return toClock(to)
		}
	case change.Bits, change.Other:
	}
	return nil
}

// converterFor adds what the padding of the two columns calls for.
func converterFor(column *change.Column, shape Shape) Convert {
	convert := Converter(column.Type, shape.Type)
	if convert == nil {
		return nil
	}
	padded, pads := isPadded(column.Native.Type), isPadded(shape.Declared)
	fixed := strings.HasPrefix(shape.Declared, "binary(")
	return func(dst, value []byte) ([]byte, error) {
		if padded {
			value = bytes.TrimRight(value, " ")
		}
		converted, err := convert(dst, value)
		switch {
		case err != nil:
		case pads && bytes.HasSuffix(value, []byte(" ")):
			err = errors.New("ends in a space, which the type takes for padding")
		case fixed && len(converted)-len(dst) != shape.Type.Size:
			err = errors.New("is shorter than the type, which would pad it")
		}
		return converted, err
	}
}

func isPadded(sqlType string) bool {
	name, _, _ := strings.Cut(sqlType, "(")
	return (name == "char" || name == "character" || name == "bpchar") && !strings.HasSuffix(sqlType, "]")
}

// A text with a leading zero or a plus would come back as another.
var plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d*)$`)

func toNumber(from, to change.Type) Convert {
	return func(dst, value []byte) ([]byte, error) {
		switch {
		case from.Kind == change.Bool:
			value = boolDigit(value)
		case from.Kind == change.Bits:
			number, ok := new(big.Int).SetString(string(value), 2)
			if !ok {
				return dst, errors.New("has no bits")
			}
			value = number.Append(nil, 10)
		case from.Kind == change.Text && !plainNumber.Match(value):
			return dst, errors.New("is not a whole number in plain digits")
		}
		if to.Kind == change.Decimal {
			return appendDecimal(dst, value, to)
		}
		return appendInteger(dst, change.TrimFraction(value), to)
	}
}

func boolDigit(value []byte) []byte {
	if string(value) == "t" {
		return []byte("1")
	}
	return []byte("0")
}

func appendInteger(dst, value []byte, to change.Type) ([]byte, error) {
	var err error
	switch {
	case to.Kind == change.Bool && string(value) == "1":
		return append(dst, 't'), nil
	case to.Kind == change.Bool && string(value) == "0":
		return append(dst, 'f'), nil
	case to.Kind == change.Bool:
		return dst, errors.New("is neither 0 nor 1")
	case to.Unsigned:
		_, err = strconv.ParseUint(string(value), 10, to.Size)
	default:
		_, err = strconv.ParseInt(string(value), 10, to.Size)
	}
	if err != nil {
		return dst, errors.New("is not a whole number in the type's range")
	}
	return append(dst, value...), nil
}

func appendDecimal(dst, value []byte, to change.Type) ([]byte, error) {
	if to.Size == 0 {
		return append(dst, value...), nil
	}
	whole, fraction, _ := bytes.Cut(change.TrimFraction(value), []byte("."))
	digits := bytes.TrimLeft(whole, "-0")
	if bytes.ContainsAny(digits, "NI") || len(digits) > to.Size-to.Scale || len(fraction) > to.Scale {
		return dst, errors.New("has more digits than the type")
	}
	if dst = append(dst, whole...); to.Scale == 0 {
		return dst, nil
	}
	return append(append(append(dst, '.'), fraction...), strings.Repeat("0", to.Scale-len(fraction))...), nil
}

func toFloat(from, to change.Type) Convert {
	bits := 64
	if from.Kind == change.Float {
		bits = from.Size
	}
	return func(dst, value []byte) ([]byte, error) {
		number, err := strconv.ParseFloat(string(value), bits)
		if err == nil && (math.IsNaN(number) || math.IsInf(number, 0)) {
			return append(dst, value...), nil
		}
		rounded := from.Kind == change.Int && strconv.FormatFloat(number, 'f', 0, 64) != string(value)
		if err != nil || rounded || to.Size == 32 && float64(float32(number)) != number {
			return dst, errors.New("would be rounded")
		}
		return strconv.AppendFloat(dst, number, 'g', -1, to.Size), nil
	}
}

func toText(to change.Type) Convert {
	return func(dst, value []byte) ([]byte, error) {
		switch {
		case !utf8.Valid(value):
			return dst, errors.New("is not UTF-8")
		case to.Size > 0 && len(value) > to.Size && utf8.RuneCount(value) > to.Size:
			return dst, fmt.Errorf("is longer than %d characters", to.Size)
		}
		return append(dst, value...), nil
	}
}

func toBytes(from, to change.Type) Convert {
	return func(dst, value []byte) ([]byte, error) {
		if from.Kind == change.UUID {
			id, err := uuid.ParseBytes(value)
			if err != nil {
				return dst, errNoUUID
			}
			value = id[:]
		}
		if to.Size > 0 && len(value) > to.Size {
			return dst, fmt.Errorf("is longer than %d bytes", to.Size)
		}
		return append(dst, value...), nil
	}
}

var errNoUUID = errors.New("is not a UUID")

func toUUID(from change.Type) Convert {
	const digits, withDashes = 32, 36
	return func(dst, value []byte) ([]byte, error) {
		id, err := uuid.UUID{}, errNoUUID
		if from.Kind == change.Bytes {
			id, err = uuid.FromBytes(value)
		} else if len(value) == digits || len(value) == withDashes {
			id, err = uuid.ParseBytes(value)
		}
		if err != nil {
			return dst, errNoUUID
		}
		return append(dst, id.String()...), nil
	}
}

func toJSON(dst, value []byte) ([]byte, error) {
	if !json.Valid(value) {
		return dst, errors.New("is not JSON")
	}
	return append(dst, value...), nil
}

// toDate takes a time without a zone to be in UTC.
func toDate(to change.Type) Convert {
	const midnight = "00:00:00"
	return func(dst, value []byte) ([]byte, error) {
		if bytes.HasSuffix(value, []byte("infinity")) {
			return append(dst, value...), nil
		}
		value, beforeChrist := bytes.CutSuffix(value, []byte(" BC"))
		date, clock, timed := bytes.Cut(bytes.TrimSuffix(value, []byte("+00")), []byte(" "))
		if !timed {
			clock = []byte(midnight)
		}
		dst = append(dst, date...)
		var err error
		if to.Kind != change.Date {
			dst, err = appendClock(append(dst, ' '), clock, to.Scale)
		} else if string(change.TrimFraction(clock)) != midnight {
			err = errors.New("has a time of day")
		}
		if to.Kind == change.Instant {
			dst = append(dst, "+00"...)
		}
		if beforeChrist {
			dst = append(dst, " BC"...)
		}
		return dst, err
	}
}

func toClock(to change.Type) Convert {
	return func(dst, value []byte) ([]byte, error) {
		clock := change.TrimFraction(value)
		if to.Kind == change.Time && (bytes.IndexByte(clock, ':') != 2 || clock[0] == '-' || string(clock) > "24:00:00") {
			return dst, errors.New("is not a time of day")
		}
		return appendClock(dst, clock, to.Scale)
	}
}

func appendClock(dst, clock []byte, scale int) ([]byte, error) {
	clock = change.TrimFraction(clock)
	if _, fraction, _ := bytes.Cut(clock, []byte(".")); len(fraction) > scale {
		return dst, fmt.Errorf("has more than %d digits after its seconds", scale)
	}
	return append(dst, clock...), nil
}
