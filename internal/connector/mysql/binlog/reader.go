// Package binlog decodes the bytes of a binary log dump. It never dials.
//
// go-mysql supplies the event types and decodes the descriptive events. Framing and rows are done
// here, because it inflates a compressed transaction whole in memory and allocates for each value.
package binlog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"runtime"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/baton-cdc/baton/internal/memlimit"
)

const (
	headerSize   = replication.EventHeaderSize
	checksumSize = replication.BinlogChecksumLength
	socketBuffer = 256 << 10
	// keptBuffer is the largest buffer that outlives the event for which it grew.
	keptBuffer = 8 << 20
	// largestEvent is above what max_allowed_packet lets a server send.
	largestEvent = 1<<30 + 1<<20
	// largestWindow is that of zstd's highest level.
	largestWindow = 128 << 20
)

// ErrMalformed marks bytes that are not what their event's type requires.
var ErrMalformed = errors.New("malformed binary log event")

// Recover is deferred, and turns an index that is out of range into ErrMalformed. The decoders, ours and go-mysql's,
// index into an event as its type says that they may.
func Recover(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	outOfRange, ok := cause.(runtime.Error)
	if !ok {
		panic(cause)
	}
	*err = fmt.Errorf("%w: %w", ErrMalformed, outOfRange)
}

// Event is one event of the log. Its bytes are valid until the next call of Reader.Next.
type Event struct {
	// LogPos is zero in an event that does not tell where in its file it ends.
	replication.EventHeader
	Body []byte // without header or checksum
}

// Reader splits the reply to a dump command into events, and unwraps compressed transactions as
// they stream in.
type Reader struct {
	packet   packet
	checksum bool
	buffer   []byte
	format   []byte // the last format description, whole

	inflater *zstd.Decoder
	inner    *bufio.Reader
	wrapper  replication.EventHeader // of the open compressed transaction; EventSize is 0 if there is none
	payload  checked
}

// NewReader reads from a connection that has just sent a dump command.
func NewReader(connection io.Reader) *Reader {
	return &Reader{packet: packet{from: bufio.NewReaderSize(connection, socketBuffer)}}
}

// Close frees the decompressor.
func (r *Reader) Close() {
	if r.inflater != nil {
		r.inflater.Close()
	}
}

// Next returns the next event. An error that the server sends is a *mysql.MyError.
func (r *Reader) Next() (Event, error) {
	if r.wrapper.EventSize != 0 {
		return r.nextInner()
	}
	if err := r.packet.begin(); err != nil {
		return Event{}, err
	}
	event, err := r.readHeader(&r.packet)
	if err != nil {
		return event, err
	}
	if event.EventType == replication.TRANSACTION_PAYLOAD_EVENT {
		if err := r.openPayload(event.EventHeader); err != nil {
			return event, err
		}
		return r.nextInner()
	}
	if err := r.readBody(&r.packet, &event); err != nil {
		return event, err
	}
	if event.EventType == replication.FORMAT_DESCRIPTION_EVENT {
		return event, r.useFormat(event)
	}
	if r.checksum {
		end := len(event.Body) - checksumSize
		if end < 0 || crc32.ChecksumIEEE(r.buffer[:headerSize+end]) != binary.LittleEndian.Uint32(event.Body[end:]) {
			return event, replication.ErrChecksumMismatch
		}
		event.Body = event.Body[:end:end]
	}
	return event, nil
}

func (r *Reader) readHeader(from io.Reader) (event Event, err error) {
	if size := cap(r.buffer); size > keptBuffer {
		r.buffer = nil
		if memlimit.Outsized(size) {
			memlimit.Reclaim()
		}
	}
	r.buffer = slices.Grow(r.buffer[:0], headerSize)[:headerSize]
	if _, err := io.ReadFull(from, r.buffer); err != nil {
		return event, err
	}
	err = event.Decode(r.buffer)
	return event, err
}

func (r *Reader) readBody(from io.Reader, event *Event) error {
	size := int(event.EventSize)
	if size > largestEvent {
		return fmt.Errorf("%w: it claims %d bytes", ErrMalformed, size)
	}
	// The checksum comes last, so the size is believed only once a good part of the event has arrived.
	for _, end := range [...]int{min(size, socketBuffer), size} {
		start := len(r.buffer)
		r.buffer = slices.Grow(r.buffer, end-start)[:end]
		if _, err := io.ReadFull(from, r.buffer[start:]); err != nil {
			return err
		}
	}
	event.Body = r.buffer[headerSize:size:size]
	return nil
}

func (r *Reader) useFormat(event Event) (err error) {
	defer Recover(&err)
	var format replication.FormatDescriptionEvent
	if err := format.Decode(event.Body); err != nil {
		return err
	}
	r.checksum = format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
	r.format = slices.Clone(r.buffer)
	return nil
}

