package task

import (
	"cmp"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
)

// Notes has at most one note for each table.
type Notes map[change.Name]TableNote

// Sorted lists the notes by schema and table.
func (n Notes) Sorted() []TableNote {
	return slices.SortedFunc(maps.Values(n), func(a, b TableNote) int {
		return cmp.Or(cmp.Compare(a.Table.Schema, b.Table.Schema), cmp.Compare(a.Table.Name, b.Table.Name))
	})
}
