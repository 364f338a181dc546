package pgsink

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/memlimit"
)

// copyThreshold is the number of new rows from which COPY repays its extra round trip.
const copyThreshold = 200

// rowsPerPlan is how many rows a table may gain before its statements are prepared again. The plan for a
// table of a few rows reads its whole index, and the server keeps that plan until it next analyzes the table.
const rowsPerPlan = 2000

// byIndex makes every statement find its rows through the key's index. The planner would scan a
// table that was small when the statement was prepared, and go on doing so as it grows.
func byIndex(on bool) string {
	scans := "'off'"
	if !on {
		scans = "'on'"
	}
	return "SELECT set_config(name, " + scans + ", true) FROM unnest('{enable_seqscan,enable_hashjoin,enable_mergejoin}'::text[]) name"
}

// Statements that find rows by their keys need one plan each, where the server would make five more for their first parameters.
const (
	onePlan    = "SELECT set_config('plan_cache_mode', 'force_generic_plan', true)"
	usualPlans = "SELECT set_config('plan_cache_mode', 'auto', true)"
)

// begin opens a transaction for the deltas, unless one is open.
func (w *writer) begin(trip *trip, deltas []*change.Delta) {
	if w.open {
		return
	}
	w.open, w.removals = true, map[int]removal{}
	trip.add(step{sql: "BEGIN", unprepared: true})
	// Only the commit locks the entry, since the task's other sessions need it for theirs.
	trip.add(step{sql: w.selectEntry(), check: requireOwnEntry})
	trip.add(step{sql: "SET CONSTRAINTS ALL DEFERRED", unprepared: true})
	trip.add(step{sql: byIndex(true)})
	if !w.replica {
		w.refuseNewReactions(trip, deltas)
	}
}

func (w *writer) Apply(ctx context.Context, batch *change.Batch) error {
	err := w.apply(ctx, batch)
	if pg.IsBadCharacter(err) {
		return w.explainBadCharacter(ctx, batch, err)
	}
	return err
}

func (w *writer) apply(ctx context.Context, batch *change.Batch) error {
	e := &encoder{buffer: memlimit.Scratch()}
	defer func() { memlimit.Recycle(e.buffer) }()
	trip := w.newTrip(ctx)
	w.begin(trip, batch.Deltas)
	trip.add(step{sql: onePlan})
	copies := map[int][]change.Row{}
	for _, delta := range batch.Deltas {
		t := w.targets[delta.Table]
		if t.sql == nil {
			t.sql = t.statements()
		}
		a := deltaApplier{trip: trip, encoder: e, target: t, strict: !batch.Replay}
		if inserts := a.changeExisting(delta); len(inserts) >= copyThreshold && a.sql.copies {
			copies[delta.Table] = inserts
		} else if len(inserts) > 0 {
			a.rows(a.source, a.written, inserts)
			a.run(a.sql.insert, -1)
		}
	}
	if len(copies) > 0 {
		if err := trip.send(); err != nil {
			return err
		}
		trip = w.newTrip(ctx)
	}
	for table, rows := range copies {
		if err := w.copyIn(ctx, e, w.targets[table], rows); err != nil {
			return err
		}
	}
	for _, delta := range batch.Deltas {
		trip.add(w.targets[delta.Table].recheck())
	}
	trip.add(step{sql: usualPlans})
	if err := trip.send(); err != nil {
		return err
	}
	for _, delta := range batch.Deltas {
		w.targets[delta.Table].inserted.Add(int64(len(delta.Inserts) + len(delta.Upserts)))
	}
	return w.cascade(ctx, batch.Cascades)
}

func (w *writer) copyIn(ctx context.Context, e *encoder, t *target, rows []change.Row) error {
	if err := w.noteLoad(ctx, t); err != nil {
		return err
	}
	e.reset()
	e.expect(rows)
	var data []byte
	statement := t.sql.copy + " (FORMAT binary)"
	if t.sql.wireForms != nil {
		data = e.binaryCopyData(t.written, t.sql.wireForms, rows)
	}
	if data == nil {
		statement, data = t.sql.copy, e.copyData(t.source, t.written, rows)
	}
	_, err := w.conn.PgConn().CopyFrom(ctx, bytes.NewReader(data), statement)
	return w.explain(err, t)
}

// refuseNewReactions notices triggers and foreign keys that were added since Use.
func (w *writer) refuseNewReactions(trip *trip, deltas []*change.Delta) {
	var oids []uint32
	for _, delta := range deltas {
		oids = append(oids, w.targets[delta.Table].Tree...)
	}
	param, err := w.conn.TypeMap().Encode(pgtype.OIDArrayOID, pgtype.BinaryFormatCode, oids, nil)
	if err != nil {
		trip.err = err
	}
	trip.add(step{sql: reactions("$1::oid[]"), params: [][]byte{param}, check: func(found int64) error {
		if found > 0 {
			return errNewReactions
		}
		return nil
	}})
}

