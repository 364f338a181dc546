package coordinator_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func (c *cluster) wait() error {
	_, err := c.api.Wait(c.ctx, &batonv1.WaitRequest{Job: "shop"})
	return err
}

func TestApplyChecksOnlyANewJob(t *testing.T) {
	c := newCluster(t)
	_, err := c.api.Apply(c.ctx, &batonv1.ApplyRequest{})
	c.wantCode(codes.InvalidArgument, "name", err)

	c.pair.with(func() { c.pair.findings.Problemf("set it", "wal_level is \xff") })
	if refused := c.apply(spec("shop")); refused.GetJob() != nil || refused.GetFindings()[0].GetFix() != "set it" {
		t.Fatalf("preflight let through %v", refused)
	}
	c.wantCode(codes.NotFound, `"shop"`, c.wait())

	c.pair.with(func() { c.pair.findings[0].Advice = true })
	created := c.apply(spec("shop"))
	if !created.GetCreated() || len(created.GetFindings()) != 1 || created.GetJob().GetState() != batonv1.JobState_JOB_STATE_PENDING ||
		strings.Contains(created.String(), "secret") {
		t.Fatalf("got %v", created)
	}
	if again := c.apply(spec("shop")); again.GetCreated() || len(again.GetFindings()) != 0 || again.GetJob().GetId() != created.GetJob().GetId() {
		t.Fatalf("applying again gave %v", again)
	}
	other := spec("shop")
	other.Mode = batonv1.Mode_MODE_LATEST
	_, err = c.api.Apply(c.ctx, &batonv1.ApplyRequest{Spec: other})
	c.wantCode(codes.FailedPrecondition, "mode cannot change", err)
}

func TestWaitFollowsTheStreamToItsNextOwner(t *testing.T) {
	c := newCluster(t)
	c.apply(spec("shop"))
	waited := inBackground(c.wait)
	c.startReader("a")
	c.next().end(task.Interrupted, errors.New("connection reset"))
	second := c.next()
	if current := c.job(); current.GetState() != batonv1.JobState_JOB_STATE_RETRYING || current.GetError() != "connection reset" {
		t.Fatalf("got %v", current)
	}
	second.synced <- offsets.LSN(0x20)
	c.check(receive(c, waited))
	if position := c.job().GetPosition(); position != "0/20" {
		t.Fatalf("status shows %q just after the wait", position)
	}

	waited = inBackground(c.wait)
	second.end(task.Failed, errors.New("the slot is gone"))
	c.wantCode(codes.FailedPrecondition, "the slot is gone", receive(c, waited))
}

func TestPauseReturnsOnceTheTaskHasStopped(t *testing.T) {
	c := newCluster(t)
	c.startReader("a")
	c.apply(spec("shop"))
	first := c.next()
	first.streamAt(7)
	c.ok(c.api.Pause(c.ctx, &batonv1.PauseRequest{Job: "shop"}))
	c.wantHistory(task.Released)
	c.wantCode(codes.FailedPrecondition, "paused", c.wait())
	c.ok(c.api.Resume(c.ctx, &batonv1.ResumeRequest{Job: "shop"}))
	if known := c.next().Known; known != offsets.LSN(7) {
		t.Fatalf("the next task was told %v", known)
	}
}

