package clickhouse

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/sink/check"
	"github.com/baton-cdc/baton/internal/task"
)

// ownersTable says which job writes which table. It is kept in ClickHouse because a job cannot see another's
// journal. Two jobs that race for a table each leave a row, and at least one of them sees the other's.
var ownersTable = change.Table{
	Name:    change.Name{Name: "_baton_tables"},
	Columns: []change.Column{{Name: "name", Type: change.Type{Kind: change.Text}}, {Name: "job", Type: change.Type{Kind: change.UUID}}},
	Key:     []int{0, 1},
}

func giveUp(job uuid.UUID) string {
	return fmt.Sprintf("DELETE FROM %s WHERE job = '%s'", ownersTable.Name.Name, job)
}

// owners returns the records of all tables, by names without a schema.
func (c *client) owners(ctx context.Context) (check.Register, error) {
	rows, err := c.query(ctx, "FROM "+ownersTable.Name.Name+" FINAL", "name", "job")
	if code(err) == proto.ErrUnknownTable {
		return nil, nil
	}
	owners := check.Register{}
	for _, row := range rows {
		table, source := check.SplitKey(row[0])
		job, jobErr := uuid.Parse(row[1])
		err = cmp.Or(err, jobErr)
		owners[change.Name{Name: table}] = append(owners[change.Name{Name: table}], check.Owner{Job: job, Table: table, Source: source})
	}
	return owners, err
}

// Owners implements sink.Sink. Generations are in the journal, so ClickHouse knows none.
func (s *Sink) Owners(ctx context.Context, id task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	jobs := map[uuid.UUID]task.Generation{}
	return jobs, s.with(id, func(c *client) error {
		owners, err := c.owners(ctx)
		for _, table := range tables {
			for _, job := range owners.Jobs([]change.Name{{Name: table.Name}}, s.spec.SourceID) {
				jobs[job] = 0
			}
		}
		return err
	})
}

// record adds the job's records of some tables, or removes them.
func (w *writer) record(ctx context.Context, owned bool, tables ...change.Table) error {
	if err := w.exec(ctx, createStatement(ownersTable.Name.Name, &ownersTable)); err != nil {
		return err
	}
	targets, err := w.bind(ctx, []change.Table{ownersTable})
	if err != nil {
		return err
	}
	var rows []change.Row
	for i := range tables {
		rows = append(rows, change.Row(nil).AppendString(check.Key(&tables[i])).AppendString(w.id.Job.String()))
	}
	delta := &change.Delta{Deletes: rows}
	if owned {
		delta = &change.Delta{Upserts: rows}
	}
	if err := targets[0].add(delta); err != nil {
		return err
	}
	return w.send(ctx, targets[0])
}

// own takes tables for the job, unless another job was quicker.
func (w *writer) own(ctx context.Context, tables ...change.Table) error {
	if len(tables) == 0 {
		return nil
	}
	if err := w.record(ctx, true, tables...); err != nil {
		return err
	}
	owners, err := w.owners(ctx)
	checker := &check.Checker{Job: w.id.Job, Spec: w.spec, Findings: new(fault.Findings), GiveUp: giveUp}
	for i := 0; i < len(tables) && err == nil; i++ {
		if name := tables[i].Name.Name; !checker.Owners(&tables[i], name, owners[change.Name{Name: name}]) {
			err = w.record(ctx, false, tables[i])
		}
	}
	return cmp.Or(err, checker.Findings.Err())
}
