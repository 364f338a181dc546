package reader

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/reader/pipeline"
)

// maxJobNameBytes is past any valid name. It bounds what a tombstone can hold.
const maxJobNameBytes = 255

type service struct {
	batonv1.UnimplementedReaderServiceServer
	*reader
}

func (s *service) Start(_ context.Context, request *batonv1.StartRequest) (*batonv1.StartResponse, error) {
	id, idErr := wire.ParseID(request.GetTask())
	spec, specErr := job.FromProto(request.GetSpec())
	known, knownErr := offsets.Decode(request.GetKnownPosition())
	if err := errors.Join(idErr, specErr, knownErr); err != nil {
		return nil, status.Error(codes.InvalidArgument, wire.Text(err.Error()))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return nil, status.Error(codes.Unavailable, "the reader is shutting down")
	}
	accepted := s.claims.Start(spec.Name, id, func() *work {
		return s.newWork(pipeline.Task{ID: id, Spec: spec, Known: known, Resyncs: wire.ParseResyncs(request.GetResyncs())})
	})
	return &batonv1.StartResponse{Accepted: accepted}, nil
}

func (s *service) Release(ctx context.Context, request *batonv1.ReleaseRequest) (*batonv1.ReleaseResponse, error) {
	name, generation := request.GetJob(), task.Generation(request.GetGeneration())
	if name == "" || len(name) > maxJobNameBytes || generation == 0 {
		return nil, status.Error(codes.InvalidArgument, "give the job's name and a generation, as `baton tasks` shows them")
	}
	s.mu.Lock()
	claimed := s.claims.Find(name, generation)
	owned := claimed != nil && !claimed.Ended()
	s.claims.Release(name, generation)
	s.mu.Unlock()
	if claimed == nil {
		return &batonv1.ReleaseResponse{
			Message: fmt.Sprintf("reader %q does not run generation %d of job %q, so nothing changed", s.Name, generation, name),
		}, nil
	}
	select {
	case <-claimed.Work.done:
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	result := claimed.Result
	response := &batonv1.ReleaseResponse{
		Released: owned, Message: fmt.Sprintf("generation %d of job %q has stopped", generation, name),
		Position: wire.Position(result.Progress.Position), Report: wire.Report(task.Report{ID: claimed.ID, Result: result}),
	}
	if !owned {
		response.Message = fmt.Sprintf("generation %d of job %q had already stopped, so nothing changed", generation, name)
	} else if result.SessionsLeft {
		response.Message += "; a server did not confirm that its sessions are gone, so the coordinator will end them"
	}
	return response, nil
}

func (s *service) Sync(ctx context.Context, request *batonv1.SyncRequest) (*batonv1.SyncResponse, error) {
	s.mu.Lock()
	claimed := s.claims.Find(request.GetJob(), task.Generation(request.GetGeneration()))
	s.mu.Unlock()
	if claimed == nil || claimed.ID.Unit != task.Stream {
		return nil, status.Errorf(codes.NotFound, "reader %q does not have that job's stream at generation %d", s.Name, request.GetGeneration())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(claimed.Work.ctx, cancel)()
	position, err := claimed.Work.runner.Sync(ctx)
	if err != nil {
		return nil, status.Error(codes.Unavailable, wire.Text(err.Error()))
	}
	progress := claimed.Work.Progress()
	return &batonv1.SyncResponse{Position: offsets.Encode(position), Tables: wire.Notes(progress.Tables, 0), Repairs: wire.Repairs(progress.Repairs)}, nil
}
