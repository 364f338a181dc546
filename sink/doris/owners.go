package doris

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/change"
	"github.com/baton-cdc/baton/fault"
)

// ownersTable says which job writes which table. It is kept in Doris because a job cannot see
// another's journal, least of all under another coordinator. Both columns are its key: two jobs
// that race for a table each leave a row, and at least one of them sees the other's.
const ownersTable = "baton_owners"

var ownersDefinition = change.Table{
	Name: change.Name{Name: ownersTable},
	Columns: []change.Column{
		{Name: "table_name", Type: change.Type{Kind: change.Text, Size: 256}},
		{Name: "job_id", Type: change.Type{Kind: change.UUID}},
	},
	Key: []int{0, 1},
}

// checkOwners reports the tables that belong to another job.
func (db *catalog) checkOwners(ctx context.Context, job uuid.UUID, tables []change.Table, findings *fault.Findings) error {
	if !db.has(ownersTable) {
		return nil
	}
	rows, err := db.query(ctx, "SELECT table_name, job_id FROM "+ownersTable)
	rivals := map[string]string{}
	for _, row := range rows {
		if row[1] != job.String() {
			rivals[row[0]] = row[1]
		}
	}
	for _, table := range tables {
		if rival, taken := rivals[db.canonical(table.Name.Name)]; taken {
			findings.Problemf(fmt.Sprintf("drop that job with `baton drop` or, if it is gone for good, run %s", disownStatement(rival)),
				"table %s in Doris belongs to the job with id %s", table.Name.Name, rival)
		}
	}
	return err
}

func (db *catalog) own(ctx context.Context, job uuid.UUID, tables []change.Table, properties map[string]string) error {
	if len(tables) == 0 {
		return nil
	}
	if err := db.createTable(ctx, &ownersDefinition, replication(properties)); err != nil {
		return err
	}
	db.tables[ownersTable] = true
	rows := make([]string, len(tables))
	for i, table := range tables {
		rows[i] = fmt.Sprintf("(%s, '%s')", literal(db.canonical(table.Name.Name)), job)
	}
	if err := db.exec(ctx, "INSERT INTO "+ownersTable+" VALUES "+strings.Join(rows, ", ")); err != nil {
		return err
	}
	var findings fault.Findings
	if err := db.checkOwners(ctx, job, tables, &findings); err != nil || len(findings) == 0 {
		return err
	}
	if err := db.disown(ctx, job); err != nil {
		return err
	}
	return findings.Err()
}

func (db *catalog) disown(ctx context.Context, job uuid.UUID) error {
	if err := db.survey(ctx); err != nil || !db.has(ownersTable) {
		return err
	}
	return db.exec(ctx, disownStatement(job.String()))
}

func disownStatement(job string) string {
	return "DELETE FROM " + ownersTable + " WHERE job_id = " + literal(job)
}
