package interop

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/clickhouse"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// loader drives a ClickHouse sink through a proxy that can hold a request back.
type loader struct {
	t       *testing.T
	db      rig.ClickHouse
	sink    sink.Store
	journal *sinktest.Journal
	id      task.ID
	// before, if set, is called with each statement before it is passed on.
	before atomic.Pointer[func(statement string)]
}

func newLoader(t *testing.T, server string) *loader {
	l := &loader{t: t, db: rig.NewClickHouse(t, server), journal: sinktest.NewJournal(), id: task.ID{Job: uuid.New()}}
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: l.db.Addr()})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if before := l.before.Load(); before != nil {
			(*before)(r.URL.Query().Get("query") + string(body))
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	location, err := job.ParseURL(l.db.JobURL(proxy.Listener.Addr().String()))
	rig.Must(t, err)
	l.sink = clickhouse.New(&job.Spec{To: location}, l.journal)
	return l
}

func (l *loader) claim(unit task.Unit, use ...change.Table) sink.TableWriter {
	l.t.Helper()
	l.id.Unit, l.id.Generation = unit, l.id.Generation+1
	l.journal.Assign(l.id)
	w, _, err := l.sink.Claim(l.t.Context(), l.id)
	rig.Must(l.t, err)
	l.t.Cleanup(w.Close)
	rig.Must(l.t, w.Use(l.t.Context(), use))
	return w
}

// start makes the table, and plans one split.
func (l *loader) start(table change.Table) sink.TableWriter {
	l.t.Helper()
	w := l.claim(task.Stream)
	rig.Must(l.t, sinktest.CreateAndPlan(l.t.Context(), w, []change.Table{table}, []ledger.Entry{{}, {Unit: 1}}))
	rig.Must(l.t, w.Use(l.t.Context(), []change.Table{table}))
	return w
}

func commit(ctx context.Context, w sink.TableWriter, delta change.Delta) error {
	if err := w.Apply(ctx, &change.Batch{Replay: true, Deltas: []*change.Delta{&delta}}); err != nil {
		return err
	}
	return w.Commit(ctx, ledger.Entry{})
}

// freeze starts a call, and holds back its first statement that has a phrase. Thaw lets that go, and returns the call's error.
func (l *loader) freeze(phrase string, call func() error) (thaw func() error) {
	held, released, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	release := sync.OnceFunc(func() { close(released) })
	l.t.Cleanup(release)
	l.before.Store(new(func(statement string) {
		if strings.Contains(statement, phrase) {
			l.before.Store(nil)
			close(held)
			<-released
		}
	}))
	go func() { result <- call() }()
	select {
	case <-held:
	case err := <-result:
		l.t.Fatalf("no statement had %q, and the call gave %v", phrase, err)
	}
	return func() error {
		release()
		return <-result
	}
}

func (l *loader) requireCutOff(err error) {
	l.t.Helper()
	if err == nil || fault.NeedsPerson(err) {
		l.t.Fatalf("got %v, want the error of a task that was replaced", err)
	}
}

