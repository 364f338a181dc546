package cli

import (
	"context"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

func (a *app) adoptCommand() *cobra.Command {
	return a.withSpec(&cobra.Command{
		Use:   "adopt",
		Short: "Carry on with a job whose coordinator's state was lost, or restored from a backup",
		Example: "  baton adopt shop.yaml --addr ADDR          # a cluster\n" +
			"  baton adopt shop.yaml --data-dir " + defaultDataDir + "   # then baton run, as before",
	}, func(ctx context.Context, spec *job.Spec) error {
		if err := a.remakeDataDir(ctx); err != nil {
			return err
		}
		return a.call(ctx, func(ctx context.Context, s *session) error {
			reply, err := s.Adopt(ctx, &batonv1.AdoptRequest{Spec: spec.Proto()})
			if err != nil {
				return err
			}
			next := "It resumes from the sink's ledger."
			if reply.GetCopiesAgain() {
				next = "Its ledger was in the coordinator, so its tables are copied again."
			}
			a.out.printf("Adopted job %s (%s). %s\n", spec.Name, reply.GetJob().GetId(), next)
			a.noteIfIdle(s)
			return nil
		})
	})
}

// remakeDataDir makes the directory that --data-dir names, if it is gone.
func (a *app) remakeDataDir(ctx context.Context) error {
	dir := dataDir(a.dataDir)
	if a.addr != "" || dir == "" || dir.exists() {
		return nil
	}
	s, err := visit(ctx, dir)
	if err != nil {
		return err
	}
	dir.hideFromGit()
	return s.close()
}

// knownOwner returns the UUID of the coordinator's job of that name, if the sink's tables are that job's.
func (a *app) knownOwner(ctx context.Context, pair engine.Pair, name string) (id uuid.UUID, known bool) {
	owner, err := pair.Owner(ctx)
	if err != nil {
		return id, false
	}
	err = a.call(ctx, func(ctx context.Context, s *session) error {
		reply, err := s.GetJob(ctx, &batonv1.GetJobRequest{Job: name})
		known = reply.GetJob().GetId() == owner.Job.String()
		return err
	})
	return owner.Job, known && err == nil
}