func TestSnapshotSpreadsItsSplitsAndSurvivesARestart(t *testing.T) {
	c := newCluster(t)
	c.startReader("a")
	c.startReader("b")
	snapshot := spec("shop")
	snapshot.Mode = batonv1.Mode_MODE_SNAPSHOT
	c.apply(snapshot)
	stream := c.next()
	order := task.CopyOrder{Splits: 7, DoneRows: 10, EstimatedRows: 75}
	for unit := task.Unit(1); unit <= 6; unit++ {
		order.Pending = append(order.Pending, task.SplitRef{Unit: unit, Path: []string{"copy", "a/b", fmt.Sprint(unit)}})
	}
	copied := inBackground(func() error { return stream.Host.RunSplits(stream.ctx, order) })
	readers, units := map[string]bool{}, map[task.Unit]bool{}
	for i := range order.Pending {
		split := c.next()
		readers[split.reader], units[split.ID.Unit] = true, true
		if i == 3 {
			c.check(c.stop())
			c.startCoordinator()
		}
		split.report(task.Progress{Phase: task.Copying, Rows: 10})
		split.end(task.Completed, nil)
	}
	c.check(receive(c, copied))
	stream.end(task.Completed, nil)
	c.check(c.wait())
	if progress := c.awaitState(batonv1.JobState_JOB_STATE_COMPLETED).GetCopy(); progress.GetRows() != 70 || progress.GetSplitsDone() != 7 ||
		len(readers) != 2 || len(units) != 6 {
		t.Fatalf("copied %v as %v on %v", progress, units, readers)
	}

	listed := 0
	for request := (&batonv1.ListTasksRequest{Job: "shop", PathPrefix: []string{"copy", "a/b"}, PageSize: 4}); ; {
		page, err := c.api.ListTasks(c.ctx, request)
		c.check(err)
		listed += len(page.GetTasks())
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			break
		}
	}
	if listed != 6 {
		t.Fatalf("the table has %d tasks, want one for each split", listed)
	}
}

func TestDropOutlastsAnErrorAndARestart(t *testing.T) {
	c := newCluster(t)
	stopReader := c.startReader("a")
	c.apply(spec("shop"))
	first := c.next()
	c.check(stopReader())
	c.pair.with(func() { c.pair.err = errors.New("the source is down") })
	_, err := c.api.Drop(c.ctx, &batonv1.DropRequest{Job: "shop"})
	c.wantCode(codes.FailedPrecondition, "the source is down", err)
	if current := c.awaitState(batonv1.JobState_JOB_STATE_DROPPING); current.GetError() != "the source is down" {
		t.Fatalf("got %v", current)
	}

	c.check(c.stop())
	c.pair.with(func() { c.pair.err = nil })
	c.startCoordinator()
	c.eventually("the job is gone", func() bool {
		jobs, err := c.api.ListJobs(c.ctx, &batonv1.ListJobsRequest{})
		return err == nil && len(jobs.GetJobs()) == 0
	})
	c.startReader("a")
	c.apply(spec("shop"))
	if second := c.next(); second.ID.Job == first.ID.Job || second.ID.Generation <= first.ID.Generation {
		t.Fatalf("task %v follows %v", second.ID, first.ID)
	}
	c.wantHistory("")
	c.ok(c.api.Drop(c.ctx, &batonv1.DropRequest{Job: "shop"}))
	c.pair.with(func() {
		if c.pair.dropped != 2 {
			t.Fatalf("the databases were cleaned up %d times for two jobs", c.pair.dropped)
		}
	})
}

func TestJournalTakesWritesOnlyFromTheOwner(t *testing.T) {
	c := newCluster(t)
	c.startReader("a")
	c.apply(spec("shop"))
	first := c.next()
	kept := []task.Record{{Key: "load/empty", Value: []byte{}}, {Key: "load/\xff", Value: []byte("x")}}
	c.check(first.Journal.Write(c.ctx, first.ID, append(kept, task.Record{Key: "load/old", Value: []byte("y")})...))
	c.check(first.Journal.Write(c.ctx, first.ID, task.Record{Key: "load/old"}))
	c.ok(c.api.Reschedule(c.ctx, &batonv1.RescheduleRequest{Job: "shop"}))
	if err := first.Journal.Write(c.ctx, first.ID, task.Record{Key: "load/late", Value: []byte("z")}); !errors.Is(err, task.ErrFenced) {
		t.Fatalf("a late write got %v", err)
	}
	if records, err := c.next().Journal.Read(c.ctx, "load/"); err != nil || !reflect.DeepEqual(records, kept) {
		t.Fatalf("read %q, %v", records, err)
	}
}
