package coordinator_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader"
)

func (c *cluster) reschedule() error {
	_, err := c.api.Reschedule(c.ctx, &batonv1.RescheduleRequest{Job: "shop"})
	return err
}

func (c *cluster) wantNextOn(reader string) *fakeTask {
	c.Helper()
	next := c.next()
	if next.reader != reader {
		c.Fatalf("task %v went to %q, want %q", next.ID, next.reader, reader)
	}
	return next
}

func TestRescheduleWaitsForTheReleaseAndBlocksNothingElse(t *testing.T) {
	c := newCluster(t)
	c.startReader("a")
	c.startReader("b")
	c.apply(spec("shop"))
	first := c.wantNextOn("a")
	first.streamAt(9)
	first.stopSlowly()
	moved := inBackground(c.reschedule)
	receive(c, first.ctx.Done())

	c.apply(spec("other"))
	if other := c.next(); other.Spec.Name != "other" {
		t.Fatalf("%v started before its predecessor had stopped", other.ID)
	}
	c.wantHistory("")
	first.end(task.Released, nil)
	c.check(receive(c, moved))
	c.wantNextOn("b")
	history := c.wantHistory(task.Released, "")
	if history[0].GetPosition() != "0/9" || history[0].GetReason() != "the job was rescheduled" || history[1].GetFamilyRoot() != history[0].GetGeneration() {
		t.Fatalf("got %v", history)
	}
}

func TestRestartedCoordinatorAdoptsTasksAndFinishesAHandoff(t *testing.T) {
	c := newCluster(t)
	c.startReader("a")
	c.startReader("b")
	c.apply(spec("shop"))
	first := c.next()
	first.streamAt(1)
	c.check(c.stop())
	c.startCoordinator()
	if current := c.awaitState(batonv1.JobState_JOB_STATE_STREAMING); first.ctx.Err() != nil || current.GetGeneration() != uint64(first.ID.Generation) {
		t.Fatalf("the restart disturbed the task: %v", current)
	}

	c.eventually("b is back", func() bool { return c.reader("b").GetLastSeen() != nil })
	first.stopSlowly()
	moved := inBackground(c.reschedule)
	receive(c, first.ctx.Done())
	c.check(c.stop())
	c.wantCode(codes.Unavailable, "", receive(c, moved))
	c.startCoordinator()
	c.eventually("b is back", func() bool { return c.reader("b").GetLastSeen() != nil })
	first.end(task.Released, nil)
	c.wantNextOn("b")
	c.wantHistory(task.Released, "")
}

func TestReleaseWorksThroughEitherService(t *testing.T) {
	c := newCluster(t)
	c.startReader("a")
	c.apply(spec("shop"))
	direct := batonv1.NewReaderServiceClient(c.dial(c.reader("a").GetAddress()))
	current := c.next()
	for _, release := range []func(context.Context, *batonv1.ReleaseRequest, ...grpc.CallOption) (*batonv1.ReleaseResponse, error){
		c.api.Release, direct.Release,
	} {
		current.streamAt(5)
		owner := uint64(current.ID.Generation)
		if response, err := release(c.ctx, &batonv1.ReleaseRequest{Job: "shop", Generation: owner}); !response.GetReleased() || response.GetPosition() != "0/5" {
			t.Fatalf("releasing the owner: %v, %v", response, err)
		}
		current = c.next()
		for _, generation := range []uint64{owner, 1 << 60} {
			response, err := release(c.ctx, &batonv1.ReleaseRequest{Job: "shop", Generation: generation})
			if response.GetReleased() || !strings.Contains(response.GetMessage(), "nothing changed") || current.ctx.Err() != nil {
				t.Fatalf("releasing generation %d: %v, %v", generation, response, err)
			}
		}
	}
	c.check(c.reschedule())
	c.wantHistory(task.Released, task.Released, task.Released, "")
}

func TestDrainAndShutdownHandTasksOver(t *testing.T) {
	c := newCluster(t)
	c.startReader("a")
	stopB := c.startReader("b")
	c.startReader("c")
	c.apply(spec("shop"))
	c.wantNextOn("a")
	c.ok(c.api.Drain(c.ctx, &batonv1.DrainRequest{Reader: "a"}))
	c.wantNextOn("b")
	c.check(stopB())
	c.wantHistory(task.Released, task.Released, "")
	c.wantNextOn("c")
	_, err := c.api.Reschedule(c.ctx, &batonv1.RescheduleRequest{Job: "shop", To: "a"})
	c.wantCode(codes.FailedPrecondition, "drained", err)
	_, err = c.api.Drain(c.ctx, &batonv1.DrainRequest{Reader: "b"})
	c.wantCode(codes.NotFound, `"b"`, err)
}

