package doris

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/baton-cdc/baton/internal/change"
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
	id      task.ID
	cluster *cluster
	ledger  journalLedger
	spec    *job.Spec

	head    head // as last stored
	targets []*target

	queue      queue
	lanes      map[*target]*lane // of the open round
	roundSize  int
	roundStart time.Time
	// labels and shadows count the names that the task has used.
	labels, shadows int
	rolledBack      int // the labels up to which nothing is open
}

// lane is what the open round does to one table: commit the loads, then swap in the shadow, if any.
type lane struct {
	loads  []streamload.Txn
	shadow *shadow
}

func (w *writer) claim(ctx context.Context) (ledger.Entry, error) {
	u, err := w.ledger.unit(ctx, w.id.Unit)
	if err != nil {
		return ledger.Entry{}, err
	}
	if u.head.Generation >= w.id.Generation {
		return ledger.Entry{}, task.ErrFenced
	}
	if w.id.Unit != task.Stream {
		stream, err := w.ledger.head(ctx, task.Stream)
		if err != nil {
			return ledger.Entry{}, err
		}
		if !stream.lists(w.id.Unit) || u.head.Plan != stream.Plan {
			return ledger.Entry{}, task.ErrFenced
		}
	}
	w.head = u.head
	next, err := w.succeed(ctx)
	if err != nil {
		return ledger.Entry{}, needsPerson(err)
	}
	// A task that outlives a restore of the journal puts its new head beside an old state. Together
	// they could skip changes, so the entry counts as lost.
	if w.id.Unit == task.Stream && crc32.ChecksumIEEE(u.packed(next.Entry)) != next.Entry.Sum {
		next.Entry = storedEntry{}
	}
	entry, err := u.entry(next.Entry)
	if err != nil {
		return ledger.Entry{}, err
	}
	return entry, w.store(ctx, next, nil)
}

// succeed ends what the predecessor left, and returns the head to go on from.
func (w *writer) succeed(ctx context.Context) (head, error) {
	last, next := w.head, w.head
	next.Generation, next.Loads, next.Round, next.Finished = w.id.Generation, 0, nil, false
	if !last.Begun || last.Generation == 0 {
		return next, nil
	}
	complete, err := w.cluster.settle(ctx, w.id.Predecessors(), last)
	if err != nil || !complete {
		return next, err
	}
	next.Entry = *last.Round.Entry
	return next, w.cluster.awaitVisible(ctx, last.Round)
}

func (w *writer) store(ctx context.Context, next head, first []task.Record) error {
	if w.id.Unit != task.Stream {
		if stream, err := w.ledger.head(ctx, task.Stream); err != nil {
			return err
		} else if !stream.lists(w.id.Unit) {
			return task.ErrFenced
		}
	}
	if err := w.ledger.replace(ctx, w.id, w.head, next, first); err != nil {
		return err
	}
	w.head = next
	return nil
}

// fence fails unless the task still owns its unit.
func (w *writer) fence(ctx context.Context) error { return w.store(ctx, w.head, nil) }

// reopen comes before a load or a shadow is made, so that whoever cleans up after a split that has
// committed before knows to look for it.
func (w *writer) reopen(ctx context.Context) error {
	if !w.head.Finished {
		return nil
	}
	next := w.head
	next.Finished = false
	return w.store(ctx, next, nil)
}

// explain tells a task that has been replaced so, since what its successor did to its loads and
// shadows can look like a fault that needs a person.
func (w *writer) explain(ctx context.Context, err error) error {
	// A stale task may have set the table aside. If it is really gone, the next task's Use says so.
	if missing(err) {
		return cmp.Or(w.fence(ctx), err)
	}
	if err = needsPerson(err); fault.NeedsPerson(err) || errors.Is(err, streamload.ErrAborted) {
		if owner := w.fence(ctx); errors.Is(owner, task.ErrFenced) {
			return owner
		}
	}
	return err
}

