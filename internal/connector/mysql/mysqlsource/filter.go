package mysqlsource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/condition"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/transform"
)

var _ source.Judge = (*session)(nil)

// dialect implements condition.Dialect.
type dialect struct{}

// Column makes text of an ENUM or SET. Through an index the server would take '2' for the second label, and 'b,a' for 'a,b'.
func (dialect) Column(column *change.Column) string {
	if hasLabels(column) {
		return "CONCAT(" + mysqlconn.Ident(column.Name) + ")"
	}
	return mysqlconn.Ident(column.Name)
}

func (dialect) Operator(_ *change.Column, symbol string) string { return symbol }

func (dialect) Text(text string) string { return mysqlconn.Literal(text) }

func (dialect) Bytes(data []byte) string { return mysqlconn.BytesLiteral(data) }

func hasLabels(column *change.Column) bool {
	family := typeOf(column.Native.Type).family
	return family == enums || family == sets
}

// filterSQL is the condition that the rows which the job takes of a table meet.
func (s *Source) filterSQL(table *change.Table) (string, error) {
	filter, err := transform.FilterOf(s.spec, table)
	return filter.SQL(dialect{}), err
}

// Judge implements source.Judge. Only text needs it.
func (l *session) Judge(ctx context.Context, table int, test *condition.Test, values change.Row) (met bool, err error) {
	var standIns []string
	for i, index := range slices.Compact(slices.Clone(test.Columns)) {
		column := &l.tables[table].Columns[index]
		standIns = append(standIns, typedLiteral(column, values.At(i).Data)+" AS "+mysqlconn.Ident(column.Name))
	}
	err = l.ask(ctx, func(ctx context.Context, conn *mysqlconn.Conn) error {
		row, err := conn.QueryRow(ctx, "SELECT "+test.SQL(dialect{})+" FROM (SELECT "+strings.Join(standIns, ", ")+" LIMIT 1) r")
		met = err == nil && row[0] == "1"
		return err
	})
	return met, err
}

// checkWhere has the server read a table's filter. transform.Check reports one that cannot be bound.
func (p *preflight) checkWhere(ctx context.Context, table *change.Table) error {
	filter, _ := transform.FilterOf(p.spec, table)
	if filter == nil {
		return nil
	}
	for _, time := range filter.Zoneless {
		row, err := p.conn.QueryRow(ctx, fmt.Sprintf(
			"SELECT IF(@@GLOBAL.time_zone = 'SYSTEM', @@system_time_zone, @@GLOBAL.time_zone), CONVERT_TZ(%[1]s, @@GLOBAL.time_zone, '+00:00') = CAST(%[1]s AS DATETIME(6))",
			mysqlconn.Literal(time)))
		if err != nil {
			return err
		}
		if row[1] != "1" {
			transform.RefuseFilter(&p.Findings, p.spec, table.Name, transform.ZoneError(time, row[0]))
		}
	}
	err := p.conn.Run(ctx, "SELECT 1 FROM "+quoted(table.Name)+" WHERE "+filter.SQL(dialect{})+" LIMIT 0")
	if fault.NeedsPerson(err) {
		transform.RefuseFilter(&p.Findings, p.spec, table.Name, fmt.Errorf("the source refuses it: %w", mysqlconn.Cause(err)))
		return nil
	}
	return err
}
