package doris

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// reader implements source.Reader. It reads a table in one query, since Doris has no transaction to hold open.
type reader struct {
	sink   *Sink
	tables []change.Name
}

func (r reader) Inspect(ctx context.Context, _ task.ID) (found source.Inspection, err error) {
	err = r.sink.look(ctx, func(db *catalog) error {
		for _, name := range r.tables {
			if !db.has(name.Name) {
				continue
			}
			columns, err := db.columns(ctx, name.Name)
			if err != nil {
				return err
			}
			table := change.Table{Name: name, Engine: change.Doris}
			for i, c := range columns {
				table.Columns = append(table.Columns, change.Column{Name: c.name, Type: parseType(c.spelledType), Native: change.Native{Type: c.spelledType}})
				if c.key {
					table.Key = append(table.Key, i)
				}
			}
			found.Tables = append(found.Tables, table)
		}
		return nil
	})
	return found, err
}

func (reader) Divide(_ context.Context, _ task.ID, tables []change.Table, _ []bool, _ int64) (ranges [][]change.Range, _ error) {
	for _, table := range tables {
		ranges = append(ranges, change.Ranges(table, nil, 0))
	}
	return ranges, nil
}

func (r reader) Copy(ctx context.Context, _ task.ID, ranges []change.Range, _ bool, emit func(int, change.Row) error) (source.Boundary, error) {
	for part := range ranges {
		if err := r.Find(ctx, &ranges[part].Table, nil, func(row change.Row) error { return emit(part, row) }); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (r reader) Seek(context.Context, task.ID) (source.Seeker, error) { return r, nil }

func (r reader) Find(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	return r.sink.look(ctx, func(db *catalog) error { return db.selectRows(ctx, table, keys, emit) })
}

func (reader) Close() {}

// selectRows reads a table that Inspect described, with values as Doris spells them: all of it, or at
// least the rows with the given keys. Rows are valid until emit returns.
func (db *catalog) selectRows(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	stored := slices.Sorted(slices.Values(storedOrder(table)))
	query := fmt.Sprintf("SELECT %s FROM %s", mysqlconn.ColumnList(table, stored), mysqlconn.Ident(table.Name.Name))
	if keys != nil {
		query += " WHERE " + amongKeys(table, keys) + " AND " + table.Scope.Condition(literal)
	} else {
		query += table.Scope.Where(literal)
	}
	// The defaults would end a long read, and may cut one short.
	if err := db.exec(ctx, "SET query_timeout = 259200, sql_select_limit = 9223372036854775807"); err != nil {
		return err
	}
	var row change.Row
	return db.classify(query, db.conn.Stream(ctx, query, func(values []change.Value) error {
		row = row[:0]
		for i := range table.Columns {
			if table.Columns[i].Absent {
				row = row.AppendNull()
			} else {
				row, values = row.AppendValue(values[0]), values[1:]
			}
		}
		return emit(row)
	}))
}

// amongKeys has a list for each column, by which Doris skips tablets and segments.
func amongKeys(table *change.Table, keys []change.Row) string {
	conditions := make([]string, len(table.Key))
	for place, i := range table.Key {
		values := make([]string, len(keys))
		for k, key := range keys {
			switch value := key.At(place).Data; table.Columns[i].Type.Kind {
			case change.Int, change.Decimal, change.Bool:
				values[k] = mysqlconn.NumberLiteral(value)
			default:
				values[k] = literal(string(value))
			}
		}
		conditions[place] = mysqlconn.Ident(table.Columns[i].Name) + " IN (" + strings.Join(values, ", ") + ")"
	}
	return strings.Join(conditions, " AND ")
}
