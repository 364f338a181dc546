package change

import (
	"iter"
	"slices"
)

// Reference is a foreign key through which the source changes a table's rows without logging it.
type Reference struct {
	Name          string   `json:"name"`
	Columns       []int    `json:"columns"`
	Parent        Name     `json:"parent"` // need not be one of the job's tables
	ParentColumns []string `json:"parent_columns"`
	OnDelete      Action   `json:"on_delete,omitempty"`
	OnUpdate      Action   `json:"on_update,omitempty"`
	// Matching says, for each of Columns, which values the source takes to be equal.
	Matching []Matching `json:"matching"`
}

// Action is what becomes of a row whose parent is deleted or changes its key. The zero value is nothing.
type Action string

// The actions that change rows.
const (
	Follow  Action = "cascade"
	SetNull Action = "set null"
)

// Matching describes a collation to a sink that lacks it. The zero value is for a column that has none.
type Matching struct {
	Text           bool `json:"text,omitempty"`
	IgnoresPadding bool `json:"ignores_padding,omitempty"` // trailing spaces
	IgnoresCase    bool `json:"ignores_case,omitempty"`
	// ASCIIOnly means that the above tells the whole truth only for printable ASCII; Unknown, not even for that.
	ASCIIOnly bool `json:"ascii_only,omitempty"`
	Unknown   bool `json:"unknown,omitempty"`
}

// Cause is the content of a Cascade: a parent row of one of a table's References lost its key.
type Cause struct {
	Table, Reference int
	// Old and New have a value for each column of the reference. New is nil if the parent was deleted.
	Old, New Row
}

// Change packs the cause, using the memory of scratch.
func (c Cause) Change(scratch Row) Change {
	reference := [2]byte{byte(c.Reference), byte(c.Reference >> 8)}
	return Change{Table: c.Table, Op: Cascade, Old: append(scratch[:0].Append(reference[:]), c.Old...), New: c.New}
}

func (c Change) cause() Cause {
	reference, old := c.Old.Next()
	return Cause{Table: c.Table, Reference: int(reference.Data[0]) | int(reference.Data[1])<<8, Old: old, New: c.New}
}

// CascadeGroups numbers the tables from 1 so that those through which one cascade can pass have
// the same number. It is 0 for a table that no cascade changes.
func CascadeGroups(tables []Table) []int {
	groups := make([]int, len(tables))
	changed := map[Name]int{}
	for i := range tables {
		if len(tables[i].References) > 0 {
			groups[i], changed[tables[i].Name] = i+1, i
		}
	}
	for child := range tables {
		for _, reference := range tables[child].References {
			parent, chained := changed[reference.Parent]
			if !chained {
				continue
			}
			from, to := groups[child], groups[parent]
			for i := range groups {
				if groups[i] == from {
					groups[i] = to
				}
			}
		}
	}
	return groups
}

// Folds yields the changes as runs that can each be folded, with the cascades to carry out after
// it. A run ends where a change needs an earlier cascade done. The groups are those of CascadeGroups.
func (b *Buffer) Folds(groups []int) iter.Seq2[iter.Seq[Change], []Cause] {
	return func(yield func(iter.Seq[Change], []Cause) bool) {
		if !slices.ContainsFunc(groups, func(group int) bool { return group != 0 }) {
			yield(b.All(), nil)
			return
		}
		var causes []Cause
		pending := map[int]bool{}
		start, end := 0, 0
		for c := range b.All() {
			if c.Op == Cascade {
				causes, pending[groups[c.Table]] = append(causes, c.cause()), true
			} else if pending[groups[c.Table]] {
				if !yield(withoutCascades(b.data[start:end]), causes) {
					return
				}
				clear(pending)
				start, causes = end, causes[:0]
			}
			end += headerBytes + len(c.Old) + len(c.New)
		}
		yield(withoutCascades(b.data[start:]), causes)
	}
}

func withoutCascades(data []byte) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for c := range (&Buffer{data: data}).All() {
			if c.Op != Cascade && !yield(c) {
				return
			}
		}
	}
}
