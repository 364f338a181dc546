package test

import (
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// wideTable has a few splits' worth of rows, at smallSplits.
const (
	smallSplits = 256 << 10
	wideTable   = `
		CREATE TABLE t(id int PRIMARY KEY, v int, email text UNIQUE, pad text, big text);
		ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
		INSERT INTO t SELECT g, 0, 'e' || g, repeat('p', 900), CASE WHEN g IN (1, 1000) THEN repeat(g::text, 3000) END FROM generate_series(1, 1000) g;
		ANALYZE t`
)

// holdLastSplit starts the job, and returns when row 1 is copied and row 1000 is read but not written.
func holdLastSplit(t *testing.T, job *rig.Job, cluster *rig.Cluster) (open func()) {
	t.Helper()
	open = closeGate(t, job.Sink, "id = 1000")
	job.Submit(cluster)
	awaitBlocked(t, job.Sink)
	rig.Await(t, job.Sink, "SELECT count(*) FROM t WHERE id = 1", "1")
	return open
}

func TestChangesBetweenSplits(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{SplitBytes: smallSplits})
	for name, c := range map[string]struct{ changes, query, want string }{
		"update, delete and key change": {
			"UPDATE t SET v = 1 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET id = 0 WHERE id = 999",
			"SELECT count(*), sum(v), min(id), count(*) FILTER (WHERE id IN (2, 999)) FROM t", "999 | 1 | 0 | 0"},
		"a TOAST value moves to where no split sees it": {
			"UPDATE t SET id = 0 WHERE id = 1000",
			"SELECT length(big) FROM t WHERE id = 0", "12000"},
		"another TOAST value takes the old key": {
			"UPDATE t SET id = 0 WHERE id = 1000; INSERT INTO t(id, big) VALUES (1000, repeat('n', 5000))",
			"SELECT id, length(big) FROM t WHERE id IN (0, 1000) ORDER BY id", "0 | 12000\n1000 | 5000"},
		"a TOAST value moves to where two splits see it": {
			"UPDATE t SET id = 2000 WHERE id = 1; UPDATE t SET v = 1 WHERE id = 2000",
			"SELECT id, v, length(big) FROM t WHERE id IN (1, 2000)", "2000 | 1 | 3000"},
		"a unique value moves to a later split": {
			"UPDATE t SET email = 'freed' WHERE id = 1; UPDATE t SET email = 'e1' WHERE id = 1000",
			"SELECT id, (SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass AND indisunique) FROM t WHERE email = 'e1'", "1000 | 2"},
		"truncate": {
			"TRUNCATE t; INSERT INTO t(id) VALUES (1), (1000)",
			"SELECT count(*), count(email) FROM t", "2 | 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := postgresJob(t, wideTable)
			open := holdLastSplit(t, job, cluster)
			job.Source.Exec(t, c.changes)
			interruptBlocked(t, job.Sink) // so the last split is read again, after the changes
			open()
			job.RequireEqual()
			rig.Expect(t, job.Sink, c.query, c.want)
			job.Drop()
		})
	}
}

func TestChangesAfterASplitWasRead(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]func(*rig.Job){
		"undisturbed":   func(*rig.Job) {},
		"reader killed": func(job *rig.Job) { job.Owner().Restart() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := postgresJob(t, wideTable)
			open := holdLastSplit(t, job, rig.NewCluster(t, rig.Options{SplitBytes: smallSplits}))
			copied := rig.Format(job.Sink.Exec(t, "SELECT xmin FROM t WHERE id = 1"))
			job.Source.Exec(t, "UPDATE t SET v = 1 WHERE id = 998; DELETE FROM t WHERE id = 999; UPDATE t SET id = 0 WHERE id = 1000")
			disturb(job)
			open()
			job.RequireEqual()
			rig.Expect(t, job.Sink, "SELECT count(*), sum(v), min(id), max(id) FROM t", "999 | 1 | 0 | 998")
			rig.Expect(t, job.Sink, "SELECT xmin FROM t WHERE id = 1", copied) // a finished split is not copied again
			job.Drop()
		})
	}
}

