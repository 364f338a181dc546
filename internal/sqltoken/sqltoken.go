// Package sqltoken splits an SQL expression of PostgreSQL or MySQL into tokens, and quotes names as
// those servers print them.
package sqltoken

import (
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// Class is the kind of a token.
type Class uint8

// The kinds of token.
const (
	Word Class = iota + 1 // a keyword, or a name without quotes
	QuotedName
	String
	Number
	Symbol
	Unclosed // a string or name whose closing quote is missing
)

// Token is one piece of an expression.
type Token struct {
	Class Class
	// Text has no enclosing or doubled quotes. MySQL's backslashes are still in it.
	Text       string
	Start, End int // in the expression
}

// Is reports whether the token is one of the keywords or symbols.
func (t Token) Is(texts ...string) bool {
	return (t.Class == Word || t.Class == Symbol) && slices.ContainsFunc(texts, func(text string) bool { return strings.EqualFold(text, t.Text) })
}

var (
	number = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?`)
	symbol = regexp.MustCompile(`(?s)^(<=>|<=|>=|<>|!=|::|.)`)
)

// Scan never fails. It knows no comments, which come out as the tokens that they are made of.
func Scan(engine change.Engine, sql string) (tokens []Token) {
	for at := 0; at < len(sql); {
		if strings.IndexByte(" \t\r\n", sql[at]) >= 0 {
			at++
			continue
		}
		token := first(engine, sql[at:])
		token.Start, token.End = at, at+token.End
		tokens, at = append(tokens, token), token.End
	}
	return tokens
}

func first(engine change.Engine, sql string) Token {
	switch sql[0] {
	case nameQuote(engine)[0]:
		return quoted(QuotedName, sql, false)
	case '\'':
		return quoted(String, sql, engine == change.MySQL)
	}
	digits := number.FindString(sql)
	end := len(digits)
	for end < len(sql) && inWord(sql[end]) {
		end++
	}
	switch {
	case end > len(digits):
		return Token{Class: Word, Text: sql[:end], End: end}
	case end > 0:
		return Token{Class: Number, Text: digits, End: end}
	default:
		text := symbol.FindString(sql)
		return Token{Class: Symbol, Text: text, End: len(text)}
	}
}

func inWord(b byte) bool {
	return b >= 0x80 || b == '_' || b == '$' || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
}

func quoted(class Class, sql string, backslashes bool) Token {
	quote := sql[:1]
	for at := 1; at < len(sql); at++ {
		switch {
		case backslashes && sql[at] == '\\', strings.HasPrefix(sql[at:], quote+quote):
			at++
		case sql[at] == quote[0]:
			return Token{Class: class, Text: strings.ReplaceAll(sql[1:at], quote+quote, quote), End: at + 1}
		}
	}
	return Token{Class: Unclosed, Text: sql, End: len(sql)}
}

func nameQuote(engine change.Engine) string {
	if engine == change.MySQL {
		return "`"
	}
	return `"`
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// Quote spells a name as the engine does in the definitions that it prints, so that the two can be compared.
func Quote(engine change.Engine, name string) string {
	if engine != change.MySQL && plainName.MatchString(name) && !slices.Contains(postgresKeywords, name) {
		return name
	}
	quote := nameQuote(engine)
	return quote + strings.ReplaceAll(name, quote, quote+quote) + quote
}

// postgresKeywords are those that pg_get_keywords does not call unreserved.
var postgresKeywords = strings.Fields(`
	all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both case cast char character
	check coalesce collate collation column concurrently constraint create cross current_catalog current_date current_role
	current_schema current_time current_timestamp current_user dec decimal default deferrable desc distinct do else end except exists
	extract false fetch float for foreign freeze from full grant greatest group grouping having ilike in initially inner inout int
	integer intersect interval into is isnull join json json_array json_arrayagg json_exists json_object json_objectagg json_query
	json_scalar json_serialize json_table json_value lateral leading least left like limit localtime localtimestamp merge_action
	national natural nchar none normalize not notnull null nullif numeric offset on only or order out outer overlaps overlay placing
	position precision primary real references returning right row select session_user setof similar smallint some substring
	symmetric system_user table tablesample then time timestamp to trailing treat trim true union unique user using values varchar
	variadic verbose when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi
	xmlroot xmlserialize xmltable`)
