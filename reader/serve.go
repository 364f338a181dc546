// Package reader owns tasks on behalf of a coordinator: it claims, runs, reports and releases them.
package reader

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader/claim"
	"github.com/baton-cdc/baton/reader/pipeline"
)

// farewellTimeout is how long a reader whose tasks have stopped tries to tell the coordinator so.
const farewellTimeout = time.Second

// Config needs a Name and Coordinators.
type Config struct {
	Name         string
	Coordinators []string
	Advertise    string       // where the coordinator reaches the reader; empty means the listener's address
	Log          *slog.Logger // nil means slog.Default
	Web          net.Listener // if set, metrics and health are served there
	// Access guards both listeners, which its Listen should have opened, and is shown to coordinators.
	Access access.Credentials
	// Prepare returns what runs a task, without I/O. Nil means the pipeline from source to sink.
	Prepare func(Assignment) Runner
}

// Assignment is a task and all that it needs.
type Assignment struct {
	pipeline.Task
	Host    pipeline.Host
	Journal task.Journal
}

// Runner runs one task.
type Runner interface {
	// Run returns only when the task has left nothing behind. Cancelling ctx releases it.
	Run(ctx context.Context) task.Result
	Progress() task.Progress
	// Sync returns when the sink holds all that the source had at the call.
	Sync(ctx context.Context) (offsets.Position, error)
}

type reader struct {
	Config
	incarnation string
	cluster     batonv1.ClusterServiceClient
	coordinator batonv1.CoordinatorServiceClient
	comparisons *semaphore.Weighted
	news        chan struct{} // asks for a heartbeat now
	running     sync.WaitGroup

	mu      sync.Mutex
	claims  claim.Table[*work]
	renewed chan struct{} // closed and replaced at each renewal of the lease
	drained bool          // remembered for a coordinator that has forgotten this reader
	closing bool
	splits  map[string]uint32 // as in the last heartbeat's response
}

// Serve runs a reader until ctx ends, then hands its tasks over and closes the listener.
// It fails if another live reader has the name.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	defer listener.Close()
	if config.Web != nil {
		defer config.Web.Close()
	}
	if config.Name == "" {
		return errors.New("the reader has no name: set --name")
	}
	conn, err := rpc.DialLeader(config.Coordinators, rpc.DialAs(config.Access))
	if err != nil {
		return err
	}
	defer conn.Close()
	config.Advertise = cmp.Or(config.Advertise, listener.Addr().String())
	config.Log = cmp.Or(config.Log, slog.Default())
	if config.Prepare == nil {
		config.Prepare = func(a Assignment) Runner { return pipeline.New(a.Task, engine.Open(&a.Spec, a.Journal), a.Host) }
	}
	r := &reader{
		Config: config, incarnation: uuid.NewString(), cluster: batonv1.NewClusterServiceClient(conn),
		coordinator: batonv1.NewCoordinatorServiceClient(conn), comparisons: semaphore.NewWeighted(maxComparisons),
		news: make(chan struct{}, 1), renewed: make(chan struct{}),
	}
	server := rpc.NewServer(append(config.Access.ServerOptions(), rpc.AsIncarnation(r.incarnation))...)
	batonv1.RegisterReaderServiceServer(server, &service{reader: r})

	// The port stays open until the tasks have stopped, because a closed one tells the coordinator that they have.
	linked, unlink := context.WithCancel(context.WithoutCancel(ctx))
	defer unlink()
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	var serveErr error
	var serving sync.WaitGroup
	serving.Go(func() {
		defer quit()
		serveErr = rpc.Serve(linked, server, listener)
	})
	if r.Web != nil {
		serving.Go(func() { r.serveWeb(linked) })
	}
	heartbeats := make(chan error, 1)
	go func() {
		defer quit()
		heartbeats <- r.keepInTouch(linked)
	}()

	<-ctx.Done()
	r.stopTasks()
	giveUp := time.AfterFunc(farewellTimeout, unlink)
	defer giveUp.Stop()
	err = <-heartbeats
	unlink()
	serving.Wait()
	return errors.Join(err, serveErr)
}

func (r *reader) stopTasks() {
	r.mu.Lock()
	r.closing = true
	r.claims.ReleaseAll()
	r.mu.Unlock()
	r.announce()
	r.running.Wait()
}

// announce has the next heartbeat sent at once.
func (r *reader) announce() { await.Signal(r.news) }
