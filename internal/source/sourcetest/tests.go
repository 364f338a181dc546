package sourcetest

import (
	"errors"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
)

// copy reads a range, and counts how often each id and value appears.
func (j *testJob) copy(keys change.Range, exact bool, seen map[string]int) (source.Boundary, error) {
	return j.source.Copy(j.Context(), j.id, []change.Range{keys}, exact, func(_ int, row change.Row) error {
		seen[string(row.At(0).Data)+":"+string(row.At(1).Data)]++
		return nil
	})
}

func rangesHoldEveryRowOnce(j *testJob) {
	const splitBytes = 8 << 10
	ranges, err := j.source.Divide(j.Context(), j.id, j.tables, []bool{false}, splitBytes)
	j.must(err)
	if len(ranges[0]) < 2 {
		j.Fatalf("the table has %d range, want several", len(ranges[0]))
	}
	j.db.Commit(j.T, Write{change.Insert, -1, "below"}, Write{change.Insert, 10 * Rows, "above"})
	seen := map[string]int{}
	for _, keys := range ranges[0] {
		_, err := j.copy(keys, false, seen)
		j.must(err)
	}
	for row, times := range seen {
		if times != 1 {
			j.Errorf("row %s was read %d times", row, times)
		}
	}
	if len(seen) != Rows+2 {
		j.Errorf("%d rows were read, want %d", len(seen), Rows+2)
	}
	whole, err := j.source.Divide(j.Context(), j.id, j.tables, []bool{true}, splitBytes)
	j.must(err)
	if len(whole[0]) != 1 {
		j.Errorf("a table that is to stay whole has %d ranges", len(whole[0]))
	}
}

func transactionsArriveInOrder(j *testJob) {
	j.db.Commit(j.T, Write{change.Insert, 0, "a"}, Write{change.Update, 0, "b"}, Write{Op: change.Delete, ID: 1})
	j.db.Commit(j.T, Write{change.Update, 0, "c"})
	j.wantLog(nil, "+0:a =0:b -1 commit", "=0:c commit")
	j.db.Commit(j.T, Write{Op: change.Delete, ID: 0})
	j.wantLog(nil, "-0 commit")
}

func unconfirmedChangesComeAgain(j *testJob) {
	start := j.checkpoint
	j.db.Commit(j.T, Write{change.Update, 1, "a"})
	j.wantLog(nil, "=1:a commit")
	j.must(j.source.Evict(j.Context(), j.id))
	j.checkpoint = start
	j.wantLog(nil, "=1:a commit")
}

func boundaryPartsCopyFromLog(j *testJob) {
	j.db.Commit(j.T, Write{change.Update, 1, "before"})
	seen := map[string]int{}
	boundary, err := j.copy(change.Range{Table: j.tables[0]}, true, seen)
	j.must(err)
	if seen["1:before"] != 1 {
		j.Fatal("the copy lacks a transaction that was committed before it")
	}
	j.db.Commit(j.T, Write{change.Update, 2, "after"})
	j.wantLog(boundary, "=2:after commit")
}

func schemaChangeEndsTheRead(j *testJob) {
	j.db.Commit(j.T, Write{change.Update, 1, "before"})
	j.wantLog(nil, "=1:before commit")
	j.db.AddColumn(j.T, "extra")
	j.db.Commit(j.T, Write{change.Update, 2, "after"})
	delivered, err := j.read(nil)
	j.want(delivered)
	reshaped, ok := errors.AsType[*source.Reshaped](err)
	if !ok || len(reshaped.Revisions) != 1 || reshaped.Revisions[0].Altered == nil {
		j.Fatalf("the read ended with %v, %+v, want one alteration", err, reshaped)
	}
	altered := reshaped.Revisions[0].Altered
	if len(altered.Origins) != 3 || altered.Origins[2].Column != -1 || altered.After.Columns[2].Name != "extra" {
		j.Fatalf("the alteration is %+v, want the column extra added", altered)
	}
	j.tables = []change.Table{altered.After}
	if reshaped.SourceState != nil {
		j.checkpoint.SourceState = reshaped.SourceState
	}
	j.wantLog(nil, "=2:after commit")
}

func copyRefusesAChangedTable(j *testJob) {
	j.db.AddColumn(j.T, "extra")
	seen := map[string]int{}
	if _, err := j.copy(change.Range{Table: j.tables[0]}, false, seen); !errors.Is(err, source.ErrChanged) || len(seen) > 0 {
		j.Fatalf("the copy gave %d rows and %v, want none and source.ErrChanged", len(seen), err)
	}
}

func observerSeesRowsAndPendingWork(j *testJob) {
	pending := func() bool {
		head, err := j.source.Head(j.Context(), j.id, j.checkpoint.Position)
		j.must(err)
		if j.checkpoint.Position.Covers(head) {
			return false
		}
		found, err := j.source.Pending(j.Context(), j.id, j.id.Job, j.tables, j.checkpoint.Position, head)
		j.must(err)
		return found
	}
	if pending() {
		j.Fatal("a change is pending before any write")
	}
	j.db.Commit(j.T, Write{change.Update, 7, "found"})
	if !pending() {
		j.Fatal("no change is pending after a write")
	}
	seeker, err := j.source.Seek(j.Context(), j.id)
	j.must(err)
	defer seeker.Close()
	var values []string
	keys := []change.Row{change.Row(nil).AppendString("7"), change.Row(nil).AppendString("-7")}
	j.must(seeker.Find(j.Context(), &j.tables[0], keys, func(row change.Row) error {
		values = append(values, string(row.At(1).Data))
		return nil
	}))
	j.want(values, "found")
}
