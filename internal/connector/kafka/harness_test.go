package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/baton-cdc/baton/internal/change"
	_ "github.com/baton-cdc/baton/internal/connector/postgres"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/feedtest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/rig"
)

var orders = change.Table{
	Name: change.Name{Schema: "public", Name: "orders"}, Engine: change.Postgres, Key: []int{0},
	Columns: []change.Column{
		{Name: "id", Type: change.Type{Kind: change.Int, Size: 32}, NotNull: true, Native: change.Native{Type: "integer"}},
		{Name: "note", Type: change.Type{Kind: change.Text}, Native: change.Native{Type: "text"}},
	},
}

func keyless() change.Table {
	table := orders
	table.Key = nil
	return table
}

// fixture is a job with one table on a stand-in cluster.
type fixture struct {
	*testing.T
	cluster *kfake.Cluster
	topics  *rig.Kafka
	sink    *Sink
	table   change.Table
	id      task.ID // of the latest claim
	lsn     offsets.LSN
}

func newFixture(t *testing.T, parameters string, options ...kfake.Opt) *fixture {
	t.Helper()
	f := &fixture{T: t, cluster: rig.FakeKafka(t, options...), table: orders, id: task.ID{Job: uuid.New()}}
	f.topics = rig.NewKafka(t, f.cluster.ListenAddrs()[0], parameters)
	f.sink = sinkAt(t, f.topics.JobURL(f.topics.Addr()))
	return f
}

func sinkAt(t *testing.T, url string) *Sink {
	t.Helper()
	from, err := job.ParseURL("postgres://localhost/db")
	rig.Must(t, err)
	to, err := job.ParseURL(url)
	rig.Must(t, err)
	return New(&job.Spec{From: from, To: to})
}

func (f *fixture) must(err error) {
	f.Helper()
	rig.Must(f, err)
}

func (f *fixture) topic() string { return f.sink.topicOf(f.table.Name) }

func (f *fixture) claim(unit task.Unit) (*writer, ledger.Entry) {
	f.Helper()
	f.id.Unit, f.id.Generation = unit, f.id.Generation+1
	w, entry, err := f.sink.Claim(f.Context(), f.id)
	f.must(err)
	f.Cleanup(w.Close)
	return w.(*writer), entry
}

func (f *fixture) use(w *writer) error { return w.Use(f.Context(), []change.Table{f.table}) }

// start returns the stream's writer, with the table in use.
func (f *fixture) start() *writer {
	f.Helper()
	w, _ := f.claim(task.Stream)
	f.must(w.Create(f.Context(), []change.Table{f.table}))
	f.must(f.use(w))
	return w
}

// row takes ? for a value that the log lacks.
func row(values ...string) (r change.Row) {
	for _, value := range values {
		if value == "?" {
			r = r.AppendValue(change.Value{State: change.Unchanged})
		} else {
			r = r.AppendString(value)
		}
	}
	return r
}

func insert(values ...string) change.Change {
	return change.Change{Op: change.Insert, New: row(values...)}
}

func inserts(count int) (changes []change.Change) {
	for i := range count {
		changes = append(changes, insert(fmt.Sprint(i), "n"))
	}
	return changes
}

var truncate = change.Change{Op: change.Truncate}

func (f *fixture) write(w *writer, changes ...change.Change) error {
	var buffer change.Buffer
	for _, c := range changes {
		f.lsn++
		c.Txn = &change.Txn{ID: "7", Time: time.Now(), At: f.lsn}
		buffer.Add(c)
	}
	return w.Write(f.Context(), sink.Events{Buffer: &buffer})
}

func (f *fixture) commit(w *writer, changes ...change.Change) error {
	if err := f.write(w, changes...); err != nil {
		return err
	}
	return w.Commit(f.Context(), ledger.Entry{Position: f.lsn})
}

// wantOps requires the topic's operations, with - for a tombstone.
func (f *fixture) wantOps(want string) {
	f.Helper()
	var got strings.Builder
	for _, event := range f.topics.Events(f, f.topic()) {
		got.WriteString((event.Op + "-")[:1])
	}
	if got.String() != want {
		f.Fatalf("the topic has the events %s, want %s", &got, want)
	}
}

// wantRows requires what verify reads from the topic.
func (f *fixture) wantRows(want ...string) {
	f.Helper()
	var got []string
	_, err := (&topicReader{sink: f.sink}).Copy(f.Context(), f.id, []change.Range{{Table: f.table}}, false, func(_ int, r change.Row) error {
		var values []string
		for _, value := range r.Values(nil) {
			values = append(values, string(value.Data))
		}
		got = append(got, strings.Join(values, " "))
		return nil
	})
	f.must(err)
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.Fatalf("verify reads the rows %.80q, want %.80q", got, want)
	}
}

// wantConsumed requires what a consumer has that knows only deletes.
func (f *fixture) wantConsumed(want string) {
	f.Helper()
	rows := f.topics.Dump(f, rig.Table{Schema: "public", Name: "orders", Columns: []string{"id", "note"}})
	slices.SortFunc(rows, slices.Compare)
	if got := rig.Format(rows); got != want {
		f.Fatalf("a consumer has the rows\n%s\nwant\n%s", got, want)
	}
}

func wantStop(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if !fault.NeedsPerson(err) {
		t.Fatalf("got %v, want a stop", err)
	}
	rig.Must(t, rig.Mentions(err.Error(), phrases...))
}

// Feed implements feedtest.Server.
func (f *fixture) Feed() sink.Feed { return f.sink }

// Events implements feedtest.Server.
func (f *fixture) Events(t *testing.T, table change.Table) (events []feedtest.Event) {
	ops := map[string]feedtest.Op{"r": feedtest.Copy, "c": feedtest.Insert, "u": feedtest.Update}
	for _, e := range f.topics.Events(t, f.sink.topicOf(table.Name)) {
		if e.Op == "d" {
			events = append(events, feedtest.Event{Op: feedtest.Delete, ID: rig.Text(e.Before["id"])})
		} else if e.After != nil {
			events = append(events, feedtest.Event{Op: ops[e.Op], ID: rig.Text(e.After["id"]), Value: rig.Text(e.After["value"])})
		}
	}
	return events
}

func TestContract(t *testing.T) {
	t.Parallel()
	feedtest.Run(t, func(t *testing.T) feedtest.Server { return newFixture(t, "partitions=3") })
}
