package pgsink

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"io"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

// A parameter is normally encoded in the encoder's buffer, and copied again by the driver. For a bytea that
// takes four times its size. So a large value stays in its row, and is encoded on its way into the socket.

// longestParameters is the server's limit on a message, less room for what surrounds the parameters.
const longestParameters = 1<<30 - 1<<16

// largeValue is an element that the encoder has left out of a parameter.
type largeValue struct {
	param, offset int // where its text belongs
	column        *change.Column
	data          []byte
}

func (v largeValue) textBytes() int {
	if v.column.Type.Kind == change.Bytes {
		return len(`\x`) + hex.EncodedLen(len(v.data))
	}
	return len(v.data)
}

// writeText leaves any error to the writer's Flush.
func (v largeValue) writeText(to *bufio.Writer) {
	var text io.Writer = to
	if v.column.Type.Kind == change.Bytes {
		_, _ = to.WriteString(`\x`)
		text = hex.NewEncoder(to)
	}
	_, _ = text.Write(v.data)
}

// addLarge sends the statements so far, and then one whose parameters lack these values.
func (t *trip) addLarge(s step, values []largeValue) {
	if t.err = t.send(); t.err != nil {
		return
	}
	t.batch, t.steps = pgconn.Batch{}, nil
	sizes, total := make([]int, len(s.params)), 0
	for i, param := range s.params {
		sizes[i] = len(param)
		total += len(param)
	}
	largest := values[0]
	for _, v := range values {
		sizes[v.param] += v.textBytes()
		total += v.textBytes()
		if v.textBytes() > largest.textBytes() {
			largest = v
		}
	}
	if total > longestParameters {
		t.err = fault.Stopf(fault.CorrectValue(s.table.source.Name),
			"a value of %d bytes in column %s of %s makes its row longer than the 1 GB of text that PostgreSQL takes", len(largest.data), largest.column.Name, s.table.source.Name)
		return
	}
	rows, err := t.w.execLarge(t.ctx, s, sizes, values)
	if t.err = t.w.explain(err, s.table); t.err == nil && s.check != nil {
		t.err = s.check(rows)
	}
}

// execLarge returns the number of rows that the statement changed. Sizes are those of its whole parameters.
func (w *writer) execLarge(ctx context.Context, s step, sizes []int, values []largeValue) (rows int64, err error) {
	conn := w.conn.PgConn()
	if _, err := conn.Prepare(ctx, "", s.sql, nil); err != nil {
		return 0, err
	}
	const socketBufferBytes = 256 << 10
	socket := bufio.NewWriterSize(conn.Conn(), socketBufferBytes)
	stop := context.AfterFunc(ctx, func() { _ = conn.Conn().SetDeadline(time.Now()) })
	writeBind(socket, s.params, sizes, values)
	err = socket.Flush()
	if stop(); err != nil {
		return 0, err
	}
	conn.Frontend().SendExecute(&pgproto3.Execute{})
	conn.Frontend().SendSync(&pgproto3.Sync{})
	if err := conn.Frontend().Flush(); err != nil {
		return 0, err
	}
	var refusal error
	for {
		message, err := conn.ReceiveMessage(ctx)
		switch m := message.(type) {
		case *pgproto3.CommandComplete:
			rows = pgconn.NewCommandTag(string(m.CommandTag)).RowsAffected()
		case *pgproto3.ErrorResponse:
			refusal = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.ReadyForQuery:
			return rows, refusal
		}
		if err != nil {
			return 0, cmp.Or(refusal, err)
		}
	}
}

// writeBind writes the protocol's Bind message for the unnamed statement. It leaves any error to the writer's Flush.
func writeBind(to *bufio.Writer, params [][]byte, sizes []int, values []largeValue) {
	// The portal and the statement have no name, and one format stands for all parameters.
	head := []byte{0, 0, 0, 1, 0, pgtype.BinaryFormatCode}
	head = binary.BigEndian.AppendUint16(head, uint16(len(params)))
	noResultFormats := []byte{0, 0}
	length := 4 + len(head) + len(noResultFormats)
	for _, size := range sizes {
		length += 4 + size
	}
	_, _ = to.Write(append(binary.BigEndian.AppendUint32([]byte{'B'}, uint32(length)), head...))
	for i, param := range params {
		_, _ = to.Write(binary.BigEndian.AppendUint32(nil, uint32(sizes[i])))
		written := 0
		for ; len(values) > 0 && values[0].param == i; values = values[1:] {
			_, _ = to.Write(param[written:values[0].offset])
			values[0].writeText(to)
			written = values[0].offset
		}
		_, _ = to.Write(param[written:])
	}
	_, _ = to.Write(noResultFormats)
}
