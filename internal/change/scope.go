package change

import "strings"

// The columns that Baton adds to a sink's tables.
const (
	DeletedColumn     = "_baton_deleted"
	CommittedAtColumn = "_baton_committed_at"
	SourceColumn      = "_baton_source"
	SequenceColumn    = "_baton_seq"
	OpColumn          = "_baton_op"
)

// Scope tells the rows of a sink's table that stand for a job's source rows from the others in it.
// The zero value takes every row.
type Scope struct {
	// Source is the job's source_id. Its rows have that in SourceColumn, and other jobs may share the table.
	Source string
	// Undeleted leaves out the rows whose DeletedColumn is true.
	Undeleted bool
}

// Shared reports whether other jobs may write to the table too.
func (s Scope) Shared() bool { return s.Source != "" }

// Owned is the scope with the rows that are marked as deleted.
func (s Scope) Owned() Scope { return Scope{Source: s.Source} }

// MarkDeleted is the SET clause, with a space before it, that marks rows as deleted at a time given in SQL.
func MarkDeleted(at string) string {
	return " SET " + DeletedColumn + " = TRUE, " + CommittedAtColumn + " = " + at
}

// Condition spells the scope in SQL that every engine reads alike, given how the engine spells a text.
func (s Scope) Condition(literal func(string) string) string {
	var terms []string
	if s.Shared() {
		terms = append(terms, SourceColumn+" = "+literal(s.Source))
	}
	if s.Undeleted {
		terms = append(terms, "NOT "+DeletedColumn)
	}
	if len(terms) == 0 {
		return "TRUE"
	}
	return strings.Join(terms, " AND ")
}

// Where is Condition as a WHERE clause with a space before it, or nothing if the scope takes every row.
func (s Scope) Where(literal func(string) string) string {
	if s == (Scope{}) {
		return ""
	}
	return " WHERE " + s.Condition(literal)
}
