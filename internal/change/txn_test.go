package change

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestChangesKeepTheirTransactionsWhereverABufferIsDivided(t *testing.T) {
	txnsOf := func(b *Buffer) (txns []*Txn) {
		for c := range b.All() {
			txns = append(txns, c.Txn)
		}
		return txns
	}
	rapid.Check(t, func(t *rapid.T) {
		var buffer, moved Buffer
		var want []*Txn
		marks := []Mark{{}}
		for _, size := range rapid.SliceOfN(rapid.IntRange(1, 3), 0, 5).Draw(t, "sizes") {
			txn := new(Txn)
			for range size {
				buffer.Add(Change{Op: Truncate, Txn: txn})
				want, marks = append(want, txn), append(marks, buffer.End())
			}
		}
		at := rapid.IntRange(0, len(want)).Draw(t, "at")
		head, tail := buffer.Between(Mark{}, marks[at]), buffer.Between(marks[at], buffer.End())
		if !slices.Equal(txnsOf(head), want[:at]) || !slices.Equal(txnsOf(tail), want[at:]) {
			t.Fatal("Between gave a change another transaction")
		}
		buffer.MoveTail(marks[at], &moved)
		next := new(Txn)
		buffer.Add(Change{Op: Truncate, Txn: next})
		if !slices.Equal(txnsOf(&buffer), append(want[:at:at], next)) || !slices.Equal(txnsOf(&moved), want[at:]) {
			t.Fatal("MoveTail gave a change another transaction")
		}
	})
}
