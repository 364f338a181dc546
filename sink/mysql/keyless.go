package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/change"
)

// deleteEqualRows removes one equal row for each of those given, from a table without a key. That
// means reading the table, so it looks for many rows at a time.
func (w *writer) deleteEqualRows(ctx context.Context, t *target, rows []change.Row, replay bool) error {
	const bytesPerRow = 200 // in a statement: its digest and its integers
	for chunk := range slices.Chunk(rows, min(20_000, max(w.maxPacket/bytesPerRow, 1))) {
		deleted, err := w.deleteEqualChunk(ctx, t, chunk)
		if err != nil {
			return err
		}
		if err := expectRows("delete", len(chunk), deleted, replay); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) deleteEqualChunk(ctx context.Context, t *target, rows []change.Row) (deleted int, err error) {
	digest := t.digest()
	wanted, err := w.countDigests(ctx, t, rows)
	if err != nil {
		return 0, err
	}
	var digests []string
	for value := range wanted {
		digests = append(digests, value)
	}
	from := " FROM " + t.name + " WHERE " + t.narrowing(rows) + digest
	among := func(digests []string) string { return " IN ('" + strings.Join(digests, "','") + "')" }
	var statements []string
	if len(digests) == 1 {
		statements = append(statements, fmt.Sprint("DELETE", from, among(digests), " LIMIT ", len(rows)))
	} else {
		// Rows that lose every copy go in one statement, and the others in one each.
		held, err := w.Query(ctx, "SELECT "+digest+", COUNT(*)"+from+among(digests)+" GROUP BY 1")
		if err != nil {
			return 0, err
		}
		var entirely []string
		for _, row := range held {
			if number(row[1]) <= wanted[row[0]] {
				entirely = append(entirely, row[0])
			} else {
				statements = append(statements, fmt.Sprint("DELETE", from, among(row[:1]), " LIMIT ", wanted[row[0]]))
			}
		}
		if len(entirely) > 0 {
			statements = append(statements, "DELETE"+from+among(entirely))
		}
	}
	for _, statement := range statements {
		result, err := w.Exec(ctx, statement)
		if err != nil {
			return 0, err
		}
		deleted += int(result.Affected)
	}
	return deleted, nil
}

// countDigests has the server digest the rows, once they are in the form in which it stores them.
func (w *writer) countDigests(ctx context.Context, t *target, rows []change.Row) (map[string]int, error) {
	if err := w.makeStage(ctx, t); err != nil {
		return nil, err
	}
	if err := w.insertInto(ctx, stageTable, t, rows); err != nil {
		return nil, err
	}
	digests, err := w.Query(ctx, "SELECT "+t.digest()+" FROM "+stageTable)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, row := range digests {
		counts[row[0]]++
	}
	return counts, w.dropStage(ctx)
}

// digest is an expression that is equal for two rows only if they have the same bytes. Comparing
// columns would take 'a' for 'A', and 1 for 1.0 in JSON.
func (t *target) digest() string {
	parts := []string{"''"}
	for _, i := range t.written {
		value := t.columns[i].quoted
		if t.columns[i].dataType == "float" {
			value = "CAST(" + value + " AS DOUBLE)" // a float prints only six digits
		}
		parts = append(parts, fmt.Sprintf("IFNULL(SHA2(CAST(%s AS BINARY), 256), '-')", value))
	}
	return "SHA2(CONCAT(" + strings.Join(parts, ", ") + "), 256)"
}

// narrowing starts a condition with cheap tests that all the rows pass, and that an index can serve.
func (t *target) narrowing(rows []change.Row) string {
	const mostColumns = 4
	var sql []byte
	used := 0
	for _, i := range t.written {
		hasNull := func(row change.Row) bool { return row.At(i).State != change.Present }
		if used == mostColumns || t.source.Columns[i].Type.Kind != change.Int || slices.ContainsFunc(rows, hasNull) {
			continue
		}
		used++
		sql = append(sql, t.columns[i].quoted+" IN ("...)
		for _, row := range rows {
			sql = append(t.columns[i].appendValue(sql, row.At(i)), ',')
		}
		sql = append(sql[:len(sql)-1], ") AND "...)
	}
	return string(sql)
}
