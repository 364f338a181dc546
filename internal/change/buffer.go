package change

import (
	"iter"
	"slices"
)

// Buffer holds changes in order, packed into one slice that it reuses.
type Buffer struct {
	data   []byte
	count  int
	starts []txnStart
	lent   *Change // stands in for data
	// omitted has, in order, the places of the changes that a view leaves out.
	omitted []int
}

// Lend returns a buffer of one change without copying its rows. It must only be read.
func Lend(c Change) *Buffer { return &Buffer{count: 1, lent: &c} }

// Mark is a point between two changes of a Buffer.
type Mark struct{ bytes, count int }

const (
	// bookkeepingBytes is about what folding and applying spend on a change besides its values.
	bookkeepingBytes = 160
	// growthBytes is the most by which a buffer grows ahead of its need.
	growthBytes = 4 << 20
	// keptBytes is the most memory that a reset buffer holds on to after an outsized row.
	keptBytes = 32 << 20
)

// Add copies a change into the buffer.
func (b *Buffer) Add(c Change) {
	if len(b.starts) == 0 || b.starts[len(b.starts)-1].txn != c.Txn {
		b.starts = append(b.starts, txnStart{first: b.count, txn: c.Txn})
	}
	// Left to append, a buffer of several megabytes would be allocated five times over on its way there.
	if cap(b.data)-len(b.data) < len(c.Old)+len(c.New)+bookkeepingBytes {
		b.data = slices.Grow(b.data, min(len(b.data), growthBytes))
	}
	b.data = c.Pack(b.data)
	b.count++
}

// Len returns the number of changes.
func (b *Buffer) Len() int { return b.count - len(b.omitted) }

// Cost estimates the memory that the changes take on their way to the sink.
func (b *Buffer) Cost() int {
	if b.lent != nil {
		return len(b.lent.Old) + len(b.lent.New) + bookkeepingBytes
	}
	return b.End().Cost()
}

// End marks the point after the last change.
func (b *Buffer) End() Mark { return Mark{len(b.data), b.count} }

// Empty reports whether no change precedes the mark.
func (m Mark) Empty() bool { return m.count == 0 }

// Cost is that of the changes that precede the mark.
func (m Mark) Cost() int { return m.bytes + m.count*bookkeepingBytes }

// MoveTail replaces the contents of dst with the changes after the mark, and removes them from b.
func (b *Buffer) MoveTail(from Mark, dst *Buffer) {
	dst.Reset()
	dst.data, dst.count = append(dst.data, b.data[from.bytes:]...), b.count-from.count
	dst.starts = b.startsFrom(from, dst.starts)
	b.data, b.count, b.starts = b.data[:from.bytes], from.count, b.startsBefore(from)
}

// Between returns a view of the changes between two marks. It must only be read.
func (b *Buffer) Between(from, to Mark) *Buffer {
	head := Buffer{count: to.count, starts: b.startsBefore(to)}
	return &Buffer{data: b.data[from.bytes:to.bytes], count: to.count - from.count, starts: head.startsFrom(from, nil)}
}

// Without returns a view that lacks the changes at these places, which ascend from zero. It is only for reading the changes.
func (b *Buffer) Without(places []int) *Buffer {
	view := *b
	view.omitted = places
	return &view
}

// Reset empties the buffer. Rows taken from it become invalid.
func (b *Buffer) Reset() {
	if cap(b.data) > keptBytes {
		b.data = nil
	}
	clear(b.starts)
	b.data, b.count, b.starts = b.data[:0], 0, b.starts[:0]
}

// Trim gives up the buffer's spare memory if it has more than so many bytes, and its changes take less.
func (b *Buffer) Trim(bytes int) {
	if cap(b.data) > bytes && len(b.data) < bytes/2 {
		b.data, b.starts = append([]byte(nil), b.data...), append([]txnStart(nil), b.starts...)
	}
}

// OnlyInserts reports whether the buffer holds no other kind of change. Its rows then all have different keys.
func (b *Buffer) OnlyInserts() bool {
	for c := range b.All() {
		if c.Op != Insert {
			return false
		}
	}
	return true
}

// All yields the changes in order. Their rows point into the buffer.
func (b *Buffer) All() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		if b.lent != nil {
			yield(*b.lent)
			return
		}
		starts, omitted := b.starts, b.omitted
		for n, rest := 0, b.data; len(rest) > 0; n++ {
			if len(starts) > 1 && starts[1].first == n {
				starts = starts[1:]
			}
			c, size := Unpack(rest)
			c.Txn, rest = starts[0].txn, rest[size:]
			if len(omitted) > 0 && omitted[0] == n {
				omitted = omitted[1:]
			} else if !yield(c) {
				return
			}
		}
	}
}
