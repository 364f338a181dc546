package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// Tables are copied in the order of their names, so with one split at a time, a gate in the middle
// of t has some tables wholly before it and some wholly after.
const oneSplitAtATime = "copy_parallelism: 1\n"

// gateTwice is a condition for closeGate: the split with row 500 waits at the gate, and a row that
// meets the other condition waits for the returned function.
func gateTwice(t *testing.T, sink rig.Database, second string) (condition string, open func()) {
	t.Helper()
	keeper := rig.Connect(t, sink)
	keeper.Exec("SELECT pg_advisory_lock(2)")
	return "CASE WHEN " + second + " THEN pg_advisory_xact_lock_shared(2) IS NULL ELSE id = 500 END",
		func() { keeper.Exec("SELECT pg_advisory_unlock(2)") }
}

func awaitSecondGate(t *testing.T, sink rig.Database) {
	t.Helper()
	rig.Await(t, sink, `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 2 AND NOT granted
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, "1")
}

// requireSplits requires that one copy sufficed, and that it cut each table into several splits.
func requireSplits(t *testing.T, job *rig.Job, schema string, tables ...string) {
	t.Helper()
	tasks := job.Tasks()
	for _, table := range tables {
		path := []string{job.Name, "copy-1", schema + "." + table, "3"}
		if !slices.ContainsFunc(tasks, func(task rig.Task) bool { return slices.Equal(task.Path, path) }) {
			t.Errorf("no task has the path %q: %+v", path, tasks)
		}
	}
	if runs := job.CopyRuns(); runs != 1 {
		t.Errorf("%d copies, want one", runs)
	}
}

const cascadingTables = `
	CREATE TABLE n(n int PRIMARY KEY) WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 1000) SELECT n FROM s;
	CREATE TABLE outside(id int PRIMARY KEY) SELECT n AS id FROM n WHERE n <= 20;
	CREATE TABLE t(id int PRIMARY KEY, p int, v int, u int UNIQUE, FOREIGN KEY(p) REFERENCES outside(id) ON DELETE CASCADE ON UPDATE CASCADE);
	INSERT INTO t SELECT n, 1 + n % 10, 0, n FROM n;
	CREATE TABLE early(id int PRIMARY KEY, t int, FOREIGN KEY(t) REFERENCES t(id) ON DELETE CASCADE);
	INSERT INTO early SELECT n, 1001 - n FROM n;
	CREATE TABLE keyless(t int, FOREIGN KEY(t) REFERENCES t(id) ON DELETE SET NULL);
	INSERT INTO keyless SELECT n FROM n;
	CREATE TABLE pairs(p int, n int, was int, PRIMARY KEY(n, p), FOREIGN KEY(p) REFERENCES outside(id) ON DELETE CASCADE ON UPDATE CASCADE);
	INSERT INTO pairs SELECT id, n, id FROM outside, n WHERE id <= 10 AND n <= 100;
	CREATE TABLE forest(id int PRIMARY KEY, up int, FOREIGN KEY(up) REFERENCES forest(id) ON DELETE CASCADE);
	INSERT INTO forest SELECT n, IF(n > 10, 1 + (n - 1) DIV 10, NULL) FROM n ORDER BY n;
	CREATE TABLE still(id int PRIMARY KEY, up int, FOREIGN KEY(up) REFERENCES still(id) ON DELETE CASCADE);
	INSERT INTO still SELECT * FROM forest ORDER BY id;
	CREATE TABLE zlate(id int PRIMARY KEY, t int, FOREIGN KEY(t) REFERENCES t(id) ON DELETE SET NULL);
	INSERT INTO zlate SELECT n, n FROM n;
	CREATE TABLE books(id int PRIMARY KEY) SELECT n AS id FROM n;
	DROP TABLE n`

const cascadesBetweenSplits = `
	DELETE FROM outside WHERE id = 1; -- the rows of t that early and keyless refer to are in no split
	INSERT INTO t VALUES (990, 9, 0, 10); -- with the key of one such row, and the unique value of another
	INSERT INTO outside VALUES (1); INSERT INTO t VALUES (2000, 1, 0, 2000);
	UPDATE t SET v = 1 WHERE id IN (1, 991);
	UPDATE outside SET id = 0 WHERE id = 2; UPDATE outside SET id = 2 WHERE id = 3; UPDATE outside SET id = 3 WHERE id = 0;
	UPDATE outside SET id = 70 WHERE id = 7;
	DELETE FROM forest WHERE id = 2;
	UPDATE books SET id = 0 WHERE id = 1000;
	UPDATE still SET up = 1 WHERE id = 999`

// cascadingJob returns when half of t is copied, and the cascades have come after that.
func cascadingJob(t *testing.T, engine, options, gate string, sink rig.Database, cluster *rig.Cluster) (job *rig.Job, schema string) {
	t.Helper()
	source := silentlyCascading(t, engine)
	job = rig.NewJob(t, source, sink)
	job.Source.Exec(t, cascadingTables)
	schema = rig.Format(job.Source.Exec(t, "SELECT DATABASE()"))
	job.Options = oneSplitAtATime + options + "\nexclude: [outside]"
	open := closeGateIn(t, sink, schema, gate)
	job.Submit(cluster)
	awaitBlocked(t, sink)
	job.Source.Exec(t, cascadesBetweenSplits)
	interruptBlocked(t, sink)
	open()
	return job, schema
}

func requireEqualButOutside(t *testing.T, job *rig.Job, schema string) {
	t.Helper()
	job.Wait()
	job.Sink.Exec(t, fmt.Sprintf("CREATE TABLE %s.outside AS SELECT unnest('{%s}'::int[]) AS id", schema,
		rig.Format(job.Source.Exec(t, "SELECT GROUP_CONCAT(id) FROM outside"))))
	rig.Must(t, rig.Compare(t, job.Source, job.Sink))
}

func TestCascadesBetweenSplits(t *testing.T) {
	t.Parallel()
	for engine, killed := range map[string]bool{"mysql": false, "mariadb": true} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			sink := rig.Sink(t, "postgresql")
			gate, open := gateTwice(t, sink, "id = 6 AND p = 70") // only the repair writes this
			cluster := rig.NewCluster(t, rig.Options{SplitBytes: 35_000})
			job, schema := cascadingJob(t, engine, "", gate, sink, cluster)
			awaitSecondGate(t, sink)
			untouched := "SELECT xmin FROM " + schema + ".t WHERE id = 4"
			copied := rig.Format(sink.Exec(t, untouched))

			// These come after the snapshot that the repair reads.
			job.Source.Exec(t, "DELETE FROM outside WHERE id = 6; UPDATE outside SET id = 80 WHERE id = 8; DELETE FROM still WHERE id = 3")
			if killed {
				job.Owner().Restart()
			}
			open()
			requireEqualButOutside(t, job, schema)
			requireSplits(t, job, schema, "t", "early", "pairs", "forest", "zlate")
			rig.Expect(t, sink, untouched, copied)
			job.Drop()
		})
	}
}
