package sinktest

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/adapter"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

// These tests are for a sink with Extras.Parallel, and return at once for any other.

func otherSessionsEndWithTheFirst(t *testing.T, j *testJob) {
	first := j.start(items()).Extras().Parallel
	if first == nil {
		return
	}
	other, err := first.OpenAnother(j.ctx)
	j.must(err)
	defer other.Close()
	j.must(other.Apply(j.ctx, upserts("1|1|frozen")))
	successor, _ := j.claim(task.Stream)
	j.commit(successor, 2, upserts("1|2|successor"))
	j.wantCutOff(j.tryCommit(other, 3))
	j.wantRows(items(), "1|2|successor")

	// This is how a standby looks: it has the ledger, but not the first writer's session.
	j.must(j.sink.Evict(j.ctx, task.ID{Job: j.uuid, Generation: j.last}))
	if stray, err := successor.Extras().Parallel.OpenAnother(j.ctx); err == nil {
		stray.Close()
		t.Error("another session opened on a server that lacks the first")
	}
}

// backlog is source transactions, with the rows that each leaves.
type backlog struct {
	events sink.Events
	states map[offsets.Position][][]string // by table
	last   offsets.LSN
}

func (b *backlog) add(op change.Op, table int, before, after []string) {
	c := change.Change{Table: table, Op: op}
	if before != nil {
		c.Old = pack(before)
	}
	if after != nil {
		c.New = pack(after)
	}
	b.events.Add(c)
}

func (b *backlog) commit(state ...[]string) {
	b.last++
	b.states[b.last] = state
	b.events.Boundaries = append(b.events.Boundaries, sink.Boundary{Mark: b.events.End(), Checkpoint: offsets.Checkpoint{Position: b.last}})
}

func newBacklog() *backlog {
	return &backlog{events: sink.Events{Buffer: new(change.Buffer)}, states: map[offsets.Position][][]string{}}
}

// adapt hands the stream to a task that divides every batch among three sessions.
func (j *testJob) adapt(store sink.Store) *adapter.Writer {
	j.t.Helper()
	// The adapter only asks whether the engines differ, and connects to neither.
	url, err := job.ParseURL("postgres://user@127.0.0.1/unused")
	j.must(err)
	writer, _, err := adapter.NewStore(store, &job.Spec{From: url, To: url, TaskTimeout: time.Minute}).Open(j.ctx, j.next(task.Stream))
	j.must(err)
	j.t.Cleanup(writer.Close)
	j.must(writer.Use(j.ctx, j.tables))
	writer.FixedSessions = 3
	return writer
}

// drain requires that each commit leaves the sink as its transaction left the source. It returns their number.
func (j *testJob) drain(writer *adapter.Writer, b *backlog) (commits int) {
	j.t.Helper()
	b.events.Commit = func(ctx context.Context, at offsets.Checkpoint) error {
		j.must(writer.Commit(ctx, ledger.Entry{Position: at.Position}))
		for i, table := range j.tables {
			j.wantRows(table, b.states[at.Position][i]...)
		}
		commits++
		return nil
	}
	j.must(writer.Write(j.ctx, b.events))
	j.must(b.events.Commit(j.ctx, offsets.Checkpoint{Position: b.last}))
	return commits
}

func parallelCommitsAreStatesOfTheSource(t *testing.T, j *testJob) {
	if j.start(items(), seats(), events()).Extras().Parallel == nil {
		return
	}
	const batches = 15
	writer, random := j.adapt(j.sink), rand.New(rand.NewPCG(3, 4))
	tables := []map[int][]string{{}, {}, {}}
	commits := 0
	for range batches {
		b := newBacklog()
		for range 12 {
			for range 1 + random.IntN(3) {
				table := random.IntN(len(tables))
				b.changeAtRandom(random, table, &j.tables[table], tables[table])
			}
			b.commit(model{slots: tables[0]}.rows(), model{slots: tables[1]}.rows(), model{slots: tables[2]}.rows())
		}
		commits += j.drain(writer, b)
	}
	if commits != 3*batches {
		t.Errorf("%d batches took %d commits, want three each", batches, commits)
	}
}

