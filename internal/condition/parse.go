// Package condition reads the SQL conditions of a job's where, and judges rows by them as their
// source would. What it cannot be sure to judge alike, it refuses.
package condition

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sqltoken"
)

// operator is what a node of a condition does. That of a test is its SQL.
type operator string

const (
	and    operator = "AND"
	or     operator = "OR"
	not    operator = "NOT"
	isTrue operator = "IS TRUE"

	always  operator = "TRUE"
	never   operator = "FALSE"
	unknown operator = "NULL"

	equal        operator = "=" // to any of the operands
	less         operator = "<"
	lessEqual    operator = "<="
	greater      operator = ">"
	greaterEqual operator = ">="
	like         operator = "LIKE"
	likeAnyCase  operator = "ILIKE"
	isNull       operator = "IS NULL"
	isNotNull    operator = "IS NOT NULL" // which is not NOT IS NULL for a composite
	itself       operator = ""            // a column that stands alone
)

// mirrored has, for each comparison, the one that says the same with its sides exchanged.
var mirrored = map[operator]operator{equal: equal, less: greater, lessEqual: greaterEqual, greater: less, greaterEqual: lessEqual}

// Expr is a condition that has yet to meet its table.
type Expr struct {
	op       operator
	parts    []*Expr // of a connective
	column   string  // of a test
	operands []operand
}

// form is how an operand is written.
type form uint8

const (
	columnForm form = iota
	numberForm
	stringForm
	bytesForm
	boolForm
	nullForm
)

type operand struct {
	form form
	text string
	cast change.Kind // of a string that is written as DATE '...' or the like
}

func join(op operator, parts ...*Expr) *Expr {
	if len(parts) == 1 && (op == and || op == or) {
		return parts[0]
	}
	return &Expr{op: op, parts: parts}
}

// All returns the condition that every one of these is met.
func All(conditions ...*Expr) *Expr { return join(and, conditions...) }

const maxDepth = 100

type parser struct {
	engine change.Engine
	sql    string
	tokens []sqltoken.Token
	depth  int
	err    error // the first; the tokens are dropped with it, which ends every loop
}

// Parse reads a condition in the SQL of an engine.
func Parse(engine change.Engine, sql string) (*Expr, error) {
	if strings.Contains(sql, "\x00") {
		return nil, errors.New("a condition cannot hold a NUL character")
	}
	p := &parser{engine: engine, sql: sql, tokens: sqltoken.Scan(engine, sql)}
	if p.peek().Is("WHERE") {
		return nil, errors.New("leave out the word WHERE")
	}
	expr := p.disjunction()
	if len(p.tokens) > 0 {
		p.expected("AND, OR or the end")
	}
	return expr, p.err
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err, p.tokens = fmt.Errorf(format, args...), nil
	}
}

func (p *parser) expected(what string) {
	const supported = "A condition compares the row's columns with constants or each other by =, <>, <, <=, >, >=, IN, BETWEEN, LIKE and IS NULL, " +
		"joined by AND, OR and NOT"
	switch next := p.peek(); {
	case len(p.tokens) == 0:
		p.fail("the condition ends where %s should come", what)
	case next.Class == sqltoken.Unclosed:
		p.fail("the quote at character %d is not closed", next.Start+1)
	case next.Is(`"`):
		p.fail("what double quotes mean depends on MySQL's sql_mode: put text in single quotes, and names in backticks")
	default:
		p.fail("expected %s at %.24q. %s", what, p.sql[next.Start:], supported)
	}
}

// peek returns the zero token at the end.
func (p *parser) peek() sqltoken.Token { return p.peekAt(0) }

func (p *parser) peekAt(ahead int) (token sqltoken.Token) {
	if ahead < len(p.tokens) {
		return p.tokens[ahead]
	}
	return token
}

func (p *parser) next() sqltoken.Token {
	token := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return token
}

// take consumes the words if they all come next.
func (p *parser) take(words ...string) bool {
	for i, word := range words {
		if !p.peekAt(i).Is(word) {
			return false
		}
	}
	p.tokens = p.tokens[len(words):]
	return true
}

func (p *parser) need(word string) {
	if !p.take(word) {
		p.expected(word)
	}
}

func (p *parser) disjunction() *Expr {
	return p.list(or, func() *Expr { return p.list(and, p.negation) })
}

