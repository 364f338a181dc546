package coordinator

import (
	"context"

	"github.com/baton-cdc/baton/internal/access"
	"github.com/baton-cdc/baton/internal/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// receive validates a caller's job. Only a node may have a URL use a password from the nodes'
// environment, since an operator could have it sent to a server of their own. A URL that the job
// already has leads nowhere new, and stays as it is.
func (a *operatorAPI) receive(ctx context.Context, sent *batonv1.JobSpec) (job.Spec, error) {
	spec, err := job.FromProto(sent)
	if err != nil || access.CallerRole(ctx) == access.Node {
		return spec, err
	}
	current, err := a.status(spec.Name)
	exists := err == nil
	if !exists || !spec.From.Equal(current.Spec.From) {
		spec.From = spec.From.WithoutBorrowedPassword()
	}
	if !exists || !spec.To.Equal(current.Spec.To) {
		spec.To = spec.To.WithoutBorrowedPassword()
	}
	// The URLs may have grown, and a stored job that is not valid would keep the next coordinator from starting.
	return job.FromProto(spec.Proto())
}
