package test

import (
	"regexp"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// The slow link makes the source the bottleneck, and the writes outside the job make the backlog large.
func TestBacklogOfSmallRowsIsReadInBulk(t *testing.T) {
	t.Parallel()
	source := privatePostgres(t, map[string]string{"log_statement": "all"})
	job := rig.NewJob(t, source, rig.Sink(t, "postgresql"))
	source.Exec(t, "CREATE TABLE journal(n int); ALTER TABLE journal REPLICA IDENTITY FULL; CREATE TABLE noise(v text); "+oneRow)
	job.Options = "exclude: [noise]"
	link := servers.NewLink(t, source.Addr())
	job.SourceAddr = link.Addr
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Do("pause")

	const entries = "DO $$ BEGIN FOR i IN 1..4000 LOOP INSERT INTO journal VALUES (i); COMMIT; END LOOP; END $$"
	for _, statement := range []string{
		entries, "ALTER TABLE t ADD w int DEFAULT 5", "INSERT INTO t VALUES (2, 2, 2)", entries,
		"INSERT INTO noise SELECT repeat('n', 1000) FROM generate_series(1, 20000)", "DELETE FROM journal WHERE n % 2 = 0",
	} {
		source.Exec(t, statement)
	}
	link.Throttle(600)
	job.Do("resume")
	job.Wait()
	source.Exec(t, "INSERT INTO journal VALUES (0); DROP TABLE noise")
	job.RequireEqual()
	// The job's own slot is advanced by a statement only after a stretch has been read.
	advanced := regexp.MustCompile(`pg_replication_slot_advance.*\n.*\$1 = '` + job.Status().Tag() + `'`)
	if !advanced.MatchString(source.Server.Log()) {
		t.Error("the backlog was read through the walsender alone")
	}
	rig.Await(t, source, "SELECT count(*) FROM pg_replication_slots", "1")
	if runs := job.CopyRuns(); runs != 1 {
		t.Errorf("%d copies, want 1", runs)
	}
	job.Drop()
}
