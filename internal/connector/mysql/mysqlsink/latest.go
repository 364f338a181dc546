package mysqlsink

import (
	"context"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
)

// latest is as in sink.Extras.
func (w *writer) latest(ctx context.Context, table int, columns []int, values change.Row, before uint64) (row change.Row, err error) {
	t := w.targets[table]
	list := make([]string, len(t.columns))
	for i := range list {
		list[i] = t.columns[i].decoded(t.source.Columns[i].Type.Kind)
	}
	sql := fmt.Appendf(nil, "SELECT %s FROM %s WHERE %s AND %s < %d",
		strings.Join(list, ", "), t.name, t.source.Scope.Condition(mysqlconn.Literal), change.SequenceColumn, before)
	for i, column := range columns {
		sql = t.columns[column].appendValue(fmt.Appendf(sql, " AND %s = ", t.columns[column].quoted), values.At(i))
	}
	err = w.Stream(ctx, string(sql)+" ORDER BY "+change.SequenceColumn+" DESC LIMIT 1", func(found []change.Value) error {
		for _, value := range found {
			row = row.AppendValue(value)
		}
		return nil
	})
	return row, err
}

// decoded selects a column in the form that its encoder takes. It need only be right for the kinds of
// value that a source's log can omit, which are the long ones.
func (c *targetColumn) decoded(kind change.Kind) string {
	switch {
	case c.sinkColumn == nil:
		return "NULL"
	case kind == change.Decimal && c.collation == "":
		return c.quoted + " + 0" // without ZEROFILL's zeros
	default:
		return c.quoted
	}
}
