package mysqlconn

import (
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Ident quotes a name, or the parts of a qualified one.
func Ident(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = "`" + strings.ReplaceAll(part, "`", "``") + "`"
	}
	return strings.Join(quoted, ".")
}

// ColumnList quotes the names of some of a table's columns.
func ColumnList(table *change.Table, columns []int) string {
	names := table.ColumnNames(columns)
	for i, name := range names {
		names[i] = Ident(name)
	}
	return strings.Join(names, ", ")
}

// Literal quotes UTF-8 text so that it means the same under any sql_mode.
func Literal(text string) string {
	// The mode decides what a backslash does and, on MariaDB, whether '' is NULL.
	if text == "" || strings.ContainsAny(text, "\\\x00") {
		return "_utf8mb4 " + BytesLiteral([]byte(text))
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

// BytesLiteral quotes a binary string.
func BytesLiteral(data []byte) string { return "X'" + hex.EncodeToString(data) + "'" }

var plainNumber = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

// NumberLiteral spells a number so that it is compared exactly, as a quoted one would not be. Anything else is NULL.
func NumberLiteral(text []byte) string {
	if !plainNumber.Match(text) {
		return "NULL"
	}
	return string(text)
}
