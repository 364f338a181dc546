// Command cdc-coordinator stores jobs and assigns their tasks to readers.
package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/internal/daemon"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/web"
)

func main() {
	var config coordinator.Config
	command := &cobra.Command{
		Use:   "cdc-coordinator (--data-dir DIR | --etcd URL,...)",
		Short: "Store Baton's jobs and assign their tasks to readers",
	}
	flags := command.Flags()
	flags.String("listen", rpc.DefaultCoordinatorAddr, "address for operators and readers")
	flags.StringVar(&config.DataDir, "data-dir", "", "directory for the state of a single coordinator")
	addEtcdFlags(command, &config)
	flags.DurationVar(&config.Lease, "lease", coordinator.DefaultLease, "how long a silent reader keeps its tasks")
	flags.String("web", web.Off, "address for the dashboard, /metrics, /healthz and /readyz")
	daemon.Main(command, func(ctx context.Context, ports daemon.Ports) error {
		config.Web, config.Access = ports.Web, ports.Access
		slog.Info("coordinator listening", "address", ports.API.Addr().String())
		return coordinator.Serve(ctx, ports.API, config)
	})
}
