package reader_test

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader"
	"github.com/baton-cdc/baton/reader/pipeline"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// leaseless is a task on a reader that has never reached its coordinator.
type leaseless struct {
	reader.Runner
	host            pipeline.Host
	running, leased *atomic.Int64
}

func (l leaseless) Run(ctx context.Context) task.Result {
	l.running.Add(1)
	defer l.running.Add(-1)
	if l.host.AwaitLease(ctx) == nil {
		l.leased.Add(1)
	}
	return task.Result{Outcome: task.Released}
}

func (leaseless) Progress() task.Progress { return task.Progress{} }

func TestReleaseAtAnyInstantLeavesNothingRunning(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running, leased atomic.Int64
	config := reader.Config{
		Name: "a", Coordinators: []string{servers.FreeAddr(t)}, Log: slog.New(slog.DiscardHandler),
		Prepare: func(a reader.Assignment) reader.Runner {
			return leaseless{host: a.Host, running: &running, leased: &leased}
		},
	}
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	serving.Go(func() {
		if err := reader.Serve(ctx, listener, config); err != nil {
			t.Error(err)
		}
	})
	conn, err := rpc.Dial([]string{listener.Addr().String()})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client, job := batonv1.NewReaderServiceClient(conn), uuid.NewString()
	spec := &batonv1.JobSpec{Name: "shop", From: "postgres://127.0.0.1/shop", To: "postgres://127.0.0.1/replica"}

	for generation := uint64(1); generation <= 300; generation++ {
		var started *batonv1.StartResponse
		var startErr error
		var starting sync.WaitGroup
		starting.Go(func() {
			started, startErr = client.Start(ctx,
				&batonv1.StartRequest{Task: &batonv1.TaskID{JobId: job, Generation: generation}, Spec: spec}, grpc.WaitForReady(true))
		})
		if generation%3 == 0 {
			starting.Wait()
		}
		released, err := client.Release(ctx, &batonv1.ReleaseRequest{Job: "shop", Generation: generation}, grpc.WaitForReady(true))
		starting.Wait()
		if err != nil || startErr != nil || started.GetAccepted() != released.GetReleased() || running.Load() != 0 {
			t.Fatalf("generation %d: start %v, %v; release %v, %v; %d running", generation, started, startErr, released, err, running.Load())
		}
	}
	if leased.Load() != 0 {
		t.Fatal("a task was allowed to connect without a lease")
	}
}
