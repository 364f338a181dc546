package coordinator

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const maxReaderNameBytes = 255

// clusterAPI serves readers.
type clusterAPI struct {
	batonv1.UnimplementedClusterServiceServer
	*coordinator
}

func (a *clusterAPI) Heartbeat(stream batonv1.ClusterService_HeartbeatServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	process, err := identify(stream.Context(), request)
	if err != nil {
		return invalid(err)
	}
	defer a.tell(func(s *scheduler.Scheduler) { s.Disconnected(process) })
	return a.readers.use(stream.Context(), process, func(_ context.Context, conn *connection) error {
		var notes wire.SentNotes
		for {
			// A reader that cannot be told to release a task must not keep a lease, or its jobs could never be stopped.
			if !conn.proven.Swap(true) && a.readers.probe(stream.Context(), process) != alive {
				conn.proven.Store(false)
				return status.Errorf(codes.Unavailable,
					"the coordinator cannot call this reader at %s: check --listen, --advertise, any firewall, "+
						"that its certificate names that host, and that it accepts the coordinator's token or certificate", process.Address)
			}
			notes.Restore(request.GetReports())
			response, err := a.renew(stream.Context(), process, request)
			if err != nil {
				return err
			}
			if err := stream.Send(response); err != nil {
				return err
			}
			if request, err = stream.Recv(); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	})
}

// identify works out where a reader can be reached.
func identify(ctx context.Context, request *batonv1.HeartbeatRequest) (scheduler.Process, error) {
	process := scheduler.Process{Name: request.GetReader(), Incarnation: request.GetIncarnation(), Address: request.GetAddress()}
	if process.Name == "" || len(process.Name) > maxReaderNameBytes || process.Incarnation == "" {
		return process, errors.New("a reader needs an incarnation, and a name of 1 to 255 bytes")
	}
	host, port, err := net.SplitHostPort(process.Address)
	if err != nil {
		return process, err
	}
	if caller, known := peer.FromContext(ctx); known && (host == "" || net.ParseIP(host).IsUnspecified()) {
		host, _, err = net.SplitHostPort(caller.Addr.String())
		process.Address = net.JoinHostPort(host, port)
	}
	return process, err
}

func (a *clusterAPI) renew(ctx context.Context, process scheduler.Process, request *batonv1.HeartbeatRequest) (*batonv1.HeartbeatResponse, error) {
	reports, err := wire.All(request.GetReports(), wire.ParseReport)
	if err != nil {
		return nil, invalid(err)
	}
	var renewal scheduler.Renewal
	beat := func(s *scheduler.Scheduler) (err error) {
		renewal, err = s.Heartbeat(scheduler.Heartbeat{
			Reader: process, Reports: reports, Draining: request.GetDraining(), Leaving: request.GetLeaving(),
		})
		return err
	}
	err = a.step(beat)
	if taken, ok := errors.AsType[*scheduler.NameTakenError](err); ok {
		switch a.readers.probe(ctx, taken.Holder) {
		case alive:
			return nil, status.Error(codes.AlreadyExists, taken.Error())
		case gone:
			err = a.step(func(s *scheduler.Scheduler) error {
				s.Probed(taken.Holder, true)
				return beat(s)
			})
		case silent: // the reader tries again, and gets the name when the holder's lease ends
		}
	}
	if err != nil {
		return nil, apiError(err)
	}
	response := &batonv1.HeartbeatResponse{
		Lease: durationpb.New(renewal.Lease), Issued: uint64(renewal.Roster.Issued), Draining: renewal.Draining,
		RunningSplits: map[string]uint32{},
	}
	for job, splits := range renewal.RunningSplits {
		response.RunningSplits[job.String()] = uint32(splits)
	}
	for _, id := range renewal.Roster.Assigned {
		response.Assigned = append(response.Assigned, wire.ID(id))
	}
	return response, nil
}

func (a *clusterAPI) RunSplits(ctx context.Context, request *batonv1.RunSplitsRequest) (*batonv1.RunSplitsResponse, error) {
	stream, err := wire.ParseID(request.GetStream())
	if err != nil {
		return nil, invalid(err)
	}
	order := task.CopyOrder{
		Splits: int(request.GetSplits()), EstimatedRows: request.GetEstimatedRows(), DoneRows: request.GetDoneRows(),
		Tables: wire.ParseTableCopies(request.GetTables()),
	}
	for _, split := range request.GetPending() {
		order.Pending = append(order.Pending, task.SplitRef{Unit: task.Unit(split.GetUnit()), Path: split.GetPath()})
	}
	var name string
	err = a.step(func(s *scheduler.Scheduler) error {
		name = s.Name(stream.Job)
		return s.OrderSplits(stream, request.GetSequence(), order)
	})
	if err == nil {
		err = a.await(ctx, name, func(s *scheduler.Scheduler) (bool, error) { return s.SplitsDone(stream, request.GetSequence()) })
	}
	return &batonv1.RunSplitsResponse{}, apiError(err)
}

func (a *clusterAPI) ReadJournal(ctx context.Context, request *batonv1.ReadJournalRequest) (*batonv1.ReadJournalResponse, error) {
	id, err := uuid.Parse(request.GetJobId())
	if err != nil {
		return nil, invalid(err)
	}
	records, err := a.store.Journal(id).Read(ctx, string(request.GetPrefix()))
	return &batonv1.ReadJournalResponse{Records: wire.Records(records)}, apiError(err)
}

func (a *clusterAPI) WriteJournal(ctx context.Context, request *batonv1.WriteJournalRequest) (*batonv1.WriteJournalResponse, error) {
	writer, err := wire.ParseID(request.GetWriter())
	if err != nil {
		return nil, invalid(err)
	}
	err = a.store.Journal(writer.Job).Write(ctx, writer, wire.ParseRecords(request.GetRecords())...)
	return &batonv1.WriteJournalResponse{}, apiError(err)
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, wire.Text(err.Error())) }
