package change_test

import (
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/baton-cdc/baton/internal/change"
)

func init() {
	// Seeded, so that a run can be repeated; -rapid.seed overrides it.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

const (
	keyed = iota
	keyless
)

var foldTables = []change.Table{
	keyed:   {Columns: make([]change.Column, 3), Key: []int{1}},
	keyless: {Columns: make([]change.Column, 1)},
}

// contents is the two tables: the first by key, the second as a count of each row.
type contents struct {
	rows   map[string]string
	counts map[string]int
}

func (c contents) clone() contents { return contents{maps.Clone(c.rows), maps.Clone(c.counts)} }

func keyOf(row change.Row) string { return string(foldTables[keyed].AppendKey(nil, row)) }

// write draws a change that is possible now, and applies it on its own.
func (c contents) write(t *rapid.T) change.Change {
	value := func() change.Value {
		if n := rapid.IntRange(0, 3).Draw(t, "value"); n > 0 {
			return change.Value{Data: fmt.Append(nil, n)}
		}
		return change.Value{State: change.Null}
	}
	dice := rapid.IntRange(0, 39).Draw(t, "dice")
	switch {
	case dice == 38:
		clear(c.rows)
		return change.Change{Table: keyed, Op: change.Truncate}
	case dice == 39:
		clear(c.counts)
		return change.Change{Table: keyless, Op: change.Truncate}
	case dice >= 28:
		return c.writeKeyless(change.Row(nil).AppendValue(value()), change.Row(nil).AppendValue(value()), dice%3)
	}
	draw := func(keep bool) change.Row {
		a, b := value(), value()
		if keep && rapid.Bool().Draw(t, "keep a") {
			a = change.Value{State: change.Unchanged}
		}
		if keep && rapid.Bool().Draw(t, "keep b") {
			b = change.Value{State: change.Unchanged}
		}
		return change.Row(nil).AppendValue(a).AppendString(fmt.Sprint(rapid.IntRange(0, 4).Draw(t, "key"))).AppendValue(b)
	}
	old := draw(false)
	before, exists := c.rows[keyOf(old)]
	if !exists {
		c.rows[keyOf(old)] = string(old)
		return change.Change{Table: keyed, Op: change.Insert, New: old}
	}
	delete(c.rows, keyOf(old))
	row := draw(true)
	if _, taken := c.rows[keyOf(row)]; taken {
		return change.Change{Table: keyed, Op: change.Delete, Old: old}
	}
	c.rows[keyOf(row)] = string(change.Row(nil).AppendFilled(row, change.Row(before)))
	if keyOf(row) == keyOf(old) && dice%2 == 0 {
		old = nil
	}
	return change.Change{Table: keyed, Op: change.Update, Old: old, New: row}
}

func (c contents) writeKeyless(old, row change.Row, choice int) change.Change {
	if c.counts[string(old)] == 0 || choice == 0 {
		c.counts[string(row)]++
		return change.Change{Table: keyless, Op: change.Insert, New: row}
	}
	if c.counts[string(old)]--; choice == 1 {
		return change.Change{Table: keyless, Op: change.Delete, Old: old}
	}
	c.counts[string(row)]++
	return change.Change{Table: keyless, Op: change.Update, Old: old, New: row}
}

// apply follows the comments on change.Delta, and fails where a promise of theirs is broken.
func (c contents) apply(t *rapid.T, d *change.Delta, replay bool) {
	if d.Table == keyless {
		if d.Truncate {
			clear(c.counts)
		}
		for _, row := range d.Deletes {
			if c.counts[string(row)]--; c.counts[string(row)] < 0 {
				t.Fatalf("deleted %q, which is not there", row)
			}
		}
		for _, row := range d.Inserts {
			c.counts[string(row)]++
		}
		return
	}
	if d.Truncate {
		clear(c.rows)
	}
	before := maps.Clone(c.rows)
	for _, key := range d.Deletes {
		if _, exists := c.rows[string(key)]; !exists && !replay {
			t.Fatalf("deleted key %q, which is not there", key)
		}
		delete(c.rows, string(key))
	}
	for _, row := range d.Upserts {
		delete(c.rows, keyOf(row))
	}
	inserts := slices.Concat(d.Inserts, d.Upserts)
	for _, move := range d.Moves {
		inserts = append(inserts, change.Row(nil).AppendFilled(move.Row, change.Row(before[string(move.From)])))
	}
	for _, row := range d.Updates {
		c.rows[keyOf(row)] = string(change.Row(nil).AppendFilled(row, change.Row(c.rows[keyOf(row)])))
	}
	for _, row := range inserts {
		if _, exists := c.rows[keyOf(row)]; exists || !row.Complete() {
			t.Fatalf("inserted %q, which is incomplete or there already", row)
		}
		c.rows[keyOf(row)] = string(row)
	}
}

func (c contents) equal(other contents) bool {
	for _, counts := range []map[string]int{c.counts, other.counts} {
		maps.DeleteFunc(counts, func(_ string, n int) bool { return n == 0 })
	}
	return maps.Equal(c.rows, other.rows) && maps.Equal(c.counts, other.counts)
}

func TestFoldedBatchEqualsItsChangesOneByOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := contents{map[string]string{}, map[string]int{}}
		sink, folder := source.clone(), change.NewFolder(foldTables)
		for range 10 {
			var changes change.Buffer
			for range rapid.IntRange(0, 30).Draw(t, "changes") {
				changes.Add(source.write(t))
			}
			replay := rapid.Bool().Draw(t, "replay")
			var batch *change.Batch
			if !replay && changes.OnlyInserts() {
				batch = folder.FoldInserts(&changes)
			} else {
				batch = folder.Fold(changes.All(), replay)
			}
			for _, delta := range batch.Deltas {
				sink.apply(t, delta, batch.Replay)
			}
			if !sink.equal(source) {
				t.Fatalf("the sink has %q, and the source %q", sink.rows, source.rows)
			}
		}
	})
}

func TestInsertsAloneAreKeptAndPutInKeyOrder(t *testing.T) {
	keyedRow := func(key string) change.Row { return change.Row(nil).AppendNull().AppendString(key).AppendNull() }
	same := change.Row(nil).AppendString("x")
	var changes change.Buffer
	for _, key := range []string{"3", "1", "2"} {
		changes.Add(change.Change{Table: keyed, Op: change.Insert, New: keyedRow(key)})
		changes.Add(change.Change{Table: keyless, Op: change.Insert, New: same})
	}
	want := map[int][]change.Row{keyed: {keyedRow("1"), keyedRow("2"), keyedRow("3")}, keyless: {same, same, same}}
	got := map[int][]change.Row{}
	for _, delta := range change.NewFolder(foldTables).FoldInserts(&changes).Deltas {
		got[delta.Table] = delta.Inserts
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got the inserts %v, want %v", got, want)
	}
}

func TestReplayDeletesARowThatTheSameBatchInserted(t *testing.T) {
	row := change.Row(nil).AppendNull().AppendString("1").AppendNull()
	changes := slices.Values([]change.Change{{Op: change.Insert, New: row}, {Op: change.Delete, Old: row}})
	for replay, want := range map[bool]int{true: 1, false: 0} {
		if got := len(change.NewFolder(foldTables).Fold(changes, replay).Deltas[0].Deletes); got != want {
			t.Errorf("replay %v: %d deletes, want %d", replay, got, want)
		}
	}
}
