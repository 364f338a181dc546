package mysqlsink

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/sink/check"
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
	hasParents    bool // through foreign keys
	// createText is from SHOW CREATE TABLE, which leaves nothing out. It changes only when the definition does.
	createText string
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
	// plan would make the column as it is.
	plan columnPlan
}

type sinkIndex struct {
	name    string
	unique  bool
	prefix  bool     // it holds only the start of some column
	columns []string // empty for an expression
	clause  string
}

var nextNumberOption = regexp.MustCompile(`(\n\) ENGINE=\w+) AUTO_INCREMENT=\d+`)

func withoutNextNumber(text string) string { return nextNumberOption.ReplaceAllString(text, "$1") }

// describe returns nil if there is no such table.
func (s *session) describe(ctx context.Context, name string) (*sinkTable, error) {
	// This comes first, so that DDL between the readings makes the result look outdated.
	shown, showErr := s.QueryRow(ctx, "SHOW CREATE TABLE "+mysqlconn.Ident(name))
	if mysqlconn.Code(showErr) == protocol.ER_NO_SUCH_TABLE {
		return nil, nil
	}
	literal := mysqlconn.Literal(name)
	where := " WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = " + literal
	answers, err := s.QueryAll(ctx, []string{
		`SELECT ENGINE, (SELECT TRANSACTIONS FROM information_schema.ENGINES e WHERE e.ENGINE = t.ENGINE), TABLE_COLLATION
			FROM information_schema.TABLES t` + where,
		`SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, COLLATION_NAME, COALESCE(CHARACTER_MAXIMUM_LENGTH, NUMERIC_PRECISION),
			COALESCE(NUMERIC_SCALE, DATETIME_PRECISION), IS_NULLABLE, COLUMN_DEFAULT IS NOT NULL, GENERATION_EXPRESSION, LOWER(EXTRA)
			FROM information_schema.COLUMNS` + where + " ORDER BY ORDINAL_POSITION",
		"SELECT TRIGGER_NAME" + usersTriggers + " = " + literal,
	})
	if err == nil {
		err = cmp.Or(answers[0].Err, answers[1].Err, answers[2].Err)
	}
	if err != nil {
		return nil, fmt.Errorf("describe sink table %s: %w", name, err)
	}
	tables, columns, triggers := answers[0].Rows, answers[1].Rows, answers[2].Rows
	switch {
	case len(tables) == 0:
		return nil, nil
	case tables[0][0] == "": // a view takes another privilege to show
		return &sinkTable{name: name}, nil
	case showErr != nil:
		return nil, showErr
	}
	parts := statement.ReadParts(shown[1], "")
	table := &sinkTable{
		name: name, engine: tables[0][0], transactional: tables[0][1] == "YES", collation: tables[0][2],
		triggers: slices.Concat(triggers...), hasParents: len(parts.ForeignKeys) > 0, createText: withoutNextNumber(shown[1]),
	}
	for _, row := range columns {
		table.columns = append(table.columns, &sinkColumn{
			name: row[0], dataType: row[1], fullType: row[2], collation: row[3], size: number(row[4]), scale: number(row[5]),
			notNull: row[6] == "NO", hasDefault: row[7] == "1", generated: row[8] != "", virtual: strings.Contains(row[9], "virtual"),
			counter: strings.Contains(row[9], "auto_increment"), setWhenUpdated: strings.Contains(row[9], "on update"),
		})
	}
	for _, clauses := range parts.Columns {
		if column := table.column(clauses.Name); column != nil {
			column.plan = column.planWith(clauses)
		}
	}
	for _, shown := range parts.Indexes {
		index := &sinkIndex{name: shown.Name, unique: shown.Unique, clause: shown.Clause}
		for _, part := range shown.Parts {
			index.prefix = index.prefix || part.Prefix != ""
			index.columns = append(index.columns, part.Column)
		}
		table.indexes = append(table.indexes, index)
	}
	return table, nil
}

// usersTriggers is a query for those of some tables, from its FROM up to the comparison of the table's name.
const usersTriggers = " FROM information_schema.TRIGGERS WHERE " + mysqlconn.NoOwnTrigger + " AND EVENT_OBJECT_SCHEMA = DATABASE() AND EVENT_OBJECT_TABLE"

// planWith adds to a column the clauses that only SHOW CREATE TABLE has exactly.
func (c *sinkColumn) planWith(clauses statement.ColumnParts) columnPlan {
	plan := columnPlan{
		source: change.Column{Name: c.name, NotNull: c.notNull}, sqlType: c.fullType, collation: c.collation,
		defaults: clauses.Defaults(), generated: clauses.Generated, counter: c.counter,
	}
	if c.dataType == "longtext" && clauses.Check == "CHECK (json_valid("+mysqlconn.Ident(c.name)+"))" { // this is how MariaDB shows its json
		plan.sqlType, plan.collation, clauses.Check = "json", "", ""
	}
	plan.attributes = strings.TrimSpace(clauses.Attributes + " " + clauses.Check)
	return plan
}

// foundTable is what the sink has under a name.
type foundTable struct {
	check.Found
	table *sinkTable // nil unless it exists
}

func (s *session) lookUp(ctx context.Context, name string) (foundTable, error) {
	folded, err := s.QueryRow(ctx, "SELECT "+ownedName(name))
	if err != nil {
		return foundTable{}, err
	}
	table, err := s.describe(ctx, name)
	if err != nil {
		return foundTable{}, err
	}
	owners, err := s.owners(ctx, name)
	return foundTable{check.Found{Name: name, Folded: folded[0], Exists: table != nil, Owners: owners}, table}, err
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
