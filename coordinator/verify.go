package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/coordinator/store"
	"github.com/baton-cdc/baton/internal/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// Verify has a reader do the comparison, since only a node may have the job's passwords.
func (a *operatorAPI) Verify(request *batonv1.VerifyRequest, to grpc.ServerStreamingServer[batonv1.VerifyResponse]) error {
	var current scheduler.Status
	var readers []scheduler.ReaderStatus
	err := a.step(func(s *scheduler.Scheduler) (err error) {
		current, err = s.Status(request.GetJob())
		readers = s.Readers()
		return err
	})
	if err != nil {
		return apiError(err)
	}
	readers = slices.DeleteFunc(readers, func(r scheduler.ReaderStatus) bool { return r.Draining })
	if len(readers) == 0 {
		return status.Errorf(codes.FailedPrecondition,
			"no reader can compare job %q. To fix: start one with cdc-reader, or give `baton verify` the job's file", request.GetJob())
	}
	reader := slices.MinFunc(readers, func(a, b scheduler.ReaderStatus) int { return cmp.Compare(a.Tasks, b.Tasks) })
	err = a.readers.use(to.Context(), reader.Process, func(ctx context.Context, conn *connection) error {
		from, err := batonv1.NewReaderServiceClient(conn).Compare(ctx, &batonv1.CompareRequest{Spec: current.Spec.Proto(), Options: request})
		if err != nil {
			return err
		}
		return relay(from, to)
	})
	if err != nil && status.Code(err) != codes.FailedPrecondition {
		return status.Errorf(codes.Aborted, "reader %q did not finish the comparison: %s. To fix: verify again", reader.Name, status.Convert(err).Message())
	}
	return err
}

func relay(from grpc.ServerStreamingClient[batonv1.VerifyResponse], to grpc.ServerStreamingServer[batonv1.VerifyResponse]) error {
	for {
		response, err := from.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = to.Send(response)
		}
		if err != nil {
			return err
		}
	}
}

// StoredJob reads a job, with its passwords, from a data directory that no coordinator is using.
func StoredJob(ctx context.Context, dataDir, name string) (spec job.Spec, err error) {
	etcd, err := store.Embed(dataDir)
	if err != nil {
		return spec, err
	}
	defer func() { err = errors.Join(err, etcd.Close()) }()
	stored, err := etcd.Store.Load(ctx)
	if err != nil {
		return spec, err
	}
	for _, record := range stored.Jobs {
		if record.Spec.Name == name {
			return record.Spec, nil
		}
	}
	return spec, fmt.Errorf("the data directory %s has no job named %q", dataDir, name)
}
