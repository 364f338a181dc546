package adapter

import (
	"slices"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/baton-cdc/baton/internal/change"
)

// markedKeys has the keys that a batch marks as deleted. The folder tells keys apart by their bytes, but
// a sink may take "ann" and "Ann", or 1.0 and 1.00, for one. A row that is kept under one spelling must
// then be written before the row that replaces it under another.
type markedKeys map[outline][]string

// outline is what all spellings of a key have in common. Different keys may have the same one.
type outline struct {
	table   int
	letters string
}

// outlineOf returns false for a table whose keys have only one spelling.
func outlineOf(index int, table *change.Table, row change.Row) (outline, bool) {
	varies := func(column int) bool {
		kind := table.Columns[column].Type.Kind
		isOwn := table.Columns[column].Name == change.SourceColumn
		return !isOwn && (kind == change.Text || kind == change.Decimal || kind == change.Other)
	}
	if !slices.ContainsFunc(table.Key, varies) {
		return outline{}, false
	}
	var letters []rune
	for _, column := range table.Key {
		text := row.At(column).Data
		if table.Columns[column].Type.Kind == change.Decimal {
			text = change.TrimFraction(text)
		}
		for _, r := range string(norm.NFKD.Bytes(text)) {
			if unicode.IsLetter(r) || unicode.IsDigit(r) {
				letters = append(letters, unicode.ToLower(r))
			}
		}
	}
	return outline{index, string(letters)}, true
}

func (m markedKeys) add(index int, table *change.Table, row change.Row) {
	if at, varies := outlineOf(index, table, row); varies {
		if key := string(table.AppendKey(nil, row)); !slices.Contains(m[at], key) {
			m[at] = append(m[at], key)
		}
	}
}

// resembles reports whether a marked key may be another spelling of a row's.
func (m markedKeys) resembles(index int, table *change.Table, row change.Row) bool {
	if len(m) == 0 {
		return false
	}
	at, varies := outlineOf(index, table, row)
	return varies && slices.ContainsFunc(m[at], func(key string) bool { return key != string(table.AppendKey(nil, row)) })
}
