package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
)

// packed describes the splits of tables of these sizes. Those of a negative size need a boundary.
func packed(s *script, sizes ...int64) (splits []Task, shape string) {
	division := Division{SplitBytes: 800}
	for i, size := range sizes {
		t := table(fmt.Sprint("t", i))
		t.EstimatedBytes = max(size, -size)
		division.Ranges = append(division.Ranges, change.Ranges(t, nil, 1))
		split := Task{Path: []string{"copy-1", t.Name.String(), "1"}, Stage: Copying, Exact: size < 0, Ranges: []Range{{EstimatedRows: uint64(i)}}}
		split.Tables = []Table{{Definition: Definition{Name: t.Name}}}
		splits = append(splits, split)
	}
	splits = s.pack(splits, division)
	return splits, list("", splits, func(t Task) string { return fmt.Sprint(len(t.Tables)) })[1:]
}

func TestSmallTablesShareSplits(t *testing.T) {
	s := newScript(t, func(j *Job) { j.Spec.CopyParallelism = 1 })
	for want, sizes := range map[string][]int64{
		"1 1 1":       {1, 1, 1},
		"2 2":         {1, 1, 1, 1},
		"2 1 1 2":     {1, 101, 0, 1, 1, 1}, // one is large, and the size of another is not known
		"3 2 1":       {1, -1, 1, -1, 1, 1},
		"8 8 4":       slices.Repeat([]int64{100}, 20),
		"400 400 200": slices.Repeat([]int64{1}, 1000),
	} {
		_, got := packed(s, sizes...)
		s.same(got, want)
	}
	s = newScript(t, needing(sink.Needs{AlwaysReplay: true}), func(j *Job) { j.Spec.CopyParallelism = 1 })
	_, got := packed(s, 1, 1, 1, 1)
	s.same(got, "1 1 1 1")
}

func TestACopyIsAsLargeAsAllItsTables(t *testing.T) {
	measured := table("measured")
	measured.EstimatedBytes = 30
	division := Division{SplitBytes: 800, Ranges: [][]change.Range{
		change.Ranges(measured, nil, 1), change.Ranges(table("unmeasured"), []change.Row{change.Row(nil).AppendString("5")}, 1),
	}}
	if got := division.bytes(); got != 30+2*800 {
		t.Errorf("the copy has %d bytes", got)
	}
}

func TestAPackedSplitGivesUpAndCountsItsTablesOneByOne(t *testing.T) {
	s := newScript(t, func(j *Job) { j.Spec.CopyParallelism = 1 })
	splits, _ := packed(s, 1, 1, 1, 1, 1, 1)
	first := &splits[0]
	first.GiveUp(Removal{public("t1"), "it has changed", Repair})
	s.same(fmt.Sprint(first.GivenUp), fmt.Sprint([]Removal{{public("t1"), "it has changed", Repair}}))
	first.Done, first.Ranges[0].Rows, first.Ranges[1].Rows = true, 7, 8

	totals := newTotals(nil)
	totals.add(first)
	totals.add(&splits[1])
	var got []string
	for _, c := range totals.order.Tables {
		got = append(got, fmt.Sprintf("%s: %d of %d", c.Table, c.Rows, c.EstimatedRows))
	}
	s.same(fmt.Sprint(got, totals.order.Splits, totals.order.DoneRows), "[public.t0: 7 of 0 public.t2: 8 of 2 public.t3 and 2 more: 0 of 12] 2 15")
}
