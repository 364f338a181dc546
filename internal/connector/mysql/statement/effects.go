package statement

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Kind is what a statement does to a table.
type Kind uint8

// The kinds of Effect. Statements that leave a table's rows, columns and keys alone have none.
const (
	Write          Kind = iota + 1 // changes rows, in statement format
	Truncate                       // removes all rows
	ReplaceRows                    // removes or brings in some rows without logging them, as with partitions
	Edit                           // makes the statement's changes to Columns and Encoding
	Redefine                       // changes the primary key or the engine, or does something unknown
	Rename                         // gives the table the name To
	Drop                           // drops the table, or with an empty name the whole schema
	DropIndex                      // drops the index called Object, or renames it to To.Name
	DropConstraint                 // drops the foreign key or other constraint called Object
	AddCascade                     // adds a foreign key that changes the table's rows
)

// Effect is one thing that a statement does to one table.
type Effect struct {
	Table  change.Name
	Kind   Kind
	Object string
	To     change.Name
}

// Statement is what a logged statement means for replication.
type Statement struct {
	Effects []Effect
	// Columns and Encoding are what an ALTER TABLE does to its table's columns, and to their default character set.
	Columns  []ColumnChange
	Encoding Encoding
	// Rebuilt lists the tables that it may have written anew, which computes their stored generated columns again.
	Rebuilt []change.Name
	// Opaque is set for a call of a stored function, which may have written to any table.
	Opaque bool
	// Reads are the tables and views that a write selects from, and Calls the names that it may call
	// as functions, with a schema only if it gives one. Either may have some that are no such thing.
	Reads, Calls []change.Name
	// Savepoint and RollbackTo name the savepoint that it sets or returns to.
	Savepoint, RollbackTo string
}

type reader struct {
	Statement
	schema string
}

// Read interprets a statement that a server has executed with schema as its default.
func Read(sql, schema string, mode Mode) Statement {
	r, ts := reader{schema: schema}, scan(sql, mode)
	if ts.take("SET STATEMENT") {
		ts.past("FOR")
	}
	if ts.starts(leaveTablesAlone...) {
		return r.Statement
	}
	ts.take("ANALYZE FORMAT = JSON", "ANALYZE") // MariaDB's, which runs what follows
	var with tokens
	if ts.take("WITH") {
		with = ts.until("UPDATE", "DELETE", "SELECT")
	}
	switch {
	case ts.take("SAVEPOINT"):
		r.Savepoint = ts.name()
	case ts.take("ROLLBACK TO SAVEPOINT", "ROLLBACK TO"):
		r.RollbackTo = ts.name()
	case ts.take("SELECT", "DO", "CALL"):
		r.Opaque = true
	case ts.take("TRUNCATE TABLE", "TRUNCATE"):
		r.add(r.table(&ts), Truncate, "")
	case ts.take("ALTER"):
		r.alter(ts)
	case ts.take("DROP"):
		r.drop(ts)
	case ts.take("RENAME TABLE", "RENAME TABLES"):
		r.rename(ts)
	case ts.take("CREATE OR REPLACE"):
		r.replace(ts)
	case ts.take("CREATE"):
		r.create(ts)
	case ts.take("OPTIMIZE"):
		ts.past("TABLE", "TABLES")
		for _, item := range ts.list() {
			r.Rebuilt = append(r.Rebuilt, r.table(&item))
		}
	case ts.starts("INSERT", "REPLACE", "LOAD DATA", "LOAD XML", "UPDATE", "DELETE"):
		r.uses(with)
		r.write(ts)
	default:
		r.unknown(ts)
	}
	return r.Statement
}

// leaveTablesAlone begin the statements that Read need not look into.
var leaveTablesAlone = []string{
	"ANALYZE TABLE", "ANALYZE TABLES", "FLUSH", "GRANT", "REVOKE", "RENAME USER", "SET", "INSTALL", "UNINSTALL", "XA", "RELEASE",
}

// unknown takes every name in a statement for that of a table to which anything may have happened.
func (r *reader) unknown(ts tokens) {
	for i, t := range ts {
		switch {
		case !t.isName():
		case i > 1 && ts[i-1:].starts("."):
			r.Effects = append(r.Effects, Effect{Table: change.Name{Schema: ts[i-2].text, Name: t.text}, Kind: Redefine})
		default:
			r.Effects = append(r.Effects, Effect{Table: change.Name{Schema: r.schema, Name: t.text}, Kind: Redefine})
		}
	}
}

