package mysqlsource

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/charset"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// walkBudget bounds the time spent counting through keys, and so the wait for the first row.
const walkBudget = 3 * time.Second

// mostRanges bounds the memory that the ranges of one table take.
const mostRanges = 1 << 16

// Divide implements source.Source. A bound holds the leading columns of a key, as the server stores them.
func (s *Source) Divide(ctx context.Context, id task.ID, tables []change.Table, whole []bool, splitBytes int64) ([][]change.Range, error) {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	sizes, err := conn.Query(ctx, "SELECT TABLE_NAME, TABLE_ROWS, AVG_ROW_LENGTH FROM information_schema.TABLES WHERE "+within(tables))
	if err == nil {
		err = conn.Run(ctx, "SET character_set_results = binary")
	}
	if err != nil {
		return nil, fmt.Errorf("read the tables' sizes: %w", err)
	}
	rows, rowBytes := map[string]int64{}, map[string]int64{}
	for _, size := range sizes {
		rows[size[0]], _ = strconv.ParseInt(size[1], 10, 64) // estimates, and NULL if there are none
		rowBytes[size[0]], _ = strconv.ParseInt(size[2], 10, 64)
	}
	deadline := time.Now().Add(walkBudget)
	ranges := make([][]change.Range, len(tables))
	for i := range tables {
		const typicalRowBytes = 100 // stands in for statistics that are missing or stale
		name := tables[i].Name.Name
		d := divider{conn: conn, table: &tables[i], rows: rows[name], step: max(1, rows[name]/mostRanges, splitBytes/max(rowBytes[name], typicalRowBytes))}
		if !whole[i] {
			if err := d.divide(ctx, deadline); err != nil {
				// A bound that does not suit its column is an error of its own.
				if changed := s.checkUnchanged(ctx, conn, tables[i:i+1]); errors.Is(changed, source.ErrChanged) {
					err = changed
				}
				return nil, fmt.Errorf("divide %s: %w", tables[i].Name, orChanged(err))
			}
		}
		ranges[i] = change.Ranges(tables[i], d.bounds, uint64(max(d.rows, d.step*int64(len(d.bounds)))))
	}
	return ranges, nil
}

type divider struct {
	conn       *mysqlconn.Conn
	table      *change.Table
	rows, step int64
	bounds     []change.Row
}

// divide counts through the keys, which gives even ranges however they are spread. What is left at
// the deadline is divided by value if the key starts with an integer, and is otherwise one range.
func (d *divider) divide(ctx context.Context, deadline time.Time) error {
	var columns []string
	for _, column := range d.table.Key {
		if !slices.Contains([]family{integers, decimals, texts, blobs, paddedBytes, dates, datetimes, timestamps, uuids},
			typeOf(d.table.Columns[column].Native.Type).family) {
			break
		}
		columns = append(columns, mysqlconn.Ident(d.table.Columns[column].Name))
	}
	if len(columns) == 0 {
		return nil
	}
	var last change.Row
	for time.Now().Before(deadline) {
		// Each bound is above the last by the server's own comparison, so ranges cannot overlap.
		query := fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[3]s ORDER BY %[1]s LIMIT 1 OFFSET %[4]d",
			strings.Join(columns, ", "), quoted(d.table.Name), compareKey(d.table, ">", ">", last), d.step-int64(min(len(d.bounds), 1)))
		found, err := d.conn.Query(ctx, query)
		if err != nil || len(found) == 0 {
			return err
		}
		last = nil
		for _, value := range found[0] {
			last = last.AppendString(value)
		}
		d.bounds = append(d.bounds, last)
	}
	if d.table.Columns[d.table.Key[0]].Type.Kind != change.Int {
		return nil
	}
	return d.divideByValue(ctx, columns[0])
}

func (d *divider) divideByValue(ctx context.Context, column string) error {
	parts := d.rows/d.step - int64(len(d.bounds))
	if parts < 2 {
		return nil
	}
	ends, err := d.conn.QueryRow(ctx, fmt.Sprintf("SELECT IFNULL(MIN(%[1]s), 0), IFNULL(MAX(%[1]s), 0) FROM %[2]s", column, quoted(d.table.Name)))
	if err != nil {
		return err
	}
	if len(d.bounds) > 0 {
		ends[0] = string(d.bounds[len(d.bounds)-1].At(0).Data)
	}
	var at, end, stride big.Int // a span of BIGINTs fits no built-in type
	at.SetString(ends[0], 10)
	end.SetString(ends[1], 10)
	stride.Sub(&end, &at).Div(&stride, big.NewInt(parts)).Add(&stride, big.NewInt(1))
	for stride.Sign() > 0 && at.Add(&at, &stride).Cmp(&end) <= 0 {
		d.bounds = append(d.bounds, change.Row(nil).AppendString(at.String()))
	}
	return nil
}

// compareKey compares the leading columns of the key with a bound, the last of them by final. It
// spells the comparison out, because the server uses no index range for (a, b) > (1, 2).
func compareKey(table *change.Table, strict, final string, bound change.Row) string {
	condition := "TRUE"
	values := bound.Values(nil)
	for i, value := range slices.Backward(values) {
		column := &table.Columns[table.Key[i]]
		name, literal := mysqlconn.Ident(column.Name), boundLiteral(column, value.Data)
		if i == len(values)-1 {
			condition = name + " " + final + " " + literal
		} else {
			condition = fmt.Sprintf("(%[1]s %[2]s %[3]s OR %[1]s = %[3]s AND %[4]s)", name, strict, literal, condition)
		}
	}
	return condition
}

func boundLiteral(column *change.Column, value []byte) string {
	switch column.Type.Kind {
	case change.Int, change.Decimal:
		return string(value)
	case change.Text:
		return "_" + charset.Of(column.Native.Collation) + " " + mysqlconn.BytesLiteral(value)
	case change.Bytes:
		return mysqlconn.BytesLiteral(value)
	default:
		return mysqlconn.Literal(string(value))
	}
}
