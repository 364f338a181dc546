package main

import (
	"encoding/json"
	"fmt"

	"github.com/baton-cdc/baton/internal/verify"
	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	workloads["repair"] = workload{about: "repair 100 wrong rows among 5,000,000 in PostgreSQL, beside a resync", long: true, round: repairPostgres}
	workloads["mysql-repair"] = workload{about: "repair 100 wrong rows among 1,000,000 in MySQL, beside a resync", long: true, round: repairMySQL}
}

const wrongRows = 100

func repairPostgres(r *round) {
	rows := max(r.scaled(5_000_000), wrongRows)
	job := postgresJob(r, nil)
	job.Source.Exec(r, tables+"; "+insertRows(rows))
	job.Source.Exec(r, "VACUUM ANALYZE t")
	r.repair(job, "t", rows, "SELECT sum(12 + length(c) + length(pad)) FROM t")
}

func repairMySQL(r *round) {
	rows := max(r.scaled(1_000_000), wrongRows)
	job, _ := mysqlJob(r, rows)
	r.repair(job, "sbtest1", rows, "SELECT SUM(8 + LENGTH(c) + LENGTH(pad)) FROM sbtest1")
}

// repair times the whole command, which finds a first difference, has the job repair the table, and reports. The reader does all three.
func (r *round) repair(job *rig.Job, table string, rows int, sizeQuery string) {
	tableBytes := r.parse(rig.Format(job.Source.Exec(r, sizeQuery)))
	cluster := rig.NewCluster(r, rig.Options{})
	job.Start(cluster)
	step := rows / wrongRows
	job.Sink.Exec(r, fmt.Sprintf("UPDATE %s SET k = -1 WHERE id %% %d = 0 AND id <= %d", table, step, step*wrongRows))

	var report verify.Report
	reader := cluster.Readers[0]
	before := rig.Traffic(r, reader)
	command := seconds(func() { rig.Must(r, json.Unmarshal([]byte(job.Do("verify", "--repair", "--json")), &report)) })
	traffic := float64(rig.Traffic(r, reader) - before)
	var written uint64
	for _, t := range report.Tables {
		if t.Repair != nil {
			written += t.Repair.Updated + t.Repair.Inserted + t.Repair.Deleted
		}
	}
	job.RequireEqual()
	comparison := seconds(func() { job.Do("verify") })

	resync := seconds(func() {
		job.Do("resync", table)
		job.Wait()
	})
	r.record("rows written", float64(written))
	r.record("network / table, %", 100*traffic/tableBytes)
	r.record("verify --repair, s", command)
	r.record("resync, s", resync)
	r.record("verify alone, s", comparison)
	r.record("command / resync", command/resync)
	r.recordMemory(reader)
	job.RequireEqual()
}
