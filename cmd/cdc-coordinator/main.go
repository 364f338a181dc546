// Command cdc-coordinator stores jobs and assigns their tasks to readers.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/version"
	"github.com/baton-cdc/baton/internal/web"
)

func main() {
	var config coordinator.Config
	var listen, webAddr string
	var files access.Files
	command := &cobra.Command{
		Use:          "cdc-coordinator (--data-dir DIR | --etcd URL,...)",
		Short:        "Store Baton's jobs and assign their tasks to readers",
		Version:      version.String(),
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if config.Access, err = files.Load(os.LookupEnv); err != nil {
				return err
			}
			listener, err := config.Access.Listen(listen)
			if err != nil {
				return err
			}
			if config.Web, err = web.Listen(webAddr, config.Access); err != nil {
				return err
			} else if config.Web != nil {
				slog.Info("dashboard, metrics and health", "url", web.URL(config.Web, config.Access))
			}
			slog.Info("coordinator listening", "address", listener.Addr().String())
			return coordinator.Serve(command.Context(), listener, config)
		},
	}
	flags := command.Flags()
	flags.StringVar(&listen, "listen", rpc.DefaultCoordinatorAddr, "address for operators and readers")
	flags.StringVar(&config.DataDir, "data-dir", "", "directory for the state of a single coordinator")
	addEtcdFlags(command, &config)
	flags.DurationVar(&config.Lease, "lease", coordinator.DefaultLease, "how long a silent reader keeps its tasks")
	flags.StringVar(&webAddr, "web", web.Off, "address for the dashboard, /metrics, /healthz and /readyz")
	files.AddFlags(flags)
	files.AddServerFlags(flags)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if command.ExecuteContext(ctx) != nil {
		os.Exit(1)
	}
}
