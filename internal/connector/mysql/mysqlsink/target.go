package mysqlsink

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
)

// target is a source table together with the sink table that takes its rows.
type target struct {
	source  change.Table
	found   *sinkTable
	name    string         // quoted
	columns []targetColumn // as the source orders them
	written []int          // the columns that the sink does not compute
	// recomputed are the columns that the sink computes although the source stores their values.
	recomputed []int
}

type targetColumn struct {
	*sinkColumn // nil if the sink lacks an Absent column
	quoted      string
	encode      encoder
}

// encoder appends the SQL for a value that is present.
type encoder func(sql, value []byte) []byte

func newTarget(source change.Table, found *sinkTable, version mysqlconn.Version) *target {
	t := &target{source: source, found: found, name: mysqlconn.Ident(found.name), columns: make([]targetColumn, len(source.Columns))}
	for i, column := range source.Columns {
		made := found.column(column.Name)
		if made == nil {
			continue
		}
		t.columns[i] = targetColumn{sinkColumn: made, quoted: mysqlconn.Ident(made.name), encode: encoderFor(column.Type, made, version)}
		if !made.generated {
			t.written = append(t.written, i)
		} else if isStored(column) {
			t.recomputed = append(t.recomputed, i)
		}
	}
	return t
}

// isStored reports whether a column's values are in the source's rows, and in its log.
func isStored(column change.Column) bool {
	return !column.Absent && !isVirtual(column.Native.Generated)
}

func isVirtual(generated string) bool { return strings.HasSuffix(generated, "VIRTUAL") }

// names lists the columns, quoted.
func (t *target) names(columns []int) string { return mysqlconn.ColumnList(&t.source, columns) }

func (t *target) quoted(columns []int) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = t.columns[column].quoted
	}
	return names
}

// spareName returns a name for a column of Baton's own that none of the table's has.
func (t *target) spareName(purpose string) string {
	name := reservedPrefix + purpose
	for t.found.column(name) != nil {
		name += "_"
	}
	return name
}

func (c *targetColumn) appendValue(sql []byte, value change.Value) []byte {
	if value.State != change.Present {
		return append(sql, "NULL"...)
	}
	return c.encode(sql, value.Data)
}

// appendValues adds some columns of a row, with commas between them. A trial takes stand-ins.
func (t *target) appendValues(sql []byte, values []change.Value, columns []int, trial bool, large *largeValues) []byte {
	for i, column := range columns {
		if i > 0 {
			sql = append(sql, ',')
		}
		if trial {
			if standIn := t.columns[column].standIn(values[column]); standIn != "" {
				sql = append(sql, standIn...)
				continue
			}
		}
		sql = large.appendValue(sql, &t.source.Columns[column], &t.columns[column], values[column])
	}
	return sql
}

// encoderFor spells values so that they are both stored and compared exactly. A quoted number, for
// one, would be compared as a double.
func encoderFor(source change.Type, column *sinkColumn, version mysqlconn.Version) encoder {
	isText := column.collation != ""
	switch kind := source.Kind; {
	case isText:
		return appendText
	case kind == change.Bytes:
		return appendBinary
	case kind == change.Bool:
		return appendBool
	case kind == change.Int, kind == change.Decimal:
		return appendNumber
	case kind == change.Float:
		return func(sql, value []byte) []byte { return appendFloat(sql, value, source.Size) }
	case kind == change.Bits:
		return appendBits
	case kind == change.Instant:
		return func(sql, value []byte) []byte { return appendText(sql, bytes.TrimSuffix(value, []byte("+00"))) }
	case column.dataType == "json" && !version.MariaDB:
		return appendJSON
	default:
		return appendText
	}
}

// appendText relies on the session's sql_mode, in which a backslash escapes.
func appendText(sql, text []byte) []byte {
	sql = append(sql, '\'')
	if bytes.IndexByte(text, '\'') < 0 && bytes.IndexByte(text, '\\') < 0 {
		return append(append(sql, text...), '\'')
	}
	sql = slices.Grow(sql, len(text))
	for _, b := range text {
		if b == '\'' || b == '\\' {
			sql = append(sql, b)
		}
		sql = append(sql, b)
	}
	return append(sql, '\'')
}

func appendBinary(sql, data []byte) []byte { return appendText(append(sql, "_binary"...), data) }

func appendBool(sql, value []byte) []byte {
	if string(value) == "t" {
		return append(sql, '1')
	}
	return append(sql, '0')
}

// appendNumber quotes what is not a number, such as NaN, for the server to refuse.
func appendNumber(sql, value []byte) []byte {
	digits := bytes.TrimPrefix(value, []byte("-"))
	if len(digits) == 0 || slices.ContainsFunc(digits, func(b byte) bool { return b != '.' && (b < '0' || b > '9') }) {
		return appendText(sql, value)
	}
	// The server keeps only so many digits of a literal, and zeros count.
	if len(value) > maxDecimalScale && bytes.IndexByte(value, '.') > 0 {
		value = bytes.TrimSuffix(bytes.TrimRight(value, "0"), []byte("."))
	}
	return append(sql, value...)
}

// appendFloat writes a double, which is how the server reads and compares a float too.
func appendFloat(sql, value []byte, bits int) []byte {
	parsed, err := strconv.ParseFloat(string(value), bits)
	if err != nil || strings.ContainsAny(string(value), "IN") {
		return appendText(sql, value)
	}
	return strconv.AppendFloat(sql, parsed, 'e', -1, 64)
}

func appendBits(sql, value []byte) []byte {
	parsed, err := strconv.ParseUint(string(value), 2, 64)
	if err != nil {
		return appendText(sql, value)
	}
	return strconv.AppendUint(sql, parsed, 10)
}
