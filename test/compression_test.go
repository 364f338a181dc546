package test

import (
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

func TestSinkCompressesWithLZ4UnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, repeat('v', 100000))")
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Sink.Exec(t, "ALTER ROLE "+job.Sink.Role()+" SET default_toast_compression = pglz")
	job.Do("reschedule")
	job.Source.Exec(t, "INSERT INTO t SELECT 2, v FROM t")
	job.RequireEqual()
	// Some builds of the server lack lz4.
	first := job.Sink.Exec(t, "SELECT CASE WHEN 'lz4' = ANY(enumvals) THEN 'lz4' ELSE 'pglz' END FROM pg_settings WHERE name = 'default_toast_compression'")[0][0]
	rig.Expect(t, job.Sink, "SELECT pg_column_compression(v) FROM t ORDER BY id", first+"\npglz")
}
