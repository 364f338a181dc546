package transform

import (
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
)

// These split a clause, as a server prints it, into strings and names. The first group is what may be a column.
var (
	// PostgreSQL quotes a name only if it must. A bare one is no column after a cast, USING, COLLATE or
	// a dot, nor before a dot or parenthesis.
	postgresTokens = regexp.MustCompile(`'[^']*'|(?:::|\bUSING |\bCOLLATE |\.)` + postgresName + `|` + postgresName + `[.(]|(` + postgresName + `)`)
	// MySQL quotes every name. The one after KEY is an index's own.
	mysqlTokens = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|KEY ` + mysqlName + `|(` + mysqlName + `)`)
)

const (
	postgresName = `(?:(?:"[^"]*")+|[\w$]+)`
	mysqlName    = "(?:`[^`]*`)+"
)

// mentions reports whether a clause in the engine's SQL may refer to one of the columns.
func mentions(engine change.Engine, clause string, columns []string) bool {
	tokens, quote, same := postgresTokens, `"`, func(a, b string) bool { return a == b }
	if engine == change.MySQL {
		tokens, quote, same = mysqlTokens, "`", strings.EqualFold
	}
	return slices.ContainsFunc(tokens.FindAllStringSubmatch(clause, -1), func(token []string) bool {
		name := unquote(token[1], quote)
		return slices.ContainsFunc(columns, func(column string) bool { return same(column, name) })
	})
}

func unquote(name, quote string) string {
	if !strings.HasPrefix(name, quote) {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
}
