package main

import "github.com/baton-cdc/baton/test/rig"

func init() {
	workloads["copy"] = workload{about: "the initial copy of 5,000,000 rows, with preflight and the key", round: func(r *round) {
		job := postgresJob(r, nil)
		job.Source.Exec(r, tables+"; "+insertRows(r.scaled(5_000_000)))
		job.Source.Exec(r, "VACUUM ANALYZE")
		job.Source.Exec(r, "CHECKPOINT")
		job.Grant()
		cluster := rig.NewCluster(r, rig.Options{})
		native := newSubscription(r, job, tables)
		r.race(cluster.Readers[0], func() { job.Start(cluster) }, native.start)
		native.requireBothEqual()
	}}
}
