package pgsink

import (
	"context"
	"fmt"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
)

// To find rows in a table without a key means reading the table. A transaction's first batch does so at
// once. The rows that its later batches delete gather in a temporary table, and all go at its end.

// removal is what the open transaction has yet to delete from such a table.
type removal struct {
	temporary string // empty while no row waits
	rows      int
}

// deleteKeyless adds the statements for a delta's deletes.
func (a *deltaApplier) deleteKeyless(table int, rows []change.Row) {
	w := a.trip.w
	if len(rows) == 0 {
		return
	}
	r, scanned := w.removals[table]
	if !scanned || !a.mayPostpone() {
		w.removals[table] = removal{}
		w.removeRows(a.trip, table, r)
		a.trip.add(step{sql: byIndex(false)})
		a.trip.add(step{sql: usualPlans})
		a.rows(a.source, a.written, rows)
		a.runAnew(a.sql.delete, len(rows))
		a.trip.add(step{sql: onePlan})
		a.trip.add(step{sql: byIndex(true)})
		return
	}
	if r.temporary == "" {
		r.temporary = fmt.Sprint("pg_temp.baton_deleted", table)
		a.trip.add(step{sql: "CREATE TABLE " + r.temporary + ` (image text COLLATE "C")`, unprepared: true})
	}
	a.rows(a.source, a.written, rows)
	a.runAnew("INSERT INTO "+r.temporary+" "+a.givenImages(), -1)
	r.rows += len(rows)
	w.removals[table] = r
}

// mayPostpone reports whether a delete has the same result after the transaction's later inserts. In a
// replay its row may be missing, a unique index could refuse the new row, and a cascade could change the old one.
func (a *deltaApplier) mayPostpone() bool {
	if !a.strict || a.constrained() || len(a.source.References) > 0 {
		return false
	}
	var allowed bool
	err := a.trip.w.conn.QueryRow(a.trip.ctx, "SELECT has_database_privilege(current_database(), 'TEMPORARY')").Scan(&allowed)
	return err == nil && allowed // after an error the next statement fails too
}

// removeRows adds the statements that delete the rows which wait.
func (w *writer) removeRows(trip *trip, table int, r removal) {
	if r.temporary == "" {
		return
	}
	t := w.targets[table]
	trip.add(step{sql: "ANALYZE " + r.temporary, unprepared: true})
	trip.add(step{sql: byIndex(false)})
	trip.add(step{sql: t.deleteImages("TABLE " + r.temporary), unprepared: true, table: t, check: t.requireFound(r.rows)})
	trip.add(step{sql: byIndex(true)})
	trip.add(step{sql: "DROP TABLE " + r.temporary, unprepared: true})
}

// removeAll comes before anything that needs the tables as the batches have left them.
func (w *writer) removeAll(ctx context.Context) error {
	trip := w.newTrip(ctx)
	for table, r := range w.removals {
		w.removeRows(trip, table, r)
	}
	clear(w.removals)
	return trip.send()
}

// A row's image is its text, which tells NULL from NULL and 1.0 from 1.00, and which types without an
// equality operator have too.

// givenImages selects the images of the rows in a statement's parameters.
func (t *target) givenImages() string {
	given := commaList(t.written, func(column int) string {
		return t.parsed(column, fmt.Sprint("s.c", column)) + "::" + t.bound[column].Type
	})
	return fmt.Sprintf(`SELECT ROW(%s)::text COLLATE "C" AS image FROM %s s`, given, unnested(1, fields("c", t.written)))
}

// deleteImages removes one row for each image that a query gives.
func (t *target) deleteImages(query string) string {
	stored := commaList(t.written, func(column int) string { return "t." + pg.Ident(t.bound[column].Name) })
	return fmt.Sprintf(`DELETE FROM %[1]s d USING (
			SELECT t.tableoid AS leaf, t.ctid AS place, g.times, row_number() OVER (PARTITION BY g.image) AS nth
			FROM %[1]s t JOIN (SELECT image, count(*) AS times FROM (%[2]s) i GROUP BY 1) g
			ON ROW(%[3]s)::text COLLATE "C" = g.image) m
		WHERE d.tableoid = m.leaf AND d.ctid = m.place AND m.nth <= m.times`,
		t.only(), query, stored)
}
