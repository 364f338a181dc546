package sinktest

import (
	"slices"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// inserts is a split's batch for the first table.
func inserts(each ...string) *change.Batch { return exact(&change.Delta{Inserts: rows(each...)}) }

func copyBySplits(t *testing.T, j *testJob) {
	stream := j.create(11, items())
	first, _ := j.claim(1)
	broken, _ := j.claim(2)
	j.must(first.Apply(j.ctx, inserts("1|1|a")))
	j.must(broken.Apply(j.ctx, inserts("3|3|c", "4|4|deleted since")))
	j.must(first.Apply(j.ctx, inserts("2|2|b")))
	j.must(first.Commit(j.ctx, ledger.Entry{Unit: 1, State: []byte("done")}))

	second, entry := j.claim(2)
	j.wantEntry(entry, 2, nil, "range 2")
	splits, err := stream.Splits(j.ctx)
	j.must(err)
	j.wantEntry(splits[1], 2, nil, "range 2")
	j.must(second.Apply(j.ctx, inserts("3|3|c")))
	j.must(second.Commit(j.ctx, ledger.Entry{Unit: 2, State: []byte("done")}))

	splits, err = stream.Splits(j.ctx)
	j.must(err)
	want := plan(11)[1:]
	want[0].State, want[1].State = []byte("done"), []byte("done")
	if len(splits) != len(want) {
		t.Fatalf("got %d splits, want %d", len(splits), len(want))
	}
	for i, split := range splits {
		j.wantEntry(split, want[i].Unit, nil, string(want[i].State))
	}
	j.must(stream.BuildKeys(j.ctx, j.tables))
	j.must(stream.Use(j.ctx, j.tables))
	j.commit(stream, 2, upserts("2|20|replayed"))
	j.wantRows(items(), "1|1|a", "2|20|replayed", "3|3|c")
}

func schemaCallsRepeat(_ *testing.T, j *testJob) {
	table := seats()
	table.Columns[0].Native.Counter = true
	table.Indexes = append(table.Indexes, change.Index{Name: "seats_n_id", Columns: []int{1, 0}})
	j.create(1, table)
	writer, entry := j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, offsets.LSN(1), "planned")
	j.must(CreateAndPlan(j.ctx, writer, j.tables, plan(1)))
	for range 2 {
		writer, _ = j.claim(task.Stream)
		j.must(writer.BuildKeys(j.ctx, j.tables))
		j.commit(writer, 2, upserts("0|1|zero is a key", "7|2|b"))
		_, err := writer.BuildIndexes(j.ctx, j.tables)
		j.must(err)
		j.must(writer.AdvanceCounters(j.ctx, []change.Counter{{Last: 70}}))
		j.must(writer.AdvanceCounters(j.ctx, nil))
	}
	j.wantRows(table, "0|1|zero is a key", "7|2|b")
}

func (j *testJob) inspect(tables ...change.Table) sink.Inspection {
	j.t.Helper()
	inspection, err := j.sink.Inspect(j.ctx, j.next(task.Stream), tables)
	j.must(err)
	return inspection
}

func inspectChangesNothing(t *testing.T, j *testJob) {
	inspection := j.inspect(items())
	j.must(inspection.Findings.Err())
	if again := j.inspect(items()); inspection.Instance == "" || again.Instance != inspection.Instance {
		t.Fatalf("the instance is %q, then %q", inspection.Instance, again.Instance)
	}
	j.database.MakeTable(t, items()) // fails if the table is there
	newJob(t, j.database).start(items())
}

// wantRefused checks that both preflight and Create turn down the job's last table.
func (j *testJob) wantRefused(tables ...change.Table) {
	j.t.Helper()
	refused := tables[len(tables)-1]
	inspection := j.inspect(tables...)
	j.wantStop(inspection.Findings.Err(), refused)
	for _, finding := range inspection.Findings {
		if !finding.Advice && finding.Table != refused.Name {
			j.t.Fatalf("%q is said to be about %q", finding.Message, finding.Table)
		}
	}
	if slices.Contains(inspection.Held, true) {
		j.t.Fatalf("Held is %v for a job that has no tables", inspection.Held)
	}
	writer, _ := j.claim(task.Stream)
	j.wantStop(CreateAndPlan(j.ctx, writer, tables, plan(1)), refused)
	_, entry := j.claim(task.Stream)
	j.wantEntry(entry, task.Stream, nil, "")
}

func tableWithRowsIsRefused(t *testing.T, j *testJob) {
	j.database.MakeTable(t, items(), []string{"1", "1", "the user's"})
	j.wantRefused(stock(), items())
	j.wantRows(items(), "1|1|the user's")
}

func tableOfAnotherJobIsRefused(t *testing.T, j *testJob) {
	writer := j.start(items())
	newJob(t, j.database).wantRefused(items())
	j.commit(writer, 2, upserts("1|1|still ours"))
	j.wantRows(items(), "1|1|still ours")
}

func userMadeTable(t *testing.T, j *testJob) {
	j.database.MakeTable(t, items())
	j.must(j.inspect(items()).Findings.Err())
	writer := j.start(items())
	j.commit(writer, 2, upserts("1|1|a", "2|2|b"), upserts("1|10|c"))
	j.wantRows(items(), "1|10|c", "2|2|b")
}
