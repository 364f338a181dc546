package translate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// node is a part of an expression: a constant, a column, or an operation on other parts.
type node struct {
	// op is an operator or a function's name, in lower case. It is empty for a constant or a column.
	op string
	// token is the constant, the column's name, the type of a cast or the unit of an interval.
	token
	args []node
}

func operation(op string, args ...node) node { return node{op: op, args: args} }

// parser reads the expressions that servers print. After an error it only returns empty nodes.
type parser struct {
	engine change.Engine
	tokens []token
	err    error
}

func parse(engine change.Engine, sql string) (node, error) {
	tokens, err := scan(engine, sql)
	if err != nil {
		return node{}, err
	}
	p := parser{engine: engine, tokens: tokens}
	expression := p.expression()
	if len(p.tokens) > 0 {
		p.fail()
	}
	return expression, p.err
}

func (p *parser) fail() {
	switch {
	case p.err != nil:
	case len(p.tokens) == 0:
		p.err = errUnreadable
	default:
		p.err = unknown(p.tokens[0].text)
	}
	p.tokens = nil
}

func unknown(what string) error { return fmt.Errorf("the sink has no exact counterpart of %q", what) }

func (p *parser) next() token {
	if len(p.tokens) == 0 {
		p.fail()
		return token{}
	}
	next := p.tokens[0]
	p.tokens = p.tokens[1:]
	return next
}

// take consumes the first of the phrases that comes next, and returns it.
func (p *parser) take(phrases ...string) string {
	for _, phrase := range phrases {
		parts := strings.Fields(phrase)
		spells := func(t token, part string) bool {
			return (t.class == word || t.class == symbol) && strings.EqualFold(t.text, part)
		}
		if len(parts) <= len(p.tokens) && slices.EqualFunc(p.tokens[:len(parts)], parts, spells) {
			p.tokens = p.tokens[len(parts):]
			return phrase
		}
	}
	return ""
}

func (p *parser) expect(phrase string) {
	if p.take(phrase) == "" {
		p.fail()
	}
}

// chain reads operands with any of the operators between them, from left to right.
func (p *parser) chain(operand func() node, operators ...string) node {
	left := operand()
	for op := p.take(operators...); op != ""; op = p.take(operators...) {
		left = operation(op, left, operand())
	}
	return left
}

func (p *parser) expression() node  { return p.chain(p.exclusion, "or") }
func (p *parser) exclusion() node   { return p.chain(p.conjunction, "xor") }
func (p *parser) conjunction() node { return p.chain(p.negation, "and") }
func (p *parser) sum() node         { return p.chain(p.product, "+", "-") }
func (p *parser) product() node     { return p.chain(p.signed, "*", "%", "mod") }

func (p *parser) negation() node {
	if p.take("not") != "" {
		return operation("not", p.negation())
	}
	return p.comparison()
}

func (p *parser) comparison() node {
	left := p.predicate()
	for {
		if test := p.take("is null", "is not null", "is true", "is not true", "is false", "is not false"); test != "" {
			left = operation(test, left)
			continue
		}
		switch op := p.take("= any", "<> all", "=", "<>", "<", "<=", ">", ">=", "<=>", "is not distinct from", "is distinct from"); op {
		case "":
			return left
		case "= any":
			left = p.membership(left)
		case "<> all":
			left = operation("not", p.membership(left))
		case "is not distinct from":
			left = operation("<=>", left, p.predicate())
		case "is distinct from":
			left = operation("not", operation("<=>", left, p.predicate()))
		default:
			left = operation(op, left, p.predicate())
		}
	}
}

// membership reads the array that PostgreSQL prints for a list after IN.
func (p *parser) membership(left node) node {
	array := p.primary()
	if array.op == "::" && array.text == "text[]" {
		array = array.args[0]
	}
	if array.op != "array" && p.err == nil {
		p.err = unknown("ANY")
	}
	return operation("in", append([]node{left}, array.args...)...)
}

func (p *parser) predicate() node {
	left := p.sum()
	var test node
	op := p.take("in", "not in", "between", "not between", "like", "not like", "~~", "!~~")
	switch strings.TrimPrefix(op, "not ") {
	case "":
		return left
	case "in":
		p.expect("(")
		test = operation("in", append([]node{left}, p.list(")")...)...)
	case "between":
		lower := p.sum()
		p.expect("and")
		test = operation("and", operation(">=", left, lower), operation("<=", left, p.predicate()))
	default:
		test = operation("like", left, p.sum())
	}
	if strings.HasPrefix(op, "not ") || op == "!~~" {
		return operation("not", test)
	}
	return test
}

func (p *parser) signed() node {
	switch p.take("-", "!") {
	case "!":
		return operation("not", p.signed())
	case "-":
		operand := p.signed()
		if operand.op == "" && operand.class == number && !strings.HasPrefix(operand.text, "-") {
			operand.text = "-" + operand.text
			return operand
		}
		return operation("-", node{token: token{number, "0"}}, operand)
	}
	operand := p.primary()
	for p.take("::") != "" {
		operand = node{op: "::", token: token{word, p.typeName()}, args: []node{operand}}
	}
	if p.take("at time zone") != "" {
		return operation("timezone", p.signed(), operand)
	}
	return operand
}

func (p *parser) typeName() string {
	name := p.next().text
	if p.take(".") != "" {
		name += "." + p.next().text
	}
	for {
		switch part := p.take("varying", "precision", "with time zone", "without time zone", "[ ]", "("); part {
		case "":
			return name
		case "(":
			p.list(")")
			name += "(n)"
		case "[ ]":
			name += "[]"
		default:
			name += " " + part
		}
	}
}

// list reads expressions with commas between them, and what closes them.
func (p *parser) list(closing string) (items []node) {
	for p.err == nil && p.take(closing) == "" {
		if len(items) > 0 {
			p.expect(",")
		}
		items = append(items, p.expression())
	}
	return items
}

func (p *parser) primary() node {
	switch op := p.take("(", "array [", "case when", "trim ( both from", "null", "true", "false"); op {
	case "(":
		inner := p.expression()
		p.expect(")")
		return inner
	case "array [":
		return operation("array", p.list("]")...)
	case "case when":
		return p.cases()
	case "trim ( both from":
		return operation("trim", p.list(")")...)
	case "null", "true", "false":
		return operation(op)
	}
	if p.engine == change.MySQL && p.take("interval") != "" {
		amount := p.sum()
		return node{op: "interval", token: p.next(), args: []node{amount}}
	}
	if len(p.tokens) > 0 && p.tokens[0].class == symbol {
		p.fail()
	}
	next := p.next()
	if next.class != word {
		return node{token: next}
	}
	name := strings.ToLower(next.text)
	if p.take(".") != "" {
		name += "." + p.next().text
	}
	if p.take("(") != "" {
		return operation(name, p.list(")")...)
	}
	// MySQL quotes every column, and PostgreSQL every one that is not in lower case.
	if p.engine == change.Postgres && next.text == name {
		return node{token: token{quotedName, name}}
	}
	return operation(name)
}

// cases reads what follows CASE WHEN, and gives it as nested calls of IF.
func (p *parser) cases() node {
	condition := p.expression()
	p.expect("then")
	result, otherwise := p.expression(), operation("null")
	switch p.take("when", "else", "end") {
	case "when":
		otherwise = p.cases()
	case "else":
		otherwise = p.expression()
		p.expect("end")
	case "":
		p.fail()
	}
	return operation("if", condition, result, otherwise)
}
