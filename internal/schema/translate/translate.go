// Package translate turns checks, defaults and index expressions from MySQL's SQL into PostgreSQL's,
// and back. It knows a small set of operations that mean the same in both, and returns an error, which
// says why, for any other.
package translate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Column is a column that an expression may read.
type Column struct {
	// Name is the column's name in the sink.
	Name string
	// Source and Sink are its types at the two ends.
	Source, Sink change.Type
	// Matching is how the source compares its text. The sink compares text by its bytes.
	Matching change.Matching
	// UTF8 means that the source stores its text in UTF-8.
	UTF8 bool
}

// Table is where expressions come from.
type Table struct {
	// From is the source's engine. The sink's is the other of MySQL and PostgreSQL.
	From change.Engine
	// Columns has those whose values the sink gets, by their names at the source.
	Columns map[string]Column
}

// Withheld is, with a name after it, the reason for an expression that reads any other column.
const Withheld = "the sink does not get the values of column "

// read refuses an expression on a withheld column before any other error can quote its constants, which may be that column's values.
func (t Table) read(expression string) (node, error) {
	tree, err := parse(t.From, expression)
	if name := t.withheld(tree); name != "" {
		return node{}, errors.New(Withheld + name)
	}
	return tree, err
}

// withheld names a column of the expression whose values the sink does not get, if there is one.
func (t Table) withheld(n node) string {
	if _, shown := t.Columns[n.text]; n.op == "" && n.class == quotedName && !shown {
		return n.text
	}
	for _, arg := range n.args {
		if name := t.withheld(arg); name != "" {
			return name
		}
	}
	return ""
}

// Check translates the condition of a check constraint. The result never refuses a row that the source accepts.
func (t Table) Check(condition string) (string, error) {
	tree, err := t.read(condition)
	if err != nil {
		return "", err
	}
	w := writer{Table: t}
	sql := w.condition(tree)
	// Only for printable ASCII is it known what a MySQL collation takes for equal, so other text passes.
	var alternatives []string
	for _, column := range w.asciiOnly {
		alternatives = append(alternatives, fmt.Sprintf("(%s ~ '[^ -~]') IS TRUE", column))
	}
	return strings.Join(append([]string{sql}, alternatives...), " OR "), w.err
}

// IndexPart translates an expression of an index, which may be a text column in lower or upper case.
func (t Table) IndexPart(expression string) (string, error) {
	tree, err := t.read(expression)
	if err != nil {
		return "", err
	}
	if tree.op != "lower" && tree.op != "lcase" && tree.op != "upper" && tree.op != "ucase" || len(tree.args) != 1 {
		return "", fmt.Errorf("the sink has no exact counterpart of the expression %s", expression)
	}
	function := "lower"
	if strings.HasPrefix(tree.op, "u") {
		function = "upper"
	}
	w := writer{Table: t}
	return function + "(" + w.text(tree.args[0]).sql + ")", w.err
}

// writer spells an expression for the sink. It keeps its first error, and what it returns after that is of no use.
type writer struct {
	Table
	err error
	// asciiOnly lists the columns, in SQL, for whose printable ASCII alone the expression is exact.
	asciiOnly []string
}

// value is a part of an expression in the sink's SQL.
type value struct {
	sql  string
	kind change.Kind // empty for NULL
	// constant is set for a quoted string, which takes its type from what it is compared with.
	constant *string
	// origin is the column whose collation a text has, and originSQL spells that column.
	origin    Column
	originSQL string
	// rounds marks a number on which the two engines' arithmetic differs.
	rounds bool
}

func (w *writer) failf(format string, args ...any) value {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
	}
	return value{}
}

func (w *writer) toPostgres() bool { return w.From == change.MySQL }

func (w *writer) ident(name string) string {
	quote := "`"
	if w.toPostgres() {
		quote = `"`
	}
	return quote + strings.ReplaceAll(name, quote, quote+quote) + quote
}

