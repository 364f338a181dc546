// Package scratch keeps what does not fit in memory in temporary files.
package scratch

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// File returns a temporary file without a name, which ends with the process however that does.
func File() (*os.File, error) {
	file, err := os.CreateTemp("", "baton-")
	if err != nil {
		return nil, fmt.Errorf("make a scratch file (TMPDIR says where): %w", err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

const (
	lengthBytes = 4 // before each record
	leastMemory = 8 << 10
	readBytes   = 64 << 10
)

// Records holds byte strings in order: the latest in memory, and the others in a File. The zero value is empty.
type Records struct {
	// Memory is about how many bytes are kept in memory. Zero means a few thousand.
	Memory int

	file    *os.File
	written int64
	tail    []byte
}

// Size is the offset of the next record.
func (r *Records) Size() int64 { return r.written + int64(len(r.tail)) }

// Add joins the parts into one record. If it fails, the earlier records can still be read.
func (r *Records) Add(parts ...[]byte) error {
	if len(r.tail) >= max(r.Memory, leastMemory) {
		if err := r.spill(); err != nil {
			return err
		}
	}
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	r.tail = binary.LittleEndian.AppendUint32(r.tail, uint32(length))
	for _, part := range parts {
		r.tail = append(r.tail, part...)
	}
	return nil
}

func (r *Records) spill() (err error) {
	if r.file == nil {
		if r.file, err = File(); err != nil {
			return err
		}
	}
	if _, err := r.file.WriteAt(r.tail, r.written); err != nil {
		return fmt.Errorf("write a scratch file (TMPDIR says where): %w", err)
	}
	r.written = r.Size()
	r.tail = r.tail[:0]
	// Many of these may be open at once, so none keeps the room that one large record took.
	if cap(r.tail) > 4*max(r.Memory, leastMemory) {
		r.tail = nil
	}
	return nil
}

// Truncate forgets the records from an offset on.
func (r *Records) Truncate(offset int64) {
	r.written = min(r.written, offset)
	r.tail = r.tail[:offset-r.written]
}

// Each passes on all records. A record is valid until use returns, and use must not add any.
func (r *Records) Each(use func(record []byte) error) error { return r.Between(0, r.Size(), use) }

// Between is Each for the records between two offsets.
func (r *Records) Between(from, until int64, use func(record []byte) error) error {
	inFile := io.NewSectionReader(r.file, from, max(r.written-from, 0))
	inMemory := bytes.NewReader(r.tail[max(from-r.written, 0):])
	reader := bufio.NewReaderSize(io.MultiReader(inFile, inMemory), int(min(until-from, readBytes)))
	var header [lengthBytes]byte
	var record []byte
	for ; from < until; from += int64(lengthBytes + len(record)) {
		_, err := io.ReadFull(reader, header[:])
		if err == nil {
			length := int(binary.LittleEndian.Uint32(header[:]))
			record = slices.Grow(record[:0], length)[:length]
			_, err = io.ReadFull(reader, record)
		}
		if err != nil {
			return fmt.Errorf("read a scratch file (TMPDIR says where): %w", err)
		}
		if err := use(record); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the file and the memory, and leaves no record.
func (r *Records) Close() {
	if r.file != nil {
		_ = r.file.Close() // nothing in it is needed
	}
	*r = Records{Memory: r.Memory}
}
