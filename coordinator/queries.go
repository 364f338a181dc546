package coordinator

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/coordinator/store"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const (
	defaultPageSize = 200
	maxPageSize     = 1000
	// maxListedNotes keeps a list of all jobs within the limit on a message.
	maxListedNotes = 4000
	measureTimeout = 2 * time.Second
)

var haltedStates = map[scheduler.Standing]batonv1.JobState{
	scheduler.Paused:    batonv1.JobState_JOB_STATE_PAUSED,
	scheduler.Failed:    batonv1.JobState_JOB_STATE_FAILED,
	scheduler.Completed: batonv1.JobState_JOB_STATE_COMPLETED,
	scheduler.Dropping:  batonv1.JobState_JOB_STATE_DROPPING,
	scheduler.CutOver:   batonv1.JobState_JOB_STATE_CUT_OVER,
}

var runningStates = map[task.Phase]batonv1.JobState{
	task.Starting:   batonv1.JobState_JOB_STATE_STARTING,
	task.Copying:    batonv1.JobState_JOB_STATE_COPYING,
	task.CatchingUp: batonv1.JobState_JOB_STATE_CATCHING_UP,
	task.Streaming:  batonv1.JobState_JOB_STATE_STREAMING,
}

var healths = map[scheduler.Health]batonv1.Health{
	scheduler.HealthFailed:  batonv1.Health_HEALTH_FAILED,
	scheduler.HealthStalled: batonv1.Health_HEALTH_STALLED,
	scheduler.HealthWarning: batonv1.Health_HEALTH_WARNING,
	scheduler.HealthPaused:  batonv1.Health_HEALTH_PAUSED,
	scheduler.HealthOK:      batonv1.Health_HEALTH_OK,
}

func (a *operatorAPI) GetJob(ctx context.Context, request *batonv1.GetJobRequest) (*batonv1.GetJobResponse, error) {
	name := request.GetJob()
	if request.GetMeasure() {
		if current, err := a.status(name); err == nil && current.Unwatched {
			ctx, cancel := context.WithTimeout(ctx, measureTimeout)
			defer cancel()
			call := scheduler.GuardCall{Job: current.ID, Spec: current.Spec}
			found := a.guard(ctx, call)
			a.tell(func(s *scheduler.Scheduler) { s.SourceChecked(call, found) })
		}
	}
	var current scheduler.Status
	var tables []task.TableCopy
	err := a.step(func(s *scheduler.Scheduler) (err error) {
		current, err = s.Status(name)
		tables = s.TableCopies(name)
		return err
	})
	if err != nil {
		return nil, apiError(err)
	}
	described := describeJob(current)
	if described.GetCopy() != nil {
		described.Copy.Tables = wire.TableCopies(tables)
	}
	return &batonv1.GetJobResponse{Job: described}, nil
}

func (a *operatorAPI) ListJobs(context.Context, *batonv1.ListJobsRequest) (*batonv1.ListJobsResponse, error) {
	var statuses []scheduler.Status
	err := a.step(func(s *scheduler.Scheduler) error { statuses = s.Statuses(); return nil })
	response := &batonv1.ListJobsResponse{}
	room := maxListedNotes
	for _, current := range statuses {
		if room -= len(current.Tables.Notes); room < 0 {
			current.Tables = scheduler.TableNotes{Omitted: current.Tables.Omitted + len(current.Tables.Notes)}
		}
		response.Jobs = append(response.Jobs, describeJob(current))
	}
	return response, apiError(err)
}

