package sinktest

import (
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/test/servers"
)

// TableSQL returns the standard SQL for Database.MakeTable, given the table's name in the sink.
func TableSQL(name string, table change.Table, rows [][]string) string {
	names := func(columns []int) string {
		var all []string
		for _, column := range columns {
			all = append(all, table.Columns[column].Name)
		}
		return strings.Join(all, ", ")
	}
	var parts []string
	for _, column := range table.Columns {
		parts = append(parts, column.Name+map[change.Kind]string{change.Int: " bigint", change.Text: " text"}[column.Type.Kind])
	}
	parts = append(parts, "PRIMARY KEY ("+names(table.Key)+")")
	for _, index := range table.Indexes {
		parts = append(parts, "UNIQUE ("+names(index.Columns)+")")
	}
	sql := fmt.Sprintf("CREATE TABLE %s (%s)", name, strings.Join(parts, ", "))
	for _, row := range rows {
		var values []string
		for _, value := range row {
			values = append(values, strings.ReplaceAll(value, "'", "''"))
		}
		sql += fmt.Sprintf("; INSERT INTO %s VALUES ('%s')", name, strings.Join(values, "', '"))
	}
	return sql
}

// SelectSQL returns the standard SQL for Database.Rows, given the table's name in the sink.
func SelectSQL(name string, table change.Table) string {
	return "SELECT " + strings.Join(columnNames(table), ", ") + " FROM " + name
}

func columnNames(table change.Table) (names []string) {
	for _, column := range table.Columns {
		names = append(names, column.Name)
	}
	return names
}

// FromServer gives a test server's rows as Database.Rows returns them.
func FromServer(rows servers.Rows) [][]string {
	for _, row := range rows {
		for i := range row {
			if row[i] == servers.Null {
				row[i] = Null
			}
		}
	}
	return rows
}