// quote relies on sessions in which a backslash escapes in MySQL, and does not in PostgreSQL.
func (w *writer) quote(text string) string {
	if strings.Contains(text, "\x00") {
		w.failf("it has a string with a NUL character")
	}
	if !w.toPostgres() {
		text = strings.ReplaceAll(text, `\`, `\\`)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

func isNumber(kind change.Kind) bool {
	return slices.Contains([]change.Kind{change.Int, change.Decimal, change.Float}, kind)
}

func truth(format string, args ...any) value {
	return value{sql: "(" + fmt.Sprintf(format, args...) + ")", kind: change.Bool}
}

func (w *writer) value(n node) value {
	switch n.op {
	case "":
		return w.leaf(n.token)
	case "null":
		return value{sql: "NULL"}
	case "true", "false":
		return value{sql: strings.ToUpper(n.op), kind: change.Bool}
	case "and", "or":
		return truth("%s %s %s", w.condition(n.args[0]), strings.ToUpper(n.op), w.condition(n.args[1]))
	case "xor":
		return truth("%s <> %s", w.condition(n.args[0]), w.condition(n.args[1]))
	case "not":
		return truth("NOT %s", w.condition(n.args[0]))
	case "is null", "is not null":
		return truth("%s %s", w.value(n.args[0]).sql, strings.ToUpper(n.op))
	case "is true", "is not true", "is false", "is not false":
		return truth("%s %s", w.condition(n.args[0]), strings.ToUpper(n.op))
	case "=", "<>", "<", "<=", ">", ">=", "<=>", "in", "like":
		return w.comparison(n)
	case "+", "-", "*", "%", "mod":
		return w.arithmetic(n)
	case "::":
		return w.cast(n)
	default:
		return w.call(n)
	}
}

func (w *writer) leaf(t token) value {
	switch t.class {
	case number:
		if strings.Contains(t.text, "e") {
			return value{sql: t.text, kind: change.Float, rounds: true}
		}
		return value{sql: t.text, kind: change.Decimal}
	case text:
		return value{sql: w.quote(t.text), kind: change.Text, constant: &t.text}
	case quotedName:
		return w.column(t.text)
	default:
		return w.failf("it has a binary constant")
	}
}

func (w *writer) column(name string) value {
	column, found := w.Columns[name]
	if !found {
		return w.failf("%s%s", Withheld, name)
	}
	v := value{sql: w.ident(column.Name), kind: column.Source.Kind, origin: column}
	switch from, to := column.Source.Kind, column.Sink.Kind; {
	case from == change.Int && to == change.Bool:
		v.kind = change.Bool
	case from == change.Text && to == change.Text && w.toPostgres():
		v.sql += "::text" // it may be an enum
	case from == change.Float && column.Source.Size != column.Sink.Size:
		v.kind = change.Other
	case from == to, isNumber(from) && isNumber(to):
	case !w.toPostgres() && (from == change.Bool && to == change.Int || from == change.Instant && to == change.Timestamp):
	default: // all that can be asked of it is whether it is NULL
		v.kind = change.Other
	}
	v.originSQL = v.sql
	v.rounds = v.kind == change.Float || v.kind == change.Decimal && column.Source.Size == 0
	return v
}

// condition takes a number for true unless it is zero, as MySQL does.
func (w *writer) condition(n node) string {
	v := w.value(n)
	switch {
	case isNumber(v.kind):
		return "(" + v.sql + " <> 0)"
	case v.kind != change.Bool && v.kind != "":
		w.failf("it takes a value of the type %s for true or false", v.kind)
	}
	return v.sql
}

func (w *writer) text(n node) value {
	v := w.value(n)
	if v.kind != change.Text {
		return w.failf("it takes a value of another type for text")
	}
	return v
}

// asNumber takes a truth value for 1 or 0, as MySQL does.
func (w *writer) asNumber(v value) value {
	switch {
	case v.kind == change.Bool && w.toPostgres():
		return value{sql: v.sql + "::integer", kind: change.Int}
	case v.kind == change.Bool:
		return value{sql: v.sql, kind: change.Int}
	case !isNumber(v.kind) && v.kind != "":
		return w.failf("it takes a value of the type %s for a number", v.kind)
	}
	return v
}

func (w *writer) arithmetic(n node) value {
	if len(n.args) != 2 {
		return w.failf("%w", errUnreadable)
	}
	left, right, op := w.asNumber(w.value(n.args[0])), w.asNumber(w.value(n.args[1])), n.op
	if left.rounds || right.rounds {
		return w.failf("the sink may round its arithmetic differently")
	}
	if op == "%" || op == "mod" {
		if divisor := n.args[1]; divisor.class != number || strings.Trim(divisor.text, "-0.") == "" {
			return w.failf("it may divide by zero")
		}
		op = "%"
	}
	if w.toPostgres() {
		left.sql = "(" + left.sql + ")::numeric" // MySQL computes with more digits than the column has
	}
	return value{sql: fmt.Sprintf("(%s %s %s)", left.sql, op, right.sql), kind: change.Decimal}
}

// cast is for those that PostgreSQL adds to what the user wrote, and that change no value.
func (w *writer) cast(n node) value {
	v := w.value(n.args[0])
	integer := slices.Contains([]string{"smallint", "integer", "bigint"}, n.text)
	numeric := integer || n.text == "numeric" || n.text == "double precision"
	switch {
	case v.kind == "":
		return v
	case v.constant != nil && numeric:
		if !decimalNumber.MatchString(*v.constant) {
			return w.failf("the sink has no number %s", *v.constant)
		}
		return value{sql: *v.constant, kind: change.Decimal, rounds: n.text == "double precision"}
	case v.constant != nil && !strings.Contains(n.text, "(") && n.text != "bpchar":
		return v
	case v.kind == change.Text && n.text == "text" && !v.origin.Matching.Unknown:
		return v
	case v.kind == change.Bool && n.text == "integer":
		return w.asNumber(v)
	case isNumber(v.kind) && n.text == "double precision":
		return value{sql: "(" + v.sql + " * 1e0)", kind: change.Float, rounds: true}
	case v.kind == change.Int && n.text == "bigint", n.text == "numeric" && (v.kind == change.Int || v.kind == change.Decimal):
		return v
	case integer && n.args[0].class == number && !strings.ContainsAny(v.sql, ".e"):
		return v
	}
	return w.failf("%w", unknown("::"+n.text))
}

func (w *writer) call(n node) value {
	switch name, count := n.op, len(n.args); {
	case name == "if" && count == 3:
		results := w.alike(n.args[1:])
		v := representative(results)
		v.sql = fmt.Sprintf("(CASE WHEN %s THEN %s ELSE %s END)", w.condition(n.args[0]), results[0].sql, results[1].sql)
		return v
	case (name == "coalesce" || name == "ifnull") && count > 0:
		operands := w.alike(n.args)
		v := representative(operands)
		v.sql = "COALESCE(" + join(operands) + ")"
		return v
	case name == "num_nonnulls" && count > 0:
		terms := make([]string, count)
		for i, operand := range n.args {
			terms[i] = "(" + w.value(operand).sql + " IS NOT NULL)"
		}
		return value{sql: "(" + strings.Join(terms, " + ") + ")", kind: change.Int}
	case count == 1:
		return w.function(name, n.args[0])
	}
	return w.failf("%w", unknown(n.op))
}

func (w *writer) function(name string, argument node) value {
	switch name {
	case "abs":
		v := w.asNumber(w.value(argument))
		if w.toPostgres() && v.kind == change.Int {
			v.sql += "::numeric" // the lowest integer has no opposite in its own type
		}
		v.sql = "abs(" + v.sql + ")"
		return v
	case "trim", "btrim", "ltrim", "rtrim":
		v := w.text(argument)
		v.sql, v.constant = strings.Replace(name, "btrim", "trim", 1)+"("+v.sql+")", nil
		return v
	case "char_length", "character_length", "length", "octet_length":
		return w.length(name == "octet_length" || name == "length" && w.From == change.MySQL, w.value(argument))
	}
	return w.failf("%w", unknown(name))
}

func (w *writer) length(inBytes bool, of value) value {
	switch {
	case of.kind == change.Bytes, of.kind == change.Text && inBytes && of.origin.UTF8:
		return value{sql: "octet_length(" + of.sql + ")", kind: change.Int}
	case of.kind == change.Text && !inBytes && (w.toPostgres() || !of.origin.Matching.Unknown):
		return value{sql: "char_length(" + of.sql + ")", kind: change.Int}
	}
	return w.failf("the sink may measure the length of a value differently")
}

func join(values []value) string {
	list := make([]string, len(values))
	for i, v := range values {
		list[i] = v.sql
	}
	return strings.Join(list, ", ")
}
