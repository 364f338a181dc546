package mysqlsource

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
)

// within is a condition on information_schema that takes in at least the tables, which share a schema.
func within(tables []change.Table) string {
	if len(tables) == 0 {
		return "FALSE"
	}
	names := make([]string, len(tables))
	for i := range tables {
		names[i] = mysqlconn.Literal(tables[i].Name.Name)
	}
	return "TABLE_SCHEMA = DATABASE() AND TABLE_NAME IN (" + strings.Join(names, ", ") + ")"
}

// listTables returns the tables of the job's database that the user can see, apart from Baton's own.
func (s *Source) listTables(ctx context.Context, conn *mysqlconn.Conn) (all []change.Name, err error) {
	rows, err := conn.Query(ctx, "SHOW FULL TABLES WHERE Table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')")
	for _, row := range rows {
		if !strings.HasPrefix(row[0], mysqlconn.ReservedPrefix) {
			all = append(all, change.Name{Schema: s.schema, Name: row[0]})
		}
	}
	slices.SortFunc(all, func(a, b change.Name) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

// readCollations returns the default collations of the InnoDB tables among these, by table name.
func readCollations(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table) (map[string]string, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	rows, err := conn.Query(ctx, "SELECT TABLE_NAME, TABLE_COLLATION FROM information_schema.TABLES WHERE ENGINE = 'InnoDB' AND "+within(tables))
	collations := map[string]string{}
	for _, row := range rows {
		collations[row[0]] = row[1]
	}
	return collations, err
}

// readColumns returns the columns by table name, without what only SHOW CREATE TABLE tells. A table
// that is gone, or hidden from the user, has none.
func readColumns(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table) (map[string][]change.Column, error) {
	columns, err := queryColumns(ctx, conn, tables)
	for i := 0; i < len(tables) && err == nil; {
		name := tables[i].Name
		if columns[name.Name] != nil {
			i++
			continue
		}
		// MariaDB's information_schema leaves out a table while DDL has it, even a TRUNCATE. This waits.
		// Unlike SHOW CREATE TABLE, it is denied to a user whose privileges show no column.
		if err = conn.Run(ctx, "SELECT 1 FROM "+quoted(name)+" LIMIT 0"); denied(err) || mysqlconn.Code(err) == gomysql.ER_NO_SUCH_TABLE {
			i, err = i+1, nil
		} else if err == nil {
			var again map[string][]change.Column
			if again, err = queryColumns(ctx, conn, tables[i:i+1]); err == nil && again[name.Name] == nil {
				err = await.Sleep(ctx, 50*time.Millisecond)
			}
			columns[name.Name] = again[name.Name]
		}
	}
	return columns, err
}

func queryColumns(ctx context.Context, conn *mysqlconn.Conn, tables []change.Table) (map[string][]change.Column, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	rows, err := conn.Query(ctx, `SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, IS_NULLABLE, EXTRA, CHARACTER_MAXIMUM_LENGTH
		FROM information_schema.COLUMNS WHERE `+within(tables)+" ORDER BY ORDINAL_POSITION")
	if err != nil {
		return nil, fmt.Errorf("read the tables' columns: %w", err)
	}
	columns := map[string][]change.Column{}
	for _, row := range rows {
		length, _ := strconv.Atoi(row[6]) // NULL for a type without one
		columns[row[0]] = append(columns[row[0]], change.Column{
			Name: row[1], Type: logicalType(row[2], length), NotNull: row[4] == "NO",
			Native: change.Native{Type: row[2], Collation: row[3], Counter: strings.Contains(row[5], "auto_increment")},
		})
	}
	return columns, nil
}

func readDefinition(ctx context.Context, conn *mysqlconn.Conn, table change.Name) (statement.Definition, error) {
	row, err := conn.QueryRow(ctx, "SHOW CREATE TABLE "+quoted(table))
	if err != nil {
		return statement.Definition{}, err
	}
	return statement.ReadCreate(row[1], table.Schema), nil
}

// define completes a table that has its columns.
func define(table *change.Table, definition statement.Definition) {
	for i := range table.Columns {
		native, clauses := &table.Columns[i].Native, definition.Columns[table.Columns[i].Name]
		native.Generated, native.Default = clauses.Generated, defaultClause(clauses)
	}
	for _, index := range definition.Indexes {
		columns := columnIndexes(table, index.Columns)
		if index.Primary {
			table.Key = columns
			continue
		}
		if !index.Whole {
			columns = nil
		}
		table.Indexes = append(table.Indexes, change.Index{Name: index.Name, Unique: index.Unique, Columns: columns, Native: index.Clause})
	}
	for _, index := range table.Indexes {
		unfit := func(column int) bool {
			return !table.Columns[column].NotNull || table.Columns[column].Native.Generated != ""
		}
		if table.Key == nil && index.Unique && !slices.ContainsFunc(index.Columns, unfit) {
			table.Key = index.Columns
		}
	}
}

func defaultClause(clauses statement.Clauses) string {
	if !utf8.ValidString(clauses.Default) { // servers print some binary defaults as raw bytes
		return ""
	}
	return clauses.Default
}

// columnIndexes finds columns as the server does, whatever their case. It gives -1 for one that is missing.
func columnIndexes(table *change.Table, names []string) []int {
	indexes := make([]int, len(names))
	for i, name := range names {
		indexes[i] = slices.IndexFunc(table.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
	}
	return indexes
}