func (p *parser) list(op operator, part func() *Expr) *Expr {
	parts := []*Expr{part()}
	for p.take(string(op)) {
		parts = append(parts, part())
	}
	return join(op, parts...)
}

func (p *parser) negation() *Expr {
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > maxDepth {
		p.fail("the condition is nested more than %d deep", maxDepth)
	}
	switch {
	case p.take("NOT"):
		return join(not, p.negation())
	case p.take("("):
		inner := p.disjunction()
		p.need(")")
		if p.take("IS") {
			negated := p.take("NOT")
			return negate(negated, p.truthTest(inner))
		}
		return inner
	default:
		return p.predicate()
	}
}

func negate(negated bool, expr *Expr) *Expr {
	if negated {
		return join(not, expr)
	}
	return expr
}

func (p *parser) predicate() *Expr {
	left := p.operand()
	switch {
	case p.peek().Is("=", "<", "<=", ">", ">="):
		op := operator(p.next().Text)
		return p.test(op, left, p.operand())
	case p.take("<>"), p.take("!="):
		return join(not, p.test(equal, left, p.operand()))
	case p.engine == change.MySQL && p.take("<=>"):
		return p.same(left, p.operand())
	case p.take("IS"):
		return p.is(left)
	}
	negated := p.take("NOT")
	switch {
	case p.take("IN"):
		return negate(negated, p.in(left))
	case p.take("BETWEEN"):
		from := p.test(greaterEqual, left, p.operand())
		p.need("AND")
		return negate(negated, join(and, from, p.test(lessEqual, left, p.operand())))
	case p.take("LIKE"):
		return negate(negated, p.test(like, left, p.operand()))
	case p.engine == change.Postgres && p.take("ILIKE"):
		return negate(negated, p.test(likeAnyCase, left, p.operand()))
	case negated:
		p.expected("IN, BETWEEN or LIKE")
	}
	return p.alone(left)
}

// alone makes a condition of a column, TRUE, FALSE or NULL.
func (p *parser) alone(o operand) *Expr {
	switch o.form {
	case columnForm:
		return &Expr{op: itself, column: o.text}
	case boolForm, nullForm:
		return &Expr{op: operator(o.text)}
	default:
		p.expected("a comparison")
		return nil
	}
}

// test puts the column on the left.
func (p *parser) test(op operator, left, right operand) *Expr {
	switch {
	case left.form == nullForm || right.form == nullForm:
		return &Expr{op: unknown}
	case left.form == columnForm:
		return &Expr{op: op, column: left.text, operands: []operand{right}}
	case right.form == columnForm && mirrored[op] != "":
		return p.test(mirrored[op], right, left)
	default:
		p.fail("a comparison needs a column on its left; for a condition that is always met or never, write TRUE or FALSE")
		return nil
	}
}

func (p *parser) nullTest(op operator, of operand) *Expr {
	if of.form != columnForm {
		p.fail("%s needs a column before it", op)
	}
	return &Expr{op: op, column: of.text}
}

func (p *parser) is(left operand) *Expr {
	negated := p.take("NOT")
	switch {
	case negated && p.take("NULL"):
		return p.nullTest(isNotNull, left)
	case p.take("NULL"):
		return p.nullTest(isNull, left)
	case p.take("DISTINCT", "FROM"):
		return negate(!negated, p.same(left, p.operand()))
	default:
		return negate(negated, p.truthTest(p.alone(left)))
	}
}

// truthTest reads what follows IS or IS NOT.
func (p *parser) truthTest(of *Expr) *Expr {
	if p.take("FALSE") {
		return join(isTrue, join(not, of))
	}
	p.need("TRUE")
	return join(isTrue, of)
}

// same is equality under which NULL equals NULL.
func (p *parser) same(left, right operand) *Expr {
	if left.form == nullForm || right.form == nullForm {
		p.fail("to look for NULL, write IS NULL or IS NOT NULL")
	}
	equals := join(isTrue, p.test(equal, left, right))
	if left.form != columnForm || right.form != columnForm {
		return equals
	}
	return join(or, equals, join(and, p.nullTest(isNull, left), p.nullTest(isNull, right)))
}

func (p *parser) in(left operand) *Expr {
	constants := &Expr{op: equal, column: left.text}
	var others []*Expr
	p.need("(")
	for more := true; more; more = p.take(",") {
		if item := p.operand(); item.form == columnForm || item.form == nullForm || left.form != columnForm {
			others = append(others, p.test(equal, left, item))
		} else {
			constants.operands = append(constants.operands, item)
		}
	}
	p.need(")")
	if len(constants.operands) > 0 {
		others = append(others, constants)
	}
	return join(or, others...)
}

