package mysqlsink

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
)

// Strict mode refuses some rows that a MySQL source holds: those with an ENUM's error value, and those
// for which a virtual column or a functional index is rounded or cut. Such rows are first tried, in
// strict mode, on a temporary table that computes nothing. If they fit there, they are written without it.

// trialTable is temporary, like stageTable.
const trialTable = reservedPrefix + "trial"

// loader inserts some of the source's columns of some rows into a table, under the given quoted names.
type loader func(table string, names []string, columns []int) error

// leniently runs statements without strict mode, and lets their warnings pass.
func (w *writer) leniently(ctx context.Context, run func() error) error {
	if w.lenient {
		return run()
	}
	if err := w.Run(ctx, "SET sql_mode = '"+lenientMode+"'"); err != nil {
		return err
	}
	w.lenient = true
	err := run()
	w.lenient = false
	return cmp.Or(err, w.Run(ctx, "SET sql_mode = '"+strictMode+"'"))
}

// standIn returns a value that strict mode accepts, in place of one that the column holds only without it.
func (c *targetColumn) standIn(value change.Value) string {
	switch {
	case value.State != change.Present:
	case c.dataType == "enum" && len(value.Data) == 0:
		return "1"
	case c.roundsFloats():
		// The greatest value of a FLOAT(10,2) is stored as 100000000, which is then out of its range.
		if stored, _ := strconv.ParseFloat(string(value.Data), 64); math.Abs(stored) >= math.Pow10(c.size-c.scale) {
			return "0"
		}
	}
	return ""
}

func (c *sinkColumn) roundsFloats() bool {
	return (c.dataType == "float" || c.dataType == "double") && strings.Contains(c.fullType, "(")
}

// computes reports whether a write makes the server evaluate an expression.
func (t *target) computes() bool {
	return slices.ContainsFunc(t.found.columns, func(c *sinkColumn) bool { return c.generated }) ||
		slices.ContainsFunc(t.found.indexes, func(index *sinkIndex) bool { return slices.Contains(index.columns, "") })
}

// needsLeniency reports whether strict mode might refuse the rows although the table can hold them.
func (t *target) needsLeniency(lists ...[]change.Row) bool {
	if t.source.Engine != change.MySQL {
		return false
	}
	if t.computes() {
		return true
	}
	for _, i := range t.written {
		column := &t.columns[i]
		if column.dataType != "enum" && !column.roundsFloats() {
			continue
		}
		for _, rows := range lists {
			if slices.ContainsFunc(rows, func(row change.Row) bool { return column.standIn(row.At(i)) != "" }) {
				return true
			}
		}
	}
	return false
}

// vetDelta tries a delta's rows where that is needed, and reports whether they are to be written leniently.
func (w *writer) vetDelta(ctx context.Context, t *target, delta *change.Delta) (lenient bool, err error) {
	lists := [][]change.Row{delta.Inserts, delta.Updates, delta.Upserts}
	if len(t.source.Key) == 0 {
		lists = append(lists, delta.Deletes)
	}
	lenient = t.needsLeniency(lists...)
	if !lenient && len(t.recomputed) == 0 {
		return false, nil
	}
	rows := slices.Concat(delta.Inserts, delta.Updates, delta.Upserts)
	for _, move := range delta.Moves {
		rows = append(rows, move.Row)
	}
	if partial := func(row change.Row) bool { return !row.Complete() }; slices.ContainsFunc(rows, partial) {
		// From MySQL such a row only marks one as deleted, on which no stored column can depend.
		if t.source.Engine != change.MySQL {
			return false, t.cannotCompute(t.recomputed[0], "the source's log leaves out a value that it may be computed from")
		}
		rows, lenient = slices.DeleteFunc(rows, partial), false
	}
	if len(rows) == 0 {
		return lenient, nil
	}
	load := func(table string, names []string, columns []int) error {
		return w.insertInto(ctx, table, names, t, columns, rows)
	}
	if lenient {
		if err := w.tryStrictly(ctx, t, load); err != nil {
			return false, err
		}
	}
	differing, err := w.findMiscomputed(ctx, t, load)
	if err != nil || differing < 0 {
		return lenient, err
	}
	return false, w.stopComputing(ctx, t, differing)
}

