package mysqlsource

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// spool holds the changes of a transaction that may yet roll back: the latest in memory, and those
// that were spilled in a file.
type spool struct {
	file    *scratchFile
	spilled int64
	tail    []byte
	// savepoint is the offset of the last savepoint's record, plus one. Each record has that of the
	// one before, so that any number of them cost no memory.
	savepoint int64
}

// add appends a record, which is a packed change. That of a savepoint has no Op.
func (s *spool) add(c change.Change) { s.tail = c.Pack(s.tail) }

func readRecord(from io.Reader, buffer []byte) ([]byte, error) {
	record := slices.Grow(buffer[:0], change.HeaderBytes)[:change.HeaderBytes]
	if _, err := io.ReadFull(from, record); err != nil {
		return nil, err
	}
	size := change.PackedSize(record)
	record = slices.Grow(record, size-change.HeaderBytes)[:size]
	_, err := io.ReadFull(from, record[change.HeaderBytes:])
	return record, err
}

// spill moves what is in memory to the file.
func (s *spool) spill() (err error) {
	if s.file == nil {
		s.file, err = newScratchFile()
	}
	if err == nil {
		err = s.file.consume(s.tail, s.spilled)
	}
	if err != nil {
		return fmt.Errorf("set a large transaction aside until it commits (TMPDIR on the reader says where): %w", err)
	}
	s.spilled, s.tail = s.spilled+int64(len(s.tail)), s.tail[:0]
	return nil
}

func (s *spool) setSavepoint(name string) {
	previous := binary.LittleEndian.AppendUint64(nil, uint64(s.savepoint))
	s.savepoint = s.spilled + int64(len(s.tail)) + 1
	s.add(change.Change{Old: []byte(name), New: previous})
}

var errNoSavepoint = errors.New("the log has no such savepoint")

// rollBackTo drops what follows the latest savepoint of that name.
func (s *spool) rollBackTo(name string) error {
	for s.savepoint != 0 {
		start := s.savepoint - 1
		var from io.Reader = io.NewSectionReader(s.file, start, s.spilled-start)
		if start >= s.spilled {
			from = bytes.NewReader(s.tail[start-s.spilled:])
		}
		record, err := readRecord(from, nil)
		if err != nil {
			return err
		}
		savepoint, _ := change.Unpack(record)
		if strings.EqualFold(string(savepoint.Old), name) {
			end := start + int64(len(record))
			s.spilled, s.tail = min(s.spilled, end), s.tail[:max(0, end-s.spilled)]
			return nil
		}
		s.savepoint = int64(binary.LittleEndian.Uint64(savepoint.New))
	}
	return errNoSavepoint
}

// drain passes on the changes in order, and empties the spool.
func (s *spool) drain(to func(change.Change) error) (err error) {
	defer s.discard()
	pass := func(record []byte) error {
		if c, _ := change.Unpack(record); c.Op != 0 {
			return to(c)
		}
		return nil
	}
	if s.spilled > 0 {
		from := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.spilled), 256<<10)
		var record []byte
		for left := s.spilled; left > 0 && err == nil; left -= int64(len(record)) {
			if record, err = readRecord(from, record); err == nil {
				err = pass(record)
			}
		}
	}
	for rest := s.tail; len(rest) > 0 && err == nil; rest = rest[change.PackedSize(rest):] {
		err = pass(rest[:change.PackedSize(rest)])
	}
	return err
}

func (s *spool) discard() {
	if s.file != nil {
		s.file.close()
	}
	*s = spool{tail: reusable(s.tail)}
}

// reusable empties a buffer, and lets go of one that an outsized row has blown up.
func reusable[Bytes ~[]byte](buffer Bytes) Bytes {
	if cap(buffer) > 4*holdBytes {
		return nil
	}
	return buffer[:0]
}
