package condition

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Baton imitates no collation. It answers by itself only where every collation of a known sort must
// agree: texts with the same bytes are equal, and texts that differ in more than the collation may
// ignore are not. The source is asked about all the rest, and about every order.

// equality is what is known of the texts that a column takes for equal. The zero value knows nothing.
type equality struct {
	// bytewise means that it ignores nothing, except perhaps trailing spaces.
	bytewise bool
	// plainASCII means that in printable ASCII it ignores nothing, except perhaps case and trailing spaces.
	plainASCII bool
}

func equalityOf(engine change.Engine, column *change.Column) equality {
	collation := column.Native.Collation
	if engine == change.MySQL {
		matching := change.MatchingOf(collation)
		return equality{bytewise: !matching.ASCIIOnly, plainASCII: !matching.Unknown}
	}
	// A database's own collation is always deterministic.
	deterministic := slices.Contains([]string{"", `"pg_catalog"."C"`, `"pg_catalog"."POSIX"`}, collation)
	return equality{bytewise: deterministic && column.Type.Kind == change.Text, plainASCII: deterministic && column.Type.Kind == change.Text}
}

func isPrintableASCII(text []byte) bool {
	for _, b := range text {
		if b < ' ' || b > '~' {
			return false
		}
	}
	return true
}

// reduce appends a form that all texts which may equal this one have too, if they have one at all.
func (e equality) reduce(dst, text []byte) (_ []byte, known bool) {
	text = bytes.TrimRight(text, " ")
	switch {
	case e.bytewise:
		return append(dst, text...), true
	case e.plainASCII && isPrintableASCII(text):
		return appendLower(dst, text), true
	default:
		return dst, false
	}
}

func askSource(_, _ []byte) (met, sure bool) { return false, false }

func (e equality) decideColumns(op operator) func(value, other []byte) (met, sure bool) {
	if op != equal {
		return askSource
	}
	return func(value, other []byte) (met, sure bool) {
		if bytes.Equal(value, other) {
			return true, true
		}
		a, knownA := e.reduce(nil, value)
		b, knownB := e.reduce(nil, other)
		return false, knownA && knownB && !bytes.Equal(a, b)
	}
}

func (e equality) decideConstants(op operator, constants [][]byte) func(value, _ []byte) (met, sure bool) {
	switch op {
	case equal:
		return e.decideAmong(constants)
	case like, likeAnyCase:
		return e.decideLike(constants[0], op == likeAnyCase)
	default:
		return askSource
	}
}

func (e equality) decideAmong(constants [][]byte) func(value, _ []byte) (met, sure bool) {
	exact, reduced, allKnown := map[string]bool{}, map[string]bool{}, true
	for _, constant := range constants {
		form, known := e.reduce(nil, constant)
		exact[string(constant)], reduced[string(form)], allKnown = true, true, allKnown && known
	}
	var form []byte
	return func(value, _ []byte) (met, sure bool) {
		if exact[string(value)] {
			return true, true
		}
		var known bool
		form, known = e.reduce(form[:0], value)
		return false, allKnown && known && !reduced[string(form)]
	}
}

func (e equality) decideLike(pattern []byte, anyCase bool) func(value, _ []byte) (met, sure bool) {
	expression := likeExpression(string(pattern))
	exact, err := regexp.Compile(expression)
	loose, looseErr := regexp.Compile("(?i)" + expression)
	if err != nil || looseErr != nil || !e.plainASCII {
		return askSource
	}
	plainPattern := isPrintableASCII(pattern)
	return func(value, _ []byte) (met, sure bool) {
		// How many characters other bytes make depends on the encoding.
		if !plainPattern || !isPrintableASCII(value) {
			return false, false
		}
		if exact.Match(value) {
			return true, true
		}
		return false, e.bytewise && !anyCase || !loose.Match(value)
	}
}

// likeExpression translates a pattern that does not end in its escape character.
func likeExpression(pattern string) string {
	var expression strings.Builder
	escaped := false
	for _, r := range pattern {
		switch {
		case escaped || !strings.ContainsRune(`\%_`, r):
			expression.WriteString(regexp.QuoteMeta(string(r)))
		case r == '%':
			expression.WriteString(".*")
		case r == '_':
			expression.WriteString(".")
		}
		escaped = !escaped && r == '\\'
	}
	return "^" + expression.String() + "$"
}

// endsInEscape reports whether a pattern is one that PostgreSQL refuses, though only for some values.
func endsInEscape(pattern string) bool {
	return (len(pattern)-len(strings.TrimRight(pattern, `\`)))%2 == 1
}
