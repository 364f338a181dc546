// Package feedtest is the contract of sink.Feed as a test suite, which every feed passes.
package feedtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Op is what an Event did.
type Op string

// The kinds of event that the suite writes.
const (
	Copy   Op = "copy"
	Insert Op = "insert"
	Update Op = "update"
	Delete Op = "delete"
)

// Event is a change to the suite's table as a consumer sees it. A Delete has no Value.
type Event struct {
	Op        Op
	ID, Value string
}

// Server is an empty sink under test, and a consumer's view of it. The suite's table comes from
// PostgreSQL, and has an integer key, id, and a text column, value.
type Server interface {
	// Feed returns the sink of a job that reads PostgreSQL.
	Feed() sink.Feed
	// Events returns a table's committed events. Those of one key must be in order.
	Events(t *testing.T, table change.Table) []Event
}

// Run tests a feed. Each test calls open for a server of its own.
func Run(t *testing.T, open func(t *testing.T) Server) {
	t.Helper()
	for name, test := range map[string]func(*testJob){
		"ClaimNeedsHigherGeneration":   claimNeedsHigherGeneration,
		"EventsAndEntryCommitTogether": eventsAndEntryCommitTogether,
		"NothingIsFolded":              nothingIsFolded,
		"StaleWriterChangesNothing":    staleWriterChangesNothing,
		"Rollback":                     rollback,
		"Splits":                       splits,
		"Definitions":                  definitions,
		"Ownership":                    ownership,
	} {
		t.Run(name, func(t *testing.T) { test(newJob(t, open(t))) })
	}
}

var orders = change.Table{
	Name: change.Name{Schema: "shop", Name: "orders"}, Engine: change.Postgres, Key: []int{0},
	Columns: []change.Column{
		{Name: "id", Type: change.Type{Kind: change.Int, Size: 32}, NotNull: true, Native: change.Native{Type: "integer"}},
		{Name: "value", Type: change.Type{Kind: change.Text}, Native: change.Native{Type: "text"}},
	},
}

var tables = []change.Table{orders}

type testJob struct {
	*testing.T
	server Server
	feed   sink.Feed
	id     task.ID // of the latest claim
}

func newJob(t *testing.T, server Server) *testJob {
	// Generations start high, so that one that is shortened to 32 bits shows.
	return &testJob{T: t, server: server, feed: server.Feed(), id: task.ID{Job: uuid.New(), Generation: 1<<32 - 2}}
}

func (j *testJob) must(err error) {
	j.Helper()
	if err != nil {
		j.Fatal(err)
	}
}

func (j *testJob) claim(unit task.Unit) (sink.Writer, ledger.Entry) {
	j.Helper()
	j.id.Unit = unit
	j.id.Generation++
	writer, entry, err := j.feed.Claim(j.Context(), j.id)
	j.must(err)
	j.Cleanup(writer.Close)
	return writer, entry
}

func (j *testJob) wantFenced(id task.ID) {
	j.Helper()
	writer, _, err := j.feed.Claim(j.Context(), id)
	if err == nil {
		writer.Close()
	}
	if !errors.Is(err, task.ErrFenced) {
		j.Fatalf("the claim of unit %d by generation %d gave %v, want task.ErrFenced", id.Unit, id.Generation, err)
	}
}

// start makes the table and plans the splits, and returns the stream's writer.
func (j *testJob) start(splits ...task.Unit) sink.Writer {
	j.Helper()
	writer, _ := j.claim(task.Stream)
	j.must(writer.Create(j.Context(), tables))
	j.must(writer.Plan(j.Context(), plan(splits...)))
	j.must(writer.Use(j.Context(), tables))
	return writer
}

func plan(splits ...task.Unit) []ledger.Entry {
	entries := []ledger.Entry{{Position: offsets.LSN(1), State: []byte("planned")}}
	for _, unit := range splits {
		entries = append(entries, ledger.Entry{Unit: unit, State: []byte("to do")})
	}
	return entries
}

// write sends the events as one source transaction.
func (j *testJob) write(writer sink.Writer, events ...Event) error {
	txn := &change.Txn{ID: "7", Time: time.Now(), At: offsets.LSN(100)}
	var changes change.Buffer
	for _, event := range events {
		c := change.Change{Op: change.Insert, Txn: txn, New: change.Row(nil).AppendString(event.ID).AppendString(event.Value)}
		switch event.Op {
		case Copy:
			c.Txn = &change.Txn{Time: txn.Time}
		case Update:
			c.Op = change.Update
		case Delete:
			c.Op, c.Old, c.New = change.Delete, change.Row(nil).AppendString(event.ID).AppendNull(), nil
		}
		changes.Add(c)
	}
	return writer.Write(j.Context(), sink.Events{Buffer: &changes, Copied: events[0].Op == Copy})
}

func (j *testJob) wantEvents(want ...Event) {
	j.Helper()
	byKey := func(events []Event) []Event {
		return slices.SortedStableFunc(slices.Values(events), func(a, b Event) int { return strings.Compare(a.ID, b.ID) })
	}
	if got := j.server.Events(j.T, orders); !slices.Equal(byKey(got), byKey(want)) {
		j.Fatalf("the feed has %v, want %v", got, want)
	}
}

func (j *testJob) wantEntry(got ledger.Entry, position offsets.Position, state string) {
	j.Helper()
	if fmt.Sprint(got.Position) != fmt.Sprint(position) || string(got.State) != state {
		j.Fatalf("the entry has position %v and state %q, want %v and %q", got.Position, got.State, position, state)
	}
}
