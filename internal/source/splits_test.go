package source

import (
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/offsets"
)

// judge stands for a server whose boundaries say outright whether they hold the transaction.
type judge struct{}

func (judge) Holds(boundary Boundary) (bool, error) { return string(boundary) == "true", nil }

func (judge) Reached(_ int, row change.Row, bounds []change.Row) (reached int, _ error) {
	for _, bound := range bounds {
		if number(row) >= number(bound) {
			reached++
		}
	}
	return reached, nil
}

func number(row change.Row) int {
	n, _ := strconv.Atoi(string(row.At(0).Data))
	return n
}

func key(n int) change.Row { return change.Row(nil).AppendString(strconv.Itoa(n)) }

type collector struct {
	Receiver
	ops []change.Op
}

func (*collector) Heard(bool) {}

func (c *collector) Change(delivered change.Change) error {
	c.ops = append(c.ops, delivered.Op)
	return nil
}

func TestEachKeyIsJudgedByItsOwnSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const lowest, width = -1000, 7
		kind := rapid.SampledFrom([]change.Kind{change.Int, change.Text}).Draw(t, "kind")
		tables := []change.Table{{Columns: []change.Column{{Type: change.Type{Kind: kind}}}, Key: []int{0}}}
		holds := rapid.SliceOfN(rapid.Bool(), 1, 300).Draw(t, "holds")
		splits := make([]Split, len(holds))
		for i := range splits {
			splits[i] = Split{Lower: key(lowest + i*width), Boundary: Boundary(strconv.FormatBool(holds[i]))}
		}
		splits[0].Lower = nil
		held := func(n int) bool { return holds[min(max(n-lowest, 0)/width, len(holds)-1)] }
		keys := rapid.IntRange(lowest-10, lowest+len(holds)*width+10)
		from, to := keys.Draw(t, "from"), keys.Draw(t, "to")

		var got collector
		options := ReadOptions{ReplayUntil: offsets.LSN(1), Splits: map[int][]Split{0: splits}}
		if err := SkipCopied(&got, tables, options, judge{}).Change(change.Change{Op: change.Update, Old: key(from), New: key(to)}); err != nil {
			t.Fatal(err)
		}
		want := map[[2]bool][]change.Op{{false, false}: {change.Update}, {false, true}: {change.Delete}, {true, false}: {change.Insert}}
		if want := want[[2]bool{held(from), held(to)}]; !slices.Equal(got.ops, want) {
			t.Fatalf("the update became %v, want %v", got.ops, want)
		}
	})
}
