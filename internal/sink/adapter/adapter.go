// Package adapter is the table adapter. It lets a sink that holds tables take ordered events, by
// folding them into their net effect on each key, and gives its tables the columns of the job's write mode.
package adapter

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

// Writer is a sink.Writer over a sink.TableWriter. Every batch passes through its Apply, so copy,
// stream and repair treat the values that the sink cannot hold alike.
type Writer struct {
	sink.TableWriter
	store *Store
	id    task.ID

	given    []change.Table // to Use
	tables   []change.Table // as the sink has them
	widened  change.Buffer
	cascades []int // the tables' cascade groups
	folder   *change.Folder
	mapper   *unfit.Mapper // nil if the sink holds every value of the source
	mapped   uint64

	// FixedSessions, unless it is zero, is how many sessions share every batch, whether or not that helps.
	FixedSessions int
	// others are the further sessions that a backlog has needed.
	others []*Writer
	// turns has the sessions that have yet to commit their part of a batch, in that order. The writer's own is last.
	turns      atomic.Pointer[[]*Writer]
	mostLogged int
	nextOpen   time.Time
	governor   *governor
	conflicts  *conflicts // made when first needed
}

func newWriter(session sink.TableWriter, store *Store, id task.ID) *Writer {
	w := &Writer{TableWriter: session, store: store, id: id, governor: newGovernor()}
	w.turns.Store(&[]*Writer{w})
	return w
}

var _ sink.Writer = (*Writer)(nil)

func (w *Writer) spec() *job.Spec { return w.store.layout.spec }

func (w *Writer) crossesEngines() bool { return w.spec().From.Engine() != w.spec().To.Engine() }

// Extras implements sink.TableWriter. Raw bypasses Apply, so it is only for a plain mirror.
func (w *Writer) Extras() sink.Extras {
	extras := w.TableWriter.Extras()
	if !w.store.layout.plain() {
		extras.Raw = nil
	}
	if extras.Parallel != nil {
		extras.Working, extras.Blocker = w.working, w.blocker
	}
	return extras
}

// Use implements sink.Session, and learns what the sink cannot hold in the tables.
func (w *Writer) Use(ctx context.Context, tables []change.Table) error {
	w.keepOthers(0)
	if err := w.TableWriter.Use(ctx, w.store.layout.tables(tables)); err != nil {
		return err
	}
	w.bind(tables)
	return nil
}

func (w *Writer) bind(given []change.Table) {
	tables := w.store.layout.tables(given)
	w.given, w.conflicts = given, nil
	w.tables, w.cascades, w.folder = tables, change.CascadeGroups(tables), change.NewFolder(tables)
	if w.crossesEngines() {
		w.mapper = unfit.NewMapper(w.spec().UnfitValues, tables, w.TableWriter)
	}
}

// writeAlone writes through the writer's own session.
func (w *Writer) writeAlone(ctx context.Context, events sink.Events) error {
	if w.store.layout.plain() {
		return w.write(ctx, events)
	}
	return w.writeWidened(ctx, events.Buffer, func(widened *change.Buffer) error {
		events.Buffer = widened
		return w.write(ctx, events)
	})
}

