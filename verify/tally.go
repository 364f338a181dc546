package verify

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

// mark is the source's rows of one identity less the sink's.
type mark struct {
	id     identity
	count  int64
	digest uint64
	key    []byte
}

// tally adds up marks, in any order, to find the identities whose marks do not cancel. What does
// not fit in its budget goes to files, divided by identity, each of which is then tallied alone.
type tally struct {
	budget  int
	depth   int // how many times these marks have been divided
	marks   map[identity]mark
	bytes   int
	shelves []shelf
}

type shelf struct {
	file *os.File
	*bufio.Writer
}

func newTally(budget int) *tally { return &tally{budget: budget, marks: map[identity]mark{}} }

// add copies the key if it keeps it.
func (t *tally) add(m mark) error {
	sum, known := t.marks[m.id]
	if !known {
		sum = mark{id: m.id, key: append([]byte(nil), m.key...)}
		t.bytes += markBytes + len(sum.key)
	}
	sum.count, sum.digest = sum.count+m.count, sum.digest+m.digest
	if sum.count == 0 && sum.digest == 0 {
		delete(t.marks, m.id)
		t.bytes -= markBytes + len(sum.key)
		return nil
	}
	t.marks[m.id] = sum
	if t.bytes > t.budget && len(t.marks) > 1 {
		return t.shelve()
	}
	return nil
}

func (t *tally) shelve() error {
	for len(t.shelves) < 1<<shelfBits {
		file, err := os.CreateTemp("", "baton-verify-")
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
		for _, field := range [...]uint64{m.id[0], m.id[1], uint64(m.count), m.digest, uint64(len(m.key))} {
			record = binary.LittleEndian.AppendUint64(record, field)
		}
		record = append(record, m.key...)
		if _, err := t.shelves[m.id[0]>>(shelfBits*t.depth)%(1<<shelfBits)].Write(record); err != nil {
			return fmt.Errorf("write a scratch file (TMPDIR says where): %w", err)
		}
	}
	clear(t.marks)
	t.bytes = 0
	return nil
}

// drain passes on each identity's sum that is not zero. It ends the tally's use.
func (t *tally) drain(each func(mark) error) error {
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
		part := newTally(t.budget)
		part.depth = t.depth + 1
		if err = t.shelves[i].load(part); err == nil {
			err = part.drain(each)
		}
		part.close()
	}
	return err
}

func (s shelf) load(into *tally) error {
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
		if err := into.add(mark{identity{field(0), field(1)}, int64(field(2)), field(3), key}); err != nil {
			return err
		}
	}
}

func (t *tally) close() {
	for _, s := range t.shelves {
		_ = s.file.Close()
	}
}
