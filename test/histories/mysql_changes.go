package histories

import (
	"fmt"
	"slices"
	"strings"
)

var mysqlThemes = []theme{
	{"tables", mysqlTables},
	{"columns", append(alterations(mysqlColumnClauses), severalClauses)},
	{"types", alterations(mysqlTypeClauses)},
	{"generated columns", alterations(mysqlGeneratedClauses)},
	{"keys", mysqlKeys},
	{"partitions", mysqlPartitions},
	{"foreign keys", mysqlForeignKeys},
	{"sessions", mysqlSessions},
	{"several clauses", []change{severalClauses}},
}

// spellRename has a table's new name come by either statement.
func spellRename(a *author, from, to string) string {
	return fmt.Sprintf(pick(a.Rand, []string{"RENAME TABLE %s TO %s", "ALTER TABLE %s RENAME TO %s"}), from, to)
}

func moveTo(a *author, t *table, name string) edit {
	return do(spellRename(a, t.Name, name)).undoneBy(spellRename(a, name, t.Name))
}

// onTwoTables makes a change that applies to a pair of tables.
func onTwoTables(name string, build func(a *author, t, u *table) edit) change {
	return onTable(name, anyTable, func(a *author, t *table) edit {
		if u := otherRoot(a, t); u != nil {
			return build(a, t, u)
		}
		return edit{}
	})
}

