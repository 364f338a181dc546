package pgsink_test

import (
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/postgres/pgsink"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func requireBlocked(t *testing.T, err error, phrases ...string) {
	t.Helper()
	blocked, ok := errors.AsType[*sink.Blocked](err)
	if !ok {
		t.Fatalf("got %v, want *sink.Blocked", err)
	}
	rig.Must(t, rig.Mentions(blocked.By, phrases...))
}

func TestSchemaCallsGiveWay(t *testing.T) {
	db := rig.NewPostgres(t, servers.New(t, servers.Config{Engine: servers.PostgreSQL, Settings: map[string]string{"max_prepared_transactions": "1"}}))
	db.Grant(t, rig.SinkSide)
	url, err := job.ParseURL(db.JobURL(db.Addr()))
	rig.Must(t, err)
	ctx, id, to := t.Context(), task.ID{Job: uuid.New(), Generation: 1}, pgsink.New(&job.Spec{Name: "locks", To: url})
	writer, _, err := to.Claim(ctx, id)
	rig.Must(t, err)
	defer writer.Close()
	table := change.Table{Name: change.Name{Schema: "public", Name: "t"}, Engine: change.MySQL, Key: []int{0}, Columns: []change.Column{
		{Name: "id", Type: change.Type{Kind: change.Int, Size: 32}},
		{Name: "pad", Type: change.Type{Kind: change.Text}},
	}}
	shadow := table
	shadow.Name, shadow.Replaces = to.Shadow(id.Job, 1, table.Name), &table
	rig.Must(t, writer.Create(ctx, []change.Table{table, shadow}))

	db.Exec(t, "BEGIN; TABLE t; PREPARE TRANSACTION 'forgotten'")
	rig.Eventually(t, func() error { // on a busy machine, the first wait can end before its cause is known
		err := writer.BuildKeys(ctx, []change.Table{table})
		requireBlocked(t, err)
		return rig.Mentions(err.Error(), "prepared transaction 'forgotten'")
	})
	db.Exec(t, "ROLLBACK PREPARED 'forgotten'")
	rig.Must(t, writer.BuildKeys(ctx, []change.Table{table}))

	// A shadow that is too large to be frozen waits for older snapshots, and not for newer ones.
	older, newer := rig.Connect(t, db), rig.Connect(t, db)
	pid := rig.Format(older.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_backend_pid()"))
	db.Exec(t, "ALTER TABLE "+shadow.Name.String()+" SET (fillfactor = 10); INSERT INTO "+shadow.Name.String()+" SELECT g, repeat('p', 800) FROM generate_series(1, 9000) g")
	requireBlocked(t, writer.Swap(ctx, shadow.Name, table, table), "pid "+pid, "snapshot")
	newer.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	older.Exec("COMMIT")
	rig.Must(t, writer.Swap(ctx, shadow.Name, table, table))
	if rows := rig.Format(newer.Exec("SELECT count(*) FROM t")); rows != "9000" {
		t.Fatalf("a snapshot from before the swap sees %s rows", rows)
	}
}
