package replay

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/baton-cdc/baton/internal/change"
)

func TestEventsInAnyOrderEndAtTheSameRows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keyed := rapid.Bool().Draw(t, "keyed")
		table := New(keyed, rapid.SampledFrom([]int{400, 1 << 20}).Draw(t, "budget"))
		defer table.Close()
		var events []Event
		want, rowOf := map[string]int{}, map[string]string{}
		for order := range uint64(rapid.IntRange(0, 40).Draw(t, "events")) {
			identity := fmt.Sprint(rapid.IntRange(0, 9).Draw(t, "identity"))
			e, action := Event{Identity: []byte(identity), Order: order}, rapid.IntRange(0, 19).Draw(t, "action")
			if action == 19 {
				table.Truncate(order)
				clear(want)
				continue
			}
			removes := action > 12 && want[rowOf[identity]] > 0
			if removes || keyed && want[rowOf[identity]] > 0 {
				want[rowOf[identity]]--
			}
			if !removes {
				rowOf[identity] = identity
				if keyed {
					rowOf[identity] += fmt.Sprint(":", order)
				}
				e.Row = change.Row(rowOf[identity])
				want[rowOf[identity]]++
			}
			events = append(events, e)
		}
		for _, e := range rapid.Permutation(events).Draw(t, "arrival") {
			if err := table.Add(e); err != nil {
				t.Fatal(err)
			}
		}
		got := map[string]int{}
		err := table.Rows(func(row change.Row) error {
			got[string(row)]++
			return nil
		})
		maps.DeleteFunc(want, func(_ string, copies int) bool { return copies == 0 })
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %v and %v, want %v", got, err, want)
		}
	})
}

func TestTheEventsOfOneKeyTakeBoundedMemory(t *testing.T) {
	const budget = 400
	table := New(true, budget)
	table.depth = deepest
	for order := range uint64(1000) {
		if err := table.Add(Event{Identity: []byte("key"), Order: order, Row: change.Row(fmt.Sprint(order))}); err != nil {
			t.Fatal(err)
		}
	}
	if last := table.outcomes()["key"].last; len(table.held) > budget || string(last.Row) != "999" {
		t.Fatalf("it holds %d bytes, and the row %s", len(table.held), last.Row)
	}
}
