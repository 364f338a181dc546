package statement

import (
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Parts is the output of SHOW CREATE TABLE, cut into the parts that can be added to a table one by one.
type Parts struct {
	Columns      []ColumnParts
	Indexes      []IndexParts
	Checks       []Check
	ForeignKeys  []Constraint
	Comment      string
	Partitioning Partitioning
}

// ColumnParts is a column's definition. The parts that it has, with spaces between them, make the whole.
type ColumnParts struct {
	Name string
	// Head is the name, type, collation, expression and NOT NULL.
	Head string
	// Default and OnUpdate are the expressions after those words. Default is empty for NULL.
	Default, OnUpdate string
	Counter           bool
	// Attributes are all others but a check, such as COMMENT, whose text is also in Comment.
	Attributes, Comment string
	// Check is the clause that only MariaDB shows with the column.
	Check string
	// Generated is as in Clauses, and is a part of Head.
	Generated string
}

// Defaults returns the column's DEFAULT and ON UPDATE clauses.
func (c ColumnParts) Defaults() string {
	var clauses []string
	if c.Default != "" {
		clauses = append(clauses, "DEFAULT "+c.Default)
	}
	if c.OnUpdate != "" {
		clauses = append(clauses, "ON UPDATE "+c.OnUpdate)
	}
	return strings.Join(clauses, " ")
}

// IndexParts is an index with what it is made of.
type IndexParts struct {
	Index
	// Class is FULLTEXT, SPATIAL or the like, and is empty for a B-tree.
	Class string
	Parts []IndexPart
}

// IndexPart is a column, the start of one, or an expression.
type IndexPart struct {
	Column, Expression string
	Prefix             string // its length
	Descending         bool
}

// Check is a check constraint. One that is shown with a column has the column's name.
type Check struct {
	Name, Condition string
	Enforced        bool
}

// Constraint is a foreign key with its actions as the server spells them.
type Constraint struct {
	ForeignKey
	Actions string
}

// Partitioning is how a table is partitioned. It is zero for one that is not.
type Partitioning struct {
	// Scheme runs from PARTITION BY up to the list of partitions, if there is one.
	Scheme     string
	Partitions []string
}

func (p Partitioning) String() string {
	if len(p.Partitions) == 0 {
		return p.Scheme
	}
	return p.Scheme + " (" + strings.Join(p.Partitions, ", ") + ")"
}

// ReadParts reads the output of SHOW CREATE TABLE, as ReadCreate does.
func ReadParts(sql, schema string) (parts Parts) {
	r, ts := reader{schema: schema}, scan(sql, Mode{})
	for _, item := range ts.group().list() {
		switch {
		case len(item) == 0:
		case item[0].class == quotedName:
			column := readColumnParts(sql, item)
			parts.Columns = append(parts.Columns, column)
			if item.past("CHECK") {
				parts.Checks = append(parts.Checks, Check{Name: column.Name, Condition: item.group().in(sql), Enforced: true})
			}
		case item.has("FOREIGN KEY"):
			key := Constraint{ForeignKey: r.foreignKey(item)}
			item.until("ON DELETE", "ON UPDATE")
			key.Actions = item.in(sql)
			parts.ForeignKeys = append(parts.ForeignKeys, key)
		case item.has("KEY"):
			parts.Indexes = append(parts.Indexes, readIndexParts(sql, item))
		case item.take("CONSTRAINT"):
			parts.Checks = append(parts.Checks, Check{Name: item.name(), Condition: item.group().in(sql), Enforced: !item.has("NOT ENFORCED")})
		}
	}
	if options := ts.until("PARTITION BY"); options.past("COMMENT =") {
		parts.Comment = options.name()
	}
	parts.Partitioning = readPartitioning(sql, ts)
	return parts
}

func readColumnParts(sql string, ts tokens) (column ColumnParts) {
	attributes := []string{"COMMENT", "INVISIBLE", "CHECK", "AUTO_INCREMENT", "SRID", "REF_SYSTEM_ID",
		"COLUMN_FORMAT", "STORAGE", "NOT SECONDARY", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"}
	// The words within executable comments are kept, and the comments' marks are not.
	var rest []string
	column.Name, column.Generated = ts[0].text, readClauses(sql, ts[1:]).Generated
	column.Head = ts.until(append(attributes, "DEFAULT", "ON UPDATE")...).bare(sql)
	for len(ts) > 0 {
		switch start := ts; {
		case ts.take("DEFAULT NULL"):
		case ts.take("DEFAULT"):
			column.Default = ts.until(append(attributes, "ON UPDATE")...).in(sql)
		case ts.take("ON UPDATE"):
			column.OnUpdate = ts.until(attributes...).in(sql)
		case ts.take("AUTO_INCREMENT"):
			column.Counter = true
		case ts.take("CHECK"):
			column.Check = "CHECK (" + ts.group().in(sql) + ")"
		case ts.take("COMMENT"):
			column.Comment = ts.name()
			rest = append(rest, start[:len(start)-len(ts)].in(sql))
		default:
			rest, ts = append(rest, ts[:1].in(sql)), ts[1:]
		}
	}
	column.Attributes = strings.Join(rest, " ")
	return column
}

// bare is in without the comments between the tokens, and with one space wherever there is a gap.
func (ts tokens) bare(sql string) string {
	var out strings.Builder
	for i, t := range ts {
		if i > 0 && ts[i-1].end < t.start {
			out.WriteByte(' ')
		}
		out.WriteString(sql[t.start:t.end])
	}
	return out.String()
}

func readIndexParts(sql string, ts tokens) IndexParts {
	index := IndexParts{Index: readIndex(sql, ts)}
	if !index.Unique && !ts.starts("KEY") {
		index.Class = strings.ToUpper(ts[0].text)
	}
	for _, item := range ts.group().list() {
		part := IndexPart{Descending: item.has("DESC")}
		if item.starts("(") {
			part.Expression = item.group().in(sql)
		} else {
			part.Column = item.name()
			part.Prefix = item.group().in(sql)
		}
		index.Parts = append(index.Parts, part)
	}
	return index
}

// ReadPartitioning reads what Partitioning.String returns.
func ReadPartitioning(clause string) Partitioning {
	return readPartitioning(clause, scan(clause, Mode{}))
}

func readPartitioning(sql string, ts tokens) Partitioning {
	partitioning := Partitioning{Scheme: ts.until("( PARTITION").bare(sql)}
	for _, partition := range ts.group().list() {
		partitioning.Partitions = append(partitioning.Partitions, partition.bare(sql))
	}
	return partitioning
}

// Names lists the words and quoted names of a statement, among which are all the tables and columns that it names.
func Names(sql string, mode Mode) (names []string) {
	for _, t := range scan(sql, mode) {
		if t.isName() {
			names = append(names, t.text)
		}
	}
	return names
}

// Requalify puts a quoted name in the place of a database's, where that comes before an object which within accepts.
func Requalify(sql string, mode Mode, within func(change.Name) bool, quoted string) string {
	var out strings.Builder
	ts, done := scan(sql, mode), 0
	for i := 0; i+2 < len(ts); i++ {
		qualifies := ts[i].isName() && ts[i+1:].starts(".") && ts[i+2].isName() && (i == 0 || !ts[i-1:].starts("."))
		if qualifies && within(change.Name{Schema: ts[i].text, Name: ts[i+2].text}) {
			out.WriteString(sql[done:ts[i].start] + quoted)
			done = ts[i].end
		}
	}
	return out.String() + sql[done:]
}
