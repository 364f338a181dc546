package main

import (
	"fmt"

	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	workloads["postgres-to-mysql"] = workload{about: "drain half of the insert backlog into MySQL", round: func(r *round) {
		b := insertBacklog(r)
		b.transactions = max(1, b.transactions/2)
		job, cluster := postgresJob(r, nil), rig.NewCluster(r, rig.Options{})
		job.Sink = rig.NewMySQL(r, mysqlServer(r, nil))
		job.SinkAddr = job.Sink.Addr()
		b.prepare(r, job, cluster)
		b.write(r, job.Source, 1)
		drainAlone(r, job, cluster, 1000*b.transactions)
	}}
	workloads["mysql-to-postgres"] = workload{about: "drain 500,000 of sysbench's rows into PostgreSQL", round: func(r *round) {
		rows, cluster := r.scaled(500_000), rig.NewCluster(r, rig.Options{})
		source := mysqlSource(r, 0)
		job := rig.NewJob(r, source, postgresSink(r))
		job.Options = fmt.Sprintf("rename: {%s: public}", source.Name)
		job.Start(cluster)
		job.Do("pause")
		insertSysbenchRows(r, source, rows)()
		source.Exec(r, "INSERT INTO done VALUES (1)")
		drainAlone(r, job, cluster, rows)
	}}
}

// drainAlone is for a pair of engines that has no native replication.
func drainAlone(r *round, job *rig.Job, cluster *rig.Cluster, rows int) {
	reader := cluster.Readers[0]
	before := r.cpuSeconds(reader)
	r.record("rows a second", float64(rows)/seconds(drain(r, job.Sink, func() { job.Do("resume") })))
	r.record("reader CPU, s", r.cpuSeconds(reader)-before)
	r.recordMemory(reader)
	if result := job.Try("verify", job.File()); result.Code != 0 {
		r.Fatalf("baton verify: %v", result)
	}
}
