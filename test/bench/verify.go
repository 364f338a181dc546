package main

import (
	"fmt"

	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	workloads["verify"] = workload{about: "find one changed, one missing and one extra row in 5,000,000, and then count 1,000,000 changed ones", round: verifyTampered}
	workloads["verify-pgbench"] = workload{about: "verify 10 times under pgbench at scale 10, with no false alarm", long: true, round: verifyUnderPgbench}
}

// verify runs the command, requires its exit status and phrases of its report, and records its cost.
func (r *round) verify(job *rig.Job, label string, code int, phrases ...string) {
	file := job.File()
	var node *rig.Node
	r.record(label+", s", seconds(func() {
		node = rig.Launch(r, "baton verify", "baton", nil, "verify", file)
		if node.ExitCode() != code {
			r.Fatalf("want exit status %d, got %v", code, node.State())
		}
	}))
	rig.Must(r, rig.Mentions(node.Output(), phrases...))
	r.record(label+", peak RSS, MiB", r.peakOfEnded(node))
}

func verifyTampered(r *round) {
	rows := max(r.scaled(5_000_000), 10)
	job := postgresJob(r, nil)
	job.Source.Exec(r, tables+"; "+insertRows(rows))
	job.Start(rig.NewCluster(r, rig.Options{}))
	job.RequireEqual()
	r.verify(job, "equal", 0)

	job.Sink.Exec(r, fmt.Sprintf("UPDATE t SET k = -1 WHERE id = %d; UPDATE t SET id = 0 WHERE id = %d", rows/2, rows))
	r.verify(job, "three differences", 1, "1 changed, 1 missing, 1 extra",
		fmt.Sprintf("changed (id=%d): k\n", rows/2), fmt.Sprintf("missing (id=%d)", rows), "extra   (id=0)")

	job.Sink.Exec(r, "UPDATE t SET k = -1 WHERE id % 5 = 1")
	r.verify(job, "a fifth different", 1, "1 missing, 1 extra", "not listed")
}

func verifyUnderPgbench(r *round) {
	job, stop := underPgbench(r)
	job.Start(rig.NewCluster(r, rig.Options{}))
	for range max(r.scaled(10), 3) {
		r.verify(job, "verify", 0)
	}
	stop()
	job.RequireEqual()
}
