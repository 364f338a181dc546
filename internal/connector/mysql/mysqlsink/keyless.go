package mysqlsink

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
)

// To find a row of a table without a key means reading the table. So the rows that a transaction
// deletes gather in a temporary table, and all go at its end, in a fixed number of readings.

// wantedTable is temporary. It counts, by their digests, the rows that are to go.
const wantedTable = reservedPrefix + "wanted"

// removal is the rows that have yet to be deleted from a table without a key.
type removal struct {
	table  string // temporary
	rows   int
	ranges []*integerRange
}

// integerRange is the values that the rows have in an integer column. They make a test that is
// cheaper than a digest, and that an index can serve.
type integerRange struct {
	column      int
	least, most int64
	values      []string // nil once there are too many to list
	unusable    bool     // there is a NULL, or a number beyond int64
}

func (r *integerRange) add(value change.Value, first bool) {
	const mostListed = 2000
	n, err := strconv.ParseInt(string(value.Data), 10, 64)
	switch {
	case err != nil:
		r.unusable = true
	case first:
		r.least, r.most, r.values = n, n, []string{strconv.FormatInt(n, 10)}
	case r.values != nil && len(r.values) < mostListed:
		r.values = append(r.values, strconv.FormatInt(n, 10))
	default:
		r.values = nil
	}
	r.least, r.most = min(r.least, n), max(r.most, n)
}

// narrowing is a condition that all the rows meet.
func (r *removal) narrowing(t *target) string {
	conditions := []string{"TRUE"}
	for _, each := range r.ranges {
		switch name := t.columns[each.column].quoted; {
		case each.unusable:
		case each.values != nil:
			conditions = append(conditions, fmt.Sprintf("%s IN (%s)", name, strings.Join(each.values, ",")))
		default:
			conditions = append(conditions, fmt.Sprintf("%s BETWEEN %d AND %d", name, each.least, each.most))
		}
	}
	return strings.Join(conditions, " AND ")
}

func (w *writer) applyKeyless(ctx context.Context, t *target, delta *change.Delta, replay bool) error {
	if err := w.noteDeletes(ctx, delta.Table, delta.Deletes); err != nil {
		return err
	}
	// In a replay a row may be missing, and its delete must not take a later one. A unique index could
	// refuse a row's new version while the old one is there.
	if replay || t.found.constrained(&t.source) {
		if err := w.removeRows(ctx, delta.Table, replay); err != nil {
			return err
		}
	}
	return w.insert(ctx, t, delta.Inserts)
}

func (w *writer) noteDeletes(ctx context.Context, table int, rows []change.Row) error {
	const mostRanges = 4
	if len(rows) == 0 {
		return nil
	}
	t, r := w.targets[table], w.removals[table]
	if r == nil {
		r = &removal{table: fmt.Sprint(reservedPrefix, "deleted", table)}
		for _, i := range t.written {
			wanted := len(r.ranges) < mostRanges || t.found.startsIndex(t.columns[i].sinkColumn)
			if wanted && t.source.Columns[i].Type.Kind == change.Int && integerBits[t.columns[i].dataType] > 0 {
				r.ranges = append(r.ranges, &integerRange{column: i})
			}
		}
		w.removals[table] = r
		if err := w.makeTemporary(ctx, r.table, t, t.found.optionalColumns()); err != nil {
			return err
		}
	}
	for _, row := range rows {
		for _, each := range r.ranges {
			each.add(row.At(each.column), r.rows == 0)
		}
		r.rows++
	}
	return w.insertInto(ctx, r.table, t.quoted(t.written), t, t.written, rows)
}

func (t *sinkTable) startsIndex(column *sinkColumn) bool {
	return slices.ContainsFunc(t.indexes, func(index *sinkIndex) bool { return index.columns[0] == column.name })
}

// removeAll carries out the deletes that have been put off.
func (w *writer) removeAll(ctx context.Context) error {
	for _, table := range slices.Sorted(maps.Keys(w.removals)) {
		if err := w.removeRows(ctx, table, false); err != nil {
			return fmt.Errorf("write table %s: %w", w.targets[table].source.Name, err)
		}
	}
	return nil
}

// removeRows deletes one equal row for each of those that have been noted.
func (w *writer) removeRows(ctx context.Context, table int, replay bool) error {
	r := w.removals[table]
	if r == nil {
		return nil
	}
	t := w.targets[table]
	d := deleter{writer: w, target: t, removal: r, digest: t.digest(), count: t.spareName("count"), key: t.spareName("digest")}
	// The rows that come back were in the table before, so they need no strict mode.
	if err := w.leniently(ctx, func() error { return d.run(ctx) }); err != nil {
		return err
	}
	if err := w.forgetRemoval(ctx, table); err != nil {
		return err
	}
	return expectRows("delete", r.rows, d.deleted, replay)
}

func (w *writer) forgetRemoval(ctx context.Context, table int) error {
	r := w.removals[table]
	if r == nil {
		return nil
	}
	delete(w.removals, table)
	return w.dropTemporary(ctx, r.table)
}

