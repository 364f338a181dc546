package mysqlsource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/transform"
)

// columnKey is a table's name, and a column's in lower case.
type columnKey [2]string

// referrers finds the columns from which foreign keys lead to an AUTO_INCREMENT column, and which the
// tables do not have marked. It looks only if that could decide a column's type in the sink.
func (s *Source) referrers(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table) (unmarked map[int][]int, err error) {
	candidate := func(c change.Column) bool {
		return c.Type.Kind == change.Int && c.Type.Size == 64 && c.Type.Unsigned && !c.Native.Counter && !c.Native.RefersToCounter
	}
	hasCandidate := func(t change.Table) bool { return slices.ContainsFunc(t.Columns, candidate) }
	if !transform.ImpliesTypes(s.spec) || !slices.ContainsFunc(tables, hasCandidate) {
		return nil, nil
	}
	numbered, err := readNumbered(ctx, conn)
	if err != nil {
		return nil, fmt.Errorf("read the foreign keys: %w", err)
	}
	unmarked = map[int][]int{}
	for t := range tables {
		for i, column := range tables[t].Columns {
			if candidate(column) && numbered[columnKey{tables[t].Name.Name, strings.ToLower(column.Name)}] {
				unmarked[t] = append(unmarked[t], i)
			}
		}
	}
	return unmarked, nil
}

// readNumbered returns the AUTO_INCREMENT columns, and all that refer to them.
func readNumbered(ctx context.Context, conn *mysqlconn.Conn) (map[columnKey]bool, error) {
	counters, err := conn.Query(ctx, `SELECT TABLE_NAME, COLUMN_NAME FROM information_schema.COLUMNS
		WHERE TABLE_SCHEMA = DATABASE() AND EXTRA LIKE '%auto_increment%'`)
	if err != nil {
		return nil, err
	}
	references, err := conn.Query(ctx, `SELECT TABLE_NAME, COLUMN_NAME, REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME
		FROM information_schema.KEY_COLUMN_USAGE WHERE TABLE_SCHEMA = DATABASE() AND REFERENCED_TABLE_SCHEMA = DATABASE()`)
	keyOf := func(row []string) columnKey { return columnKey{row[0], strings.ToLower(row[1])} }
	numbered := map[columnKey]bool{}
	for _, row := range counters {
		numbered[keyOf(row)] = true
	}
	for grew := true; grew; {
		grew = false
		for _, row := range references {
			if numbered[keyOf(row[2:])] && !numbered[keyOf(row)] {
				numbered[keyOf(row)], grew = true, true
			}
		}
	}
	return numbered, err
}

func (p *preflight) markReferrers(ctx context.Context) error {
	unmarked, err := p.referrers(ctx, p.conn, p.Tables)
	for table, columns := range unmarked {
		for _, column := range columns {
			p.Tables[table].Columns[column].Native.RefersToCounter = true
		}
	}
	return err
}
