package coordinator

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// operatorAPI serves operators and their tools.
type operatorAPI struct {
	batonv1.UnimplementedCoordinatorServiceServer
	*coordinator
}

func (a *operatorAPI) Apply(ctx context.Context, request *batonv1.ApplyRequest) (*batonv1.ApplyResponse, error) {
	spec, err := a.receive(ctx, request.GetSpec())
	if err != nil {
		return nil, invalid(err)
	}
	if current, err := a.status(spec.Name); err == nil {
		if err := a.databases(&spec, nil).CheckUpdate(ctx, current.Spec); err != nil {
			return nil, status.Errorf(codes.FailedPrecondition, "job %q was not changed: %s", spec.Name, wire.Text(spec.ForRemedies().Explain(err).Error()))
		}
	}
	response := &batonv1.ApplyResponse{}
	upsert := func(mayCreate bool) error {
		return a.step(func(s *scheduler.Scheduler) error {
			if response.Created = mayCreate && s.Create(uuid.New(), spec); !response.Created {
				if err := s.Update(spec); err != nil {
					return err
				}
			}
			current, err := s.Status(spec.Name)
			response.Job = describeJob(current)
			return err
		})
	}
	if err := upsert(false); !errors.Is(err, scheduler.ErrNotFound) {
		return response, apiError(err)
	}
	findings := a.databases(&spec, nil).Check(ctx)
	response.Findings = describeFindings(findings)
	if findings.HasProblem() || ctx.Err() != nil {
		return response, apiError(ctx.Err())
	}
	return response, apiError(upsert(true))
}

func describeFindings(findings fault.Findings) (described []*batonv1.Finding) {
	for _, finding := range findings {
		// A fix is not cut to length, as half a statement could be pasted.
		described = append(described,
			&batonv1.Finding{Advice: finding.Advice, Message: wire.Text(finding.Message), Fix: strings.ToValidUTF8(finding.Fix.Lines(), "\uFFFD")})
	}
	return described
}

func (a *operatorAPI) Pause(ctx context.Context, request *batonv1.PauseRequest) (*batonv1.PauseResponse, error) {
	name := request.GetJob()
	err := a.step(func(s *scheduler.Scheduler) error { return s.Pause(name) })
	if err == nil {
		_, err = a.awaitStatus(ctx, name, func(current scheduler.Status) (bool, error) {
			if current.Standing == scheduler.Active {
				return false, status.Errorf(codes.Aborted, "job %q was resumed before it had stopped", name)
			}
			return current.Tasks == 0, nil
		})
	}
	return &batonv1.PauseResponse{}, apiError(err)
}

func (a *operatorAPI) Resume(_ context.Context, request *batonv1.ResumeRequest) (*batonv1.ResumeResponse, error) {
	return &batonv1.ResumeResponse{}, apiError(a.step(func(s *scheduler.Scheduler) error { return s.Resume(request.GetJob()) }))
}

func (a *operatorAPI) Drop(ctx context.Context, request *batonv1.DropRequest) (*batonv1.DropResponse, error) {
	name := request.GetJob()
	before, err := a.command(name, func(s *scheduler.Scheduler) error { return s.Drop(name) })
	if err != nil {
		return nil, apiError(err)
	}
	_, err = a.awaitStatus(ctx, name, func(current scheduler.Status) (bool, error) {
		if current.ID == before.ID && current.DropFailures > before.DropFailures {
			return false, status.Errorf(codes.FailedPrecondition,
				"job %q is not dropped yet, and Baton will keep trying: %s", name, wire.Text(current.Error))
		}
		return current.ID != before.ID, nil
	})
	if errors.Is(err, scheduler.ErrNotFound) {
		err = nil
	}
	return &batonv1.DropResponse{}, apiError(err)
}

func (a *operatorAPI) Reschedule(ctx context.Context, request *batonv1.RescheduleRequest) (*batonv1.RescheduleResponse, error) {
	name := request.GetJob()
	before, err := a.command(name, func(s *scheduler.Scheduler) error { return s.Reschedule(name, request.GetTo()) })
	if err != nil {
		return nil, apiError(err)
	}
	after, err := a.awaitStatus(ctx, name, func(current scheduler.Status) (bool, error) {
		if current.LastStarted.Generation > before.Owner.Generation {
			return true, nil
		}
		return false, current.Halted()
	})
	return &batonv1.RescheduleResponse{Reader: after.LastStarted.Reader, Generation: uint64(after.LastStarted.Generation)}, apiError(err)
}

func (a *operatorAPI) Release(ctx context.Context, request *batonv1.ReleaseRequest) (*batonv1.ReleaseResponse, error) {
	name, generation := request.GetJob(), task.Generation(request.GetGeneration())
	var owned bool
	before, err := a.command(name, func(s *scheduler.Scheduler) (err error) {
		owned, err = s.Release(name, generation)
		return err
	})
	if err != nil {
		return nil, apiError(err)
	}
	if !owned {
		message := fmt.Sprintf("generation %d owns no part of job %q, so nothing changed", generation, name)
		if before.Stream != nil {
			message += fmt.Sprintf("; generation %d on reader %q has its stream", before.Owner.Generation, before.Owner.Reader)
		}
		return &batonv1.ReleaseResponse{Message: message}, nil
	}
	response := &batonv1.ReleaseResponse{Released: true, Message: fmt.Sprintf("generation %d of job %q has stopped", generation, name)}
	err = a.await(ctx, name, func(s *scheduler.Scheduler) (bool, error) {
		if current, err := s.Status(name); err == nil && generation == before.Owner.Generation {
			response.Position = wire.Position(current.Position.Position)
		}
		return !s.Owns(generation), nil
	})
	return response, apiError(err)
}

func (a *operatorAPI) Drain(ctx context.Context, request *batonv1.DrainRequest) (*batonv1.DrainResponse, error) {
	var leaving map[task.Generation]string
	err := a.step(func(s *scheduler.Scheduler) (err error) {
		leaving, err = s.Drain(request.GetReader())
		return err
	})
	for generation, name := range leaving {
		if err == nil {
			err = a.awaitEnd(ctx, name, generation)
		}
	}
	return &batonv1.DrainResponse{}, apiError(err)
}

// command runs an event on a job, and returns the job's status from just before it.
func (a *operatorAPI) command(name string, event func(*scheduler.Scheduler) error) (before scheduler.Status, err error) {
	err = a.step(func(s *scheduler.Scheduler) (err error) {
		if before, err = s.Status(name); err != nil {
			return err
		}
		return event(s)
	})
	return before, err
}