func describeJob(current scheduler.Status) *batonv1.JobStatus {
	described := &batonv1.JobStatus{
		Name: current.Spec.Name, Id: current.ID.String(), State: stateOf(current),
		Reader: current.Owner.Reader, Generation: uint64(current.Owner.Generation),
		Position: wire.Position(current.Position.Position), Error: wire.Text(current.Error),
		From: current.Spec.From.String(), To: current.Spec.To.String(),
		SetupTimeouts: current.SetupTimeouts, SetupTimeout: durationpb.New(current.SetupTimeout), MappedValues: current.MappedValues,
		Tables:   wire.Notes(current.Tables.Notes, current.Tables.Omitted),
		LagBytes: current.Log.LagBytes, RetainedBytes: current.Log.RetainedBytes,
		RowsPerSecond: current.RowsPerSecond, LastError: wire.Text(current.LastError), LastErrorAt: timestamp(current.LastErrorAt),
		Health: healths[current.Health], HealthReason: current.HealthReason,
	}
	if current.LagKnown {
		described.Lag = durationpb.New(current.Lag)
	}
	if progress := current.Copy; progress.Splits > 0 {
		described.Copy = &batonv1.CopyProgress{
			Rows: progress.Rows, EstimatedRows: progress.EstimatedRows, SplitsDone: progress.SplitsDone, Splits: progress.Splits,
		}
	}
	if stream := current.Stream; stream != nil {
		described.Detail, described.Changes = wire.Text(stream.Progress.Detail), stream.Progress.Rows
		if stream.Handoff.Reason != "" {
			described.Detail = "waiting for the reader to release it, because " + stream.Handoff.Reason
		}
	}
	if described.GetState() == batonv1.JobState_JOB_STATE_PENDING {
		described.Detail = "waiting for a reader"
	}
	addCutover(described, current.Cutover)
	return described
}

func stateOf(current scheduler.Status) batonv1.JobState {
	switch {
	case current.Cutover.HoldsJob() && !current.Cutover.Over():
		return batonv1.JobState_JOB_STATE_CUTTING_OVER
	case current.Standing != scheduler.Active:
		return haltedStates[current.Standing]
	case current.Error != "":
		return batonv1.JobState_JOB_STATE_RETRYING
	case current.Stream == nil:
		return batonv1.JobState_JOB_STATE_PENDING
	default:
		return runningStates[current.Stream.Progress.Phase]
	}
}

func (a *operatorAPI) ListReaders(context.Context, *batonv1.ListReadersRequest) (*batonv1.ListReadersResponse, error) {
	response := &batonv1.ListReadersResponse{}
	err := a.step(func(s *scheduler.Scheduler) error {
		for _, reader := range s.Readers() {
			response.Readers = append(response.Readers, &batonv1.ReaderStatus{
				Name: reader.Name, Address: reader.Address, Draining: reader.Draining,
				Tasks: uint32(reader.Tasks), LastSeen: timestamp(reader.LastSeen),
			})
		}
		return nil
	})
	return response, apiError(err)
}

func (a *operatorAPI) ListTasks(ctx context.Context, request *batonv1.ListTasksRequest) (*batonv1.ListTasksResponse, error) {
	current, err := a.status(request.GetJob())
	if err != nil {
		return nil, apiError(err)
	}
	from, err := base64.RawURLEncoding.DecodeString(request.GetPageToken())
	if err != nil {
		return nil, invalid(errors.New("page_token is not one that ListTasks returned"))
	}
	limit := int(min(cmp.Or(request.GetPageSize(), defaultPageSize), maxPageSize))
	var page store.Page
	switch root := task.Generation(request.GetFamilyRoot()); {
	case root == 0:
		page, err = a.store.Under(ctx, current.ID, request.GetPathPrefix(), string(from), limit)
	case len(request.GetPathPrefix()) == 0:
		page, err = a.store.Family(ctx, current.ID, root, string(from), limit)
	default:
		err = invalid(errors.New("give a path prefix or a family root, not both"))
	}
	response := &batonv1.ListTasksResponse{NextPageToken: base64.RawURLEncoding.EncodeToString([]byte(page.Next))}
	for _, t := range page.Tasks {
		response.Tasks = append(response.Tasks, describeTask(t))
	}
	return response, apiError(err)
}

func describeTask(t scheduler.Task) *batonv1.TaskRecord {
	return &batonv1.TaskRecord{
		Generation: uint64(t.ID.Generation), Reader: t.Reader.Name, FamilyRoot: uint64(t.Root), Path: t.Path,
		Outcome: wire.Outcome(t.Outcome), Reason: t.Reason, Position: wire.Position(t.Position.Position),
		StartedAt: timestamp(t.StartedAt), EndedAt: timestamp(t.EndedAt), Session: t.ID.Session(),
	}
}

func timestamp(at time.Time) *timestamppb.Timestamp {
	if at.IsZero() {
		return nil
	}
	return timestamppb.New(at)
}
