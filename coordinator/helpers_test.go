package coordinator_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader"
	"github.com/baton-cdc/baton/test/servers"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// cluster is a real coordinator and real readers, whose tasks and databases the test plays.
type cluster struct {
	*testing.T
	ctx     context.Context
	addr    string
	config  coordinator.Config
	conn    *grpc.ClientConn
	api     batonv1.CoordinatorServiceClient
	stop    func() error
	started chan *fakeTask
	pair    *fakePair
}

func newCluster(t *testing.T, configure ...func(*coordinator.Config)) *cluster {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	t.Cleanup(cancel)
	c := &cluster{T: t, ctx: ctx, addr: servers.FreeAddr(t), started: make(chan *fakeTask, 64), pair: &fakePair{}}
	c.config = coordinator.Config{
		DataDir: t.TempDir(), Lease: time.Hour, Log: slog.New(slog.DiscardHandler),
		Databases: func(*job.Spec, task.Journal) coordinator.Pair { return c.pair },
	}
	for _, change := range configure {
		change(&c.config)
	}
	c.conn = c.dial(c.addr)
	c.api = batonv1.NewCoordinatorServiceClient(c.conn)
	t.Cleanup(func() { c.check(c.stop()) }) // registered first, so that the readers can say goodbye
	c.startCoordinator()
	return c
}

func (c *cluster) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// ok takes the results of a call that must succeed.
func (c *cluster) ok(_ any, err error) {
	c.Helper()
	c.check(err)
}

func (c *cluster) wantCode(code codes.Code, text string, err error) {
	c.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), text) {
		c.Fatalf("got %v, want %s with %q", err, code, text)
	}
}

func (c *cluster) dial(addr string) *grpc.ClientConn {
	conn, err := rpc.Dial([]string{addr})
	c.check(err)
	c.Cleanup(func() { conn.Close() })
	return conn
}

func (c *cluster) listen(addr string) net.Listener {
	listener, err := net.Listen("tcp", addr)
	c.check(err)
	return listener
}

// spawn runs serve until the function that it returns is called.
func spawn(serve func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- serve(ctx) }()
	return sync.OnceValue(func() error {
		cancel()
		return <-done
	})
}

func (c *cluster) startCoordinator() {
	listener := c.listen(c.addr)
	c.stop = spawn(func(ctx context.Context) error { return coordinator.Serve(ctx, listener, c.config) })
	c.awaitLeader()
}

func (c *cluster) awaitLeader() {
	c.eventually("the coordinator leads", func() bool {
		_, err := c.api.ListJobs(c.ctx, &batonv1.ListJobsRequest{}, grpc.WaitForReady(true))
		return err == nil
	})
}

func (c *cluster) readerConfig(name string) reader.Config {
	return reader.Config{Name: name, Coordinators: []string{c.addr}, Log: c.config.Log, Prepare: func(a reader.Assignment) reader.Runner {
		return &fakeTask{Assignment: a, cluster: c, reader: name, result: make(chan task.Result, 1), synced: make(chan offsets.Position, 1)}
	}}
}

func (c *cluster) startReader(name string) (stop func() error) {
	listener := c.listen("127.0.0.1:0")
	stop = spawn(func(ctx context.Context) error { return reader.Serve(ctx, listener, c.readerConfig(name)) })
	c.Cleanup(func() { c.check(stop()) })
	c.eventually("the reader registers", func() bool { return c.reader(name).GetAddress() == listener.Addr().String() })
	return stop
}

// impostor is a reader that registers as "a", and from then on answers no call.
type impostor struct {
	addr   string
	stream batonv1.ClusterService_HeartbeatClient
	beat   *batonv1.HeartbeatRequest
	// closePort and breakStream together are its death.
	closePort   func() error
	breakStream func()
}

func (c *cluster) impostor() *impostor {
	i := &impostor{addr: servers.FreeAddr(c)}
	var frozen atomic.Bool
	server := rpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if frozen.Load() {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return handle(ctx, request)
	}))
	batonv1.RegisterReaderServiceServer(server, batonv1.UnimplementedReaderServiceServer{})
	listener := c.listen(i.addr)
	i.closePort = spawn(func(ctx context.Context) error { return rpc.Serve(ctx, server, listener) })
	c.Cleanup(func() { c.check(i.closePort()) })

	ctx, cancel := context.WithCancel(c.ctx)
	stream, err := batonv1.NewClusterServiceClient(c.conn).Heartbeat(ctx)
	c.check(err)
	i.stream, i.breakStream = stream, cancel
	i.beat = &batonv1.HeartbeatRequest{Reader: "a", Incarnation: uuid.NewString(), Address: i.addr}
	c.check(i.renew())
	frozen.Store(true)
	return i
}

func (i *impostor) renew() error {
	_ = i.stream.Send(i.beat) // Recv says why it failed
	_, err := i.stream.Recv()
	return err
}

