package sinktest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
)

func renamed(table change.Table, name change.Name) change.Table {
	table.Name = name
	return table
}

// parts is like items, and is the one that users make.
func parts() change.Table { return renamed(items(), change.Name{Schema: "shop", Name: "parts"}) }

// goods is what overhaul makes of seats.
func goods() change.Table {
	table := newTable("goods", []int{0}, column("code", integer), column("amount", integer),
		column("level", integer), column("label", word), column("remark", longText), column("spare", integer))
	table.Columns[2].NotNull, table.Columns[4].NotNull = true, true
	return table
}

// overhaul renames a table and two columns, drops a column and a unique index, and adds four columns.
func overhaul() change.Alteration {
	added := func(fill string) change.Origin { return change.Origin{Column: -1, Fill: row(fill)} }
	return change.Alteration{Before: seats(), After: goods(),
		Origins: []change.Origin{{Column: 0}, {Column: 1}, added("-7"), added("née 😀 "), added("long"), added(Null)}}
}

// rekeyed is items with a new key, a column of another type, one column less and one more.
func rekeyed() change.Table {
	return newTable("items", []int{2}, column("id", integer), column("note", integer), column("code", word))
}

// wantTable checks the names of the table's columns, and its rows.
func (j *testJob) wantTable(table change.Table, want ...string) {
	j.t.Helper()
	if got := slices.Sorted(slices.Values(j.database.Columns(j.t, table.Name))); !slices.Equal(got, slices.Sorted(slices.Values(columnNames(table)))) {
		j.t.Fatalf("%s has the columns %q, want %q", table.Name, got, columnNames(table))
	}
	j.wantRows(table, want...)
}

func (j *testJob) wantGone(table change.Name) {
	j.t.Helper()
	if columns := j.database.Columns(j.t, table); len(columns) > 0 {
		j.t.Fatalf("%s is still there, with %q", table, columns)
	}
}

func (j *testJob) use(writer sink.TableWriter, tables ...change.Table) {
	j.t.Helper()
	j.tables = tables
	j.must(writer.Use(j.ctx, tables))
}

// runTask stores a step of a copy run that has one task, and has that do its work.
func (j *testJob) runTask(stream sink.TableWriter, create []change.Table, work func(sink.TableWriter)) {
	j.t.Helper()
	j.units++
	j.must(CreateAndPlan(j.ctx, stream, create, append(plan(0), ledger.Entry{Unit: j.units, State: []byte("to do")})))
	split, _, err := j.tryClaim(j.next(j.units))
	j.must(err)
	work(split)
	j.must(split.Commit(j.ctx, ledger.Entry{Unit: j.units, State: []byte("done")}))
	split.Close()
}

// copyAgain takes a copy run to where its shadow, which it returns, can be swapped in.
func (j *testJob) copyAgain(stream sink.TableWriter, before, table change.Table, each ...string) change.Name {
	j.t.Helper()
	j.runs++
	shadow := []change.Table{renamed(table, j.sink.Shadow(j.uuid, j.runs, table.Name))}
	shadow[0].Replaces = &before
	j.must(stream.Discard(j.ctx, shadow[0].Name))
	j.runTask(stream, shadow, func(split sink.TableWriter) {
		j.must(split.Use(j.ctx, shadow))
		j.must(split.Apply(j.ctx, inserts(each...)))
	})
	j.runTask(stream, nil, func(split sink.TableWriter) {
		j.must(split.BuildKeys(j.ctx, shadow))
		_, err := split.BuildIndexes(j.ctx, shadow)
		j.must(err)
	})
	return shadow[0].Name
}

func laterCopyRuns(t *testing.T, j *testJob) {
	stream := j.create(2, items())
	abandoned, _ := j.claim(2)
	j.must(abandoned.Apply(j.ctx, inserts("1|1|abandoned")))
	j.units = 2
	j.runTask(stream, []change.Table{stock()}, func(split sink.TableWriter) {
		j.must(split.BuildKeys(j.ctx, []change.Table{items(), stock()}))
	})
	splits, err := stream.Splits(j.ctx)
	if j.must(err); len(splits) != 1 {
		t.Fatalf("got %d splits, want only the last run's", len(splits))
	}
	j.wantEntry(splits[0], 3, nil, "done")
	j.must(stream.Plan(j.ctx, plan(0)))
	if splits, err = stream.Splits(j.ctx); err != nil || len(splits) > 0 {
		t.Fatalf("got %d splits and %v, want none", len(splits), err)
	}
	for unit := range task.Unit(3) {
		_, _, err := j.tryClaim(j.next(unit + 1))
		j.wantFenced(err)
	}
	j.use(stream, stock())
	j.commit(stream, 2, upserts("a|1|here"))
	j.use(stream, items(), stock())
	j.commit(stream, 3, upserts("2|2|b"))
	j.wantRows(items(), "2|2|b")
	j.wantRows(stock(), "a|1|here")
}

