package pgsink

import (
	"context"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/task"
)

// Owners implements sink.Store.
func (s *Sink) Owners(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	jobs := map[uuid.UUID]task.Generation{}
	return jobs, s.eachOwner(ctx, id, tables, func(conn *pg.Conn, job uuid.UUID) error {
		var highest task.Generation
		err := conn.QueryRow(ctx, `SELECT coalesce(max(generation), 0) FROM _baton.ledger WHERE job = $1`, job).Scan(&highest)
		jobs[job] = highest
		return err
	})
}

// eachOwner visits, once each, the jobs that own any of the tables.
func (s *Sink) eachOwner(ctx context.Context, id task.ID, tables []change.Name, visit func(*pg.Conn, uuid.UUID) error) error {
	return s.server.Do(ctx, id.Session(), "reading the ledger", func(conn *pg.Conn) error {
		const noSuchTable = "42P01"
		owners, err := readOwners(ctx, conn)
		if pg.Code(err) == noSuchTable {
			return nil
		}
		visited := map[uuid.UUID]bool{}
		for _, table := range tables {
			if o, owned := owners[table]; err == nil && owned && !visited[o.Job] {
				visited[o.Job], err = true, visit(conn, o.Job)
			}
		}
		return err
	})
}
