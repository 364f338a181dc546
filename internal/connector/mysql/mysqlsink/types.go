package mysqlsink

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/unfit"
)

// The server's limits.
const (
	maxKeyBytes     = 3072
	bytesPerRune    = 4
	maxDigits       = 65
	maxDecimalScale = 30
	maxTimeScale    = 6
)

// exactCollation tells apart any two strings, even by a trailing space.
func exactCollation(version mysqlconn.Version) string {
	if version.MariaDB {
		return "utf8mb4_nopad_bin"
	}
	return "utf8mb4_0900_bin"
}

// decimalFor returns the decimal that comes closest to a type. Digits before the point go first.
func decimalFor(t change.Type) (size, scale int) {
	if t.Size == 0 {
		return maxDigits, maxDecimalScale
	}
	whole := min(max(t.Size-t.Scale, 0), maxDigits)
	scale = min(max(t.Scale, 0), maxDecimalScale)
	if t.Size > maxDigits {
		whole = min(whole, maxDigits-scale)
	}
	scale = min(scale, maxDigits-whole)
	return whole + scale, scale
}

// isString reports whether a kind is stored with a length, in a key if not elsewhere.
func isString(kind change.Kind) bool {
	return slices.Contains([]change.Kind{change.Text, change.Bytes, change.Bits, change.JSON, change.Other}, kind)
}

// unitBytes is what each character of a string takes in a row or an index.
func unitBytes(kind change.Kind) int {
	if kind == change.Bytes {
		return 1
	}
	return bytesPerRune
}

// typeFor returns the type for another engine's column, and whether it has a collation. A string
// has the given length, or with zero no limit.
func typeFor(t change.Type, length int) (sqlType string, collated bool) {
	switch scale := min(t.Scale, maxTimeScale); {
	case t.Kind == change.Bool:
		return "tinyint(1)", false
	case t.Kind == change.Int:
		return integerFor(t), false
	case t.Kind == change.Decimal:
		size, scale := decimalFor(t)
		return fmt.Sprintf("decimal(%d,%d)", size, scale), false
	case t.Kind == change.Float && t.Size == 32:
		return "float", false
	case t.Kind == change.Float:
		return "double", false
	case t.Kind == change.UUID:
		return "char(36)", true
	case t.Kind == change.Date:
		return "date", false
	case t.Kind == change.Timestamp, t.Kind == change.Instant: // timestamp ends in 2038
		return fmt.Sprintf("datetime(%d)", scale), false
	case t.Kind == change.Time, t.Kind == change.Duration:
		return fmt.Sprintf("time(%d)", scale), false
	case t.Kind == change.Bytes && length > 0:
		return fmt.Sprintf("varbinary(%d)", length), false
	case t.Kind == change.Bytes:
		return "longblob", false
	case length > 0:
		return fmt.Sprintf("varchar(%d)", length), true
	case t.Kind == change.JSON:
		return "json", false
	default:
		return "longtext", true
	}
}

func integerFor(t change.Type) string {
	name := "bigint"
	for candidate, bits := range integerBits {
		if bits == t.Size {
			name = candidate
		}
	}
	if t.Unsigned {
		return name + " unsigned"
	}
	return name
}

// keyLengths shares an index's bytes among its columns, and returns the length of each string among
// them. Short strings keep their own, and the others divide the rest.
func keyLengths(table *change.Table, columns []int) map[int]int {
	room := maxKeyBytes
	var long []int
	for _, column := range columns {
		if t := table.Columns[column].Type; isString(t.Kind) {
			long = append(long, column)
		} else {
			room -= fixedBytes(t)
		}
	}
	wanted := func(column int) int {
		t := table.Columns[column].Type
		if t.Size == 0 {
			return maxKeyBytes
		}
		return min(t.Size, maxKeyBytes) * unitBytes(t.Kind)
	}
	slices.SortStableFunc(long, func(a, b int) int { return wanted(a) - wanted(b) })
	lengths := map[int]int{}
	for i, column := range long {
		unit := unitBytes(table.Columns[column].Type.Kind)
		lengths[column] = min(wanted(column), room/(len(long)-i)) / unit
		room -= lengths[column] * unit
	}
	return lengths
}

// fixedBytes is no less than what a type other than a string takes.
func fixedBytes(t change.Type) int {
	switch t.Kind {
	case change.UUID:
		return 36 * bytesPerRune
	case change.Decimal:
		return 32
	default:
		return 8
	}
}

// stringLengths returns the length of each string column that gets one. The others become longtext
// or longblob, which take little room in a row.
func stringLengths(table *change.Table) map[int]int {
	// A row has 65,535 bytes, and about 8,000 for what InnoDB cannot move off its page: every
	// string of under 256 bytes, and a pointer for each of the others.
	const pointerBytes, longestVarchar = 42, 4096
	lengths := keyLengths(table, table.Key)
	row := 65_000 - maxKeyBytes - pointerBytes*len(table.Columns)
	page := 8000 - pointerBytes*len(table.Columns)
	for column, length := range lengths {
		page -= length * unitBytes(table.Columns[column].Type.Kind)
	}
	for i, column := range table.Columns {
		size := column.Type.Size * unitBytes(column.Type.Kind)
		if _, isKey := lengths[i]; isKey || !isString(column.Type.Kind) || size == 0 || column.Type.Size > longestVarchar {
			continue
		}
		onPage := 0
		if size < 256 {
			onPage = max(size-pointerBytes, 0)
		}
		if size <= row && onPage <= page {
			lengths[i], row, page = column.Type.Size, row-size, page-onPage
		}
	}
	return lengths
}

// limits says which values of another engine's type the column cannot hold. The server refuses
// whatever else does not fit.
func (c *sinkColumn) limits(column change.Column, version mysqlconn.Version) []unfit.Limit {
	if chosen := c.chosenLimits(column); chosen != nil {
		return chosen
	}
	source := column.Type
	var limit unfit.Limit
	if c.isNarrower(source) {
		limit = c.integerLimit()
	}
	switch c.dataType {
	case "decimal":
		limit = unfit.Digits(c.size, c.scale)
	case "float":
		limit = unfit.Float(32)
	case "double":
		limit = unfit.Float(64)
	case "date", "datetime", "timestamp":
		limit = unfit.FourDigitYears(source)
	case "varbinary":
		limit = unfit.Bytes(source.Kind, c.size)
	case "json":
		limit = jsonLimit(false)
	case "longtext":
		// MariaDB's json is a longtext with this collation and a check.
		if version.MariaDB && source.Kind == change.JSON && c.collation == "utf8mb4_bin" {
			limit = jsonLimit(true)
		}
	case "varchar":
		if source.Kind == change.Text && (source.Size == 0 || source.Size > c.size) || source.Kind == change.Other {
			limit = unfit.Characters(c.size)
		}
	}
	if limit == nil {
		return nil
	}
	return []unfit.Limit{limit}
}

// isLong reports whether an index can hold only a prefix of the type.
func isLong(sqlType string) bool {
	sqlType = plainType(sqlType)
	return strings.HasSuffix(sqlType, "text") || strings.HasSuffix(sqlType, "blob")
}