func (r *reader) create(ts tokens) {
	ts.take("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
	switch {
	case ts.take("TABLE IF NOT EXISTS"):
	case ts.take("TABLE"): // whatever had that name is gone, even if the log did not say so
		r.add(r.table(&ts), Drop, "")
	case ts.take("INDEX"):
		ts.past("ON")
		r.Rebuilt = append(r.Rebuilt, r.table(&ts))
	}
}

func (r *reader) add(table change.Name, kind Kind, object string) {
	if effect := (Effect{Table: table, Kind: kind, Object: object}); !slices.Contains(r.Effects, effect) {
		r.Effects = append(r.Effects, effect)
	}
}

func (r *reader) table(ts *tokens) change.Name {
	ts.take("IF EXISTS")
	ts.take(".")
	first := ts.name()
	if !ts.starts(". *") && ts.take(".") {
		return change.Name{Schema: first, Name: ts.name()}
	}
	return change.Name{Schema: r.schema, Name: first}
}

func (r *reader) write(ts tokens) {
	modifiers := []string{"LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO", "HISTORY FROM"}
	switch {
	case ts.take("INSERT", "REPLACE"):
		ts.skip(modifiers...)
		r.add(r.table(&ts), Write, "")
		ts.take("VALUE")
	case ts.take("LOAD DATA", "LOAD XML"):
		ts.past("TABLE")
		r.add(r.table(&ts), Write, "")
	case ts.take("UPDATE"):
		ts.skip(modifiers...)
		r.writeJoined(ts, "SET")
	case ts.take("DELETE"):
		ts.skip(modifiers...)
		ts.past("FROM")
		r.writeJoined(ts, "WHERE", "ORDER BY", "RETURNING")
	}
	r.uses(ts)
}

// writeJoined takes every table of a join as written: only the server could tell which of them are.
func (r *reader) writeJoined(ts tokens, ends ...string) {
	for _, table := range r.joined(ts.until(ends...)) {
		r.add(table, Write, "")
	}
}

func (r *reader) joined(ts tokens) (tables []change.Name) {
	for len(ts) > 0 {
		if ts.starts("(") {
			if inner := ts.group(); !inner.starts("SELECT", "WITH") {
				tables = append(tables, r.joined(inner)...)
			}
		} else if ts[0].isName() {
			tables = append(tables, r.table(&ts))
		}
		ts.past(",", "JOIN", "STRAIGHT_JOIN", "USING")
	}
	return tables
}

// uses finds the Reads and Calls in a part of a write.
func (r *reader) uses(ts tokens) {
	note := func(list *[]change.Name, name change.Name) {
		if !slices.Contains(*list, name) {
			*list = append(*list, name)
		}
	}
	for i, t := range ts {
		before, rest := ts[max(i-1, 0):i], ts[i+1:]
		switch {
		case ts[i:].starts("FROM", "TABLE"):
			for _, table := range r.joined(rest.until(")", "WHERE", "GROUP BY", "ORDER BY", "UNION", "ON DUPLICATE")) {
				note(&r.Reads, table)
			}
		case !t.isName() || !rest.starts("(") || before.starts(")", "AS"): // a keyword, a type or an alias follows those
		case i > 1 && before.starts("."):
			note(&r.Calls, change.Name{Schema: ts[i-2].text, Name: t.text})
		default:
			note(&r.Calls, change.Name{Name: t.text})
		}
	}
}

func (r *reader) drop(ts tokens) {
	switch {
	case ts.take("TABLE", "TABLES"):
		for _, item := range ts.list() {
			r.add(r.table(&item), Drop, "")
		}
	case ts.take("DATABASE", "SCHEMA"):
		ts.take("IF EXISTS")
		r.add(change.Name{Schema: ts.name()}, Drop, "")
	case ts.take("INDEX IF EXISTS", "INDEX"):
		index := ts.name()
		ts.past("ON")
		table := r.table(&ts)
		r.add(table, DropIndex, index)
		r.Rebuilt = append(r.Rebuilt, table)
	}
}

// replace reads MariaDB's CREATE OR REPLACE, which drops first.
func (r *reader) replace(ts tokens) {
	if ts.take("SEQUENCE") {
		r.add(r.table(&ts), Drop, "")
	}
	ts.take("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
	if ts.starts("TABLE") {
		ts = ts.until("(", "LIKE", "AS", "SELECT", ",")
	}
	r.drop(ts)
}

func (r *reader) rename(ts tokens) {
	for _, item := range ts.list() {
		from := r.table(&item)
		item.past("TO")
		r.Effects = append(r.Effects, Effect{Table: from, Kind: Rename, To: r.table(&item)})
	}
}

func (r *reader) alter(ts tokens) {
	ts.take("ONLINE")
	dropsDuplicates := ts.take("IGNORE")
	ts.take("ONLINE")
	if !ts.take("TABLE") {
		return
	}
	table := r.table(&ts)
	r.Rebuilt = append(r.Rebuilt, table)
	if ts.take("WAIT") {
		ts.name()
	}
	ts.take("NOWAIT")
	if dropsDuplicates {
		r.add(table, ReplaceRows, "")
	}
	for _, clause := range ts.list() {
		if clause.starts("REORGANIZE PARTITION") && ts.holds("VALUES IN") { // rows that no new list takes are deleted
			r.add(table, ReplaceRows, "")
		}
		if clause.starts(listsPartitions...) {
			break
		}
		r.alterClause(table, clause)
	}
	if slices.ContainsFunc(ts.list(), r.altersNewColumn) {
		r.add(table, Redefine, "")
	}
}

// altersNewColumn finds a clause by which MariaDB gives the old rows another default than ADD named.
func (r *reader) altersNewColumn(clause tokens) bool {
	if !clause.take("ALTER COLUMN", "ALTER") {
		return false
	}
	clause.take("IF EXISTS")
	name := clause.name()
	return slices.ContainsFunc(r.Columns, func(c ColumnChange) bool { return c.Old == "" && strings.EqualFold(c.New, name) })
}

// These clauses keep rows, columns and keys. Those that list partitions come last, and have commas of their own.
var (
	listsPartitions = []string{
		"REORGANIZE PARTITION", "REBUILD PARTITION", "ANALYZE PARTITION", "OPTIMIZE PARTITION", "CHECK PARTITION", "REPAIR PARTITION",
	}
	// aboutParts begin the clauses that are not the table's options.
	aboutParts = []string{"ADD", "ALTER", "CHANGE", "MODIFY", "DROP", "RENAME", "PARTITION BY"}
	harmless   = []string{
		"ADD INDEX", "ADD KEY", "ADD UNIQUE", "ADD FULLTEXT", "ADD SPATIAL", "ADD VECTOR INDEX", "ADD VECTOR KEY", "ADD CHECK", "DROP CHECK",
		"ALTER", // a default, or the visibility of a column or index, or the enforcement of a check
		"ALGORITHM", "LOCK", "FORCE", "ENABLE KEYS", "DISABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION",
		"ADD PARTITION", "COALESCE PARTITION", "PARTITION BY", "REMOVE PARTITIONING",
		"ENGINE", "AUTO_INCREMENT", "COMMENT", "ROW_FORMAT", "KEY_BLOCK_SIZE", "COMPRESSION", "ENCRYPTION", "TABLESPACE",
		"DEFAULT", "CHARACTER SET", "CHARSET", "COLLATE", "STATS_PERSISTENT", "STATS_AUTO_RECALC", "STATS_SAMPLE_PAGES",
		"AUTOEXTEND_SIZE", "MAX_ROWS", "MIN_ROWS", "AVG_ROW_LENGTH", "PACK_KEYS", "CHECKSUM", "PAGE_COMPRESSED", "ENCRYPTED",
	}
)

func (r *reader) alterClause(table change.Name, ts tokens) {
	switch {
	case ts.has("PRIMARY KEY", "SYSTEM VERSIONING") || ts.has("ENGINE") && !ts.has("ENGINE = InnoDB", "ENGINE InnoDB") && !ts.starts(aboutParts...):
		r.add(table, Redefine, "")
	case ts.starts("ADD CONSTRAINT", "ADD FOREIGN KEY"):
		if key := r.foreignKey(ts); key.Cascades() {
			r.add(table, AddCascade, "")
		}
	case len(ts) == 0:
	case ts.starts(harmless...):
		for options := ts; len(options) > 0 && !ts.starts(aboutParts...); {
			if r.Encoding.read(&options) {
				r.add(table, Edit, "")
			} else {
				options.name()
			}
		}
	case ts.take("RENAME INDEX", "RENAME KEY"):
		ts.take("IF EXISTS")
		renamed := Effect{Table: table, Kind: DropIndex, Object: ts.name()}
		ts.take("TO")
		renamed.To.Name = ts.name()
		r.Effects = append(r.Effects, renamed)
	case ts.take("DROP INDEX", "DROP KEY"):
		ts.take("IF EXISTS")
		r.add(table, DropIndex, ts.name())
	case ts.take("DROP FOREIGN KEY", "DROP CONSTRAINT"):
		ts.take("IF EXISTS")
		r.add(table, DropConstraint, ts.name())
	case !ts.starts("RENAME COLUMN") && ts.take("RENAME TO", "RENAME AS", "RENAME =", "RENAME"):
		r.Effects = append(r.Effects, Effect{Table: table, Kind: Rename, To: r.table(&ts)})
	case ts.starts("EXCHANGE PARTITION", "CONVERT TABLE", "CONVERT PARTITION"):
		r.add(table, ReplaceRows, "")
		ts.past("TABLE")
		r.add(r.table(&ts), ReplaceRows, "")
	case ts.starts("DROP PARTITION", "TRUNCATE PARTITION", "DISCARD", "IMPORT"):
		r.add(table, ReplaceRows, "")
	case r.columnClause(ts):
		r.add(table, Edit, "")
	default:
		r.add(table, Redefine, "")
	}
}
