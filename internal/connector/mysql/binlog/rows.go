package binlog

import (
	"encoding/binary"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/baton-cdc/baton/internal/change"
)

// Rows is the content of a rows event.
type Rows struct {
	Op change.Op
	// ForeignKeyChecks is false if the session had them off, in which case nothing cascaded.
	ForeignKeyChecks bool
	// Whole is false if the images leave out columns, or parts of JSON values.
	Whole bool
	// Images are row images, for an Update in pairs. Each is a bitmap of NULLs and the other values.
	Images []byte
}

// Op says what a rows event does, and is 0 for any other event.
func (e Event) Op() change.Op {
	switch e.EventType {
	case replication.WRITE_ROWS_EVENTv1, replication.WRITE_ROWS_EVENTv2, replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:
		return change.Insert
	case replication.UPDATE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv2, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1,
		replication.PARTIAL_UPDATE_ROWS_EVENT:
		return change.Update
	case replication.DELETE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv2, replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1:
		return change.Delete
	default:
		return 0
	}
}

// Rows decodes an event that has an Op.
func (e Event) Rows() (rows Rows, err error) {
	const noForeignKeyChecks = 2
	rows = Rows{
		Op:               e.Op(),
		ForeignKeyChecks: e.Body[tableIDSize]&noForeignKeyChecks == 0,
		Whole:            e.EventType != replication.PARTIAL_UPDATE_ROWS_EVENT,
	}
	data := e.Body[tableIDSize+2:]
	compressed := e.EventType >= replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1
	if e.EventType >= replication.WRITE_ROWS_EVENTv2 && !compressed {
		data = data[binary.LittleEndian.Uint16(data):]
	}
	columns, _, size := mysql.LengthEncodedInt(data)
	data = rows.skipBitmap(data[size:], int(columns))
	if rows.Op == change.Update {
		data = rows.skipBitmap(data, int(columns))
	}
	if compressed {
		data, err = mysql.DecompressMariadbData(data)
	}
	rows.Images = data
	return rows, err
}

func (r *Rows) skipBitmap(data []byte, columns int) []byte {
	for i := range columns {
		r.Whole = r.Whole && Bit(data, i)
	}
	return data[(columns+7)/8:]
}

// Bit reads one bit of a bitmap.
func Bit(bitmap []byte, i int) bool { return bitmap[i>>3]&(1<<(i&7)) != 0 }
