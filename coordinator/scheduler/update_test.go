package scheduler

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

var orders, users = change.Name{Schema: "public", Name: "orders"}, change.Name{Schema: "public", Name: "users"}

func TestEveryOtherKeyRestartsTheJobsTasks(t *testing.T) {
	edits := map[string]func(*batonv1.JobSpec){
		"from":                 func(spec *batonv1.JobSpec) { spec.From += "?sslmode=require" },
		"to":                   func(spec *batonv1.JobSpec) { spec.To = "doris://db3/replica" },
		"tables":               func(spec *batonv1.JobSpec) { spec.Tables = []string{"t"} },
		"exclude":              func(spec *batonv1.JobSpec) { spec.Exclude = []string{"t"} },
		"exclude_columns":      func(spec *batonv1.JobSpec) { spec.ExcludeColumns = []string{"t.c"} },
		"rename":               func(spec *batonv1.JobSpec) { spec.Rename = map[string]string{"a": "b"} },
		"copy_rows_per_second": func(spec *batonv1.JobSpec) { spec.CopyRowsPerSecond = 1 },
		"task_timeout":         func(spec *batonv1.JobSpec) { spec.TaskTimeout = durationpb.New(time.Hour) },
		"setup_timeout":        func(spec *batonv1.JobSpec) { spec.SetupTimeout = durationpb.New(time.Hour) },
		"table_properties":     func(spec *batonv1.JobSpec) { spec.TableProperties = map[string]string{"replication_num": "1"} },
		"names":                func(spec *batonv1.JobSpec) { spec.Names = "lower" },
		"columns":              func(spec *batonv1.JobSpec) { spec.Columns = map[string]*batonv1.ColumnOptions{"t.c": {Mask: "redact"}} },
		"mask_key":             func(spec *batonv1.JobSpec) { spec.MaskKey = "key" },
		"where":                func(spec *batonv1.JobSpec) { spec.Where = map[string]string{"t": "c > 0"} },
		"unfit_values":         func(spec *batonv1.JobSpec) { spec.UnfitValues = map[string]string{"nul": "nearest"} },
	}
	fields := (&batonv1.JobSpec{}).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		key := string(fields.Get(i).Name())
		if slices.Contains([]string{"name", "mode", "publication", "schema", "write", "source_id", "copy_parallelism"}, key) {
			continue
		}
		t.Run(key, func(t *testing.T) {
			if edits[key] == nil {
				t.Fatal("this key is new: add a change to it here, or list it in fixedKeys")
			}
			s := newScript(t, "a")
			toDoris := func(spec *batonv1.JobSpec) { spec.To = "doris://db2/replica" }
			s.jobs[s.shop].Spec = s.spec("shop", toDoris)
			s.expect("start 1 on a")
			s.order(1, 1, 1)
			s.expect("start 2 on a")
			updated := s.spec("shop", func(spec *batonv1.JobSpec) { toDoris(spec); edits[key](spec) })
			s.ok(s.Update(updated))
			s.order(1, 2, 1) // too late
			s.finish(2, task.Failed)
			s.finish(1, task.Released)
			s.expect("release 2", "release 1", "start 3 on a")
			s.order(3, 1, 1)
			s.expect("start 4 on a")
			if stale := updated.ChangedKeys(new(s.starts[4].Spec)); len(stale) > 0 {
				t.Errorf("the split has the old %v", stale)
			}
		})
	}
}

func TestParallelismChangesWithoutARelease(t *testing.T) {
	s := newScript(t, "a")
	limit := func(splits uint32, tables ...string) {
		s.ok(s.Update(s.spec("shop", func(spec *batonv1.JobSpec) { spec.CopyParallelism, spec.Tables = splits, tables })))
	}
	limit(1, "a", "b")
	s.expect("start 1 on a")
	s.order(1, 1, 1, 2, 3, 4, 5)
	s.expect("start 2 on a")
	limit(3, "b", "a")
	s.expect("start 3 on a", "start 4 on a")
	limit(1, "a", "b")
	s.finish(2, task.Completed)
	s.finish(3, task.Completed)
	s.expect()
	s.finish(4, task.Completed)
	s.expect("start 5 on a")
}

