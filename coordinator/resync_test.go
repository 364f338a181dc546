package coordinator_test

import (
	"errors"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

var orders = change.Name{Schema: "public", Name: "orders"}

func (c *cluster) resync(table string) error {
	_, err := c.api.Resync(c.ctx, &batonv1.ResyncRequest{Job: "shop", Table: table})
	return err
}

func TestResyncNeedsExactlyOneTable(t *testing.T) {
	c := newCluster(t)
	c.wantCode(codes.NotFound, `"shop"`, c.resync(""))
	c.apply(spec("shop"))
	c.pair.with(func() { c.pair.tables = []change.Name{orders, {Schema: "old", Name: "orders"}} })
	c.wantCode(codes.NotFound, "typo is not among", c.resync("typo"))
	c.wantCode(codes.InvalidArgument, "selects 2 tables", c.resync("orders"))
	c.wantCode(codes.InvalidArgument, "not closed", c.resync(`"orders`))
	c.check(c.resync("public.ord*")) // returns although there is no reader
	c.pair.with(func() { c.pair.err = errors.New("the source is down") })
	c.wantCode(codes.FailedPrecondition, "the source is down", c.resync("public.orders"))

	c.check(c.stop())
	c.startCoordinator()
	c.startReader("a")
	if got := c.next().Resyncs; !slices.Equal(got, []task.Resync{{Serial: 1, Table: orders}}) {
		t.Errorf("after a restart the task got %v", got)
	}
}

func TestWaitAfterAResyncIsAnsweredByTheNewTask(t *testing.T) {
	c := newCluster(t)
	c.startReader("a")
	c.apply(spec("shop"))
	first := c.next()
	first.stopSlowly()
	first.streamAt(0x90)
	first.synced <- offsets.LSN(0x90)
	resynced := inBackground(func() error { return c.resync("") })
	receive(c, first.ctx.Done())
	var reply *batonv1.WaitResponse
	waited := inBackground(func() (err error) {
		reply, err = c.api.Wait(c.ctx, &batonv1.WaitRequest{Job: "shop"})
		return err
	})
	first.end(task.Released, nil)
	c.check(receive(c, resynced))
	if current := c.job(); current.GetGeneration() <= uint64(first.ID.Generation) || current.GetPosition() != "" {
		t.Fatalf("resync returned at %v", current)
	}

	second := c.next()
	notes := []task.TableNote{{Table: orders, State: task.TableProblem, Reason: "no key"}}
	second.report(task.Progress{Phase: task.Streaming, Tables: notes})
	second.synced <- offsets.LSN(0x10)
	c.check(receive(c, waited))
	if reply.GetPosition() != "0/10" || !slices.Equal(wire.ParseNotes(reply.GetTables()), notes) {
		t.Errorf("wait returned %v", reply)
	}
}

func TestNotesOutlastTheirTask(t *testing.T) {
	c := newCluster(t)
	c.startReader("a")
	c.apply(spec("shop"))
	notes := []task.TableNote{{Table: orders, State: task.TableLeft, Reason: "it was dropped"}}
	shown := func() bool { return slices.Equal(wire.ParseNotes(c.job().GetTables()), notes) }
	first := c.next()
	for _, phase := range []task.Phase{task.Copying, task.CatchingUp} { // the second heartbeat leaves the notes out
		first.report(task.Progress{Phase: phase, Tables: notes, Rows: uint64(phase)})
		c.eventually("the report arrives", func() bool { return c.job().GetChanges() == uint64(phase) && shown() })
	}
	first.end(task.Interrupted, errors.New("connection reset"))
	c.next().end(task.Failed, errors.New("no such role"))
	c.awaitState(batonv1.JobState_JOB_STATE_FAILED)
	c.check(c.stop())
	c.startCoordinator()
	if !shown() {
		t.Fatalf("a failed job shows %v", c.job().GetTables())
	}
	c.ok(c.api.Resume(c.ctx, &batonv1.ResumeRequest{Job: "shop"}))
	c.next().streamAt(1)
	notes = nil
	c.eventually("the notes are gone", shown)
}
