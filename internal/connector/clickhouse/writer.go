package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

const (
	// Each insert makes a part, which the server must later merge. So rows are held back until the
	// commit, or until they take this much memory.
	maxPendingBytes = 32 << 20
	// parallelism is how many tables a task writes to at once.
	parallelism  = 4
	closeTimeout = time.Second
)

// writer implements sink.TableWriter. Between its calls nothing runs.
type writer struct {
	*ledger.Claim[work]
	*client
	id   task.ID
	spec *job.Spec

	begun    bool // the task has made its token
	scratch  int  // the names that scratchName has given
	targets  []*target
	allYears bool
	// touched is the targets that have pending inserts.
	touched []*target
	// backingOff counts the inserts that are waiting because the server is busy.
	backingOff atomic.Int32
}

// Use implements sink.Session.
func (w *writer) Use(ctx context.Context, tables []change.Table) (err error) {
	if w.allYears, err = w.knowsAllYears(ctx); err != nil {
		return err
	}
	w.targets, err = w.bind(ctx, tables)
	return err
}

// bind matches tables with those in ClickHouse, and fails unless all can take their rows.
func (c *client) bind(ctx context.Context, tables []change.Table) ([]*target, error) {
	found, err := c.describe(ctx, namesOf(tables)...)
	if err != nil {
		return nil, err
	}
	var findings fault.Findings
	targets := make([]*target, len(tables))
	for i := range tables {
		source := &tables[i]
		if t := found[source.Name.Name]; t == nil {
			findings.Problem(fault.ResyncTable(fault.Sink, source.Name), "sink table %s is gone", source.Name.Name)
		} else {
			t.check(source, &findings)
			targets[i] = newTarget(source, t)
		}
	}
	return targets, findings.Err()
}

// knowsAllYears reports whether the server's dates cover the years 1 to 9999.
func (c *client) knowsAllYears(ctx context.Context) (bool, error) {
	const first, last = "0001-01-01", "9999-12-31 00:00:00"
	rows, err := c.query(ctx, "", "ifNull(toString(toDate32OrNull('"+first+"')), '')", "ifNull(toString(toDateTime64OrNull('"+last+"', 0, 'UTC')), '')")
	return err == nil && slices.Equal(rows[0], []string{first, last}), err
}

// Limits implements unfit.Limited.
func (w *writer) Limits(table, column int) unfit.Column {
	return w.targets[table].limits(column, w.allYears)
}

func (t *target) limits(column int, allYears bool) unfit.Column {
	f := t.fields[column]
	if f == nil {
		return unfit.Column{}
	}
	return unfit.Column{
		Limits: f.limits(t.source.Columns[column].Type, allYears), NotNull: !f.nullable,
		AllowNull: fmt.Sprintf("ALTER TABLE %s MODIFY COLUMN %s Nullable(%s)", t.quoted(), f.quoted(), f.spelledType),
	}
}

// Apply implements sink.TableWriter.
func (w *writer) Apply(ctx context.Context, batch *change.Batch) error {
	for _, delta := range batch.Deltas {
		t := w.targets[delta.Table]
		if t.batches == 0 {
			w.touched = append(w.touched, t)
		}
		if err := t.add(delta); err != nil {
			return err
		}
	}
	size := 0
	for _, t := range w.touched {
		size += t.pendingBytes()
	}
	if size < maxPendingBytes {
		return nil
	}
	return w.flush(ctx)
}

// flush sends all that is pending, and returns when the server has it on disk.
func (w *writer) flush(ctx context.Context) error {
	if len(w.touched) == 0 {
		return nil
	}
	defer w.forget()
	if err := w.begin(ctx); err != nil {
		return w.explain(ctx, err)
	}
	if err := w.checkUnaltered(ctx); err != nil {
		return w.explain(ctx, err)
	}
	group, groupCtx := guard.WithContext(ctx)
	group.SetLimit(parallelism)
	for _, t := range w.touched {
		group.Go(func() error { return w.send(groupCtx, t) })
	}
	return w.explain(ctx, group.Wait())
}

