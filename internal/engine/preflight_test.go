package engine

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
)

// cutSource loses its connection when it has listed a table, and has yet to read its columns.
type cutSource struct{ source.Source }

func (cutSource) Inspect(context.Context, task.ID) (source.Inspection, error) {
	return source.Inspection{Tables: []change.Table{{Name: change.Name{Schema: "shop", Name: "t"}}}}, io.EOF
}

// strictSink refuses a table without columns.
type strictSink struct{ sink.Sink }

func (strictSink) Inspect(_ context.Context, _ task.ID, tables []change.Table) (found sink.Inspection, err error) {
	for _, table := range tables {
		if len(table.Columns) == 0 {
			found.Findings.Problemf("exclude it", "the sink cannot make table %s", table.Name)
		}
	}
	return found, nil
}

func TestSourceThatBreaksOffInPreflightDoesNotStopTheJob(t *testing.T) {
	spec := &job.Spec{}
	pair := Pair{Source: transform.Wrap(cutSource{}, spec, sink.Needs{}), Sink: strictSink{}, spec: spec}
	found := pair.Inspect(t.Context(), task.ID{}, func(change.Name) bool { return true })
	if !errors.Is(errors.Join(found.Errors...), io.EOF) || found.Findings.HasProblem() {
		t.Errorf("want only the lost connection, got %v and %v", found.Errors, found.Findings.Err())
	}
}
