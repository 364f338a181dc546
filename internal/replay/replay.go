// Package replay works out, in bounded memory, the rows that a table's events end at.
package replay

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/scratch"
)

// Event is a row that was written or removed.
type Event struct {
	// Identity is the row's key or, in a table without one, all of its values.
	Identity []byte
	// Order rises from each event to the next with the same identity, and from a truncate to what follows it.
	Order uint64
	// Row is nil if the row was removed.
	Row change.Row
}

// Table takes events in any order. Those that do not fit in its budget wait in temporary files.
type Table struct {
	keyed     bool
	budget    int
	truncated uint64 // the order of the last truncate

	held  []byte // records, until there are files
	seed  maphash.Seed
	files []scratch.Records
	depth int
}

const (
	// A table that outgrows its budget is divided by identity into fanOut files, and each of those again if need be.
	fanOut = 64
	// Dividing does not part the events of one identity, so it has to end somewhere.
	deepest     = 3
	headerBytes = 16
)

// New returns an empty table, which holds about so many bytes of events in memory.
func New(keyed bool, budget int) *Table {
	return &Table{keyed: keyed, budget: budget, seed: maphash.MakeSeed()}
}

// Truncate removes the rows of all events with a lower order.
func (t *Table) Truncate(order uint64) { t.truncated = max(t.truncated, order) }

// Add copies an event.
func (t *Table) Add(e Event) error {
	t.held = appendRecord(t.held, e)
	if len(t.held) <= t.budget && t.files == nil {
		return nil
	}
	if t.depth == deepest {
		t.compact()
		return nil
	}
	if t.files == nil {
		t.files = make([]scratch.Records, fanOut)
	}
	for rest := t.held; len(rest) > 0; {
		e, size := parseRecord(rest)
		if err := t.files[maphash.Bytes(t.seed, e.Identity)%fanOut].Add(rest[:size]); err != nil {
			return err
		}
		rest = rest[size:]
	}
	t.held = t.held[:0]
	return nil
}

// compact keeps only the last event of each key, since one key can have more events than fit in memory.
func (t *Table) compact() {
	if !t.keyed {
		return
	}
	var last []byte
	for _, o := range t.outcomes() {
		last = appendRecord(last, o.last)
	}
	t.held, t.budget = last, max(t.budget, 2*len(last))
}

func appendRecord(dst []byte, e Event) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(e.Identity)))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(e.Row)))
	dst = binary.LittleEndian.AppendUint64(dst, e.Order)
	return append(append(dst, e.Identity...), e.Row...)
}

func parseRecord(data []byte) (e Event, size int) {
	identityEnd := headerBytes + int(binary.LittleEndian.Uint32(data))
	size = identityEnd + int(binary.LittleEndian.Uint32(data[4:]))
	e = Event{Identity: data[headerBytes:identityEnd], Order: binary.LittleEndian.Uint64(data[8:])}
	if size > identityEnd {
		e.Row = data[identityEnd:size]
	}
	return e, size
}

// Rows gives each row that the events leave, in no order. Rows are valid until emit returns.
func (t *Table) Rows(emit func(change.Row) error) error {
	if t.files == nil {
		return t.heldRows(emit)
	}
	t.held = nil
	for i := range t.files {
		if err := t.rowsOfFile(&t.files[i], emit); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) rowsOfFile(file *scratch.Records, emit func(change.Row) error) error {
	part := New(t.keyed, t.budget)
	defer part.Close()
	part.truncated, part.depth = t.truncated, t.depth+1
	err := file.Each(func(record []byte) error {
		e, _ := parseRecord(record)
		return part.Add(e)
	})
	if err != nil {
		return err
	}
	return part.Rows(emit)
}

// outcome is what the events of one identity have come to.
type outcome struct {
	last   Event
	copies int
}

// outcomes folds the held events.
func (t *Table) outcomes() map[string]outcome {
	outcomes := map[string]outcome{}
	for rest := t.held; len(rest) > 0; {
		e, size := parseRecord(rest)
		rest = rest[size:]
		if e.Order < t.truncated {
			continue
		}
		o, known := outcomes[string(e.Identity)]
		switch {
		case t.keyed && known && e.Order < o.last.Order:
		case t.keyed && e.Row == nil:
			o = outcome{last: e}
		case t.keyed:
			o = outcome{last: e, copies: 1}
		case e.Row == nil:
			o.copies--
		default:
			o = outcome{last: e, copies: o.copies + 1}
		}
		outcomes[string(e.Identity)] = o
	}
	return outcomes
}

func (t *Table) heldRows(emit func(change.Row) error) error {
	for _, o := range t.outcomes() {
		for range o.copies {
			if err := emit(o.last.Row); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close frees the files.
func (t *Table) Close() {
	for i := range t.files {
		t.files[i].Close()
	}
}