// deleter carries out one removal.
type deleter struct {
	*writer
	target     *target
	removal    *removal
	digest     string // an expression
	key, count string // the columns of wantedTable
	deleted    int
}

func (d *deleter) run(ctx context.Context) error {
	// A row takes one reading of the table by itself, and all rows together take two. Many rows are
	// seldom all copies of so few, so they are not counted twice to find out.
	const mostApart, many = 2, 1000
	counts := fmt.Sprintf("SELECT %s, COUNT(*) FROM %s GROUP BY 1", d.digest, d.removal.table)
	if d.removal.rows < many {
		few, err := d.Query(ctx, fmt.Sprint(counts, " LIMIT ", mostApart+1))
		if err != nil {
			return err
		}
		if len(few) <= mostApart {
			return d.deleteCopies(ctx, few)
		}
	}
	err := d.Run(ctx,
		fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s binary(32) PRIMARY KEY, %s bigint NOT NULL) ENGINE = InnoDB", wantedTable, d.key, d.count),
		"INSERT INTO "+wantedTable+" "+counts+" ORDER BY 1")
	if err != nil {
		return err
	}
	if err := d.deleteWanted(ctx); err != nil {
		return err
	}
	return d.dropTemporary(ctx, wantedTable)
}

// deleteCopies takes digests, each with the number of its rows that are to go.
func (d *deleter) deleteCopies(ctx context.Context, counts [][]string) error {
	for _, row := range counts {
		err := d.delete(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s AND %s = %s LIMIT %s",
			d.target.name, d.removal.narrowing(d.target), d.digest, mysqlconn.BytesLiteral([]byte(row[0])), row[1]))
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *deleter) delete(ctx context.Context, statement string) error {
	result, err := d.Exec(ctx, statement)
	d.deleted += int(result.Affected)
	return err
}

// deleteWanted has to spare the copies of a row beyond those that are to go. No statement can tell
// them from the others, so unless such rows are few, all copies go and the spare ones come back.
func (d *deleter) deleteWanted(ctx context.Context) error {
	const mostApart = 8
	matches := fmt.Sprintf("FROM %s STRAIGHT_JOIN %s FORCE INDEX (PRIMARY) ON %s = %s WHERE %s", d.target.name, wantedTable, d.key, d.digest, d.removal.narrowing(d.target))
	deleteMatches := "DELETE " + d.target.name + " " + matches
	partly, err := d.Query(ctx, fmt.Sprintf("SELECT %[1]s, %[2]s %[3]s GROUP BY %[1]s, %[2]s HAVING COUNT(*) > %[2]s LIMIT %[4]d", d.key, d.count, matches, mostApart+1))
	if err != nil {
		return err
	}
	if len(partly) <= mostApart {
		for _, row := range partly {
			if err := d.Run(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s = %s", wantedTable, d.key, mysqlconn.BytesLiteral([]byte(row[0])))); err != nil {
				return err
			}
		}
		if err := d.deleteCopies(ctx, partly); err != nil {
			return err
		}
		return d.delete(ctx, deleteMatches)
	}

	columns, rank := d.target.found.storedNames(), d.target.spareName("rank")
	if err := d.makeTemporary(ctx, stageTable, d.target, d.target.found.optionalColumns()); err != nil {
		return err
	}
	spared, err := d.Exec(ctx, fmt.Sprintf("INSERT INTO %[1]s (%[2]s) SELECT %[2]s FROM (SELECT %[2]s, %[3]s, ROW_NUMBER() OVER (PARTITION BY %[4]s) AS %[5]s %[6]s) AS ranked WHERE %[5]s > %[3]s",
		stageTable, columns, d.count, d.key, rank, matches))
	if err != nil {
		return err
	}
	if err := d.delete(ctx, deleteMatches); err != nil {
		return err
	}
	d.deleted -= int(spared.Affected)
	if err := d.Run(ctx, fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", d.target.name, columns, stageTable)); err != nil {
		return err
	}
	return d.dropTemporary(ctx, stageTable)
}

// digest is an expression that is equal for two rows only if they have the same bytes.
func (t *target) digest() string {
	parts := []string{"''"}
	for _, i := range t.written {
		value := t.columns[i].exact(t.columns[i].quoted)
		if isString(t.source.Columns[i].Type.Kind) { // it may be long, or hold the separator
			value = "SHA2(" + value + ", 256)"
		}
		parts = append(parts, "IFNULL("+value+", '-')")
	}
	return "UNHEX(SHA2(CONCAT_WS(',', " + strings.Join(parts, ", ") + "), 256))"
}

// exact is the bytes of a value of the column's type. Comparing the values themselves would take 'a'
// for 'A', and 1 for 1.0 in JSON.
func (c *sinkColumn) exact(value string) string {
	if c.dataType == "float" {
		value = "CAST(" + value + " AS DOUBLE)" // a float prints only six digits
	}
	return "CAST(" + value + " AS BINARY)"
}