// tryStrictly fails if a value of the rows does not fit its column.
func (w *writer) tryStrictly(ctx context.Context, t *target, load loader) error {
	var definitions []string
	for _, i := range t.written {
		column := &t.columns[i]
		definitions = append(definitions, columnPlan{source: change.Column{Name: column.name, NotNull: column.notNull}, sqlType: column.fullType, collation: column.collation}.String())
	}
	if err := w.makeTemporary(ctx, trialTable, t, definitions); err != nil {
		return err
	}
	if err := load(trialTable, t.quoted(t.written), t.written); err != nil {
		return err
	}
	return w.dropTemporary(ctx, trialTable)
}

// findMiscomputed returns a column for which the sink would compute another value than the source
// has stored, as it can in another time zone or version, or else -1.
func (w *writer) findMiscomputed(ctx context.Context, t *target, load loader) (column int, err error) {
	if len(t.recomputed) == 0 {
		return -1, nil
	}
	var definitions []string
	for _, found := range t.found.columns {
		plan := found.plan
		plan.source.NotNull, plan.counter, plan.attributes = false, false, ""
		definitions = append(definitions, plan.String())
	}
	names := t.quoted(t.written)
	var cases []string
	for _, i := range t.recomputed {
		given := t.spareName(fmt.Sprint("given", i))
		names = append(names, given)
		definitions = append(definitions, given+" "+t.columns[i].definition()+" NULL")
		cases = append(cases, fmt.Sprintf("WHEN NOT %s <=> %s THEN %d", t.columns[i].exact(given), t.columns[i].exact(t.columns[i].quoted), i))
	}
	if err := w.makeTemporary(ctx, trialTable, t, definitions); err != nil {
		return -1, err
	}
	if err := w.leniently(ctx, func() error { return load(trialTable, names, slices.Concat(t.written, t.recomputed)) }); err != nil {
		return -1, err
	}
	row, err := w.QueryRow(ctx, fmt.Sprintf("SELECT IFNULL(MAX(CASE %s END), -1) FROM %s", strings.Join(cases, " "), trialTable))
	if err != nil {
		return -1, err
	}
	return number(row[0]), w.dropTemporary(ctx, trialTable)
}

// stopComputing makes a column plain if its table is one that an earlier version of Baton made. The
// error then has the task start again.
func (w *writer) stopComputing(ctx context.Context, t *target, column int) error {
	owners, err := w.owners(ctx, t.found.name)
	if err != nil {
		return err
	}
	if !owners.Made() || t.columns[column].virtual {
		return t.miscomputed(column)
	}
	if err := w.Rollback(ctx); err != nil {
		return err
	}
	if err := w.yielding(ctx, func() error { return w.Run(ctx, t.makePlain(column)) }); err != nil {
		return err
	}
	return fmt.Errorf("the sink computed column %s differently, so from now on it takes the source's values", t.columns[column].name)
}

func (t *target) miscomputed(column int) error {
	return t.cannotCompute(column, "it computes another value than the source has")
}

func (t *target) cannotCompute(column int, why string) error {
	remedy := fault.Remedyf("make it a plain column with %s; then %s", t.makePlain(column), fault.Resume)
	if t.columns[column].virtual {
		remedy = fault.Remedyf("drop the column and add it again as a plain one; then %s", fault.Resync)
	}
	return fault.Stopf(remedy, "column %s of sink table %s is generated, and %s", t.columns[column].name, t.found.name, why)
}

func (t *target) makePlain(column int) string {
	return t.modify(column, func(plan *columnPlan) { plan.generated = "" })
}

// modify returns the statement that changes a column as edit says, and keeps the rest of its definition.
func (t *target) modify(column int, edit func(*columnPlan)) string {
	plan := t.columns[column].plan
	edit(&plan)
	return "ALTER TABLE " + mysqlconn.Ident(t.found.name) + " MODIFY " + strings.TrimSpace(plan.String())
}
