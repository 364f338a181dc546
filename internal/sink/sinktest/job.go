package sinktest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// unchanged stands for change.Unchanged in the rows that tests spell.
const unchanged = "<unchanged>"

var (
	integer  = change.Type{Kind: change.Int, Size: 64}
	word     = change.Type{Kind: change.Text, Size: 40}
	longText = change.Type{Kind: change.Text}
)

func newTable(name string, key []int, columns ...change.Column) change.Table {
	for _, column := range key {
		columns[column].NotNull = true
	}
	return change.Table{Name: change.Name{Schema: "shop", Name: name}, Engine: "sinktest", Columns: columns, Key: key}
}

func column(name string, kind change.Type) change.Column {
	return change.Column{Name: name, Type: kind}
}

func items() change.Table {
	return newTable("items", []int{0}, column("id", integer), column("n", integer), column("note", longText))
}

// seats is like items, but no two rows share an n.
func seats() change.Table {
	table := items()
	table.Name.Name = "seats"
	table.Indexes = []change.Index{{Name: "seats_n", Unique: true, Columns: []int{1}}}
	return table
}

// stock has a key of two columns, which are neither first nor in order.
func stock() change.Table {
	return newTable("stock", []int{2, 1}, column("note", longText), column("id", integer), column("place", word))
}

func events() change.Table {
	return newTable("events", nil, column("n", integer), column("note", longText))
}

func pack(values []string) change.Row {
	var row change.Row
	for _, value := range values {
		switch value {
		case Null:
			row = row.AppendNull()
		case unchanged:
			row = row.AppendValue(change.Value{State: change.Unchanged})
		default:
			row = row.AppendString(value)
		}
	}
	return row
}

// row packs values that are separated by |.
func row(values string) change.Row { return pack(strings.Split(values, "|")) }

func rows(each ...string) []change.Row {
	packed := make([]change.Row, len(each))
	for i, values := range each {
		packed[i] = row(values)
	}
	return packed
}

// upserts is a batch for the first table that every sink takes.
func upserts(each ...string) *change.Batch {
	return &change.Batch{Replay: true, Deltas: []*change.Delta{{Upserts: rows(each...)}}}
}

func exact(deltas ...*change.Delta) *change.Batch { return &change.Batch{Deltas: deltas} }

// testJob drives a sink as the pipeline and the coordinator do, and fails its test on any surprise.
type testJob struct {
	t        *testing.T
	ctx      context.Context
	database Database
	sink     sink.Store
	journal  *Journal
	uuid     uuid.UUID
	tables   []change.Table
	last     task.Generation
	// runs and units count the later copy runs and their splits.
	runs  int
	units task.Unit
}

func newJob(t *testing.T, database Database) *testJob {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	journal := NewJournal()
	// Generations start high, so that one cut to 32 bits or compared as text shows.
	return &testJob{t: t, ctx: ctx, database: database, sink: database.Sink(journal), journal: journal, uuid: uuid.New(), last: 9_999_999_998}
}

func (j *testJob) must(err error) {
	j.t.Helper()
	if err != nil {
		j.t.Fatal(err)
	}
}

func (j *testJob) next(unit task.Unit) task.ID {
	j.last++
	return task.ID{Job: j.uuid, Unit: unit, Generation: j.last}
}

func (j *testJob) tryClaim(id task.ID) (sink.TableWriter, ledger.Entry, error) {
	j.journal.Assign(id)
	writer, entry, err := j.sink.Claim(j.ctx, id)
	if err == nil {
		j.t.Cleanup(writer.Close)
	}
	return writer, entry, err
}

// claim hands a unit to a new task, which is ready to write if the job has tables.
func (j *testJob) claim(unit task.Unit) (sink.TableWriter, ledger.Entry) {
	j.t.Helper()
	writer, entry, err := j.tryClaim(j.next(unit))
	j.must(err)
	if j.tables != nil {
		j.must(writer.Use(j.ctx, j.tables))
	}
	return writer, entry
}

// create takes a new job to the start of its copy.
func (j *testJob) create(splits int, tables ...change.Table) sink.TableWriter {
	j.t.Helper()
	writer, _ := j.claim(task.Stream)
	j.must(CreateAndPlan(j.ctx, writer, tables, plan(splits)))
	j.tables = tables
	return writer
}

func plan(splits int) []ledger.Entry {
	entries := []ledger.Entry{{Position: offsets.LSN(1), State: []byte("planned")}}
	for unit := range task.Unit(splits) {
		entries = append(entries, ledger.Entry{Unit: unit + 1, State: fmt.Appendf(nil, "range %d", unit+1)})
	}
	return entries
}

// start takes a new job, with nothing to copy, to where it streams.
func (j *testJob) start(tables ...change.Table) sink.TableWriter {
	j.t.Helper()
	writer := j.create(0, tables...)
	j.must(writer.BuildKeys(j.ctx, tables))
	_, err := writer.BuildIndexes(j.ctx, tables)
	j.must(err)
	j.must(writer.Use(j.ctx, tables))
	return writer
}

func (j *testJob) tryCommit(writer sink.TableWriter, position offsets.LSN, batches ...*change.Batch) error {
	for _, batch := range batches {
		if err := writer.Apply(j.ctx, batch); err != nil {
			return err
		}
	}
	return writer.Commit(j.ctx, ledger.Entry{Position: position})
}

func (j *testJob) commit(writer sink.TableWriter, position offsets.LSN, batches ...*change.Batch) {
	j.t.Helper()
	j.must(j.tryCommit(writer, position, batches...))
}

func (j *testJob) wantRows(table change.Table, want ...string) {
	j.t.Helper()
	var got []string
	for _, values := range j.database.Rows(j.t, table) {
		got = append(got, strings.Join(values, "|"))
	}
	slices.Sort(got)
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		j.t.Fatalf("%s holds\n%.200q, want\n%.200q", table.Name, got, want)
	}
}

func (j *testJob) wantEntry(got ledger.Entry, unit task.Unit, position offsets.Position, state string) {
	j.t.Helper()
	if got.Unit != unit || got.Position != position || string(got.State) != state || (got.State == nil) != (state == "") {
		j.t.Fatalf("entry is unit %d at %v with %.80q, want unit %d at %v with %.80q", got.Unit, got.Position, got.State, unit, position, state)
	}
}

func (j *testJob) wantFenced(err error) {
	j.t.Helper()
	if !errors.Is(err, task.ErrFenced) {
		j.t.Fatalf("got %v, want task.ErrFenced", err)
	}
}

// wantCutOff accepts any failure that does not stop the job: a task whose session was ended cannot know why.
func (j *testJob) wantCutOff(err error) {
	j.t.Helper()
	if err == nil || fault.NeedsPerson(err) {
		j.t.Fatalf("got %v, want a fence or a lost connection", err)
	}
}

func (j *testJob) wantStop(err error, table change.Table) {
	j.t.Helper()
	if !fault.NeedsPerson(err) || !strings.Contains(err.Error(), table.Name.Name) {
		j.t.Fatalf("got %v, want a fault.Stop that names %s", err, table.Name.Name)
	}
}

// CreateAndPlan does what the stream does when a copy begins.
func CreateAndPlan(ctx context.Context, session sink.Session, tables []change.Table, entries []ledger.Entry) error {
	if err := session.Create(ctx, tables); err != nil {
		return err
	}
	return session.Plan(ctx, entries)
}
