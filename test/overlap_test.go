package test

import (
	"fmt"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// Each transaction inserts one row of a mebibyte, so a batch is cut after row 5.
func TestHalvesOfABacklogCommitInOrderAndAreFenced(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{Readers: 2, Lease: shortLease})
	job := rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "mysql"))
	job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, v text)")
	job.Start(cluster)
	hold := func(id int) *rig.Session { return begin(t, job.Sink, fmt.Sprintf("INSERT INTO t(id) VALUES (%d)", id)) }
	awaitUncommitted := func(condition string) {
		t.Helper()
		rig.Await(t, job.Sink, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT COUNT(*) FROM t WHERE "+condition, "1")
	}
	const committed = "SELECT MAX(id) FROM t"

	// The backlog gathers while the sink is held up at row 0.
	start, firstHalf, secondHalf := hold(0), hold(5), hold(7)
	job.Source.Exec(t, "INSERT INTO t VALUES (-1, repeat('v', 1 << 20)), (0, '')")
	awaitUncommitted("id = -1")
	job.Source.Exec(t, "DO $$ BEGIN FOR i IN 1..13 LOOP INSERT INTO t VALUES (i, repeat('v', 1 << 20)); COMMIT; END LOOP; END $$")
	rig.Await(t, job.Source, fmt.Sprintf(`SELECT sent_lsn >= '%s' FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
		WHERE database = current_database()`, job.Source.Exec(t, "SELECT pg_current_wal_flush_lsn()")[0][0]), "t")
	start.Exec("ROLLBACK")

	awaitUncommitted("id = 6")
	rig.Expect(t, job.Sink, committed, "0")
	firstHalf.Exec("ROLLBACK")
	rig.Await(t, job.Sink, committed, "5")

	// The successor must end the second session too, which holds row 6.
	owner, before := job.Owner(), job.Status()
	owner.Freeze()
	secondHalf.Exec("ROLLBACK")
	job.AwaitSuccessor(before.Generation)
	job.RequireEqual()
	owner.Thaw()
	cluster.AwaitReader(owner)
	job.RequireEqual()
	job.Do("pause")
	job.AwaitNoSessions()
}
