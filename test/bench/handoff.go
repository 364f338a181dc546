package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	workloads["handoff"] = workload{about: "200 reschedules, 20 kills and 10 freezes under load: time until a new change reaches the sink", long: true, round: handoff}
}

func handoff(r *round) {
	job := postgresJob(r, nil)
	// A change to journal that is lost or repeated stays visible.
	job.Source.Exec(r, tables+"; CREATE TABLE journal(n int); ALTER TABLE journal REPLICA IDENTITY FULL; "+insertRows(10_000))
	cluster := rig.NewCluster(r, rig.Options{Readers: 2, Lease: 3 * time.Second})
	job.Start(cluster)
	random := rand.New(rand.NewPCG(1, 1))
	load := rig.StartLoad(r, job.Source, time.Millisecond, func() string {
		return fmt.Sprintf("UPDATE t SET k = k + 1 WHERE id = %d; INSERT INTO journal VALUES (%[1]d)", 1+random.IntN(10_000))
	})

	source, sink := rig.Connect(r, job.Source), rig.Connect(r, job.Sink)
	// The marker is written after the old owner has stopped, so only its successor can deliver it.
	outage := func(name string, disturb func(owner *rig.Node)) *rig.Node {
		load.Advance(100)
		owner := job.Owner()
		r.record(name, seconds(func() {
			disturb(owner)
			marker := rig.Format(source.Exec("INSERT INTO done SELECT count(*) FROM done RETURNING id"))
			r.poll(sink, "SELECT 1 FROM done WHERE id = "+marker)
		}))
		return owner
	}

	for range r.scaled(200) {
		outage("after baton reschedule, s", func(*rig.Node) { job.Do("reschedule") })
	}
	requireOrderly(r, job)
	for _, reader := range cluster.Readers {
		r.record("reader CPU, s", r.cpuSeconds(reader))
		r.recordMemory(reader)
	}
	for range r.scaled(20) {
		killed := outage("after kill -9, s", func(owner *rig.Node) { owner.Kill() })
		killed.Restart()
		cluster.AwaitReader(killed)
	}
	for range r.scaled(10) {
		frozen := outage("after a freeze, with a lease of 3 s", (*rig.Node).Freeze)
		frozen.Thaw()
		cluster.AwaitReader(frozen)
	}
	r.record("transactions", float64(load.Stop()))
	job.RequireEqual()
}

// requireNoRetries requires that no planned handoff needed a retry.
func requireNoRetries(r *round, job *rig.Job) {
	for _, task := range job.Tasks() {
		if task.Outcome != "released" && task.Outcome != "completed" && task.Outcome != "running" {
			r.Fatalf("a planned handoff went wrong: %+v", task)
		}
	}
}

func requireOrderly(r *round, job *rig.Job) {
	requireNoRetries(r, job)
	if log := job.Source.(rig.Postgres).Server.Log(); strings.Contains(log, "is active for PID") {
		r.Fatalf("a successor found the slot still active:\n%s", log)
	}
}
