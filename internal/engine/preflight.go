package engine

import (
	"context"
	"errors"
	"math"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/idle"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// Preflight is what inspecting both ends of a job found.
type Preflight struct {
	Tables []Candidate
	// Findings name tables as the source does.
	Findings fault.Findings
	// Errors are those that kept an end from being inspected.
	Errors []error
}

// Candidate is a table to copy.
type Candidate struct {
	transform.Table
	Whole, Held, Staged bool // as in sink.Inspection
}

// Inspect runs preflight for copying the wanted tables, and those that cascades tie to them. It
// inspects the sink even if the source cannot be reached.
func (p Pair) Inspect(ctx context.Context, id task.ID, wanted func(change.Name) bool) (result Preflight) {
	from, err := p.Source.Inspect(ctx, id)
	if err != nil {
		// They may be half described, and what the sink had against those would stop the job for good.
		from.Tables = nil
	}
	all := make([]transform.Table, len(from.Tables))
	for i, table := range from.Tables {
		all[i] = transform.Of(p.spec, table)
	}
	if result.Findings = from.Findings; err != nil {
		result.Errors = append(result.Errors, err)
	} else if len(all) > 0 {
		result.Findings = append(result.Findings, transform.Check(p.spec, all, p.Sink.Needs())...)
	}
	chosen := p.choose(all, change.CascadeGroups(from.Tables), wanted)

	to, err := p.Sink.Inspect(ctx, id, transform.Sinks(chosen))
	if err != nil {
		result.Errors = append(result.Errors, err)
	}
	sources, takenOver := map[change.Name]change.Name{}, map[change.Name]bool{}
	for _, finding := range to.Findings {
		takenOver[finding.Table] = takenOver[finding.Table] || finding.Cause == sink.RowsTakenOver
	}
	for i, t := range chosen {
		sources[t.Into] = t.Source.Name
		result.Tables = append(result.Tables, Candidate{Table: t, Whole: marked(to.Whole, i), Held: marked(to.Held, i) || takenOver[t.Into], Staged: marked(to.Staged, i)})
	}
	if from.Instance != "" && from.Instance == to.Instance {
		// What the sink found is then only about the source's own tables.
		result.Findings.Problemf("point `to` at another database", "source and sink are the same database")
		return result
	}
	for _, finding := range to.Findings {
		finding.Table = sources[finding.Table]
		result.Findings = append(result.Findings, finding)
	}
	p.inspectSchema(ctx, id, chosen, &result)
	return result
}

// marked allows for a sink that has not got as far as the table.
func marked(marks []bool, table int) bool { return table < len(marks) && marks[table] }

func (p Pair) choose(all []transform.Table, groups []int, wanted func(change.Name) bool) (chosen []transform.Table) {
	wantedGroups := map[int]bool{}
	for i := range all {
		if groups[i] != 0 && wanted(all[i].Source.Name) {
			wantedGroups[groups[i]] = true
		}
	}
	for i, t := range all {
		if !wanted(t.Source.Name) && !wantedGroups[groups[i]] {
			continue
		}
		if !t.Valid(p.spec) {
			t.Omit, t.Shapes = nil, nil // transform.Check has refused it, and the sink could not judge it so
		}
		chosen = append(chosen, t)
	}
	return chosen
}

// Check is Inspect for a job that does not exist yet, with errors given as findings.
func (p Pair) Check(ctx context.Context) fault.Findings { return p.CheckAs(ctx, uuid.New()) }

// CheckAs is Check for the job with that UUID, whose own tables are no problem.
func (p Pair) CheckAs(ctx context.Context, job uuid.UUID) fault.Findings {
	// Sessions of the stream's unit would be ended by its next task, which takes them for a predecessor's.
	const noUnit = math.MaxUint32
	ctx, closeIdle := idle.WithPool(ctx)
	defer closeIdle()
	result := p.Inspect(ctx, task.ID{Job: job, Unit: noUnit}, func(change.Name) bool { return true })
	for _, err := range result.Errors {
		if stop, ok := errors.AsType[*fault.Stop](err); ok {
			result.Findings.Problem(stop.Remedy, "%v", stop.Cause)
		} else {
			result.Findings.Problemf("check the URL's host and port, and that the server is running", "%v", err)
		}
	}
	named := p.spec.ForRemedies()
	named.Sources = map[change.Name]change.Name{}
	for _, t := range result.Tables {
		named.Sources[t.Into] = t.Source.Name
	}
	for i, finding := range result.Findings {
		result.Findings[i].Fix = finding.Fix.For(named)
	}
	return result.Findings.Grouped()
}
