package store

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open(tb testing.TB) *Store {
	tb.Helper()
	etcd, err := Embed(tb.TempDir())
	check(tb, err)
	tb.Cleanup(func() { check(tb, etcd.Close()) })
	return New(etcd.Client)
}

func ended(job uuid.UUID, generation, root task.Generation, path ...string) scheduler.Task {
	return scheduler.Task{
		ID: task.ID{Job: job, Generation: generation}, Root: root, Path: append([]string{"shop"}, path...),
		Outcome: task.Released, EndedAt: time.Unix(int64(generation), 0).UTC(),
	}
}

func TestRecordsComeBackAndGoWithTheirJob(t *testing.T) {
	s, id := open(t), uuid.New()
	spec, err := job.FromProto(&batonv1.JobSpec{Name: "shop", From: "postgres://u:p%40ss@db/shop", To: "postgres://db/replica", Tables: []string{"a.*"}})
	check(t, err)
	live, orphan := ended(id, 3, 1, "stream"), ended(id, 2, 1, "stream")
	live.Outcome, live.Handoff, orphan.Orphaned = "", scheduler.Handoff{Reason: "moving", To: "b"}, true
	want := scheduler.Records{
		Issued:  3,
		Jobs:    []scheduler.Job{{ID: id, Spec: spec, Standing: scheduler.Paused, Position: offsets.Stored{Position: offsets.LSN(9)}}},
		Tasks:   []scheduler.Task{orphan, live},
		Readers: []scheduler.Reader{{Process: scheduler.Process{Name: "a/1", Incarnation: "x"}, Draining: true}},
		Copies:  []scheduler.TableCopy{{Job: id, Progress: task.TableCopy{Table: "a/b", Rows: 5}}},
	}
	for unit := range task.Unit(3 * maxTxnOps) {
		want.Splits = append(want.Splits, scheduler.Split{Job: id, Unit: unit + 1, Path: []string{strings.Repeat("x", 2*maxTxnBytes/maxTxnOps)}})
	}
	changes := want
	changes.Jobs = append([]scheduler.Job{{ID: id, Spec: spec}}, want.Jobs...) // of two versions, the last counts
	changes.Tasks = append([]scheduler.Task{ended(id, 1, 1, "stream")}, want.Tasks...)
	check(t, s.Save(t.Context(), changes))
	check(t, s.Journal(id).Write(t.Context(), live.ID, task.Record{Key: "k", Value: []byte("v")}))
	got, err := s.Load(t.Context())
	check(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("loaded %d splits, %+v and %+v", len(got.Splits), got.Jobs, got.Tasks)
	}

	check(t, s.Save(t.Context(), scheduler.Records{Tasks: want.Tasks, Dropped: []uuid.UUID{id}}))
	if left, err := s.kv.Get(t.Context(), "/", clientv3.WithPrefix(), clientv3.WithKeysOnly()); err != nil || len(left.Kvs) != 2 {
		t.Fatalf("want only the counter and the reader, got %v, %v", left, err)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	s := open(t)
	_, err := s.kv.Put(t.Context(), issuedKey, string(rune(format+1))+"7")
	check(t, err)
	if _, err := s.Load(t.Context()); err == nil || !strings.Contains(err.Error(), "newer version") {
		t.Fatalf("got %v", err)
	}
}

func TestLineage(t *testing.T) {
	s, id := open(t), uuid.New()
	running := ended(id, 2, 2, "stream")
	running.Outcome = ""
	check(t, s.Save(t.Context(), scheduler.Records{Tasks: []scheduler.Task{
		running, ended(id, 9, 9, "copy", "a", "1"), ended(id, 16, 9, "copy", "a", "1"), ended(id, 10, 10, "copy", "a", "2"),
		ended(id, 11, 11, "copy", "a/1"), ended(id, 12, 12, "copy", "ab", "1"), ended(uuid.New(), 13, 13, "copy", "a", "1"),
	}}))
	expect := func(read func(from string) (Page, error), want ...task.Generation) {
		t.Helper()
		var got []task.Generation
		for from, more := "", true; more; more = from != "" {
			page, err := read(from)
			check(t, err)
			for _, record := range page.Tasks {
				got = append(got, record.ID.Generation)
			}
			from = page.Next
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got generations %v, want %v", got, want)
		}
	}
	family := func(from string) (Page, error) { return s.Family(t.Context(), id, 9, from, 1) }
	expect(family, 9, 16)
	expect(func(from string) (Page, error) { return s.Under(t.Context(), id, []string{"copy", "a"}, from, 2) }, 9, 16, 10)

	check(t, s.Prune(t.Context(), time.Unix(15, 0)))
	expect(family, 16)
	expect(func(from string) (Page, error) { return s.Under(t.Context(), id, nil, from, 10) }, 16, 2)

	for _, bad := range []scheduler.Task{ended(id, 20, 0, "stream"), ended(id, 20, 20), ended(id, 20, 20, make([]string, scheduler.MaxPathDepth)...)} {
		if s.Save(t.Context(), scheduler.Records{Tasks: []scheduler.Task{bad}}) == nil {
			t.Errorf("stored a task with root %d and path %q", bad.Root, bad.Path)
		}
	}
}

func TestJournalWritesAllOrNothing(t *testing.T) {
	s, id := open(t), uuid.New()
	owner := ended(id, 1, 1, "stream")
	owner.Outcome = ""
	check(t, s.Save(t.Context(), scheduler.Records{Tasks: []scheduler.Task{owner}}))
	records := make([]task.Record, maxJournalRecords+1)
	for i := range records {
		records[i] = task.Record{Key: fmt.Sprint(i), Value: []byte("v")}
	}
	write := func(writer task.ID, records []task.Record, wantErr error, wantStored int) {
		t.Helper()
		writeErr := s.Journal(id).Write(t.Context(), writer, records...)
		stored, err := s.Journal(id).Read(t.Context(), "")
		if !errors.Is(writeErr, wantErr) || err != nil || len(stored) != wantStored {
			t.Fatalf("the write got %v; then read %d records, %v", writeErr, len(stored), err)
		}
	}
	write(owner.ID, records, ErrTooLarge, 0)
	write(task.ID{Job: id, Generation: 2}, records[:1], task.ErrFenced, 0)
	write(owner.ID, records[1:], nil, maxJournalRecords)
	check(t, s.Save(t.Context(), scheduler.Records{Tasks: []scheduler.Task{ended(id, 1, 1, "stream")}}))
	write(owner.ID, []task.Record{{Key: "1"}}, task.ErrFenced, maxJournalRecords)
}

// BenchmarkLineage reads one family, and one page under a table, among ever more tasks of the same job.
func BenchmarkLineage(b *testing.B) {
	const attempts, perTable, pageSize = 5, 100, 50
	for _, count := range []task.Generation{5_000, 50_000} {
		b.Run(fmt.Sprint(count, "_tasks"), func(b *testing.B) {
			s, id := open(b), uuid.New()
			var history scheduler.Records
			for i := range count {
				history.Tasks = append(history.Tasks, ended(id, i+1, i-i%attempts+1, "copy", fmt.Sprint("table", i/perTable), fmt.Sprint(i/attempts)))
			}
			check(b, s.Save(b.Context(), history))
			measure := func(name string, want int, read func() (Page, error)) {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						if page, err := read(); err != nil || len(page.Tasks) != want {
							b.Fatalf("read %d tasks, %v", len(page.Tasks), err)
						}
					}
				})
			}
			measure("family", attempts, func() (Page, error) { return s.Family(b.Context(), id, count/2+1, "", pageSize) })
			measure("page", pageSize, func() (Page, error) { return s.Under(b.Context(), id, []string{"copy", "table25"}, "", pageSize) })
		})
	}
}
