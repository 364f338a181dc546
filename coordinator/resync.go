package coordinator

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-cdc/baton/coordinator/scheduler"
	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/wire"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

const listTablesTimeout = time.Minute

func (a *operatorAPI) Resync(ctx context.Context, request *batonv1.ResyncRequest) (*batonv1.ResyncResponse, error) {
	name := request.GetJob()
	table, err := a.findTable(ctx, name, request.GetTable())
	if err != nil {
		return nil, apiError(err)
	}
	var repaired []change.Name
	if request.GetRepair() {
		if repaired, err = a.findRepairable(ctx, name, table, request.GetRepairTables()); err != nil {
			return nil, apiError(err)
		}
	}
	var serial task.Generation
	if err := a.step(func(s *scheduler.Scheduler) (err error) {
		if request.GetRepair() {
			serial, err = s.Repair(name, repaired)
		} else {
			serial, err = s.Resync(name, table)
		}
		return err
	}); err != nil {
		return nil, apiError(err)
	}
	// A stream is left without an owner only if the job has halted or no reader can take it.
	after, err := a.awaitStatus(ctx, name, func(current scheduler.Status) (bool, error) {
		return current.LastStarted.Generation > serial || current.Stream == nil, nil
	})
	if err != nil {
		return nil, apiError(err)
	}
	return &batonv1.ResyncResponse{Table: wire.TableName(table), Job: describeJob(after), Serial: uint64(serial)}, nil
}

// findRepairable returns the table that a pattern has found, if any, and those of the job's that have these names.
func (a *operatorAPI) findRepairable(ctx context.Context, name string, found change.Name, names []string) (tables []change.Name, err error) {
	current, err := a.status(name)
	if err != nil {
		return nil, err
	}
	if current.Spec.KeepsEvents() {
		return nil, status.Errorf(codes.FailedPrecondition,
			"the sink of job %q keeps every change, so it cannot be repaired in place. To fix: send the rows again with `baton resync %[1]s`", name)
	}
	if len(names) == 0 && found == (change.Name{}) {
		return nil, nil
	}
	tables, err = a.listTables(ctx, &current.Spec)
	tables = slices.DeleteFunc(tables, func(table change.Name) bool { return table != found && !slices.Contains(names, table.String()) })
	if err == nil && len(tables) == 0 {
		err = status.Errorf(codes.NotFound, "job %q replicates none of the tables to repair: check that the job file is the one that was applied", name)
	}
	return tables, err
}

func (a *operatorAPI) listTables(ctx context.Context, spec *job.Spec) ([]change.Name, error) {
	ctx, cancel := context.WithTimeout(ctx, listTablesTimeout)
	defer cancel()
	tables, err := a.databases(spec, nil).Tables(ctx)
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "nothing was resynced, since the source's tables could not be listed: %s", wire.Text(err.Error()))
	}
	return slices.Clone(tables), nil
}

// findTable asks the source for the one table of the job that a pattern selects. No pattern gives the zero name.
func (a *operatorAPI) findTable(ctx context.Context, name, text string) (none change.Name, err error) {
	current, err := a.status(name)
	if err == nil {
		err = current.CanResync()
	}
	if err != nil || text == "" {
		return none, err
	}
	pattern, err := job.ParsePattern(text)
	if err != nil {
		return none, invalid(err)
	}
	tables, err := a.listTables(ctx, &current.Spec)
	if err != nil {
		return none, err
	}
	tables = slices.DeleteFunc(tables, func(table change.Name) bool { return !pattern.Matches(table) })
	switch len(tables) {
	case 1:
		return tables[0], nil
	case 0:
		return none, status.Errorf(codes.NotFound,
			"%s is not among the tables that job %q replicates: give its name at the source, in the same case", pattern, name)
	}
	return none, status.Errorf(codes.InvalidArgument, "%s selects %d tables of job %q, such as %s and %s: name one, or none to resync the whole job",
		pattern, len(tables), name, wire.Text(tables[0].String()), wire.Text(tables[1].String()))
}
