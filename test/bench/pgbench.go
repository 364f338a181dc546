package main

import (
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	workloads["pgbench"] = workload{about: "kill -9 `baton run` 30 times under pgbench at scale 10, from the copy on", long: true, round: pgbench}
}

// underPgbench returns a job whose source pgbench writes to until stop is called.
func underPgbench(r *round) (job *rig.Job, stop func()) {
	job = postgresJob(r, nil)
	source := job.Source.(rig.Postgres)
	start := func(args ...string) *servers.Process {
		return servers.Spawn(r, exec.Command(filepath.Join(source.Server.Bin, "pgbench"), append(args, source.URL())...))
	}
	finish := func(p *servers.Process) {
		if !p.State().Success() {
			r.Fatalf("pgbench: %v\n%s", p.State(), p.Output())
		}
	}
	finish(start("--initialize", "--quiet", "--scale", strconv.Itoa(r.scaled(10))))
	source.Exec(r, "ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
	job.Grant()

	load := start("--no-vacuum", "--client=4", "--time=3600")
	return job, func() {
		load.Signal(syscall.SIGALRM) // pgbench's own signal that time is up
		finish(load)
	}
}

func pgbench(r *round) {
	job, stop := underPgbench(r)
	run := job.Run(rig.Options{})
	random := rand.New(rand.NewPCG(1, 1))
	kills := r.scaled(30)
	for range kills {
		rig.Sleep(r, 200*time.Millisecond+time.Duration(random.IntN(3000))*time.Millisecond)
		run.Restart()
	}
	stop()

	job.AwaitState("streaming")
	job.RequireEqual()
	r.record("kills", float64(kills))
	r.record("pgbench transactions", r.parse(rig.Format(job.Sink.Exec(r, "SELECT count(*) FROM pgbench_history"))))
	r.record("last process's CPU, s", r.cpuSeconds(run))
	r.recordMemory(run)
}
