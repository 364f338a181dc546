package change

import (
	"time"

	"github.com/baton-cdc/baton/offsets"
)

// Txn is a transaction of the source, or the snapshot that a copy reads. All of its changes point
// to the same Txn, which is never modified.
type Txn struct {
	// ID is the source's own: a transaction id in decimal, or a GTID. It is empty if there is none.
	ID string
	// Time is when the source committed the transaction, or when the copy began to read.
	Time time.Time
	// At is where the log has it: the LSN of its commit, or the file position of its start. It is nil for a copy.
	At offsets.Position
	// Server is the server_id of the MySQL server that first logged it.
	Server uint32
}

// txnStart is the point of a Buffer from which its changes belong to a transaction.
type txnStart struct {
	first int // the number of changes before it
	txn   *Txn
}

// startsFrom appends to dst those of the buffer's starts that a buffer of its changes after the mark needs.
func (b *Buffer) startsFrom(from Mark, dst []txnStart) []txnStart {
	if from.count == b.count {
		return dst
	}
	at := len(b.starts) - 1
	for b.starts[at].first > from.count {
		at--
	}
	for _, start := range b.starts[at:] {
		dst = append(dst, txnStart{first: max(start.first-from.count, 0), txn: start.txn})
	}
	return dst
}

// startsBefore returns the starts of the changes before the mark.
func (b *Buffer) startsBefore(to Mark) []txnStart {
	starts := b.starts
	for len(starts) > 0 && starts[len(starts)-1].first >= to.count {
		starts = starts[:len(starts)-1]
	}
	return starts
}
