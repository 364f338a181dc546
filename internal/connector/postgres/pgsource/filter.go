package pgsource

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/condition"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
)

// The job's filters are never those of a publication: under one of those, the application's updates
// fail unless the replica identity has every column that it reads.

var _ source.Judge = (*log)(nil)

// dialect implements condition.Dialect with the catalog's columns, by their names in the job's table.
type dialect map[string]pg.Column

func (r *relation) dialect() dialect {
	d := dialect{}
	for _, column := range r.columns {
		d[column.Name] = column
	}
	return d
}

func (d dialect) Column(column *change.Column) string { return new(d[column.Name]).Comparable("") }

// Operator names an extension's own, which a session without a search path would pass over for that of text.
func (d dialect) Operator(column *change.Column, symbol string) string {
	own := d[column.Name]
	if own.Operators == "pg_catalog" {
		return symbol
	}
	return own.Operator(strings.NewReplacer("ILIKE", "~~*", "LIKE", "~~").Replace(symbol))
}

func (dialect) Text(text string) string { return pg.Literal(text) }

func (dialect) Bytes(data []byte) string {
	return pg.Literal(string(pg.AppendText(nil, change.Bytes, data)))
}

// standIn spells a value so that it compares as the column does, under the column's name.
func (d dialect) standIn(column *change.Column, value string) string {
	if value += "::" + d[column.Name].BaseType; column.Native.Collation != "" {
		value += " COLLATE " + column.Native.Collation
	}
	return value + " AS " + pg.Ident(column.Name)
}

// filteredRelations is unchangedRelations for reading the rows that the job takes.
func (s *Source) filteredRelations(ctx context.Context, conn *pg.Conn, tables []change.Table) ([]*relation, error) {
	relations, err := unchangedRelations(ctx, conn, tables)
	if err != nil {
		return nil, err
	}
	for i, r := range relations {
		filter, err := transform.FilterOf(s.spec, &tables[i])
		if err != nil {
			return nil, err
		}
		if filter != nil {
			r.filter = filter.SQL(r.dialect())
		}
	}
	return relations, nil
}

// Judge implements source.Judge.
func (l *log) Judge(ctx context.Context, index int, test *condition.Test, values change.Row) (met bool, err error) {
	const dataException = "22"
	table := &l.tables[index]
	err = l.use("filtering a row of "+table.Name.String(), func() error {
		d, err := l.dialectOf(ctx, index, test.Columns)
		if err != nil {
			return err
		}
		var standIns []string
		var params []any
		for i, column := range slices.Compact(slices.Clone(test.Columns)) {
			params = append(params, string(values.At(i).Data))
			standIns = append(standIns, d.standIn(&table.Columns[column], fmt.Sprintf("$%d::text", i+1)))
		}
		return l.conn.QueryRow(ctx, "SELECT "+test.SQL(d)+" FROM (SELECT "+strings.Join(standIns, ", ")+") r", params...).Scan(&met)
	})
	// The server's message would quote the value.
	if errors.Is(err, source.ErrChanged) || strings.HasPrefix(pg.Code(err), dataException) {
		return false, l.revise(doubt(index, "a column that its filter reads has changed"))
	}
	return met, err
}

// dialectOf finds some columns by their numbers if the catalog is ahead of the log.
func (l *log) dialectOf(ctx context.Context, index int, columns []int) (dialect, error) {
	if r := l.relations[index]; r != nil {
		return r.dialect(), nil
	}
	shape := l.shapes[index]
	now, err := l.conn.Columns(ctx, []uint32{shape.OID})
	if err != nil {
		return nil, err
	}
	d, r := dialect{}, relation{columns: now[shape.OID]}
	for _, i := range columns {
		column := r.numbered(shape.Columns[i].Number)
		if column == nil || !sameText(shape.Columns[i].Type, column.TypeOID) {
			return nil, source.ErrChanged
		}
		column.Name = l.tables[index].Columns[i].Name
		d[column.Name] = *column
	}
	return d, nil
}

// checkFilter has the server read a table's filter, in the open transaction. transform.Check reports one that cannot be bound.
func (s *Source) checkFilter(ctx context.Context, conn *pg.Conn, r *relation, table *change.Table, findings *fault.Findings) error {
	filter, _ := transform.FilterOf(s.spec, table)
	if filter == nil {
		return nil
	}
	if s.needs.Events && s.streams() && !transform.ReadsOnlyKey(filter, table) {
		s.checkOldRows(r, findings)
	}
	for _, time := range filter.Zoneless {
		var zone string
		var same bool
		err := conn.QueryRow(ctx, `
			SELECT reset_val, $1::text::timestamp AT TIME ZONE reset_val = $1::text::timestamp AT TIME ZONE 'UTC'
			FROM pg_settings WHERE name = 'TimeZone'`, time).Scan(&zone, &same)
		if err != nil {
			return err
		}
		if !same {
			transform.RefuseFilter(findings, s.spec, table.Name, transform.ZoneError(time, zone))
		}
	}
	d := r.dialect()
	var standIns []string
	for _, i := range filter.Reads {
		// What a collation cannot do shows only when it meets a value.
		value := "NULL"
		if table.Columns[i].Native.Collation != "" && table.Columns[i].Type.Kind == change.Text {
			value = "''"
		}
		standIns = append(standIns, d.standIn(&table.Columns[i], value))
	}
	if _, err := conn.Exec(ctx, "SAVEPOINT filter"); err != nil {
		return err
	}
	_, err := conn.Exec(ctx, "SELECT "+filter.SQL(d)+" FROM (SELECT "+strings.Join(standIns, ", ")+") r", pgx.QueryExecModeExec)
	if refusal, refused := errors.AsType[*pgconn.PgError](err); refused && fault.NeedsPerson(s.server.Explain(err, "")) {
		transform.RefuseFilter(findings, s.spec, table.Name, errors.New("the source refuses it: "+refusal.Message))
		_, err = conn.Exec(ctx, "ROLLBACK TO filter")
	}
	return err
}

// checkOldRows is for a sink that must be told whether a row entered the filter, left it, or was never in it.
func (s *Source) checkOldRows(r *relation, findings *fault.Findings) {
	const alternative = "filter only on columns of its key"
	for _, l := range r.leaves {
		if l.Full {
			continue
		}
		fix := sourceFix(pg.BriefLock, "ALTER TABLE "+l.Name+" REPLICA IDENTITY FULL").Notef("or " + alternative)
		if r.generated("v") != nil || r.generated("s") != nil { // under FULL, its updates could fail
			fix = fault.Remedyf(alternative)
		}
		findings.Problem(fix, "%s: this sink gets every change as an event, and without REPLICA IDENTITY FULL the log of %s "+
			"does not say whether a row was in the filter before it changed", transform.DescribeFilter(s.spec, r.name()), l.Name)
	}
}
