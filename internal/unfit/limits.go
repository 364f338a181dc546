package unfit

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
)

// Limit returns nil for a value that fits. Values are in the form that their change.Kind fixes.
type Limit func(value []byte) *Misfit

// Misfit is a Limit's objection to a value.
type Misfit struct {
	Class Class
	Why   string // completes "the sink cannot hold"
	// Nearest is the closest value that passes this limit, or nil if there is none.
	Nearest []byte
}

const replacement = "\uFFFD"

// NoNUL refuses text that holds NUL. The nearest text has U+FFFD in its place.
func NoNUL(value []byte) *Misfit {
	if bytes.IndexByte(value, 0) < 0 {
		return nil
	}
	return &Misfit{NUL, "a NUL character", bytes.ReplaceAll(value, []byte{0}, []byte(replacement))}
}

// NoNULInJSON is NoNUL for the strings in a JSON text.
func NoNULInJSON(value []byte) *Misfit {
	if !bytes.Contains(value, []byte(`\u0000`)) {
		return nil
	}
	// An escaped backslash is matched too, so that its second half cannot start an escape.
	cleaned := strings.NewReplacer(`\\`, `\\`, `\u0000`, replacement).Replace(string(value))
	if cleaned == string(value) {
		return nil
	}
	return &Misfit{NUL, "a NUL character in JSON", []byte(cleaned)}
}

// Characters refuses longer text. The nearest text is cut short.
func Characters(most int) Limit {
	return func(value []byte) *Misfit {
		if len(value) <= most || utf8.RuneCount(value) <= most {
			return nil
		}
		return &Misfit{OutOfRange, fmt.Sprintf("more than %d characters", most), []byte(string(bytes.Runes(value)[:most]))}
	}
}

// Bytes refuses a longer value of the kind. The nearest is cut short, between characters if it is Text.
func Bytes(kind change.Kind, most int) Limit {
	return func(value []byte) *Misfit {
		if len(value) <= most {
			return nil
		}
		misfit := &Misfit{Class: OutOfRange, Why: fmt.Sprintf("more than %d bytes", most)}
		switch kind {
		case change.Bytes:
			misfit.Nearest = value[:most]
		case change.Text:
			misfit.Nearest = bytes.ToValidUTF8(value[:most], nil)
		default: // a part of any other value is not a value
		}
		return misfit
	}
}

// Finite refuses NaN and the infinities of a Float or Decimal. Largest is the nearest to infinity.
func Finite(largest string) Limit {
	return func(value []byte) *Misfit {
		switch string(value) {
		case "NaN":
			return &Misfit{Class: NaN, Why: "NaN"}
		case "Infinity":
			return &Misfit{Infinity, "infinity", []byte(largest)}
		case "-Infinity":
			return &Misfit{Infinity, "infinity", []byte("-" + largest)}
		}
		return nil
	}
}

// Float is Finite for a floating-point column of 32 or 64 bits.
func Float(bits int) Limit {
	if bits == 32 {
		return Finite(strconv.FormatFloat(math.MaxFloat32, 'e', -1, 32))
	}
	return Finite(strconv.FormatFloat(math.MaxFloat64, 'e', -1, 64))
}

// Digits refuses an Int or Decimal that decimal(size, scale) would not keep, NaN and the infinities
// among them. The nearest is rounded, or the largest of its sign.
func Digits(size, scale int) Limit {
	largest := "0"
	if size > scale {
		largest = strings.Repeat("9", size-scale)
	}
	if scale > 0 {
		largest += "." + strings.Repeat("9", scale)
	}
	finite := Finite(largest)
	fits := func(number []byte) bool {
		whole, fraction, _ := bytes.Cut(number, []byte("."))
		return len(bytes.TrimLeft(whole, "-0")) <= size-scale && len(bytes.TrimRight(fraction, "0")) <= scale
	}
	return func(value []byte) *Misfit {
		if misfit := finite(value); misfit != nil || fits(value) {
			return misfit
		}
		misfit := &Misfit{Class: OutOfRange, Why: fmt.Sprintf("more than %d digits before the point or %d after it", size-scale, scale)}
		if number, ok := new(big.Rat).SetString(string(value)); ok {
			if misfit.Nearest = []byte(number.FloatString(scale)); !fits(misfit.Nearest) {
				misfit.Nearest = []byte(largest)
				if number.Sign() < 0 {
					misfit.Nearest = []byte("-" + largest)
				}
			}
		}
		return misfit
	}
}

// Calendar refuses a Date, Timestamp or Instant on a day that does not exist, such as 0000-00-00 or
// 2023-02-30. The nearest has each zero part raised to 1, and the day lowered into its month.
func Calendar(value []byte) *Misfit {
	const dateSize = len(time.DateOnly)
	if len(value) < dateSize || value[4] != '-' || bytes.HasSuffix(value, []byte(" BC")) {
		return nil
	}
	year, month, day := number(value[:4]), number(value[5:7]), number(value[8:dateSize])
	y, m := max(year, 1), max(month, 1)
	d := max(day, 1)
	if d > 28 {
		d = min(d, time.Date(y, time.Month(m+1), 0, 0, 0, 0, 0, time.UTC).Day())
	}
	if y == year && m == month && d == day {
		return nil
	}
	return &Misfit{ZeroDate, "a day that is not in the calendar", fmt.Appendf(nil, "%04d-%02d-%02d%s", y, m, d, value[dateSize:])}
}

func number(digits []byte) int {
	n, _ := strconv.Atoi(string(digits)) // the kind guarantees digits
	return n
}

// FourDigitYears refuses a Date, Timestamp or Instant that is infinite, BC or after 9999. The
// nearest is the first or last moment of the years 1 to 9999.
func FourDigitYears(kind change.Type) Limit {
	first, last := "0001-01-01", "9999-12-31"
	if kind.Kind != change.Date {
		first, last = first+" 00:00:00", last+" 23:59:59"+fraction(kind.Scale)
	}
	if kind.Kind == change.Instant {
		first, last = first+"+00", last+"+00"
	}
	return func(value []byte) *Misfit {
		switch {
		case string(value) == "infinity":
			return &Misfit{Infinity, "infinity", []byte(last)}
		case string(value) == "-infinity":
			return &Misfit{Infinity, "infinity", []byte(first)}
		case bytes.HasSuffix(value, []byte(" BC")):
			return &Misfit{OutOfRange, "a year BC", []byte(first)}
		case bytes.IndexByte(value, '-') > 4:
			return &Misfit{OutOfRange, "a year after 9999", []byte(last)}
		}
		return nil
	}
}

func fraction(scale int) string {
	if scale == 0 {
		return ""
	}
	return "." + strings.Repeat("9", scale)
}
