package test

import (
	"fmt"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

func backlogJob(t *testing.T) *rig.Job {
	t.Helper()
	job := rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "mysql"))
	job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, v text)")
	return job
}

// holdRow's session takes no gap locks.
func holdRow(t *testing.T, job *rig.Job, id int) *rig.Session {
	t.Helper()
	session := rig.Connect(t, job.Sink)
	session.Exec(fmt.Sprintf("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; INSERT INTO t(id) VALUES (%d)", id))
	return session
}

func awaitUncommittedRow(t *testing.T, job *rig.Job, id int) {
	t.Helper()
	rig.Await(t, job.Sink, fmt.Sprint("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT COUNT(*) FROM t WHERE id = ", id), "1")
}

// gatherBacklog holds the sink up at row 0 while the source sends rows 1 to 13. Each is a
// transaction of a mebibyte, so their batch is cut near row 6.
func gatherBacklog(t *testing.T, job *rig.Job) {
	t.Helper()
	start := holdRow(t, job, 0)
	job.Source.Exec(t, "INSERT INTO t VALUES (0, '')")
	job.Sink.(rig.MySQL).AwaitStatement(t, ": (INSERT INTO|DELETE FROM) `t`")
	job.Source.Exec(t, "DO $$ BEGIN FOR i IN 1..13 LOOP INSERT INTO t VALUES (i, repeat('v', 1 << 20)); COMMIT; END LOOP; END $$")
	rig.Await(t, job.Source, fmt.Sprintf(`SELECT sent_lsn >= '%s' FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
		WHERE database = current_database()`, job.Source.Exec(t, "SELECT pg_current_wal_flush_lsn()")[0][0]), "t")
	start.Exec("ROLLBACK")
}

func TestSegmentsOfABacklogCommitInOrderAndAreFenced(t *testing.T) {
	t.Parallel()
	cluster, job := rig.NewCluster(t, rig.Options{Readers: 2, Lease: shortLease}), backlogJob(t)
	job.Start(cluster)
	owner, before := job.Owner(), job.Status()

	firstHalf, secondHalf := holdRow(t, job, 3), holdRow(t, job, 10)
	gatherBacklog(t, job)
	awaitUncommittedRow(t, job, 9)

	// A deadlock that the server cannot see: the first half waits for a session that waits for the second.
	secondHalf.Exec("ROLLBACK")
	firstHalf.Exec("DELETE FROM t WHERE id = 9")
	rig.Expect(t, job.Sink, "SELECT MAX(id) FROM t", "0")

	secondHalf = holdRow(t, job, 10)
	firstHalf.Exec("ROLLBACK")
	rig.Await(t, job.Sink, "SELECT MAX(id) BETWEEN 5 AND 8 AND COUNT(*) = MAX(id) + 1 FROM t", "1")
	awaitUncommittedRow(t, job, 9)
	if now := job.Status(); now.Generation != before.Generation {
		t.Fatalf("the deadlock ended the task: %+v", now)
	}

	// The successor must end every session. The second half's holds row 9.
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

func TestBacklogInModeLatestReplacesRows(t *testing.T) {
	t.Parallel()
	job := backlogJob(t)
	job.Options = "mode: latest"
	job.Start(rig.NewCluster(t, rig.Options{Readers: 1}))
	job.Sink.Exec(t, "INSERT INTO t VALUES (6, 'filled in by hand')")
	gatherBacklog(t, job)
	job.RequireEqual()
}
