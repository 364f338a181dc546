package condition

import (
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Dialect spells the parts of a condition for a source's session, which must be in UTC.
type Dialect interface {
	Column(column *change.Column) string
	// Operator spells a comparison, LIKE or ILIKE for a column. Most need nothing but the symbol itself.
	Operator(column *change.Column, symbol string) string
	Text(text string) string
	Bytes(data []byte) string
}

// SQL spells the filter from its parts, so nothing of the job's text is in it unquoted. A nil filter is TRUE.
func (f *Filter) SQL(dialect Dialect) string {
	if f == nil {
		return string(always)
	}
	return f.root.sql(dialect)
}

func (n *node) sql(dialect Dialect) string {
	parts := make([]string, len(n.parts))
	for i, part := range n.parts {
		parts[i] = part.sql(dialect)
	}
	switch n.op {
	case always, never, unknown:
		return string(n.op)
	case not:
		return "(NOT " + parts[0] + ")"
	case isTrue:
		return "(" + parts[0] + " IS TRUE)"
	case and, or:
		return "(" + strings.Join(parts, " "+string(n.op)+" ") + ")"
	default:
		return n.test.SQL(dialect)
	}
}

// SQL spells the test as Filter.SQL does.
func (t *Test) SQL(dialect Dialect) string {
	column := &t.table.Columns[t.Columns[0]]
	left := dialect.Column(column)
	if t.op == isNull || t.op == isNotNull {
		return "(" + left + " " + string(t.op) + ")"
	}
	var right []string
	if len(t.Columns) > 1 {
		right = append(right, dialect.Column(&t.table.Columns[t.Columns[1]]))
	}
	for _, c := range t.constants {
		right = append(right, c.sql(dialect))
	}
	symbol := dialect.Operator(column, string(t.op))
	if len(right) > 1 && symbol == string(equal) {
		return "(" + left + " IN (" + strings.Join(right, ", ") + "))"
	}
	left += " " + symbol + " "
	return "(" + left + strings.Join(right, " OR "+left) + ")"
}

func (c constant) sql(dialect Dialect) string {
	switch c.form {
	case numberForm:
		return string(c.value)
	case bytesForm:
		return dialect.Bytes(c.value)
	default:
		return dialect.Text(string(c.value))
	}
}
