// Package tally finds where two large sets of rows differ, in bounded memory and whatever their order.
package tally

import (
	"encoding/binary"

	"github.com/baton-cdc/baton/internal/scratch"
)

const (
	// markBytes is about what a mark takes in a map, besides its key.
	markBytes  = 128
	shelfBits  = 5
	headerSize = 4 * 8
)

// Mark is the source's rows of one identity less the sink's.
type Mark struct {
	ID     Identity
	Count  int64
	Digest uint64
	// Key is what was given with the source's row or, if the source has none, with the sink's.
	Key []byte
}

// Tally adds up marks, in any order, to find the identities whose marks do not cancel. What does
// not fit in its budget goes to files, divided by identity, each of which is then tallied alone.
type Tally struct {
	// Working, if set, is called whenever Drain has got through a file.
	Working func()

	budget  int
	depth   int // how many times these marks have been divided
	marks   map[Identity]Mark
	bytes   int
	shelves []scratch.Records
}

// New returns a tally that keeps about so many bytes in memory.
func New(budget int) *Tally { return &Tally{budget: budget, marks: map[Identity]Mark{}} }

// Add counts a mark. It copies the key if it keeps it.
func (t *Tally) Add(m Mark) error {
	sum, known := t.marks[m.ID]
	if !known {
		sum = Mark{ID: m.ID, Key: append([]byte(nil), m.Key...)}
		t.bytes += markBytes + len(sum.Key)
	}
	sum.Count, sum.Digest = sum.Count+m.Count, sum.Digest+m.Digest
	if sum.Count == 0 && sum.Digest == 0 {
		delete(t.marks, m.ID)
		t.bytes -= markBytes + len(sum.Key)
		return nil
	}
	if known && m.Count > 0 {
		t.bytes += len(m.Key) - len(sum.Key)
		sum.Key = append(sum.Key[:0], m.Key...)
	}
	t.marks[m.ID] = sum
	if t.bytes > t.budget && len(t.marks) > 1 {
		return t.shelve()
	}
	return nil
}

func (t *Tally) shelve() error {
	if t.shelves == nil {
		t.shelves = make([]scratch.Records, 1<<shelfBits)
	}
	var header []byte
	for _, m := range t.marks {
		header = header[:0]
		for _, field := range [...]uint64{m.ID[0], m.ID[1], uint64(m.Count), m.Digest} {
			header = binary.LittleEndian.AppendUint64(header, field)
		}
		if err := t.shelves[m.ID[0]>>(shelfBits*t.depth)%(1<<shelfBits)].Add(header, m.Key); err != nil {
			return err
		}
	}
	clear(t.marks)
	t.bytes = 0
	return nil
}

// Drain passes on each identity's sum that is not zero. It ends the tally's use.
func (t *Tally) Drain(each func(Mark) error) error {
	if t.shelves == nil {
		for _, m := range t.marks {
			if err := each(m); err != nil {
				return err
			}
		}
		return nil
	}
	err := t.shelve()
	t.marks = nil
	for i := 0; i < len(t.shelves) && err == nil; i++ {
		part := New(t.budget)
		part.depth, part.Working = t.depth+1, t.Working
		if err = t.shelves[i].Each(part.addShelved); err == nil {
			err = part.Drain(each)
		}
		if part.Close(); t.Working != nil {
			t.Working()
		}
	}
	return err
}

func (t *Tally) addShelved(record []byte) error {
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(record[8*i:]) }
	return t.Add(Mark{Identity{field(0), field(1)}, int64(field(2)), field(3), record[headerSize:]})
}

// Close frees the files.
func (t *Tally) Close() {
	for i := range t.shelves {
		t.shelves[i].Close()
	}
}
