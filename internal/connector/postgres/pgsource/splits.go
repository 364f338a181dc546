package pgsource

import (
	"context"
	"errors"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/jackc/pgx/v5"
)

// splitJudge implements source.SplitJudge for one Read.
type splitJudge struct {
	ctx       context.Context
	decoder   *decoder
	snapshots map[string]snapshot // by boundary
}

func (j splitJudge) Holds(boundary source.Boundary) (bool, error) {
	s, parsed := j.snapshots[string(boundary)]
	if !parsed {
		var err error
		if s, err = parseSnapshot(boundary); err != nil {
			return false, err
		}
		j.snapshots[string(boundary)] = s
	}
	return s.sees(j.decoder.xid), nil
}

// Reached compares as selectRange does, with the key in place of the table.
func (j splitJudge) Reached(index int, row change.Row, bounds []change.Row) (reached int, err error) {
	l := j.decoder.log
	table := &l.tables[index]
	err = l.use("finding the split of a row of "+table.Name.String(), func() error {
		r := l.relations[index]
		if r == nil {
			return source.ErrChanged
		}
		key := boundLiterals(r, table, table.AppendKey(nil, row))
		names := make([]string, len(key))
		for i, column := range table.Key {
			if collation := table.Columns[column].Native.Collation; collation != "" {
				key[i] += " COLLATE " + collation
			}
			names[i] = pg.Ident(table.Columns[column].Name)
			key[i] += " AS " + names[i]
		}
		notBelow := "((" + strings.Join(names, ", ") + ")" + r.column(r.Key[0]).Operator(">=")
		terms := make([]string, len(bounds))
		for i, bound := range bounds {
			terms[i] = notBelow + "(" + strings.Join(boundLiterals(r, table, bound), ", ") + "))::int"
		}
		sql := "SELECT " + strings.Join(terms, " + ") + " FROM (SELECT " + strings.Join(key, ", ") + ") k"
		return changedIfMissing(l.conn.QueryRow(j.ctx, sql, pgx.QueryExecModeExec).Scan(&reached))
	})
	if errors.Is(err, source.ErrChanged) {
		return 0, l.revise(doubt(index, err.Error()))
	}
	return reached, err
}
