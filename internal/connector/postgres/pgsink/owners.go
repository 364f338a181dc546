package pgsink

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/fault"
)

// owner is a row of _baton.tables. It keeps two jobs out of one table, even if their coordinators
// know nothing of each other.
type owner struct {
	Schema, Table string
	Job           uuid.UUID
	JobName       string
	MadeByBaton   bool
}

func readOwners(ctx context.Context, conn *pg.Conn) (map[change.Name]owner, error) {
	rows, err := pg.Collect[owner](ctx, conn, `SELECT schema_name, table_name, job, job_name, made_by_baton FROM _baton.tables`)
	owners := map[change.Name]owner{}
	for _, o := range rows {
		owners[change.Name{Schema: o.Schema, Name: o.Table}] = o
	}
	return owners, err
}

func (o owner) refuse(findings *fault.Findings) {
	findings.Problemf(fault.Adopt+". Otherwise run that job from its own data directory, or drop it with `baton drop`; to give up a job whose coordinator is gone, drop its slot at the source and run in the sink: "+retirement(o.Job),
		"sink table %s.%s belongs to another job, %s (%s)", o.Schema, o.Table, o.JobName, o.Job).
		Among(fmt.Sprintf("each of these sink tables belongs to another job, %s (%s)", o.JobName, o.Job), o.Schema+"."+o.Table)
}

// own takes a table for the job, in the open transaction.
func (w *writer) own(ctx context.Context, t *target, findings *fault.Findings) error {
	owners, err := pg.Collect[owner](ctx, w.conn, `
		INSERT INTO _baton.tables AS t (schema_name, table_name, job, job_name, made_by_baton) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (schema_name, table_name) DO UPDATE SET made_by_baton = t.made_by_baton OR excluded.made_by_baton
		RETURNING schema_name, table_name, job, job_name, made_by_baton`,
		t.source.Name.Schema, t.source.Name.Name, w.id.Job, w.jobName, t.OID == 0)
	if err == nil && owners[0].Job != w.id.Job {
		owners[0].refuse(findings)
	}
	return err
}

// madeTargets returns those of the tables that Baton made.
func (w *writer) madeTargets(ctx context.Context, tables []change.Table) ([]*target, error) {
	owners, err := readOwners(ctx, w.conn)
	if err != nil {
		return nil, err
	}
	var made []change.Table
	for _, table := range tables {
		if owners[table.Name].MadeByBaton {
			made = append(made, table)
		}
	}
	return readTargets(ctx, w.conn, made)
}
