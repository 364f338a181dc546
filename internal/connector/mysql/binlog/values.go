package binlog

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"
)

// The functions here take a value as Cell.Split gives it, and append the form that change.Kind fixes.

// Unsigned reads an unsigned integer, the number of an ENUM's label, or the mask of a SET.
func Unsigned(value []byte) uint64 { return littleEndian(value) }

// AppendInt appends an integer of any width.
func AppendInt(dst, value []byte, unsigned bool) []byte {
	n, unused := littleEndian(value), 64-8*len(value)
	if unsigned {
		return strconv.AppendUint(dst, n, 10)
	}
	return strconv.AppendInt(dst, int64(n<<unused)>>unused, 10)
}

// AppendYear appends a YEAR.
func AppendYear(dst, value []byte) []byte {
	if value[0] == 0 {
		return append(dst, '0')
	}
	return strconv.AppendInt(dst, 1900+int64(value[0]), 10)
}

// Float reads a FLOAT or DOUBLE.
func Float(value []byte) float64 {
	if len(value) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(value))
}

// AppendBits appends a BIT of the given width.
func AppendBits(dst, value []byte, width int) []byte {
	n := bigEndian(value)
	for bit := width - 1; bit >= 0; bit-- {
		dst = append(dst, '0'+byte(n>>bit&1))
	}
	return dst
}

// A DECIMAL is stored in groups of nine digits, with a shorter group at each end.
const groupDigits = 9

func decimalSize(digits int) int {
	return digits/groupDigits*4 + [groupDigits]int{0, 1, 1, 2, 2, 3, 3, 4, 4}[digits%groupDigits]
}

// AppendDecimal appends a DECIMAL.
func AppendDecimal(dst, value []byte, precision, scale int) []byte {
	var storage [40]byte
	data := storage[:copy(storage[:], value)]
	if data[0] ^= 0x80; data[0]&0x80 != 0 {
		dst = append(dst, '-')
		for i := range data {
			data[i] ^= 0xff
		}
	}
	appendGroup := func(digits int) {
		size := decimalSize(digits)
		dst, data = appendDigits(dst, bigEndian(data[:size]), digits), data[size:]
	}
	start, whole := len(dst), precision-scale
	appendGroup(whole % groupDigits)
	for range whole / groupDigits {
		appendGroup(groupDigits)
	}
	if dst = append(dst[:start], bytes.TrimLeft(dst[start:], "0")...); len(dst) == start {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		appendGroup(min(left, groupDigits))
	}
	return dst
}

// appendDigits appends the last width digits of n.
func appendDigits(dst []byte, n uint64, width int) []byte {
	dst = append(dst, "000000000"[:width]...)
	for i := len(dst) - 1; i >= len(dst)-width; i-- {
		dst[i], n = '0'+byte(n%10), n/10
	}
	return dst
}

// AppendDate appends a DATE.
func AppendDate(dst, value []byte) []byte {
	n := littleEndian(value)
	return appendDay(dst, n>>9, n>>5&15, n&31)
}

// AppendDatetime appends a DATETIME with scale digits of fraction.
func AppendDatetime(dst, value []byte, scale int) []byte {
	n := bigEndian(value[:5]) &^ (1 << 39)
	dst = appendPackedClock(append(appendPackedDay(dst, n>>17), ' '), n&(1<<17-1))
	return appendFraction(dst, bigEndian(value[5:]), scale)
}

// AppendTimestamp appends a TIMESTAMP in UTC, without a zone.
func AppendTimestamp(dst, value []byte, scale int) []byte {
	seconds, fraction := bigEndian(value[:4]), bigEndian(value[4:])
	if seconds == 0 && fraction == 0 {
		return appendFraction(append(dst, "0000-00-00 00:00:00"...), 0, scale)
	}
	year, month, day := time.Unix(int64(seconds), 0).UTC().Date()
	dst = append(appendDay(dst, uint64(year), uint64(month), uint64(day)), ' ')
	return appendFraction(appendClock(dst, seconds/3600%24, seconds/60%60, seconds%60), fraction, scale)
}

// AppendTime appends a TIME.
func AppendTime(dst, value []byte, scale int) []byte {
	n := int64(bigEndian(value)) - 1<<(8*len(value)-1)
	if n < 0 {
		dst, n = append(dst, '-'), -n
	}
	fractionBits := 8 * (len(value) - 3)
	return appendFraction(appendPackedClock(dst, uint64(n>>fractionBits)), uint64(n&(1<<fractionBits-1)), scale)
}

func appendPackedDay(dst []byte, n uint64) []byte { return appendDay(dst, n>>5/13, n>>5%13, n&31) }

func appendPackedClock(dst []byte, n uint64) []byte { return appendClock(dst, n>>12, n>>6&63, n&63) }

func appendDay(dst []byte, year, month, day uint64) []byte {
	dst = append(appendDigits(dst, year, 4), '-')
	dst = append(appendDigits(dst, month, 2), '-')
	return appendDigits(dst, day, 2)
}

func appendClock(dst []byte, hour, minute, second uint64) []byte {
	dst = append(appendDigits(dst, hour, 2+int(min(hour/100, 1))), ':')
	dst = append(appendDigits(dst, minute, 2), ':')
	return appendDigits(dst, second, 2)
}

// appendFraction takes a fraction as it is stored, with an even number of digits.
func appendFraction(dst []byte, fraction uint64, scale int) []byte {
	if scale == 0 {
		return dst
	}
	if scale%2 == 1 {
		fraction /= 10
	}
	return appendDigits(append(dst, '.'), fraction, scale)
}

// Inflate returns the content of a value of one of MariaDB's COMPRESSED columns.
func Inflate(value []byte) ([]byte, error) {
	const lengthSizeMask, bare = 7, 8
	const greatestRatio = 1032 // that deflate can reach
	if len(value) == 0 || value[0] == 0 {
		return value[min(1, len(value)):], nil
	}
	start := 1 + value[0]&lengthSizeMask
	var from io.Reader = bytes.NewReader(value[start:])
	var err error
	if value[0]&bare != 0 {
		from = flate.NewReader(from)
	} else if from, err = zlib.NewReader(from); err != nil {
		return nil, err
	}
	size := bigEndian(value[1:start])
	if size > uint64(len(value))*greatestRatio {
		return nil, fmt.Errorf("%w: %d compressed bytes claim to hold %d", ErrMalformed, len(value), size)
	}
	content := make([]byte, size)
	_, err = io.ReadFull(from, content)
	return content, err
}
