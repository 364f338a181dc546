package pgsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
)

// Copy implements source.Source.
func (s *Source) Copy(ctx context.Context, id task.ID, ranges []change.Range, exact bool, emit func(int, change.Row) error) (source.Boundary, error) {
	tables := make([]change.Table, len(ranges))
	for i := range ranges {
		tables[i] = ranges[i].Table
	}
	return s.copyWith(ctx, id, tables, exact, func(conn *pg.Conn, relations []*relation) error {
		for part := range ranges {
			if err := s.findLargeObject(ctx, conn, relations[part], &ranges[part]); err != nil {
				return err
			}
			sql := selectRange(selectList(&tables[part]), relations[part], &ranges[part])
			err := readRows(ctx, conn, &tables[part], sql, nil, func(row change.Row, _ [][]byte) error { return emit(part, row) })
			if err != nil {
				return s.explainUnsent(ctx, id, tables[part:part+1], false, err)
			}
		}
		return nil
	})
}

// CopyRaw implements source.RawCopier.
func (s *Source) CopyRaw(ctx context.Context, id task.ID, keys change.Range, columns []string, exact bool, emit func([]byte) error) (source.Boundary, error) {
	quoted := make([]string, len(columns))
	for i, name := range columns {
		quoted[i] = pg.Ident(name)
	}
	return s.copyWith(ctx, id, []change.Table{keys.Table}, exact, func(conn *pg.Conn, relations []*relation) error {
		query := selectRange(strings.Join(quoted, ", "), relations[0], &keys)
		_, err := conn.PgConn().CopyTo(ctx, messageWriter(emit), "COPY ("+query+") TO STDOUT (FORMAT binary)")
		return s.explainUnsent(ctx, id, []change.Table{keys.Table}, false, err)
	})
}

// messageWriter relies on the server sending each row of a COPY as a message of its own.
type messageWriter func([]byte) error

func (emit messageWriter) Write(message []byte) (int, error) { return len(message), emit(message) }

func (s *Source) copyWith(ctx context.Context, id task.ID, tables []change.Table, exact bool, read func(*pg.Conn, []*relation) error) (boundary source.Boundary, err error) {
	err = s.hold(ctx, id, tables, exact && s.streams(), func(conn *pg.Conn, relations []*relation, snapshot source.Boundary) error {
		for i := 0; i < len(tables) && s.streams(); i++ {
			if err := relations[i].confine(&tables[i], exact); err != nil {
				return err
			}
		}
		if exact && s.streams() {
			boundary = snapshot
		}
		return read(conn, relations)
	})
	return boundary, err
}

// hold lends a snapshot in which the tables are as they were described. Its boundary is right only if exact is set.
func (s *Source) hold(ctx context.Context, id task.ID, tables []change.Table, exact bool, use func(*pg.Conn, []*relation, source.Boundary) error) error {
	names := make([]string, len(tables))
	for i := range tables {
		names[i] = pg.Qualified(tables[i].Name)
	}
	step := "copying " + tables[0].Name.String()
	if len(tables) > 1 {
		step = "copying tables"
	}
	return s.server.Do(ctx, id.Session(), step, func(conn *pg.Conn) error {
		if err := conn.Evict(ctx, id.Predecessors()); err != nil {
			return err
		}
		var open openTransactions
		attempt := func(pgx.Tx) error {
			// The lock comes before the snapshot: a table rewritten after that would read as empty.
			if err := lockEach(ctx, conn, names, forEver, lockForReading); err != nil {
				return changedIfMissing(err)
			}
			boundary, err := open.readBoundary(ctx, conn, exact)
			if err != nil {
				return err
			}
			relations, err := s.filteredRelations(ctx, conn, tables)
			if err != nil {
				return err
			}
			defer conn.Pace()()
			return use(conn, relations, boundary)
		}
		for {
			if err := pgx.BeginTxFunc(ctx, conn, oneSnapshot, attempt); !errors.Is(err, errInexact) && !errors.Is(err, errTableBusy) {
				return err
			}
		}
	})
}

func lockForReading(table string) string { return "LOCK TABLE " + table + " IN ACCESS SHARE MODE" }

