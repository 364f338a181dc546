package mysqlsink

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

// largestPacket is the most that max_allowed_packet can be.
const largestPacket = 1 << 30

// largeValues are the strings that have been left out of a statement, in order. They stay in their
// rows, and are escaped on their way into the socket.
type largeValues []largeValue

type largeValue struct {
	offset int // in the statement, between its quotes
	column string
	data   []byte
}

// appendValue is the column's appendValue, except that it leaves a large string empty.
func (l *largeValues) appendValue(sql []byte, source *change.Column, column *targetColumn, value change.Value) []byte {
	isString := column.collation != "" || source.Type.Kind == change.Bytes
	if len(value.Data) < change.LargeBytes || !isString {
		return column.appendValue(sql, value)
	}
	sql = column.encode(sql, nil)
	*l = append(*l, largeValue{offset: len(sql) - len("'"), column: source.Name, data: value.Data})
	return sql
}

// bytes is what the values add to the statement.
func (l largeValues) bytes() (total int) {
	for _, v := range l {
		total += len(v.data) + bytes.Count(v.data, []byte(`'`)) + bytes.Count(v.data, []byte(`\`))
	}
	return total
}

// exec runs a statement together with the values that it lacks.
func (l largeValues) exec(ctx context.Context, conn *mysqlconn.Conn, sql []byte) (mysqlconn.Result, error) {
	if len(l) == 0 {
		return conn.Exec(ctx, string(sql))
	}
	return conn.ExecLong(ctx, len(sql)+l.bytes(), func(to io.Writer) {
		const pieceBytes = 64 << 10
		var quoted []byte
		written := 0
		for _, v := range l {
			_, _ = to.Write(sql[written:v.offset])
			written = v.offset
			for piece := range slices.Chunk(v.data, pieceBytes) {
				quoted = appendText(quoted[:0], piece)
				_, _ = to.Write(quoted[1 : len(quoted)-1])
			}
		}
		_, _ = to.Write(sql[written:])
	})
}

// tooLong is the error for a row whose statement is longer than the server takes.
func (w *writer) tooLong(row string, statementBytes int, large largeValues) error {
	if len(large) > 0 {
		largest := slices.MaxFunc(large, func(a, b largeValue) int { return len(a.data) - len(b.data) })
		row += ", with its column " + largest.column + ","
	}
	remedy := fault.Remedyf("run SET GLOBAL max_allowed_packet = %d at the sink, then %s", largestPacket, fault.Resume)
	if statementBytes >= largestPacket-1 {
		remedy = fault.Remedyf("add the column to the job's `exclude_columns` and apply the job again; or shorten the value at the source, and %s", fault.Resync)
	}
	return fault.Stopf(remedy, "row %s takes a statement of %d bytes, and the sink's max_allowed_packet is %d", row, statementBytes, w.maxPacket)
}
