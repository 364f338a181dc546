package main

import (
	"fmt"

	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	workloads["huge"] = workload{about: "one transaction of 5,000,000 rows, with the sink stalled for 20 s midway", long: true, round: huge}
}

func huge(r *round) {
	const table, stallSeconds = "CREATE TABLE t(id int PRIMARY KEY, v text)", 20
	rows := r.scaled(5_000_000)
	job := postgresJob(r, map[string]string{"wal_sender_timeout": "5s"})
	job.Source.Exec(r, table)
	job.Sink.Exec(r, fmt.Sprintf("%s; ALTER TABLE t ADD CHECK (CASE WHEN id = %d THEN pg_sleep(%d) IS NOT NULL END)", table, rows/2+1, stallSeconds))
	job.Start(rig.NewCluster(r, rig.Options{}))
	reader, before := job.Owner(), job.Status()

	job.Source.Exec(r, fmt.Sprintf("INSERT INTO t SELECT g, repeat('x', 200) FROM generate_series(1, %d) g", rows))
	r.record("commit to sink, less the stall, s", seconds(job.Wait)-stallSeconds)
	r.record("reader CPU, s", r.cpuSeconds(reader))
	r.recordMemory(reader)
	if job.Status().Generation != before.Generation {
		r.Fatalf("the stream was restarted: %+v", job.Tasks())
	}
	job.RequireEqual()
}
