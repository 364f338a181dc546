package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	workloads["leader"] = workload{about: "20 kills of the leading coordinator under load: the longest that a change takes to reach the sink", long: true, round: killLeaders}
}

func killLeaders(r *round) {
	job := postgresJob(r, nil)
	job.Source.Exec(r, tables+"; "+insertRows(1000))
	cluster := rig.NewCluster(r, rig.Options{Coordinators: 3, Lease: 3 * time.Second, ElectionLease: 3 * time.Second})
	job.Start(cluster)
	before := job.Status()
	var updates int
	load := rig.StartLoad(r, job.Source, time.Millisecond, func() string {
		updates++
		return fmt.Sprint("UPDATE t SET k = k + 1 WHERE id = ", 1+updates%1000)
	})

	source, sink := rig.Connect(r, job.Source), rig.Connect(r, job.Sink)
	// Each marker is written as soon as the last has arrived, so no pause can fall between two.
	slowestDuring := func(event func()) (slowest float64) {
		var over atomic.Bool
		go func() {
			defer over.Store(true)
			event()
		}()
		for !over.Load() {
			slowest = max(slowest, seconds(func() {
				r.poll(sink, "SELECT 1 FROM done WHERE id = "+rig.Format(source.Exec("INSERT INTO done SELECT count(*) FROM done RETURNING id")))
			}))
		}
		return slowest
	}

	for range r.scaled(20) {
		leader, outage := cluster.Leader(), 0.0
		disturbed := slowestDuring(func() {
			outage = seconds(func() {
				leader.Kill()
				cluster.AwaitReader(cluster.Readers[0])
			})
		})
		calm := slowestDuring(func() { rig.Sleep(r, time.Duration(outage*float64(time.Second))) })
		r.record("until the reader has a new leader, s", outage)
		r.record("slowest change meanwhile, ms", 1000*disturbed)
		r.record("slowest change in as long without a kill, ms", 1000*calm)
		r.record("with a kill / without", disturbed/calm)
		leader.Restart()
		rig.Eventually(r, func() error { return rig.Mentions(cluster.Role(leader), "standby") })
	}
	load.Stop()
	job.RequireEqual()
	if job.Status().Generation != before.Generation {
		r.Fatalf("the stream was restarted: %+v", job.Tasks())
	}
}
