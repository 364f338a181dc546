package fakedoris

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var tokenFormat = regexp.MustCompile("(?s)`(?:[^`]|``)*`" + `|'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"|-?\d+(?:\.\d+)?\b|[\w@]+|\S`)

// tokens is the rest of a statement. After the first mismatch it yields nothing, and end reports it.
type tokens struct {
	rest []string
	err  error
}

func tokenize(statement string) *tokens {
	return &tokens{rest: tokenFormat.FindAllString(statement, -1)}
}

func (t *tokens) fail(wanted string) {
	if t.err == nil {
		t.err = fmt.Errorf("syntax error, or beyond the stand-in: expected %s before %q", wanted, strings.Join(t.rest, " "))
	}
	t.rest = nil
}

// accept consumes the words if they come next.
func (t *tokens) accept(words string) bool {
	wanted := strings.Fields(words)
	if len(t.rest) < len(wanted) || !strings.EqualFold(strings.Join(t.rest[:len(wanted)], " "), words) {
		return false
	}
	t.rest = t.rest[len(wanted):]
	return true
}

func (t *tokens) expect(words string) {
	if !t.accept(words) {
		t.fail(words)
	}
}

func (t *tokens) next() string {
	if len(t.rest) == 0 {
		t.fail("more")
		return " "
	}
	token := t.rest[0]
	t.rest = t.rest[1:]
	return token
}

func (t *tokens) name() string {
	token := t.next()
	if len(token) > 1 && token[0] == '`' {
		return strings.ReplaceAll(token[1:len(token)-1], "``", "`")
	}
	return token
}

func (t *tokens) number() int {
	n, err := strconv.Atoi(t.next())
	if err != nil {
		t.fail("a number")
	}
	return n
}

// literal reads a string or a number.
func (t *tokens) literal() string {
	token := t.next()
	quote := token[:1]
	if len(token) < 2 || quote != "'" && quote != `"` {
		return token
	}
	return strings.NewReplacer(quote+quote, quote, `\\`, `\`, `\'`, `'`, `\"`, `"`, `\n`, "\n").Replace(token[1 : len(token)-1])
}

// list reads items between parentheses.
func (t *tokens) list(item func()) {
	t.expect("(")
	for item(); t.accept(","); {
		item()
	}
	t.expect(")")
}

func (t *tokens) names() (names []string) {
	t.list(func() { names = append(names, t.name()) })
	return names
}

func (t *tokens) properties() map[string]string {
	properties := map[string]string{}
	if t.accept("PROPERTIES") {
		t.list(func() {
			key := t.literal()
			t.expect("=")
			properties[key] = t.literal()
		})
	}
	return properties
}

func (t *tokens) end() error {
	if t.accept(";"); len(t.rest) > 0 {
		t.fail("the end")
	}
	return t.err
}
