package sinktest

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

const modelKeys = 12

// model is what a table should hold. Its rows are in numbered slots; with a key, the slot decides it.
type model struct {
	table  change.Table
	index  int
	slots  map[int][]string
	random *rand.Rand
}

// randomBatches commits or abandons transactions of random batches, with handoffs between them.
func randomBatches(_ *testing.T, j *testJob) {
	random := rand.New(rand.NewPCG(1, 2))
	alwaysReplay := j.sink.Needs().AlwaysReplay
	tables := []change.Table{items(), stock()}
	if !alwaysReplay {
		tables = append(tables, events(), seats())
	}
	writer := j.start(tables...)
	committed := make([]map[int][]string, len(tables))
	for round := range offsets.LSN(40) {
		models := make([]model, len(tables))
		for i, table := range tables {
			models[i] = model{table: table, index: i, slots: map[int][]string{}, random: random}
			maps.Copy(models[i].slots, committed[i])
		}
		for range 1 + random.IntN(3) {
			batch := &change.Batch{Replay: alwaysReplay || random.IntN(4) == 0}
			for _, model := range models {
				batch.Deltas = append(batch.Deltas, model.step(batch.Replay))
			}
			j.must(writer.Apply(j.ctx, batch))
		}
		if random.IntN(6) == 0 {
			writer, _ = j.claim(task.Stream)
			if alwaysReplay { // such a sink may have kept a part, and relies on being sent the same again
				j.commit(writer, round+2, replaying(&change.Delta{Truncate: true}, &change.Delta{Table: 1, Truncate: true}))
				clear(committed)
			}
			continue
		}
		j.commit(writer, round+2)
		for i, model := range models {
			committed[i] = model.slots
			j.wantRows(model.table, model.rows()...)
		}
	}
}

func (m model) rows() (all []string) {
	for _, values := range m.slots {
		all = append(all, strings.Join(values, "|"))
	}
	return all
}

// step changes the model at random, and returns the change.
func (m model) step(replay bool) *change.Delta {
	delta := &change.Delta{Table: m.index, Truncate: m.random.IntN(25) == 0}
	if delta.Truncate {
		clear(m.slots)
	}
	keyed := len(m.table.Key) > 0
	before := maps.Clone(m.slots)
	seats := m.random.Perm(modelKeys)
	for slot := range modelKeys {
		old, held := before[slot]
		fresh := m.newRow(slot, seats[slot])
		action := m.random.IntN(5)
		switch {
		case action == 0 && len(m.table.Indexes) == 0: // under a unique index every row must take its new seat
		case action == 1:
			if held {
				delta.Deletes = append(delta.Deletes, m.identify(old))
			} else if replay && keyed {
				delta.Deletes = append(delta.Deletes, m.identify(fresh))
			}
			delete(m.slots, slot)
		case replay && keyed:
			delta.Upserts = append(delta.Upserts, pack(fresh))
			m.slots[slot] = fresh
		case held && keyed && action != 2:
			delta.Updates = append(delta.Updates, m.write(slot, fresh, old))
		default:
			if held {
				delta.Deletes = append(delta.Deletes, m.identify(old))
			}
			m.insertOrMove(delta, slot, fresh, before[m.random.IntN(modelKeys)])
		}
	}
	return delta
}

func (m model) insertOrMove(delta *change.Delta, slot int, fresh, origin []string) {
	if origin != nil && len(m.table.Key) > 0 {
		if row := m.write(slot, fresh, origin); !row.Complete() {
			delta.Moves = append(delta.Moves, change.Move{From: m.identify(origin), Row: row})
			return
		}
	}
	delta.Inserts = append(delta.Inserts, pack(fresh))
	m.slots[slot] = fresh
}

// write fills a slot, half of the time with the note of an earlier row, and returns the row to send.
func (m model) write(slot int, fresh, earlier []string) change.Row {
	sent := slices.Clone(fresh)
	if note := m.table.ColumnIndex("note"); m.random.IntN(2) == 0 {
		fresh[note], sent[note] = earlier[note], unchanged
	}
	m.slots[slot] = fresh
	return pack(sent)
}

func (m model) identify(values []string) change.Row {
	if len(m.table.Key) == 0 {
		return pack(values)
	}
	return m.table.AppendKey(nil, pack(values))
}

func (m model) newRow(slot, seat int) []string {
	notes, places := []string{Null, "", "a", "A", "a ", `it's \`}, []string{"x", "X", "x "}
	values := map[string]string{"id": strconv.Itoa(slot), "n": strconv.Itoa(seat), "note": notes[m.random.IntN(len(notes))]}
	switch len(m.table.Key) {
	case 0:
		values["n"] = []string{Null, "1"}[seat%2] // so that rows repeat
	case 2:
		values["id"], values["place"] = strconv.Itoa(slot/len(places)), places[slot%len(places)]
	}
	row := make([]string, len(m.table.Columns))
	for i, column := range m.table.Columns {
		row[i] = values[column.Name]
	}
	return row
}
