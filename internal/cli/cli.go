// Package cli is the baton command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/version"
)

// Process is what the command takes from the process that runs it.
type Process struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Env            job.Env
}

// app holds what all commands share.
type app struct {
	process     Process
	out, errOut printer
	addr        string // --addr
	dataDir     string // --data-dir
	files       access.Files
}

// Main runs one command line and returns its exit status. Ending ctx asks for a clean stop.
func Main(ctx context.Context, args []string, process Process) int {
	a := &app{process: process, out: printer{process.Stdout}, errOut: printer{redact(process.Stderr, args)}}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(redact(process.Stdout, args))
	root.SetErr(a.errOut)
	if ran, err := root.ExecuteContextC(ctx); err != nil {
		a.errOut.printf("baton: %v\n", err)
		return failureStatus(ran, args, err)
	}
	return 0
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "baton",
		Short:         "Baton keeps a sink equal to a PostgreSQL or MySQL database",
		Example:       "  baton run --from postgres://cdc@db1/shop --to postgres://cdc@db2/replica",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	root.PersistentFlags().StringVar(&a.addr, "addr", "",
		"coordinators to call, as `ADDR,...` (default: $BATON_ADDR, else the data directory's, else "+rpc.DefaultCoordinatorAddr+")")
	root.PersistentFlags().StringVar(&a.dataDir, "data-dir", "", "the `DIR` where baton run keeps its state (default "+defaultDataDir+")")
	a.files.AddFlags(root.PersistentFlags())

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Start a job:", a.runCommand(), a.checkCommand(), a.applyCommand(), a.resyncCommand(), a.adoptCommand())
	group("Watch it:", a.statusCommand(), a.waitCommand(), a.verifyCommand(), a.tasksCommand(), a.readersCommand())
	group("Make its sink the primary:", a.cutoverCommand())
	group("Stop it:", a.pauseCommand(), a.resumeCommand(), a.dropCommand())
	group("Move it between readers:", a.rescheduleCommand(), a.releaseCommand(), a.drainCommand())
	group("Secure a cluster:", a.certsCommand())
	a.addCompletions(root)
	return root
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nSee `%s --help`", err, cmd.UseLine(), cmd.CommandPath())
}

// arguments accepts from least to most arguments, none of them empty, as an unset shell variable is.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > most:
			return usageError(cmd, errors.New("too many arguments"))
		case len(args) < least:
			return usageError(cmd, errors.New("an argument is missing"))
		case slices.Contains(args, ""):
			return usageError(cmd, errors.New("an argument is empty"))
		}
		return nil
	}
}
