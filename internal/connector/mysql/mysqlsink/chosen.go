package mysqlsink

import (
	"regexp"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/unfit"
)

var (
	years        = regexp.MustCompile(`^(0|190[1-9]|19[1-9]\d|2(0\d\d|1[0-4]\d|15[0-5]))$`)
	wholeSeconds = regexp.MustCompile(`^-?\d+:\d\d:\d\d$`)
)

// chosenLimits is for a column that the user gave a type which pads, trims or reinterprets some of
// what it is given. It holds another engine's values if those are refused first. The result is nil for any other column.
func (c *sinkColumn) chosenLimits(source change.Column) []unfit.Limit {
	switch kind := source.Type.Kind; {
	case kind == change.Text && c.dataType == "char" && strings.HasPrefix(source.Native.Type, "character("):
		if source.Type.Size == c.size { // both pad to the same length
			return []unfit.Limit{}
		}
	case kind == change.Text && c.dataType == "char":
		return []unfit.Limit{unfit.Characters(c.size), unfit.Unpadded}
	case kind == change.Text && c.dataType == "enum":
		return []unfit.Limit{unfit.OneOf(statement.Labels(c.fullType))}
	case kind == change.Text && c.dataType == "set":
		return []unfit.Limit{unfit.SomeOf(statement.Labels(c.fullType))}
	case kind == change.Int && c.dataType == "year":
		return []unfit.Limit{unfit.Matches(years, "a year that is not from 1901 to 2155")}
	case kind == change.Bytes && c.dataType == "binary", kind == change.Bits && c.dataType == "bit":
		return []unfit.Limit{unfit.Length(c.size)}
	case source.Native.Type == "interval" && c.dataType == "time" && c.scale == 0:
		return []unfit.Limit{unfit.Matches(wholeSeconds, "an interval that is not in hours, minutes and whole seconds")}
	case kind == change.Decimal && source.Type.Size > 0 && source.Type.Scale == 0 && integerBits[c.dataType] > 0:
		return []unfit.Limit{c.integerLimit()}
	}
	return nil
}

func (c *sinkColumn) integerLimit() unfit.Limit {
	return unfit.Integer(integerBits[c.dataType], strings.Contains(c.fullType, "unsigned"))
}

// isNarrower reports whether the column is an integer that lacks room for some of the source's.
func (c *sinkColumn) isNarrower(source change.Type) bool {
	bits := integerBits[c.dataType]
	return source.Kind == change.Int && bits > 0 && (bits < source.Size || strings.Contains(c.fullType, "unsigned"))
}

// IndexPrefixes returns the length of the prefix that an index on columns of another engine's table
// holds of each that it cannot hold whole, in a table that Baton has made.
func IndexPrefixes(table *change.Table, columns []int) map[int]int {
	made, prefixes := stringLengths(table), map[int]int{}
	for column, length := range keyLengths(table, columns) {
		if made[column] == 0 || made[column] > length {
			prefixes[column] = min(length, longestPrefix)
		}
	}
	return prefixes
}
