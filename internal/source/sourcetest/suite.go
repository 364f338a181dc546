// Package sourcetest is the contract of package source as a test suite, which every source passes.
package sourcetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// Rows is how many rows a Database starts with.
const Rows = 2000

// Write is one change by the database's user. An Update keeps its ID, and a Delete needs no Value.
type Write struct {
	Op    change.Op
	ID    int
	Value string
}

// Database is a source under test. Its only table has an integer key, id, and a text column, v.
// It starts with the ids 1 to Rows, each with the value "first".
type Database interface {
	// Source returns the source of a job that copies and streams.
	Source() source.Source
	// Commit makes the writes as one transaction.
	Commit(t *testing.T, writes ...Write)
	// AddColumn adds a column that is NULL in every row.
	AddColumn(t *testing.T, name string)
}

// Run tests a source. Each test calls open for a database of its own.
func Run(t *testing.T, open func(t *testing.T) Database) {
	t.Helper()
	for name, test := range map[string]func(*testJob){
		"RangesHoldEveryRowOnce":         rangesHoldEveryRowOnce,
		"TransactionsArriveInOrder":      transactionsArriveInOrder,
		"UnconfirmedChangesComeAgain":    unconfirmedChangesComeAgain,
		"BoundaryPartsCopyFromLog":       boundaryPartsCopyFromLog,
		"SchemaChangeEndsTheRead":        schemaChangeEndsTheRead,
		"CopyRefusesAChangedTable":       copyRefusesAChangedTable,
		"ObserverSeesRowsAndPendingWork": observerSeesRowsAndPendingWork,
	} {
		t.Run(name, func(t *testing.T) { test(newJob(t, open(t))) })
	}
}

// testJob drives a source as the pipeline would.
type testJob struct {
	*testing.T
	db         Database
	source     source.Source
	id         task.ID
	tables     []change.Table
	checkpoint offsets.Checkpoint
}

func newJob(t *testing.T, db Database) *testJob {
	j := &testJob{T: t, db: db, source: db.Source(), id: task.ID{Job: uuid.New(), Generation: 1}}
	found, err := j.source.Inspect(t.Context(), j.id)
	j.must(errors.Join(err, found.Findings.Err()))
	j.tables = found.Tables
	t.Cleanup(func() {
		for range 2 { // it has to be safe to repeat
			j.must(j.source.Drop(context.Background(), j.id.Job))
		}
	})
	j.checkpoint, err = j.source.Pin(t.Context(), j.id, j.tables, func(context.Context) error { return nil })
	j.must(err)
	return j
}

func (j *testJob) must(err error) {
	j.Helper()
	if err != nil {
		j.Fatal(err)
	}
}

func (j *testJob) want(got []string, want ...string) {
	j.Helper()
	if !slices.Equal(got, want) {
		j.Fatalf("got %q, want %q", got, want)
	}
}

// read follows the log to its present end as the next generation, and spells each transaction that has changes.
func (j *testJob) read(boundary source.Boundary) (transactions []string, err error) {
	j.Helper()
	j.id.Generation++
	log, err := j.source.Follow(j.Context(), j.id, j.tables, j.checkpoint)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	to := receiver{testJob: j}
	to.head, err = log.Head(j.Context())
	j.must(err)
	if j.checkpoint.Position.Covers(to.head) {
		return nil, nil
	}
	var options source.ReadOptions
	if boundary != nil {
		options = source.ReadOptions{ReplayUntil: to.head, Boundaries: map[int]source.Boundary{0: boundary}}
	}
	if err = log.Read(j.Context(), options, &to); errors.Is(err, errAtHead) {
		err = nil
	}
	return to.transactions, err
}

func (j *testJob) wantLog(boundary source.Boundary, want ...string) {
	j.Helper()
	got, err := j.read(boundary)
	j.must(err)
	j.want(got, want...)
}

var errAtHead = errors.New("the log has been read to its head")

type receiver struct {
	*testJob
	head         offsets.Position
	txn          *change.Txn
	open         string
	transactions []string
}

func (*receiver) Heard(bool) {}

func (r *receiver) Change(c change.Change) error {
	if c.Txn == nil || c.Txn.At == nil || r.txn != nil && c.Txn != r.txn {
		return fmt.Errorf("a change names the transaction %+v, after %+v", c.Txn, r.txn)
	}
	r.txn = c.Txn
	if c.Op == change.Delete {
		r.open += fmt.Sprintf("-%s ", c.Old.At(0).Data)
		return nil
	}
	sign := map[change.Op]string{change.Insert: "+", change.Update: "="}[c.Op]
	r.open += fmt.Sprintf("%s%s:%s ", sign, c.New.At(0).Data, c.New.At(1).Data)
	return nil
}

func (r *receiver) Commit(at offsets.Checkpoint) error {
	if !at.Position.Covers(r.checkpoint.Position) {
		return fmt.Errorf("the position went back from %s to %s", r.checkpoint.Position, at.Position)
	}
	if r.open != "" {
		r.transactions = append(r.transactions, r.open+"commit")
	}
	r.checkpoint, r.open, r.txn = at, "", nil
	if at.Position.Covers(r.head) {
		return errAtHead
	}
	return nil
}
