package condition

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Filter is a condition on the rows of one table. It is not for concurrent use.
type Filter struct {
	// Reads lists the columns that it depends on.
	Reads []int
	// Zoneless has the times that it compares with an instant although they name no time zone. It reads
	// them in UTC, so it is right only at a source that does too.
	Zoneless []string

	table *change.Table
	root  *node
}

// node is a connective, a constant or a test.
type node struct {
	op    operator
	parts []*node
	test  *Test
}

// Test compares one column with constants or with a second column, or looks for NULL in it.
type Test struct {
	// Columns has the one or two columns, by their index in the table.
	Columns []int

	table     *change.Table
	op        operator
	constants []constant
	// decide judges values that are not NULL, unless only the source can.
	decide  func(value, other []byte) (met, sure bool)
	answers map[string]bool // from the source, by the values
	asked   change.Row      // the values that are being looked up there
}

// constant is a value in the form of its column's values.
type constant struct {
	value []byte
	form  form // in which SQL gets it
}

// Bind resolves a condition's columns, and refuses what it could judge otherwise than the source does.
func Bind(expr *Expr, table *change.Table) (*Filter, error) {
	f := &Filter{table: table}
	root, err := f.bind(expr)
	if err != nil {
		return nil, err
	}
	f.root = root
	return f, nil
}

// Names reports whether the condition refers to a column, whether or not it can be bound.
func (e *Expr) Names(engine change.Engine, column string) bool {
	isIt := func(o operand) bool { return o.form == columnForm && sameName(engine, o.text, column) }
	return isIt(operand{text: e.column}) || slices.ContainsFunc(e.operands, isIt) ||
		slices.ContainsFunc(e.parts, func(part *Expr) bool { return part.Names(engine, column) })
}

func sameName(engine change.Engine, a, b string) bool {
	return a == b || engine == change.MySQL && strings.EqualFold(a, b)
}

func (f *Filter) bind(e *Expr) (*node, error) {
	switch e.op {
	case and, or, not, isTrue, always, never, unknown:
		n := &node{op: e.op}
		for _, part := range e.parts {
			bound, err := f.bind(part)
			if err != nil {
				return nil, err
			}
			n.parts = append(n.parts, bound)
		}
		return n, nil
	case itself:
		// MySQL takes every number but zero for true.
		return f.bind(join(not, &Expr{op: equal, column: e.column, operands: []operand{{form: boolForm, text: string(never)}}}))
	}
	t := &Test{table: f.table, op: e.op}
	column, err := f.read(t, e.column)
	if err != nil {
		return nil, err
	}
	switch {
	case len(e.operands) == 0:
		err = t.bindNull(column)
	case e.operands[0].form == columnForm:
		err = f.bindColumns(t, column, e.operands[0].text)
	default:
		err = f.bindConstants(t, column, e.operands)
	}
	if err != nil {
		return nil, fmt.Errorf("column %s is %s, and %w", column.Name, typeName(column), err)
	}
	return &node{test: t}, nil
}

// read adds a column to a test.
func (f *Filter) read(t *Test, name string) (*change.Column, error) {
	columns := f.table.Columns
	index := slices.IndexFunc(columns, func(c change.Column) bool { return sameName(f.table.Engine, c.Name, name) })
	if index < 0 {
		if near := slices.IndexFunc(columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) }); near >= 0 {
			return nil, fmt.Errorf("there is no column %s: write \"%s\" in double quotes", name, columns[near].Name)
		}
		return nil, fmt.Errorf("there is no column %s", name)
	}
	if column := &columns[index]; column.Excluded() {
		return nil, fmt.Errorf("column %s is never read, because its values come from %s", name, column.Exclusion.Entry)
	}
	if t.Columns = append(t.Columns, index); !slices.Contains(f.Reads, index) {
		f.Reads = append(f.Reads, index)
	}
	return &columns[index], nil
}

// typeName is the column's type without its length or labels.
func typeName(column *change.Column) string {
	name, _, _ := strings.Cut(column.Native.Type, "(")
	return name
}

func (t *Test) bindNull(column *change.Column) error {
	kind := column.Type.Kind
	if t.table.Engine == change.MySQL && column.NotNull && (kind == change.Date || kind == change.Timestamp) {
		return errors.New("MySQL takes the zero date in such a NOT NULL column for NULL in some places only: compare it with '0000-00-00'")
	}
	t.decide = func(value, _ []byte) (met, sure bool) {
		// A composite counts as NULL if its fields all are, and as NOT NULL only if none is.
		mayBeComposite := kind == change.Other && bytes.HasPrefix(value, []byte("("))
		return t.op == isNotNull, !mayBeComposite
	}
	return nil
}

func (f *Filter) bindColumns(t *Test, column *change.Column, name string) error {
	other, err := f.read(t, name)
	if err != nil {
		return err
	}
	rules, err := t.rulesFor(column)
	if err != nil {
		return err
	}
	otherRules, err := t.rulesFor(other)
	switch {
	case err != nil, rules.family != otherRules.family, rules.family == "", column.Native.Collation != other.Native.Collation:
		return fmt.Errorf("it cannot be compared exactly with column %s, given their types and collations", other.Name)
	case t.op == like || t.op == likeAnyCase:
		return errors.New("the pattern of LIKE must be a constant")
	case rules.compare == nil:
		t.decide = equalityOf(t.table.Engine, column).decideColumns(t.op)
	default:
		t.decide = func(value, other []byte) (met, sure bool) { return t.op.accepts(rules.compare(value, other)), true }
	}
	return nil
}

func (f *Filter) bindConstants(t *Test, column *change.Column, operands []operand) error {
	rules, err := t.rulesFor(column)
	if err != nil {
		return err
	}
	if column.Type == (change.Type{Kind: change.Float, Size: 32}) && len(operands) > 1 {
		return errors.New("IN rounds its constants otherwise than = does for this type: use = and OR")
	}
	if (t.op == like || t.op == likeAnyCase) && endsInEscape(operands[0].text) {
		return errors.New("the pattern ends in a backslash, which escapes nothing")
	}
	var values [][]byte
	for _, o := range operands {
		c, err := rules.constant(f, column, o)
		if err != nil {
			return err
		}
		t.constants, values = append(t.constants, c), append(values, c.value)
	}
	switch {
	case rules.compare == nil:
		t.decide = equalityOf(t.table.Engine, column).decideConstants(t.op, values)
	case t.op == equal:
		slices.SortFunc(values, rules.order)
		t.decide = func(value, _ []byte) (met, sure bool) {
			_, found := slices.BinarySearchFunc(values, value, func(constant, value []byte) int { return -rules.compare(value, constant) })
			return found, true
		}
	default:
		t.decide = func(value, _ []byte) (met, sure bool) { return t.op.accepts(rules.compare(value, values[0])), true }
	}
	return nil
}

// accepts reports whether a comparison is met by two values in that order.
func (op operator) accepts(order int) bool {
	switch {
	case order < 0:
		return op == less || op == lessEqual
	case order > 0:
		return op == greater || op == greaterEqual
	default:
		return op == equal || op == lessEqual || op == greaterEqual
	}
}