// unchangedRelations finds the tables in the catalog, and fails if one has changed.
func unchangedRelations(ctx context.Context, conn *pg.Conn, tables []change.Table) ([]*relation, error) {
	oids, err := resolve(ctx, conn, tables)
	if err != nil {
		return nil, changedIfMissing(err)
	}
	now, err := readCatalog(ctx, conn, oids, "")
	if err != nil {
		return nil, err
	}
	relations := make([]*relation, len(oids))
	for i, oid := range oids {
		if relations[i] = now.relations[oid]; !now.describes(relations[i], &tables[i]) {
			return nil, source.ErrChanged
		}
	}
	return relations, nil
}

func selectList(table *change.Table) string {
	columns := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		if columns[i] = pg.Ident(column.Name); column.Absent || column.Excluded() {
			columns[i] = "NULL"
		}
	}
	return strings.Join(columns, ", ")
}

// keyParameters appends a key's values to params, and spells them with the types of the key's columns.
func keyParameters(r *relation, table *change.Table, key change.Row, params [][]byte) (spelled []string, _ [][]byte) {
	for i, v := range key.Values(nil) {
		params = append(params, pg.AppendText([]byte{}, table.Columns[table.Key[i]].Type.Kind, v.Data))
		spelled = append(spelled, fmt.Sprintf("$%d::%s", len(params), r.columns[table.Key[i]].BaseType))
	}
	return spelled, params
}

func (r *relation) comparableKey() string {
	columns := make([]string, len(r.Key))
	for i, name := range r.Key {
		columns[i] = r.column(name).Comparable("")
	}
	return strings.Join(columns, ", ")
}

// selectRange spells out the bounds, because COPY takes no parameters.
func selectRange(list string, r *relation, keys *change.Range) string {
	conditions := []string{cmp.Or(r.condition, "true"), cmp.Or(r.filter, "true")}
	if scope := keys.Table.Scope; scope != (change.Scope{}) {
		conditions = append(conditions, scope.Condition(pg.Literal))
	}
	lower, upper := boundLiterals(r, &keys.Table, keys.Lower), boundLiterals(r, &keys.Table, keys.Upper)
	columns := make([]string, max(len(lower), len(upper)))
	for i := range columns {
		columns[i] = r.column(r.Key[i]).Comparable("")
	}
	// An index scan ends only when the first column of a row comparison is past its bound, so the
	// columns that both bounds share are compared on their own.
	for len(lower) > 1 && len(upper) > 1 && lower[0] == upper[0] {
		conditions = append(conditions, columns[0]+r.column(r.Key[0]).Operator("=")+lower[0])
		columns, lower, upper = columns[1:], lower[1:], upper[1:]
	}
	for i, bound := range [][]string{lower, upper} {
		if len(bound) > 0 {
			operator := r.column(r.Key[0]).Operator([]string{">=", "<"}[i])
			conditions = append(conditions, "("+strings.Join(columns, ", ")+")"+operator+"("+strings.Join(bound, ", ")+")")
		}
	}
	return "SELECT " + list + " FROM " + r.from() + " WHERE " + strings.Join(conditions, " AND ")
}

func boundLiterals(r *relation, table *change.Table, bound change.Row) (literals []string) {
	for place, v := range bound.Values(nil) {
		column := table.Key[place]
		literals = append(literals, pg.Literal(string(pg.AppendText(nil, table.Columns[column].Type.Kind, v.Data)))+"::"+r.columns[column].BaseType)
	}
	return literals
}

// readRows runs a query whose first columns are the table's. It passes on each row with the values after them.
func readRows(ctx context.Context, conn *pg.Conn, table *change.Table, sql string, params [][]byte, emit func(row change.Row, rest [][]byte) error) error {
	// Closing a result reads it to its end, so an early exit cancels it first.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := conn.PgConn().ExecParams(ctx, sql, params, nil, nil, nil)
	var builder rowBuilder
	for result.NextRow() {
		values := result.Values()
		builder.reset()
		for i := range table.Columns {
			builder.add(table.Columns[i].Type.Kind, values[i])
		}
		err := builder.err
		if err == nil {
			err = emit(builder.row, values[len(table.Columns):])
		}
		if err != nil {
			cancel()
			_, _ = result.Close()
			return err
		}
	}
	_, err := result.Close()
	return err
}
