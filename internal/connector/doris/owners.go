package doris

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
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

// owners is who has which table, by canonical name.
type owners struct {
	ours   map[string]string // as the job spells them
	rivals map[string]string // their ids
}

func (db *catalog) owners(ctx context.Context, job uuid.UUID) (owners, error) {
	o := owners{ours: map[string]string{}, rivals: map[string]string{}}
	if !db.has(ownersTable) {
		return o, nil
	}
	rows, err := db.query(ctx, "SELECT table_name, job_id FROM "+ownersTable)
	for _, row := range rows {
		if row[1] == job.String() {
			o.ours[db.canonical(row[0])] = row[0]
		} else {
			o.rivals[db.canonical(row[0])] = row[1]
		}
	}
	return o, err
}

// checkRival reports whether a table belongs to another job.
func (db *catalog) checkRival(o owners, table string, findings *fault.Findings) bool {
	rival, taken := o.rivals[db.canonical(table)]
	if taken {
		findings.Problemf(fault.Adopt+". Otherwise drop that job with `baton drop` or, if it is gone for good, run "+disownStatement(rival),
			"table %s in Doris belongs to the job with id %s", table, rival)
	}
	return taken
}

func (db *catalog) own(ctx context.Context, id task.ID, tables []change.Table, properties map[string]string) error {
	if len(tables) == 0 {
		return nil
	}
	if err := db.createTable(ctx, &ownersDefinition, replication(properties)); err != nil {
		return err
	}
	db.tables[ownersTable] = ownersTable
	rows := make([]string, len(tables))
	for i, table := range tables {
		rows[i] = fmt.Sprintf("(%s, '%s', %d)", literal(table.Name.Name), id.Job, id.Generation)
	}
	if err := db.exec(ctx, "INSERT INTO "+ownersTable+" VALUES "+strings.Join(rows, ", ")); err != nil {
		return err
	}
	o, err := db.owners(ctx, id.Job)
	if err != nil {
		return err
	}
	var findings fault.Findings
	for _, table := range tables {
		if db.checkRival(o, table.Name.Name, &findings) {
			if err := db.disown(ctx, id, table.Name.Name); err != nil {
				return err
			}
		}
	}
	return findings.Err()
}

func (db *catalog) disown(ctx context.Context, id task.ID, table string) error {
	return db.exec(ctx, fmt.Sprintf("%s AND table_name = %s AND generation <= %d", disownStatement(id.Job.String()), literal(table), id.Generation))
}

// leave gives up the tables of a job that is dropped, and removes its unfinished copies.
func (db *catalog) leave(ctx context.Context, job uuid.UUID) error {
	if err := db.survey(ctx); err != nil || !db.has(ownersTable) {
		return err
	}
	o, err := db.owners(ctx, job)
	if err != nil {
		return err
	}
	last := task.ID{Job: job, Generation: math.MaxUint64}
	if err := db.restoreTables(ctx, last, slices.Collect(maps.Values(o.ours))); err != nil {
		return err
	}
	for _, table := range db.tables {
		if _, _, aside := setAsideBy(last, table); aside || copyShadows(job).Has(table) {
			err = db.drop(ctx, table)
		} else if o.ours[db.canonical(table)] != "" {
			_, err = db.restoreColumns(ctx, last, table)
		}
		if err != nil {
			return err
		}
	}
	return db.exec(ctx, disownStatement(job.String()))
}

func disownStatement(job string) string {
	return "DELETE FROM " + ownersTable + " WHERE job_id = " + literal(job)
}