func (r *Reader) openPayload(wrapper replication.EventHeader) (err error) {
	size := int64(wrapper.EventSize) - headerSize
	if r.checksum {
		size -= checksumSize
	}
	r.payload = checked{from: io.LimitReader(&r.packet, size), sum: crc32.ChecksumIEEE(r.buffer)}
	compression, err := readPayloadFields(&r.payload)
	if err != nil {
		return err
	}
	if r.inflater == nil {
		if r.inflater, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow)); err != nil {
			return err
		}
		r.inner = bufio.NewReader(nil)
	}
	r.wrapper = wrapper
	switch compression {
	case replication.ZSTD:
		r.inner.Reset(r.inflater)
		return r.inflater.Reset(&r.payload)
	case replication.NONE:
		r.inner.Reset(&r.payload)
		return nil
	default:
		return fmt.Errorf("%w: a transaction has the unknown compression %d", ErrMalformed, compression)
	}
}

// readPayloadFields reads up to the compressed data. Types and lengths of fields fit one byte each.
func readPayloadFields(from io.Reader) (compression uint64, err error) {
	var field [256]byte
	for {
		if _, err := io.ReadFull(from, field[:1]); err != nil || field[0] == replication.OTW_PAYLOAD_HEADER_END_MARK {
			return compression, err
		}
		if _, err := io.ReadFull(from, field[1:2]); err != nil {
			return 0, err
		}
		kind, value := field[0], field[:field[1]]
		if _, err := io.ReadFull(from, value); err != nil {
			return 0, err
		}
		if kind == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compression, _, _ = mysql.LengthEncodedInt(field[:])
		}
	}
}

// nextInner holds the last event, the commit, back until the wrapper's checksum is known to be right.
func (r *Reader) nextInner() (Event, error) {
	event, err := r.readHeader(r.inner)
	if err == nil {
		err = r.readBody(r.inner, &event)
	}
	if err != nil {
		return event, err
	}
	event.LogPos = 0
	if _, err := r.inner.Peek(1); !errors.Is(err, io.EOF) {
		return event, err
	}
	event.LogPos, r.wrapper.EventSize = r.wrapper.LogPos, 0
	if !r.checksum {
		return event, nil
	}
	var sum [checksumSize]byte
	if _, err := io.ReadFull(&r.packet, sum[:]); err != nil {
		return event, err
	}
	if binary.LittleEndian.Uint32(sum[:]) != r.payload.sum {
		return event, replication.ErrChecksumMismatch
	}
	return event, nil
}

// checked sums what is read through it.
type checked struct {
	from io.Reader
	sum  uint32
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.sum = crc32.Update(c.sum, crc32.IEEETable, p[:n])
	return n, err
}

// packet reads one message of the protocol, which comes in pieces of up to 16 MiB.
type packet struct {
	from *bufio.Reader
	left int  // in this piece
	more bool // another piece follows
}

// begin moves to the next message and past its status byte.
func (p *packet) begin() error {
	if p.left > 0 || p.more { // as after a message that just fills its pieces
		if _, err := io.Copy(io.Discard, p); err != nil {
			return err
		}
	}
	if err := p.nextPiece(); err != nil {
		return err
	}
	if p.left == 0 {
		return errors.New("the server sent an empty message")
	}
	status, err := p.from.ReadByte()
	p.left--
	switch {
	case err != nil || status == mysql.OK_HEADER:
		return err
	case status == mysql.ERR_HEADER:
		return p.serverError()
	default:
		return errors.New("the server ended the dump")
	}
}

func (p *packet) serverError() error {
	const textStart = 8 // after the code, a # and the SQLSTATE
	data, err := io.ReadAll(p)
	if err != nil || len(data) < textStart {
		return errors.Join(errors.New("the server ended the dump with an error"), err)
	}
	return &mysql.MyError{Code: binary.LittleEndian.Uint16(data), State: string(data[3:textStart]), Message: string(data[textStart:])}
}

func (p *packet) nextPiece() error {
	header, err := p.from.Peek(4)
	if err != nil {
		return unexpected(err)
	}
	p.left = int(littleEndian(header[:3]))
	p.more = p.left == mysql.MaxPayloadLen
	_, err = p.from.Discard(len(header))
	return err
}

func (p *packet) Read(into []byte) (int, error) {
	for p.left == 0 {
		if !p.more {
			return 0, io.EOF
		}
		if err := p.nextPiece(); err != nil {
			return 0, err
		}
	}
	n, err := p.from.Read(into[:min(len(into), p.left)])
	p.left -= n
	return n, unexpected(err)
}

// unexpected keeps the end of the connection from being taken for the end of a message.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func littleEndian(data []byte) (n uint64) {
	for i, b := range data {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func bigEndian(data []byte) (n uint64) {
	for _, b := range data {
		n = n<<8 | uint64(b)
	}
	return n
}
