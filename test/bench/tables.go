package main

import (
	"fmt"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	workloads["ten-thousand-tables"] = workload{
		about: "a job of 10,000 tables between servers with the default table of locks: copy, stream, rest, handoff, verify and drop", long: true, round: tenThousandTables,
	}
}

// defaultLocks undoes the test servers' settings on which the size of PostgreSQL's table of locks depends.
func defaultLocks(r *round) rig.Postgres {
	settings := map[string]string{"max_connections": "100", "max_wal_senders": "10"}
	return rig.NewPostgres(r, servers.New(r, servers.Config{Engine: servers.PostgreSQL, Durable: true, Settings: settings}))
}

func tenThousandTables(r *round) {
	count := r.scaled(10_000)
	source, sink := defaultLocks(r), defaultLocks(r)
	job := rig.NewJob(r, source, sink)
	// The role makes the tables itself, since one transaction could not lock them all to hand them over.
	job.Grant()
	source.Exec(r, "GRANT CREATE ON SCHEMA public TO "+source.Role())
	forEachTable := func(statement string) {
		source.Exec(r, fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP SET LOCAL ROLE %s; SET LOCAL synchronous_commit = off;
			EXECUTE format('%s', i); COMMIT; END LOOP; END $$`, count, source.Role(), statement))
	}
	forEachTable("CREATE TABLE t%s(id bigint PRIMARY KEY, k int, c text); INSERT INTO t%1$s SELECT g, 0, md5(g::text) FROM generate_series(1, 10) g")

	cluster := rig.NewCluster(r, rig.Options{Readers: 2})
	r.record("first copy, s", seconds(func() { job.Start(cluster) }))
	change := func(name string) {
		r.record(name, seconds(func() {
			forEachTable("UPDATE t%s SET k = k + 1 WHERE id = 1")
			job.Wait()
		}))
	}
	change("a change to each table, s")

	rest := func(name string) {
		const period = 20 * time.Second
		rig.Sleep(r, period/4) // for the checks that the last change has set off
		pids := []int{source.Server.Pid(), job.Owner().Pid(), sink.Server.Pid()}
		var before []float64
		for _, pid := range pids {
			before = append(before, treeSeconds(pid))
		}
		rig.Sleep(r, period)
		for i, who := range []string{"source", "reader", "sink"} {
			r.record(name+", "+who+", % of a core", 100*(treeSeconds(pids[i])-before[i])/period.Seconds())
		}
	}
	rest("idle")
	load := rig.StartLoad(r, source, 200*time.Millisecond, func() string { return "UPDATE t1 SET k = k + 1 WHERE id = 2" })
	rest("five changes a second")
	load.Stop()

	r.record("handoff, until a new change arrives, s", seconds(func() {
		job.Do("reschedule")
		source.Exec(r, "INSERT INTO t1 VALUES (0)")
		r.poll(rig.Connect(r, sink), "SELECT 1 FROM t1 WHERE id = 0")
	}))
	job.Do("pause")
	forEachTable("INSERT INTO t%s VALUES (11)")
	r.record("a backlog in each table, s", seconds(func() {
		job.Do("resume")
		job.Wait()
	}))
	requireNoRetries(r, job)
	for _, reader := range cluster.Readers {
		// The tables' definitions are outside the memory budget.
		r.record("reader peak RSS, MiB", r.peakUnder(reader, 512))
	}

	r.verify(job, "verify", 0)
	// This comparison uses none of Baton's code.
	const share = 1000
	for first := 1; first <= count; first += share {
		digest := fmt.Sprintf(`SELECT md5(string_agg(query_to_xml(format('SELECT * FROM t%%s ORDER BY id', i), true, false, '')::text, '' ORDER BY i))
			FROM generate_series(%d, %d) i`, first, min(first+share-1, count))
		rig.Expect(r, sink, digest, rig.Format(source.Exec(r, digest)))
	}
	r.record("drop, s", seconds(job.Drop))
}
