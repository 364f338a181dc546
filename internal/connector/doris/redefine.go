package doris

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
)

// createLike makes a shadow from the definition of the table that it replaces, changed as far as the source's has changed.
func (db *catalog) createLike(ctx context.Context, id task.ID, shadow change.Table) error {
	original := shadow.Replaces.Name.Name
	columns, err := db.restoreColumns(ctx, id, original)
	if err != nil {
		return err
	}
	text, err := db.definition(ctx, original)
	if err != nil {
		return err
	}
	if err = db.exec(ctx, redefine(text, columns, &shadow)); refusal(err) {
		return fault.Stopf(fault.Remedyf("remove from the table what stands in the way, or drop it and let Baton make it; then %s", fault.Resume),
			"the definition of table %s in Doris does not suit the source's new columns and key: %w", original, err)
	}
	return err
}

var (
	// A comment or a default can hold a line break, so a part ends only where another begins.
	partBreak    = regexp.MustCompile(",\n  (`|INDEX )")
	quotedName   = regexp.MustCompile("`((?:[^`]|``)*)`")
	indexColumns = regexp.MustCompile("^INDEX .*? \\((`.*?`)\\)")
	keyClause    = regexp.MustCompile(`(?m)^UNIQUE KEY\(.*\)$`)
	hashClause   = regexp.MustCompile(`(?m)^DISTRIBUTED BY HASH\((.*)\) BUCKETS`)
)

func namesIn(list string) (names []string) {
	for _, match := range quotedName.FindAllStringSubmatch(list, -1) {
		names = append(names, strings.ToLower(strings.ReplaceAll(match[1], "``", "`")))
	}
	return names
}

// redefine rewrites what SHOW CREATE TABLE gave for a table with these columns. Whatever that has
// beyond what the job last asked of it is the user's doing.
func redefine(text string, columns []column, table *change.Table) string {
	_, text, _ = strings.Cut(text, " (\n  ")
	body, rest, _ := strings.Cut(text, "\n) ENGINE")
	parts := strings.Split(partBreak.ReplaceAllString(body, "\x00$1"), "\x00")
	kept := map[string]string{} // the definitions that stay as they are, but for a NOT NULL
	var values, indexes []string
	for _, part := range parts {
		if !strings.HasPrefix(part, "`") {
			indexes = append(indexes, part)
			continue
		}
		name := namesIn(part)[0]
		was, now := storedIndex(table.Replaces, name), storedIndex(table, name)
		switch found := findColumn(columns, name); {
		case found == nil:
		case now < 0 && was < 0:
			kept[name], values = part, append(values, part)
		case now >= 0 && suits(found, table, now) && (was < 0 || storedType(table.Replaces, was) == storedType(table, now)):
			if kept[name] = part; was >= 0 && table.Replaces.Columns[was].NotNull && !table.Columns[now].NotNull {
				kept[name] = strings.Replace(part, " NOT NULL", " NULL", 1)
			}
		}
	}
	// The user may have ordered the key's columns otherwise, since Doris sorts rows by them.
	if key, same := sourceKey(table, columns); same {
		table.Key = key
	}
	var defined []string
	for _, i := range storedOrder(table) {
		definition, stays := kept[strings.ToLower(table.Columns[i].Name)]
		if !stays {
			definition = columnDefinition(table, i)
		}
		defined = append(defined, definition)
	}
	indexes = slices.DeleteFunc(indexes, func(index string) bool {
		_, list, _ := strings.Cut(indexColumns.FindString(index), " (")
		return slices.ContainsFunc(namesIn(list), func(name string) bool { return kept[name] == "" })
	})
	return fmt.Sprintf("CREATE TABLE %s (\n  %s\n) ENGINE%s", mysqlconn.Ident(table.Name.Name),
		strings.Join(slices.Concat(defined, values, indexes), ",\n  "), raiseEstimate(rekey(rest, table), table.EstimatedBytes))
}

func suits(c *column, table *change.Table, i int) bool {
	return c.key == slices.Contains(table.Key, i) && holds(parseType(c.spelledType), table.Columns[i].Type)
}

// rekey gives the clauses after the columns a new key. Rows can be spread only by columns of the key.
func rekey(clauses string, table *change.Table) string {
	key := mysqlconn.ColumnList(table, table.Key)
	clauses = keyClause.ReplaceAllLiteralString(clauses, "UNIQUE KEY("+key+")")
	if slices.ContainsFunc(namesIn(hashClause.FindString(clauses)), func(name string) bool { return !slices.Contains(table.Key, storedIndex(table, name)) }) {
		clauses = hashClause.ReplaceAllLiteralString(clauses, "DISTRIBUTED BY HASH("+key+") BUCKETS")
	}
	return clauses
}
