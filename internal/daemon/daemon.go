// Package daemon is what cdc-coordinator and cdc-reader do alike: credentials, ports and signals.
package daemon

import (
	"context"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/version"
	"github.com/baton-cdc/baton/internal/web"
)

// Ports are a daemon's open listeners, and the credentials that guard them.
type Ports struct {
	API, Web net.Listener // Web is nil if it is off
	Access   access.Credentials
}

// Main runs a command that has the flags --listen and --web, until serve returns. A signal ends serve's context.
func Main(command *cobra.Command, serve func(context.Context, Ports) error) {
	var files access.Files
	files.AddFlags(command.Flags())
	files.AddServerFlags(command.Flags())
	command.Version, command.Args, command.SilenceUsage = version.String(), cobra.NoArgs, true
	command.RunE = func(*cobra.Command, []string) (err error) {
		var ports Ports
		if ports.Access, err = files.Load(os.LookupEnv); err != nil {
			return err
		}
		if ports.API, err = ports.Access.Listen(command.Flag("listen").Value.String()); err != nil {
			return err
		}
		if ports.Web, err = web.Listen(command.Flag("web").Value.String(), ports.Access); err != nil {
			return err
		} else if ports.Web != nil {
			slog.Info("web port listening", "url", web.URL(ports.Web, ports.Access))
		}
		return serve(command.Context(), ports)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if command.ExecuteContext(ctx) != nil {
		os.Exit(1)
	}
}
