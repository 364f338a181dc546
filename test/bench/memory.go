package main

import (
	"fmt"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	workloads["many-backlogs"] = workload{about: "50 jobs drain 100,000 inserts each on one reader, under 512 MiB and with a lease of 5 s", long: true, round: manyBacklogs}
	workloads["large-value"] = workload{about: "stream values of 200 MB between PostgreSQL servers, in at most four times that memory", long: true, round: largePostgresValue}
	workloads["mysql-large-value"] = workload{about: "the same between MySQL servers", long: true, round: largeMySQLValue}
	workloads["too-large-value"] = workload{about: "a bytea of 550 MB, at any scale: the stream refuses it by name, and a resync copies it", long: true, round: tooLargeValue}
}

func manyBacklogs(r *round) {
	const mostForAll = 512
	count := min(r.scaled(50), 50)
	roomy := map[string]string{"max_connections": "500", "max_replication_slots": "100", "max_wal_senders": "100"}
	source := servers.New(r, servers.Config{Engine: servers.PostgreSQL, Settings: roomy})
	sink := servers.New(r, servers.Config{Engine: servers.PostgreSQL, Durable: true, Settings: roomy})
	// All jobs read one database, so that each decodes its own backlog and not the others' too.
	shared, cluster := rig.NewPostgres(r, source), rig.NewCluster(r, rig.Options{Lease: 5 * time.Second})
	shared.Exec(r, tables)
	jobs := make([]*rig.Job, count)
	for i := range jobs {
		jobs[i] = rig.NewJob(r, shared, rig.NewPostgres(r, sink))
		jobs[i].Start(cluster)
		jobs[i].Do("pause")
	}
	b := insertBacklog(r)
	b.transactions = r.scaled(100)
	b.write(r, shared, 1)

	reader, earlier := cluster.Readers[0], make([]int, count)
	for i, job := range jobs {
		earlier[i] = len(job.Tasks())
	}
	// The sinks are locked until every job has filled what buffers it may, so that all have their backlogs at once.
	lockers := make([]*rig.Session, count)
	for i, job := range jobs {
		lockers[i] = rig.Connect(r, job.Sink)
		lockers[i].Exec("BEGIN; INSERT INTO t VALUES (1)")
		job.Do("resume")
	}
	rig.Await(r, jobs[0].Sink, "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'", fmt.Sprint(count))
	cpuBefore := r.cpuSeconds(reader)
	r.record("drain, s", seconds(func() {
		for _, locker := range lockers {
			locker.Exec("ROLLBACK")
		}
		for _, job := range jobs {
			r.poll(rig.Connect(r, job.Sink), "SELECT 1 FROM done")
		}
	}))
	r.record("reader CPU, s", r.cpuSeconds(reader)-cpuBefore)
	r.record("reader peak RSS, MiB", r.peakUnder(reader, mostForAll))
	for i, job := range jobs {
		if tasks := job.Tasks(); len(tasks) != earlier[i]+1 {
			r.Fatalf("a stream was restarted: %+v", tasks)
		}
		job.RequireEqual()
	}
}

const largeValueBytes = 200_000_000

func largePostgresValue(r *round) {
	job, bytes := postgresJob(r, nil), r.scaled(largeValueBytes)
	job.Source.Exec(r, "CREATE TABLE t(id int PRIMARY KEY, v bytea, note text, after int)")
	value := func(seed string) string { return fmt.Sprintf("repeat(md5('%s'), %d)", seed, bytes/32) }
	passLargeValues(r, job, bytes, "SELECT id, md5(v), md5(note), after FROM t ORDER BY id",
		"INSERT INTO t VALUES (1, "+value("a")+"::bytea, NULL, 1), (2, "+value("b")+"::bytea, NULL, 2), (3, NULL, "+value("c")+", 3)",
		"UPDATE t SET v = "+value("d")+"::bytea WHERE id = 1",
		"ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET after = 4 WHERE id = 2; DELETE FROM t WHERE id = 3")
}

func tooLargeValue(r *round) {
	job, cluster := postgresJob(r, nil), rig.NewCluster(r, rig.Options{})
	job.Source.Exec(r, "CREATE TABLE t(id int PRIMARY KEY, v bytea)")
	job.Start(cluster)
	job.Source.Exec(r, "INSERT INTO t VALUES (1, repeat(md5('a'), 550000000 / 32)::bytea)")
	r.record("commit to refusal, s", seconds(func() { job.RequireStop("column v of source table public.t", "too large", "baton resync") }))
	job.Do("resync")
	r.record("resync, s", seconds(job.Wait))
	job.Source.Exec(r, "INSERT INTO t VALUES (2, 'next')")
	job.Wait()
	const digests = "SELECT id, md5(v) FROM t ORDER BY id"
	rig.Expect(r, job.Sink, digests, rig.Format(job.Source.Exec(r, digests)))
}

func largeMySQLValue(r *round) {
	settings := map[string]string{"max_allowed_packet": "1073741824"}
	job, bytes := rig.NewJob(r, rig.NewMySQL(r, mysqlServer(r, settings)), rig.NewMySQL(r, mysqlServer(r, settings))), r.scaled(largeValueBytes)
	job.Source.Exec(r, "CREATE TABLE t(id int PRIMARY KEY, v longblob, note longtext, `after` int)")
	value := func(seed string) string { return fmt.Sprintf("repeat(md5('%s'), %d)", seed, bytes/32) }
	passLargeValues(r, job, bytes, "SELECT id, md5(v), md5(note), `after` FROM t ORDER BY id",
		"INSERT INTO t VALUES (1, unhex("+value("a")+"), NULL, 1); UPDATE t SET v = concat(v, v) WHERE id = 1",
		"INSERT INTO t VALUES (2, "+value("b")+", NULL, 2), (3, NULL, "+value("c")+", 3)",
		"UPDATE t SET `after` = 4 WHERE id = 2; DELETE FROM t WHERE id = 3")
}

// passLargeValues streams the changes, and compares the ends by a query that is small whatever their values.
func passLargeValues(r *round, job *rig.Job, bytes int, digests string, changes ...string) {
	cluster := rig.NewCluster(r, rig.Options{})
	job.Start(cluster)
	reader, mebibytes := cluster.Readers[0], float64(bytes)/(1<<20)
	// The promise is for the full size. At a smaller scale, what a reader needs anyway would outweigh the value.
	idle := r.peakMebibytes(reader)
	most := 4*mebibytes + max(0, 1-r.scale)*(idle+192)
	for _, sql := range changes {
		job.Source.Exec(r, sql)
		job.Wait()
		rig.Expect(r, job.Sink, digests, rig.Format(job.Source.Exec(r, digests)))
	}
	peak := r.peakUnder(reader, most)
	r.record("reader peak RSS, MiB", peak)
	r.record("reader peak RSS / value", peak/mebibytes)
}
