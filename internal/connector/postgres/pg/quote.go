package pg

import (
	"encoding/hex"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/change"
)

// Ident quotes an identifier.
func Ident(name string) string { return pgx.Identifier{name}.Sanitize() }

// Qualified quotes a name with its schema.
func Qualified(name change.Name) string { return pgx.Identifier{name.Schema, name.Name}.Sanitize() }

// Literal quotes a string for a session with standard_conforming_strings on.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// ColumnList quotes the names of some of a table's columns.
func ColumnList(table *change.Table, columns []int) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = Ident(table.Columns[column].Name)
	}
	return strings.Join(names, ", ")
}

// AppendText adds a value as PostgreSQL spells it. Only bytes differ from the form in a change.Row.
func AppendText(dst []byte, kind change.Kind, data []byte) []byte {
	if kind == change.Bytes {
		return hex.AppendEncode(append(dst, `\x`...), data)
	}
	return append(dst, data...)
}
