package history

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// A history's rows are numbered from a counter that is committed with the checkpoint. Each split of a
// copy has a block of numbers above all that were used, and the stream goes on above those blocks.
//
// A sink that may be sent a change again has a counter for each table. A change then gets the same
// number the second time, whatever has become of the job's other tables, and replaces itself.

// blockSize is the most rows that a split can have.
const blockSize = 1 << 36

// numbers is a unit's record of the numbers that it has used. Last and Reached are by counterOf.
type numbers struct {
	// Base is the number before the first of a counter that Last lacks.
	Base uint64            `json:"base,omitempty"`
	Last map[string]uint64 `json:"last,omitempty"`
	// Reached is how far any attempt at a split may have written to a sink that keeps uncommitted rows.
	Reached map[string]uint64 `json:"reached,omitempty"`
	// Adding has the names of the tables that are being given new columns.
	Adding map[string]bool `json:"adding,omitempty"`
}

func (w *writer) counterOf(table change.Name) string {
	if w.replays {
		return table.String()
	}
	return ""
}

func (n *numbers) last(counter string) uint64 { return max(n.Base, n.Last[counter]) }

func (n *numbers) next(counter string) uint64 {
	n.Last[counter] = n.last(counter) + 1
	return n.Last[counter]
}

// restoreNumbers goes back to the last commit. A split that is not done starts its block again.
func (w *writer) restoreNumbers() error {
	w.numbers = numbers{Last: map[string]uint64{}, Reached: map[string]uint64{}, Adding: map[string]bool{}}
	if w.stored == nil {
		return nil
	}
	if err := json.Unmarshal(w.stored, &w.numbers); err != nil {
		return fault.Stopf(fault.StartOver, "the history's counter in the sink's ledger is damaged: %w", err)
	}
	if w.unit != task.Stream {
		clear(w.numbers.Last)
	}
	return nil
}

// withNumbers adds the numbers to an entry.
func withNumbers(entry ledger.Entry, n numbers) ledger.Entry {
	record, _ := json.Marshal(n) // it has only numbers and strings
	definitions := map[ledger.Version][]byte{ledger.WrapperVersion: record}
	maps.Copy(definitions, entry.Definitions)
	entry.Definitions = definitions
	return entry
}

func (w *writer) Commit(ctx context.Context, entry ledger.Entry) error {
	if err := w.removeLeftovers(ctx); err != nil {
		return err
	}
	return w.commit(ctx, entry)
}

func (w *writer) commit(ctx context.Context, entry ledger.Entry) error {
	numbered := withNumbers(entry, w.numbers)
	record := numbered.Definitions[ledger.WrapperVersion]
	if !bytes.Equal(record, w.stored) {
		entry = numbered
	}
	if err := w.tables.Commit(ctx, entry); err != nil {
		return err
	}
	w.stored, w.position = record, entry.Position
	return nil
}

func (w *writer) Rollback(ctx context.Context) error {
	if err := w.restoreNumbers(); err != nil {
		return err
	}
	return w.tables.Rollback(ctx)
}

func (w *writer) Create(ctx context.Context, tables []change.Table) error {
	for _, table := range tables {
		w.created = append(w.created, table.Name)
		delete(w.numbers.Adding, table.Name.String())
	}
	return w.tables.Create(ctx, tables)
}

func (w *writer) Alter(ctx context.Context, a change.Alteration) error {
	if err := w.recordAdding(ctx, a); err != nil {
		return err
	}
	if err := w.tables.Alter(ctx, a); err != nil {
		return err
	}
	before, after := w.counterOf(a.Before.Name), w.counterOf(a.After.Name)
	w.numbers.Last[after] = max(w.numbers.last(before), w.numbers.last(after))
	delete(w.numbers.Adding, a.Before.Name.String())
	return nil
}

// recordAdding refuses a new column with the name of a dropped one, whose values the earlier rows have to
// keep. It stores that it has looked, or else after a crash the new column would itself pass for such a one.
func (w *writer) recordAdding(ctx context.Context, a change.Alteration) error {
	name := a.Before.Name.String()
	adds := slices.ContainsFunc(a.Origins, func(origin change.Origin) bool { return origin.Column < 0 })
	if !adds || w.numbers.Adding[name] {
		return nil
	}
	leftover, err := w.tables.Leftover(ctx, a)
	if err != nil {
		return err
	}
	if leftover != "" {
		return sink.NeedsCopy("the history already has a column %s", leftover)
	}
	w.numbers.Adding[name] = true
	return w.commit(ctx, ledger.Entry{Unit: w.unit, Position: w.position})
}

// Plan gives each split its block. The first lies a whole block above the numbers that are known to be
// used, since a sink may hold rows that were written after the last commit.
func (w *writer) Plan(ctx context.Context, entries []ledger.Entry) error {
	var top uint64
	for _, last := range w.numbers.Last {
		top = max(top, last)
	}
	if len(w.numbers.Last) > 0 {
		top = (top/blockSize + 2) * blockSize
	}
	entries = slices.Clone(entries)
	for i, entry := range entries {
		if entry.Unit != task.Stream {
			entries[i] = withNumbers(entry, numbers{Base: top})
			top += blockSize
		}
	}
	for _, table := range w.created {
		w.numbers.Last[w.counterOf(table)] = top
	}
	stream := slices.IndexFunc(entries, func(entry ledger.Entry) bool { return entry.Unit == task.Stream })
	entries[stream] = withNumbers(entries[stream], w.numbers)
	if err := w.tables.Plan(ctx, entries); err != nil {
		return err
	}
	w.stored, w.position, w.created = entries[stream].Definitions[ledger.WrapperVersion], entries[stream].Position, nil
	return nil
}

// recordReach stores how far a split is about to write, for the attempt after it.
func (w *writer) recordReach(ctx context.Context) error {
	if !w.replays || w.unit == task.Stream {
		return nil
	}
	for counter, last := range w.numbers.Last {
		w.numbers.Reached[counter] = max(w.numbers.Reached[counter], last)
	}
	return w.commit(ctx, ledger.Entry{Unit: w.unit})
}

// removeLeftovers deletes the rows of earlier attempts at a split that this one has not replaced.
func (w *writer) removeLeftovers(ctx context.Context) error {
	const keysPerBatch = 50_000
	for i, table := range w.inUse {
		counter := w.counterOf(table.Name)
		delta := change.Delta{Table: i}
		for n, end := w.numbers.last(counter)+1, w.numbers.Reached[counter]; n <= end; n++ {
			delta.Deletes = append(delta.Deletes, change.Row(nil).AppendString(strconv.FormatUint(n, 10)))
			if n < end && len(delta.Deletes) < keysPerBatch {
				continue
			}
			if err := w.tables.Apply(ctx, &change.Batch{Deltas: []*change.Delta{&delta}, Replay: true}); err != nil {
				return err
			}
			delta.Deletes = nil
		}
	}
	return nil
}
