package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/internal/verify"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// compareAndRepair has the job repair the tables that a comparison does not find equal. A second
// comparison then reads those that their repair has not confirmed, and any table that is new.
func (v *verification) compareAndRepair(ctx context.Context, name string, compare func() (*verify.Report, error)) (*verify.Report, error) {
	failed, err := v.checkRepairable(ctx, name)
	if err != nil {
		return nil, err
	}
	request := &batonv1.ResyncRequest{Job: name, Repair: true}
	equal := map[string]*verify.Table{}
	// A failed job repairs all its tables. The row that stopped it may be one that the source has since deleted too.
	if !failed {
		v.options.Quick = true
		report, err := compare()
		v.options.Quick = false
		if err != nil || report.Result == verify.Equal {
			return report, err
		}
		for _, table := range report.Tables {
			if table.Result == verify.Equal {
				equal[table.Name] = table
			} else {
				request.RepairTables = append(request.RepairTables, table.Name)
			}
		}
	}
	v.options.Progress(verify.Progress{Doing: "waiting for the job to repair its tables"})
	var asked *batonv1.ResyncResponse
	var caughtUp *batonv1.WaitResponse
	err = v.call(ctx, func(ctx context.Context, s *session) (err error) {
		asked, err = s.Resync(ctx, request)
		if err == nil {
			caughtUp, err = s.awaitCaughtUp(ctx, name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	v.options.EqualTables = slices.Collect(maps.Keys(equal))
	for _, repair := range caughtUp.GetRepairs() {
		// A repair that began before the request may have passed a row before it went wrong.
		if confirmed := repair.GetConfirmed(); confirmed.GetGeneration() > asked.GetSerial() {
			v.options.Confirmed = append(v.options.Confirmed, confirmed)
		}
	}
	report, err := compare()
	if err != nil {
		return nil, fmt.Errorf("the tables were repaired, but not verified again: %w", err)
	}
	for i, table := range report.Tables {
		switch {
		case failed || slices.Contains(request.GetRepairTables(), table.Name):
			table.Repair = repairOf(table.Name, caughtUp.GetRepairs())
		case equal[table.Name] != nil && table.Result == verify.Equal:
			report.Tables[i] = equal[table.Name]
		}
	}
	return report, nil
}

// checkRepairable refuses a job that no reader would take up, and reports whether it has failed.
func (v *verification) checkRepairable(ctx context.Context, name string) (failed bool, err error) {
	err = v.call(ctx, func(ctx context.Context, s *session) error {
		if s.idle {
			return errIdle
		}
		reply, err := s.GetJob(ctx, &batonv1.GetJobRequest{Job: name})
		state := reply.GetJob().GetState()
		if state == batonv1.JobState_JOB_STATE_PAUSED {
			return fmt.Errorf("job %s is paused, and only the job may write to its tables: run `baton resume %[1]s` first", name)
		}
		failed = state == batonv1.JobState_JOB_STATE_FAILED
		return err
	})
	return failed, err
}

func repairOf(table string, repairs []*batonv1.TableRepair) *verify.Repair {
	for _, r := range repairs {
		if r.GetTable() == table {
			return &verify.Repair{Updated: r.GetUpdated(), Inserted: r.GetInserted(), Deleted: r.GetDeleted()}
		}
	}
	return &verify.Repair{Copied: true}
}

func describeRepair(r *verify.Repair) string {
	if r.Copied {
		return "copied again, since it could not be repaired in place"
	}
	return fmt.Sprintf("repaired: %s updated, %s inserted, %s deleted", count(r.Updated, "row"), commas(r.Inserted), commas(r.Deleted))
}