func TestASnapshotKeepsItsTablesAndTakesNoResync(t *testing.T) {
	s := newScript(t)
	s.Create([16]byte{1}, s.spec("once", func(spec *batonv1.JobSpec) { spec.Mode = batonv1.Mode_MODE_SNAPSHOT }))
	err := s.Update(s.spec("once", func(spec *batonv1.JobSpec) { spec.Mode, spec.Tables = batonv1.Mode_MODE_SNAPSHOT, []string{"t"} }))
	if _, resyncErr := s.Resync("once", orders); !errors.Is(err, ErrRefused) || !errors.Is(resyncErr, ErrRefused) {
		t.Errorf("got %v and %v", err, resyncErr)
	}
}

func (s *script) resync(table change.Name) {
	s.Helper()
	_, err := s.Resync("shop", table)
	s.ok(err)
}

func (s *script) expectResyncs(generation task.Generation, want string) {
	s.Helper()
	if got := fmt.Sprint(s.starts[generation].Resyncs); got != want {
		s.Fatalf("task %d got the resyncs %s, want %s", generation, got, want)
	}
}

func TestResyncOfATable(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.order(1, 1, 1)
	s.expect("start 2 on a")
	s.resync(orders)
	s.finish(1, task.Failed)
	s.expect("release 1", "start 4 on a") // the split goes on
	s.expectResyncs(4, "[{3 public.orders false}]")

	s.finish(2, task.Completed)
	s.finish(4, task.Failed)
	s.resync(users)
	s.expect("start 6 on a")
	s.expectJob(Active, "")

	s.ok(s.Pause("shop"))
	s.finish(6, task.Released)
	s.resync(orders)
	s.expect("release 6")
	s.ok(s.Resume("shop"))
	s.expect("start 8 on a")
	s.expectResyncs(8, "[{5 public.users false} {7 public.orders false}]")
}

func TestRepairKeepsThePositionAndEarlierResyncs(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	s.progress(1, task.Progress{Position: offsets.LSN(90), Advanced: true})
	s.ok(s.Pause("shop"))
	s.finish(1, task.Released)
	for _, tables := range [][]change.Name{{orders, users}, nil, {orders}} {
		_, err := s.Repair("shop", tables)
		s.ok(err)
	}
	s.resync(users)
	_, err := s.Repair("shop", []change.Name{users})
	s.ok(err)
	s.ok(s.Resume("shop"))
	s.expect("release 1", "start 7 on a")
	s.expectResyncs(7, "[{3 . true} {4 public.orders true} {5 public.users false} {6 public.users true}]")
	if known := s.starts[7].Known; known != offsets.LSN(90) {
		t.Errorf("the new task was told %v", known)
	}
}

func TestResyncOfTheJobVoidsItsPosition(t *testing.T) {
	s := newScript(t, "a")
	s.resync(orders)
	s.expect("start 2 on a")
	s.progress(2, task.Progress{Position: offsets.LSN(90)})
	s.resync(change.Name{})
	s.progress(2, task.Progress{Position: offsets.LSN(91), Advanced: true})
	s.finish(2, task.Released)
	s.Synced(s.id(2), offsets.LSN(92), TableNotes{})
	s.expect("release 2", "start 4 on a")
	s.expectResyncs(4, "[{3 . false}]")
	s.progress(4, task.Progress{Position: offsets.LSN(91)}) // from the ledger
	s.progress(4, task.Progress{Position: offsets.LSN(5), Advanced: true})
	if known, now := s.starts[4].Known, s.expectJob(Active, "").Position.Position; known != nil || now != offsets.LSN(5) {
		t.Errorf("the new task was told %v, and the job is at %v", known, now)
	}
}

func TestAResyncThatWasOnlyPartlyStoredStillHappens(t *testing.T) {
	s := newScript(t, "a")
	s.expect("start 1 on a")
	before := s.stored[0]
	s.resync(orders)
	s.expect("release 1")
	after := s.stored[len(s.stored)-1]
	s.Scheduler = Restore(Records{Issued: after.Issued, Jobs: after.Jobs, Tasks: before.Tasks, Readers: before.Readers}, lease, s.now)
	s.expect("probe a", "release 1")
}
