package pgschema

import (
	"strings"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// cut is strings.Cut for a statement of pg_dump's, and passes over what is in quotes.
func cut(sql, separator string) (before, after string, found bool) {
	var quote byte
	for i := range len(sql) {
		switch c := sql[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case strings.HasPrefix(sql[i:], separator):
			return sql[:i], sql[i+len(separator):], true
		case c == '"' || c == '\'':
			quote = c
		}
	}
	return sql, "", false
}

// bare takes the closing semicolon off.
func bare(sql string) string { return strings.TrimSuffix(strings.TrimSpace(sql), ";") }

// split divides statements that hold no routine's body.
func split(sql string) (statements []string) {
	for rest := sql; strings.TrimSpace(rest) != ""; {
		var statement string
		statement, rest, _ = cut(rest, ";")
		statements = append(statements, strings.TrimSpace(statement))
	}
	return statements
}

// undoGrant returns the REVOKE for a GRANT, or the GRANT for a REVOKE.
func undoGrant(statement string) string {
	statement = " " + strings.TrimSuffix(statement, " WITH GRANT OPTION")
	if scope, rest, grants := cut(statement, " GRANT "); grants {
		what, whom, _ := cut(rest, " TO ")
		return strings.TrimSpace(scope + " REVOKE " + what + " FROM " + whom)
	}
	scope, rest, _ := cut(statement, " REVOKE ")
	what, whom, _ := cut(rest, " FROM ")
	return strings.TrimSpace(scope + " GRANT " + what + " TO " + whom)
}

// block makes a statement of some PL/pgSQL.
func block(body string) string { return "DO " + pg.Literal(body) }

// script joins statements, any of which may end in a comment.
func script(statements ...string) string { return strings.Join(statements, "\n;\n") }
