package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	workloads["scale-rows"] = workload{about: "the first copy of 1,000,000 rows, and of 10,000,000", long: true, round: func(r *round) {
		compareSizes(r, func(job *rig.Job, times int) { job.Source.Exec(r, tables+"; "+insertRows(times*r.scaled(1_000_000))) })
	}}
	workloads["scale-tables"] = workload{about: "the first copy of 100 tables of 100 rows, and of 1,000", long: true, round: func(r *round) {
		compareSizes(r, func(job *rig.Job, times int) {
			job.Source.Exec(r, smallTables(times*r.scaled(100)))
		})
	}}
	workloads["copy-killed"] = workload{about: "kill the reader when 90% of a copy's splits are done", long: true, round: copyKilled}
}

// compareSizes times a job's start for a source, and for one of ten times its size.
func compareSizes(r *round, fill func(job *rig.Job, times int)) {
	var took [2]float64
	for i, times := range []int{1, 10} {
		job, cluster := postgresJob(r, nil), rig.NewCluster(r, rig.Options{})
		fill(job, times)
		job.Source.Exec(r, "VACUUM ANALYZE")
		job.Source.Exec(r, "CHECKPOINT")
		job.Grant()
		took[i] = seconds(func() { job.Start(cluster) })
		r.record(fmt.Sprintf("size %d, s", times), took[i])
		r.record(fmt.Sprintf("size %d, reader peak RSS, MiB", times), r.peakMebibytes(cluster.Readers[0]))
		job.RequireEqual()
		job.Drop()
	}
	r.record("time for ten times the work", took[1]/took[0])
}

func copyKilled(r *round) {
	const parallelism = 4
	job, cluster := postgresJob(r, nil), rig.NewCluster(r, rig.Options{SplitBytes: 2 << 20})
	job.Source.Exec(r, tables+"; "+insertRows(r.scaled(1_000_000)))
	job.Submit(cluster)
	job.AwaitState("copying")
	r.poll(rig.Connect(r, job.Sink), `SELECT 1 FROM _baton.ledger WHERE unit > 0 HAVING avg((state LIKE '%"done":true%')::int) >= 0.9`)
	cluster.Readers[0].Restart()
	job.RequireEqual()

	attempts := map[string]int{}
	for _, task := range job.Tasks() {
		if len(task.Path) == 4 {
			attempts[fmt.Sprint(task.Path)]++
		}
	}
	repeated := len(slices.DeleteFunc(slices.Collect(maps.Values(attempts)), func(n int) bool { return n == 1 }))
	r.record("splits", float64(len(attempts)))
	r.record("splits that ran again", float64(repeated))
	if repeated > parallelism {
		r.Fatalf("%d splits ran again, and only %d can have been in flight", repeated, parallelism)
	}
}
