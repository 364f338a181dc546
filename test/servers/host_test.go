package servers_test

import (
	"context"
	"net"
	"os/exec"
	"sync"
	"testing"

	"github.com/baton-cdc/baton/test/servers"
)

func TestFreeAddrIsFreeWhileProcessesStart(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var starters sync.WaitGroup
	defer starters.Wait()
	defer stop()
	for range 4 {
		starters.Go(func() {
			for ctx.Err() == nil {
				_ = exec.CommandContext(ctx, "true").Run()
			}
		})
	}
	for range 500 {
		listener, err := net.Listen("tcp", servers.FreeAddr(t))
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
	}
}
