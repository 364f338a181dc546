package change

import "encoding/binary"

// A packed change is a header, a Place if the header says so, and two rows.
const (
	// HeaderBytes is the size of the header: a table, an Op, and the lengths of both rows.
	HeaderBytes = 13
	placeBytes  = 12
	hasPlace    = 0x80 // a flag beside the Op
)

// Pack appends the change, without its Txn, to dst.
func (c *Change) Pack(dst []byte) []byte {
	op := byte(c.Op)
	if c.Place != (Place{}) {
		op |= hasPlace
	}
	dst = append(binary.LittleEndian.AppendUint32(dst, uint32(c.Table)), op)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(c.Old)))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(c.New)))
	if op&hasPlace != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, c.Place.Offset)
		dst = binary.LittleEndian.AppendUint32(dst, c.Place.Row)
	}
	return append(append(dst, c.Old...), c.New...)
}

// PackedSize returns the size of the packed change that starts with a header.
func PackedSize(header []byte) int {
	size := HeaderBytes + int(binary.LittleEndian.Uint32(header[5:])) + int(binary.LittleEndian.Uint32(header[9:]))
	if header[4]&hasPlace != 0 {
		size += placeBytes
	}
	return size
}

// Unpack returns the change at the start of data, and its size there. Its rows point into data.
func Unpack(data []byte) (c Change, size int) {
	c.Table, c.Op = int(binary.LittleEndian.Uint32(data)), Op(data[4]&^hasPlace)
	start := HeaderBytes
	if data[4]&hasPlace != 0 {
		c.Place = Place{Offset: binary.LittleEndian.Uint64(data[start:]), Row: binary.LittleEndian.Uint32(data[start+8:])}
		start += placeBytes
	}
	oldEnd := start + int(binary.LittleEndian.Uint32(data[5:]))
	newEnd := oldEnd + int(binary.LittleEndian.Uint32(data[9:]))
	if oldEnd > start {
		c.Old = data[start:oldEnd:oldEnd]
	}
	if newEnd > oldEnd {
		c.New = data[oldEnd:newEnd:newEnd]
	}
	return c, newEnd
}
