package cli

import (
	"context"
	"net"

	"github.com/baton-cdc/baton/internal/access"
)

const anyLoopbackPort = "127.0.0.1:0"

// service is a coordinator or a reader that runs in this process.
type service struct {
	addr   string
	cancel context.CancelFunc
	ended  context.Context // done once serve has returned err
	err    error
}

// startService serves until stop is called. It takes no context, since services stop in a set order.
func startService(addr string, credentials access.Credentials, serve func(context.Context, net.Listener) error) (*service, error) {
	listener, err := credentials.Listen(addr)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended, end := context.WithCancel(context.Background())
	s := &service{addr: access.LocalAddr(listener), cancel: cancel, ended: ended}
	go func() {
		defer end()
		defer listener.Close()
		s.err = serve(ctx, listener)
	}()
	return s, nil
}

func (s *service) stop() error {
	s.cancel()
	<-s.ended.Done()
	return s.err
}

// bind returns a context that also ends when the service does.
func (s *service) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	unbind := context.AfterFunc(s.ended, cancel)
	return ctx, func() { unbind(); cancel() }
}