func (c *cluster) reader(name string) *batonv1.ReaderStatus {
	response, err := c.api.ListReaders(c.ctx, &batonv1.ListReadersRequest{})
	c.check(err)
	for _, found := range response.GetReaders() {
		if found.GetName() == name {
			return found
		}
	}
	return nil
}

func spec(name string) *batonv1.JobSpec {
	return &batonv1.JobSpec{Name: name, From: "postgres://cdc:secret@127.0.0.1/shop", To: "postgres://cdc:secret@127.0.0.1/replica"}
}

func (c *cluster) apply(spec *batonv1.JobSpec) *batonv1.ApplyResponse {
	c.Helper()
	response, err := c.api.Apply(c.ctx, &batonv1.ApplyRequest{Spec: spec})
	c.check(err)
	return response
}

func (c *cluster) job() *batonv1.JobStatus {
	c.Helper()
	response, err := c.api.GetJob(c.ctx, &batonv1.GetJobRequest{Job: "shop"})
	c.check(err)
	return response.GetJob()
}

func (c *cluster) awaitState(state batonv1.JobState) (current *batonv1.JobStatus) {
	c.Helper()
	c.eventually(state.String(), func() bool { current = c.job(); return current.GetState() == state })
	return current
}

// wantHistory takes the outcomes of the stream's tasks, oldest first.
func (c *cluster) wantHistory(want ...task.Outcome) []*batonv1.TaskRecord {
	c.Helper()
	response, err := c.api.ListTasks(c.ctx, &batonv1.ListTasksRequest{Job: "shop", PathPrefix: []string{"stream"}})
	c.check(err)
	if !slices.EqualFunc(response.GetTasks(), want, func(t *batonv1.TaskRecord, outcome task.Outcome) bool {
		return t.GetOutcome() == wire.Outcome(outcome)
	}) {
		c.Fatalf("history is %v, want %q", response.GetTasks(), want)
	}
	return response.GetTasks()
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until: %s", what)
		}
	}
}

func receive[T any](c *cluster, from <-chan T) (value T) {
	c.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		c.Fatalf("gave up waiting for a %T", value)
	}
	return value
}

// next returns the next task to begin its work.
func (c *cluster) next() *fakeTask {
	c.Helper()
	return receive(c, c.started)
}

// inBackground makes a call that is expected to block.
func inBackground(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

type fakeTask struct {
	reader.Assignment
	cluster *cluster
	reader  string
	ctx     context.Context
	result  chan task.Result
	synced  chan offsets.Position

	mu       sync.Mutex
	progress task.Progress
	slow     bool // once cancelled, it still waits for its result
}

func (f *fakeTask) Run(ctx context.Context) (result task.Result) {
	f.ctx = ctx
	if f.Host.AwaitLease(ctx) == nil {
		f.cluster.started <- f
	}
	select {
	case result = <-f.result:
	case <-ctx.Done():
		f.mu.Lock()
		slow := f.slow
		f.mu.Unlock()
		if result = (task.Result{Outcome: task.Released}); slow {
			select {
			case result = <-f.result:
			case <-f.cluster.ctx.Done():
			}
		}
	}
	result.Progress = f.Progress()
	return result
}

func (f *fakeTask) stopSlowly() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.slow = true
}

func (f *fakeTask) end(outcome task.Outcome, err error) {
	f.result <- task.Result{Outcome: outcome, Err: err}
}

func (f *fakeTask) report(progress task.Progress) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress = progress
}

func (f *fakeTask) streamAt(position offsets.LSN) {
	f.report(task.Progress{Phase: task.Streaming, Position: position, Advanced: true})
}

func (f *fakeTask) Progress() task.Progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress
}

func (f *fakeTask) Sync(ctx context.Context) (offsets.Position, error) {
	select {
	case position := <-f.synced:
		return position, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type fakePair struct {
	mu       sync.Mutex
	findings fault.Findings
	backlog  source.Backlog
	tables   []change.Name
	err      error // of Evict and Drop
	evicted  []task.ID
	dropped  int
}

func (p *fakePair) with(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *fakePair) Check(context.Context) (findings fault.Findings) {
	p.with(func() { findings = p.findings })
	return findings
}

func (*fakePair) CheckUpdate(context.Context, job.Spec) error { return nil }

func (p *fakePair) Tables(context.Context) (tables []change.Name, err error) {
	p.with(func() { tables, err = p.tables, p.err })
	return tables, err
}

func (p *fakePair) Owner(context.Context) (task.ID, error) { return task.ID{}, errors.ErrUnsupported }

func (p *fakePair) Evict(_ context.Context, id task.ID) (err error) {
	p.with(func() { p.evicted, err = append(p.evicted, id), p.err })
	return err
}

func (p *fakePair) Guard(context.Context, uuid.UUID) (backlog source.Backlog, err error) {
	p.with(func() { backlog = p.backlog })
	return backlog, nil
}

func (p *fakePair) Drop(context.Context, uuid.UUID) (err error) {
	p.with(func() {
		if err = p.err; err == nil {
			p.dropped++
		}
	})
	return err
}
