package histories

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/test/rig"
)

// mysql is the dialect of MySQL and MariaDB. Each refuses the changes that only the other has.
type mysql struct{}

// elsewhere is a database outside every job.
const elsewhere = "elsewhere"

func (mysql) prepare(t rig.T, source rig.Database, _ plan) string {
	source.Exec(t, "CREATE DATABASE IF NOT EXISTS "+elsewhere+"; "+anchors)
	return ""
}

func (mysql) open(*session) {}

func (mysql) describe(s *session) (tables []*table) {
	// LIKE spares the server the other tables, but takes the prefix's underscore for any character.
	const own = " WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME LIKE '@%' AND LOCATE('@', TABLE_NAME) = 1"
	byName := map[string]*table{}
	for _, row := range s.query("SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, EXTRA FROM information_schema.COLUMNS" +
		own + " ORDER BY CAST(TABLE_NAME AS BINARY), ORDINAL_POSITION") {
		if byName[row[0]] == nil {
			byName[row[0]] = &table{Name: row[0]}
			tables = append(tables, byName[row[0]])
		}
		t := byName[row[0]]
		t.Columns = append(t.Columns, mysqlColumn(row[1], row[2], row[3], row[4]))
	}
	for _, row := range s.query("SELECT TABLE_NAME, INDEX_NAME, MIN(NON_UNIQUE), GROUP_CONCAT(COLUMN_NAME ORDER BY SEQ_IN_INDEX) " +
		"FROM information_schema.STATISTICS" + own + " GROUP BY 1, 2 ORDER BY 2") {
		if t := byName[row[0]]; t != nil {
			t.Indexes = append(t.Indexes, index{Name: row[1], Primary: row[1] == "PRIMARY", Unique: row[2] == "0", Columns: strings.Split(row[3], ",")})
		}
	}
	return tables
}

func mysqlColumn(name, columnType, nullable, extra string) column {
	c := column{Name: name, Type: columnType, NotNull: nullable == "NO", Class: number}
	base, arguments, _ := strings.Cut(strings.TrimSuffix(columnType, ")"), "(")
	switch {
	case base == "enum" || base == "set":
		c.Class, c.Labels = enum, strings.Split(strings.ReplaceAll(arguments, "'", ""), ",")
	case strings.HasSuffix(base, "char") || strings.HasSuffix(base, "text"):
		c.Class = text
	case strings.HasPrefix(base, "date"):
		c.Class = date
	}
	switch {
	case strings.Contains(extra, "STORED GENERATED"):
		c.Generated = "s"
	case strings.Contains(extra, "VIRTUAL GENERATED"):
		c.Generated = "v"
	}
	return c
}

func (mysql) dump(t *table, columns []string) string {
	return fmt.Sprintf("SELECT %s FROM %s", list(columns), t)
}

func (mysql) transactional(statement string) bool { return isDML(statement) }

func (mysql) rollback() string { return "ROLLBACK; SET sql_mode = DEFAULT" }

// conclude has nothing to refuse: any InnoDB table can be replicated.
func (mysql) conclude(*session) bool { return true }

func (mysql) firstRow(t *table) string { return "ORDER BY " + t.id() + " LIMIT 1" }

// value fills the type as far as it goes, so that a sink with a narrower one shows.
func (mysql) value(a *author, c column) string {
	n := a.next()
	switch {
	case c.Class == enum:
		return "'" + pick(a.Rand, c.Labels) + "'"
	case c.Class == text:
		value, room := []rune(fmt.Sprintf("é%d-abcdefghijklm", n)), 100
		_, length, _ := strings.Cut(c.Type, "(")
		_, _ = fmt.Sscanf(length, "%d", &room) // TEXT has none
		return "'" + string(value[:min(room, len(value))]) + "'"
	case c.Class == date:
		return fmt.Sprintf("'2024-01-%02d 03:04:05'", 1+n%28)
	case strings.HasPrefix(c.Type, "bigint"):
		return fmt.Sprint(5_000_000_000 + n)
	case strings.HasPrefix(c.Type, "int") && strings.HasSuffix(c.Type, "unsigned"):
		return fmt.Sprint(3_000_000_000 + n)
	case strings.HasPrefix(c.Type, "decimal"):
		return fmt.Sprintf("%d.3456", n)
	}
	return fmt.Sprint(n % 7)
}

func (mysql) setUp(a *author) []change {
	themes, changes := a.chooseThemes(mysqlThemes)
	has := func(theme string) bool { return slices.Contains(themes, theme) }
	a.shape = []string{"id int NOT NULL", "a int", "b int", "v " + pick(a.Rand, []string{"varchar(8)", "char(8)", "text", "decimal(8,2)", "datetime"})}
	if has("types") {
		a.shape = append(a.shape, "e "+pick(a.Rand, []string{"enum", "set"})+"('x','y','z')")
	}
	if has("generated columns") && a.percent(70) {
		a.shape = append(a.shape, "g bigint AS (a * 2) "+pick(a.Rand, []string{"STORED", "VIRTUAL"}))
	}
	create := mysqlTable(a, "@t", has("keys"))
	if has("partitions") {
		create = mysqlTable(a, "@t", false) + " " + byRange("id")
	}
	a.run(create)
	if has("tables") || has("foreign keys") {
		a.run(mysqlTable(a, "@u", has("keys")))
	}
	return changes
}

func mysqlTable(a *author, name string, oddKeys bool) string {
	parts := slices.Clone(a.shape)
	if a.percent(15) {
		parts = append(parts, a.fresh("c")+" int")
	}
	keys := []string{"PRIMARY KEY (id)"}
	if oddKeys || a.percent(15) {
		keys = pick(a.Rand, [][]string{{}, {"UNIQUE KEY k (id)"}, {"PRIMARY KEY (id)"}})
	}
	if oddKeys && a.percent(60) {
		keys = append(keys, "UNIQUE KEY u (b)")
	}
	return fmt.Sprintf("CREATE TABLE %s (%s)", name, list(append(parts, keys...)))
}

func byRange(column string) string {
	return "PARTITION BY RANGE (" + column + ") (PARTITION low VALUES LESS THAN (12), PARTITION high VALUES LESS THAN MAXVALUE)"
}
