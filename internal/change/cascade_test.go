package change_test

import (
	"fmt"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

func TestAFoldEndsOnlyWhereACascadeCanReach(t *testing.T) {
	table := func(name, parent string) change.Table {
		made := change.Table{Name: change.Name{Name: name}}
		if parent != "" {
			made.References = []change.Reference{{Parent: change.Name{Name: parent}}}
		}
		return made
	}
	const grandchild, parent, child, sibling = 0, 1, 2, 3
	groups := change.CascadeGroups([]change.Table{table("g", "c"), table("p", ""), table("c", "p"), table("s", "p")})

	var changes change.Buffer
	for _, table := range []int{child, -1, parent, sibling, -1, grandchild, child} {
		if table < 0 {
			changes.Add(change.Cause{Table: child, Reference: 300, Old: change.Row(nil).AppendString("k")}.Change(nil))
		} else {
			changes.Add(change.Change{Table: table, Op: change.Truncate})
		}
	}
	got := ""
	for run, causes := range changes.Folds(groups) {
		for c := range run {
			got += fmt.Sprint(c.Table, " ")
		}
		for _, cause := range causes {
			got += fmt.Sprintf("%d/%d=%s ", cause.Table, cause.Reference, cause.Old.At(0).Data)
		}
		got += "| "
	}
	if want := "1 3 | 2 2/300=k 2/300=k | 0 2 | "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEffectsSpreadOnlyThroughWhatChanged(t *testing.T) {
	table := func(name, parent, referenced string, onDelete, onUpdate change.Action) change.Table {
		return change.Table{Name: change.Name{Name: name}, Columns: []change.Column{{Name: "id"}, {Name: "up"}}, References: []change.Reference{
			{Columns: []int{1}, Parent: change.Name{Name: parent}, ParentColumns: []string{referenced}, OnDelete: onDelete, OnUpdate: onUpdate},
		}}
	}
	tables := []change.Table{
		table("follows the nulls", "nulled", "up", "", change.Follow),
		table("refers to an id that stays", "nulled", "id", change.Follow, change.Follow),
		table("nulled", "tree", "id", change.SetNull, ""),
		table("tree", "tree", "id", change.Follow, ""),
	}
	effects := []*change.Effect{{}, {}, {}, {}}
	effects[3].Add(&tables[3].References[0], true)
	change.Spread(tables, effects)
	if got, want := fmt.Sprint(effects[0], effects[1], effects[2], effects[3]), "&{false [1]} &{false []} &{false [1]} &{true []}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
