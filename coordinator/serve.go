// Package coordinator runs the scheduler against its store and the network, and serves the API.
package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/coordinator/store"
	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// DefaultLease is how long a silent reader keeps its tasks.
const DefaultLease = 3 * time.Second

// DefaultElectionLease is how long a silent leader stays the leader.
const DefaultElectionLease = 3 * time.Second

const (
	minElectionLease = time.Second
	minLease         = 100 * time.Millisecond
	historyRetention = 7 * 24 * time.Hour
	pruneInterval    = time.Hour
)

// ErrDataDirInUse means that another coordinator has the data directory.
var ErrDataDirInUse = store.ErrDataDirInUse

// Pair is a job's source and sink, as far as the coordinator deals with them.
type Pair interface {
	Check(ctx context.Context) fault.Findings
	CheckUpdate(ctx context.Context, old job.Spec) error
	Tables(ctx context.Context) ([]change.Name, error)
	Owner(ctx context.Context) (task.ID, error)
	Evict(ctx context.Context, id task.ID) error
	Guard(ctx context.Context, job uuid.UUID) (source.Backlog, error)
	Drop(ctx context.Context, job uuid.UUID) error
}

// Databases returns a job's Pair, without I/O.
type Databases func(*job.Spec, task.Journal) Pair

// Config needs only its DataDir, or the endpoints of its Etcd.
type Config struct {
	DataDir       string
	Etcd          store.Etcd
	ElectionLease time.Duration // zero means DefaultElectionLease
	Lease         time.Duration // zero means DefaultLease
	Log           *slog.Logger  // nil means slog.Default
	Databases     Databases     // nil means real ones
	Web           net.Listener  // if set, metrics, health and the dashboard are served there
	Viewed        func()        // if set, it is called whenever an open dashboard refreshes
	// Access guards both listeners, which its Listen should have opened, and is shown to readers.
	Access access.Credentials
}

// Serve runs a coordinator until ctx ends or its store fails, and closes its listeners.
// Tasks go on without it, and the next coordinator on the same data adopts them.
func Serve(ctx context.Context, listener net.Listener, config Config) (err error) {
	defer listener.Close()
	if config.Web != nil {
		defer config.Web.Close()
	}
	if err := config.complete(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	n := newNode(config)
	host, _ := os.Hostname() // it only labels the election's key
	work := func() error { return n.campaign(ctx, host+" "+listener.Addr().String()) }
	if len(config.Etcd.Endpoints) == 0 {
		var etcd *store.Embedded
		if etcd, err = store.Embed(config.DataDir); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, etcd.Close()) }()
		c, err := n.start(ctx, context.WithoutCancel(ctx), etcd.Store)
		if err != nil {
			return err
		}
		work = func() error { return n.lead(c) }
	}
	var failure error
	var background sync.WaitGroup
	background.Go(func() {
		defer stop()
		failure = work()
	})
	if config.Web != nil {
		background.Go(func() { n.serveWeb(ctx) })
	}
	server := rpc.NewServer(config.Access.ServerOptions()...)
	n.route(server, batonv1.CoordinatorService_ServiceDesc, func(c *coordinator) any { return &operatorAPI{coordinator: c} })
	n.route(server, batonv1.ClusterService_ServiceDesc, func(c *coordinator) any { return &clusterAPI{coordinator: c} })
	err = rpc.ServeWithHealth(ctx, server, listener, n.health)
	stop()
	background.Wait()
	return errors.Join(err, failure)
}

// complete fills in the defaults, and checks the rest.
func (c *Config) complete() error {
	c.Lease, c.Log = cmp.Or(c.Lease, DefaultLease), cmp.Or(c.Log, slog.Default())
	c.ElectionLease = cmp.Or(c.ElectionLease, DefaultElectionLease)
	if c.Viewed == nil {
		c.Viewed = func() {}
	}
	if c.Databases == nil {
		c.Databases = openEngines
	}
	switch {
	case c.Lease < minLease:
		return fmt.Errorf("a lease of %s is too short: give at least %s", c.Lease, minLease)
	case c.ElectionLease < minElectionLease:
		return fmt.Errorf("an election lease of %s is too short: give at least %s", c.ElectionLease, minElectionLease)
	case (c.DataDir == "") == (len(c.Etcd.Endpoints) == 0):
		return errors.New("set either --data-dir, for a single coordinator, or --etcd, for several")
	}
	return nil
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
