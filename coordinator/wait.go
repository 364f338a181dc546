package coordinator

import (
	"context"
	"sync"
	"time"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const syncRetryDelay = 50 * time.Millisecond

// Wait asks each owner of the stream in turn. A later one looks at the source later, so its answer covers the call too.
func (a *operatorAPI) Wait(ctx context.Context, request *batonv1.WaitRequest) (*batonv1.WaitResponse, error) {
	name := request.GetJob()
	for {
		current, err := a.awaitStatus(ctx, name, func(current scheduler.Status) (bool, error) {
			if current.Standing == scheduler.Completed {
				return true, nil
			}
			// An owner that is being released may not know of a table that was just added or resynced.
			stream := current.Stream
			return current.Spec.Mode != job.Snapshot && stream != nil && stream.Started && stream.Handoff.Reason == "", current.Halted()
		})
		if err != nil {
			return nil, apiError(err)
		}
		if current.Standing == scheduler.Completed {
			return &batonv1.WaitResponse{Position: wire.Position(current.Position.Position)}, nil
		}
		if reached, answer, err := a.sync(ctx, current); err == nil {
			tables := answer.GetTables()
			notes := scheduler.TableNotes{Notes: wire.ParseNotes(tables), Omitted: int(tables.GetOmitted())}
			a.tell(func(s *scheduler.Scheduler) {
				s.Synced(task.ID{Job: current.ID, Generation: current.Owner.Generation}, reached, notes)
			})
			return &batonv1.WaitResponse{Position: wire.Position(reached), Tables: tables, Repairs: answer.GetRepairs()}, nil
		}
		select {
		case <-time.After(syncRetryDelay):
		case <-ctx.Done():
			return nil, apiError(ctx.Err())
		}
	}
}

// sync gives up when the owner is replaced or the job halts, since a frozen reader would never answer.
func (a *operatorAPI) sync(ctx context.Context, asked scheduler.Status) (offsets.Position, *batonv1.SyncResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		defer cancel()
		_, _ = a.awaitStatus(ctx, asked.Spec.Name, func(current scheduler.Status) (bool, error) {
			return current.Stream == nil || current.Owner != asked.Owner, current.Halted()
		})
	})
	response, err := callReader(ctx, &a.readers, asked.Stream.Reader, batonv1.ReaderServiceClient.Sync,
		&batonv1.SyncRequest{Job: asked.Spec.Name, Generation: uint64(asked.Owner.Generation)})
	if err != nil {
		return nil, nil, err
	}
	reached, err := offsets.Decode(response.GetPosition())
	return reached, response, err
}