var casts = map[string]change.Kind{"date": change.Date, "timestamp": change.Timestamp, "timestamptz": change.Instant}

func (p *parser) operand() operand {
	token, after := p.peek(), p.peekAt(1)
	word := strings.ToLower(token.Text)
	switch {
	case token.Class == sqltoken.Number:
		return operand{form: numberForm, text: p.next().Text}
	case token.Is("-", "+") && after.Class == sqltoken.Number:
		sign := strings.TrimPrefix(p.next().Text, "+")
		return operand{form: numberForm, text: sign + p.next().Text}
	case token.Class == sqltoken.String:
		return p.text("")
	case token.Class == sqltoken.Word && casts[word] != "" && after.Class == sqltoken.String:
		p.next()
		return p.text(casts[word])
	case p.engine == change.MySQL && token.Is("X", "B") && after.Class == sqltoken.String && after.Start == token.End:
		p.next()
		return p.binary(word, p.next().Text)
	case p.engine == change.MySQL && token.Class == sqltoken.Word && strings.HasPrefix(token.Text, "0x"):
		return p.binary("x", p.next().Text[2:])
	case token.Is("TRUE", "FALSE"):
		return operand{form: boolForm, text: strings.ToUpper(p.next().Text)}
	case token.Is("NULL"):
		return operand{form: nullForm, text: strings.ToUpper(p.next().Text)}
	default:
		return p.column()
	}
}

func (p *parser) column() operand {
	token, after := p.peek(), p.peekAt(1)
	switch {
	case token.Class != sqltoken.Word && token.Class != sqltoken.QuotedName, token.Is("AND", "OR", "NOT", "IN", "IS", "CASE", "INTERVAL"):
		p.expected("a column or a constant")
	case token.Is("SELECT", "EXISTS"):
		p.fail("a subquery reads other rows, whose changes would not move this one into or out of the filter")
	case after.Is("("), token.Is(sessionValues...):
		p.fail("%s is a function, and a condition can only compare columns and constants, since a row is judged only when it is written. "+
			"Write a constant, or filter on a generated column of the source", token.Text)
	case after.Is("."):
		p.fail("write a column without its table's name")
	case token.Class == sqltoken.Word && p.engine == change.Postgres:
		return operand{text: lowerASCII(p.next().Text)}
	}
	return operand{text: p.next().Text}
}

// sessionValues are the functions that are called without parentheses.
var sessionValues = []string{
	"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP",
	"CURRENT_USER", "CURRENT_ROLE", "SESSION_USER", "CURRENT_SCHEMA", "CURRENT_CATALOG",
}

func (p *parser) text(cast change.Kind) operand {
	o := operand{form: stringForm, text: p.next().Text, cast: cast}
	likeEscapes := strings.NewReplacer(`\_`, "", `\%`, "")
	if p.engine == change.MySQL && strings.Contains(likeEscapes.Replace(o.text), `\`) {
		p.fail(`what a backslash means depends on MySQL's sql_mode: write a quote as '', and use a backslash only before the _ or %% of a LIKE pattern`)
	}
	if p.engine == change.Postgres && cast == "" && p.take("::") {
		if o.cast = casts[strings.ToLower(p.next().Text)]; o.cast == "" {
			p.fail("leave the cast out: a constant takes the type of the column that it is compared with")
		}
	}
	return o
}

// binary reads the digits of MySQL's X'..', which are bytes, or of its B'..', which are a number.
func (p *parser) binary(prefix, digits string) operand {
	if prefix == "x" {
		data, err := hex.DecodeString(digits)
		if err != nil {
			p.fail("%.24q is not an even number of hexadecimal digits", digits)
		}
		return operand{form: bytesForm, text: string(data)}
	}
	value, err := strconv.ParseUint(digits, 2, 64)
	if err != nil {
		p.fail("%.24q is not up to 64 binary digits", digits)
	}
	return operand{form: numberForm, text: strconv.FormatUint(value, 10)}
}

func lowerASCII(text string) string { return string(appendLower(nil, []byte(text))) }

func appendLower(dst, text []byte) []byte {
	for _, b := range text {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		dst = append(dst, b)
	}
	return dst
}