var mysqlTables = []change{
	onTable("rename a table", anyTable, func(a *author, t *table) edit { return moveTo(a, t, a.fresh("@t")) }),
	onTable("rename a table out of the job", anyTable, func(a *author, t *table) edit { return moveTo(a, t, a.fresh("@t")+excluded) }),
	onTable("move a table to another database", anyTable, func(a *author, t *table) edit {
		away := elsewhere + "." + a.fresh("@t")
		return do(spellRename(a, t.Name, away), fmt.Sprintf("DELETE FROM %s %s", away, a.dialect.firstRow(t)), spellRename(a, away, t.Name))
	}),
	onTwoTables("swap two tables", func(a *author, t, u *table) edit {
		aside := a.fresh("@tmp")
		swap := []string{fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s, %[2]s TO %[3]s", t, aside, u)}
		if a.percent(40) {
			swap = []string{spellRename(a, t.Name, aside), spellRename(a, u.Name, t.Name), spellRename(a, aside, u.Name)}
		}
		return do(swap...).undoneBy(swap...)
	}),
	onTwoTables("put another table in a table's place", func(a *author, t, u *table) edit {
		if a.percent(50) {
			return do("DROP TABLE "+t.Name, spellRename(a, u.Name, t.Name))
		}
		old := a.fresh("@old")
		return do(fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s", t, old, u)).undoneBy(fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s", t, u, old))
	}),
	onTable("put a copy in a table's place", anyTable, func(a *author, t *table) edit {
		working, columns := a.fresh("@new")+pick(a.Rand, []string{"", excluded}), list(names(t.writable()))
		return do(
			fmt.Sprintf("CREATE TABLE %s LIKE %s", working, t),
			fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s WHERE %s %% 2 = 0", working, columns, t, t.id()),
			fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s", t, a.fresh("@old"), working))
	}),
	onTable("make a table anew", anyTable, func(a *author, t *table) edit {
		away := pick(a.Rand, []string{spellRename(a, t.Name, a.fresh("@old")), "DROP TABLE " + t.Name})
		return do(away, mysqlTable(a, t.Name, false))
	}),
	onTable("create a table from a query", anyTable, func(a *author, t *table) edit {
		name := a.fresh("@t")
		return do(fmt.Sprintf("CREATE TABLE %s AS SELECT * FROM %s", name, t)).undoneBy("DROP TABLE " + name)
	}),
	onTable("create a table that exists", anyTable, func(a *author, t *table) edit {
		verb := pick(a.Rand, []string{"CREATE TABLE IF NOT EXISTS", "CREATE OR REPLACE TABLE"})
		return do(strings.Replace(mysqlTable(a, t.Name, false), "CREATE TABLE", verb, 1))
	}),
	onTable("drop a table", anyTable, func(_ *author, t *table) edit { return do("DROP TABLE IF EXISTS @missing, " + t.Name) }),
	onTable("truncate a table", anyTable, func(_ *author, t *table) edit { return do("TRUNCATE " + t.Name) }),
	onTable("rebuild a table", anyTable, func(a *author, t *table) edit {
		return do(pick(a.Rand, []string{"OPTIMIZE TABLE " + t.Name, alter(t, "FORCE"), alter(t, "ENGINE = InnoDB, ALGORITHM = COPY")}))
	}),
}

// A clause is a part of ALTER TABLE. Its function returns the clause and one that undoes it, either of which may be empty.
type clause struct {
	name   string
	wanted func(*table, column) bool
	spell  func(a *author, t *table, c column) (do, undo string)
}

func alterations(clauses []clause) (changes []change) {
	for _, part := range clauses {
		changes = append(changes, onColumn(part.name, part.wanted, func(a *author, t *table, c column) edit {
			forth, back := part.spell(a, t, c)
			e := do(alter(t, "%s%s", forth, pick(a.Rand, []string{"", "", "", ", ALGORITHM = COPY"})))
			if back != "" {
				e.undo = []string{alter(t, "%s", back)}
			}
			return e
		}))
	}
	return changes
}

// someClauses spells an ALTER TABLE with up to that many clauses, of any kinds.
func someClauses(a *author, t *table, count int) string {
	var parts []string
	for range count {
		part := pick(a.Rand, slices.Concat(mysqlColumnClauses, mysqlColumnClauses, mysqlTypeClauses, mysqlGeneratedClauses))
		candidates := filter(t.Columns, func(c column) bool { return c.Name != t.id() && part.wanted(t, c) })
		if len(candidates) > 0 {
			forth, _ := part.spell(a, t, pick(a.Rand, candidates))
			parts = append(parts, forth)
		}
	}
	return alter(t, "%s", list(parts))
}

var severalClauses = onTable("alter with several clauses", anyTable, func(a *author, t *table) edit {
	statement := someClauses(a, t, 2+a.IntN(2))
	if a.percent(20) {
		statement += ", RENAME TO " + a.fresh("@t")
	}
	return do(statement)
})

// definition spells a column as it is, which MODIFY and CHANGE need.
func definition(c column) string {
	if c.NotNull {
		return c.Type + " NOT NULL"
	}
	return c.Type
}

func somePlace(a *author, t *table) string {
	return pick(a.Rand, []string{"", "", " FIRST", " AFTER " + pick(a.Rand, t.Columns).Name})
}

var mysqlNewColumns = []string{
	"int", "int DEFAULT 5", "int NOT NULL", "int NOT NULL DEFAULT -6", "int DEFAULT '7'", "int DEFAULT 2.5", "int DEFAULT (1 + 2)",
	"varchar(8) DEFAULT 'é'", "varchar(8) NOT NULL", "varchar(8) DEFAULT 007", "char(8) DEFAULT 'a  '", "varchar(8) CHARACTER SET latin1 DEFAULT 'é'",
	"text NOT NULL", "decimal(8,2) DEFAULT 1.5", "decimal(8,2) DEFAULT 1.555", "enum('x','y') NOT NULL", "enum('x','y') DEFAULT 'Y'",
	"set('x','y') DEFAULT 'y,x'", "date DEFAULT '2024-02-03'", "datetime DEFAULT '2024-02-03'", "datetime DEFAULT CURRENT_TIMESTAMP",
	"int DEFAULT 8 INVISIBLE", "int /* DEFAULT 1 */", "int /*!50000 DEFAULT 2 */", "int /*!99999 DEFAULT 3 */", "int /*M! DEFAULT 4 */",
}

var mysqlColumnClauses = []clause{
	{"add a column", anyColumn, func(a *author, t *table, _ column) (string, string) {
		name := a.fresh("c")
		return "ADD " + name + " " + pick(a.Rand, mysqlNewColumns) + somePlace(a, t), "DROP " + name
	}},
	{"add two columns", anyColumn, func(a *author, _ *table, _ column) (string, string) {
		return fmt.Sprintf("ADD (%s %s, %s %s)", a.fresh("c"), pick(a.Rand, mysqlNewColumns), a.fresh("c"), pick(a.Rand, mysqlNewColumns)), ""
	}},
	{"drop a column", anyColumn, func(_ *author, _ *table, c column) (string, string) {
		return "DROP " + c.Name, "ADD " + c.Name + " " + c.Type
	}},
	{"drop and add a column", anyColumn, func(a *author, t *table, c column) (string, string) {
		return fmt.Sprintf("DROP %s, ADD %[1]s %s%s", c.Name, c.Type, somePlace(a, t)), ""
	}},
	{"rename a column", anyColumn, func(a *author, t *table, c column) (string, string) {
		from, to := c.Name, a.fresh("c")
		if a.percent(25) {
			from, to = t.id(), a.fresh("id")
		}
		return "RENAME COLUMN " + from + " TO " + to, "RENAME COLUMN " + to + " TO " + from
	}},
	{"change a column", isWritable, func(a *author, t *table, c column) (string, string) {
		name := a.fresh("c")
		return fmt.Sprintf("CHANGE %s %s %s%s", c.Name, name, definition(c), somePlace(a, t)), "RENAME COLUMN " + name + " TO " + c.Name
	}},
	{"swap two columns", anyColumn, func(a *author, t *table, c column) (string, string) {
		other := pick(a.Rand, filter(t.Columns, func(other column) bool { return other.Name != t.id() && other.Name != c.Name }))
		swap := fmt.Sprintf("RENAME COLUMN %s TO %s, RENAME COLUMN %[2]s TO %[1]s", c.Name, other.Name)
		return swap, swap
	}},
	{"put a new column in a column's place", isWritable, func(a *author, _ *table, c column) (string, string) {
		return fmt.Sprintf("RENAME COLUMN %s TO %s, ADD %[1]s %[3]s", c.Name, a.fresh("c"), c.Type), ""
	}},
	{"move a column", isWritable, func(a *author, t *table, c column) (string, string) {
		return fmt.Sprintf("MODIFY %s %s %s", c.Name, definition(c), pick(a.Rand, []string{"FIRST", "AFTER " + t.id()})), ""
	}},
	// A date is left alone, since a NULL could become a zero date, which not every sink can hold.
	{"forbid or allow NULL", func(t *table, c column) bool { return isWritable(t, c) && c.Class != date }, func(_ *author, _ *table, c column) (string, string) {
		other := c
		other.NotNull = !c.NotNull
		return "MODIFY " + c.Name + " " + definition(other), "MODIFY " + c.Name + " " + definition(c)
	}},
	{"set a default", isLooseNumber, func(_ *author, _ *table, c column) (string, string) {
		return "ALTER " + c.Name + " SET DEFAULT 9", "ALTER " + c.Name + " DROP DEFAULT"
	}},
}

func retype(c column, to string) (do, undo string) {
	return "MODIFY " + c.Name + " " + to, "MODIFY " + c.Name + " " + definition(c)
}

func isText(_ *table, c column) bool { return c.Class == text && c.Generated == "" }

var mysqlTypeClauses = []clause{
	{"change a column's type", isWritable, func(a *author, _ *table, c column) (string, string) {
		types := []string{"text", "varchar(4)", "varchar(30)", "char(30)"}
		switch c.Class {
		case number:
			types = []string{"smallint", "int", "int unsigned", "bigint", "decimal(8,2)", "decimal(14,2)", "decimal(14,4)", "decimal(14,0)", "varchar(30)"}
		case date:
			types = []string{"date", "datetime", "varchar(30)"}
		}
		return retype(c, pick(a.Rand, types))
	}},
	{"widen the id", anyColumn, func(a *author, t *table, _ column) (string, string) {
		return "MODIFY " + t.id() + " bigint NOT NULL" + pick(a.Rand, []string{"", " AUTO_INCREMENT"}), "MODIFY " + t.id() + " int NOT NULL"
	}},
	{"change the labels", isEnum, func(a *author, _ *table, c column) (string, string) {
		kind, _, _ := strings.Cut(c.Type, "(")
		fresh, reversed := []string{a.fresh("l")}, slices.Clone(c.Labels)
		slices.Reverse(reversed)
		labels := pick(a.Rand, [][]string{slices.Concat(c.Labels, fresh), slices.Concat(fresh, c.Labels), reversed, slices.Concat(fresh, c.Labels[1:])})
		return retype(c, kind+"('"+strings.Join(labels, "','")+"')")
	}},
	{"change a column's character set", isText, func(a *author, _ *table, c column) (string, string) {
		return retype(c, c.Type+" "+pick(a.Rand, []string{"CHARACTER SET latin1", "CHARACTER SET ascii", "COLLATE utf8mb4_bin"}))
	}},
	{"change a table's character set", anyColumn, func(a *author, _ *table, _ column) (string, string) {
		verb := pick(a.Rand, []string{"DEFAULT", "CONVERT TO"})
		return verb + " CHARACTER SET latin1", verb + " CHARACTER SET utf8mb4"
	}},
}

var mysqlGeneratedClauses = []clause{
	{"add a generated column", isLooseNumber, func(a *author, _ *table, c column) (string, string) {
		name := a.fresh("g")
		return fmt.Sprintf("ADD %s bigint AS (%s + 1) %s", name, c.Name, pick(a.Rand, []string{"STORED", "VIRTUAL"})), "DROP " + name
	}},
	{"change an expression", isGenerated, func(a *author, t *table, c column) (string, string) {
		storage := map[string]string{"s": "STORED", "v": "VIRTUAL"}[c.Generated]
		return fmt.Sprintf("MODIFY %s bigint AS (%s + %d) %s", c.Name, t.id(), a.next(), storage), ""
	}},
	{"drop an expression", isGenerated, func(_ *author, _ *table, c column) (string, string) { return "MODIFY " + c.Name + " bigint", "" }},
	{"widen an expression's input", isLooseNumber, func(_ *author, _ *table, c column) (string, string) { return retype(c, "bigint") }},
}

func hasUnique(t *table) bool { return t.index(isSecondUnique).Name != "" }

var mysqlKeys = []change{
	onColumn("change the key", func(t *table, c column) bool { return hasKey(t) && isLooseNumber(t, c) }, func(_ *author, t *table, c column) edit {
		const replace = "DROP PRIMARY KEY, ADD PRIMARY KEY (%s)"
		return do(makeDistinct(t, c.Name), alter(t, replace, c.Name)).undoneBy(alter(t, replace, list(t.primaryKey().Columns)))
	}),
	onTable("drop the key, and repeat an id", hasKey, func(_ *author, t *table) edit {
		return do(alter(t, "DROP PRIMARY KEY"), fmt.Sprintf("UPDATE %s SET %s = 0 ORDER BY %[2]s LIMIT 2", t, t.id())).
			undoneBy(fmt.Sprintf("DELETE FROM %s WHERE %s = 0", t, t.id()), alter(t, "ADD PRIMARY KEY (%s)", t.id()))
	}),
	onTable("add a key", func(t *table) bool { return !hasKey(t) }, func(a *author, t *table) edit {
		return do(alter(t, "ADD %s (%s)", pick(a.Rand, []string{"PRIMARY KEY", "UNIQUE KEY " + a.fresh("i")}), t.id()))
	}),
	onColumn("add a unique index", isLooseNumber, func(a *author, t *table, c column) edit {
		name := a.fresh("i")
		return do(makeDistinct(t, c.Name), fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s (%s)", name, t, c.Name)).undoneBy("DROP INDEX " + name + " ON " + t.Name)
	}),
	onTable("drop a unique index, and break it", hasUnique, func(_ *author, t *table) edit {
		unique := t.index(isSecondUnique)
		column := unique.Columns[0]
		return do(alter(t, "DROP INDEX %s", unique.Name), fmt.Sprintf("UPDATE %s SET %s = 0 ORDER BY %[2]s LIMIT 2", t, column)).
			undoneBy(fmt.Sprintf("DELETE FROM %s WHERE %s = 0", t, column), alter(t, "ADD UNIQUE KEY %s (%s)", unique.Name, column))
	}),
	onTable("rename a unique index", hasUnique, func(a *author, t *table) edit {
		return do(alter(t, "RENAME INDEX %s TO %s", t.index(isSecondUnique).Name, a.fresh("i")))
	}),
	onTable("widen a unique index", hasUnique, func(a *author, t *table) edit {
		unique := t.index(isSecondUnique)
		return do(alter(t, "DROP INDEX %s, ADD UNIQUE KEY %[1]s (%s, %s)", unique.Name, unique.Columns[0], pick(a.Rand, t.Columns).Name))
	}),
}

// The server refuses most of these for a table that has no partitions.
var mysqlPartitions = []change{
	onTable("partition a table", anyTable, func(_ *author, t *table) edit {
		return do(alter(t, "PARTITION BY HASH (%s) PARTITIONS 2", t.id())).undoneBy(alter(t, "%s", byRange(t.id())))
	}),
	onTable("remove partitioning", anyTable, func(_ *author, t *table) edit {
		return do(alter(t, "REMOVE PARTITIONING")).undoneBy(alter(t, "%s", byRange(t.id())))
	}),
	onTable("drop a partition", anyTable, func(_ *author, t *table) edit { return do(alter(t, "DROP PARTITION low")) }),
	onTable("truncate a partition", anyTable, func(_ *author, t *table) edit { return do(alter(t, "TRUNCATE PARTITION low")) }),
	onTable("split a partition", anyTable, func(a *author, t *table) edit {
		return do(alter(t, "REORGANIZE PARTITION high INTO (PARTITION %s VALUES LESS THAN (%d), PARTITION high VALUES LESS THAN MAXVALUE)",
			a.fresh("p"), 12+a.next()))
	}),
	onTable("exchange a partition", anyTable, func(a *author, t *table) edit {
		name := a.fresh("@t") + pick(a.Rand, []string{"", excluded})
		exchange := alter(t, "EXCHANGE PARTITION high WITH TABLE %s", name)
		return do("CREATE TABLE "+name+" LIKE "+t.Name, "ALTER TABLE "+name+" REMOVE PARTITIONING",
			a.insertLike(name, t, span{rootSpan, 2 * rootSpan}), exchange).undoneBy(exchange)
	}),
}

// A history has one foreign key at a time, by its name, since a cascade must not pass through a table outside the job.
var mysqlForeignKeys = []change{
	onTwoTables("add a cascading foreign key", func(a *author, child, parent *table) edit {
		name := a.fresh("c")
		return do(alter(child, "ADD %s int", name),
			fmt.Sprintf("UPDATE %s SET %s = (SELECT min(%s) FROM %s) %s", child, name, parent.id(), parent, a.dialect.firstRow(child)),
			alter(child, "ADD CONSTRAINT @fk FOREIGN KEY (%s) REFERENCES %s (%s) ON DELETE CASCADE", name, parent, parent.id())).
			undoneBy(fmt.Sprintf("DELETE FROM %s %s", parent, a.dialect.firstRow(parent)), alter(child, "DROP FOREIGN KEY @fk"))
	}),
	onTable("delete what may be a parent", anyTable, func(a *author, t *table) edit {
		return do(fmt.Sprintf("DELETE FROM %s %s", t, a.dialect.firstRow(t)))
	}),
}

// under runs a statement with a setting of the session. The rollback restores sql_mode if the statement fails.
func under(variable, value, statement string) edit {
	return do(fmt.Sprintf("SET %s = %s; %s; SET %[1]s = DEFAULT", variable, value, statement))
}

var mysqlSessions = []change{
	onTable("alter without a strict sql_mode", anyTable, func(a *author, t *table) edit {
		return under("sql_mode", "''", someClauses(a, t, 1+a.IntN(2)))
	}),
	onTable("alter in two phases", anyTable, func(a *author, t *table) edit {
		// Only MariaDB has the setting. It then logs an ALTER TABLE when it starts, and again when it commits or fails.
		return do("/*M! SET STATEMENT binlog_alter_two_phase = ON FOR */ " + someClauses(a, t, 1+a.IntN(2)))
	}),
	onTable("hide a table behind a temporary one", anyTable, func(a *author, t *table) edit {
		statement := pick(a.Rand, []string{"TRUNCATE " + t.Name, alter(t, "DROP b, ADD b int")})
		return under("binlog_format", "STATEMENT", fmt.Sprintf("CREATE TEMPORARY TABLE %s (a int, b int); %s; DROP TEMPORARY TABLE %[1]s", t, statement))
	}),
}
