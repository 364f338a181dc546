package mysqlsource

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// leastPacket has room for the longest text that a row is hashed as. The server makes NULL of a longer one.
const leastPacket = 1 << 20

// Snapshot implements source.Snapshotter.
func (s *Source) Snapshot(ctx context.Context, id task.ID, tables []change.Table, exact bool, use func([]source.TableSnapshot) error) (boundary source.Boundary, err error) {
	err = s.hold(ctx, id, tables, exact, func(h *held) error {
		if exact {
			boundary = source.BoundaryAt(h.position)
		}
		snapshots := make([]source.TableSnapshot, len(tables))
		for i := range tables {
			snapshots[i] = &tableSnapshot{conn: h.conn, table: &tables[i], codecs: h.codecs[i], filter: h.filters[i]}
		}
		return use(snapshots)
	})
	return boundary, err
}

type tableSnapshot struct {
	conn   *mysqlconn.Conn
	table  *change.Table
	codecs []codec
	filter string
}

func (t *tableSnapshot) condition(part source.Part) string {
	within := between(t.table, part.Lower, part.Upper) + " AND " + t.filter
	if part.Bits == 0 {
		return within
	}
	buckets := strings.ReplaceAll(strings.Trim(fmt.Sprint(part.Buckets), "[]"), " ", ",")
	return fmt.Sprintf("%s AND (%s) IN (%s)", within, t.bucket(part.Hash, part.Bits), buckets)
}

func (t *tableSnapshot) Read(ctx context.Context, part source.Part, emit func(change.Row) error) error {
	return copyWhere(ctx, t.conn, t.table, t.condition(part), t.codecs, emit)
}

// Hashing need not look at the bounds: a collation's name fixes its order, and no ENUM is divided.
func (t *tableSnapshot) Hashing(ctx context.Context, columns []int, _ []change.Row) (string, error) {
	row, err := t.conn.QueryRow(ctx, fmt.Sprintf("SELECT @@max_allowed_packet >= %d AND SHA2('', 256) IS NOT NULL", leastPacket))
	if err != nil || row[0] != "1" {
		return "", err
	}
	var parts []string
	for _, i := range columns {
		parts = append(parts, t.table.Columns[i].Native.Type, t.table.Columns[i].Native.Collation)
	}
	return strings.Join(parts, "\x00"), nil
}

func (t *tableSnapshot) Sums(ctx context.Context, part source.Part, bits int) (map[uint32]source.Sum, error) {
	bucket, grouping := "0", " HAVING COUNT(*) > 0"
	if bits > 0 {
		bucket, grouping = t.bucket(part.Hash, bits), " GROUP BY 1"
	}
	rows, err := t.conn.Query(ctx, fmt.Sprintf(
		"SELECT %s, COUNT(*), SUM(CAST(CONV(LEFT(SHA2(%s, 256), 16), 16, 10) AS UNSIGNED)) FROM %s WHERE %s AND %s%s",
		bucket, t.image(part.Hash.Columns, part.Hash.Seed), quoted(t.table.Name), t.condition(part), t.table.Scope.Condition(mysqlconn.Literal), grouping))
	sums := map[uint32]source.Sum{}
	for _, row := range rows {
		at, bucketErr := strconv.ParseUint(row[0], 10, 32)
		count, countErr := strconv.ParseUint(row[1], 10, 64)
		sums[uint32(at)], err = source.Sum{Rows: count, Hash: row[2]}, errors.Join(err, bucketErr, countErr)
	}
	return sums, err
}

func (t *tableSnapshot) bucket(hash source.Hash, bits int) string {
	return fmt.Sprintf("CRC32(%s) & %d", t.image(hash.Key, hash.Seed), 1<<bits-1)
}

// image spells a row's values as one binary string, which no collation applies to, and from which each could be read back.
func (t *tableSnapshot) image(columns []int, seed uint32) string {
	values := []string{fmt.Sprintf("_binary'%d'", seed)}
	for _, i := range columns {
		values = append(values, t.codecs[i].image())
	}
	return "CONCAT_WS(_binary','," + strings.Join(values, ",") + ")"
}

// image spells a column as arguments of CONCAT_WS. A NULL gives one empty string, which no value does.
func (c *codec) image() string {
	value := c.selection()
	switch {
	case c.logged == gomysql.MYSQL_TYPE_BLOB, c.logged == gomysql.MYSQL_TYPE_GEOMETRY, c.logged == gomysql.MYSQL_TYPE_VECTOR, c.family == documents:
		value = "SHA2(" + value + ",256)" // it may be as long as a packet
	case c.family == texts, c.family == enums, c.family == sets, c.family == blobs, c.family == paddedBytes, c.family == uuids, c.family == addresses:
		// The bytes may hold commas, so their length says where they end. CONCAT_WS leaves out a NULL.
		return "IFNULL(LENGTH(" + value + "),''),CAST(" + value + " AS BINARY)"
	case c.family == bits:
		value = "CONCAT(" + value + "+0)"
	case c.family != integers:
		value = "CONCAT(" + value + ")"
	}
	return "IFNULL(" + value + ",'')"
}
