package mysqlsource

import (
	"context"
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Copy implements source.Source.
func (s *Source) Copy(ctx context.Context, id task.ID, ranges []change.Range, exact bool, emit func(int, change.Row) error) (source.Boundary, error) {
	tables := make([]change.Table, len(ranges))
	for i := range ranges {
		tables[i] = ranges[i].Table
	}
	var boundary source.Boundary
	err := s.hold(ctx, id, tables, exact, func(h *held) error {
		if exact {
			boundary = source.BoundaryAt(h.position)
		}
		for part := range ranges {
			within := between(&tables[part], ranges[part].Lower, ranges[part].Upper) + " AND " + h.filters[part]
			if err := copyWhere(ctx, h.conn, &tables[part], within, h.codecs[part], func(row change.Row) error { return emit(part, row) }); err != nil {
				return fmt.Errorf("copy %s: %w", tables[part].Name, err)
			}
		}
		return nil
	})
	return boundary, err
}

// held is an open snapshot.
type held struct {
	conn     *mysqlconn.Conn
	codecs   [][]codec
	filters  []string         // by table, in SQL
	position offsets.Position // nil unless the snapshot is exact
}

func (s *Source) hold(ctx context.Context, id task.ID, tables []change.Table, exact bool, use func(*held) error) error {
	conn, err := s.connect(ctx, id)
	if err != nil {
		return err
	}
	defer conn.Close()
	h, loaded := held{conn: conn, codecs: make([][]codec, len(tables)), filters: make([]string, len(tables))}, charsets{}
	for i := range tables {
		if h.codecs[i], err = loaded.codecs(ctx, conn, &tables[i]); err != nil {
			return err
		}
		if h.filters[i], err = s.filterSQL(&tables[i]); err != nil {
			return err
		}
	}
	h.position, err = s.snapshot(ctx, id, conn, tables, exact)
	if err == nil {
		err = s.holdDefinitions(ctx, conn, tables)
	}
	if err == nil {
		err = conn.Run(ctx, "SET character_set_results = binary")
	}
	if err != nil {
		return fmt.Errorf("begin a snapshot of %s: %w", s.spec.From, orChanged(err))
	}
	return use(&h)
}

// snapshot begins one on conn. If exact is set, it returns a position that parts the transactions on
// the tables into those that the snapshot holds and those that it lacks.
func (s *Source) snapshot(ctx context.Context, id task.ID, conn *mysqlconn.Conn, tables []change.Table, exact bool) (boundary offsets.Position, err error) {
	if !exact {
		return nil, beginSnapshot(ctx, conn)
	}
	if boundary, err = quietSnapshot(ctx, conn, tables); boundary != nil || err != nil {
		return boundary, err
	}
	err = s.whileLocked(ctx, id, tables, func() (err error) {
		if boundary, err = committed(ctx, conn); err != nil {
			return err
		}
		return beginSnapshot(ctx, conn)
	})
	return boundary, err
}

// holdDefinitions keeps DDL off the tables until the snapshot ends, and checks that none came before.
func (s *Source) holdDefinitions(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table) error {
	for i := range tables {
		if err := conn.Run(ctx, "SELECT 1 FROM "+quoted(tables[i].Name)+" LIMIT 0"); err != nil {
			return err
		}
	}
	return s.checkUnchanged(ctx, conn, tables)
}

func between(table *change.Table, lower, upper change.Row) string {
	return compareKey(table, ">", ">=", lower) + " AND " + compareKey(table, "<", "<", upper)
}

func copyWhere(ctx context.Context, conn *mysqlconn.Conn, table *change.Table, condition string, codecs []codec, emit func(change.Row) error) error {
	selections := make([]string, len(codecs))
	for i := range codecs {
		selections[i] = codecs[i].selection()
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE (%s) AND %s", strings.Join(selections, ", "), quoted(table.Name), condition, table.Scope.Condition(mysqlconn.Literal))
	var row change.Row
	var scratch []byte
	return conn.Stream(ctx, query, func(values []change.Value) error {
		var bad unreadable
		row = row[:0]
		for i, value := range values {
			if value.State == change.Present {
				var err error
				value.Data, err = codecs[i].fromCopy(value.Data, &scratch)
				bad.note(&codecs[i], err)
			}
			row = row.AppendValue(value)
		}
		if bad.cause != nil {
			return bad.stop(table, row)
		}
		return emit(row)
	})
}
