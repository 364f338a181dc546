package verify

import (
	"context"

	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/schema"
)

// Object is a part of the source's schema that the sink lacks or has differently.
type Object struct {
	Kind  string       `json:"kind"`
	Name  string       `json:"name"`
	State schema.State `json:"state"`
	// Carried means that the job is meant to make it.
	Carried bool   `json:"carried"`
	Reason  string `json:"reason"`
	// Statements mend it, in the sink. Note says what to do besides or instead.
	Statements []string `json:"statements"`
	Note       string   `json:"note"`
}

// compareSchema compares objects instead of rows.
func compareSchema(ctx context.Context, spec *job.Spec, options Options) (*Report, error) {
	options.Progress(Progress{Doing: "comparing the schemas"})
	differences, err := engine.Open(spec, nil).SchemaDifferences(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{Job: spec.Name, Result: Equal, Tables: []*Table{}, Reasons: []string{}, Objects: []Object{}}
	for _, d := range differences {
		fix := d.Fix.For(spec.ForRemedies())
		object := Object{Kind: d.Kind, Name: d.Name, State: d.State, Carried: d.Carried, Reason: d.Reason, Statements: []string{}, Note: fix.Prose()}
		for _, statement := range fix.Statements {
			object.Statements = append(object.Statements, statement.SQL)
		}
		report.Objects, report.Result = append(report.Objects, object), Different
	}
	return report, nil
}
