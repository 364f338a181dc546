package doris

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/task"
)

// layout is what the job last asked of a table, by the columns' names in lower case. Whatever else
// the table has is the user's doing. The stream's head has the format of this record too.
type layout map[string]request

type request struct {
	Type    string `json:"type"`
	Key     bool   `json:"key,omitempty"`
	NotNull bool   `json:"not_null,omitempty"`
}

func layoutKey(table string) string { return journalPrefix + "tables/" + table + "/layout" }

func layoutOf(table *change.Table) layout {
	l := layout{}
	for _, i := range storedOrder(table) {
		c, key := table.Columns[i], slices.Contains(table.Key, i)
		l[strings.ToLower(c.Name)] = request{Type: columnType(c.Type, key), Key: key, NotNull: c.NotNull}
	}
	return l
}

func (w *writer) remember(ctx context.Context, tables ...change.Table) error {
	records := make([]task.Record, len(tables))
	for i := range tables {
		encoded, _ := json.Marshal(layoutOf(&tables[i])) // it has only strings and flags
		records[i] = task.Record{Key: layoutKey(tables[i].Name.Name), Value: encoded}
	}
	return w.journal.Write(ctx, w.id, records)
}

func (w *writer) forget(ctx context.Context, table string) error {
	return w.journal.Write(ctx, w.id, []task.Record{{Key: layoutKey(table)}})
}

func (w *writer) recall(ctx context.Context, table string) (l layout, err error) {
	records, err := w.journal.Read(ctx, layoutKey(table))
	if stored := records[layoutKey(table)]; stored != nil {
		err = ledger.Damaged(task.Stream, json.Unmarshal(stored, &l))
	}
	return l, err
}

// createLike makes a table from another's definition, changed as far as the source's has changed.
func (w *writer) createLike(ctx context.Context, db *catalog, table *change.Table, original string) error {
	was, err := w.recall(ctx, original)
	if err != nil {
		return err
	}
	columns, err := db.restoreColumns(ctx, w.id, original)
	if err != nil {
		return err
	}
	text, err := db.definition(ctx, original)
	if err != nil {
		return err
	}
	if err = db.exec(ctx, redefine(text, columns, was, *table)); refusal(err) {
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

// redefine rewrites what SHOW CREATE TABLE gave for a table with these columns.
func redefine(text string, columns []column, was layout, source change.Table) string {
	table := &source
	_, text, _ = strings.Cut(text, " (\n  ")
	body, rest, _ := strings.Cut(text, "\n) ENGINE")
	parts := strings.Split(partBreak.ReplaceAllString(body, "\x00$1"), "\x00")
	now := layoutOf(table)
	kept := map[string]string{} // the definitions that stay as they are, but for a NOT NULL
	var values, indexes []string
	for _, part := range parts {
		if !strings.HasPrefix(part, "`") {
			indexes = append(indexes, part)
			continue
		}
		name := namesIn(part)[0]
		before, asked := was[name]
		after, wanted := now[name]
		switch found := findColumn(columns, name); {
		case found == nil:
		case !wanted && !asked:
			kept[name], values = part, append(values, part)
		case wanted && found.key == after.Key && (!asked || before.Type == after.Type) && suits(found, table):
			if kept[name] = part; before.NotNull && !after.NotNull {
				kept[name] = strings.Replace(part, " NOT NULL", " NULL", 1)
			}
		}
	}
	keepKeyOrder(table, columns)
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
		strings.Join(slices.Concat(defined, values, indexes), ",\n  "), raiseEstimate(rekey(rest, now, table), table.EstimatedBytes))
}

// keepKeyOrder is for a user who ordered the key's columns otherwise, since Doris sorts rows by them.
func keepKeyOrder(table *change.Table, columns []column) {
	if t := (&target{source: table, columns: columns}); t.sharesKey() {
		key := make([]int, len(table.Key))
		for part := range key {
			key[part] = t.sourceIndex(columns[part])
		}
		table.Key = key
	}
}

func suits(c *column, table *change.Table) bool {
	source := (&target{source: table}).sourceIndex(*c)
	return holds(parseType(c.spelledType), table.Columns[source].Type)
}

// rekey gives the clauses after the columns a new key. Rows can be spread only by columns of the key.
func rekey(clauses string, now layout, table *change.Table) string {
	clauses = keyClause.ReplaceAllLiteralString(clauses, "UNIQUE KEY("+keyList(table)+")")
	if slices.ContainsFunc(namesIn(hashClause.FindString(clauses)), func(name string) bool { return !now[name].Key }) {
		clauses = hashClause.ReplaceAllLiteralString(clauses, "DISTRIBUTED BY HASH("+keyList(table)+") BUCKETS")
	}
	return clauses
}
