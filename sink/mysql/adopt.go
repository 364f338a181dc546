package mysql

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/internal/mysqlconn"
	"github.com/baton-cdc/baton/task"
)

// Owners implements sink.Sink.
func (s *Sink) Owners(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	session, err := s.connect(ctx, id)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	jobs, err := session.owners(ctx, tables)
	if err != nil {
		return nil, fmt.Errorf("read the ledger in %s: %w", s.url, err)
	}
	return jobs, nil
}

func (s *session) owners(ctx context.Context, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	names := []string{"NULL"} // a list cannot be empty
	for _, table := range tables {
		names = append(names, ownedName(table.Name))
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
