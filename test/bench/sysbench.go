package main

import (
	"fmt"

	"github.com/baton-cdc/baton/test/rig"
)

func init() {
	workloads["sysbench"] = workload{about: "50 handoffs under sysbench oltp_write_only, and transactions of 2 GB: plain, compressed and XA", long: true, round: sysbenchHandoffs}
}

func sysbenchHandoffs(r *round) {
	rows := r.scaled(100_000)
	job, source := mysqlJob(r, rows)
	source.Exec(r, "CREATE TABLE huge(id int PRIMARY KEY, v text)")
	cluster := rig.NewCluster(r, rig.Options{Readers: 2})
	job.Start(cluster)
	load := sysbench(r, source.Database, rows, "--threads=2", "--events=0", "run")

	writer, sink := rig.Connect(r, source), rig.Connect(r, job.Sink)
	for marker := range r.scaled(50) {
		job.Wait()
		r.record("after baton reschedule, s", seconds(func() {
			job.Do("reschedule")
			writer.Exec(fmt.Sprintf("INSERT INTO done VALUES (%d)", marker))
			r.poll(sink, fmt.Sprint("SELECT 1 FROM done WHERE id = ", marker))
		}))
	}

	// Each row has 2,000 bytes, and an update logs it twice.
	fill := fmt.Sprintf(`INSERT INTO huge WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < %d)
		SELECT n, HEX(RANDOM_BYTES(1000)) FROM s`, r.scaled(1_000_000))
	const change = "UPDATE huge SET v = REVERSE(v) WHERE id % 2 = 0"
	for _, transaction := range []struct{ name, sql string }{
		{"plain", fill},
		{"XA", "XA START 'x'; " + change + "; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'"},
		{"compressed", "SET binlog_transaction_compression = ON; " + change},
	} {
		source.Exec(r, "SET cte_max_recursion_depth = 100000000; "+transaction.sql)
		job.Do("reschedule") // most likely in mid-transaction
		r.record("commit to sink, "+transaction.name+", s", seconds(job.Wait))
	}

	select {
	case <-load.Done():
		r.Fatalf("sysbench ended early: %s", load.Output())
	default:
		load.Kill()
	}
	rig.Await(r, source, "SELECT COUNT(*) FROM information_schema.INNODB_TRX", "0")
	job.Wait()
	requireNoRetries(r, job)
	for _, reader := range cluster.Readers {
		r.record("reader CPU, s", r.cpuSeconds(reader))
		r.recordMemory(reader)
	}
	job.RequireEqual()
}
