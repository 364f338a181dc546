package sinktest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

func replaying(deltas ...*change.Delta) *change.Batch {
	return &change.Batch{Replay: true, Deltas: deltas}
}

func replay(_ *testing.T, j *testJob) {
	writer := j.start(items(), stock())
	j.commit(writer, 2, upserts("1|1|old", "2|2|doomed"), replaying(&change.Delta{Table: 1, Upserts: rows("a|1|x", "b|1|y", "c|2|x")}))
	for position := range offsets.LSN(2) {
		j.commit(writer, 3+position, replaying(
			&change.Delta{Deletes: rows("2", "99"), Upserts: rows("1|"+Null+"|new", "3|3|")},
			&change.Delta{Table: 1, Deletes: rows("x|1", "y|2")},
		))
		j.wantRows(items(), "1|"+Null+"|new", "3|3|")
		j.wantRows(stock(), "b|1|y", "c|2|x")
	}
}

func truncate(_ *testing.T, j *testJob) {
	writer := j.start(items(), stock())
	j.commit(writer, 2, upserts("1|1|a", "2|2|b"), replaying(&change.Delta{Table: 1, Upserts: rows("kept|1|x")}))
	j.must(writer.Apply(j.ctx, replaying(&change.Delta{Truncate: true})))
	writer.Close()

	writer, _ = j.claim(task.Stream)
	if !j.sink.Needs().AlwaysReplay {
		j.wantRows(items(), "1|1|a", "2|2|b")
	}
	j.commit(writer, 3, upserts("3|3|before"), replaying(&change.Delta{Truncate: true, Upserts: rows("2|20|with")}), upserts("4|4|after"))
	j.wantRows(items(), "2|20|with", "4|4|after")
	j.wantRows(stock(), "kept|1|x")
}

