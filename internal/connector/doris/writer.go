package doris

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
	"github.com/baton-cdc/baton/streamload"
)

const (
	// A transaction with more loads than this, or that lasts longer, is committed in several rounds.
	maxRoundLoads = 64
	maxRoundAge   = 5 * time.Minute // Doris keeps a prepared load for an hour

	closeTimeout = time.Second
	// recently is how long a finished statement counts as a sign of progress.
	recently = 4 * time.Second
)

// writer is a task's session. Between its calls nothing runs.
type writer struct {
	*ledger.Claim[work]
	id      task.ID
	cluster *cluster
	journal ledger.Journal[work]
	spec    *job.Spec

	targets []*target

	queue      queue
	parts      map[*target]*roundPart // of the open round
	roundSize  int
	roundStart time.Time
	// labels and shadows count the names that the task has used.
	labels, shadows int
	rolledBack      int // the labels up to which nothing is open
}

// roundPart is what the open round does to one table: commit the loads, then swap in the shadow, if any.
type roundPart struct {
	loads  []streamload.Txn
	shadow string
}

// reopen comes before a load or a shadow is made, so that whoever cleans up after a split that has
// committed before knows to look for it.
func (w *writer) reopen(ctx context.Context) error {
	noted := w.Work()
	if !noted.Finished {
		return nil
	}
	noted.Finished = false
	return w.Note(ctx, noted)
}

// explain tells a task that has been replaced so, since what its successor did to its loads and
// shadows can look like a fault that needs a person.
func (w *writer) explain(ctx context.Context, err error) error {
	// A stale task may have set the table aside. If it is really gone, the next task's Use says so.
	if missing(err) {
		return cmp.Or(w.Fence(ctx), err)
	}
	if err = needsPerson(err); fault.NeedsPerson(err) || errors.Is(err, streamload.ErrAborted) {
		if owner := w.Fence(ctx); errors.Is(owner, task.ErrFenced) {
			return owner
		}
	}
	return err
}

// Limits implements unfit.Limited. The length of a string is left to Doris, which knows its own
// settings and quotes the row, unless the job wants long ones mapped.
func (w *writer) Limits(table, column int) unfit.Column {
	t := w.targets[table]
	f, action := t.fields[column], w.spec.UnfitValues[unfit.OutOfRange]
	if f.prefix == nil || f.to.Kind == change.Text && action != unfit.ToNull && action != unfit.Nearest {
		return unfit.Column{}
	}
	return unfit.Column{Limits: limits(f.to, t.source.Columns[column].Type), NotNull: f.notNull}
}

// Apply implements sink.TableWriter.
func (w *writer) Apply(ctx context.Context, batch *change.Batch) error {
	return w.explain(ctx, w.apply(ctx, batch))
}

func (w *writer) apply(ctx context.Context, batch *change.Batch) error {
	// A load has no order within it, so only a split's rows, whose keys never recur, may share one across batches.
	onlyInserts := true
	for _, delta := range batch.Deltas {
		if len(delta.Updates)+len(delta.Moves) > 0 {
			return fmt.Errorf("the batch for %s depends on rows that Doris may not hold", w.targets[delta.Table].source.Name)
		}
		if delta.Truncate && w.targets[delta.Table].source.Scope.Shared() { // a truncate here swaps the whole table
			const reason = "it was truncated, and other jobs share it in Doris"
			return &sink.Outdated{Reasons: map[int]string{delta.Table: reason}, Stop: fault.Stopf(fault.Resync, "a table cannot be emptied: "+reason)}
		}
		onlyInserts = onlyInserts && !delta.Truncate && len(delta.Deletes)+len(delta.Upserts) == 0
	}
	if !onlyInserts {
		if err := w.send(ctx); err != nil {
			return err
		}
	}
	for _, delta := range batch.Deltas {
		if delta.Truncate {
			if err := w.truncate(ctx, w.targets[delta.Table]); err != nil {
				return err
			}
		}
		if err := w.queue.add(w.targets[delta.Table], delta, func() error { return w.send(ctx) }); err != nil {
			return err
		}
	}
	if onlyInserts {
		return w.makeRoom(ctx, 0)
	}
	return w.send(ctx)
}

// makeRoom commits the open round early if it cannot take so many more loads.
func (w *writer) makeRoom(ctx context.Context, more int) error {
	if w.roundSize == 0 || w.roundSize+more <= maxRoundLoads && time.Since(w.roundStart) < maxRoundAge {
		return nil
	}
	return w.commitRound(ctx, nil, nil)
}

