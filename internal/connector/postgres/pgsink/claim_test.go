package pgsink_test

import (
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/connector/postgres/pgsink"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
)

// claimStream returns the writer of a new job's stream, which has only the documented grants.
func claimStream(t *testing.T, db rig.Postgres) sink.TableWriter {
	t.Helper()
	db.Grant(t, rig.SinkSide)
	url, err := job.ParseURL(db.JobURL(db.Addr()))
	rig.Must(t, err)
	writer, _, err := pgsink.New(&job.Spec{Name: "test", To: url}).Claim(t.Context(), task.ID{Job: uuid.New(), Generation: 1})
	rig.Must(t, err)
	t.Cleanup(writer.Close)
	return writer
}
