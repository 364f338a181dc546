package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

func TestSmallTablesShareSplitsAndChangeAlone(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow+`; DO $$ BEGIN FOR i IN 10..21 LOOP
		EXECUTE format('CREATE TABLE u%s(id int %s); INSERT INTO u%1$s SELECT generate_series(1, %1$s)', i, CASE WHEN i < 19 THEN 'PRIMARY KEY' END);
		EXECUTE format('ALTER TABLE u%s REPLICA IDENTITY FULL', i);
	END LOOP; END $$`)
	job.Options = "copy_parallelism: 1"
	open := closeGate(t, job.Sink, "id = 1")
	job.Submit(rig.NewCluster(t, rig.Options{}))
	awaitBlocked(t, job.Sink)

	// The first split has t and u10 to u14, the second u15 to u18, and the third the tables without a key.
	job.Source.Exec(t, "INSERT INTO u19 VALUES (0); INSERT INTO u21 VALUES (0); ALTER TABLE u20 ADD v int DEFAULT 1")
	migration := begin(t, job.Source, "LOCK u17")
	open()
	// A split that waits for one table must not hold another, which the migration may want next.
	rig.Await(t, job.Source, `SELECT relation::regclass, granted FROM pg_locks
		WHERE locktype = 'relation' AND pid IN (SELECT pid`+blockedSessions+`)`, "u17 | f")
	migration.Exec("LOCK u15; ALTER TABLE u17 ADD v int DEFAULT 1; COMMIT")
	job.RequireEqual()

	var splits []string
	for _, task := range job.Tasks() {
		if len(task.Path) == 4 {
			splits = append(splits, task.Path[1]+" "+task.Path[2])
		}
	}
	slices.Sort(splits)
	want := "[copy-1 public.t and 5 more copy-1 public.u15 and 3 more copy-1 public.u19 and 2 more copy-2 public.u17 copy-2 public.u20]"
	if got := fmt.Sprint(splits); got != want {
		t.Errorf("the splits were %s, not %s", got, want)
	}
}

func TestPublishingWaitsForOneTableWithoutHoldingAnother(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow+"; CREATE TABLE u(id int PRIMARY KEY); CREATE TABLE w(id int PRIMARY KEY)")
	job.Grant()
	// This lock lets preflight read the table, and keeps it from being published.
	migration := begin(t, job.Source, "LOCK u IN SHARE MODE")
	job.Submit(rig.NewCluster(t, rig.Options{}))
	rig.Await(t, job.Source, `SELECT relation::regclass, granted FROM pg_locks
		WHERE mode = 'ShareUpdateExclusiveLock' AND locktype = 'relation' AND pid IN (SELECT pid`+blockedSessions+`)`, "u | f")
	migration.Exec("LOCK t, w; COMMIT")
	job.RequireEqual()
}

func TestAnAuditWaitsForOneTableWithoutHoldingAnother(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE p(id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE q(LIKE p INCLUDING ALL) PARTITION BY LIST (id)")
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Do("pause")
	// The audit has to read a partition that was attached, to see whether it came with rows.
	job.Source.Exec(t, "CREATE TABLE p1(LIKE p); CREATE TABLE q1(LIKE q)")
	job.Source.Exec(t, "ALTER TABLE p ATTACH PARTITION p1 FOR VALUES IN (1); ALTER TABLE q ATTACH PARTITION q1 FOR VALUES IN (1)")
	migration := begin(t, job.Source, "LOCK q1")
	job.Do("resume")
	rig.Await(t, job.Source, `SELECT granted FROM pg_locks
		WHERE relation::regclass::text ~ '^[pq]1?$' AND pid IN (SELECT pid`+blockedSessions+`)`, "f")
	migration.Exec("LOCK p; COMMIT")
	job.RequireEqual()
}

func TestManyTablesAreBuiltInParallelAndVerifiedTogether(t *testing.T) {
	onlyInFullRun(t)
	t.Parallel()
	// These names are alike for so long that the server would give all their keys the same one.
	const stem = "a_table_whose_name_is_cut_short_in_the_name_of_its_primary_key"
	job := postgresJob(t, `DO $$ BEGIN FOR i IN 1..200 LOOP
		EXECUTE format('CREATE TABLE %s(id int PRIMARY KEY, v int); INSERT INTO %1$s VALUES (1, %s); CREATE INDEX i%2$s ON %1$s(v)', left('`+stem+`', 59) || i, i);
	END LOOP; END $$`)
	job.Start(rig.NewCluster(t, rig.Options{}))
	builders := 0
	for _, task := range job.Tasks() {
		if name := task.Path[len(task.Path)-1]; name == "keying-2" || name == "indexing-2" {
			builders++
		}
	}
	if builders != 2 {
		t.Errorf("the keys and indexes were not shared among tasks: %+v", job.Tasks())
	}
	rig.Expect(t, job.Sink, `SELECT count(*) FILTER (WHERE indisprimary), count(*) FILTER (WHERE indexrelid::regclass::text ~ '^i[0-9]+$')
		FROM pg_index WHERE indrelid::regclass::text LIKE 'a\_table%'`, "200 | 200")

	requireVerdict(t, job, "", 0)
	job.Sink.Exec(t, "UPDATE "+stem[:59]+"77 SET v = 0")
	requireVerdict(t, job, "", 1, stem[:59]+"77", "1 changed")
}
