package pgsink

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// trip is statements that go to the server together.
type trip struct {
	ctx   context.Context
	w     *writer
	batch pgconn.Batch
	steps []step
	// preparing has the statements that the steps prepare, by SQL.
	preparing map[string]preparation
	err       error
}

type step struct {
	sql    string
	params [][]byte // in binary form; read before add returns
	// unprepared is for a statement whose best plan depends on the table's size, and for one that has no plan.
	unprepared bool
	// growth is that of the table, for a statement that searches it. When it changes, the statement is prepared again.
	growth int64
	// prepares is the statement that this step prepares.
	prepares string
	table    *target // for messages
	// fences is for a statement that divides by zero if the task is fenced.
	fences bool
	// check judges the number of rows that the statement returned or changed.
	check func(rows int64) error
}

// preparation is a statement that the session has prepared.
type preparation struct {
	name   string
	growth int64 // as in step
}

var allBinary = []int16{pgtype.BinaryFormatCode}

func (w *writer) newTrip(ctx context.Context) *trip {
	return &trip{ctx: ctx, w: w, preparing: map[string]preparation{}}
}

func (t *trip) add(s step) {
	if t.err != nil {
		return
	}
	if s.unprepared {
		t.batch.ExecParams(s.sql, s.params, nil, allBinary, nil)
	} else {
		t.batch.ExecPrepared(t.statementName(s), s.params, allBinary, nil)
	}
	t.steps = append(t.steps, s)
}

// statementName adds a step that prepares the statement, the first time that it is needed. The driver's own way
// would take a round trip for each statement, in each session.
func (t *trip) statementName(s step) string {
	if planned, found := t.preparing[s.sql]; found {
		return planned.name
	}
	known, found := t.w.prepared[s.sql]
	if found && known.growth == s.growth {
		return known.name
	}
	if found {
		delete(t.w.prepared, s.sql)
		t.add(step{sql: "DEALLOCATE " + known.name, unprepared: true, table: s.table})
	}
	t.w.namesUsed++
	name := fmt.Sprint("baton", t.w.namesUsed)
	t.preparing[s.sql] = preparation{name: name, growth: s.growth}
	t.add(step{sql: "PREPARE " + name + " AS " + s.sql, unprepared: true, prepares: s.sql, table: s.table})
	return name
}

func (t *trip) send() error {
	if t.err != nil || len(t.steps) == 0 {
		return t.err
	}
	results := t.w.conn.PgConn().ExecBatch(t.ctx, &t.batch)
	var last step
	for _, s := range t.steps {
		if last = s; !results.NextResult() {
			break
		}
		tag, err := results.ResultReader().Close()
		if err != nil {
			break
		}
		if s.prepares != "" {
			t.w.prepared[s.prepares] = t.preparing[s.prepares] // it outlasts a rollback
		}
		if s.check != nil && t.err == nil {
			t.err = s.check(tag.RowsAffected())
		}
	}
	const divisionByZero = "22012"
	err := results.Close()
	if last.fences && pg.Code(err) == divisionByZero {
		return task.ErrFenced
	}
	return cmp.Or(t.err, t.w.explain(err, last.table))
}

func (w *writer) explain(err error, table *target) error {
	if table == nil {
		return w.server.Explain(err, "writing the ledger")
	}
	explained := w.server.Explain(err, "writing table %s", table.source.Name)
	// A copy builds the indexes after the rows, and so finds a form for each that takes them.
	if at := slices.Index(w.targets, table); at >= 0 && isTooLongForIndex(err) {
		return &sink.Outdated{Reasons: map[int]string{at: "a value is too long for one of its indexes in the sink"}, Stop: explained}
	}
	return explained
}
