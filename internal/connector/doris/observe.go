package doris

import (
	"context"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

// look lends a SQL connection to someone who is not a task of the job.
func (s *Sink) look(ctx context.Context, use func(*catalog) error) error {
	c, err := newCluster(s.spec.To)
	if err != nil {
		return err
	}
	defer c.loads.Close()
	return c.withCatalog(ctx, use)
}

// Tables describes those of the named tables that exist.
func (s *Sink) Tables(ctx context.Context, names []change.Name) (tables []change.Table, err error) {
	err = s.look(ctx, func(db *catalog) error {
		if err := db.survey(ctx); err != nil {
			return err
		}
		for _, name := range names {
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
			tables = append(tables, table)
		}
		return nil
	})
	return tables, err
}

// ColumnLimits implements sink.Store.
func (s *Sink) ColumnLimits(ctx context.Context, _ task.ID, table change.Table) (limits []unfit.Column, err error) {
	err = s.look(ctx, func(db *catalog) error {
		matched, err := db.match(ctx, &table, new(fault.Findings))
		for i := 0; i < len(table.Columns) && err == nil; i++ {
			limits = append(limits, (&writer{spec: s.spec, targets: []*target{matched}}).Limits(0, i))
		}
		return err
	})
	return limits, err
}

// Select reads a table that Tables described, with values as Doris spells them: all of it, or at
// least the rows with the given keys. Rows are valid until emit returns.
func (s *Sink) Select(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	return s.look(ctx, func(db *catalog) error { return db.selectRows(ctx, table, keys, emit) })
}

func (db *catalog) selectRows(ctx context.Context, table *change.Table, keys []change.Row, emit func(change.Row) error) error {
	var names []string
	for _, c := range table.Columns {
		if !c.Absent {
			names = append(names, mysqlconn.Ident(c.Name))
		}
	}
	query := fmt.Sprintf("SELECT %s FROM %s", strings.Join(names, ", "), mysqlconn.Ident(table.Name.Name))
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