func (w *Writer) write(ctx context.Context, events sink.Events) error {
	if events.Copied {
		return w.apply(ctx, inserts(events.Buffer))
	}
	if !events.Replay && events.OnlyInserts() {
		return w.apply(ctx, w.folder.FoldInserts(events.Buffer))
	}
	if !w.store.Needs().Cascades {
		return w.apply(ctx, w.folder.Fold(withoutCascades(events.Buffer), events.Replay))
	}
	for run, cascades := range events.Folds(w.cascades) {
		batch := w.folder.Fold(run, events.Replay)
		batch.Cascades = cascades
		if err := w.apply(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// withoutCascades is for a sink whose child tables the pipeline repairs instead.
func withoutCascades(changes *change.Buffer) iter.Seq[change.Change] {
	return func(yield func(change.Change) bool) {
		for c := range changes.All() {
			if c.Op != change.Cascade && !yield(c) {
				return
			}
		}
	}
}

// inserts makes a batch of rows that arrived table by table and need no folding.
func inserts(rows *change.Buffer) *change.Batch {
	var batch change.Batch
	var delta *change.Delta
	left := rows.Len()
	for c := range rows.All() {
		if delta == nil || delta.Table != c.Table {
			delta = &change.Delta{Table: c.Table, Inserts: make([]change.Row, 0, left)}
			batch.Deltas = append(batch.Deltas, delta)
		}
		delta.Inserts = append(delta.Inserts, c.New)
		left--
	}
	return &batch
}

// Apply implements sink.TableWriter.
func (w *Writer) Apply(ctx context.Context, batch *change.Batch) error {
	if !w.store.layout.plain() {
		batch = w.widenBatch(batch)
	}
	return w.apply(ctx, batch)
}

func (w *Writer) apply(ctx context.Context, batch *change.Batch) error {
	if w.mapper == nil {
		return w.TableWriter.Apply(ctx, batch)
	}
	if w.spec().From.Engine() == change.Postgres {
		if err := checkUTF8(w.tables, batch); err != nil {
			return err
		}
	}
	mapped, err := w.mapper.Map(batch)
	if err != nil {
		return err
	}
	w.mapped += mapped
	return w.TableWriter.Apply(ctx, batch)
}

// Rollback implements sink.Session.
func (w *Writer) Rollback(ctx context.Context) error {
	w.mapped = 0
	return w.TableWriter.Rollback(ctx)
}

// TakeMapped returns the number of unfit values that were written in another form since the last call.
func (w *Writer) TakeMapped() uint64 {
	session := w.inTurn()
	mapped := session.mapped
	session.mapped = 0
	return mapped
}

// Shrink frees the memory and the sessions that the writer keeps from its largest batch.
func (w *Writer) Shrink() {
	w.keepOthers(0)
	w.folder, w.widened, w.conflicts = change.NewFolder(w.tables), change.Buffer{}, nil
}

// defined returns the tables as the sink should make them: a column needs room for the NULL that
// stands in for an unfit value.
func (w *Writer) defined(tables ...change.Table) []change.Table {
	tables = w.store.layout.tables(tables)
	if !w.crossesEngines() {
		return tables
	}
	return w.spec().UnfitValues.AllowNulls(tables)
}

// Create implements sink.Session.
func (w *Writer) Create(ctx context.Context, tables []change.Table) error {
	if !w.store.layout.plain() {
		return w.createInPlace(ctx, w.defined(tables...))
	}
	return w.TableWriter.Create(ctx, w.defined(tables...))
}

// Alter implements sink.Session.
func (w *Writer) Alter(ctx context.Context, alteration change.Alteration) error {
	defined := w.defined(alteration.Before, alteration.After)
	alteration.Before, alteration.After = defined[0], defined[1]
	alteration.Origins = slices.Clone(alteration.Origins)
	for _, own := range w.store.layout.own {
		alteration.Origins = append(alteration.Origins, change.Origin{Column: alteration.Before.ColumnIndex(own.Name)})
	}
	switch {
	case w.store.layout.shared():
		return w.alterShared(ctx, alteration)
	case w.spec().Write == job.History:
		return w.alterHistory(ctx, alteration)
	default:
		return w.TableWriter.Alter(ctx, alteration)
	}
}

// BuildKeys implements sink.Builder.
func (w *Writer) BuildKeys(ctx context.Context, tables []change.Table) error {
	return w.TableWriter.BuildKeys(ctx, w.defined(tables...))
}

// BuildIndexes implements sink.Builder.
func (w *Writer) BuildIndexes(ctx context.Context, tables []change.Table) (fault.Findings, error) {
	return w.TableWriter.BuildIndexes(ctx, w.defined(tables...))
}

// Swap implements sink.Builder.
func (w *Writer) Swap(ctx context.Context, shadow change.Name, before, after change.Table) error {
	defined := w.defined(before, after)
	return w.TableWriter.Swap(ctx, shadow, defined[0], defined[1])
}

// AdvanceCounters implements sink.Builder. Only a plain mirror numbers new rows as the source does.
func (w *Writer) AdvanceCounters(ctx context.Context, counters []change.Counter) error {
	if !w.store.layout.plain() {
		return nil
	}
	return w.TableWriter.AdvanceCounters(ctx, counters)
}
