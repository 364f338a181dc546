package kafka

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
)

func update(old, now change.Row) change.Change {
	return change.Change{Op: change.Update, Old: old, New: now}
}

func (f *fixture) truncateForCopy(w *writer) error {
	truncation := change.Change{Op: change.Truncate, Txn: &change.Txn{Time: time.Now()}}
	return w.Write(f.Context(), sink.Events{Buffer: change.Lend(truncation), Copied: true})
}

func TestTruncateDeletesEveryRow(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		parameters string
		table      change.Table
		ops        string // empty if they are in several partitions
	}{
		{"", orders, "ccccd-d-d-d-tc"},
		{"truncate=deletes&tombstones.on.delete=false", orders, "ccccddddc"},
		{"compact=true", orders, "ccccd-d-d-d-c"},
		{"partitions=3&format=json-schemaless", orders, ""},
		{"partitions=3&compact=true", keyless(), "ccccddddtc"},
	} {
		t.Run(c.parameters, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, c.parameters)
			f.table = c.table
			w := f.start()
			f.must(f.commit(w, inserts(2)...))
			f.must(f.write(w, insert("7", "rolled back")))
			f.must(w.Rollback(f.Context()))
			f.must(f.commit(w, insert("8", "same transaction"), insert("9", "same transaction"), truncate, insert("1", "kept")))
			if c.ops != "" {
				f.wantOps(c.ops)
			} else if slices.ContainsFunc(f.topics.Events(t, f.topic()), func(e rig.Event) bool { return e.Op == "t" }) {
				t.Fatal("a truncate event could overtake the rows of other partitions")
			}
			f.wantConsumed("1 | kept")
			f.cluster.Compact()
			f.wantRows("1 kept")
		})
	}
}

func TestTruncateOfATopicThatHasExpired(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "partitions=2")
	w := f.start()
	f.must(f.commit(w, inserts(20)...))
	f.must(f.cluster.DeleteRecords(f.topic(), 0, 2))
	wantStop(t, f.write(w, truncate), "public.orders", f.topic(), "truncate=event")

	f.sink = sinkAt(t, f.topics.JobURL(f.topics.Addr())+"&truncate=event")
	f.must(f.commit(f.start(), truncate, insert("1", "kept")))
	f.wantRows("1 kept")
}

func TestCopyEmptiesATopicOfAnotherFormatAndRepeatsNoValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "compact=true&partitions=2")
	f.must(f.commit(f.start(), insert("1", "secret"), insert("2", "secret")))
	_, err := f.topics.Admin.UpdatePartitions(f.Context(), 5, f.topic())
	f.must(err)
	f.sink = sinkAt(t, f.topics.JobURL(f.topics.Addr())+"&format=json-schemaless")
	w, _ := f.claim(task.Stream)
	wantStop(t, f.use(w), "another format", "baton resync")

	w = f.start()
	f.must(f.truncateForCopy(w))
	f.must(f.commit(w, insert("1", "masked")))
	f.wantConsumed("1 | masked")
	f.wantRows("1 masked")
	for _, e := range f.topics.Events(t, f.topic()) {
		if e.Op == "d" && strings.Contains(string(e.Value), "secret") {
			t.Fatalf("a delete repeats an old value: %s", e.Value)
		}
	}
}

func TestAddedPartitionsMoveNoKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "partitions=2")
	f.must(f.commit(f.start(), inserts(20)...))
	_, err := f.topics.Admin.UpdatePartitions(f.Context(), 7, f.topic())
	f.must(err)
	w, _ := f.claim(task.Stream)
	f.must(f.use(w))
	for _, c := range inserts(20) {
		f.must(f.write(w, change.Change{Op: change.Delete, Old: c.New}))
	}
	f.must(f.commit(w))
	f.wantConsumed("")
}

// It is not parallel, since it changes the budget.
func TestVerifyFindsUnloggedValuesThroughKeyChangesAndFiles(t *testing.T) {
	defer func(usual int) { foldBytes = usual }(foldBytes)
	foldBytes = 4 << 10
	f := newFixture(t, "partitions=3&format=json-schemaless")
	w := f.start()
	var want []string
	for i := range 300 {
		id, moved, movedAgain := fmt.Sprint(i), fmt.Sprint(1000+i), fmt.Sprint(2000+i)
		f.must(f.write(w, insert(id, "first"), update(nil, row(id, "large"+id)), update(nil, row(id, "?"))))
		if i%2 == 0 {
			f.must(f.write(w, update(row(id, "?"), row(moved, "?")), update(row(moved, "?"), row(movedAgain, "?")), insert(id, "new")))
			want = append(want, movedAgain+" large"+id, id+" new")
		} else {
			want = append(want, id+" large"+id)
		}
	}
	f.must(f.commit(w))
	f.wantRows(want...)
}

func TestVerifyRefusesRecordsThatAreNoEvents(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	w := f.start()
	f.must(f.topics.Consumer(t).ProduceSync(f.Context(), &kgo.Record{Topic: f.topic(), Value: []byte("hello")}).FirstErr())
	wantStop(t, f.write(w, truncate), f.topic(), "offset 0", "not a change event")
}

