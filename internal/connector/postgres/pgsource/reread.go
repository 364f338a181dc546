package pgsource

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
)

// awaitVisible returns when new snapshots see a transaction that the log already shows as committed.
// The log's 32-bit id is widened to the one nearest to the snapshot.
func (l *log) awaitVisible(ctx context.Context, xid uint32) error {
	return l.conn.Await(ctx, `
		SELECT pg_visible_in_snapshot((next + (($1::int8 - next + 2147483648) & 4294967295) - 2147483648)::text::xid8, s)
		FROM pg_current_snapshot() s, LATERAL (SELECT pg_snapshot_xmax(s)::text::int8 AS next) n`, int64(xid))
}

// currentRow reads the row that has a key now, or nil. Later is set unless the row is as the
// transaction xid left it.
func (l *log) currentRow(ctx context.Context, index int, key change.Row, xid uint32) (row change.Row, later bool, err error) {
	table := &l.tables[index]
	later = true
	err = l.use("reading a row of "+table.Name.String()+" again", func() error {
		if l.visible != xid {
			if err := l.awaitVisible(ctx, xid); err != nil {
				return err
			}
			l.visible = xid
		}
		r := l.relations[index]
		if r == nil {
			return source.ErrChanged
		}
		conditions, params := keyParameters(r, table, key, nil)
		for i, name := range r.Key {
			conditions[i] = r.column(name).Comparable("") + r.column(name).Operator("=") + conditions[i]
		}
		// The outer join gives an answer about the name even if no row has the key.
		sql := "SELECT " + selectList(table) + ", r.xmin, " + r.stillNamed() +
			" FROM (SELECT) always LEFT JOIN " + r.from() + " r ON " + strings.Join(conditions, " AND ")
		var sameTable bool
		err := readRows(ctx, l.conn, table, sql, params, func(found change.Row, rest [][]byte) error {
			sameTable = string(rest[1]) == "t"
			if writer := rest[0]; writer != nil {
				row, later = slices.Clone(found), string(writer) != strconv.FormatUint(uint64(xid), 10)
			}
			return nil
		})
		if err == nil && !sameTable {
			return source.ErrChanged
		}
		return changedIfMissing(err)
	})
	return row, later, err
}
