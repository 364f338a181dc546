package adapter

import (
	"context"
	"slices"
	"strings"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
)

// Store is a sink.Store as the pipeline sees it. Its tables have only the source's columns, whatever
// the job's write mode adds to them in the sink.
type Store struct {
	sink.Store
	layout layout
}

// NewStore adapts the sink of a job.
func NewStore(store sink.Store, spec *job.Spec) *Store {
	return &Store{Store: store, layout: layoutOf(spec)}
}

// Needs implements sink.Sink.
func (s *Store) Needs() sink.Needs {
	needs := s.Store.Needs()
	needs.InPlace = needs.InPlace || !s.layout.plain()
	needs.Cascades = needs.Cascades && s.layout.repeatsCascades()
	return needs
}

// Open claims a unit, and adapts its writer.
func (s *Store) Open(ctx context.Context, id task.ID) (*Writer, ledger.Entry, error) {
	fixed, err := fixedSessions()
	if err != nil {
		return nil, ledger.Entry{}, err
	}
	session, entry, err := s.Claim(ctx, id)
	if err != nil {
		return nil, entry, err
	}
	writer := newWriter(session, s, id)
	writer.FixedSessions = fixed
	return writer, entry, nil
}

// Inspect implements sink.Sink.
func (s *Store) Inspect(ctx context.Context, id task.ID, tables []change.Table) (sink.Inspection, error) {
	if s.layout.plain() {
		return s.Store.Inspect(ctx, id, tables)
	}
	var findings fault.Findings
	for _, table := range tables {
		s.check(table, &findings)
	}
	usable := s.layout.tables(tables)
	if findings.HasProblem() {
		return sink.Inspection{Findings: findings}, nil
	}
	if s.layout.shared() {
		existing, err := s.describe(ctx, id, usable)
		if err != nil {
			return sink.Inspection{}, err
		}
		for i := range usable {
			usable[i] = withoutGrowth(usable[i], existing[i])
		}
	}
	found, err := s.Store.Inspect(ctx, id, usable)
	found.Whole, found.Staged = nil, nil
	return found, err
}

func (s *Store) check(table change.Table, findings *fault.Findings) {
	defer findings.About(table.Name)()
	spec := s.layout.spec
	for _, column := range table.Columns {
		if slices.ContainsFunc(s.layout.own, func(own change.Column) bool { return strings.EqualFold(own.Name, column.Name) }) {
			findings.Problemf("give it another name under the job's `columns`, or add it to `exclude_columns`",
				"column %s of %s has the name of a column that Baton adds", column.Name, table.Name)
		}
	}
	if spec.Write != job.KeepDeleted {
		return
	}
	if !s.Store.Needs().MarksDeleted {
		findings.Problemf("use `write: history`, which keeps deleted rows too", "`write: keep_deleted` is not available for %s", spec.To)
	} else if len(table.Key) == 0 {
		findings.Problemf("give it a primary key, add it to the job's `exclude`, or use `write: history`",
			"table %s has no key, by which `write: keep_deleted` could find the row to mark", table.Name).
			Among("these tables have no key, by which `write: keep_deleted` could find the row to mark", table.Name.String())
	}
}
