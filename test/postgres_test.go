package test

import (
	"fmt"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// postgresJob returns a job between the shared PostgreSQL servers, after running setup at the source.
func postgresJob(t *testing.T, setup string) *rig.Job {
	t.Helper()
	job := rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "postgresql"))
	job.Source.Exec(t, setup)
	return job
}

// privatePostgres returns a database on a server that the test may stop, or hold long transactions on.
func privatePostgres(t *testing.T, settings map[string]string) rig.Postgres {
	t.Helper()
	return rig.NewPostgres(t, servers.New(t, servers.Config{Engine: servers.PostgreSQL, Settings: settings}))
}

// hasICU reports whether the server has ICU's collations. conda-forge's PostgreSQL 14 and 16 lack them.
func hasICU(t *testing.T, db rig.Database) bool {
	t.Helper()
	return len(db.Exec(t, "SELECT 1 FROM pg_collation WHERE collname = 'und-x-icu'")) > 0
}

// createBlindCollation makes the collation blind, which ignores case and accents. Without ICU there is no
// such thing, so it then compares bytes, and the rest of the test still runs.
func createBlindCollation(t *testing.T, db rig.Database) {
	t.Helper()
	definition := `FROM "C"`
	if hasICU(t, db) {
		definition = "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
	}
	db.Exec(t, "CREATE COLLATION blind "+definition)
}

const oneRow = "CREATE TABLE t(id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0)"

// blockedSessions is the part of a query that finds Baton's sessions that wait for a lock.
const blockedSessions = ` FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND application_name LIKE 'baton\_%'`

func awaitBlocked(t *testing.T, db rig.Database) {
	t.Helper()
	rig.Await(t, db, "SELECT count(*) > 0"+blockedSessions, "t")
}

// begin opens a transaction with the statement, and returns its session.
func begin(t *testing.T, db rig.Database, statement string) *rig.Session {
	t.Helper()
	session := rig.Connect(t, db)
	session.Exec("BEGIN; " + statement)
	return session
}

// closeGate holds back any write of a row that meets the condition to the sink's table t, whoever makes
// that table and whenever. It returns the function that opens the gate.
func closeGate(t *testing.T, sink rig.Database, condition string) (open func()) {
	t.Helper()
	return closeGateIn(t, sink, "public", condition)
}

func closeGateIn(t *testing.T, sink rig.Database, schema, condition string) (open func()) {
	t.Helper()
	keeper := rig.Connect(t, sink)
	keeper.Exec(fmt.Sprintf(`
		SELECT pg_advisory_lock(1);
		CREATE FUNCTION add_gate() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
			IF to_regclass('%[1]s.t') IS NOT NULL AND NOT EXISTS (SELECT FROM pg_constraint WHERE conname = 'gate') THEN
				ALTER TABLE %[1]s.t ADD CONSTRAINT gate CHECK (CASE WHEN %[2]s THEN pg_advisory_xact_lock_shared(1) IS NOT NULL END);
			END IF;
		END $$;
		CREATE EVENT TRIGGER add_gate ON ddl_command_end WHEN TAG IN ('CREATE TABLE', 'COMMENT') EXECUTE FUNCTION add_gate();
		ALTER EVENT TRIGGER add_gate ENABLE ALWAYS;
		COMMENT ON FUNCTION add_gate IS 'this comment sets the trigger off for a table that exists'`, schema, condition))
	return func() { keeper.Exec("SELECT pg_advisory_unlock(1)") }
}

// interruptBlocked ends Baton's sessions that wait for a lock, so that their tasks start over.
func interruptBlocked(t *testing.T, db rig.Database) {
	t.Helper()
	db.Exec(t, "SELECT pg_terminate_backend(pid, 10000)"+blockedSessions)
}
