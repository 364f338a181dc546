// Command cdc-reader runs the tasks that a coordinator assigns to it.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/memlimit"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/version"
	"github.com/baton-cdc/baton/internal/web"
	"github.com/baton-cdc/baton/reader"
)

func main() {
	memlimit.Set()
	var config reader.Config
	var listen, webAddr string
	var files access.Files
	command := &cobra.Command{
		Use:          "cdc-reader --name NAME",
		Short:        "Run the tasks that a Baton coordinator assigns; on SIGTERM, hand them over and exit",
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
				slog.Info("metrics and health", "url", web.URL(config.Web, config.Access))
			}
			slog.Info("reader listening", "name", config.Name, "address", listener.Addr().String())
			return reader.Serve(command.Context(), listener, config)
		},
	}
	flags := command.Flags()
	flags.StringVar(&config.Name, "name", "", "name that no other running reader has (required)")
	flags.StringVar(&listen, "listen", "127.0.0.1:0", "address for the coordinator's calls; port 0 takes a free one")
	flags.StringVar(&config.Advertise, "advertise", "", "address at which the coordinator reaches this reader, if not that of --listen")
	flags.StringVar(&webAddr, "web", web.Off, "address for /metrics, /healthz and /readyz")
	flags.StringSliceVar(&config.Coordinators, "coordinator", []string{rpc.DefaultCoordinatorAddr}, "coordinator addresses, separated by commas")
	files.AddFlags(flags)
	files.AddServerFlags(flags)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if command.ExecuteContext(ctx) != nil {
		os.Exit(1)
	}
}
