package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// copiedTables suits both sources. Bag has no key, so a change that is lost or repeated stays visible.
// Only MySQL leaves the cascade into child out of its log.
const copiedTables = `
	CREATE TABLE t(id int PRIMARY KEY, v int, pad text); CREATE INDEX by_v ON t(v);
	INSERT INTO t WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 600) SELECT n, 0, repeat('p', 200) FROM s;
	CREATE TABLE child(id int PRIMARY KEY, t int, pad text, FOREIGN KEY (t) REFERENCES t(id) ON DELETE CASCADE);
	INSERT INTO child SELECT id, id, pad FROM t;
	CREATE TABLE bag(n int); INSERT INTO bag VALUES (0)`

// write changes more than a split's worth of rows, so that a stream leaves their replay to a catch-up task.
func (j upgraded) write(round int) {
	j.Source.Exec(j.t, fmt.Sprintf("UPDATE t SET v = %[1]d; DELETE FROM t WHERE id %% 10 = %[1]d; INSERT INTO bag VALUES (%[1]d), (%[1]d)", round))
}

func newCopyJob(t *testing.T, source, sink, options string) upgraded {
	job := newJob(t, source, sink, copiedTables)
	if source == "postgresql" {
		job.Source.Exec(t, "ALTER TABLE bag REPLICA IDENTITY FULL; ANALYZE")
	} else {
		job.Source.Exec(t, "ANALYZE TABLE t, child")
	}
	job.Options, job.env = "copy_parallelism: 1\n"+options, []string{"BATON_SPLIT_BYTES=65536"}
	return job
}

// gateLedger makes each write to the ledger of a PostgreSQL sink wait for advisory lock n, while a
// committed entry matches row n of the table gates. That holds a job in the state which it has last stored.
const gateLedger = `
	CREATE SCHEMA gate; CREATE TABLE gate.gates(n int, pattern text); GRANT USAGE ON SCHEMA gate TO PUBLIC;
	CREATE FUNCTION gate.pass() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
		PERFORM pg_advisory_xact_lock_shared(n) FROM gate.gates
			WHERE EXISTS (SELECT FROM _baton.ledger WHERE state ~ pattern AND xmin <> pg_current_xact_id()::xid);
		RETURN NULL;
	END $$;
	CREATE FUNCTION gate.add() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
		IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = '_baton.ledger') THEN
			CREATE TRIGGER gate BEFORE INSERT OR UPDATE OR DELETE ON _baton.ledger EXECUTE FUNCTION gate.pass();
			ALTER TABLE _baton.ledger ENABLE ALWAYS TRIGGER gate;
		END IF;
	END $$;
	CREATE EVENT TRIGGER add_gate ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION gate.add();
	ALTER EVENT TRIGGER add_gate ENABLE ALWAYS`

const waitingAtGate = ` FROM pg_locks WHERE locktype = 'advisory' AND NOT granted
	AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// killReleasedAt writes to the source between two splits of a copy, and kills the release once its ledger matches a pattern.
func (j upgraded) killReleasedAt(pattern string) {
	j.t.Helper()
	keeper := rig.Connect(j.t, j.Sink)
	keeper.Exec(`SELECT pg_advisory_lock(1), pg_advisory_lock(2);
		INSERT INTO gate.gates VALUES (1, '\.t","1"\],"stage":"copying".*"done":true'), (2, '` + pattern + "')")
	process := j.startReleased()
	rig.Await(j.t, j.Sink, "SELECT count(*) > 0"+waitingAtGate+" AND objid = 1", "t")
	j.write(1)
	keeper.Exec("SELECT pg_advisory_unlock(1)")
	rig.Await(j.t, j.Sink, "SELECT count(*) > 0"+waitingAtGate+" AND objid = 2", "t")
	process.Kill()
	keeper.Exec("SELECT pg_terminate_backend(pid, 10000)" + waitingAtGate)
	keeper.Exec("DROP SCHEMA gate CASCADE")
	rig.Expect(j.t, j.Sink, "SELECT count(*) FROM _baton.ledger WHERE state ~ '"+pattern+"'", "1")
	j.recordLedger()
}

func TestJobThatWasKilledInACopyGoesOn(t *testing.T) {
	stage := func(name string) string { return `"live":.*"stage":"` + name + `"` }
	for name, test := range map[string]struct {
		source, options, pattern string
		again                    bool // t is being copied into a shadow, while the other tables stream
	}{
		"copying":             {source: "postgresql", pattern: `\.t","2"\],"stage":"copying".*"done":true`},
		"keying":              {source: "postgresql", pattern: stage("keying")},
		"replaying":           {source: "postgresql", pattern: stage("replaying")},
		"indexing":            {source: "postgresql", pattern: stage("indexing")},
		"catching-up":         {source: "postgresql", pattern: stage("levelling"), again: true},
		"catch-up-task":       {source: "postgresql", pattern: `"chasing":true`, again: true},
		"catch-up-task-done":  {source: "mysql", pattern: `"stage":"chasing".*"done":true`, again: true},
		"swapping":            {source: "postgresql", pattern: stage("swapping"), again: true},
		"repairing":           {source: "mysql", pattern: `"settling":.*"effect"`},
		"repairing-done":      {source: "mysql", pattern: `"stage":"settling".*"done":true`},
		"snapshot-copying":    {source: "postgresql", options: "mode: snapshot", pattern: `\.t","2"\],"stage":"copying".*"done":true`},
		"snapshot-repairing":  {source: "postgresql", options: "mode: snapshot", pattern: stage("settling")},
		"snapshot-repaired":   {source: "postgresql", options: "mode: snapshot", pattern: stage("replaying")},
		"snapshot-with-a-log": {source: "mysql", options: "mode: snapshot", pattern: stage("replaying")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job, runs := newCopyJob(t, test.source, "postgresql", test.options), 1
			job.Sink.Exec(t, gateLedger)
			if test.again {
				job.catchUpWithReleased()
				rewrite := map[string]string{"postgresql": "ALTER v TYPE bigint USING v + 1", "mysql": "MODIFY v smallint"}
				job.Source.Exec(t, "ALTER TABLE t "+rewrite[test.source])
				runs++
			}
			job.killReleasedAt(test.pattern)
			if test.options == "" {
				job.write(2)
			}
			job.catchUp()
			job.requireRuns(runs)
		})
	}
}

func TestJobThatWasKilledAmongItsSplitsGoesOnInOtherSinks(t *testing.T) {
	for _, sink := range []string{"mysql", "doris"} {
		t.Run(sink, func(t *testing.T) {
			t.Parallel()
			job := newCopyJob(t, "postgresql", sink, "copy_rows_per_second: 300")
			job.Source.Exec(t, "ALTER TABLE bag ADD id serial PRIMARY KEY") // Doris needs a key
			process := job.startReleased()
			rig.Eventually(t, func() error { return rig.Mentions(job.releasedTasks(), "public.child/3") })
			process.Kill()
			job.recordJournal()
			job.Source.Exec(t, "UPDATE t SET v = 1; DELETE FROM t WHERE id % 10 = 1")
			job.Options = strings.Replace(job.Options, "300", "30000", 1)
			job.catchUp()
		})
	}
}
