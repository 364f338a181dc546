package pgsink

import (
	"context"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// writer implements sink.TableWriter over one connection.
type writer struct {
	*Sink
	id      task.ID
	conn    *pg.Conn
	replica bool // the session fires no triggers
	open    bool // a transaction is open

	tablesPerCommit int

	targets  []*target
	prepared map[string]preparation // by SQL
	// namesUsed counts the statement names given out.
	namesUsed int
	load      load
	sweep     *sweep
	removals  map[int]removal // by target: those without a key from which the transaction has deleted

	blockers     map[change.Name]*transaction  // by table: the one to which work on it last gave way
	oldSnapshots map[change.Name][]transaction // by shadow
	sightings    sightings
}

func (w *writer) Use(ctx context.Context, tables []change.Table) (err error) {
	if w.targets, err = w.lookUp(ctx, tables...); err != nil {
		return w.server.Explain(err, "reading the catalog")
	}
	var findings fault.Findings
	reasons := map[int]string{}
	for i, t := range w.targets {
		t.check(w.conn, w.replica, &findings)
		if t.bound != nil && !t.made { // Baton builds its own keys after the copy
			t.checkKey(&findings)
		}
		if reason := t.outdated(); reason != "" {
			reasons[i] = reason
		}
	}
	if err := findings.Err(); err != nil {
		if len(reasons) > 0 {
			return &sink.Outdated{Reasons: reasons, Stop: err}
		}
		return err
	}
	return w.forgetStatements(ctx, 0)
}

// mostStatements bounds the server's memory for the statements of a job with thousands of busy tables.
const mostStatements = 4000

// forgetStatements frees all prepared statements if there are more than so many.
func (w *writer) forgetStatements(ctx context.Context, most int) error {
	if len(w.prepared) <= most {
		return nil
	}
	clear(w.prepared)
	return w.server.Explain(w.conn.DeallocateAll(ctx), "forgetting statements")
}

func (w *writer) Commit(ctx context.Context, entry ledger.Entry) error {
	if err := w.removeAll(ctx); err != nil {
		return err
	}
	trip := w.newTrip(ctx)
	// The COMMIT is already on its way, so only an error in the server can keep a fenced task from it.
	trip.add(step{
		sql: "WITH stored AS (UPDATE _baton.ledger SET position = $1, state = coalesce($2, state) WHERE " + w.ownEntry() + " RETURNING 1) " +
			"SELECT 1 / count(*) AS fails_if_fenced FROM stored",
		params: [][]byte{[]byte(offsets.Encode(entry.Position)), entry.State},
		fences: true,
	})
	entry.Unit = w.id.Unit
	w.storeDefinitions(trip, entry)
	if w.open {
		trip.add(step{sql: "COMMIT", unprepared: true})
	}
	err := trip.send()
	// A failure before the COMMIT leaves a transaction to roll back, and a failure of the COMMIT does not.
	const idle = 'I'
	w.open = w.conn.PgConn().TxStatus() != idle
	if err != nil {
		return err
	}
	w.sweep.committed(w)
	if err := w.forgetStatements(ctx, mostStatements); err != nil {
		return err
	}
	return w.readLoaded(ctx)
}

func (w *writer) Rollback(ctx context.Context) error {
	if !w.open {
		return nil
	}
	w.open, w.load, w.removals = false, load{}, nil
	return w.server.Explain(w.exec(ctx, "ROLLBACK"), "abandoning a transaction")
}

func requireOwnEntry(rows int64) error {
	if rows == 0 {
		return task.ErrFenced
	}
	return nil
}

func (w *writer) Extras() sink.Extras {
	return sink.Extras{Working: w.Working, Blocker: w.Blocker, Latest: w.latest, Raw: w, Parallel: w, TablesPerCommit: w.tablesPerCommit}
}

func (w *writer) Working(ctx context.Context) (working bool) {
	err := w.server.Do(ctx, w.id.Session(), "looking at the writer", func(conn *pg.Conn) error {
		return conn.QueryRow(ctx, `
			SELECT state = 'active' AND coalesce(wait_event_type NOT IN ('Lock', 'Client', 'Timeout') AND wait_event <> 'SyncRep', true)
			FROM pg_stat_get_activity($1)`, w.conn.PID).Scan(&working)
	})
	return err == nil && working
}

func (w *writer) Close() { w.conn.Close() }