func withColumn(before change.Table, fill string) change.Alteration {
	after := before
	after.Columns = slices.Clone(before.Columns)
	after.Columns[1].Name = "remark"
	after.Columns = append(after.Columns, change.Column{Name: "count", Type: change.Type{Kind: change.Int, Size: 64}, Native: change.Native{Type: "bigint"}})
	return change.Alteration{Before: before, After: after, Origins: []change.Origin{{Column: 0}, {Column: 1}, {Column: -1, Fill: row(fill)}}}
}

func TestAlterationIsAnnouncedOnceAndAppliesToEarlierEvents(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	w := f.start()
	f.must(f.commit(w, insert("1", "old")))
	alteration := withColumn(orders, "5")
	for range 2 {
		f.must(w.Alter(f.Context(), alteration))
	}
	f.table = alteration.After
	f.must(f.use(w))
	f.must(f.commit(w, insert("2", "new", "6")))
	f.wantRows("1 old 5", "2 new 6")
	announced := f.topics.Events(t, f.topics.Prefix)
	if len(announced) != 1 {
		t.Fatalf("the change was announced %d times", len(announced))
	}
	f.must(rig.Mentions(string(announced[0].Value), `RENAME COLUMN \"note\" TO \"remark\"`, `ADD COLUMN \"count\" bigint DEFAULT '5'`, `"type":"ALTER"`))
}

func TestAlterationThatChangesKeysNeedsACopy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	w := f.start()
	wider, renamed := orders, orders
	wider.Columns = slices.Clone(orders.Columns)
	wider.Columns[0].Type.Size, renamed.Name.Name = 64, "sales"
	for _, after := range []change.Table{wider, renamed} {
		if err := w.Alter(f.Context(), change.ByName(orders, after)); !errors.Is(err, sink.ErrNeedsCopy) {
			t.Fatalf("got %v, want sink.ErrNeedsCopy", err)
		}
	}
}

func TestAvro(t *testing.T) {
	t.Parallel()
	registry := srfake.New(srfake.WithAuth("Basic dXNlcjpvcGVuc2VzYW1l"))
	t.Cleanup(registry.Close)
	f := newFixture(t, "format=avro&partitions=2&schema.registry.user=user&schema.registry.password=opensesame&schema.registry.url="+registry.URL())
	f.must(f.inspect())
	wrong := *f
	wrong.sink = sinkAt(t, strings.Replace(f.topics.JobURL(f.topics.Addr()), "opensesame", "wrong", 1))
	f.wantProblem(wrong.inspect(), "schema.registry.password")
	w := f.start()
	f.must(f.commit(w, insert("1", "gone"), truncate, insert("2", "é😀"), update(nil, row("2", "?"))))
	f.wantRows(`2 é\uD83D\uDE00`)
	for _, subject := range []string{f.topic() + "-key", f.topic() + "-value"} {
		if !registry.SubjectExists(subject) {
			t.Errorf("the registry has no subject %s", subject)
		}
	}
	registry.Intercept(func(response http.ResponseWriter, _ *http.Request) bool {
		http.Error(response, `{"error_code":409,"message":"incompatible"}`, http.StatusConflict)
		return true
	})
	wantStop(t, w.Alter(f.Context(), withColumn(orders, "5")), f.topic()+"-value", "compatibility")
}

func TestRecordOverTheLimitStopsUntilThatIsRaised(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "topic.max.message.bytes=5000")
	large := insert("42", strings.Repeat("x", 2<<20))
	w := f.start()
	wantStop(t, f.write(w, insert("1", "small"), large), "public.orders", `id="42"`, "max.message.bytes=5000", "max.message.bytes=4194304")
	f.must(w.Rollback(f.Context()))

	limit := "4194304"
	_, err := f.topics.Admin.AlterTopicConfigs(f.Context(), []kadm.AlterConfig{{Name: maxMessageBytes, Value: &limit}}, f.topic())
	f.must(err)
	f.must(f.commit(f.start(), insert("1", "small"), large))
	f.wantOps("cc")
}

func TestDeletedTopicStopsTheJob(t *testing.T) {
	t.Parallel()
	for _, madeAgain := range []bool{false, true} {
		t.Run(fmt.Sprint("made again: ", madeAgain), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "")
			w := f.start()
			f.must(f.commit(w, insert("1", "a")))
			stored := f.lsn
			f.must(f.cluster.DeleteTopic(f.topic()))
			if madeAgain {
				f.must(f.cluster.CreateTopic(f.topic(), 1, nil))
			}
			wantStop(t, f.commit(w, insert("2", "b")), f.topic(), "deleted", "baton resync")
			successor, entry := f.claim(task.Stream)
			if entry.Position != stored {
				t.Fatalf("the checkpoint has moved to %v", entry.Position)
			}
			wantStop(t, f.use(successor), f.topic(), "deleted")
			f.must(f.commit(f.start(), insert("1", "copied again")))
		})
	}
}

func TestAbortedEventsAreSkippedInATopicOfSeveralFetches(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "compression=none")
	w := f.start()
	f.must(f.write(w, insert("1", "aborted")))
	f.must(w.Rollback(f.Context()))
	f.must(f.commit(w, inserts(200)[2:]...))
	f.must(f.commit(w, truncate))
	f.wantConsumed("")
}