// Splits implements sink.TableWriter. An entry changes only when all loads of its split are visible, and
// those of its earlier attempts are final.
func (w *writer) Splits(ctx context.Context) ([]ledger.Entry, error) {
	stream, err := w.ledger.head(ctx, task.Stream)
	if err != nil {
		return nil, err
	}
	splits, err := w.ledger.splits(ctx, stream)
	if err != nil {
		return nil, err
	}
	entries := make([]ledger.Entry, len(splits))
	for i, split := range splits {
		if entries[i], err = split.entry(split.head.Entry); err != nil {
			return nil, err
		}
	}
	return entries, nil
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

// extend counts one more step of the open round, and returns the table's lane.
func (w *writer) extend(t *target) *lane {
	if w.roundSize++; w.roundSize == 1 {
		w.roundStart = time.Now()
	}
	if w.lanes[t] == nil {
		w.lanes[t] = &lane{}
	}
	return w.lanes[t]
}

// truncate discards what the round has for a table, and sends what follows to an empty shadow.
func (w *writer) truncate(ctx context.Context, t *target) error {
	if err := w.makeRoom(ctx, 1); err != nil {
		return err
	}
	if err := w.reopen(ctx); err != nil {
		return err
	}
	l := w.extend(t)
	if err := w.cluster.abort(ctx, l.loads); err != nil {
		return err
	}
	return w.cluster.withCatalog(ctx, func(db *catalog) error {
		if l.shadow != nil {
			if err := db.drop(ctx, l.shadow.name); err != nil {
				return err
			}
		}
		w.shadows++
		*l = lane{shadow: newShadow(w.id, w.shadows, t.name)}
		return l.shadow.create(ctx, db)
	})
}

// Commit implements sink.TableWriter.
func (w *writer) Commit(ctx context.Context, entry ledger.Entry) error {
	stored, state, err := stage(w.id.Unit, w.head.Entry, entry)
	if err == nil {
		err = w.send(ctx)
	}
	if err == nil && w.roundSize > 0 {
		err, state = w.commitRound(ctx, &stored, state), nil
	}
	if err != nil {
		return w.explain(ctx, err)
	}
	next := w.head
	next.Entry, next.Round, next.Finished = stored, nil, w.id.Unit != task.Stream
	return w.store(ctx, next, state)
}

// commitRound records the open round, which is the fence, and then makes it visible. If it is the
// last of its transaction, entry and state are what the unit will then have.
func (w *writer) commitRound(ctx context.Context, entry *storedEntry, state []task.Record) error {
	return w.cluster.withCatalog(ctx, func(db *catalog) error {
		r := &round{Entry: entry}
		var shadows []*shadow
		for t, l := range w.lanes {
			if err := t.checkUnaltered(ctx, db); err != nil {
				return err
			}
			if len(l.loads) > 0 {
				r.Tables = append(r.Tables, l.loads)
			}
			if l.shadow != nil {
				shadows, r.Entry = append(shadows, l.shadow), nil
			}
		}
		next := w.head
		next.Loads, next.Round = w.labels, r
		if err := w.store(ctx, next, state); err != nil {
			return err
		}
		if err := w.cluster.commit(ctx, r); err != nil {
			return err
		}
		if err := w.cluster.awaitVisible(ctx, r); err != nil {
			return err
		}
		for _, s := range shadows {
			if err := s.swapIn(ctx, db); err != nil {
				return fmt.Errorf("truncate %s: %w", s.replaces, err)
			}
		}
		clear(w.lanes)
		w.roundSize = 0
		return nil
	})
}

// Rollback implements sink.TableWriter. Rounds that are committed stay, and will be replayed.
func (w *writer) Rollback(ctx context.Context) error {
	numbers := map[string]int64{} // of the loads whose replies have come
	for _, l := range w.lanes {
		for _, txn := range l.loads {
			numbers[txn.Label] = txn.ID
		}
	}
	var unrecorded []streamload.Txn
	for n := max(w.head.Loads, w.rolledBack) + 1; n <= w.labels; n++ {
		name := label(w.id, n)
		unrecorded = append(unrecorded, streamload.Txn{ID: numbers[name], Label: name})
	}
	err := w.cluster.abort(ctx, unrecorded)
	if w.shadows > 0 && w.roundSize > 0 {
		err = errors.Join(err, w.cluster.dropShadows(ctx, w.id))
	}
	clear(w.lanes)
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
