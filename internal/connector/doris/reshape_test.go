package doris

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/fakedoris"
)

// telling matches the statements that change something, and the one with which a task starts to look.
var telling = regexp.MustCompile(`^(ALTER|CREATE|DROP|INSERT|DELETE|SHOW TABLES)`)

// freezeAt has a new task make a call, and holds up its nth telling statement until thaw, which waits for
// the call to end. If the call has fewer statements, thaw is nil.
func (f *fixture) freezeAt(n int64, call func(sink.TableWriter) error) (thaw func()) {
	w, _ := f.claim(task.Stream)
	frozen, thawed, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
	var seen atomic.Int64
	f.SetHook(func(e fakedoris.Event) fakedoris.Fault {
		if e.Step == fakedoris.BeforeStatement && telling.MatchString(e.Statement) && seen.Add(1) == n {
			close(frozen)
			select {
			case <-thawed:
			case <-f.ctx.Done():
			}
		}
		return fakedoris.Fault{}
	})
	go func() {
		defer close(ended)
		defer w.Close()
		_ = call(w) // a task that has lost its unit may fail in any way
	}()
	select {
	case <-frozen:
		return func() { close(thawed); <-ended }
	case <-ended:
		f.SetHook(nil)
		return nil
	}
}

func (f *fixture) successor() sink.TableWriter {
	f.t.Helper()
	w, _, err := f.tryClaim(task.Stream)
	f.must(err)
	return w
}

func (f *fixture) wantColumns(table string, want ...string) {
	f.t.Helper()
	var got []string
	for _, row := range f.sql("DESC " + table) {
		got = append(got, row[0])
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("%s has the columns %q, want %q", table, got, want)
	}
}

// The successor makes the change and then its opposite, so each of the stale statements would fit again.
func TestFrozenAlterUndoesNothing(t *testing.T) {
	before, after := pairs("a")[0], pairs("b")[0]
	after.Columns[0].Name, after.Columns[1].Name = "k", "w"
	origins := []change.Origin{{Column: 0}, {Column: -1, Fill: rows("fill")[0]}}
	there, back := change.Alteration{Before: before, After: after, Origins: origins}, change.Alteration{Before: after, After: before, Origins: origins}
	for n := int64(1); ; n++ {
		f := newFixture(t, fakedoris.Options{}, before)
		f.must(f.commit(f.start(), 2, change.Delta{Upserts: rows("1|old")}))
		thaw := f.freezeAt(n, func(w sink.TableWriter) error { return w.Alter(f.ctx, there) })
		if thaw == nil {
			if n < 10 {
				t.Fatalf("Alter had only %d statements", n-1)
			}
			return
		}
		w := f.successor()
		f.must(w.Alter(f.ctx, there))
		f.must(w.Alter(f.ctx, back))
		f.must(w.Use(f.ctx, f.tables))
		f.must(f.commit(w, 3, change.Delta{Upserts: rows("2|new")}))
		thaw()
		f.want("1|fill", "2|new")
		f.claim(task.Stream) // drops the spare column of a task that backed out
		f.wantColumns("a", "id", "v")
		if in, err := f.sink.Inspect(f.ctx, f.id, f.tables); err != nil || !in.Held[0] {
			t.Fatalf("frozen at statement %d, it cost the job its table: %v", n, err)
		}
	}
}

func TestLoadWhileAColumnWasAsideIsNotCommitted(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	stale, after := f.start(), pairs("a")[0]
	after.Columns[1].Name = "w"
	staleID, delta := f.id, change.Delta{Upserts: rows("1|kept")}
	var owner sink.TableWriter
	f.journal.around = func(writer task.ID, write func() error) error {
		switch {
		case writer != staleID:
		case owner == nil: // it passes its first check, and is replaced
			defer func() { owner, _ = f.claim(task.Stream) }()
		default: // it has set the column aside
			f.must(f.apply(owner, delta))
		}
		return write()
	}
	err := stale.Alter(f.ctx, change.Alteration{Before: f.tables[0], After: after, Origins: []change.Origin{{Column: 0}, {Column: 1}}})
	if !errors.Is(err, task.ErrFenced) {
		t.Fatalf("the stale task got %v", err)
	}
	wantMention(t, f.commit(owner, 2), "altered")
	owner, _ = f.claim(task.Stream)
	f.must(f.commit(owner, 2, delta))
	f.want("1|kept")
	f.wantColumns("a", "id", "v")
}

// copyAgain makes a shadow of the first table, with these rows.
func (f *fixture) copyAgain(w sink.TableWriter, table change.Table, each ...string) (change.Name, error) {
	table.Name, table.Replaces = f.sink.Shadow(f.id.Job, 2, table.Name), &f.tables[0]
	err := w.Discard(f.ctx, table.Name)
	if err == nil {
		err = sinktest.CreateAndPlan(f.ctx, w, []change.Table{table}, []ledger.Entry{{Position: offsets.LSN(2)}})
	}
	if err == nil {
		err = w.Use(f.ctx, []change.Table{table})
	}
	if err == nil {
		err = f.commit(w, 2, change.Delta{Upserts: rows(each...)})
	}
	return table.Name, err
}

