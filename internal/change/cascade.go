package change

import (
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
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

// plainCollation matches those that, on printable ASCII, ignore nothing but perhaps case and padding.
var plainCollation = regexp.MustCompile(`^(latin1_swedish|(ascii|latin1|utf8|utf8mb3|utf8mb4)_(general|unicode|unicode_520|0900|uca1400))(_nopad)?(_a[is])?_c[is]$`)

// MatchingOf says which texts a collation of MySQL takes for equal.
func MatchingOf(collation string) Matching {
	binary := strings.HasSuffix(collation, "_bin")
	return Matching{
		Text:           true,
		IgnoresPadding: !strings.Contains(collation, "_0900_") && !strings.Contains(collation, "_nopad_"),
		IgnoresCase:    strings.HasSuffix(collation, "_ci"),
		ASCIIOnly:      !binary,
		Unknown:        !binary && !plainCollation.MatchString(collation),
	}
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

// Cause unpacks a Cascade.
func (c Change) Cause() Cause {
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
// it. The groups are those of CascadeGroups. A cascade ends the fold of its own group only: the
// changes to all tables that none reaches come first, as one run.
func (b *Buffer) Folds(groups []int) iter.Seq2[iter.Seq[Change], []Cause] {
	return func(yield func(iter.Seq[Change], []Cause) bool) {
		reached := map[int][]Change{} // by group
		if slices.ContainsFunc(groups, func(group int) bool { return group != 0 }) {
			for c := range b.All() {
				if c.Op == Cascade {
					reached[groups[c.Table]] = nil
				}
			}
		}
		if len(reached) == 0 {
			yield(b.All(), nil)
			return
		}
		var others []Change
		for c := range b.All() {
			if changes, found := reached[groups[c.Table]]; found {
				reached[groups[c.Table]] = append(changes, c)
			} else {
				others = append(others, c)
			}
		}
		if !yield(slices.Values(others), nil) {
			return
		}
		for _, group := range slices.Sorted(maps.Keys(reached)) {
			for rest := reached[group]; len(rest) > 0; {
				var run []Change
				var causes []Cause
				if run, causes, rest = nextRun(rest); !yield(slices.Values(run), causes) {
					return
				}
			}
		}
	}
}

// nextRun takes the changes before the first cascade, and the cascades that directly follow them.
func nextRun(changes []Change) (run []Change, causes []Cause, rest []Change) {
	first := slices.IndexFunc(changes, func(c Change) bool { return c.Op == Cascade })
	if first < 0 {
		return changes, nil, nil
	}
	for rest = changes[first:]; len(rest) > 0 && rest[0].Op == Cascade; rest = rest[1:] {
		causes = append(causes, rest[0].Cause())
	}
	return changes[:first], causes, rest
}
