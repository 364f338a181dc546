// Package change describes tables, rows and changes to them without regard to the engine, and
// folds changes by key into batches.
package change

import "slices"

// Name is a table's or a type's name, unquoted.
type Name struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
}

func (n Name) String() string { return n.Schema + "." + n.Name }

// Table is a source table as the job found it. It is stored in the sink's ledger.
type Table struct {
	Name    Name     `json:"name"`
	Engine  Engine   `json:"engine"`
	Columns []Column `json:"columns"`
	// OID identifies a PostgreSQL table whatever it is called, and Partitions are the leaves that it had.
	OID        uint32   `json:"oid,omitempty"`
	Partitions []uint32 `json:"partitions,omitempty"`
	// Collation is that of a text column that is added without one, where the engine has such a default.
	Collation string `json:"collation,omitempty"`
	// Key holds the indexes of the columns that identify a row at every step of a transaction.
	// A table without one is a multiset of rows.
	Key []int `json:"key,omitempty"`
	// Indexes are those to build after the copy.
	Indexes []Index `json:"indexes,omitempty"`
	// References are the foreign keys whose cascades the sink must carry out.
	References []Reference `json:"references,omitempty"`
	// Needs lists, in order of dependency, what a sink of the same engine must have first.
	Needs []Definition `json:"needs,omitempty"`
	// Computations are those of the generated columns. They play no part in whether a table has changed.
	Computations []Computation `json:"computations,omitempty"`
	// RowSecurity means that a grant on the table does not by itself show its rows.
	RowSecurity bool `json:"row_security,omitempty"`
	// MayLackRows is set only for a table of a sink. The job filters its rows, and the log does not say whether an
	// old row was in the filter, so updates and deletes are written as in a replay. It is never stored.
	MayLackRows bool `json:"-"`
	// Scope is set only for a table of a sink. Whatever reads, counts, empties or fills all of the table
	// keeps to it. It is never stored.
	Scope Scope `json:"-"`
	// EstimatedBytes is the table's rough size, for a sink that is about to make it. It is zero if that
	// is not known, and is never stored.
	EstimatedBytes int64 `json:"-"`
	// CopyBytes is the rough size of all tables in the copy that is filling this one, or zero. It is never stored.
	CopyBytes int64 `json:"-"`
	// Replaces is set only for a shadow that a sink is about to make. It is the table whose place the
	// shadow will take, as the job last wrote it. It is never stored.
	Replaces *Table `json:"-"`
}

// Column is one column of a Table.
type Column struct {
	Name    string `json:"name"`
	Type    Type   `json:"type"`
	NotNull bool   `json:"not_null,omitempty"`
	// HasDefault tells a PostgreSQL column with a default, such as a serial one, from an identity column.
	// It is set only for a sink that needs events.
	HasDefault bool `json:"has_default,omitempty"`
	// Absent marks a computed column whose values the log does not carry. Rows hold NULL for it.
	Absent bool   `json:"absent,omitempty"`
	Native Native `json:"native"`
	// Exclusion is zero unless the job excludes the column.
	Exclusion Exclusion `json:"exclusion,omitzero"`
	// Secret marks a column of a source that is read only for a mask or a filter. No message may show its values.
	Secret bool `json:"secret,omitempty"`
	// Declared is the type that the job asks for, in the sink's SQL. Type is then that of the converted values.
	Declared string `json:"declared,omitempty"`
	// MaskLength is the characters that every value of a sink's column has because of its mask, or zero. It is never stored.
	MaskLength int `json:"-"`
	// Number identifies the column within its table through renames. It is zero if the source has no such thing.
	Number int16 `json:"number,omitempty"`
}

// Native is a column's definition in the SQL of its table's engine.
type Native struct {
	Type      string `json:"type"`
	Collation string `json:"collation,omitempty"`
	// Default and Generated are clauses that need nothing beyond the table's Needs.
	Default   string `json:"default,omitempty"`
	Generated string `json:"generated,omitempty"`
	// Counter is set if the source numbers this column from a sequence or auto-increment.
	Counter bool `json:"counter,omitempty"`
	// RefersToCounter is set if foreign keys lead from this column to such a one, and that decides its type in the sink.
	RefersToCounter bool `json:"refers_to_counter,omitempty"`
}

