package mysqlsink

import (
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
	return readLedger(ctx, s, id, tables, (*session).generations)
}

// Streams implements ledger.Reader.
func (s *Sink) Streams(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]ledger.Entry, error) {
	return readLedger(ctx, s, id, tables, (*session).streams)
}

// readLedger reads something of each job that owns any of the tables, in a session of its own.
func readLedger[T any](ctx context.Context, s *Sink, id task.ID, tables []change.Name,
	read func(*session, context.Context, []change.Name) (map[uuid.UUID]T, error),
) (map[uuid.UUID]T, error) {
	session, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	jobs, err := read(session, ctx, tables)
	if err != nil {
		return nil, fmt.Errorf("read the ledger in %s: %w", s.url, err)
	}
	return jobs, nil
}

func (s *session) generations(ctx context.Context, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	names := []string{"NULL"} // a list cannot be empty
	for _, table := range tables {
		names = append(names, ownedName(check.Key(&change.Table{Name: table, Scope: change.Scope{Source: s.spec.SourceID}})))
	}
	rows, err := s.Query(ctx, `SELECT job, COALESCE(MAX(generation), 0)
		FROM (SELECT DISTINCT job FROM _baton_tables WHERE name IN (`+strings.Join(names, ", ")+`)) AS owners
		LEFT JOIN _baton_ledger USING (job) GROUP BY job`)
	if mysqlconn.Code(err) == protocol.ER_NO_SUCH_TABLE {
		err = nil
	}
	jobs := map[uuid.UUID]task.Generation{}
	for _, row := range rows {
		job, jobErr := uuid.Parse(row[0])
		highest, numberErr := strconv.ParseUint(row[1], 10, 64)
		jobs[job], err = task.Generation(highest), errors.Join(err, jobErr, numberErr)
	}
	return jobs, err
}

func (s *session) streams(ctx context.Context, tables []change.Name) (map[uuid.UUID]ledger.Entry, error) {
	jobs, err := s.generations(ctx, tables)
	if err != nil {
		return nil, err
	}
	streams := map[uuid.UUID]ledger.Entry{}
	for job := range jobs {
		entries, err := s.readEntries(ctx, fmt.Sprintf("job = '%s' AND unit = 0", job))
		if err != nil {
			return nil, err
		} else if len(entries) == 0 {
			return nil, fmt.Errorf("it has no entry for job %s", job)
		}
		streams[job] = entries[0]
	}
	return streams, nil
}
