package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// CheckUpdate is preflight for a change to an existing job. It refuses a new entry for a table or a
// column that matches nothing, as a mistyped one does, and a name, type, mask or filter that a table cannot
// have. What was wrong with the old job too is no problem, since a table may have been dropped since.
func (p Pair) CheckUpdate(ctx context.Context, old job.Spec) error {
	changed := func(keys ...string) bool {
		return slices.ContainsFunc(old.ChangedKeys(p.spec), func(key string) bool { return slices.Contains(keys, key) })
	}
	shapes := changed("names", "columns", "where")
	if !shapes && !changed("tables", "exclude", "exclude_columns", "rename") {
		return nil
	}
	problems, err := p.updateProblems(ctx, *p.spec, shapes)
	if err != nil {
		return fmt.Errorf("its tables could not be checked at the source: %w", err)
	}
	if len(problems) == 0 {
		return nil
	}
	old.From = p.spec.From
	known, _ := p.updateProblems(ctx, old, shapes) // if that fails, every problem counts as new
	// An old entry may also be for a table that the job no longer takes.
	known = append(known, transform.Check(&old, nil, sink.Needs{})...)
	problems = slices.DeleteFunc(problems, func(problem fault.Finding) bool {
		return slices.ContainsFunc(known, func(other fault.Finding) bool { return other.Message == problem.Message })
	})
	return problems.Err()
}

// updateProblems leaves out the problems of single tables, which a running job reports by itself, unless they are asked for.
func (p Pair) updateProblems(ctx context.Context, spec job.Spec, ofTables bool) (fault.Findings, error) {
	copying := spec
	copying.Mode = job.Snapshot // its preflight asks nothing of the source's log
	findings, err := p.sourceProblems(ctx, &copying)
	findings = slices.DeleteFunc(findings, func(f fault.Finding) bool { return f.Table != change.Name{} })
	if err != nil || !ofTables {
		return findings, err
	}
	// Whether a filter can be judged depends on what the log carries.
	all, err := p.sourceProblems(ctx, &spec)
	return append(findings, slices.DeleteFunc(all, func(f fault.Finding) bool { return f.Table == change.Name{} })...), err
}

func (p Pair) sourceProblems(ctx context.Context, spec *job.Spec) (fault.Findings, error) {
	found, err := Open(spec, nil).Source.Inspect(ctx, task.ID{Job: uuid.New()})
	if err != nil {
		return nil, err
	}
	tables := make([]transform.Table, len(found.Tables))
	for i, table := range found.Tables {
		tables[i] = transform.Of(spec, table)
	}
	findings := slices.Concat(found.Findings, transform.Check(spec, tables, p.Sink.Needs()))
	return slices.DeleteFunc(findings, func(f fault.Finding) bool { return f.Advice }), nil
}
