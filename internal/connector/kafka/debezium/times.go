package debezium

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/unfit"
)

const (
	microsPerMilli  = 1000
	microsPerSecond = 1000 * microsPerMilli
	microsPerMinute = 60 * microsPerSecond
	microsPerHour   = 60 * microsPerMinute
	microsPerDay    = 24 * microsPerHour
	secondsPerDay   = 24 * 60 * 60
	milliDigits     = 3
	microDigits     = 6
	zeroTimestamp   = "1970-01-01 00:00:00"
)

var errZeroDate = &unfitError{class: unfit.ZeroDate, what: "it is a day that is not in the calendar"}

// infinities is what Debezium writes for PostgreSQL's infinity and -infinity, as a number or as text.
type infinities[T int64 | string] [2]T

var (
	infiniteDays       = infinities[int64]{2146033979, -2147472691}
	infiniteMillis     = infinities[int64]{9223372036825200000, -9223372036832400000}
	infiniteMicros     = infinities[int64]{math.MaxInt64, math.MinInt64}
	infiniteDates      = infinities[string]{"+5877611-06-21Z", "-5877611-06-22Z"}
	infiniteTimestamps = infinities[string]{"+292278994-08-16T23:00:00Z", "-292275055-05-16T23:00:00Z"}
	infiniteInstants   = infinities[string]{"infinity", "-infinity"}
)

func (i infinities[T]) of(value []byte) (sentinel T, infinite bool) {
	switch string(value) {
	case "infinity":
		return i[0], true
	case "-infinity":
		return i[1], true
	}
	return sentinel, false
}

// number reads the digits at the start of text, and passes over the one byte that ends them.
func number(text []byte) (n int64, rest []byte) {
	for i, b := range text {
		if b < '0' || b > '9' {
			return n, text[i+1:]
		}
		n = n*10 + int64(b-'0')
	}
	return n, nil
}

// parseClock reads a time of day or a duration, such as -838:59:59.25, in microseconds. It ignores a time zone.
func parseClock(text []byte) int64 {
	negative := len(text) > 0 && text[0] == '-'
	text = bytes.TrimLeft(text, "+-")
	hours, rest := number(text)
	minutes, rest := number(rest)
	seconds, _ := number(rest)
	micros := hours*microsPerHour + minutes*microsPerMinute + seconds*microsPerSecond
	if len(rest) > 2 && rest[2] == '.' {
		unit := int64(microsPerSecond)
		for _, b := range rest[3:] {
			if b < '0' || b > '9' {
				break
			}
			unit /= 10
			micros += int64(b-'0') * unit
		}
	}
	if negative {
		return -micros
	}
	return micros
}

// parseMoment reads a date, which may be followed by a time of day, as a time in UTC.
func parseMoment(text []byte) (time.Time, error) {
	text, beforeChrist := bytes.CutSuffix(text, []byte(" BC"))
	year, rest := number(text)
	month, rest := number(rest)
	day, rest := number(rest)
	if beforeChrist {
		year = 1 - year
	}
	midnight := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	if month == 0 || midnight.Day() != int(day) {
		return midnight, errZeroDate
	}
	return midnight.Add(time.Duration(parseClock(rest)) * time.Microsecond), nil
}

// countCodec writes a date or a timestamp as a count of days or smaller units.
func countCodec(s schema, infinite infinities[int64], count func(time.Time) int64) codec {
	// Beyond this year an int64 of microseconds overflows.
	const lastMicroYear = 294246
	micro := infinite == infiniteMicros
	return codec{s, func(o *output, value []byte) error {
		if sentinel, ok := infinite.of(value); ok {
			o.int(sentinel)
			return nil
		}
		moment, err := parseMoment(value)
		if err != nil {
			return err
		}
		if micro && moment.Year() > lastMicroYear {
			return &unfitError{unfit.OutOfRange, "time.precision.mode=isostring", "it is too late for an int64 of microseconds"}
		}
		o.int(count(moment))
		return nil
	}, zeroTimestamp}
}

// isoCodec writes a date or a timestamp as text.
func isoCodec(name string, infinite infinities[string], layout string) codec {
	return codec{named(typeString, name), func(o *output, value []byte) error {
		if sentinel, ok := infinite.of(value); ok {
			o.string(sentinel)
			return nil
		}
		moment, err := parseMoment(value)
		if err != nil {
			return err
		}
		o.scratch = o.scratch[:0]
		if moment.Year() > 9999 {
			o.scratch = append(o.scratch, '+')
		}
		o.scratch = append(moment.AppendFormat(o.scratch, layout), 'Z')
		o.text(o.scratch)
		return nil
	}, zeroTimestamp}
}

func (p *Options) dateCodec() codec {
	name := "io.debezium.time.Date"
	switch p.Times {
	case ISOString:
		return isoCodec("io.debezium.time.IsoDate", infiniteDates, time.DateOnly)
	case Connect:
		name = connectDate
	}
	return countCodec(named(typeInt32, name), infiniteDays, func(t time.Time) int64 { return t.Unix() / secondsPerDay })
}