// Both tasks use one name for their shadows, as after a crash before the run was stored.
func TestFrozenCopyRunUndoesNothing(t *testing.T) {
	for _, swapsFirst := range []bool{false, true} {
		for n := int64(1); ; n++ {
			f := newFixture(t, fakedoris.Options{}, pairs("a")...)
			table := f.tables[0]
			_, err := f.copyAgain(f.start(), table, "1|unfinished")
			f.must(err)
			thaw := f.freezeAt(n, func(w sink.TableWriter) error {
				_, err := f.copyAgain(w, table, "2|stale")
				return err
			})
			if thaw == nil {
				break
			}
			w := f.successor()
			shadow, err := f.copyAgain(w, table, "3|new")
			if f.must(err); swapsFirst {
				f.must(w.Swap(f.ctx, shadow, table, table))
			}
			thaw()
			f.must(w.Swap(f.ctx, shadow, table, table))
			f.want("3|new")
		}
	}
}

func TestWhatAStaleTaskSetAsideIsPutBack(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	f.start()
	stale := f.id
	w, _ := f.claim(task.Stream)
	f.must(f.commit(w, 2, change.Delta{Upserts: rows("1|kept")}))
	for _, clause := range []string{"RENAME COLUMN v " + asideName(stale, columnMark, "v"), "RENAME " + asideName(stale, tableMark, sink.Digest("a"))} {
		f.sql("ALTER TABLE a " + clause)
		if err := f.commit(w, 3, change.Delta{Upserts: rows("1|lost")}); err == nil || fault.NeedsPerson(err) {
			t.Fatalf("after %s got %v, want an error that is retried", clause, err)
		}
		w.Close()
		w, _ = f.claim(task.Stream)
		f.want("1|kept")
	}
}

func TestNewCopyKeepsTheUsersDefinition(t *testing.T) {
	table := pairs("a")[0]
	table.Columns = append(table.Columns, change.Column{Name: "n", Type: table.Columns[0].Type})
	f := newFixture(t, fakedoris.Options{}, table)
	f.sql(`CREATE TABLE a (id BIGINT NOT NULL, v VARCHAR(9), n INT, mine INT DEFAULT '7', INDEX by_v (v) USING INVERTED, INDEX by_n (n) USING INVERTED)
		UNIQUE KEY(id) COMMENT 'ours' DISTRIBUTED BY HASH(id) BUCKETS 3 PROPERTIES ('replication_num' = '1', 'compression' = 'zstd')`)
	w, after := f.start(), table
	after.Columns = slices.Clone(table.Columns)
	after.Columns[2].Type.Size = 64
	if err := w.Alter(f.ctx, change.ByName(table, after)); !errors.Is(err, sink.ErrNeedsCopy) {
		t.Fatalf("got %v for a change of type", err)
	}
	shadow, err := f.copyAgain(w, after, "1|a|5000000000")
	f.must(err)
	f.must(w.Swap(f.ctx, shadow, table, after))
	f.want("1|a")
	text := f.sql("SHOW CREATE TABLE a")[0][1]
	wantMention(t, errors.New(text), "`id` bigint", "`v` varchar(9)", "`n` bigint", "`mine` int NULL DEFAULT \"7\"", "INDEX by_v", "'ours'", "BUCKETS 3", "zstd")
	if strings.Contains(text, "by_n") {
		t.Errorf("the index of a column that changed its type stayed in %s", text)
	}
}

func TestFillsEqualLoadedValues(t *testing.T) {
	fills := map[string]change.Type{
		"t": {Kind: change.Bool}, "-1.50": {Kind: change.Decimal, Size: 5, Scale: 2}, "0.1": {Kind: change.Float, Size: 64}, "": {Kind: change.Text},
		"\x00'\xff": {Kind: change.Bytes}, "2024-02-29 01:02:03.5+00": {Kind: change.Instant, Scale: 6},
	}
	misread := map[string]change.Type{"NaN": {Kind: change.Float, Size: 64}, "current_timestamp": {Kind: change.Text}, "a\nb": {Kind: change.Text}}
	for i, each := range []map[string]change.Type{fills, misread} {
		for fill, kind := range each {
			f := newFixture(t, fakedoris.Options{}, pairs("a")...)
			w := f.start()
			f.must(f.commit(w, 2, change.Delta{Upserts: rows("1|a")}))
			after := pairs("a")
			after[0].Columns = append(after[0].Columns, change.Column{Name: "c", Type: kind})
			a := change.ByName(f.tables[0], after[0])
			a.Origins[2].Fill = rows(fill)[0]
			err := w.Alter(f.ctx, a)
			if errors.Is(err, sink.ErrNeedsCopy) != (i == 1) {
				t.Fatalf("got %v for the fill %q", err, fill)
			} else if err != nil {
				continue
			}
			f.must(w.Use(f.ctx, after))
			f.must(f.commit(w, 3, change.Delta{Upserts: rows("2|b|" + fill)}))
			if got := f.sql("SELECT c FROM a"); got[0][0] != got[1][0] {
				t.Errorf("the fill %q and the same value in a load are %q", fill, got)
			}
		}
	}
}

func TestRemovedSplitLeavesNothing(t *testing.T) {
	f := newFixture(t, fakedoris.Options{}, pairs("a")...)
	stream := f.start(ledger.Entry{Unit: 1, State: []byte("range")})
	split, _ := f.claim(1)
	f.must(f.apply(split, change.Delta{Upserts: rows("1|abandoned")}))
	f.must(stream.Plan(f.ctx, []ledger.Entry{{}}))
	f.want()
	if err := split.Commit(f.ctx, ledger.Entry{Unit: 1}); !errors.Is(err, task.ErrFenced) {
		t.Errorf("got %v, want task.ErrFenced", err)
	}
	if records, err := f.journal.Read(f.ctx, "doris/0000000001/"); err != nil || len(records) > 0 {
		t.Errorf("the journal still has %d records of it: %v", len(records), err)
	}
}
