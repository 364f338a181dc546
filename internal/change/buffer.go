package change

import "iter"

// Buffer holds changes in order, packed into one slice that it reuses.
type Buffer struct {
	data   []byte
	count  int
	starts []txnStart
	lent   *Change // stands in for data
}

// Lend returns a buffer of one change without copying its rows. It must only be read.
func Lend(c Change) *Buffer { return &Buffer{count: 1, lent: &c} }

// Mark is a point between two changes of a Buffer.
type Mark struct{ bytes, count int }

const (
	// bookkeepingBytes is about what folding and applying spend on a change besides its values.
	bookkeepingBytes = 160
	// keptBytes is the most memory that a reset buffer holds on to after an outsized row.
	keptBytes = 32 << 20
)

// Add copies a change into the buffer.
func (b *Buffer) Add(c Change) {
	if len(b.starts) == 0 || b.starts[len(b.starts)-1].txn != c.Txn {
		b.starts = append(b.starts, txnStart{first: b.count, txn: c.Txn})
	}
	b.data = c.Pack(b.data)
	b.count++
}

// Len returns the number of changes.
func (b *Buffer) Len() int { return b.count }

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

// Cut returns views of the changes before the mark and after it. They must only be read.
func (b *Buffer) Cut(at Mark) (head, tail Buffer) {
	head = Buffer{data: b.data[:at.bytes], count: at.count, starts: b.startsBefore(at)}
	tail = Buffer{data: b.data[at.bytes:], count: b.count - at.count, starts: b.startsFrom(at, nil)}
	return head, tail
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

// All yields the changes in order. Their rows point into the buffer.
func (b *Buffer) All() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		if b.lent != nil {
			yield(*b.lent)
			return
		}
		starts := b.starts
		for n, rest := 0, b.data; len(rest) > 0; n++ {
			if len(starts) > 1 && starts[1].first == n {
				starts = starts[1:]
			}
			c, size := Unpack(rest)
			c.Txn, rest = starts[0].txn, rest[size:]
			if !yield(c) {
				return
			}
		}
	}
}