// errNewReactions is transient: the next task's Use names the table and the grant.
var errNewReactions = errors.New("a table in the sink has a new trigger, rule or foreign key")

// deltaApplier adds the statements for one table to a trip.
type deltaApplier struct {
	*encoder
	*target
	trip   *trip
	strict bool
}

// run adds a statement with the parameters encoded so far. It must change so many rows, if that is not negative.
func (a *deltaApplier) run(sql string, rows int) {
	a.add(step{sql: sql, growth: a.inserted.Load() / rowsPerPlan}, rows)
}

// runAnew is run for a statement that is planned each time.
func (a *deltaApplier) runAnew(sql string, rows int) { a.add(step{sql: sql, unprepared: true}, rows) }

func (a *deltaApplier) add(s step, rows int) {
	s.params, s.table = a.params, a.target
	if a.strict && rows >= 0 {
		s.check = a.requireFound(rows)
	}
	if len(a.large) > 0 {
		a.trip.addLarge(s, a.large)
	} else {
		a.trip.add(s)
	}
	a.reset()
}

// requireFound is the check of a statement that must change so many rows.
func (t *target) requireFound(rows int) func(int64) error {
	return func(found int64) error {
		if found == int64(rows) {
			return nil
		}
		name := t.source.Name
		return fault.Stopf(fault.Repair(fault.ResyncTable(fault.Sink, name)), "sink table %s no longer matches the source: a change to %d rows found %d, so something else has written to it", name, rows, found)
	}
}

// changeExisting adds all that has to precede the delta's inserts, and returns the rows to insert.
func (a *deltaApplier) changeExisting(delta *change.Delta) (inserts []change.Row) {
	if delta.Truncate {
		w := a.trip.w
		w.removeRows(a.trip, delta.Table, w.removals[delta.Table])
		delete(w.removals, delta.Table)
		// TRUNCATE would show a reader with an older snapshot an empty table, and queue behind it.
		a.run("DELETE FROM "+a.only()+a.source.Scope.Where(pg.Literal), -1)
	}
	if delta.MarkDeletedAt != nil {
		a.run("UPDATE "+a.only()+change.MarkDeleted(pg.Literal(string(delta.MarkDeletedAt)))+a.source.Scope.Where(pg.Literal), -1)
	}
	if len(a.source.Key) == 0 {
		a.deleteKeyless(delta.Table, delta.Deletes)
		return delta.Inserts
	}
	var complete, partial []change.Row
	for _, row := range delta.Updates {
		if row.Complete() {
			complete = append(complete, row)
		} else {
			partial = append(partial, row)
		}
	}
	replaced, moves := delta.Upserts, delta.Moves
	deletes := slices.Clip(delta.Deletes)
	if a.replaces {
		// Updating rows one at a time could not swap two unique values.
		replaced, moves = slices.Concat(replaced, complete), slices.Clip(moves)
		for _, row := range partial {
			key := a.source.AppendKey(nil, row)
			deletes, moves = append(deletes, key), append(moves, change.Move{From: key, Row: row})
		}
		complete, partial = nil, nil
	}
	var keys change.Row
	for _, row := range replaced {
		start := len(keys)
		keys = a.source.AppendKey(keys, row)
		deletes = append(deletes, keys[start:])
	}
	a.deleteAndMove(deletes, moves)
	a.updateRows(complete, partial)
	if len(replaced) == 0 {
		return delta.Inserts
	}
	return slices.Concat(delta.Inserts, replaced)
}

func (a *deltaApplier) deleteAndMove(deletes []change.Row, moves []change.Move) {
	if len(deletes)+len(moves) == 0 {
		return
	}
	a.keys(a.source, deletes)
	if len(moves) == 0 {
		a.run(a.sql.delete, len(deletes))
		return
	}
	from, rows := make([]change.Row, len(moves)), make([]change.Row, len(moves))
	for i, move := range moves {
		from[i], rows[i] = move.From, move.Row
	}
	a.keys(a.source, from)
	a.rows(a.source, a.written, rows)
	a.kept(rows)
	a.run(a.sql.move, len(moves))
}

func (a *deltaApplier) updateRows(complete, partial []change.Row) {
	a.trip.w.sweep.order(complete)
	a.trip.w.sweep.order(partial)
	if len(complete) > 0 {
		a.rows(a.source, a.sql.updateColumns, complete)
		a.run(a.sql.update, len(complete))
	}
	if len(partial) > 0 {
		a.rows(a.source, a.sql.updateColumns, partial)
		a.kept(partial)
		a.run(a.sql.partialUpdate, len(partial))
	}
}
