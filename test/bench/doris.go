package main

import (
	"sync"
	"time"

	"github.com/baton-cdc/baton/test/fakedoris"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	workloads["doris"] = workload{
		about: "a copy of 1,500,000 rows, then one transaction that updates them all, into a Doris stand-in that stalls for 20 s in each",
		long:  true, round: stalledDoris,
	}
}

// stalledDoris shows the reader's memory. Its speed would be that of the stand-in.
func stalledDoris(r *round) {
	doris := fakedoris.Start(r, fakedoris.Options{})
	stall := func() {
		pause := sync.OnceFunc(func() { time.Sleep(20 * time.Second) })
		doris.SetHook(func(event fakedoris.Event) fakedoris.Fault {
			if event.Step == fakedoris.DuringLoad {
				pause()
			}
			return fakedoris.Fault{}
		})
	}
	source := rig.NewPostgres(r, servers.New(r, servers.Config{Engine: servers.PostgreSQL}))
	job := rig.NewJob(r, source, rig.NewDoris(r, doris.URL()))
	source.Exec(r, tables+"; "+insertRows(r.scaled(1_500_000))+"; ANALYZE")

	stall()
	job.Start(rig.NewCluster(r, rig.Options{}))
	stall()
	source.Exec(r, "UPDATE t SET k = -k")
	job.Wait()
	r.record("loads", float64(doris.Loads()))
	r.recordMemory(job.Owner())
	job.RequireEqual()
}
