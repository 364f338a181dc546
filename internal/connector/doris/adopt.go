package doris

import (
	"context"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/task"
)

// Owners implements sink.Store. Generations are in the journal, so Doris knows none.
func (s *Sink) Owners(ctx context.Context, _ task.ID, tables []change.Name) (map[uuid.UUID]task.Generation, error) {
	jobs := map[uuid.UUID]task.Generation{}
	return jobs, s.look(ctx, func(db *catalog) error {
		if err := db.survey(ctx); err != nil || !db.has(ownersTable) {
			return err
		}
		wanted := map[string]bool{}
		for _, table := range tables {
			wanted[db.canonical(table.Name)] = true
		}
		rows, err := db.query(ctx, "SELECT table_name, job_id FROM "+ownersTable)
		for _, row := range rows {
			if wanted[db.canonical(row[0])] && err == nil {
				var job uuid.UUID
				job, err = uuid.Parse(row[1])
				jobs[job] = 0
			}
		}
		return err
	})
}