// These tables cannot be pieced together from splits read at different times.
func TestTablesCopiedWhole(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{SplitBytes: smallSplits})
	for name, c := range map[string]struct{ source, sink string }{
		"no key":                   {source: "; ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL"},
		"the user's unique column": {sink: "CREATE TABLE t(id int PRIMARY KEY, v int, email text UNIQUE, pad text, big text)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := postgresJob(t, wideTable+c.source)
			job.Sink.Exec(t, c.sink)
			open := closeGate(t, job.Sink, "id = 1000")
			job.Submit(cluster)
			awaitBlocked(t, job.Sink)
			job.Source.Exec(t, "INSERT INTO t(id) VALUES (2001); UPDATE t SET email = 'freed' WHERE id = 1; UPDATE t SET email = 'e1' WHERE id = 1000")
			job.Source.Exec(t, "UPDATE t SET email = 'e2001' WHERE id = 2001; UPDATE t SET email = 'done' WHERE id = 1; UPDATE t SET email = 'freed' WHERE id = 2")
			interruptBlocked(t, job.Sink) // the next read holds these changes, and the log has them too
			awaitBlocked(t, job.Sink)
			job.Source.Exec(t, "INSERT INTO t(id) VALUES (2002)") // only the log has this one
			open()
			job.RequireEqual()
			rig.Expect(t, job.Sink, "SELECT count(*) FROM t", "1002")
			job.Drop()
		})
	}
}

// blockCopyAtSource starts the job on wideTable, and returns the source's session whose lock the copy of row 1000 waits for.
func blockCopyAtSource(t *testing.T, job *rig.Job, cluster *rig.Cluster) *rig.Session {
	t.Helper()
	open := closeGate(t, job.Sink, "id = 1000")
	job.Submit(cluster)
	awaitBlocked(t, job.Sink)
	// Pausing ends the read that is under way, whose lock would keep ours out.
	job.Do("pause")
	locker := begin(t, job.Source, "LOCK t")
	open()
	job.Do("resume")
	awaitBlocked(t, job.Source)
	return locker
}

// A snapshot from before a rewrite sees the table as empty.
func TestTableRewrittenWhileTheCopyWaits(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{})
	source := privatePostgres(t, nil).Server
	newJob := func(t *testing.T) *rig.Job {
		job := rig.NewJob(t, rig.NewPostgres(t, source), rig.Sink(t, "postgresql"))
		job.Source.Exec(t, wideTable)
		return job
	}
	t.Run("refilled", func(t *testing.T) {
		job := newJob(t)
		job.Options = "mode: snapshot"
		blockCopyAtSource(t, job, cluster).Exec("TRUNCATE t; INSERT INTO t(id) VALUES (1), (2); COMMIT")
		job.RequireEqual()
		rig.Expect(t, job.Sink, "SELECT count(*) FROM t", "2")
	})
	t.Run("column changed", func(t *testing.T) {
		job := newJob(t)
		blockCopyAtSource(t, job, cluster).Exec("ALTER TABLE t ALTER v TYPE text USING 'v' || v; COMMIT")
		job.RequireEqual()
	})
	t.Run("row-level security added", func(t *testing.T) {
		job := newJob(t)
		blockCopyAtSource(t, job, cluster).Exec("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; COMMIT")
		job.RequireStop("row-level security")
	})
}

func TestCopyCutShortAtTheSource(t *testing.T) {
	t.Parallel()
	// Far more than the buffers between the servers hold, so the source is still sending while the sink waits.
	job := postgresJob(t, "CREATE TABLE t(id int PRIMARY KEY, pad text); INSERT INTO t SELECT g, repeat('p', 100000) FROM generate_series(1, 1000) g")
	open := closeGate(t, job.Sink, "id = 1")
	job.Submit(rig.NewCluster(t, rig.Options{}))
	awaitBlocked(t, job.Sink)
	rig.Await(t, job.Source, `SELECT count(pg_terminate_backend(pid)) > 0 FROM pg_stat_activity
		WHERE datname = current_database() AND backend_type = 'client backend' AND wait_event = 'ClientWrite'`, "t")
	open()
	job.Wait()
	rig.Expect(t, job.Sink, "SELECT count(*), count(DISTINCT id), sum(length(pad)) FROM t", "1000 | 1000 | 100000000")
}

func TestFrozenCopyIsNotAddedToItsSuccessors(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE t(id int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t SELECT generate_series(1, 100)")
	cluster := rig.NewCluster(t, rig.Options{Readers: 2, Lease: shortLease})
	open := closeGate(t, job.Sink, "id = 50")
	job.Submit(cluster)
	awaitBlocked(t, job.Sink)
	tasks := job.Tasks()
	split := tasks[len(tasks)-1]
	copier := cluster.Reader(split.Reader)
	copier.Freeze()
	open() // all of its rows are written, but not committed

	job.RequireOutcome(split.Generation, "reaped")
	job.Wait()
	copier.Thaw()
	release(t, job, copier, split.Generation)
	job.RequireEqual()
	rig.Expect(t, job.Sink, "SELECT count(*) FROM t", "100")
}
