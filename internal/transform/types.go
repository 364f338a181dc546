package transform

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// sqlType is a type that a job may ask for.
type sqlType struct {
	// spelling is the name as the sink's catalog has it. A %s stands for the numbers in parentheses, if it takes any.
	spelling string
	change.Type
	// numbers are those that it has if the job gives none. A time without them keeps the source's precision.
	numbers string
}

func plain(spelling string, kind change.Kind) sqlType {
	return sqlType{spelling: spelling, Type: change.Type{Kind: kind}}
}

func sized(spelling string, kind change.Kind, bits int) sqlType {
	return sqlType{spelling: spelling, Type: change.Type{Kind: kind, Size: bits}}
}

func numbered(spelling string, kind change.Kind, byDefault string) sqlType {
	return sqlType{spelling: spelling, Type: change.Type{Kind: kind}, numbers: byDefault}
}

// required stands for the numbers of a type that cannot do without them.
const required = "required"

// Each key lists the names of one type.
var (
	postgresTypes = map[string]sqlType{
		"boolean, bool":                          plain("boolean", change.Bool),
		"smallint, int2":                         sized("smallint", change.Int, 16),
		"integer, int, int4":                     sized("integer", change.Int, 32),
		"bigint, int8":                           sized("bigint", change.Int, 64),
		"numeric, decimal":                       plain("numeric%s", change.Decimal),
		"real, float4":                           sized("real", change.Float, 32),
		"double precision, float8":               sized("double precision", change.Float, 64),
		"text":                                   plain("text", change.Text),
		"varchar, character varying":             plain("character varying%s", change.Text),
		"char, character":                        numbered("character%s", change.Text, "1"),
		"bytea":                                  plain("bytea", change.Bytes),
		"uuid":                                   plain("uuid", change.UUID),
		"json":                                   plain("json", change.JSON),
		"jsonb":                                  plain("jsonb", change.JSON),
		"date":                                   plain("date", change.Date),
		"timestamp, timestamp without time zone": plain("timestamp%s without time zone", change.Timestamp),
		"timestamptz, timestamp with time zone":  plain("timestamp%s with time zone", change.Instant),
		"time, time without time zone":           plain("time%s without time zone", change.Time),
	}
	mysqlTypes = withUnsigned(map[string]sqlType{
		"boolean, bool":    plain("tinyint(1)", change.Bool),
		"tinyint":          sized("tinyint%s", change.Int, 8),
		"smallint":         sized("smallint%s", change.Int, 16),
		"mediumint":        sized("mediumint%s", change.Int, 24),
		"int, integer":     sized("int%s", change.Int, 32),
		"bigint":           sized("bigint%s", change.Int, 64),
		"decimal, numeric": numbered("decimal%s", change.Decimal, "10"),
		"float":            sized("float", change.Float, 32),
		"double":           sized("double", change.Float, 64),
		"varchar":          numbered("varchar%s", change.Text, required),
		"char":             numbered("char%s", change.Text, "1"),
		"text":             plain("text", change.Text),
		"mediumtext":       plain("mediumtext", change.Text),
		"longtext":         plain("longtext", change.Text),
		"varbinary":        numbered("varbinary%s", change.Bytes, required),
		"binary":           numbered("binary%s", change.Bytes, "1"),
		"blob":             plain("blob", change.Bytes),
		"mediumblob":       plain("mediumblob", change.Bytes),
		"longblob":         plain("longblob", change.Bytes),
		"json":             plain("json", change.JSON),
		"date":             plain("date", change.Date),
		"datetime":         plain("datetime%s", change.Timestamp),
		"timestamp":        plain("timestamp%s", change.Instant),
		"time":             plain("time%s", change.Duration),
	})
	// Any other sink makes its own type of the logical one, as it does for a source's column of that type.
	standardTypes = map[string]sqlType{
		"boolean, bool":                         plain("boolean", change.Bool),
		"tinyint":                               sized("tinyint", change.Int, 8),
		"smallint":                              sized("smallint", change.Int, 16),
		"int, integer":                          sized("int", change.Int, 32),
		"bigint":                                sized("bigint", change.Int, 64),
		"decimal, numeric":                      numbered("decimal%s", change.Decimal, required),
		"float, real":                           sized("float", change.Float, 32),
		"double, double precision":              sized("double", change.Float, 64),
		"text, string":                          plain("text", change.Text),
		"varchar":                               plain("varchar%s", change.Text),
		"bytea, blob":                           plain("bytea", change.Bytes),
		"uuid":                                  plain("uuid", change.UUID),
		"json":                                  plain("json", change.JSON),
		"date":                                  plain("date", change.Date),
		"datetime, timestamp":                   plain("datetime%s", change.Timestamp),
		"timestamptz, timestamp with time zone": plain("timestamptz%s", change.Instant),
	}
)

