// Package coordinator runs the scheduler against its store and the network, and serves the API.
package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/coordinator/store"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/source"
	"github.com/baton-cdc/baton/task"
)

// DefaultLease is how long a silent reader keeps its tasks.
const DefaultLease = 3 * time.Second

const (
	minLease         = 100 * time.Millisecond
	historyRetention = 7 * 24 * time.Hour
	pruneInterval    = time.Hour
)

// ErrDataDirInUse means that another coordinator has the data directory.
var ErrDataDirInUse = store.ErrDataDirInUse

// Pair is a job's source and sink, as far as the coordinator deals with them.
type Pair interface {
	Check(ctx context.Context) fault.Findings
	Tables(ctx context.Context) ([]change.Name, error)
	Evict(ctx context.Context, id task.ID) error
	Guard(ctx context.Context, job uuid.UUID) (source.Backlog, error)
	Drop(ctx context.Context, job uuid.UUID) error
}

// Databases returns a job's Pair, without I/O.
type Databases func(*job.Spec, task.Journal) Pair

// Config needs only its DataDir.
type Config struct {
	DataDir   string
	Lease     time.Duration // zero means DefaultLease
	Log       *slog.Logger  // nil means slog.Default
	Databases Databases     // nil means real ones
	Web       net.Listener  // if set, metrics, health and the dashboard are served there
}

// Serve runs a coordinator until ctx ends or its store fails, and closes its listeners.
// Tasks go on without it, and the next coordinator on the same data adopts them.
func Serve(ctx context.Context, listener net.Listener, config Config) (err error) {
	defer listener.Close()
	if config.Web != nil {
		defer config.Web.Close()
	}
	config.Lease, config.Log = cmp.Or(config.Lease, DefaultLease), cmp.Or(config.Log, slog.Default())
	if config.Lease < minLease {
		return fmt.Errorf("a lease of %s is too short: give at least %s", config.Lease, minLease)
	}
	if config.Databases == nil {
		config.Databases = openEngines
	}
	etcd, err := store.Embed(config.DataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, etcd.Close()) }()

	c, err := start(ctx, store.New(etcd.Client), config)
	if err != nil {
		return err
	}
	var background sync.WaitGroup
	background.Go(c.tick)
	background.Go(c.prune)
	if config.Web != nil {
		background.Go(func() { c.serveWeb(config.Web) })
	}
	server := rpc.NewServer()
	batonv1.RegisterCoordinatorServiceServer(server, &operatorAPI{coordinator: c})
	batonv1.RegisterClusterServiceServer(server, &clusterAPI{coordinator: c})
	err = rpc.Serve(c.life, server, listener)
	err = errors.Join(err, c.close())
	background.Wait()
	return err
}

func (c *coordinator) prune() {
	ticker := time.NewTicker(pruneInterval)
	defer ticker.Stop()
	for {
		if err := c.store.Prune(c.life, time.Now().Add(-historyRetention)); err != nil && c.life.Err() == nil {
			c.log.Warn("could not prune the history of tasks", "error", err)
		}
		select {
		case <-ticker.C:
		case <-c.life.Done():
			return
		}
	}
}
