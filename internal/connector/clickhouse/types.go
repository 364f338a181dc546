package clickhouse

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/unfit"
)

const (
	maxDecimalDigits = 76
	maxTimeScale     = 6
)

// columnType is a type of ClickHouse's. Its Kind is Text for a String, Timestamp for a DateTime64 in
// UTC, Instant for one in another zone, and Other for any that Baton does not write.
type columnType struct {
	change.Type
	nullable bool
}

// typeFor returns the type that keeps every value of one of a table's columns.
func typeFor(table *change.Table, column int) columnType {
	from := table.Columns[column]
	return columnType{Type: storedAs(from.Type), nullable: !from.NotNull && !slices.Contains(table.Key, column)}
}

func storedAs(t change.Type) change.Type {
	switch t.Kind {
	case change.Bool, change.UUID, change.Date:
		return change.Type{Kind: t.Kind}
	case change.Float:
		return change.Type{Kind: t.Kind, Size: t.Size}
	case change.Int:
		bits := 8
		for bits < t.Size {
			bits *= 2
		}
		return change.Type{Kind: t.Kind, Size: bits, Unsigned: t.Unsigned}
	case change.Timestamp, change.Instant:
		return change.Type{Kind: change.Timestamp, Scale: min(t.Scale, maxTimeScale)}
	case change.Decimal:
		// PostgreSQL allows a scale that is negative, or above the precision.
		if digits := max(t.Size-min(t.Scale, 0), t.Scale); t.Size > 0 && digits <= maxDecimalDigits {
			return change.Type{Kind: t.Kind, Size: digits, Scale: max(t.Scale, 0)}
		}
	default: // ClickHouse's JSON type would round numbers and drop nulls
	}
	return change.Type{Kind: change.Text}
}

func (t columnType) String() string {
	name := map[change.Kind]string{change.Bool: "Bool", change.UUID: "UUID", change.Date: "Date32", change.Text: "String"}[t.Kind]
	switch {
	case t.Kind == change.Int && t.Unsigned:
		name = fmt.Sprint("UInt", t.Size)
	case t.Kind == change.Int:
		name = fmt.Sprint("Int", t.Size)
	case t.Kind == change.Float:
		name = fmt.Sprint("Float", t.Size)
	case t.Kind == change.Decimal:
		name = fmt.Sprintf("Decimal(%d, %d)", t.Size, t.Scale)
	case t.Kind == change.Timestamp, t.Kind == change.Instant:
		name = fmt.Sprintf("DateTime64(%d, 'UTC')", t.Scale)
	}
	if t.nullable {
		return "Nullable(" + name + ")"
	}
	return name
}

var typeParts = regexp.MustCompile(`^(?:LowCardinality\()?(Nullable\()?(\w+?)(8|16|32|64)?(?:\((\d+)(?:, (.+?))?\))?\)*$`)

// parseType reads a type as system.columns spells it.
func parseType(spelled string) columnType {
	parts := typeParts.FindStringSubmatch(spelled)
	if parts == nil {
		return columnType{Type: change.Type{Kind: change.Other}}
	}
	bits, _ := strconv.Atoi(parts[3]) // each is zero if it is not there
	first, _ := strconv.Atoi(parts[4])
	second, _ := strconv.Atoi(parts[5])
	t := change.Type{Kind: change.Other}
	switch name := parts[2]; {
	case name == "Bool":
		t.Kind = change.Bool
	case name == "UUID":
		t.Kind = change.UUID
	case name == "String":
		t.Kind = change.Text
	case name == "Int" && bits > 0, name == "UInt" && bits > 0:
		t = change.Type{Kind: change.Int, Size: bits, Unsigned: name == "UInt"}
	case name == "Float":
		t = change.Type{Kind: change.Float, Size: bits}
	case name == "Decimal":
		t = change.Type{Kind: change.Decimal, Size: first, Scale: second}
	case name == "Date" && bits == 32:
		t.Kind = change.Date
	case name == "DateTime" && bits == 64 && first <= maxTimeScale && parts[5] == "'UTC'":
		t = change.Type{Kind: change.Timestamp, Scale: first}
	case name == "DateTime" && bits == 64 && first <= maxTimeScale:
		t = change.Type{Kind: change.Instant, Scale: first}
	}
	return columnType{Type: t, nullable: parts[1] != ""}
}

// holds reports whether a column takes all that Baton's own type for a source's column would. Nothing
// narrower will do, since ClickHouse wraps numbers around, and turns NULL into zero, without an error.
func (t columnType) holds(table *change.Table, column int) bool {
	wanted := typeFor(table, column)
	if t.Kind == change.Instant && table.Columns[column].Type.Kind == change.Instant {
		wanted.Kind = change.Instant
	}
	return t.covers(wanted)
}

func (t columnType) covers(other columnType) bool {
	switch {
	case t.Kind != other.Kind, other.nullable && !t.nullable:
		return false
	case t.Kind == change.Int && t.Unsigned != other.Unsigned:
		return other.Unsigned && t.Size > other.Size
	case t.Kind == change.Float:
		return t.Size == other.Size
	case t.Kind == change.Decimal:
		return t.Scale >= other.Scale && t.Size-t.Scale >= other.Size-other.Scale
	default:
		return t.Size >= other.Size && t.Scale >= other.Scale
	}
}

// limits says which values of a source's type a column cannot hold. Older releases of ClickHouse
// know only some years, and show a date beyond them as the nearest that they know.
func (t columnType) limits(from change.Type, allYears bool) []unfit.Limit {
	switch {
	case t.Kind == change.Decimal:
		return []unfit.Limit{unfit.Digits(t.Size, t.Scale)}
	case t.Kind != change.Date && t.Kind != change.Timestamp && t.Kind != change.Instant:
		return nil
	case allYears:
		return []unfit.Limit{unfit.FourDigitYears(from), unfit.Calendar}
	default:
		return []unfit.Limit{unfit.Calendar, fewerYears(from)}
	}
}

// fewerYears is unfit.FourDigitYears for the years 1900 to 2299.
func fewerYears(from change.Type) unfit.Limit {
	fourDigits := unfit.FourDigitYears(from)
	moved := strings.NewReplacer("0001-", "1900-", "9999-", "2299-")
	return func(value []byte) *unfit.Misfit {
		misfit := fourDigits(value)
		switch {
		case misfit != nil:
		case bytes.Compare(value, []byte("1900")) < 0:
			misfit = &unfit.Misfit{Class: unfit.OutOfRange, Why: "a year before 1900", Nearest: fourDigits([]byte("-infinity")).Nearest}
		case bytes.Compare(value, []byte("2300")) >= 0:
			misfit = &unfit.Misfit{Class: unfit.OutOfRange, Why: "a year after 2299", Nearest: fourDigits([]byte("infinity")).Nearest}
		default:
			return nil
		}
		misfit.Nearest = []byte(moved.Replace(string(misfit.Nearest)))
		return misfit
	}
}
