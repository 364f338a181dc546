package change

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"unsafe"
)

// A batch lists its rows roughly in the order of their keys, so that the sink visits each page of
// its index, and often of its table, once. That is only a saving: no result depends on the order.

type ranked struct {
	rank uint64
	net  int32
}

// rank orders keys by the number or the first bytes in their first column.
func (t *Table) rank(key Row) uint64 {
	if len(t.Key) == 0 {
		return 0
	}
	first, _ := key.Next()
	if t.Columns[t.Key[0]].Type.Kind == Int {
		number, _ := strconv.ParseInt(unsafe.String(unsafe.SliceData(first.Data), len(first.Data)), 10, 64)
		return uint64(number) ^ 1<<63
	}
	var prefix [8]byte
	copy(prefix[:], first.Data)
	return binary.BigEndian.Uint64(prefix[:])
}

// sortByRank keeps the log's order among equal ranks.
func sortByRank(order []ranked) {
	slices.SortFunc(order, func(a, b ranked) int {
		if a.rank == b.rank {
			return cmp.Compare(a.net, b.net)
		}
		return cmp.Compare(a.rank, b.rank)
	})
}