func TestDeadReaderIsReapedAtOnceEvenIfEvictionFails(t *testing.T) {
	metrics, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c := newCluster(t, func(config *coordinator.Config) { config.Web = metrics })
	c.pair.with(func() { c.pair.err = errors.New("the sink is down") })
	dying := c.impostor()
	c.apply(spec("shop"))
	c.check(dying.closePort())
	dying.breakStream()
	c.awaitState(batonv1.JobState_JOB_STATE_PENDING)
	reaped := c.wantHistory(task.Reaped)[0]
	c.eventually("the failure is counted", func() bool {
		request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, "http://"+metrics.Addr().String()+"/metrics", nil)
		c.check(err)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		c.check(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return err == nil && regexp.MustCompile(`baton_reaper_evict_failures_total [1-9]`).Match(body)
	})
	c.pair.with(func() {
		if session := c.pair.evicted[0].Session(); session != reaped.GetSession() {
			t.Fatalf("evicted %s, want %s", session, reaped.GetSession())
		}
	})
	c.startReader("b")
	c.wantNextOn("b")
}

func TestSilentReaderIsReapedWhenItsLeaseEnds(t *testing.T) {
	c := newCluster(t, func(config *coordinator.Config) { config.Lease = 2 * time.Second })
	c.impostor()
	c.apply(spec("shop"))
	c.startReader("a") // it has to wait for the name
	c.next()
	if reason := c.wantHistory(task.Reaped, "")[0].GetReason(); reason != "the reader's lease ended" {
		t.Fatalf("reaped because %s", reason)
	}
}

func TestRestartedReaderReplacesItsPredecessorButNotALiveOne(t *testing.T) {
	c := newCluster(t)
	predecessor := c.impostor()
	c.apply(spec("shop"))
	c.check(predecessor.closePort()) // its stream stays open, as after a power cut
	listener := c.listen(predecessor.addr)
	config := c.readerConfig("a")
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	config.Advertise = net.JoinHostPort("::", port) // what a wildcard listener gives
	stop := spawn(func(ctx context.Context) error { return reader.Serve(ctx, listener, config) })
	defer func() { c.check(stop()) }()
	running := c.next()
	c.wantHistory(task.Reaped, "")

	err := reader.Serve(c.ctx, c.listen("127.0.0.1:0"), c.readerConfig("a"))
	if err == nil || !strings.Contains(err.Error(), "already running at "+listener.Addr().String()) || running.ctx.Err() != nil {
		t.Fatalf("a second reader with the name got %v", err)
	}
}

func TestReaderThatCannotBeCalledLosesItsTasks(t *testing.T) {
	c := newCluster(t)
	unreachable := c.impostor()
	c.check(unreachable.closePort())
	c.apply(spec("shop"))
	var err error
	c.eventually("its lease is refused", func() bool { err = unreachable.renew(); return err != nil })
	c.wantCode(codes.Unavailable, "--advertise", err)
	c.ok(c.api.Pause(c.ctx, &batonv1.PauseRequest{Job: "shop"}))
	c.wantHistory(task.Reaped)
}

func TestReaderStopsWithoutItsCoordinator(t *testing.T) {
	c := newCluster(t)
	stopReader := c.startReader("a")
	c.apply(spec("shop"))
	running := c.next()
	c.check(c.stop())
	c.check(receive(c, inBackground(stopReader)))
	receive(c, running.ctx.Done())
}

func TestDataDirIsPrivateAndHasOneCoordinator(t *testing.T) {
	c := newCluster(t)
	if err := coordinator.Serve(c.ctx, c.listen("127.0.0.1:0"), c.config); !errors.Is(err, coordinator.ErrDataDirInUse) {
		t.Fatalf("a second coordinator got %v", err)
	}
	if info, err := os.Stat(c.config.DataDir); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("got %v, %v", info.Mode(), err)
	}
}