func (p *Options) timestampCodec(digits int) codec {
	switch {
	case p.Times == ISOString:
		return isoCodec("io.debezium.time.IsoTimestamp", infiniteTimestamps, "2006-01-02T15:04:05.999999")
	case p.Times == Connect:
		return countCodec(named(typeInt64, connectTimestamp), infiniteMillis, time.Time.UnixMilli)
	case digits <= milliDigits:
		return countCodec(named(typeInt64, "io.debezium.time.Timestamp"), infiniteMillis, time.Time.UnixMilli)
	default:
		return countCodec(named(typeInt64, "io.debezium.time.MicroTimestamp"), infiniteMicros, time.Time.UnixMicro)
	}
}

func instantCodec(digits int) codec {
	layout := strings.TrimSuffix("2006-01-02T15:04:05."+strings.Repeat("0", digits), ".")
	return isoCodec("io.debezium.time.ZonedTimestamp", infiniteInstants, layout)
}

func putISOTime(o *output, micros int64) {
	o.scratch = append(time.UnixMicro(micros).UTC().AppendFormat(o.scratch[:0], "15:04:05.999999"), 'Z')
	o.text(o.scratch)
}

// timeCodec is for PostgreSQL's time of day, and for MySQL's time, which may be negative or longer than a day.
func (p *Options) timeCodec(t change.Type) codec {
	s, longest := named(typeInt64, "io.debezium.time.MicroTime"), int64(microsPerDay)
	put := func(o *output, micros int64) { o.int(micros / microsPerMilli) }
	switch {
	case p.Times == ISOString:
		s, put, longest = named(typeString, "io.debezium.time.IsoTime"), putISOTime, microsPerDay-1
	case p.Times == Connect:
		s = named(typeInt32, connectTime)
	case p.Times == Adaptive && t.Kind == change.Time && t.Scale <= milliDigits:
		s = named(typeInt32, "io.debezium.time.Time")
	default:
		put, longest = (*output).int, 0
	}
	return codec{s, func(o *output, value []byte) error {
		micros := parseClock(value)
		if longest != 0 && (micros < 0 || micros > longest) {
			return &unfitError{unfit.OutOfRange, "time.precision.mode=adaptive", "it is not a time of day"}
		}
		put(o, micros)
		return nil
	}, "00:00:00"}
}

// zonedTimeCodec writes PostgreSQL's time with time zone, such as 13:05:09.25+05:30, in UTC.
var zonedTimeCodec = codec{named(typeString, "io.debezium.time.ZonedTime"), func(o *output, value []byte) error {
	zone := bytes.IndexAny(value, "+-")
	if zone < 0 {
		return errMalformed
	}
	putISOTime(o, parseClock(value[:zone])-parseClock(value[zone:]))
	return nil
}, "00:00:00+00"}

// interval is a value of PostgreSQL's type of that name.
type interval struct{ years, months, days, micros int64 }

// parseInterval reads the style that PostgreSQL names after itself: 1 year -2 mons +3 days 04:05:06.
func parseInterval(text []byte) (i interval, err error) {
	if _, infinite := infiniteInstants.of(text); infinite {
		return i, &unfitError{class: unfit.Infinity, what: "an interval cannot be infinite"}
	}
	words := bytes.Fields(text)
	for ; len(words) > 1; words = words[2:] {
		count, err := strconv.ParseInt(string(words[0]), 10, 64)
		if err != nil {
			return i, errMalformed
		}
		switch words[1][0] {
		case 'y':
			i.years = count
		case 'm':
			i.months = count
		default:
			i.days = count
		}
	}
	if len(words) == 1 {
		i.micros = parseClock(words[0])
	}
	return i, nil
}

func (p *Options) intervalCodec() codec {
	s, put := named(typeInt64, "io.debezium.time.MicroDuration"), putIntervalMicros
	if p.Intervals == String {
		s, put = named(typeString, "io.debezium.time.Interval"), putIntervalString
	}
	return codec{s, func(o *output, value []byte) error {
		i, err := parseInterval(value)
		if err != nil {
			return err
		}
		return put(o, i)
	}, "00:00:00"}
}

func putIntervalMicros(o *output, i interval) error {
	const microsPerMonth = 365.25 * microsPerDay / 12
	months := i.years*12 + i.months
	if math.Abs(float64(months)*microsPerMonth+float64(i.days)*microsPerDay+float64(i.micros)) >= math.MaxInt64 {
		return &unfitError{unfit.OutOfRange, "interval.handling.mode=string", "it is too long for an int64 of microseconds"}
	}
	o.int(months*microsPerMonth + i.days*microsPerDay + i.micros)
	return nil
}

func putIntervalString(o *output, i interval) error { //nolint:unparam // the other form of an interval can fail
	seconds := strconv.FormatFloat(float64(i.micros%microsPerMinute)/microsPerSecond, 'f', -1, 64)
	o.scratch = fmt.Appendf(o.scratch[:0], "P%dY%dM%dDT%dH%dM%sS",
		i.years, i.months, i.days, i.micros/microsPerHour, i.micros%microsPerHour/microsPerMinute, seconds)
	o.text(o.scratch)
	return nil
}
