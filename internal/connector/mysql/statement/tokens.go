// Package statement reads as much of MySQL's and MariaDB's SQL as replication needs: what a logged
// statement does to which tables, and the clauses of SHOW CREATE TABLE.
//
// It works on tokens and has no grammar, so that syntax it has never met cannot make it fail.
package statement

import (
	"slices"
	"strings"
)

// Mode is what changes how text splits into tokens.
type Mode struct {
	// ANSIQuotes and NoBackslashEscapes are those parts of sql_mode.
	ANSIQuotes, NoBackslashEscapes bool
	// MySQL takes the comments that only MariaDB executes for ordinary ones.
	MySQL bool
}

type class uint8

const (
	word class = iota
	quotedName
	literal
	symbol
)

type token struct {
	class      class
	text       string // without quotes or escapes
	start, end int    // in the statement
}

func (t token) isName() bool { return t.class == word || t.class == quotedName }

// tokens is the rest of a statement. Its methods consume from the front.
type tokens []token

// scan drops comments, but reads the content of those that servers execute.
func scan(sql string, mode Mode) (all tokens) {
	executable := false
	for at := 0; at < len(sql); {
		rest := sql[at:]
		size := 1
		switch first := rest[0]; {
		case first <= ' ':
		case strings.HasPrefix(rest, "/*!") || strings.HasPrefix(rest, "/*M!") && !mode.MySQL:
			executable = true
			size = strings.IndexByte(rest, '!') + 1
			size += versionSize(rest[size:])
		case executable && strings.HasPrefix(rest, "*/"):
			executable, size = false, 2
		case strings.HasPrefix(rest, "/*"):
			size = 2 + through(rest[2:], "*/")
		case first == '#' || len(rest) > 2 && rest[:2] == "--" && rest[2] <= ' ':
			size = through(rest, "\n")
		default:
			t := scanToken(rest, mode)
			size, t.start, t.end = t.end, at, at+t.end
			all = append(all, t)
		}
		at += size
	}
	return all
}

// versionSize measures the version at the start of an executable comment. A server whose own is lower logs the comment
// as an ordinary one.
func versionSize(text string) int {
	const shortest, longest = 5, 6
	digits := len(text) - len(strings.TrimLeft(text, "0123456789"))
	if digits < shortest {
		return 0
	}
	return min(digits, longest)
}

func through(text, end string) int {
	if i := strings.Index(text, end); i >= 0 {
		return i + len(end)
	}
	return len(text)
}

func scanToken(text string, mode Mode) token {
	switch first := text[0]; {
	case first == '`' || first == '"' && mode.ANSIQuotes:
		return scanQuoted(text, quotedName, false)
	case first == '\'' || first == '"':
		return scanQuoted(text, literal, !mode.NoBackslashEscapes)
	case inWord(first):
		end := 1
		for end < len(text) && inWord(text[end]) {
			end++
		}
		return token{class: word, text: text[:end], end: end}
	default:
		return token{class: symbol, text: text[:1], end: 1}
	}
}

func inWord(b byte) bool {
	return b >= 0x80 || b == '_' || b == '$' || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
}

func scanQuoted(text string, class class, backslashes bool) token {
	const escapes, escaped = "0bnrtZ", "\x00\b\n\r\t\x1a"
	var content []byte
	for i := 1; i < len(text); i++ {
		b, last := text[i], i == len(text)-1
		switch {
		case b == text[0] && (last || text[i+1] != b):
			return token{class: class, text: string(content), end: i + 1}
		case b == text[0]:
			i++
		case b == '\\' && backslashes && !last:
			i++
			b = text[i]
			if known := strings.IndexByte(escapes, b); known >= 0 {
				b = escaped[known]
			} else if b == '%' || b == '_' { // these keep their backslash, for LIKE
				content = append(content, '\\')
			}
		}
		content = append(content, b)
	}
	return token{class: class, text: string(content), end: len(text)}
}

// starts reports whether the next tokens are the keywords or symbols of one of the phrases.
func (ts tokens) starts(phrases ...string) bool { return ts.take(phrases...) }

// take consumes the first of the phrases that comes next.
func (ts *tokens) take(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		rest := *ts
		for part := range strings.SplitSeq(phrase, " ") {
			if len(rest) == 0 || rest[0].class == quotedName || rest[0].class == literal || !strings.EqualFold(rest[0].text, part) {
				return false
			}
			rest = rest[1:]
		}
		*ts = rest
		return true
	})
}

// skip consumes any number of the phrases.
func (ts *tokens) skip(phrases ...string) {
	for ts.take(phrases...) {
		continue
	}
}

// name consumes one token and returns its text.
func (ts *tokens) name() string {
	if len(*ts) == 0 {
		return ""
	}
	text := (*ts)[0].text
	*ts = (*ts)[1:]
	return text
}

// until consumes and returns what comes before the first of the phrases outside parentheses.
func (ts *tokens) until(phrases ...string) tokens {
	all, depth := *ts, 0
	for ; len(*ts) > 0; *ts = (*ts)[1:] {
		consumed := len(all) - len(*ts)
		qualified := consumed > 0 && all[consumed-1:].starts(".") // a keyword after a dot is a name
		switch {
		case depth == 0 && !qualified && ts.starts(phrases...):
			return all[:consumed]
		case ts.starts("("):
			depth++
		case ts.starts(")"):
			depth--
		}
	}
	return all
}

// past consumes through the first of the phrases outside parentheses, and reports whether there was one.
func (ts *tokens) past(phrases ...string) bool {
	ts.until(phrases...)
	return ts.take(phrases...)
}

func (ts tokens) has(phrases ...string) bool { return ts.past(phrases...) }

// holds is has at any depth of parentheses.
func (ts tokens) holds(phrase string) bool {
	for ; len(ts) > 0; ts = ts[1:] {
		if ts.starts(phrase) {
			return true
		}
	}
	return false
}

// group consumes through the next parenthesis and its partner, and returns what is between them.
func (ts *tokens) group() tokens {
	ts.past("(")
	inside := ts.until(")")
	ts.take(")")
	return inside
}

// list splits at the commas outside parentheses.
func (ts tokens) list() (items []tokens) {
	for len(ts) > 0 {
		items = append(items, ts.until(","))
		ts.take(",")
	}
	return items
}

// in returns the tokens as the statement spells them.
func (ts tokens) in(sql string) string {
	if len(ts) == 0 {
		return ""
	}
	return sql[ts[0].start:ts[len(ts)-1].end]
}