// pairsOf packs rows whose values are separated by |. A question mark is an unchanged value.
func pairsOf(each ...string) (rows []change.Row) {
	for _, values := range each {
		var row change.Row
		for value := range strings.SplitSeq(values, "|") {
			if value == "?" {
				row = row.AppendValue(change.Value{State: change.Unchanged})
			} else {
				row = row.AppendString(value)
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func keyedTable(more ...change.Column) change.Table {
	return change.Table{Name: change.Name{Schema: "shop", Name: "t"}, Key: []int{0}, Columns: append([]change.Column{
		{Name: "id", Type: change.Type{Kind: change.Int, Size: 64}}, {Name: "v", Type: change.Type{Kind: change.Text}},
	}, more...)}
}

const selectPairs = "SELECT id, v FROM t FINAL ORDER BY id, v"

func TestClickHouseWriter(t *testing.T) {
	server := servers.ClickHouse(t)
	for name, test := range map[string]func(*testing.T, *loader){
		"LateInsert": lateInsert, "LateSplit": lateSplit, "LateDefinitions": lateDefinitions, "RunningInsert": runningInsert,
		"VersionsFromTheFuture": versionsFromTheFuture, "TooManyParts": tooManyParts, "AlteredByTheUser": alteredByTheUser, "Scopes": scopes,
	} {
		t.Run(name, func(t *testing.T) { test(t, newLoader(t, server)) })
	}
}

// A higher version could not keep this row out, since the successor never writes its key.
func lateInsert(t *testing.T, l *loader) {
	stale := l.start(keyedTable())
	thaw := l.freeze("INSERT INTO", func() error { return commit(t.Context(), stale, change.Delta{Upserts: pairsOf("1|stale", "2|stale")}) })
	rig.Must(t, commit(t.Context(), l.claim(task.Stream, keyedTable()), change.Delta{Truncate: true, Upserts: pairsOf("1|owner")}))
	l.requireCutOff(thaw())
	rig.Expect(t, l.db, selectPairs, "1 | owner")
}

func lateSplit(t *testing.T, l *loader) {
	stream := l.start(keyedTable())
	stale := l.claim(1, keyedTable())
	thaw := l.freeze("INSERT INTO", func() error { return commit(t.Context(), stale, change.Delta{Inserts: pairsOf("1|stale", "2|stale")}) })
	rig.Must(t, commit(t.Context(), l.claim(1, keyedTable()), change.Delta{Inserts: pairsOf("1|copied", "3|copied")}))
	// The stream has the lowest generation of the three.
	rig.Must(t, commit(t.Context(), stream, change.Delta{Upserts: pairsOf("1|streamed")}))
	l.requireCutOff(thaw())
	rig.Expect(t, l.db, selectPairs, "1 | streamed\n3 | copied")
}

func lateDefinitions(t *testing.T, l *loader) {
	table, ctx := keyedTable(), t.Context()
	narrow, moved, shadow := table, table, table
	narrow.Columns, moved.Name.Name, shadow.Name = table.Columns[:1], "moved", l.sink.Shadow(l.id.Job, 1, table.Name)
	shadow.Replaces = &table
	w := l.start(table)
	rig.Must(t, commit(ctx, w, change.Delta{Upserts: pairsOf("1|kept")}))
	for _, late := range []struct {
		phrase string
		call   func(sink.TableWriter) error
	}{
		{"RENAME TABLE", func(w sink.TableWriter) error { return w.Create(ctx, []change.Table{shadow}) }},
		{"DROP COLUMN", func(w sink.TableWriter) error { return w.Alter(ctx, change.ByName(table, narrow)) }},
		{"RENAME TABLE", func(w sink.TableWriter) error { return w.Alter(ctx, change.ByName(table, moved)) }},
		{"EXCHANGE", func(w sink.TableWriter) error { return w.Swap(ctx, shadow.Name, table, table) }},
		{"RENAME TABLE", func(w sink.TableWriter) error { return w.Discard(ctx, shadow.Name) }},
	} {
		stale := w
		thaw := l.freeze(late.phrase, func() error { return late.call(stale) })
		w = l.claim(task.Stream)
		const definitions = "SELECT create_table_query FROM system.tables WHERE database = currentDatabase() ORDER BY name"
		before := rig.Format(l.db.Exec(t, definitions))
		l.requireCutOff(thaw())
		rig.Expect(t, l.db, definitions, before)
		rig.Expect(t, l.db, selectPairs, "1 | kept")
		rig.Must(t, w.Create(ctx, []change.Table{shadow}))
	}
}

// An insert that has passed its guard must have ended by the time that its successor's claim returns.
func runningInsert(t *testing.T, l *loader) {
	stale := l.start(keyedTable())
	l.db.Exec(t, "ALTER TABLE t ADD COLUMN slow UInt8 DEFAULT sleepEachRow(2)")
	result := make(chan error, 1)
	go func() { result <- commit(t.Context(), stale, change.Delta{Upserts: pairsOf("1|stale")}) }()
	const running = "SELECT count() FROM system.processes WHERE current_database = currentDatabase() AND query LIKE 'INSERT INTO `t`%'"
	rig.Await(t, l.db, running, "1")
	l.claim(task.Stream)
	rig.Expect(t, l.db, running, "0")
	before := rig.Format(l.db.Exec(t, selectPairs))
	l.requireCutOff(<-result)
	rig.Expect(t, l.db, selectPairs, before)
}

func versionsFromTheFuture(t *testing.T, l *loader) {
	w := l.start(keyedTable())
	l.db.Exec(t, "INSERT INTO t VALUES (1, 'by a fast clock', 9000000000000000000, 0), (2, 'likewise', 9000000000000000007, 0)")
	rig.Must(t, commit(t.Context(), w, change.Delta{Upserts: pairsOf("1|later"), Deletes: pairsOf("2")}))
	rig.Expect(t, l.db, selectPairs, "1 | later")
}

func tooManyParts(t *testing.T, l *loader) {
	w := l.start(keyedTable())
	l.db.Exec(t, "ALTER TABLE t MODIFY SETTING parts_to_throw_insert = 2")
	l.db.Exec(t, "SYSTEM STOP MERGES t")
	for _, id := range []string{"1", "2"} {
		for range 3 { // the batches of one commit make one part
			rig.Must(t, w.Apply(t.Context(), &change.Batch{Replay: true, Deltas: []*change.Delta{{Upserts: pairsOf(id + "|a")}}}))
		}
		rig.Must(t, w.Commit(t.Context(), ledger.Entry{}))
	}
	attempts, waited := 0, false
	l.before.Store(new(func(statement string) {
		if !strings.HasPrefix(statement, "INSERT") {
			return
		}
		if attempts++; attempts == 2 {
			waited = w.Extras().Working(t.Context())
			_, _ = l.db.Query(t.Context(), "ALTER TABLE t RESET SETTING parts_to_throw_insert")
		}
	}))
	rig.Must(t, commit(t.Context(), w, change.Delta{Upserts: pairsOf("3|b")}))
	if attempts != 2 || !waited {
		t.Errorf("the insert took %d attempts, and Working was %t", attempts, waited)
	}
	rig.Expect(t, l.db, selectPairs, "1 | a\n2 | a\n3 | b")
}

func alteredByTheUser(t *testing.T, l *loader) {
	w := l.start(keyedTable())
	l.db.Exec(t, "ALTER TABLE t MODIFY COLUMN v Nullable(Int8)")
	l.requireCutOff(commit(t.Context(), w, change.Delta{Upserts: pairsOf("1|300")}))
	rig.Expect(t, l.db, selectPairs, "")
	if err := l.claim(task.Stream).Use(t.Context(), []change.Table{keyedTable()}); !fault.NeedsPerson(err) {
		t.Fatalf("got %v, want a stop", err)
	}

	for engine, phrase := range map[string]string{
		"MergeTree ORDER BY id":                                        "is a MergeTree",
		"ReplacingMergeTree(n) ORDER BY id":                            "a version and a delete mark",
		"ReplacingMergeTree(n, gone) ORDER BY (id, day)":               "has day in its sorting key",
		"ReplacingMergeTree(n, gone) ORDER BY id % 10":                 "not sorted by the columns",
		"ReplacingMergeTree(n, gone) PARTITION BY day ORDER BY id":     "partitioned by day",
		"ReplacingMergeTree(n, gone) PARTITION BY id % 10 ORDER BY id": "",
	} {
		l.db.Exec(t, "CREATE OR REPLACE TABLE own (id Int64, v LowCardinality(Nullable(String)), day Date, n UInt64, gone UInt8) ENGINE = "+engine)
		table := keyedTable()
		table.Name.Name = "own"
		inspection, err := l.sink.Inspect(t.Context(), l.id, []change.Table{table})
		rig.Must(t, err)
		if err := inspection.Findings.Err(); (err == nil) != (phrase == "") || err != nil && !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s gives %v, want %q", engine, err, phrase)
		}
	}
}

// scopes has a table that keeps deleted rows, and that holds another job's too.
func scopes(t *testing.T, l *loader) {
	table := keyedTable(
		change.Column{Name: change.DeletedColumn, Type: change.Type{Kind: change.Bool}, NotNull: true},
		change.Column{Name: change.CommittedAtColumn, Type: change.Type{Kind: change.Instant, Scale: 6}},
		change.Column{Name: change.SourceColumn, Type: change.Type{Kind: change.Text}})
	table.Key, table.Scope = []int{0, 4}, change.Scope{Source: "eu", Undeleted: true}
	w, ctx := l.start(table), t.Context()
	l.db.Exec(t, "INSERT INTO t VALUES (1, 'theirs', false, NULL, 'us', 1, 0)")
	const all = "SELECT id, v, _baton_deleted, toYear(_baton_committed_at) FROM t FINAL ORDER BY _baton_source, id"
	rig.Must(t, commit(ctx, w, change.Delta{Upserts: pairsOf("1|a|f|2001-01-01 00:00:00+00|eu", "2|b|f|2001-01-01 00:00:00+00|eu")}))
	rig.Must(t, commit(ctx, w, change.Delta{Updates: pairsOf("1|?|t|2002-01-01 00:00:00+00|eu", "9|?|t|2002-01-01 00:00:00+00|eu")}))
	rig.Expect(t, l.db, all, "1 | a | true | 2002\n2 | b | false | 2001\n1 | theirs | false | NULL")
	rig.Must(t, commit(ctx, w, change.Delta{MarkDeletedAt: []byte("2003-01-01 00:00:00+00"), Upserts: pairsOf("3|c|f|2003-01-01 00:00:00+00|eu")}))
	rig.Expect(t, l.db, all, "1 | a | true | 2002\n2 | b | true | 2003\n3 | c | false | 2003\n1 | theirs | false | NULL")

	table.Scope.Undeleted = false
	wider := table
	wider.Columns = slices.Concat(table.Columns[:5], []change.Column{{Name: "level", Type: change.Type{Kind: change.Float, Size: 64}}})
	addition := change.ByName(table, wider)
	addition.Origins[5].Fill = pairsOf("0.1")[0]
	rig.Must(t, w.Alter(ctx, addition))
	rig.Expect(t, l.db, "SELECT _baton_source, level, count() FROM t FINAL GROUP BY ALL ORDER BY ALL", "eu | 0.1 | 3\nus | NULL | 1")

	rig.Must(t, w.Use(ctx, []change.Table{wider}))
	rig.Must(t, commit(ctx, w, change.Delta{Truncate: true}))
	rig.Expect(t, l.db, selectPairs, "1 | theirs")
}
