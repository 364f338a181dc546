package mysqlsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
)

// sinkTable is a table as the sink has it.
type sinkTable struct {
	name          string
	engine        string // empty for a view
	transactional bool
	empty         bool // known only to preflight
	collation     string
	triggers      []string
	columns       []*sinkColumn
	indexes       []*sinkIndex
}

type sinkColumn struct {
	name      string
	dataType  string // varchar
	fullType  string // varchar(20)
	collation string
	// size is the characters or bytes of a string, and the digits of a decimal.
	size, scale             int
	notNull, hasDefault     bool
	generated, virtual      bool
	counter, setWhenUpdated bool
}

type sinkIndex struct {
	name    string
	unique  bool
	prefix  bool     // it holds only the start of some column
	columns []string // empty for an expression
}

// describe returns nil if there is no such table.
func (s *session) describe(ctx context.Context, name string) (*sinkTable, error) {
	literal := mysqlconn.Literal(name)
	where := " WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = " + literal
	var tables, columns, indexes, triggers [][]string
	for _, part := range []struct {
		rows  *[][]string
		query string
	}{
		{&tables, `SELECT ENGINE, (SELECT TRANSACTIONS FROM information_schema.ENGINES e WHERE e.ENGINE = t.ENGINE), TABLE_COLLATION
			FROM information_schema.TABLES t` + where},
		{&columns, `SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, COLLATION_NAME, COALESCE(CHARACTER_MAXIMUM_LENGTH, NUMERIC_PRECISION),
			COALESCE(NUMERIC_SCALE, DATETIME_PRECISION), IS_NULLABLE, COLUMN_DEFAULT IS NOT NULL, GENERATION_EXPRESSION, LOWER(EXTRA)
			FROM information_schema.COLUMNS` + where + " ORDER BY ORDINAL_POSITION"},
		{&indexes, "SELECT INDEX_NAME, NON_UNIQUE, SUB_PART, COLUMN_NAME FROM information_schema.STATISTICS" + where + " ORDER BY INDEX_NAME, SEQ_IN_INDEX"},
		{&triggers, "SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE " + mysqlconn.NoOwnTrigger + " AND EVENT_OBJECT_SCHEMA = DATABASE() AND EVENT_OBJECT_TABLE = " + literal},
	} {
		var err error
		if *part.rows, err = s.Query(ctx, part.query); err != nil {
			return nil, fmt.Errorf("describe sink table %s: %w", name, err)
		}
		if len(tables) == 0 {
			return nil, nil
		}
	}
	table := &sinkTable{name: name, engine: tables[0][0], transactional: tables[0][1] == "YES", collation: tables[0][2], triggers: slices.Concat(triggers...)}
	for _, row := range columns {
		table.columns = append(table.columns, &sinkColumn{
			name: row[0], dataType: row[1], fullType: row[2], collation: row[3], size: number(row[4]), scale: number(row[5]),
			notNull: row[6] == "NO", hasDefault: row[7] == "1", generated: row[8] != "", virtual: strings.Contains(row[9], "virtual"),
			counter: strings.Contains(row[9], "auto_increment"), setWhenUpdated: strings.Contains(row[9], "on update"),
		})
	}
	for _, row := range indexes {
		index := table.index(row[0])
		if index == nil {
			index = &sinkIndex{name: row[0], unique: row[1] == "0"}
			table.indexes = append(table.indexes, index)
		}
		index.prefix = index.prefix || row[2] != ""
		index.columns = append(index.columns, row[3])
	}
	return table, nil
}

func (t *sinkTable) column(name string) *sinkColumn {
	for _, column := range t.columns {
		if strings.EqualFold(column.name, name) {
			return column
		}
	}
	return nil
}

func (t *sinkTable) index(name string) *sinkIndex {
	for _, index := range t.indexes {
		if strings.EqualFold(index.name, name) {
			return index
		}
	}
	return nil
}

// definition is the column's type and collation, as CREATE TABLE takes them.
func (c *sinkColumn) definition() string { return withCollation(c.fullType, c.collation) }

func withCollation(sqlType, collation string) string {
	if collation == "" {
		return sqlType
	}
	return sqlType + " COLLATE " + mysqlconn.Ident(collation)
}
