package doris

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/fakedoris"
)

// journal has etcd's limits, and lets a test stand around each write.
type journal struct {
	*sinktest.Journal
	around func(writer task.ID, write func() error) error
}

func (j *journal) Write(ctx context.Context, writer task.ID, records ...task.Record) error {
	size := 0
	for _, record := range records {
		size += len(record.Key) + len(record.Value)
	}
	if len(records) > 127 || size > 1<<20 {
		return errors.New("the write is too large for etcd")
	}
	write := func() error { return j.Journal.Write(ctx, writer, records...) }
	if j.around != nil {
		return j.around(writer, write)
	}
	return write()
}

// fixture is a job on a stand-in of its own.
type fixture struct {
	*fakedoris.Cluster
	t       testing.TB
	ctx     context.Context
	spec    *job.Spec
	sink    *Sink
	journal *journal
	tables  []change.Table
	id      task.ID // of the latest task
}

func newFixture(t testing.TB, options fakedoris.Options, tables ...change.Table) *fixture {
	f := &fixture{
		Cluster: fakedoris.Start(t, options), t: t, ctx: t.Context(),
		journal: &journal{Journal: sinktest.NewJournal()}, tables: tables, id: task.ID{Job: uuid.New()},
	}
	f.spec = &job.Spec{To: newDatabase(t, f.URL()).location}
	if options.CloudMode {
		f.spec.TableProperties = mergeOnRead()
	}
	f.sink = New(f.spec, f.journal)
	return f
}

// pairs makes tables of an integer key and a text.
func pairs(names ...string) (tables []change.Table) {
	for _, name := range names {
		tables = append(tables, change.Table{Name: change.Name{Schema: "shop", Name: name}, Key: []int{0}, Columns: []change.Column{
			{Name: "id", Type: change.Type{Kind: change.Int, Size: 32}}, {Name: "v", Type: change.Type{Kind: change.Text}},
		}})
	}
	return tables
}

func numbered(count int) []change.Table {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("t", i)
	}
	return pairs(names...)
}

// rows packs each text, whose values are separated by |.
func rows(each ...string) (packed []change.Row) {
	for _, values := range each {
		var row change.Row
		for value := range strings.SplitSeq(values, "|") {
			row = row.AppendString(value)
		}
		packed = append(packed, row)
	}
	return packed
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) tryClaim(unit task.Unit) (sink.TableWriter, ledger.Entry, error) {
	f.id.Unit, f.id.Generation = unit, f.id.Generation+1
	f.journal.Assign(f.id)
	w, entry, err := f.sink.Claim(f.ctx, f.id)
	if err == nil {
		f.t.Cleanup(w.Close)
	}
	return w, entry, err
}

// claim hands a unit of a job that has been created to a new task.
func (f *fixture) claim(unit task.Unit) (sink.TableWriter, ledger.Entry) {
	f.t.Helper()
	w, entry, err := f.tryClaim(unit)
	f.must(err)
	f.must(w.Use(f.ctx, f.tables))
	return w, entry
}

// start creates the job, with its stream at position 1.
func (f *fixture) start(splits ...ledger.Entry) sink.TableWriter {
	f.t.Helper()
	w, _, err := f.tryClaim(task.Stream)
	f.must(err)
	f.must(sinktest.CreateAndPlan(f.ctx, w, f.tables, append(splits, ledger.Entry{Position: offsets.LSN(1), State: []byte("planned")})))
	f.must(w.Use(f.ctx, f.tables))
	return w
}

// apply does the same to every table.
func (f *fixture) apply(w sink.TableWriter, delta change.Delta) error {
	batch := &change.Batch{Replay: true}
	for i := range f.tables {
		each := delta
		each.Table = i
		batch.Deltas = append(batch.Deltas, &each)
	}
	return w.Apply(f.ctx, batch)
}

func (f *fixture) commit(w sink.TableWriter, position offsets.LSN, deltas ...change.Delta) error {
	for _, delta := range deltas {
		if err := f.apply(w, delta); err != nil {
			return err
		}
	}
	return w.Commit(f.ctx, ledger.Entry{Position: position})
}

func (f *fixture) sql(statement string) [][]string {
	f.t.Helper()
	return fakedoris.Query(f.t, f.URL(), statement)
}

// want requires every table to hold these rows, and no load or shadow to be left.
func (f *fixture) want(want ...string) {
	f.t.Helper()
	for _, table := range f.tables {
		var got []string
		for _, row := range f.sql("SELECT id, v FROM " + table.Name.Name + " ORDER BY id") {
			got = append(got, strings.Join(row, "|"))
		}
		if !slices.Equal(got, want) {
			f.t.Fatalf("%s holds %.100q, want %.100q", table.Name, got, want)
		}
	}
	if open, tables := f.OpenLoads(), f.sql("SHOW TABLES"); len(open) > 0 || len(tables) != len(f.tables)+1 {
		f.t.Fatalf("the loads %q are open, and the tables are %q", open, tables)
	}
}

func wantMention(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got %v, want an error with %q", err, phrase)
		}
	}
}
