package pgsink

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// latest is as in sink.Extras. Only PostgreSQL's log omits values, so the sink prints them as the source does.
func (w *writer) latest(ctx context.Context, table int, columns []int, values change.Row, before uint64) (row change.Row, err error) {
	t := w.targets[table]
	list, formats := make([]string, len(t.source.Columns)), make([]int16, len(t.source.Columns))
	for i, column := range t.source.Columns {
		list[i] = pg.Ident(t.bound[i].Name)
		if column.Type.Kind == change.Bytes {
			formats[i] = pgtype.BinaryFormatCode
		}
	}
	conditions := []string{t.source.Scope.Condition(pg.Literal), fmt.Sprintf("%s < %d", change.SequenceColumn, before)}
	var params [][]byte
	for i, column := range columns {
		bound := t.bound[column]
		params = append(params, pg.AppendText([]byte{}, t.source.Columns[column].Type.Kind, values.At(i).Data))
		conditions = append(conditions, fmt.Sprintf("%s%s$%d::%s", bound.Comparable(""), bound.Operator("="), len(params), bound.BaseType))
	}
	sql := fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s DESC LIMIT 1",
		strings.Join(list, ", "), t.only(), strings.Join(conditions, " AND "), change.SequenceColumn)
	result := w.conn.PgConn().ExecParams(ctx, sql, params, nil, nil, formats).Read()
	if result.Err != nil || len(result.Rows) == 0 {
		return nil, w.server.Explain(result.Err, "reading an earlier row of %s", t.source.Name)
	}
	for _, value := range result.Rows[0] {
		if value == nil {
			row = row.AppendNull()
		} else {
			row = row.Append(value)
		}
	}
	return row, nil
}
