package main

import "github.com/baton-cdc/baton/test/rig"

func init() {
	workloads["shaping"] = workload{about: "drain the insert backlog as it is, and through one filter and one hashed column", round: shaping}
}

// shaping has a filter that every row meets, so that the sink has as many rows to write either way.
func shaping(r *round) {
	b, cluster := insertBacklog(r), rig.NewCluster(r, rig.Options{})
	plain := postgresJob(r, nil)
	b.prepare(r, plain, cluster)
	shaped := rig.NewJob(r, plain.Source, rig.NewPostgres(r, plain.Sink.(rig.Postgres).Server))
	shaped.Options = "where: {t: \"k >= 0 AND pad <> 'none'\"}\ncolumns: {t.pad: {mask: hash}}\nmask_key: a key for the benchmark"
	shaped.Start(cluster)
	shaped.Do("pause")
	b.write(r, plain.Source, 1)

	jobs, reader := []*rig.Job{plain, shaped}, cluster.Readers[0]
	var times, cpu [2]float64
	for _, i := range []int{r.number % 2, 1 - r.number%2} {
		job := jobs[i]
		job.Sink.Exec(r, "CHECKPOINT")
		before := r.cpuSeconds(reader)
		times[i] = seconds(drain(r, job.Sink, func() { job.Do("resume") }))
		cpu[i] = r.cpuSeconds(reader) - before
		job.Wait()
		job.Do("pause")
		job.Sink.Exec(r, "VACUUM ANALYZE") // or autovacuum would run during the other's turn
	}
	r.record("plain, s", times[0])
	r.record("filtered and hashed, s", times[1])
	r.record("cost, %", 100*(times[1]/times[0]-1))
	r.record("reader CPU plain, s", cpu[0])
	r.record("reader CPU filtered and hashed, s", cpu[1])
	for _, job := range jobs {
		job.Do("resume")
		job.Do("verify")
	}
	rig.Expect(r, shaped.Sink, "SELECT count(*) FROM t", rig.Format(plain.Source.Exec(r, "SELECT count(*) FROM t")))
}
