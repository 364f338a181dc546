// Command cdc-reader runs the tasks that a coordinator assigns to it.
package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/daemon"
	"github.com/baton-cdc/baton/internal/memlimit"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/web"
	"github.com/baton-cdc/baton/reader"
)

func main() {
	memlimit.Set()
	var config reader.Config
	command := &cobra.Command{
		Use:   "cdc-reader --name NAME",
		Short: "Run the tasks that a Baton coordinator assigns; on SIGTERM, hand them over and exit",
	}
	flags := command.Flags()
	flags.StringVar(&config.Name, "name", "", "name that no other running reader has (required)")
	flags.String("listen", "127.0.0.1:0", "address for the coordinator's calls; port 0 takes a free one")
	flags.StringVar(&config.Advertise, "advertise", "", "address at which the coordinator reaches this reader, if not that of --listen")
	flags.String("web", web.Off, "address for /metrics, /healthz and /readyz")
	flags.StringSliceVar(&config.Coordinators, "coordinator", []string{rpc.DefaultCoordinatorAddr}, "coordinator addresses, separated by commas")
	daemon.Main(command, func(ctx context.Context, ports daemon.Ports) error {
		config.Web, config.Access = ports.Web, ports.Access
		slog.Info("reader listening", "name", config.Name, "address", ports.API.Addr().String())
		return reader.Serve(ctx, ports.API, config)
	})
}
