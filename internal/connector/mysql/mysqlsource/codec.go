package mysqlsource

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/binlog"
	"github.com/baton-cdc/baton/internal/connector/mysql/charset"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/fault"
)

// codec gives one column's values the same bytes, whether they come from a copy or from the log.
// A result is either its input or *scratch.
type codec struct {
	columnType
	column  *change.Column
	charset *charset.Charset // of a text, ENUM or SET
}

// charsets holds those that a task has loaded, by name.
type charsets map[string]*charset.Charset

func (c charsets) load(ctx context.Context, conn *mysqlconn.Conn, name string) (_ *charset.Charset, err error) {
	if c[name] == nil {
		c[name], err = charset.Load(ctx, conn, name)
	}
	return c[name], err
}

func (c charsets) codecs(ctx context.Context, conn *mysqlconn.Conn, table *change.Table) (_ []codec, err error) {
	codecs := make([]codec, len(table.Columns))
	for i := range table.Columns {
		column := &table.Columns[i]
		codecs[i] = codec{columnType: typeOf(column.Native.Type), column: column}
		if column.Type.Kind == change.Text && !column.Excluded() {
			if codecs[i].charset, err = c.load(ctx, conn, charset.Of(column.Native.Collation)); err != nil {
				return nil, err
			}
		}
	}
	return codecs, nil
}

// selection is what a copy selects, in a session that converts no results.
func (c *codec) selection() string {
	if c.column.Excluded() || c.column.Absent {
		return "NULL"
	}
	name := mysqlconn.Ident(c.column.Name)
	switch c.family {
	case floats:
		return name + " * 1e0" // a FLOAT itself is printed with six digits
	case uuids, addresses:
		return "CAST(" + name + " AS BINARY(" + strconv.Itoa(c.storedSize()) + "))"
	default:
		return name
	}
}

func (c *codec) storedSize() int {
	if c.column.Native.Type == "inet4" {
		return 4
	}
	return 16
}

func (c *codec) fromCopy(value []byte, scratch *[]byte) ([]byte, error) {
	out := (*scratch)[:0]
	switch c.family {
	case integers, years, decimals:
		for len(value) > 1 && value[0] == '0' && value[1] != '.' { // ZEROFILL
			value = value[1:]
		}
		return value, nil
	case texts, enums, sets:
		return c.charset.Decode(value, scratch)
	case floats:
		f, err := strconv.ParseFloat(string(value), 64)
		if err != nil {
			return nil, err
		}
		out = c.appendFloat(out, f)
	case bits:
		out = binlog.AppendBits(out, value, c.column.Type.Size)
	case timestamps:
		out = append(append(out, value...), "+00"...)
	case uuids, addresses:
		out = c.appendIdentifier(out, value)
	default:
		return value, nil
	}
	*scratch = out
	return out, nil
}

func (c *codec) appendFloat(dst []byte, f float64) []byte {
	return strconv.AppendFloat(dst, f, 'g', -1, c.size)
}

// appendIdentifier takes a UUID or an address, which may lack its trailing zeros.
func (c *codec) appendIdentifier(dst, value []byte) []byte {
	var whole [16]byte
	copy(whole[:], value)
	if c.family == uuids {
		return append(dst, uuid.UUID(whole).String()...)
	}
	address, _ := netip.AddrFromSlice(whole[:c.storedSize()])
	return address.AppendTo(dst)
}

// accepts reports whether the log stores the column as its definition says.
func (c *codec) accepts(cell *binlog.Cell) bool {
	mariaDBVector := c.logged == gomysql.MYSQL_TYPE_VECTOR && cell.Type == gomysql.MYSQL_TYPE_VARCHAR
	return cell.Type == c.logged || mariaDBVector
}

// labels returns those of an ENUM or SET in UTF-8. One that cannot be known is nil.
func (c *codec) labels(cell *binlog.Cell) (labels [][]byte) {
	for _, logged := range cell.Labels {
		label, err := c.charset.Decode(logged, new([]byte))
		if err == nil {
			label = append([]byte{}, label...)
		}
		labels = append(labels, label)
	}
	if cell.Labels != nil || c.family != enums && c.family != sets {
		return labels
	}
	for _, label := range statement.Labels(c.column.Native.Type) {
		if strings.Contains(label, "?") { // the catalog's stand-in for what utf8mb3 lacks
			labels = append(labels, nil)
		} else {
			labels = append(labels, append([]byte{}, label...))
		}
	}
	return labels
}

func (c *codec) fromLog(cell *binlog.Cell, labels [][]byte, value []byte, scratch *[]byte) (_ []byte, err error) {
	if cell.Compressed {
		if value, err = binlog.Inflate(value); err != nil {
			return nil, err
		}
	}
	out := (*scratch)[:0]
	switch c.family {
	case blobs:
		return value, nil
	case texts:
		return c.charset.Decode(value, scratch)
	case integers:
		out = binlog.AppendInt(out, value, c.column.Type.Unsigned)
	case years:
		out = binlog.AppendYear(out, value)
	case decimals:
		out = binlog.AppendDecimal(out, value, cell.Meta>>8, cell.Meta&0xff)
	case floats:
		out = c.appendFloat(out, binlog.Float(value))
	case bits:
		out = binlog.AppendBits(out, value, cell.Meta)
	case dates:
		out = binlog.AppendDate(out, value)
	case datetimes:
		out = binlog.AppendDatetime(out, value, cell.Meta)
	case timestamps:
		out = append(binlog.AppendTimestamp(out, value, cell.Meta), "+00"...)
	case times:
		out = binlog.AppendTime(out, value, cell.Meta)
	case enums:
		if number := binlog.Unsigned(value); number > 0 { // 0 is the empty string that stands for an invalid label
			out, err = appendLabel(out, labels, number-1)
		}
	case sets:
		out, err = appendMembers(out, labels, binlog.Unsigned(value))
	case paddedBytes:
		out = append(append(out, value...), make([]byte, cell.Meta-len(value))...)
	case documents:
		out, err = binlog.AppendJSON(out, value)
	case uuids, addresses:
		out = c.appendIdentifier(out, value)
	}
	*scratch = out
	return out, err
}

func appendLabel(dst []byte, labels [][]byte, index uint64) ([]byte, error) {
	if index >= uint64(len(labels)) || labels[index] == nil {
		return dst, fmt.Errorf("the log does not say what its label number %d is in Unicode; it needs binlog_row_metadata=FULL", index+1)
	}
	return append(dst, labels[index]...), nil
}

func appendMembers(dst []byte, labels [][]byte, mask uint64) (_ []byte, err error) {
	for index := uint64(0); mask != 0 && err == nil; index, mask = index+1, mask>>1 {
		if mask&1 != 0 {
			if len(dst) > 0 {
				dst = append(dst, ',')
			}
			dst, err = appendLabel(dst, labels, index)
		}
	}
	return dst, err
}

// unreadable collects the first value of a row that could not be converted. The rest of the row is
// read all the same, so that the message can give its key.
type unreadable struct {
	column string
	cause  error
}

func (u *unreadable) note(c *codec, err error) {
	if err != nil && u.cause == nil {
		if u.column, u.cause = c.column.Name, err; c.column.Secret {
			u.cause = errors.New("it is not a valid value of its type and character set") // the cause may quote a part of it
		}
	}
}

func (u *unreadable) stop(table *change.Table, row change.Row) error {
	return fault.Stopf(fault.Remedyf("correct the value at the source, or make the column binary; then %s", fault.Resync),
		"the value of %s.%s in row %s cannot be carried: %w", table.Name, u.column, table.DescribeKey(row), u.cause)
}
