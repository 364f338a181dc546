package coordinator

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/rpc"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const probeTimeout = 2 * time.Second

// connections shares one connection to each reader process among those who are using it. A reader's
// heartbeat stream is such a user, so the connection stays open for as long as the reader is in touch.
type connections struct {
	dial func([]string) (*grpc.ClientConn, error)

	mu   sync.Mutex
	open map[scheduler.Process]*connection
}

type connection struct {
	*grpc.ClientConn
	users  int
	proven atomic.Bool // the reader has answered a probe, and no call has gone unanswered since
}

func (c *connections) use(ctx context.Context, process scheduler.Process, do func(context.Context, *connection) error) error {
	conn, err := c.acquire(process)
	if err != nil {
		return err
	}
	defer c.release(process, conn)
	return do(rpc.ForIncarnation(ctx, process.Incarnation), conn)
}

func (c *connections) acquire(process scheduler.Process) (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[process] == nil {
		conn, err := c.dial([]string{process.Address})
		if err != nil {
			return nil, err
		}
		if c.open == nil {
			c.open = map[scheduler.Process]*connection{}
		}
		c.open[process] = &connection{ClientConn: conn}
	}
	c.open[process].users++
	return c.open[process], nil
}

func (c *connections) release(process scheduler.Process, conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn.users--; conn.users == 0 {
		delete(c.open, process)
		_ = conn.Close() // it fails only if already closed
	}
}

type liveness int

const (
	silent liveness = iota
	alive
	gone
)

// probe finds a process gone only on proof: its port is closed, or something else answers there.
func (c *connections) probe(ctx context.Context, process scheduler.Process) liveness {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// gRPC reports a refused connection only as text, so ask the socket itself.
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", process.Address)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return gone
	}
	if err != nil {
		return silent
	}
	_ = socket.Close()
	err = c.use(ctx, process, func(ctx context.Context, conn *connection) error {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx,
			&grpc_health_v1.HealthCheckRequest{Service: batonv1.ReaderService_ServiceDesc.ServiceName})
		return err
	})
	switch status.Code(err) {
	case codes.OK:
		return alive
	case rpc.OtherIncarnation, codes.NotFound, codes.Unimplemented:
		return gone
	default:
		return silent
	}
}