func withUnsigned(types map[string]sqlType) map[string]sqlType {
	for names, t := range maps.Clone(types) {
		if t.Kind == change.Int {
			t.spelling, t.Unsigned = t.spelling+" unsigned", true
			types[strings.ReplaceAll(names, ",", " unsigned,")+" unsigned"] = t
		}
	}
	return types
}

func typesOf(sink change.Engine) map[string]sqlType {
	switch sink {
	case change.Postgres:
		return postgresTypes
	case change.MySQL:
		return mysqlTypes
	default:
		return standardTypes
	}
}

// typeNames lists one name for each type of a sink.
func typeNames(sink change.Engine) (names []string) {
	for all, t := range typesOf(sink) {
		name, _, _ := strings.Cut(all, ", ")
		if t.numbers == required {
			name += "(n)"
		}
		if !t.Unsigned {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

var typeNumbers = regexp.MustCompile(` ?\((.*)\)`)

// parseType reads a type that the job's validation has let through, for a column of the source's
// type. If the sink has no such type that Baton can fill exactly, the logical one is zero.
func parseType(sink change.Engine, text string, source change.Type) (spelled string, logical change.Type) {
	name, numbers := typeNumbers.ReplaceAllString(strings.ToLower(text), ""), ""
	if match := typeNumbers.FindStringSubmatch(text); match != nil {
		numbers = strings.ReplaceAll(match[1], " ", "")
	}
	for names, t := range typesOf(sink) {
		if slices.Contains(strings.Split(names, ", "), name) {
			spelled, logical = t.with(cmp.Or(numbers, t.numbers), source)
		}
	}
	return cmp.Or(spelled, text), logical
}

const maxTimeScale = 6

func isTime(kind change.Kind) bool {
	return slices.Contains([]change.Kind{change.Timestamp, change.Instant, change.Time, change.Duration}, kind)
}

// with returns nothing for numbers that the type cannot have.
func (t sqlType) with(numbers string, source change.Type) (spelled string, logical change.Type) {
	if isTime(t.Kind) && numbers == "" {
		numbers = strconv.Itoa(min(source.Scale, maxTimeScale))
	}
	if numbers == "" {
		return strings.Replace(t.spelling, "%s", "", 1), t.Type
	}
	firstText, secondText, two := strings.Cut(numbers, ",")
	first, err := strconv.Atoi(firstText)
	second, _ := strconv.Atoi(secondText) // zero if there is none
	logical, numbers = t.Type, strconv.Itoa(first)
	switch {
	case err != nil, !strings.Contains(t.spelling, "%s"), two && t.Kind != change.Decimal, second > first,
		isTime(t.Kind) && first > maxTimeScale, !isTime(t.Kind) && first == 0:
		return "", change.Type{}
	case isTime(t.Kind):
		logical.Scale = first
	case t.Kind == change.Decimal:
		logical.Size, logical.Scale, numbers = first, second, fmt.Sprintf("%d,%d", first, second)
	case t.Kind != change.Int: // whose number is only a width for display
		logical.Size = first
	}
	return fmt.Sprintf(t.spelling, "("+numbers+")"), logical
}
