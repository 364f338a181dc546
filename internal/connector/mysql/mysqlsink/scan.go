package mysqlsink

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

func (w *writer) Count(ctx context.Context, table int) (uint64, error) {
	if err := w.removeAll(ctx); err != nil {
		return 0, err
	}
	row, err := w.QueryRow(ctx, "SELECT COUNT(*) FROM "+w.targets[table].name)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(row[0], 10, 64)
}

func (w *writer) Scan(ctx context.Context, table int, columns []int, emit func(change.Row) error) error {
	if err := w.removeAll(ctx); err != nil {
		return err
	}
	t := w.targets[table]
	list := make([]string, len(columns))
	for i, column := range columns {
		list[i] = fmt.Sprintf(t.columns[column].decoder(t.source.Columns[column].Type.Kind), t.columns[column].quoted)
	}
	var row change.Row
	return w.Stream(ctx, "SELECT "+strings.Join(list, ", ")+" FROM "+t.name, func(values []change.Value) error {
		row = row[:0]
		for _, value := range values {
			row = row.AppendValue(value)
		}
		return emit(row)
	})
}

// decoder is the format of an expression that undoes the column's encoder.
func (c *targetColumn) decoder(kind change.Kind) string {
	switch {
	case c.collation != "":
		return "%s"
	case kind == change.Bool:
		return "ELT(1 + (%s <> 0), 'f', 't')"
	case kind == change.Int, kind == change.Decimal:
		return "%s + 0" // without ZEROFILL's zeros
	case kind == change.Instant:
		return "CONCAT(%s, '+00')"
	default:
		return "%s"
	}
}
