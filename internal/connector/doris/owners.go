package doris

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink/check"
	"github.com/baton-cdc/baton/internal/task"
)

// ownersTable says which job writes which table. It is kept in Doris because a job cannot see
// another's journal, least of all under another coordinator. All columns are its key: two jobs
// that race for a table each leave a row, and at least one of them sees the other's. The generation
// keeps a stale task from giving up a table that a successor has taken again.
const ownersTable = "baton_owners"

var ownersDefinition = change.Table{
	Name: change.Name{Name: ownersTable},
	Columns: []change.Column{
		{Name: "table_name", Type: change.Type{Kind: change.Text, Size: 256}},
		{Name: "job_id", Type: change.Type{Kind: change.UUID}},
		{Name: "generation", Type: change.Type{Kind: change.Int, Size: 64, Unsigned: true}},
	},
	Key:            []int{0, 1, 2},
	EstimatedBytes: 1 << 20,
}

// registered is a table's name in the result of owners.
func (db *catalog) registered(table string) change.Name {
	return change.Name{Name: db.canonical(table)}
}

func (db *catalog) owners(ctx context.Context) (check.Register, error) {
	owners := check.Register{}
	if !db.has(ownersTable) {
		return owners, nil
	}
	rows, err := db.query(ctx, "SELECT table_name, job_id FROM "+ownersTable)
	for _, row := range rows {
		table, source := check.SplitKey(row[0])
		job, jobErr := uuid.Parse(row[1])
		err = cmp.Or(err, jobErr)
		owners[db.registered(table)] = append(owners[db.registered(table)], check.Owner{Job: job, Table: table, Source: source})
	}
	return owners, err
}

func (db *catalog) found(table string, owners check.Register) check.Found {
	return check.Found{Name: table, Folded: db.canonical(table), Exists: db.has(table), Owners: owners[db.registered(table)]}
}

// Owners implements sink.Store. Generations are in the journal, so Doris knows none.
func (s *Sink) Owners(ctx context.Context, _ task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	jobs := map[uuid.UUID]task.Generation{}
	return jobs, s.look(ctx, func(db *catalog) error {
		owners, err := db.owners(ctx)
		for _, table := range tables {
			for _, job := range owners.Jobs([]change.Name{db.registered(table.Name)}, s.spec.SourceID) {
				jobs[job] = 0
			}
		}
		return err
	})
}

func newChecker(spec *job.Spec, id task.ID, findings *fault.Findings) *check.Checker {
	return &check.Checker{Job: id.Job, Spec: spec, Findings: findings, GiveUp: disownStatement}
}

func (w *writer) own(ctx context.Context, db *catalog, tables ...change.Table) error {
	if len(tables) == 0 {
		return nil
	}
	if err := db.createTable(ctx, &ownersDefinition, replication(w.spec.TableProperties)); err != nil {
		return err
	}
	db.tables[ownersTable] = ownersTable
	rows := make([]string, len(tables))
	for i := range tables {
		rows[i] = fmt.Sprintf("(%s, '%s', %d)", literal(check.Key(&tables[i])), w.id.Job, w.id.Generation)
	}
	if err := db.exec(ctx, "INSERT INTO "+ownersTable+" VALUES "+strings.Join(rows, ", ")); err != nil {
		return err
	}
	owners, err := db.owners(ctx)
	checker := newChecker(w.spec, w.id, new(fault.Findings))
	for i := 0; i < len(tables) && err == nil; i++ {
		if name := tables[i].Name.Name; !checker.Owners(&tables[i], name, owners[db.registered(name)]) {
			err = db.disown(ctx, w.id, &tables[i])
		}
	}
	return cmp.Or(err, checker.Findings.Err())
}

func (db *catalog) disown(ctx context.Context, id task.ID, table *change.Table) error {
	return db.exec(ctx, fmt.Sprintf("%s AND table_name = %s AND generation <= %d", disownStatement(id.Job), literal(check.Key(table)), id.Generation))
}

// leave gives up the tables of a job that is dropped, and removes its unfinished copies.
func (db *catalog) leave(ctx context.Context, job uuid.UUID) error {
	owners, err := db.owners(ctx)
	if err != nil || !db.has(ownersTable) {
		return err
	}
	last := task.ID{Job: job, Generation: math.MaxUint64}
	if err := db.restoreTables(ctx, last, owners.Tables(job)); err != nil {
		return err
	}
	for _, table := range db.tables {
		if _, aside := setAsideBy(last, "", table); aside || copyShadows(job).Has(table) {
			err = db.drop(ctx, table)
		} else if owners[db.registered(table)].Has(job) {
			_, err = db.restoreColumns(ctx, last, table)
		}
		if err != nil {
			return err
		}
	}
	return db.exec(ctx, disownStatement(job))
}

func disownStatement(job uuid.UUID) string {
	return "DELETE FROM " + ownersTable + " WHERE job_id = " + literal(job.String())
}
