package verify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/wire"
	"github.com/baton-cdc/baton/offsets"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const (
	progressInterval = 200 * time.Millisecond
	reportPartBytes  = 1 << 20
	// hurry is how long a job is given to commit, and answerTimeout the coordinator to say how far it has come.
	hurry, answerTimeout = time.Second, 3 * time.Second
)

// Check says what is wrong with the options that a user can set, or returns nil.
func (o Options) Check() error {
	if o.Patience <= 0 || o.Listed < 0 || o.Listed > MaxListed {
		return fmt.Errorf("--patience must be above zero, and --list from 0 to %d", MaxListed)
	}
	return nil
}

// Request asks for a comparison of the named job with these options.
func (o Options) Request(name string) *batonv1.VerifyRequest {
	return &batonv1.VerifyRequest{
		Job: name, Schema: o.Schema, Listed: uint32(o.Listed), Patience: durationpb.New(o.Patience),
		Quick: o.Quick, EqualTables: o.EqualTables, Confirmed: o.Confirmed,
	}
}

// Serve runs a comparison for a caller that does not have the job's passwords, and sends it the progress and the report.
func Serve(spec *job.Spec, request *batonv1.VerifyRequest, coordinator batonv1.CoordinatorServiceClient, to grpc.ServerStreamingServer[batonv1.VerifyResponse]) error {
	options := Options{
		Schema: request.GetSchema(), Listed: int(request.GetListed()), Patience: request.GetPatience().AsDuration(),
		Quick: request.GetQuick(), EqualTables: request.GetEqualTables(), Confirmed: request.GetConfirmed(),
	}
	if err := options.Check(); err != nil {
		return err
	}
	options.Coordinator = func(ctx context.Context) (Standing, error) { return AskCoordinator(ctx, coordinator, spec, true) }
	var sentAt time.Time
	options.Progress = func(p Progress) {
		if time.Since(sentAt) >= progressInterval {
			sentAt = time.Now()
			// If the caller has gone, the context ends too.
			_ = to.Send(&batonv1.VerifyResponse{Doing: wire.Text(p.Doing), Rows: p.Rows, EstimatedRows: p.EstimatedRows})
		}
	}
	report, err := Run(to.Context(), spec, options)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(report)
	if err != nil {
		return err
	}
	for part := range slices.Chunk(encoded, reportPartBytes) {
		if err := to.Send(&batonv1.VerifyResponse{Report: part}); err != nil {
			return err
		}
	}
	return nil
}

// Receive is the caller's end of Serve.
func Receive(from grpc.ServerStreamingClient[batonv1.VerifyResponse], progress func(Progress)) (*Report, error) {
	var encoded []byte
	for {
		response, err := from.Recv()
		switch {
		case errors.Is(err, io.EOF):
			report := new(Report)
			return report, json.Unmarshal(encoded, report)
		case err != nil:
			return nil, err
		case len(response.GetReport()) > 0:
			encoded = append(encoded, response.GetReport()...)
		default:
			progress(Progress{Doing: response.GetDoing(), Rows: response.GetRows(), EstimatedRows: response.GetEstimatedRows()})
		}
	}
}

// AskCoordinator says how far a job has come, for a sink that keeps no ledger. Running means that the job may have a reader.
func AskCoordinator(ctx context.Context, coordinator batonv1.CoordinatorServiceClient, spec *job.Spec, running bool) (Standing, error) {
	if running {
		// Waiting makes the job commit at once. The status tells how that went.
		waiting, cancel := context.WithTimeout(ctx, hurry)
		_, _ = coordinator.Wait(waiting, &batonv1.WaitRequest{Job: spec.Name})
		cancel()
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	reply, err := coordinator.GetJob(ctx, &batonv1.GetJobRequest{Job: spec.Name})
	if err != nil {
		return Standing{}, err
	}
	return standingOf(spec, reply.GetJob())
}

func standingOf(spec *job.Spec, status *batonv1.JobStatus) (standing Standing, err error) {
	if standing.Job, err = uuid.Parse(status.GetId()); err != nil {
		return standing, err
	}
	if spec.Mode == job.Snapshot {
		standing.Copying = status.GetState() != batonv1.JobState_JOB_STATE_COMPLETED
		return standing, nil
	}
	copied, text := status.GetCopy(), status.GetPosition()
	unfinished := copied.GetSplitsDone() < copied.GetSplits() || spec.Mode == job.Initial && copied.GetSplits() == 0
	// A repair has no splits. It shows in the job's state or, beside other tables, in its table's.
	repairing := status.GetState() == batonv1.JobState_JOB_STATE_CATCHING_UP ||
		slices.ContainsFunc(status.GetTables().GetNotes(), func(note *batonv1.TableNote) bool { return note.GetState() == batonv1.TableState_TABLE_STATE_COPYING })
	if standing.Copying = text == "" || unfinished || repairing; standing.Copying {
		return standing, nil
	}
	// The notations cannot be taken for each other, except a GTID set for a place in a file.
	if spec.From.Engine() == change.Postgres {
		standing.Checkpoint, err = offsets.ParseLSN(text)
	} else if standing.Checkpoint, err = offsets.ParseGTIDSet(text); err != nil {
		if standing.Checkpoint, err = offsets.ParseMariaDBPosition(text); err != nil {
			standing.Checkpoint, err = offsets.ParseFilePosition(text)
		}
	}
	return standing, err
}
