package adapter

import (
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

const (
	users = iota
	tags
	logs
	orders
	lines
)

func conflictTables() []change.Table {
	keyed := func(name string, key change.Kind, parents ...string) change.Table {
		table := change.Table{Name: change.Name{Name: name}, Key: []int{0}, Columns: []change.Column{{Type: change.Type{Kind: key}}, {}}}
		for _, parent := range parents {
			table.References = append(table.References, change.Reference{Parent: change.Name{Name: parent}})
		}
		return table
	}
	return []change.Table{
		users: keyed("users", change.Int), tags: keyed("tags", change.Text), logs: {Columns: make([]change.Column, 2)},
		orders: keyed("orders", change.Int, "users"), lines: keyed("lines", change.Int, "orders"),
	}
}

// spelled packs values that are separated by spaces. A dash is NULL.
func spelled(values string) (row change.Row) {
	for value := range strings.FieldsSeq(values) {
		if value == "-" {
			row = row.AppendNull()
		} else {
			row = row.AppendString(value)
		}
	}
	return row
}

func TestWhichChangesWait(t *testing.T) {
	insert := func(table int, row string) change.Change {
		return change.Change{Table: table, Op: change.Insert, New: spelled(row)}
	}
	update := func(table int, before, after string) change.Change {
		return change.Change{Table: table, Op: change.Update, Old: spelled(before), New: spelled(after)}
	}
	remove := func(table int, row string) change.Change {
		return change.Change{Table: table, Op: change.Delete, Old: spelled(row)}
	}
	type changes = []change.Change
	for _, test := range []struct {
		name          string
		first, second changes
		replay        bool
		waits         []bool
	}{
		{"the same key", changes{insert(users, "1 a")}, changes{update(users, "", "1 b"), insert(users, "2 c"), insert(orders, "1 a")}, false, []bool{true, false, false}},
		{"a key that was left", changes{update(users, "1 a", "2 a")}, changes{insert(users, "1 b"), remove(users, "2 -")}, false, []bool{true, true}},
		{"behind a change that waits", changes{insert(users, "1 a")}, changes{update(users, "1 a", "2 b"), remove(users, "2 -")}, false, []bool{true, true}},
		{"within one segment", changes{insert(users, "1 a")}, changes{insert(users, "2 b"), remove(users, "2 -")}, false, []bool{false, false}},
		{"a unique value", changes{insert(users, "1 a"), insert(users, "2 -")}, changes{insert(users, "3 a"), insert(users, "4 -")}, false, []bool{true, false}},
		{"a value that need not be unique", changes{insert(orders, "1 a")}, changes{insert(orders, "2 a")}, false, []bool{false}},
		{"after a truncate", changes{{Table: users, Op: change.Truncate}}, changes{insert(users, "1 a"), insert(tags, "a a")}, false, []bool{true, false}},
		{"around a truncate", changes{insert(users, "1 a")}, changes{insert(users, "2 b"), {Table: users, Op: change.Truncate}, insert(users, "3 c")}, false, []bool{false, true, true}},
		{"without a key", changes{insert(logs, "1 a")}, changes{insert(logs, "1 a"), remove(logs, "2 b"), insert(logs, "3 c")}, false, []bool{false, true, true}},
		{"a cascade", changes{insert(lines, "1 a")}, changes{remove(users, "1 -"), change.Cause{Table: orders, Old: spelled("1")}.Change(nil), insert(lines, "2 b")}, false, []bool{false, true, true}},
		{"text keys", changes{remove(tags, "a -")}, changes{insert(tags, "A a")}, false, []bool{false}},
		{"text keys in a replay", changes{remove(tags, "a -"), remove(users, "1 -")}, changes{insert(tags, "A a"), insert(users, "2 a")}, true, []bool{true, false}},
	} {
		t.Run(test.name, func(t *testing.T) {
			found := newConflicts(conflictTables(), func(table int) [][]int { return map[int][][]int{users: {{1}}}[table] })
			for _, c := range test.first {
				if found.mustWait(c, 1, test.replay) {
					t.Error("a change of the first segment waits")
				}
			}
			var waits []bool
			for _, c := range test.second {
				waits = append(waits, found.mustWait(c, 2, test.replay))
			}
			if !slices.Equal(waits, test.waits) {
				t.Errorf("the second segment's changes wait: %v, want %v", waits, test.waits)
			}
		})
	}
}
