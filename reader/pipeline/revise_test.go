package pipeline

import (
	"slices"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
)

func postgresTable(name string) change.Table {
	return change.Table{Name: change.Name{Schema: "public", Name: name}, Engine: change.Postgres}
}

func TestATableGivesUpItsNameBeforeAnotherTakesIt(t *testing.T) {
	var revisions []source.Revision
	for i, names := range [][2]string{{"next", "t"}, {"same", "same"}, {"t", "old"}, {"old", "older"}} {
		revisions = append(revisions, source.Revision{Table: i, Altered: &change.Alteration{Before: postgresTable(names[0]), After: postgresTable(names[1])}})
	}
	var order []int
	for _, revision := range namesFreedFirst(revisions) {
		order = append(order, revision.Table)
	}
	if want := []int{3, 2, 0, 1}; !slices.Equal(order, want) {
		t.Errorf("the order is %v, want %v", order, want)
	}
}

func TestStateThatASwapDamagedCopiesTheTableOnce(t *testing.T) {
	live := func(name string) member { return member{Table: transform.Table{Source: postgresTable(name)}} }
	state := streamState{
		Live: lane{Members: []member{live("t"), live("other")}},
		Away: []away{{Name: postgresTable("u").Name, Reason: "it was renamed to public.t", Left: true}},
	}
	if !state.recoverSwapped() || len(state.Live.Members) != 1 || state.Away[1].Name.Name != "t" || state.Away[1].Left {
		t.Fatalf("t, and only t, should wait for a copy: %+v", state)
	}
	state.Live.Members = append(state.Live.Members, live("t"))
	if state.recoverSwapped() {
		t.Error("the same damage was found again")
	}
}