func rollback(_ *testing.T, j *testJob) {
	writer := j.start(items())
	j.must(writer.Rollback(j.ctx))
	j.commit(writer, 2, upserts("1|1|kept"))
	j.must(writer.Apply(j.ctx, upserts("1|1|undone", "2|2|undone")))
	j.must(writer.Apply(j.ctx, &change.Batch{Replay: true, Deltas: []*change.Delta{{Truncate: true, Upserts: rows("3|3|undone")}}}))
	j.must(writer.Rollback(j.ctx))
	j.commit(writer, 3, upserts("4|4|later"))
	j.wantRows(items(), "1|1|kept", "4|4|later")
}

func alter(t *testing.T, j *testJob) {
	writer := j.start(seats())
	j.commit(writer, 2, upserts("1|10|a", "2|20|b"))
	for range 2 {
		j.must(writer.Alter(j.ctx, overhaul()))
		j.wantTable(goods(), "1|10|-7|née 😀 |long|"+Null, "2|20|-7|née 😀 |long|"+Null)
	}
	j.wantGone(seats().Name)
	j.use(writer, goods())
	j.commit(writer, 3, upserts("2|10|0|"+Null+"|x|5"))
	j.wantRows(goods(), "1|10|-7|née 😀 |long|"+Null, "2|10|0|"+Null+"|x|5")
	if held := j.inspect(goods(), seats()).Held; !slices.Equal(held, []bool{true, false}) {
		t.Fatalf("Held is %v for the new name and the old", held)
	}
	newJob(t, j.database).start(seats())

	relaxed := goods()
	relaxed.Columns[2].NotNull = false
	j.must(writer.Alter(j.ctx, change.ByName(goods(), relaxed)))
	j.use(writer, relaxed)
	j.commit(writer, 4, upserts("1|1|"+Null+"|a|b|2"))
	j.wantRows(goods(), "1|1|"+Null+"|a|b|2", "2|10|0|"+Null+"|x|5")
}

func alterThatNeedsCopy(t *testing.T, j *testJob) {
	j.database.MakeTable(t, parts(), []string{"1", "1", "the user's"})
	writer := j.start(items())
	j.commit(writer, 2, upserts("1|1|a"))
	narrow := items()
	narrow.Columns = append(narrow.Columns, column("tiny", change.Type{Kind: change.Int, Size: 16}))
	unfit := change.ByName(items(), narrow)
	unfit.Origins[3].Fill = row("70000")
	for _, a := range []change.Alteration{unfit, change.ByName(items(), parts())} {
		if err := writer.Alter(j.ctx, a); !errors.Is(err, sink.ErrNeedsCopy) || fault.NeedsPerson(err) {
			t.Fatalf("got %v, want sink.ErrNeedsCopy", err)
		}
		j.wantTable(items(), "1|1|a")
	}
	j.wantRows(parts(), "1|1|the user's")

	// A sink need not manage these in place, but if it says that it has, it must be exact.
	const awkward = `it's \n "NULL"`
	wider := items()
	wider.Columns = append(wider.Columns, column("quoted", word))
	a := change.ByName(items(), wider)
	a.Origins[3].Fill = row(awkward)
	if err := writer.Alter(j.ctx, a); errors.Is(err, sink.ErrNeedsCopy) {
		j.must(writer.Swap(j.ctx, j.copyAgain(writer, items(), wider, "1|1|a|"+awkward), items(), wider))
	} else {
		j.must(err)
	}
	j.wantTable(wider, "1|1|a|"+awkward)
}

func renameOntoTheUsersColumn(t *testing.T, j *testJob) {
	writer := j.start(items())
	j.commit(writer, 2, upserts("1|7|a"))
	j.database.AlterTable(t, items().Name, "ADD COLUMN extra bigint")
	renamed := items()
	renamed.Columns[1].Name = "extra"
	a := change.ByName(items(), renamed)
	a.Origins[1] = change.Origin{Column: 1}
	if err := writer.Alter(j.ctx, a); errors.Is(err, sink.ErrNeedsCopy) {
		j.must(writer.Swap(j.ctx, j.copyAgain(writer, items(), renamed, "1|7|a"), items(), renamed))
	} else {
		j.must(err)
	}
	j.wantRows(renamed, "1|7|a")
}

func swap(t *testing.T, j *testJob) {
	writer := j.start(items())
	j.commit(writer, 2, upserts("1|1|a", "2|2|b"))
	inspection := j.inspect(rekeyed(), stock())
	if j.must(inspection.Findings.Err()); !slices.Equal(inspection.Held, []bool{true, false}) {
		t.Fatalf("Held is %v", inspection.Held)
	}
	shadow := j.copyAgain(writer, items(), rekeyed(), "1|5|x", "1|6|y")
	j.wantTable(items(), "1|1|a", "2|2|b")
	for range 2 {
		j.must(writer.Swap(j.ctx, shadow, items(), rekeyed()))
		j.wantTable(rekeyed(), "1|5|x", "1|6|y")
	}
	j.wantGone(shadow)
	j.use(writer, rekeyed())
	j.commit(writer, 3, upserts("9|7|x"))
	j.wantRows(rekeyed(), "9|7|x", "1|6|y")

	// The table may be missing by the time that its copy is ready.
	j.must(writer.Swap(j.ctx, j.copyAgain(writer, stock(), stock(), "a|1|here"), stock(), stock()))
	j.wantTable(stock(), "a|1|here")
	newJob(t, j.database).wantRefused(stock())
}

