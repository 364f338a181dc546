package mysqlsink

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/unfit"
)

// writer implements sink.TableWriter.
type writer struct {
	*session
	targets       []*target
	maxPacket     int
	inTransaction bool
	// locked and removals belong to the transaction, and go by table index.
	locked   map[int]bool
	removals map[int]*removal
	// lenient is set while the session is out of strict mode.
	lenient         bool
	lastPatientWait time.Time
	// statement and values are reused from row to row.
	statement []byte
	values    []change.Value
}

func newWriter(session *session) *writer {
	return &writer{session: session, locked: map[int]bool{}, removals: map[int]*removal{}}
}

func (w *writer) Splits(ctx context.Context) ([]ledger.Entry, error) {
	return w.readEntries(ctx, w.jobRows()+" AND unit > 0")
}

func (w *writer) Use(ctx context.Context, tables []change.Table) error {
	row, err := w.QueryRow(ctx, "SELECT @@max_allowed_packet")
	if err != nil {
		return err
	}
	w.maxPacket = number(row[0])
	var findings fault.Findings
	if err := w.checkSession(ctx, &findings); err != nil {
		return err
	}
	w.targets = make([]*target, len(tables))
	for i, table := range tables {
		if w.targets[i], err = w.openTarget(ctx, &findings, table); err != nil {
			return err
		}
	}
	return findings.Err()
}

func (w *writer) Extras() sink.Extras {
	return sink.Extras{Working: w.Working, Blocker: w.Blocker, Latest: w.latest, Parallel: w}
}

// Limits implements unfit.Limited.
func (w *writer) Limits(table, column int) unfit.Column {
	target := w.targets[table]
	found := target.columns[column].sinkColumn
	if found == nil || target.source.Engine == change.MySQL {
		return unfit.Column{}
	}
	limits := unfit.Column{Limits: found.limits(target.source.Columns[column], w.Version()), NotNull: found.notNull}
	if len(limits.Limits) > 0 && found.notNull && target.found.createText != "" {
		limits.AllowNull = target.modify(column, func(plan *columnPlan) { plan.source.NotNull = false })
	}
	return limits
}

func (w *writer) begin(ctx context.Context) error {
	if w.inTransaction {
		return nil
	}
	w.inTransaction = true
	clear(w.locked)
	return w.Run(ctx, "BEGIN")
}

func (w *writer) Apply(ctx context.Context, batch *change.Batch) error {
	if err := w.begin(ctx); err != nil {
		return err
	}
	if err := w.lockTables(ctx, batch); err != nil {
		return err
	}
	for _, delta := range batch.Deltas {
		target := w.targets[delta.Table]
		if err := w.applyDelta(ctx, target, delta, batch.Replay); err != nil {
			return fmt.Errorf("write table %s: %w", target.source.Name, err)
		}
	}
	if len(batch.Cascades) == 0 {
		return nil
	}
	if err := w.removeAll(ctx); err != nil {
		return err
	}
	return w.cascade(ctx, batch.Cascades)
}

func (w *writer) Commit(ctx context.Context, entry ledger.Entry) error {
	if entry.State == nil && len(entry.Definitions) == 0 && !w.inTransaction {
		return w.storePosition(ctx, entry.Position)
	}
	if err := w.begin(ctx); err != nil {
		return err
	}
	if err := w.removeAll(ctx); err != nil {
		return err
	}
	if err := w.storePosition(ctx, entry.Position); err != nil {
		return err
	}
	if err := w.storeState(ctx, w.id.Unit, entry); err != nil {
		return err
	}
	return w.commit(ctx)
}

func (w *writer) commit(ctx context.Context) error {
	w.inTransaction = false
	return w.Run(ctx, "COMMIT")
}

func (w *writer) Rollback(ctx context.Context) error {
	if !w.inTransaction {
		return nil
	}
	w.inTransaction = false
	if err := w.Run(ctx, "ROLLBACK", dropTemporaries); err != nil {
		return err
	}
	for table := range w.removals {
		if err := w.forgetRemoval(ctx, table); err != nil {
			return err
		}
	}
	return nil
}
