// Command baton runs a replication job by itself, or operates the jobs of a cluster.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/baton-cdc/baton/internal/cli"
	"github.com/baton-cdc/baton/internal/memlimit"
)

func main() {
	memlimit.Set()
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore) // a second signal ends the process at once
	os.Exit(cli.Main(ctx, os.Args[1:], cli.Process{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Env: os.LookupEnv}))
}