func textStaysText(_ *testing.T, j *testJob) {
	keys := []string{"a", "A", "a ", "á", "", "ß", "ss", "😀", "😁", "1", "01", `'`, `\`, `\'; --`, `"`, "\t", "\n", "\r\n", `\N`, "NULL", "%_?", "\x1a"}
	table := stock()
	writer := j.start(table)
	var all []string
	for _, key := range keys {
		all = append(all, fmt.Sprintf("%s|1|%s", key+key, key))
	}
	all = append(all, strings.Repeat(`long'\`, 10_000)+"|2|a")
	j.commit(writer, 2, upserts(all...))
	j.wantRows(table, all...)

	var kept []string
	delta := &change.Delta{}
	for i, key := range keys {
		if i%2 == 0 {
			delta.Deletes = append(delta.Deletes, row(key+"|1"))
		} else {
			kept = append(kept, all[i])
		}
	}
	j.commit(writer, 3, replaying(delta))
	j.wantRows(table, append(kept, all[len(keys)])...)
}

func everyListInOrder(_ *testing.T, j *testJob) {
	writer := j.start(items())
	j.commit(writer, 2, inserts("1|1|one", "2|2|two", "3|3|three", "4|4|four", "5|5|five", "6|6|six"))
	j.commit(writer, 3, exact(&change.Delta{
		Deletes: rows("1", "2"),
		Inserts: rows("1|10|again", "7|7|seven"),
		Updates: rows("3|30|"+unchanged, "4|"+unchanged+"|"+Null, "5|5|five", "6|"+unchanged+"|"+unchanged),
		Moves:   []change.Move{{From: row("2"), Row: row("8|80|" + unchanged)}},
	}))
	j.wantRows(items(), "1|10|again", "3|30|three", "4|4|"+Null, "5|5|five", "6|6|six", "7|7|seven", "8|80|two")
}

func movesReadFirst(_ *testing.T, j *testJob) {
	writer := j.start(items())
	j.commit(writer, 2, inserts("1|1|one", "2|2|"+Null, "3|3|three"), exact(&change.Delta{
		Deletes: rows("1", "2"),
		Updates: rows("3|30|replaced"),
		Moves: []change.Move{
			{From: row("1"), Row: row("2|10|" + unchanged)},
			{From: row("2"), Row: row("1|20|" + unchanged)},
			{From: row("3"), Row: row("4|" + unchanged + "|" + unchanged)},
		},
	}))
	j.wantRows(items(), "1|20|"+Null, "2|10|one", "3|30|replaced", "4|3|three")
}

func replayOverMissingRows(_ *testing.T, j *testJob) {
	writer := j.start(items())
	j.commit(writer, 2, inserts("1|1|one"), replaying(&change.Delta{
		Deletes: rows("2"),
		Updates: rows("1|10|"+unchanged, "3|30|"+unchanged),
	}))
	j.wantRows(items(), "1|10|one")
}

func divergenceStops(_ *testing.T, j *testJob) {
	j.commit(j.start(items(), events()), 2, inserts("1|1|one"), exact(&change.Delta{Table: 1, Inserts: rows("1|one")}))
	for _, delta := range []*change.Delta{
		{Deletes: rows("1", "2")},
		{Updates: rows("1|5|five", "2|2|two")},
		{Updates: rows("2|2|" + unchanged)},
		{Moves: []change.Move{{From: row("2"), Row: row("3|3|" + unchanged)}}},
		{Inserts: rows("1|5|five")},
		{Table: 1, Deletes: rows("1|one", "1|one")},
	} {
		writer, _ := j.claim(task.Stream)
		j.wantStop(j.tryCommit(writer, 3, exact(delta)), j.tables[delta.Table])
		writer.Close()
	}
	j.wantRows(items(), "1|1|one")
	j.wantRows(events(), "1|one")
}

func keylessMultiset(_ *testing.T, j *testJob) {
	writer := j.start(events())
	nulls := Null + "|" + Null
	j.commit(writer, 2, inserts("1|a", "1|A", "1|a ", "1|a", "1|a", nulls, nulls, "2|", "2|"+Null))
	j.commit(writer, 3, exact(&change.Delta{Deletes: rows("1|a", "1|a ", nulls, "1|a", "2|"+Null), Inserts: rows("3|c", "3|c")}))
	j.wantRows(events(), "1|a", "1|A", nulls, "2|", "3|c", "3|c")

	// A sink may put off the deletes of a transaction that has several batches.
	replace := func(old, row string) *change.Batch {
		return exact(&change.Delta{Deletes: rows(old), Inserts: rows(row)})
	}
	j.commit(writer, 4, replace("1|a", "4|d"), replace("3|c", "5|e"), replace("5|e", "3|c"), replace(nulls, "3|c"))
	j.wantRows(events(), "1|A", "2|", "3|c", "3|c", "3|c", "4|d")
	j.commit(writer, 5, replace("3|c", "6|f"), replace("3|c", "6|f"), exact(&change.Delta{Truncate: true, Inserts: rows("3|c", "3|c")}), replace("3|c", "7|g"))
	j.wantRows(events(), "3|c", "7|g")
}

func uniqueSwap(t *testing.T, j *testJob) {
	own := seats()
	own.Name.Name, own.Indexes[0].Name = "own_seats", "own_seats_n"
	j.database.MakeTable(t, seats())
	if whole := j.inspect(seats(), own).Whole; !slices.Equal(whole, []bool{true, false}) {
		t.Fatalf("Whole is %v, want it for the user's table alone", whole)
	}
	writer := j.start(seats(), own)
	for i, table := range j.tables {
		j.commit(writer, 2, exact(&change.Delta{Table: i, Inserts: rows("1|1|a", "2|2|b", "3|3|c", "4|4|d")}))
		j.commit(writer, 2, exact(&change.Delta{
			Table:   i,
			Inserts: rows("5|3|takes the seat of 3"),
			Updates: rows("1|2|"+unchanged, "2|1|B", "3|4|"+unchanged, "4|9|D"),
		}))
		j.wantRows(table, "1|2|a", "2|1|B", "3|4|c", "4|9|D", "5|3|takes the seat of 3")
	}
}

// A row that clashes on a unique column must never replace, or be merged into, the row that it meets.
func uniqueClashKeepsRows(t *testing.T, j *testJob) {
	j.database.MakeTable(t, seats())
	writer := j.start(seats())
	j.commit(writer, 2, inserts("1|1|a"))
	j.wantStop(j.tryCommit(writer, 3, upserts("2|1|b")), seats())
	writer.Close()
	j.wantRows(seats(), "1|1|a")
}
