// Package tally finds where two large sets of rows differ, in bounded memory and whatever their order.
package tally

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	// markBytes is about what a mark takes in a map, besides its key.
	markBytes  = 128
	shelfBits  = 5
	headerSize = 5 * 8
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
	shelves []shelf
}

type shelf struct {
	file *os.File
	*bufio.Writer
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
	for len(t.shelves) < 1<<shelfBits {
		file, err := os.CreateTemp("", "baton-tally-")
		if err != nil {
			return fmt.Errorf("make a scratch file (TMPDIR says where): %w", err)
		}
		t.shelves = append(t.shelves, shelf{file, bufio.NewWriter(file)})
		// Without a name, it ends with the process however that does.
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
	}
	var record []byte
	for _, m := range t.marks {
		record = record[:0]
		for _, field := range [...]uint64{m.ID[0], m.ID[1], uint64(m.Count), m.Digest, uint64(len(m.Key))} {
			record = binary.LittleEndian.AppendUint64(record, field)
		}
		record = append(record, m.Key...)
		if _, err := t.shelves[m.ID[0]>>(shelfBits*t.depth)%(1<<shelfBits)].Write(record); err != nil {
			return fmt.Errorf("write a scratch file (TMPDIR says where): %w", err)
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
		if err = t.shelves[i].load(part); err == nil {
			err = part.Drain(each)
		}
		if part.Close(); t.Working != nil {
			t.Working()
		}
	}
	return err
}

func (s shelf) load(into *Tally) error {
	if err := s.Flush(); err != nil {
		return fmt.Errorf("write a scratch file (TMPDIR says where): %w", err)
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	records := bufio.NewReader(s.file)
	header, key := make([]byte, headerSize), []byte(nil)
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(header[8*i:]) }
	for {
		if _, err := io.ReadFull(records, header); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		key = append(key[:0], make([]byte, field(4))...)
		if _, err := io.ReadFull(records, key); err != nil {
			return err
		}
		if err := into.Add(Mark{Identity{field(0), field(1)}, int64(field(2)), field(3), key}); err != nil {
			return err
		}
	}
}

// Close frees the files.
func (t *Tally) Close() {
	for _, s := range t.shelves {
		_ = s.file.Close()
	}
}
