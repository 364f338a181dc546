package pgsink

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
	"github.com/baton-cdc/baton/internal/task"
)

// ownedName is the name of the table that a row of _baton.tables is about. See check.Key.
var ownedName = "split_part(table_name, " + pg.Literal(check.Separator) + ", 1)"

func readOwners(ctx context.Context, conn *pg.Conn) (check.Register, error) {
	type row struct {
		Schema, Key string
		Job         uuid.UUID
		JobName     string
		Made        bool
	}
	rows, err := pg.Collect[row](ctx, conn, `SELECT schema_name, table_name, job, job_name, made_by_baton FROM _baton.tables`)
	owners := check.Register{}
	for _, r := range rows {
		table, source := check.SplitKey(r.Key)
		name := change.Name{Schema: r.Schema, Name: table}
		owners[name] = append(owners[name], check.Owner{Job: r.Job, JobName: r.JobName, Table: table, Source: source, Made: r.Made})
	}
	return owners, err
}

func (s *Sink) checker(id task.ID, findings *fault.Findings) *check.Checker {
	return &check.Checker{Job: id.Job, Spec: s.spec, Findings: findings, GiveUp: retirement}
}

// lockNames keeps other jobs from taking these tables, or building on them, until the open transaction ends.
func (w *writer) lockNames(ctx context.Context, tables ...change.Table) error {
	names := make([]string, len(tables))
	for i := range tables {
		names[i] = tables[i].Name.String()
	}
	_, err := w.conn.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('_baton.tables'), hash)
		FROM (SELECT hashtext(name) AS hash FROM unnest($1::text[]) name ORDER BY 1) hashes`, names)
	return err
}

// own records a table as the job's, in the open transaction.
func (w *writer) own(ctx context.Context, table *change.Table, made bool) error {
	_, err := w.conn.Exec(ctx, `
		INSERT INTO _baton.tables AS t (schema_name, table_name, job, job_name, made_by_baton) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (schema_name, table_name) DO UPDATE SET made_by_baton = t.made_by_baton OR excluded.made_by_baton`,
		table.Name.Schema, check.Key(table), w.id.Job, w.spec.Name, made)
	return err
}

// takeOver records a table that is about to get a shadow's rows. One that is copied for the first time is not the job's yet.
func (w *writer) takeOver(ctx context.Context, t *target) error {
	if err := w.lockNames(ctx, *t.source); err != nil {
		return err
	}
	owners, err := readOwners(ctx, w.conn)
	if err != nil {
		return err
	}
	var findings fault.Findings
	if !w.checker(w.id, &findings).Owners(t.source, t.source.Name.String(), owners[t.source.Name]) {
		return findings.Err()
	}
	return w.own(ctx, t.source, t.OID == 0)
}

// disown is the statement that removes a job's record of a table.
func disown(job uuid.UUID, table change.Name) string {
	return fmt.Sprintf("DELETE FROM _baton.tables WHERE job = '%s' AND schema_name = %s AND %s = %s", job, pg.Literal(table.Schema), ownedName, pg.Literal(table.Name))
}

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

// eachOwner visits, once each, the jobs that own any of the tables under this job's source_id.
func (s *Sink) eachOwner(ctx context.Context, id task.ID, tables []change.Name, visit func(*pg.Conn, uuid.UUID) error) error {
	return s.server.Do(ctx, id.Session(), "reading the ledger", func(conn *pg.Conn) error {
		owners, err := readOwners(ctx, conn)
		if pg.Code(err) == pg.UndefinedTable {
			return nil
		}
		for _, job := range owners.Jobs(tables, s.spec.SourceID) {
			if err == nil {
				err = visit(conn, job)
			}
		}
		return err
	})
}