// checkUnaltered looks at the tables again, since the server would convert values to a column's new type
// without a word. The task that takes over judges such a table afresh.
func (w *writer) checkUnaltered(ctx context.Context) error {
	var names []string
	for _, t := range w.touched {
		names = append(names, t.name)
	}
	found, err := w.describe(ctx, names...)
	if err != nil {
		return err
	}
	for _, t := range w.touched {
		now := found[t.name]
		altered := func(i int) bool {
			c := now.column(t.fields[i].name)
			return c == nil || c.columnType != t.fields[i].columnType
		}
		if now == nil || now.unusable(t.source) != "" || slices.ContainsFunc(t.written, altered) {
			return fmt.Errorf("table %s was altered in ClickHouse", t.name)
		}
		t.table = now // another job may have added columns
	}
	return nil
}

// send runs a table's pending inserts in order. To repeat one is harmless, so it waits for a busy server.
func (w *writer) send(ctx context.Context, t *target) error {
	for _, in := range t.pending {
		pauses := &backoff.ExponentialBackOff{InitialInterval: 500 * time.Millisecond, MaxInterval: 30 * time.Second, Multiplier: 2, RandomizationFactor: 0.2}
		waits := int32(0)
		_, err := backoff.Retry(ctx, func() ([]byte, error) {
			_, err := w.fetch(ctx, t.statement(in, w.guard()), in.rows)
			if !isBusy(err) {
				return nil, backoff.Permanent(err)
			}
			waits++
			w.backingOff.Add(1)
			return nil, err
		}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(maxBackOff))
		w.backingOff.Add(-waits)
		if err != nil {
			return fmt.Errorf("write table %s: %w", t.name, err)
		}
	}
	return nil
}

// maxBackOff ends a task that has waited so long, so that the job's status shows the server's reason.
const maxBackOff = 2 * time.Minute

func (w *writer) forget() {
	for _, t := range w.touched {
		t.pending, t.batches = nil, 0
	}
	w.touched = nil
}

// Commit implements ledger.Ledger. The entry moves last, so a failure costs a replay.
func (w *writer) Commit(ctx context.Context, entry ledger.Entry) error {
	if err := w.flush(ctx); err != nil {
		return err
	}
	return w.Claim.Commit(ctx, entry)
}

// Rollback implements sink.Session. Rows that were sent stay, and will be replayed.
func (w *writer) Rollback(context.Context) error {
	w.forget()
	return nil
}

// Extras implements sink.TableWriter.
func (w *writer) Extras() sink.Extras { return sink.Extras{Working: w.working, Latest: w.latest} }

// working is as in sink.Extras. To wait for a busy server counts as getting on.
func (w *writer) working(ctx context.Context) bool {
	if w.backingOff.Load() > 0 {
		return true
	}
	running, err := w.unnamed().query(ctx, "FROM system.processes WHERE Settings['log_comment'] = "+literal(w.session), "query_id")
	return err == nil && len(running) > 0
}

// Close implements sink.Session. It leaves whatever it fails to end to Evict, and to the next Claim.
func (w *writer) Close() {
	if w.begun {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_ = w.endTasks(ctx, w.id.SessionPrefix(), w.id.Generation)
	}
	w.close()
}

// BuildKeys implements sink.Builder. The tables have had their keys from the start.
func (*writer) BuildKeys(context.Context, []change.Table) error { return nil }

// BuildIndexes implements sink.Builder. A source's secondary indexes have no counterpart in ClickHouse.
func (*writer) BuildIndexes(context.Context, []change.Table) (fault.Findings, error) { return nil, nil }

// AdvanceCounters implements sink.Builder. The tables in ClickHouse number no rows themselves.
func (*writer) AdvanceCounters(context.Context, []change.Counter) error { return nil }