// changeAtRandom changes one of a table's rows, which are kept by slot. Values of n pass from row to row, but never repeat.
func (b *backlog) changeAtRandom(random *rand.Rand, index int, table *change.Table, slots map[int][]string) {
	keyed, slot := len(table.Key) > 0, random.IntN(modelKeys)
	rowIn := func(slot int) []string {
		for {
			n := strconv.Itoa(random.IntN(modelKeys + 2))
			if !keyed {
				return []string{n, "equal"}
			}
			if !slices.ContainsFunc(slices.Collect(maps.Values(slots)), func(row []string) bool { return row[1] == n }) {
				return []string{strconv.Itoa(slot), n, strings.Repeat("x", random.IntN(9))}
			}
		}
	}
	before := slots[slot]
	switch {
	case random.IntN(60) == 0:
		clear(slots)
		b.add(change.Truncate, index, nil, nil)
	case before == nil:
		slots[slot] = rowIn(slot)
		b.add(change.Insert, index, nil, slots[slot])
	case random.IntN(3) == 0:
		delete(slots, slot)
		b.add(change.Delete, index, before, nil)
	default:
		if free := random.IntN(modelKeys); slots[free] == nil {
			delete(slots, slot)
			slot = free
		}
		after := rowIn(slot)
		sent := slices.Clone(after)
		if keyed && random.IntN(2) == 0 {
			after[2], sent[2] = before[2], unchanged
		}
		slots[slot] = after
		b.add(change.Update, index, before, sent)
	}
}

// The last transaction takes a unique value before the first does, unseen by the adapter, as under a collation.
func unforeseenConflictGivesWay(t *testing.T, j *testJob) {
	if j.start(seats()).Extras().Parallel == nil {
		return
	}
	b := newBacklog()
	b.add(change.Insert, 0, nil, []string{"1", "7", "first"})
	b.commit([]string{"1|7|first"})
	b.add(change.Delete, 0, []string{"1", "7", "first"}, nil)
	b.commit(nil)
	b.add(change.Insert, 0, nil, []string{"2", "7", "last"})
	b.commit([]string{"2|7|last"})
	if commits := j.drain(j.adapt(blindStore{j.sink}), b); commits != 3 {
		t.Errorf("three transactions took %d commits", commits)
	}
}

// blindStore hides its unique indexes, and its other sessions do not write until the first has.
type blindStore struct{ sink.Store }

func (s blindStore) Claim(ctx context.Context, id task.ID) (sink.TableWriter, ledger.Entry, error) {
	writer, entry, err := s.Store.Claim(ctx, id)
	return &blindWriter{TableWriter: writer, written: make(chan struct{})}, entry, err
}

type blindWriter struct {
	sink.TableWriter
	written chan struct{}
	once    sync.Once
}

func (w *blindWriter) Extras() sink.Extras { return sink.Extras{Parallel: w} }

func (*blindWriter) UniqueIndexes(int) [][]int { return nil }

func (w *blindWriter) OpenAnother(ctx context.Context) (sink.TableWriter, error) {
	other, err := w.TableWriter.Extras().Parallel.OpenAnother(ctx)
	return laggard{TableWriter: other, after: w.written}, err
}

func (w *blindWriter) Apply(ctx context.Context, batch *change.Batch) error {
	defer w.once.Do(func() { close(w.written) })
	return w.TableWriter.Apply(ctx, batch)
}

type laggard struct {
	sink.TableWriter
	after <-chan struct{}
}

func (l laggard) Apply(ctx context.Context, batch *change.Batch) error {
	<-l.after
	return l.TableWriter.Apply(ctx, batch)
}