func withExtra(table change.Table) change.Table {
	table.Columns = append(table.Columns, column("extra", integer))
	return table
}

func swapKeepsWhatTheUserAdded(t *testing.T, j *testJob) {
	j.database.MakeTable(t, withExtra(parts()))
	writer := j.start(items(), parts())
	j.database.AlterTable(t, items().Name, "ADD COLUMN extra bigint")
	for _, table := range []change.Table{items(), parts()} {
		j.use(writer, table)
		j.commit(writer, 2, upserts("1|1|a", "2|2|b"))
		j.must(writer.Swap(j.ctx, j.copyAgain(writer, table, table, "3|3|c", "4|4|d"), table, table))
		j.wantTable(withExtra(table), "3|3|c|"+Null, "4|4|d|"+Null)

		after := renamed(rekeyed(), table.Name)
		shadow := j.copyAgain(writer, table, after, "1|5|x", "1|6|y")
		j.must(writer.Swap(j.ctx, shadow, table, after))
		j.wantGone(shadow)
		j.use(writer, after)
		j.commit(writer, 3, upserts("1|7|x"))
		j.wantTable(withExtra(after), "1|7|x|"+Null, "1|6|y|"+Null)
	}
}

func shadowsAreRemoved(_ *testing.T, j *testJob) {
	writer := j.start(items())
	j.commit(writer, 2, upserts("1|1|a"))
	shadow := j.copyAgain(writer, items(), items(), "2|2|b")
	for range 2 {
		j.must(writer.Discard(j.ctx, shadow))
		j.wantGone(shadow)
	}
	shadow = j.copyAgain(writer, items(), items(), "2|2|b")
	j.journal.drop()
	j.must(j.sink.Drop(j.ctx, j.uuid))
	j.wantGone(shadow)
	j.wantRows(items(), "1|1|a")
}

// fuse is a context that ends when it has been consulted so many times, as drivers do for each request.
type fuse struct {
	context.Context
	left atomic.Int64
	blow context.CancelFunc
}

func (f *fuse) Done() <-chan struct{} {
	if f.left.Add(-1) < 0 {
		f.blow()
	}
	return f.Context.Done()
}

// persist gives a call to one task after another, each of which crashes a little later than the last.
func (j *testJob) persist(call func(context.Context, sink.TableWriter) error) sink.TableWriter {
	j.t.Helper()
	j.tables = nil
	for steps := int64(0); ; steps++ {
		writer, _ := j.claim(task.Stream)
		f := &fuse{}
		f.Context, f.blow = context.WithCancel(j.ctx)
		f.left.Store(steps)
		err := call(f, writer)
		crashed := f.Err() != nil
		if f.blow(); !crashed {
			if j.must(err); steps < 3 {
				j.t.Fatalf("the call consulted its context only %d times", steps)
			}
			return writer
		}
		writer.Close()
	}
}

func crashesInSchemaCalls(t *testing.T, j *testJob) {
	j.commit(j.start(seats(), items()), 2, upserts("1|10|a"))
	j.database.AlterTable(t, items().Name, "ADD COLUMN extra bigint")
	writer := j.persist(func(ctx context.Context, w sink.TableWriter) error { return w.Alter(ctx, overhaul()) })
	j.wantTable(goods(), "1|10|-7|née 😀 |long|"+Null)
	j.wantGone(seats().Name)

	shadow := j.copyAgain(writer, items(), rekeyed(), "1|5|x", "1|6|y")
	j.persist(func(ctx context.Context, w sink.TableWriter) error { return w.Swap(ctx, shadow, items(), rekeyed()) })
	j.wantTable(withExtra(rekeyed()), "1|5|x|"+Null, "1|6|y|"+Null)
	j.wantGone(shadow)
}

func staleSchemaCalls(_ *testing.T, j *testJob) {
	j.start(seats())
	var stale [4]sink.TableWriter
	for i := range stale {
		stale[i], _ = j.claim(task.Stream)
	}
	owner, _ := j.claim(task.Stream)
	j.commit(owner, 2, upserts("1|1|a"))
	shadow := j.copyAgain(owner, seats(), seats(), "2|2|b")
	j.wantCutOff(stale[0].Alter(j.ctx, overhaul()))
	j.wantCutOff(stale[1].Swap(j.ctx, shadow, seats(), seats()))
	j.wantCutOff(stale[2].Discard(j.ctx, shadow))
	j.wantCutOff(CreateAndPlan(j.ctx, stale[3], []change.Table{stock()}, []ledger.Entry{{Position: offsets.LSN(9)}}))
	j.wantTable(seats(), "1|1|a")
	j.wantRows(renamed(seats(), shadow), "2|2|b")
	j.wantGone(stock().Name)
}
