package offsets

import (
	"fmt"
	"strconv"
	"strings"
)

const fileKind = "file"

// FilePosition is a byte offset in one of a MySQL server's binary log files.
type FilePosition struct {
	File   string // a base name, a dot and a number
	Offset uint64
}

// ParseFilePosition reads the notation binlog.000042:157.
func ParseFilePosition(text string) (FilePosition, error) {
	if colon := strings.LastIndexByte(text, ':'); colon >= 0 {
		offset, err := strconv.ParseUint(text[colon+1:], 10, 64)
		p := FilePosition{File: text[:colon], Offset: offset}
		if base, _ := p.split(); err == nil && base != "" {
			return p, nil
		}
	}
	return FilePosition{}, fmt.Errorf("%q is not a binary log file and offset", text)
}

// split takes the file's name apart. Names do not sort as text: binlog.1000000 follows binlog.999999.
func (p FilePosition) split() (base string, number uint64) {
	dot := strings.LastIndexByte(p.File, '.') + 1
	number, err := strconv.ParseUint(p.File[dot:], 10, 64)
	if err != nil {
		return "", 0
	}
	return p.File[:dot], number
}

func (p FilePosition) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// Covers implements Position. Files with different base names are not ordered.
func (p FilePosition) Covers(other Position) bool {
	o, ok := other.(FilePosition)
	if !ok || p.File == o.File {
		return ok && p.Offset >= o.Offset
	}
	base, number := p.split()
	otherBase, otherNumber := o.split()
	return base == otherBase && number > otherNumber
}

func (FilePosition) kind() string { return fileKind }
