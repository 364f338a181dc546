package mysqlsource

import (
	"context"
	"slices"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/task"
)

// Counters implements source.Source.
func (s *Source) Counters(ctx context.Context, id task.ID, tables []change.Table) ([]change.Counter, error) {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return readCounters(ctx, conn, tables)
}

func (l *session) Counters(ctx context.Context) (counters []change.Counter, err error) {
	err = l.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) error {
		counters, err = readCounters(ctx, conn, l.tables)
		return err
	})
	return counters, err
}

func readCounters(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table) (counters []change.Counter, err error) {
	rows, err := conn.Query(ctx, "SELECT TABLE_NAME, AUTO_INCREMENT FROM information_schema.TABLES WHERE AUTO_INCREMENT > 1 AND "+within(tables))
	if err != nil {
		return nil, err
	}
	next := map[string]int64{}
	for _, row := range rows {
		next[row[0]], _ = strconv.ParseInt(row[1], 10, 64) // the greatest int64 if it is beyond that
	}
	for i := range tables {
		column := slices.IndexFunc(tables[i].Columns, func(c change.Column) bool { return c.Native.Counter })
		if value, known := next[tables[i].Name.Name]; known && column >= 0 {
			counters = append(counters, change.Counter{Table: i, Column: column, Last: value - 1})
		}
	}
	return counters, nil
}
