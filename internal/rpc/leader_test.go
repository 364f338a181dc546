package rpc

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// candidate answers GetJob with its own address, and never answers Wait.
type candidate struct {
	batonv1.UnimplementedCoordinatorServiceServer
	addr    string
	health  *health.Server
	waiting chan struct{}
	frozen  atomic.Bool // then GetJob is like Wait
	stop    func()
}

func newCandidate(t *testing.T) *candidate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c := &candidate{addr: listener.Addr().String(), health: health.NewServer(), waiting: make(chan struct{}, 2)}
	c.say(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	server := NewServer()
	batonv1.RegisterCoordinatorServiceServer(server, c)
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { _ = ServeWithHealth(ctx, server, listener, c.health) })
	c.stop = func() { cancel(); serving.Wait() }
	t.Cleanup(c.stop)
	return c
}

func (c *candidate) say(state grpc_health_v1.HealthCheckResponse_ServingStatus) {
	c.health.SetServingStatus(batonv1.CoordinatorService_ServiceDesc.ServiceName, state)
}

func (c *candidate) GetJob(ctx context.Context, _ *batonv1.GetJobRequest) (*batonv1.GetJobResponse, error) {
	if c.frozen.Load() {
		_, err := c.Wait(ctx, nil)
		return nil, err
	}
	return &batonv1.GetJobResponse{Job: &batonv1.JobStatus{Name: c.addr}}, nil
}

func (c *candidate) Wait(ctx context.Context, _ *batonv1.WaitRequest) (*batonv1.WaitResponse, error) {
	c.waiting <- struct{}{}
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestCallsFollowTheLatestLeader(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	old, next, dead := newCandidate(t), newCandidate(t), newCandidate(t)
	dead.stop()
	conn, err := DialLeader([]string{dead.addr, next.addr, old.addr}, Dial)
	if err != nil || !conn.Reaches(ctx) {
		t.Fatalf("no connection: %v", err)
	}
	defer conn.Close()
	api := batonv1.NewCoordinatorServiceClient(conn)
	wantAnswerFrom := func(c *candidate) {
		t.Helper()
		if reply, err := api.GetJob(ctx, &batonv1.GetJobRequest{}, grpc.WaitForReady(true)); reply.GetJob().GetName() != c.addr {
			t.Fatalf("got %v (%v), want an answer from %s", reply, err, c.addr)
		}
	}
	old.say(grpc_health_v1.HealthCheckResponse_SERVING)
	wantAnswerFrom(old)

	// Like a frozen process, the old leader never says that it has stopped leading.
	old.frozen.Store(true)
	waited := make(chan error)
	go func() {
		_, err := api.Wait(ctx, &batonv1.WaitRequest{})
		waited <- err
	}()
	go func() {
		<-old.waiting
		<-old.waiting
		next.say(grpc_health_v1.HealthCheckResponse_SERVING)
	}()
	wantAnswerFrom(next)
	if err := <-waited; status.Code(err) != codes.Unavailable {
		t.Fatalf("a call that is no query ended with %v", err)
	}
}
