package translate

import (
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/baton-cdc/baton/internal/change"
)

type class uint8

const (
	end class = iota
	word
	quotedName
	text
	number
	binary // a string of bytes
	bits
	symbol
)

type token struct {
	class class
	text  string // without quotes or escapes
}

var (
	wordToken   = regexp.MustCompile(`^[A-Za-z_][\w$]*`)
	numberToken = regexp.MustCompile(`^\d+(\.\d+)?(e[-+]?\d+)?`)
	hexToken    = regexp.MustCompile(`^(?:0x([[:xdigit:]]+)|[xX]'([[:xdigit:]]*)')`)
	bitsToken   = regexp.MustCompile(`^[bB]'([01]*)'`)
	symbolToken = regexp.MustCompile(`^(::|[<>=!~*]+|\|\||.)`)
	// introducer matches what names the character set of a MySQL string.
	introducer = regexp.MustCompile(`^_(\w+) ?'`)
)

var errUnreadable = errors.New("it is not in a form that Baton can read")

// scan splits an expression, as a server of the engine prints it, into tokens.
func scan(engine change.Engine, sql string) (tokens []token, err error) {
	for sql = strings.TrimSpace(sql); sql != ""; sql = strings.TrimSpace(sql) {
		var next token
		if next, sql, err = scanToken(engine, sql); err != nil {
			return nil, err
		}
		tokens = append(tokens, next)
	}
	return tokens, nil
}

func scanToken(engine change.Engine, sql string) (next token, rest string, err error) {
	if match := introducer.FindStringSubmatch(sql); match != nil && engine == change.MySQL {
		next, rest, err = scanQuoted(sql[len(match[0])-1:], text, true)
		if !strings.HasPrefix(match[1], "utf8") && !isPrintableASCII(next.text) {
			err = errors.New("it has a string in the character set " + match[1])
		}
		return next, rest, err
	}
	if match := hexToken.FindStringSubmatch(sql); match != nil {
		data, err := hex.DecodeString(match[1] + match[2])
		return token{binary, string(data)}, sql[len(match[0]):], err
	}
	if match := bitsToken.FindStringSubmatch(sql); match != nil {
		return token{bits, match[1]}, sql[len(match[0]):], nil
	}
	switch sql[0] {
	case '\'':
		return scanQuoted(sql, text, engine == change.MySQL)
	case '`', '"':
		return scanQuoted(sql, quotedName, false)
	}
	if found := wordToken.FindString(sql); found != "" {
		return token{word, found}, sql[len(found):], nil
	}
	if found := numberToken.FindString(sql); found != "" {
		return token{number, found}, sql[len(found):], nil
	}
	found := symbolToken.FindString(sql)
	return token{symbol, found}, sql[len(found):], nil
}

func scanQuoted(sql string, class class, backslashes bool) (next token, rest string, err error) {
	const escapes, escaped = "0bnrtZ", "\x00\b\n\r\t\x1a"
	var content []byte
	for i := 1; i < len(sql); i++ {
		b, last := sql[i], i == len(sql)-1
		switch {
		case b == sql[0] && (last || sql[i+1] != b):
			if !utf8.Valid(content) {
				class = binary
			}
			return token{class, string(content)}, sql[i+1:], nil
		case b == sql[0]:
			i++
		case b == '\\' && backslashes && !last:
			i++
			b = sql[i]
			if known := strings.IndexByte(escapes, b); known >= 0 {
				b = escaped[known]
			}
		}
		content = append(content, b)
	}
	return token{}, "", errUnreadable
}

func isPrintableASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}