// Index is a secondary index or unique constraint.
type Index struct {
	Name   string `json:"name"`
	Unique bool   `json:"unique,omitempty"`
	// Columns is set for a plain index on whole columns, which any engine can build.
	Columns []int `json:"columns,omitempty"`
	// Native defines it in the SQL of the table's engine.
	Native string `json:"native"`
	// Reads names all columns that an index with expressions depends on, if the source's catalog tells.
	Reads []string `json:"reads,omitempty"`
}

// Definition is a type, collation, extension or sequence, with the statement that creates it.
type Definition struct {
	Class  string `json:"class"`
	Name   Name   `json:"name"`
	Create string `json:"create"`
	// Labels are an enum's, in order. A sink that has the type adds those that it lacks.
	Labels []string `json:"labels,omitempty"`
	// Fields are a composite's, in order.
	Fields []Field `json:"fields,omitempty"`
	// Base and Checks are a domain's, and Multirange is the type that comes with a range. They only
	// repeat parts of Create, and older ledgers lack them, so they do not tell two definitions apart.
	Base       string  `json:"base,omitempty"`
	Checks     []Check `json:"checks,omitempty"`
	Multirange Name    `json:"multirange,omitzero"`
	// Optional marks what only defaults and indexes need: the rows are right without it.
	Optional bool `json:"optional,omitempty"`
}

// Check is a constraint of a domain.
type Check struct {
	Name   string `json:"name"`
	Clause string `json:"clause"` // in SQL, from CHECK on
}

// Field is a part of a composite type.
type Field struct {
	Name string `json:"name"`
	Type string `json:"type"` // in SQL
}

// Counter is the last number that the source gave out for a column.
type Counter struct {
	Table, Column int
	Last          int64
	// Sequence is set by a source that has sequences, for a sink that has them too.
	Sequence *Sequence
}

// Sequence is a PostgreSQL sequence that a column takes its numbers from.
type Sequence struct {
	Name Name
	// Standalone is set unless a sink has the sequence as the column's identity.
	Standalone          bool
	Type                string
	Increment, Min, Max int64
	Start               int64
	Cycle               bool
	// Value is the last number that it gave out or, unless it has been Called, the next.
	Value  int64
	Called bool
}

// Range is the rows of a table with keys from Lower up to, but not including, Upper, in the
// source's order. A nil bound is open.
type Range struct {
	Table Table `json:"table"`
	Lower Row   `json:"lower,omitempty"`
	Upper Row   `json:"upper,omitempty"`
	// EstimatedRows serves the progress display only.
	EstimatedRows uint64 `json:"estimated_rows"`
}

// Ranges cuts a table of about so many rows at the given keys, which are in the source's order.
func Ranges(table Table, bounds []Row, rows uint64) []Range {
	ranges := make([]Range, len(bounds)+1)
	for i := range ranges {
		ranges[i] = Range{Table: table, EstimatedRows: rows / uint64(len(ranges))}
	}
	for i, bound := range bounds {
		ranges[i].Upper, ranges[i+1].Lower = bound, bound
	}
	return ranges
}

// ColumnIndex returns the index of the named column, or -1.
func (t *Table) ColumnIndex(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
}

// ColumnNames returns the names of some of the columns.
func (t *Table) ColumnNames(columns []int) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = t.Columns[column].Name
	}
	return names
}

// Narrowed describes rows that hold only some of the table's columns, among them its key.
func (t *Table) Narrowed(columns []int) Table {
	narrow := Table{Name: t.Name, Engine: t.Engine, Scope: t.Scope}
	for _, column := range columns {
		narrow.Columns = append(narrow.Columns, t.Columns[column])
	}
	for _, column := range t.Key {
		narrow.Key = append(narrow.Key, slices.Index(columns, column))
	}
	return narrow
}
