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
	rig.Expect(t, job.Sink, "SELECT pg_column_compression(v) FROM t ORDER BY id", "lz4\npglz")
}
