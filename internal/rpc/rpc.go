// Package rpc sets up the gRPC servers and connections of every Baton process.
package rpc

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/baton-cdc/baton/internal/access"
)

// DefaultCoordinatorAddr is where a coordinator listens unless told otherwise.
const DefaultCoordinatorAddr = "127.0.0.1:7447"

// MaxMessageBytes is the largest message that a Baton process accepts.
const MaxMessageBytes = 16 << 20

const (
	pingAfter   = 10 * time.Second // the least that gRPC allows a client
	pingTimeout = 5 * time.Second
	stopGrace   = 200 * time.Millisecond
)

// NewServer returns a server with Baton's limits and keepalive.
func NewServer(options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(MaxMessageBytes),
		grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(pingTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
	)...)
}

// Serve adds health and reflection to the server's services, and serves until ctx ends.
// It returns once every handler has.
func Serve(ctx context.Context, server *grpc.Server, listener net.Listener) error {
	checks := health.NewServer()
	for service := range server.GetServiceInfo() {
		checks.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	return ServeWithHealth(ctx, server, listener, checks)
}

// ServeWithHealth is Serve for a process that reports the health of its services itself.
func ServeWithHealth(ctx context.Context, server *grpc.Server, listener net.Listener, checks *health.Server) error {
	grpc_health_v1.RegisterHealthServer(server, checks)
	reflection.Register(server)

	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		server.Stop()
		return err
	case <-ctx.Done():
	}
	force := time.AfterFunc(stopGrace, server.Stop)
	defer force.Stop()
	server.GracefulStop()
	if err := <-served; !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Dial returns a connection to the first of addrs that answers. It connects on first use, and
// reconnects within a fraction of a second of a server's return.
func Dial(addrs []string) (*grpc.ClientConn, error) { return dial(addrs, access.Credentials{}) }

// DialAs returns a Dial that shows credentials.
func DialAs(credentials access.Credentials) func([]string) (*grpc.ClientConn, error) {
	return func(addrs []string) (*grpc.ClientConn, error) { return dial(addrs, credentials) }
}

func dial(addrs []string, credentials access.Credentials) (*grpc.ClientConn, error) {
	if len(addrs) == 0 {
		return nil, errors.New("no address to connect to: give one as HOST:PORT")
	}
	var state resolver.State
	for _, addr := range addrs {
		addr = strings.TrimSpace(addr)
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return nil, errors.New(err.Error() + ": write it as HOST:PORT")
		}
		state.Addresses = append(state.Addresses, resolver.Address{Addr: addr, ServerName: addr})
	}
	fixed := manual.NewBuilderWithScheme("baton")
	fixed.InitialState(state)
	return grpc.NewClient("baton:///cluster", append(credentials.DialOptions(),
		grpc.WithResolvers(fixed),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: pingTimeout,
		}),
	)...)
}
