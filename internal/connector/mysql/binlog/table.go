package binlog

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

const tableIDSize = 6

// MariaDB's types for COMPRESSED columns.
const (
	typeBlobCompressed    = 140
	typeVarcharCompressed = 141
)

// Cell says how one column's values are stored in rows.
type Cell struct {
	Type byte // the real type: ENUM and SET are not STRING here
	// Meta is the greatest length in bytes of a string, the size of a blob's length or of an ENUM or
	// SET, the bits of a BIT, the fraction's digits of a time, or a DECIMAL's precision<<8 | scale.
	Meta       int
	Compressed bool

	// Name and Labels are given only under binlog_row_metadata=FULL. Labels are those of
	// an ENUM or SET, in the column's character set.
	Name   string
	Labels [][]byte
}

// TableID returns the number by which a table map or rows event refers to its table.
func (e Event) TableID() uint64 { return littleEndian(e.Body[:tableIDSize]) }

// Table splits a table map without decoding it. Equal descriptions have equal cells.
func (e Event) Table() (schema, name, description []byte) {
	rest := e.Body[tableIDSize+2:]
	schema, rest = rest[1:1+int(rest[0])], rest[2+int(rest[0]):]
	return schema, rest[1 : 1+int(rest[0])], rest[2+int(rest[0]):]
}

// Cells decodes the table map that Next has just returned.
func (r *Reader) Cells(e Event, mariaDB bool) ([]Cell, error) {
	raw := slices.Clone(r.buffer)
	if r.checksum && len(raw) == headerSize+len(e.Body) { // it came from a compressed transaction
		raw = append(raw, make([]byte, checksumSize)...)
		binary.LittleEndian.PutUint32(raw[9:], uint32(len(raw)))
	}
	_, _, description := Event{Body: raw[headerSize:]}.Table()
	count, _, size := mysql.LengthEncodedInt(description)
	if count > uint64(len(description)) {
		return nil, fmt.Errorf("%w: a table map claims %d columns", ErrMalformed, count)
	}
	cells := make([]Cell, count)
	// go-mysql does not know the compressed types, which are described as the plain ones are.
	for i, types := 0, description[size:]; i < len(cells); i++ {
		switch types[i] {
		case typeBlobCompressed:
			types[i], cells[i].Compressed = mysql.MYSQL_TYPE_BLOB, true
		case typeVarcharCompressed:
			types[i], cells[i].Compressed = mysql.MYSQL_TYPE_VARCHAR, true
		}
	}
	table, err := parseTableMap(r.format, raw, mariaDB)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	enums, sets := table.EnumStrValue, table.SetStrValue
	for i := range cells {
		cell := &cells[i]
		cell.Type, cell.Meta = realType(table.ColumnType[i], int(table.ColumnMeta[i]))
		if len(table.ColumnName) > 0 {
			cell.Name = string(table.ColumnName[i])
		}
		if cell.Type == mysql.MYSQL_TYPE_ENUM && len(enums) > 0 {
			cell.Labels, enums = enums[0], enums[1:]
		} else if cell.Type == mysql.MYSQL_TYPE_SET && len(sets) > 0 {
			cell.Labels, sets = sets[0], sets[1:]
		}
	}
	return cells, nil
}

// parseTableMap uses a new parser each time, since one remembers every table that it has seen.
func parseTableMap(format, raw []byte, mariaDB bool) (*replication.TableMapEvent, error) {
	parser := replication.NewBinlogParser()
	if mariaDB {
		parser.SetFlavor(mysql.MariaDBFlavor)
	}
	if _, err := parser.Parse(format); err != nil {
		return nil, err
	}
	event, err := parser.Parse(raw)
	if err != nil {
		return nil, err
	}
	table, ok := event.Event.(*replication.TableMapEvent)
	if !ok {
		return nil, fmt.Errorf("%s is not a table map", event.Header.EventType)
	}
	return table, nil
}

func realType(logged byte, meta int) (byte, int) {
	switch logged {
	case mysql.MYSQL_TYPE_STRING:
		// The high byte is the real type, with two bits of a long CHAR's length folded in.
		high := meta >> 8
		return byte(high | 0x30), meta&0xff | (high&0x30^0x30)<<4
	case mysql.MYSQL_TYPE_BIT:
		return logged, meta>>8*8 + meta&0xff
	default:
		return logged, meta
	}
}

// Split takes one value off the front of data, and strips its length if it has one.
func (c *Cell) Split(data []byte) (value, rest []byte, err error) {
	size := 0
	switch c.Type {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_YEAR:
		size = 1
	case mysql.MYSQL_TYPE_SHORT:
		size = 2
	case mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_DATE:
		size = 3
	case mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_FLOAT:
		size = 4
	case mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_DOUBLE:
		size = 8
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		size = decimalSize(c.Meta>>8-c.Meta&0xff) + decimalSize(c.Meta&0xff)
	case mysql.MYSQL_TYPE_TIME2:
		size = 3 + (c.Meta+1)/2
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		size = 4 + (c.Meta+1)/2
	case mysql.MYSQL_TYPE_DATETIME2:
		size = 5 + (c.Meta+1)/2
	case mysql.MYSQL_TYPE_BIT:
		size = (c.Meta + 7) / 8
	case mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET:
		size = c.Meta
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_STRING:
		if c.Meta < 256 {
			size, data = int(data[0]), data[1:]
		} else {
			size, data = int(binary.LittleEndian.Uint16(data)), data[2:]
		}
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		size, data = int(littleEndian(data[:c.Meta])), data[c.Meta:]
	default:
		return nil, nil, fmt.Errorf("its storage type %d is not one that Baton knows", c.Type)
	}
	return data[:size:size], data[size:], nil
}
