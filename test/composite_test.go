package test

import (
	"regexp"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

const (
	compositeTables = `CREATE TYPE place AS (x int, y int, name text); CREATE TYPE route AS (stops place[]);
		CREATE TABLE t(id int PRIMARY KEY, p place); INSERT INTO t VALUES (1, (1, 2, 'a'));
		CREATE TABLE u(id int PRIMARY KEY, r route); INSERT INTO u VALUES (1, ROW(ARRAY[(3, 4, 'b')::place]))`
	namedFields = "SELECT to_json(p), (SELECT to_json(r) FROM u) FROM t ORDER BY id"
)

func requireSameFields(t *testing.T, job *rig.Job) {
	t.Helper()
	job.RequireEqual()
	rig.Expect(t, job.Sink, namedFields, rig.Format(job.Source.Exec(t, namedFields)))
}

func TestCompositeTypeChanges(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{})
	t.Run("followed", func(t *testing.T) {
		t.Parallel()
		job := postgresJob(t, compositeTables)
		job.Start(cluster)
		job.Sink.Exec(t, "CREATE VIEW names AS SELECT (p).name FROM t")
		for _, change := range []string{
			"CREATE TYPE mood AS ENUM ('glad'); ALTER TYPE place ADD ATTRIBUTE m mood; INSERT INTO t VALUES (2, (5, 6, 'c', 'glad'))",
			"ALTER TYPE place RENAME ATTRIBUTE x TO east",
			"ALTER TYPE place DROP ATTRIBUTE y, ADD ATTRIBUTE y text; INSERT INTO t VALUES (3, (7, 'd', 'glad', 'north'))",
		} {
			job.Source.Exec(t, change)
			requireSameFields(t, job)
		}
		rig.Expect(t, job.Sink, "TABLE names ORDER BY 1", "a\nc\nd")
		job.Drop()
	})
	t.Run("during the copy", func(t *testing.T) {
		if !*full {
			t.Skip("it needs a server of its own, so it runs with -full")
		}
		t.Parallel()
		job := rig.NewJob(t, privatePostgres(t, nil), rig.Sink(t, "postgresql"))
		job.Source.Exec(t, compositeTables+"; INSERT INTO t VALUES (1000, NULL)")
		blockCopyAtSource(t, job, cluster).Exec("ALTER TYPE place DROP ATTRIBUTE x; COMMIT")
		requireSameFields(t, job)
		job.Drop()
	})
	t.Run("left to the user who has other values of it", func(t *testing.T) {
		t.Parallel()
		job := postgresJob(t, compositeTables)
		job.Start(cluster)
		job.Sink.Exec(t, "CREATE TABLE archive AS TABLE u")
		job.Source.Exec(t, "ALTER TYPE place DROP ATTRIBUTE y")
		job.RequireStop("public.place", "public.archive")
		rig.Expect(t, job.Sink, "SELECT ((r).stops[1]).y FROM archive", "4")
		job.Sink.Exec(t, regexp.MustCompile(`ALTER TYPE .*?;`).FindString(job.Status().Error))
		job.Do("resume")
		requireSameFields(t, job)
		job.Drop()
	})
}
