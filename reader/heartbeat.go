package reader

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/internal/await"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const (
	beatsPerLease   = 10
	maxBeatInterval = 500 * time.Millisecond
	reconnectDelay  = 25 * time.Millisecond
	// phasePoll is how soon a stream that is not yet steady has its change of phase noticed.
	phasePoll = 20 * time.Millisecond
	// quietOutage is how long the coordinator can be away, as at a start or restart, before the log says so.
	quietOutage = 2 * time.Second
)

// keepInTouch sends heartbeats until the coordinator has taken the reader's leave, refuses the
// reader, or ctx ends. Tasks go on while the coordinator is out of reach.
func (r *reader) keepInTouch(ctx context.Context) error {
	lastContact, warned := time.Now(), false
	for ctx.Err() == nil {
		err := r.converse(ctx, func() {
			if warned {
				r.Log.Info("the coordinator has granted a lease")
			}
			lastContact, warned = time.Now(), false
		})
		switch answer := status.Convert(err); {
		case err == nil:
			return nil
		case answer.Code() == codes.AlreadyExists, answer.Code() == codes.InvalidArgument, answer.Code() == codes.Unimplemented:
			return errors.New("the coordinator refused this reader: " + answer.Message())
		case !warned && time.Since(lastContact) > quietOutage:
			warned = true
			r.Log.Warn("no lease from the coordinator; running streams go on", "addresses", r.Coordinators, "error", answer.Message())
		}
		_ = await.Sleep(ctx, reconnectDelay) // the loop's condition sees the end of ctx
	}
	return nil
}

// converse runs one heartbeat stream. It returns nil once the coordinator knows that the reader is leaving.
func (r *reader) converse(ctx context.Context, answered func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.cluster.Heartbeat(ctx)
	if err != nil {
		return err
	}
	var notes wire.SentNotes
	for {
		request, reports := r.heartbeat()
		notes.Strip(request.GetReports())
		sent := time.Now()
		// Send reports a broken stream as io.EOF, and leaves it to Recv to say why.
		if err := stream.Send(request); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		response, err := stream.Recv()
		if err != nil || request.GetLeaving() {
			return err
		}
		if err := r.renew(sent, response); err != nil {
			return err
		}
		answered()
		r.awaitNews(ctx, reports, min(response.GetLease().AsDuration()/beatsPerLease, maxBeatInterval))
	}
}

func (r *reader) heartbeat() (*batonv1.HeartbeatRequest, []task.Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	request := &batonv1.HeartbeatRequest{
		Reader: r.Name, Incarnation: r.incarnation, Address: r.Advertise,
		Draining: r.drained || r.closing, Leaving: r.closing && r.claims.Idle(),
	}
	reports := r.claims.Reports()
	for _, report := range reports {
		request.Reports = append(request.Reports, wire.Report(report))
	}
	return request, reports
}

func (r *reader) renew(sent time.Time, response *batonv1.HeartbeatResponse) error {
	assigned, err := wire.All(response.GetAssigned(), wire.ParseID)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.claims.Renew(task.Roster{Issued: task.Generation(response.GetIssued()), Assigned: assigned}, sent.Add(response.GetLease().AsDuration()))
	r.drained, r.splits = response.GetDraining(), response.GetRunningSplits()
	close(r.renewed)
	r.renewed = make(chan struct{})
	return nil
}

// awaitNews returns when the next heartbeat is due, or sooner if a task has started, ended or changed phase.
func (r *reader) awaitNews(ctx context.Context, reported []task.Report, interval time.Duration) {
	unsteady := slices.ContainsFunc(reported, func(report task.Report) bool {
		return report.ID.Unit == task.Stream && (report.Progress.Phase != task.Streaming || !report.Progress.Advanced)
	})
	due := time.After(interval)
	for {
		var poll <-chan time.Time
		if unsteady {
			poll = time.After(phasePoll)
		}
		select {
		case <-poll:
			if r.samePhases(reported) {
				continue
			}
		case <-due:
		case <-r.news:
		case <-ctx.Done():
		}
		return
	}
}

func (r *reader) samePhases(reported []task.Report) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.EqualFunc(reported, r.claims.Reports(), func(a, b task.Report) bool {
		return a.ID == b.ID && a.Progress.Phase == b.Progress.Phase && a.Progress.Advanced == b.Progress.Advanced
	})
}
