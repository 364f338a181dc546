package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// CheckUpdate is preflight for a change to an existing job. It refuses a new entry for a table or a
// column that matches nothing, as a mistyped one does. An entry that the old job had too is no
// problem, since its table may have been dropped since.
func (p Pair) CheckUpdate(ctx context.Context, old job.Spec) error {
	selects := func(key string) bool {
		return slices.Contains([]string{"tables", "exclude", "exclude_columns", "rename"}, key)
	}
	if !slices.ContainsFunc(old.ChangedKeys(p.spec), selects) {
		return nil
	}
	problems, err := p.selectionProblems(ctx, *p.spec)
	if err != nil {
		return fmt.Errorf("its tables could not be checked at the source: %w", err)
	}
	if len(problems) == 0 {
		return nil
	}
	old.From = p.spec.From
	known, _ := p.selectionProblems(ctx, old) // if that fails, every problem counts as new
	// An old entry may also be for a table that the job no longer takes.
	known = append(known, transform.Check(&old, nil, false)...)
	problems = slices.DeleteFunc(problems, func(problem fault.Finding) bool {
		return slices.ContainsFunc(known, func(other fault.Finding) bool { return other.Message == problem.Message })
	})
	return problems.Err()
}

// selectionProblems leaves out the problems of single tables, which a running job reports by itself.
func (p Pair) selectionProblems(ctx context.Context, spec job.Spec) (fault.Findings, error) {
	spec.Mode = job.Snapshot // its preflight asks nothing of the source's log
	found, err := Open(&spec, nil).Source.Inspect(ctx, task.ID{Job: uuid.New()})
	if err != nil {
		return nil, err
	}
	tables := make([]transform.Table, len(found.Tables))
	for i, table := range found.Tables {
		tables[i] = transform.Of(&spec, table)
	}
	findings := slices.Concat(found.Findings, transform.Check(&spec, tables, p.Sink.Needs().OneSchema))
	return slices.DeleteFunc(findings, func(f fault.Finding) bool { return f.Advice || f.Table != change.Name{} }), nil
}
