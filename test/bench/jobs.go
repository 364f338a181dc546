package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/google/uuid"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/baton-cdc/baton/coordinator"
	"github.com/baton-cdc/baton/coordinator/store"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/rpc"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	workloads["jobs"] = workload{
		about:     "one coordinator on three etcd members, with 100 readers whose tasks are simulated: 1,000 jobs against 100",
		simulated: true, round: manyJobs,
	}
}

// costs is what a number of jobs costs a coordinator.
type costs struct{ start, move, kibibytes float64 }

func manyJobs(r *round) {
	etcd, few := servers.NewEtcd(r, servers.EtcdOptions{}), r.scaled(100)
	sizes, measured := [2]int{few, 10 * few}, [2]costs{}
	for _, i := range []int{r.number % 2, 1 - r.number%2} {
		measured[i] = holdJobs(r, etcd, sizes[i])
	}
	compare := func(name string, small, large float64) {
		r.record(fmt.Sprintf("%s, %d jobs", name, sizes[0]), small)
		r.record(fmt.Sprintf("%s, %d jobs", name, sizes[1]), large)
		r.record("  "+name+": ratio per job", large/small/10)
	}
	compare("seconds to start all", measured[0].start, measured[1].start)
	compare("seconds to move each once", measured[0].move, measured[1].move)
	compare("KiB in the store", measured[0].kibibytes, measured[1].kibibytes)
}

func holdJobs(r *round, etcd *servers.Etcd, jobs int) (c costs) {
	prefix := fmt.Sprint("/", jobs)
	api, stop := simulateCluster(r, store.Etcd{Endpoints: etcd.URLs(), Prefix: prefix}, r.scaled(100))
	defer stop()
	ctx := r.Context()
	// Each wait is answered by the job's task, so it shows that the task runs.
	forEachJob := func(do func(name string) error) float64 {
		return seconds(func() {
			for i := range jobs {
				name := fmt.Sprintf("job%04d", i)
				rig.Must(r, do(name))
				_, err := api.Wait(ctx, &batonv1.WaitRequest{Job: name})
				rig.Must(r, err)
			}
		})
	}
	c.start = forEachJob(func(name string) error {
		_, err := api.Apply(ctx, &batonv1.ApplyRequest{Spec: &batonv1.JobSpec{Name: name, From: "postgres://source.invalid/" + name, To: "postgres://sink.invalid/" + name}})
		return err
	})
	c.move = forEachJob(func(name string) error {
		_, err := api.Reschedule(ctx, &batonv1.RescheduleRequest{Job: name})
		return err
	})

	list, err := api.ListJobs(ctx, &batonv1.ListJobsRequest{})
	rig.Must(r, err)
	for _, status := range list.GetJobs() {
		if status.GetGeneration() > uint64(2*jobs) {
			r.Fatalf("a task was started that nobody asked for: %v", status)
		}
	}
	stored, err := etcd.Client(r).Get(ctx, prefix+"/", clientv3.WithPrefix())
	rig.Must(r, err)
	for _, entry := range stored.Kvs {
		c.kibibytes += float64(len(entry.Key)+len(entry.Value)) / 1024
	}
	return c
}

// simulateCluster runs a real coordinator and real readers in this process, with no databases behind them.
func simulateCluster(r *round, etcd store.Etcd, readers int) (api batonv1.CoordinatorServiceClient, stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	quiet := slog.New(slog.DiscardHandler)
	var running sync.WaitGroup
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	serve := func(run func(net.Listener) error) []string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Must(r, err)
		running.Go(func() { rig.Must(r, run(listener)) })
		return []string{listener.Addr().String()}
	}
	addrs := serve(func(listener net.Listener) error {
		return coordinator.Serve(ctx, listener, coordinator.Config{Etcd: etcd, Log: quiet,
			Databases: func(*job.Spec, task.Journal) coordinator.Pair { return noDatabases{} }})
	})
	for i := range readers {
		serve(func(listener net.Listener) error {
			return reader.Serve(ctx, listener, reader.Config{Name: fmt.Sprint("reader", i), Coordinators: addrs, Log: quiet,
				Prepare: func(reader.Assignment) reader.Runner { return idleStream{time.Now()} }})
		})
	}
	conn, err := rpc.Dial(addrs)
	rig.Must(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	api = batonv1.NewCoordinatorServiceClient(conn)
	rig.Eventually(r, func() error {
		list, err := api.ListReaders(ctx, &batonv1.ListReadersRequest{}, grpc.WaitForReady(true))
		if err == nil && len(list.GetReaders()) < readers {
			err = fmt.Errorf("only %d readers have joined", len(list.GetReaders()))
		}
		return err
	})
	return api, stop
}

// noDatabases has only the methods that a coordinator calls for healthy jobs.
type noDatabases struct{ coordinator.Pair }

func (noDatabases) Check(context.Context) fault.Findings { return nil }
func (noDatabases) Evict(context.Context, task.ID) error { return nil }
func (noDatabases) Guard(context.Context, uuid.UUID) (source.Backlog, error) {
	return source.Backlog{}, nil
}

// idleStream does no work, but reports a position that moves as a busy stream's does.
type idleStream struct{ began time.Time }

func (s idleStream) Run(ctx context.Context) task.Result {
	<-ctx.Done()
	return task.Result{Outcome: task.Released, Progress: s.Progress()}
}

func (s idleStream) Progress() task.Progress {
	return task.Progress{Phase: task.Streaming, Advanced: true, Position: offsets.LSN(time.Now().UnixMilli()), Rows: uint64(time.Since(s.began).Milliseconds())}
}

func (s idleStream) Sync(context.Context) (offsets.Position, error) {
	return s.Progress().Position, nil
}
