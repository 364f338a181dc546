package doris

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/unfit"
)

const (
	maxVarcharBytes    = 65533
	maxDecimalDigits   = 38
	maxTimeScale       = 6
	defaultStringBytes = 1 << 20
)

var integerTypes = []struct {
	name string
	bits int
}{{"TINYINT", 8}, {"SMALLINT", 16}, {"INT", 32}, {"BIGINT", 64}, {"LARGEINT", 128}}

// columnType is the Doris type that keeps every value of a source type. A key can be neither a
// float nor a STRING.
func columnType(t change.Type, key bool) string {
	bytes := 0 // of the longest value as text, if there is a limit
	switch t.Kind {
	case change.Bool:
		return "BOOLEAN"
	case change.Int:
		for _, integer := range integerTypes {
			if integer.bits > t.Size || integer.bits == t.Size && !t.Unsigned {
				return integer.name
			}
		}
	case change.Decimal:
		// PostgreSQL allows a scale that is negative, or above the precision.
		if digits := max(t.Size-min(t.Scale, 0), t.Scale); t.Size > 0 && digits <= maxDecimalDigits {
			return fmt.Sprintf("DECIMAL(%d, %d)", digits, max(t.Scale, 0))
		}
	case change.Float:
		if !key && t.Size == 32 {
			return "FLOAT"
		} else if !key {
			return "DOUBLE"
		}
	case change.Date:
		return "DATE"
	case change.Timestamp, change.Instant:
		return fmt.Sprintf("DATETIME(%d)", min(t.Scale, maxTimeScale))
	case change.Text:
		bytes = 4 * t.Size
	case change.Bytes:
		bytes = (t.Size + 2) / 3 * 4
	case change.Bits:
		bytes = t.Size
	case change.UUID:
		bytes = 36
	case change.Time, change.Duration:
		bytes = len("-838:59:59.000000")
	case change.JSON, change.Other: // Doris's JSON type would round numbers
	}
	switch {
	case bytes > 0 && bytes <= maxVarcharBytes:
		return fmt.Sprintf("VARCHAR(%d)", bytes)
	case key:
		return fmt.Sprintf("VARCHAR(%d)", maxVarcharBytes)
	}
	return "STRING"
}

// parseType reads a type as DESC spells it in any release. The Size of its Text is in bytes.
func parseType(spelled string) change.Type {
	words := strings.FieldsFunc(strings.ToLower(spelled), func(r rune) bool { return strings.ContainsRune("(), ", r) })
	words = append(words, "", "", "")
	first, _ := strconv.Atoi(words[1])
	second, _ := strconv.Atoi(words[2])
	switch words[0] {
	case "boolean":
		return change.Type{Kind: change.Bool}
	case "tinyint", "smallint", "int", "bigint", "largeint":
		return change.Type{Kind: change.Int}
	case "decimal", "decimalv3":
		return change.Type{Kind: change.Decimal, Size: max(first, 1), Scale: second}
	case "float":
		return change.Type{Kind: change.Float, Size: 32}
	case "double":
		return change.Type{Kind: change.Float, Size: 64}
	case "date", "datev2":
		return change.Type{Kind: change.Date}
	case "datetime", "datetimev2":
		return change.Type{Kind: change.Timestamp, Scale: first}
	case "char", "varchar", "string", "text":
		return change.Type{Kind: change.Text, Size: cmp.Or(first, defaultStringBytes)}
	}
	return change.Type{Kind: change.Other}
}

// holds reports whether a Doris column either keeps each value of a source type or, in strict
// mode, rejects it.
func holds(column, source change.Type) bool {
	switch {
	case source.Kind == change.Bytes:
		source.Kind = change.Text
	case source.Kind == change.Instant:
		source.Kind = change.Timestamp
	case source.Kind == change.Bool && column.Kind == change.Int:
		return true
	}
	return column.Holds(source)
}

// limits says which values of a source type a Doris column cannot hold.
func limits(column, source change.Type) []unfit.Limit {
	switch {
	case column.Kind == change.Decimal:
		return []unfit.Limit{unfit.Digits(column.Size, column.Scale)}
	case column.Kind == change.Float:
		return []unfit.Limit{unfit.Float(column.Size)}
	case column.Kind == change.Date, column.Kind == change.Timestamp:
		return []unfit.Limit{unfit.FourDigitYears(source), unfit.Calendar}
	case column.Kind == change.Text && source.Kind == change.Bytes:
		return []unfit.Limit{unfit.Bytes(source.Kind, column.Size/4*3)}
	case column.Kind == change.Text:
		return []unfit.Limit{unfit.Bytes(source.Kind, column.Size)}
	}
	return nil
}

// placeholder is a value that any column of the kind takes.
func placeholder(kind change.Kind) string {
	if kind == change.Date || kind == change.Timestamp {
		return "1970-01-01"
	}
	return "0"
}
