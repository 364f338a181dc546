package pgsink

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// The statements below take their rows as one text[] parameter for each column. That needs no
// staging table, so a batch for any number of tables goes out in one round trip.

// statements is the SQL for one target.
type statements struct {
	copy, insert, delete, update, partialUpdate, move string
	// updateColumns are the parameters of an update: the key, then the columns that it sets.
	updateColumns []int
	wireForms     []wireForm
	copies        bool // COPY can take the rows
}

func (t *target) statements() *statements {
	names := pg.ColumnList(t.source, t.written)
	s := &statements{
		wireForms: t.wireForms(),
		copies:    t.copies(),
		copy:      fmt.Sprintf("COPY %s (%s) FROM STDIN", t.quoted(), names),
		insert:    fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s s", t.quoted(), names, t.newValues(false), unnested(1, fields("c", t.written))),
	}
	if len(t.source.Key) == 0 {
		s.delete = t.deleteImages(t.givenImages())
		return s
	}
	s.delete = fmt.Sprintf("DELETE FROM %s t USING %s s WHERE %s", t.only(), unnested(1, fields("c", t.source.Key)), t.sameKey("c"))
	s.updateColumns = slices.Concat(t.source.Key, t.updated())
	s.update, s.partialUpdate = t.update(s.updateColumns, false), t.update(s.updateColumns, true)

	// Every part of a statement sees the table as it was before, so the join finds rows that the
	// same statement deletes. The count makes all deletes come before the first insert.
	moved := slices.Concat(fields("f", t.source.Key), fields("c", t.written), []string{"kept"})
	s.move = fmt.Sprintf(`WITH gone AS (%s RETURNING 1) INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE
		SELECT %s FROM %s s JOIN %s t ON %s WHERE (SELECT count(*) FROM gone) >= 0`,
		s.delete, t.quoted(), names, t.newValues(true), unnested(1+len(t.source.Key), moved), t.only(), t.sameKey("f"))
	return s
}

// commaList spells something for each of the columns.
func commaList(columns []int, spell func(column int) string) string {
	list := make([]string, len(columns))
	for i, column := range columns {
		list[i] = spell(column)
	}
	return strings.Join(list, ", ")
}

func fields(prefix string, columns []int) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = fmt.Sprint(prefix, column)
	}
	return names
}

// unnested turns consecutive parameters into a table with these fields.
func unnested(firstParameter int, fields []string) string {
	list := make([]string, len(fields))
	for i, field := range fields {
		list[i] = fmt.Sprintf("unnest($%d::text[]) AS %s", firstParameter+i, field)
	}
	return "(SELECT " + strings.Join(list, ", ") + ")"
}

// cast leaves lengths and domains to the assignment, which refuses a value where a cast would cut it.
func (t *target) cast(prefix string, column int) string {
	return t.parsed(column, fmt.Sprint("s.", prefix, column)) + "::" + t.bound[column].BaseType
}

func (t *target) sameKey(prefix string) string {
	list := make([]string, len(t.source.Key))
	for i, column := range t.source.Key {
		list[i] = t.bound[column].Comparable("t.") + t.bound[column].Operator("=") + t.cast(prefix, column)
		if from := t.source.Columns[column]; t.hasDigestKey() {
			list[i] += " AND " + digest(from, "t."+pg.Ident(from.Name)) + " = " + digest(from, t.cast(prefix, column))
		}
	}
	return strings.Join(list, " AND ")
}

// newValue is the value that a column gets. In a partial row, the field kept has a 1 for each Unchanged column.
func (t *target) newValue(column int, partial bool) string {
	if !partial {
		return t.cast("c", column)
	}
	return fmt.Sprintf("CASE WHEN substr(s.kept, %d, 1) = '1' THEN %s ELSE %s END", column+1, t.bound[column].Comparable("t."), t.cast("c", column))
}

func (t *target) newValues(partial bool) string {
	return commaList(t.written, func(column int) string { return t.newValue(column, partial) })
}

func (t *target) update(parameters []int, partial bool) string {
	assignments := commaList(t.updated(), func(column int) string {
		return pg.Ident(t.bound[column].Name) + " = " + t.newValue(column, partial)
	})
	given := fields("c", parameters)
	if partial {
		given = append(given, "kept")
	}
	return fmt.Sprintf("UPDATE %s t SET %s FROM %s s WHERE %s", t.only(), assignments, unnested(1, given), t.sameKey("c"))
}