// extend counts one more step of the open round, and returns the table's part of it.
func (w *writer) extend(t *target) *roundPart {
	if w.roundSize++; w.roundSize == 1 {
		w.roundStart = time.Now()
	}
	if w.parts[t] == nil {
		w.parts[t] = &roundPart{}
	}
	return w.parts[t]
}

// truncate discards what the round has for a table, and sends what follows to an empty shadow.
func (w *writer) truncate(ctx context.Context, t *target) error {
	if err := w.makeRoom(ctx, 1); err != nil {
		return err
	}
	if err := w.reopen(ctx); err != nil {
		return err
	}
	part := w.extend(t)
	if err := w.cluster.abort(ctx, part.loads); err != nil {
		return err
	}
	return w.cluster.withCatalog(ctx, func(db *catalog) error {
		if part.shadow != "" {
			if err := db.drop(ctx, part.shadow); err != nil {
				return err
			}
		}
		*part = roundPart{shadow: w.newShadow()}
		return db.define(ctx, t.name, "CREATE TABLE "+mysqlconn.Ident(part.shadow)+" LIKE "+mysqlconn.Ident(t.name))
	})
}

// Commit implements sink.TableWriter.
func (w *writer) Commit(ctx context.Context, entry ledger.Entry) error {
	if err := w.send(ctx); err != nil {
		return w.explain(ctx, err)
	}
	staged, records := w.Stage(entry)
	if w.roundSize > 0 {
		if err := w.commitRound(ctx, &staged, records); err != nil {
			return w.explain(ctx, err)
		}
		records = nil
	}
	return w.Advance(ctx, staged, work{Loads: w.Work().Loads, Finished: w.id.Unit != task.Stream}, records...)
}

// commitRound records the open round, which is the fence, and then makes it visible. If it is the
// last of its transaction, entry is what the unit will then have, and records are the entry's.
func (w *writer) commitRound(ctx context.Context, entry *ledger.Stored, records []task.Record) error {
	return w.cluster.withCatalog(ctx, func(db *catalog) error {
		r := &round{Entry: entry}
		for t, part := range w.parts {
			if err := t.checkUnaltered(ctx, db); err != nil {
				return err
			}
			if len(part.loads) > 0 {
				r.Tables = append(r.Tables, part.loads)
			}
			if part.shadow != "" {
				r.Entry = nil
			}
		}
		if err := w.Note(ctx, work{Loads: w.labels, Round: r}, records...); err != nil {
			return err
		}
		if err := w.cluster.commit(ctx, r); err != nil {
			return err
		}
		if err := w.cluster.awaitVisible(ctx, r); err != nil {
			return err
		}
		for t, part := range w.parts {
			if part.shadow == "" {
				continue
			}
			if err := db.swapIn(ctx, part.shadow, t.name); err != nil {
				return fmt.Errorf("truncate %s: %w", t.name, err)
			}
		}
		clear(w.parts)
		w.roundSize = 0
		return nil
	})
}

// Rollback implements sink.TableWriter. Rounds that are committed stay, and will be replayed.
func (w *writer) Rollback(ctx context.Context) error {
	numbers := map[string]int64{} // of the loads whose replies have come
	for _, part := range w.parts {
		for _, txn := range part.loads {
			numbers[txn.Label] = txn.ID
		}
	}
	var unrecorded []streamload.Txn
	for n := max(w.Work().Loads, w.rolledBack) + 1; n <= w.labels; n++ {
		name := label(w.id, n)
		unrecorded = append(unrecorded, streamload.Txn{ID: numbers[name], Label: name})
	}
	err := w.cluster.abort(ctx, unrecorded)
	if w.shadows > 0 && w.roundSize > 0 {
		err = errors.Join(err, w.cluster.dropShadows(ctx, w.id))
	}
	clear(w.parts)
	w.queue, w.roundSize, w.rolledBack = queue{}, 0, w.labels
	return err
}

// Extras implements sink.TableWriter.
func (w *writer) Extras() sink.Extras { return sink.Extras{Working: w.Working} }

// Working is as in sink.Extras. Waiting out back-pressure counts as getting on.
func (w *writer) Working(context.Context) bool {
	return w.cluster.loads.Advancing() || time.Since(time.Unix(0, w.cluster.answered.Load())) < recently
}

// Close implements sink.TableWriter. It leaves recorded loads, and whatever it fails to end, to Evict
// and to the next Claim.
func (w *writer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = w.Rollback(ctx)
	w.cluster.loads.Close()
}
