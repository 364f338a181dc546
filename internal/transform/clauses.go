package transform

import (
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sqltoken"
)

// columnTokens returns the tokens that stand for columns in a clause as a server prints it.
func columnTokens(engine change.Engine, clause string) (columns []sqltoken.Token) {
	tokens := slices.Concat(make([]sqltoken.Token, 2), sqltoken.Scan(engine, clause), make([]sqltoken.Token, 1))
	for i := 2; i < len(tokens)-1; i++ {
		token, before, after := tokens[i], tokens[i-1], tokens[i+1]
		// MySQL quotes every name. The one after KEY is an index's own.
		isColumn := token.Class == sqltoken.QuotedName && !before.Is("KEY")
		if engine != change.MySQL {
			namesOther := isPostgresName(before) || before.Is("::", ".", ")", "USING", "COLLATE") || tokens[i-2].Text == "EXTRACT" || after.Is("(", ".")
			isColumn = isPostgresName(token) && !namesOther
		}
		if isColumn {
			columns = append(columns, token)
		}
	}
	return columns
}

// isPostgresName tells a name from a keyword, which PostgreSQL prints in capitals.
func isPostgresName(token sqltoken.Token) bool {
	return token.Class == sqltoken.QuotedName || token.Class == sqltoken.Word && token.Text == strings.ToLower(token.Text)
}

// columnsIn returns the indexes of the table's columns that one of its clauses reads.
func columnsIn(table *change.Table, clause string) (columns []int) {
	for _, token := range columnTokens(table.Engine, clause) {
		if column := findColumn(table, token.Text); column >= 0 {
			columns = append(columns, column)
		}
	}
	return columns
}

// columnsOf returns the columns that an index depends on. They come from the source's catalog where
// that tells, and otherwise from the definition.
func columnsOf(table *change.Table, index *change.Index) []int {
	if len(index.Reads) == 0 {
		return append(columnsIn(table, index.Native), index.Columns...)
	}
	var columns []int
	for _, name := range index.Reads {
		if column := findColumn(table, name); column >= 0 {
			columns = append(columns, column)
		}
	}
	return columns
}

// findColumn compares names as the table's engine does. It returns -1 if there is no such column.
func findColumn(table *change.Table, name string) int {
	return slices.IndexFunc(table.Columns, func(c change.Column) bool {
		return c.Name == name || table.Engine == change.MySQL && strings.EqualFold(c.Name, name)
	})
}

// Respell gives a clause in the source's SQL the names that its columns have in the sink. It is not
// ok if the clause reads a column whose values the sink lacks, or has in another form.
func (t *Table) Respell(clause string) (respelled string, ok bool) {
	return t.renameIn(clause), !slices.ContainsFunc(columnsIn(&t.Source, clause), t.altered)
}

// altered reports whether the sink gets anything but the values of the source's column.
func (t *Table) altered(column int) bool {
	fate := t.Column(t.Source.Columns[column].Name)
	return fate.Omitted || fate.Masked || fate.Retyped
}

func (t *Table) renameIn(clause string) string {
	for _, token := range slices.Backward(columnTokens(t.Source.Engine, clause)) {
		if column := findColumn(&t.Source, token.Text); column >= 0 {
			if name := t.shapeOf(t.Source.Columns[column].Name).Name; name != "" {
				clause = clause[:token.Start] + sqltoken.Quote(t.Source.Engine, name) + clause[token.End:]
			}
		}
	}
	return clause
}

// qualifiedNames returns the names with a schema in a clause of PostgreSQL.
func qualifiedNames(clause string) (names []change.Name) {
	tokens := sqltoken.Scan(change.Postgres, clause)
	for i, token := range tokens {
		if token.Is(".") && i > 0 && i+1 < len(tokens) {
			names = append(names, change.Name{Schema: tokens[i-1].Text, Name: tokens[i+1].Text})
		}
		// A sequence is named in a string.
		if token.Is("regclass") && i > 1 && tokens[i-2].Class == sqltoken.String {
			names = append(names, qualifiedNames(tokens[i-2].Text)...)
		}
	}
	return names
}
