package engine

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
	"github.com/baton-cdc/baton/task"
)

// Preflight is what inspecting both ends of a new job found.
type Preflight struct {
	Tables   []change.Table
	Whole    []bool // by table: it must be copied in one snapshot
	Findings fault.Findings
	// Errors are those that kept an end from being inspected.
	Errors []error
}

// Inspect runs preflight on both ends, and on the sink even if the source cannot be reached.
func (p Pair) Inspect(ctx context.Context, id task.ID) Preflight {
	from, fromErr := p.Source.Inspect(ctx, id)
	to, toErr := p.Sink.Inspect(ctx, id, from.Tables)
	result := Preflight{Tables: from.Tables, Whole: to.Whole, Findings: from.Findings}
	for _, err := range []error{fromErr, toErr} {
		if err != nil {
			result.Errors = append(result.Errors, err)
		}
	}
	for _, table := range from.Tables {
		if len(table.References) > 0 && !p.Sink.Traits().Cascades {
			result.Findings.Problemf("exclude the table, or have the application change its rows itself",
				"the foreign key %s changes rows of %s without logging them, and this kind of sink cannot do the same", table.References[0].Name, table.Name)
		}
	}
	if from.Instance != "" && from.Instance == to.Instance {
		// What the sink found is then only about the source's own tables.
		result.Findings.Problemf("point `to` at another database", "source and sink are the same database")
	} else {
		result.Findings = append(result.Findings, to.Findings...)
	}
	return result
}

// Check is Inspect for a job that does not exist yet, with errors given as findings.
func (p Pair) Check(ctx context.Context) fault.Findings {
	result := p.Inspect(ctx, task.ID{Job: uuid.New()})
	for _, err := range result.Errors {
		if stop, ok := errors.AsType[*fault.Stop](err); ok {
			result.Findings.Problemf(stop.Remedy, "%v", stop.Cause)
		} else {
			result.Findings.Problemf("check the URL's host and port, and that the server is running", "%v", err)
		}
	}
	return result.Findings
}
