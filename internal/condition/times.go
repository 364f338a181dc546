package condition

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/change"
)

// isoTime has the groups date, hours and minutes, seconds, and zone.
var isoTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d(?:\.\d{1,6})?)? ?(Z|UTC|[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)?)?$`)

// dateConstant takes only ISO's spelling: others depend on the session's settings, or on its clock.
func dateConstant(f *Filter, column *change.Column, o operand) (constant, error) {
	special := []string{"infinity", "-infinity"}
	if f.table.Engine == change.MySQL {
		special = []string{"0000-00-00", "0000-00-00 00:00:00"}
	}
	if o.form == stringForm && slices.Contains(special, o.text) {
		return constant{value: []byte(o.text), form: stringForm}, nil
	}
	parts := isoTime.FindStringSubmatch(o.text)
	if o.form != stringForm || parts == nil {
		return constant{}, errors.New("it must be compared with a fixed time such as '2024-02-29' or '2024-02-29 13:05:09.25'")
	}
	kind, date, clock, zone := column.Type.Kind, parts[1], cmp.Or(parts[2], "00:00")+cmp.Or(parts[3], ":00"), parts[4]
	at, err := time.Parse(time.DateTime, date+" "+clock)
	at = at.Add(-offsetOf(zone))
	switch {
	case err != nil || at.Year() < 1 || at.Year() > 9999:
		return constant{}, errors.New("there is no such time as " + o.text)
	case parts[2] != "" && (kind == change.Date || o.cast == change.Date):
		return constant{}, errors.New("a date cannot have a time of day")
	case kind != change.Instant && (zone != "" || o.cast == change.Instant), zone != "" && o.cast == change.Timestamp:
		return constant{}, errors.New("a time with a zone cannot be compared with one without")
	case kind == change.Date:
		return constant{value: []byte(date), form: stringForm}, nil
	}
	// The sessions of a source are in UTC.
	text := at.Format("2006-01-02 15:04:05.999999")
	if kind == change.Instant && zone == "" {
		f.Zoneless = append(f.Zoneless, text)
	}
	return constant{value: []byte(text), form: stringForm}, nil
}

func offsetOf(zone string) time.Duration {
	if !strings.ContainsAny(zone, "+-") {
		return 0
	}
	minutes := cmp.Or(strings.TrimPrefix(zone[3:], ":"), "0")
	offset, _ := time.ParseDuration(zone[:3] + "h" + minutes + "m") // isoTime has checked it
	return offset
}

// compareDates orders dates and timestamps. A date stands for its midnight.
func compareDates(a, b []byte) int {
	yearA, restA := splitDate(a)
	yearB, restB := splitDate(b)
	return cmp.Or(cmp.Compare(yearA, yearB), bytes.Compare(restA, restB))
}

// splitDate returns the year, and the rest in a form that is ordered as its bytes are.
func splitDate(date []byte) (year int, rest []byte) {
	switch string(date) {
	case "infinity":
		return math.MaxInt, nil
	case "-infinity":
		return math.MinInt, nil
	}
	date, beforeChrist := bytes.CutSuffix(date, []byte(" BC"))
	digits, rest, _ := bytes.Cut(date, []byte("-"))
	year, _ = strconv.Atoi(string(digits)) // the kind's form parses
	if beforeChrist {
		year = -year
	}
	rest = change.TrimFraction(bytes.TrimSuffix(rest, []byte("+00")))
	return year, bytes.TrimSuffix(rest, []byte(" 00:00:00"))
}

var isoClock = regexp.MustCompile(`^-?\d{2,3}:[0-5]\d:[0-5]\d(\.\d{1,6})?$`)

func clockConstant(_ *Filter, _ *change.Column, o operand) (constant, error) {
	if o.form != stringForm || o.cast != "" || !isoClock.MatchString(o.text) {
		return constant{}, errors.New("it must be compared with a time such as '13:05:09'")
	}
	return constant{value: []byte(o.text), form: stringForm}, nil
}

// compareClocks relies on minutes and seconds having two digits each.
func compareClocks(a, b []byte) int {
	colon := []byte(":")
	return compareNumbers(bytes.ReplaceAll(a, colon, nil), bytes.ReplaceAll(b, colon, nil))
}
