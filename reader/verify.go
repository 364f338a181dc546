package reader

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/internal/guard"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/verify"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// maxComparisons bounds the memory that comparisons take from the reader's jobs. Further ones wait.
const maxComparisons = 2

func (s *service) Compare(request *batonv1.CompareRequest, stream grpc.ServerStreamingServer[batonv1.VerifyResponse]) error {
	spec, err := job.FromProto(request.GetSpec())
	if err != nil {
		return status.Error(codes.InvalidArgument, wire.Text(err.Error()))
	}
	ctx := stream.Context()
	if !s.comparisons.TryAcquire(1) {
		if err := stream.Send(&batonv1.VerifyResponse{Doing: "waiting for the reader's other comparisons"}); err != nil {
			return err
		}
		if err := s.comparisons.Acquire(ctx, 1); err != nil {
			return status.FromContextError(err).Err()
		}
	}
	defer s.comparisons.Release(1)
	err = guard.Call(func() error { return verify.Serve(&spec, request.GetOptions(), s.coordinator, stream) })
	if err != nil {
		return status.Error(codes.FailedPrecondition, wire.Text(spec.ForRemedies().Explain(err).Error()))
	}
	return nil
}
