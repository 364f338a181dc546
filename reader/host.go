package reader

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func (w *work) AwaitLease(ctx context.Context) error {
	r := w.reader
	for {
		r.mu.Lock()
		leased, renewed := r.claims.Leased(time.Now()), r.renewed
		r.mu.Unlock()
		// The renewal that brings the lease back also cancels a task that has been replaced meanwhile.
		if err := w.ctx.Err(); err != nil || leased {
			return err
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *work) RunSplits(ctx context.Context, order task.CopyOrder) error {
	request := &batonv1.RunSplitsRequest{
		Stream: wire.ID(w.id), Sequence: w.orders.Add(1),
		Splits: uint32(order.Splits), EstimatedRows: order.EstimatedRows, DoneRows: order.DoneRows, Tables: wire.TableCopies(order.Tables),
	}
	for _, ref := range order.Pending {
		split := &batonv1.Split{Unit: uint32(ref.Unit)}
		for _, part := range ref.Path {
			split.Path = append(split.Path, wire.Text(part))
		}
		request.Pending = append(request.Pending, split)
	}
	for {
		_, err := w.reader.cluster.RunSplits(ctx, request, grpc.WaitForReady(true))
		if code := status.Code(err); code != codes.Unavailable && code != codes.Canceled {
			return taskError(ctx, err)
		}
		if err := await.Sleep(ctx, reconnectDelay); err != nil {
			return err
		}
	}
}

func (w *work) RunningSplits() int {
	w.reader.mu.Lock()
	defer w.reader.mu.Unlock()
	return int(w.reader.splits[w.id.Job.String()])
}

// journal reaches a job's journal through the coordinator, and waits for one that is away.
type journal struct {
	cluster batonv1.ClusterServiceClient
	job     uuid.UUID
}

func (j journal) Read(ctx context.Context, prefix string) ([]task.Record, error) {
	response, err := j.cluster.ReadJournal(ctx,
		&batonv1.ReadJournalRequest{JobId: j.job.String(), Prefix: []byte(prefix)}, grpc.WaitForReady(true))
	return wire.ParseRecords(response.GetRecords()), taskError(ctx, err)
}

// Write is never repeated here: a copy that arrived late could undo the task's next write.
func (j journal) Write(ctx context.Context, writer task.ID, records ...task.Record) error {
	_, err := j.cluster.WriteJournal(ctx,
		&batonv1.WriteJournalRequest{Writer: wire.ID(writer), Records: wire.Records(records)}, grpc.WaitForReady(true))
	return taskError(ctx, err)
}

// taskError puts the coordinator's answer in a task's terms.
func taskError(ctx context.Context, err error) error {
	switch answer := status.Convert(err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case answer.Code() == codes.Aborted:
		return task.ErrFenced
	case answer.Code() == codes.InvalidArgument, answer.Code() == codes.FailedPrecondition, answer.Code() == codes.ResourceExhausted:
		return fault.Stopf("divide the tables among several jobs", "the coordinator refused a request: %s", answer.Message())
	default:
		return errors.New("coordinator: " + answer.Message())
	}
}
