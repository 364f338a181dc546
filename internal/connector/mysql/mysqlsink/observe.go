package mysqlsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/mysqlconn"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink/check"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
)

var _ ledger.Reader = (*Sink)(nil)

// ColumnLimits implements sink.Store.
func (s *Sink) ColumnLimits(ctx context.Context, id task.ID, table change.Table) ([]unfit.Column, error) {
	session, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	found, err := session.describe(ctx, table.Name.Name)
	if found == nil && err == nil {
		found, err = session.planned(ctx, &table)
	}
	if err != nil {
		return nil, err
	}
	w := writer{session: session, targets: []*target{newTarget(table, found, session.Version())}}
	limits := make([]unfit.Column, len(table.Columns))
	for i := range limits {
		limits[i] = w.Limits(0, i)
	}
	return limits, nil
}

// planned stands for a table that Baton has yet to make, as far as its limits need.
func (s *session) planned(ctx context.Context, table *change.Table) (*sinkTable, error) {
	plan, err := s.plan(ctx, new(fault.Findings), table)
	planned := &sinkTable{name: table.Name.Name}
	for _, column := range plan.columns {
		planned.columns = append(planned.columns, column.described(s.Version()))
	}
	return planned, err
}

// Owners implements sink.Store.
func (s *Sink) Owners(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	jobs := map[uuid.UUID]task.Generation{}
	return jobs, s.eachOwner(ctx, id, tables, func(_ *session, owner task.ID) error {
		jobs[owner.Job] = owner.Generation
		return nil
	})
}

// Streams implements ledger.Reader.
func (s *Sink) Streams(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]ledger.Entry, error) {
	streams := map[uuid.UUID]ledger.Entry{}
	return streams, s.eachOwner(ctx, id, tables, func(session *session, owner task.ID) error {
		entries, err := session.readEntries(ctx, fmt.Sprintf("job = '%s' AND unit = 0", owner.Job))
		if len(entries) == 0 {
			return cmp.Or(err, fmt.Errorf("it has no entry for job %s", owner.Job))
		}
		streams[owner.Job] = entries[0]
		return nil
	})
}

// eachOwner visits the jobs that own any of the tables under this job's source_id, each with its highest generation.
func (s *Sink) eachOwner(ctx context.Context, id task.ID, tables []change.Name, visit func(*session, task.ID) error) error {
	session, err := s.connect(ctx, id)
	if err != nil {
		return err
	}
	defer session.Close()
	names := []string{"NULL"} // a list cannot be empty
	for _, table := range tables {
		names = append(names, ownedName(check.Key(&change.Table{Name: table, Scope: change.Scope{Source: s.spec.SourceID}})))
	}
	rows, err := session.Query(ctx, `SELECT job, COALESCE(MAX(generation), 0)
		FROM (SELECT DISTINCT job FROM _baton_tables WHERE name IN (`+strings.Join(names, ", ")+`)) AS owners
		LEFT JOIN _baton_ledger USING (job) GROUP BY job`)
	for i := 0; i < len(rows) && err == nil; i++ {
		job, jobErr := uuid.Parse(rows[i][0])
		highest, numberErr := strconv.ParseUint(rows[i][1], 10, 64)
		if err = errors.Join(jobErr, numberErr); err == nil {
			err = visit(session, task.ID{Job: job, Generation: task.Generation(highest)})
		}
	}
	if err != nil && mysqlconn.Code(err) != protocol.ER_NO_SUCH_TABLE {
		return fmt.Errorf("read the ledger in %s: %w", s.spec.To, err)
	}
	return nil
}
