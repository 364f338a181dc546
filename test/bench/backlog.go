package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// backlog is what a PostgreSQL source writes while its replicas are paused.
type backlog struct {
	schema, seed string
	transactions int
	// statements make up transaction i, in PL/pgSQL with a variable key.
	statements []string
}

func init() {
	for name, w := range map[string]struct {
		about string
		make  func(*round) backlog
	}{
		"insert":      {"drain 1,000,000 inserts in transactions of 1,000", insertBacklog},
		"oltp":        {"drain 100,000 transactions of two updates, a delete and an insert on 1,000,000 rows", oltpBacklog},
		"hot":         {"drain 400,000 one-row updates of 1,000 keys among 1,000,000 rows", hotBacklog},
		"wide":        {"drain 100,000 inserts and 100,000 updates in a table of 50 columns of mixed types", wideBacklog},
		"large":       {"drain 2,000 inserts of a 100 KB value", largeBacklog},
		"many-tables": {"drain 1,000 transactions that each insert into and update 200 tables", manyTablesBacklog},
	} {
		workloads[name] = workload{about: w.about, round: func(r *round) {
			b := w.make(r)
			newReplicas(r, b).race(name, b)
		}}
	}
	workloads["stream"] = workload{about: "insert, oltp and hot, one after another on one table", round: func(r *round) {
		p := newReplicas(r, insertBacklog(r))
		p.race("insert", insertBacklog(r))
		p.race("oltp", oltpBacklog(r))
		p.race("hot", hotBacklog(r))
	}}
	workloads["oltp-indexed"] = workload{about: "oltp with three secondary indexes, into sinks whose only cache holds a tenth of the table", round: func(r *round) {
		oltpIndexed(r, "oltp-indexed", "data")
	}}
	workloads["oltp-indexed-warm"] = workload{about: "the same, with the kernel's page cache behind that small cache", round: func(r *round) {
		oltpIndexed(r, "oltp-indexed-warm", "")
	}}
	workloads["far-sink"] = workload{about: "drain the oltp backlog into a sink that is 20 ms away, and one that is not", round: farSink}
	workloads["tenfold"] = workload{about: "peak memory after the insert backlog and after ten times that, and CPU when idle", long: true, round: tenfold}
}

func insertBacklog(r *round) backlog {
	return backlog{tables, "", r.scaled(1000), []string{"INSERT INTO t SELECT " + rowForG + " FROM generate_series(i * 1000 - 999, i * 1000) g"}}
}

func oltpBacklog(r *round) backlog {
	rows := r.scaled(1_000_000)
	pick := fmt.Sprintf("key := 1 + floor(random() * %d)", rows)
	return backlog{tables, insertRows(rows), r.scaled(100_000), []string{
		pick, "UPDATE t SET k = k + 1 WHERE id = key",
		pick, "UPDATE t SET c = left(repeat(md5(i::text), 4), 120) WHERE id = key",
		pick, "DELETE FROM t WHERE id = key", "INSERT INTO t SELECT " + rowForG + " FROM (SELECT key AS g) one",
	}}
}

// hotBacklog spreads its keys evenly over the table.
func hotBacklog(r *round) backlog {
	rows := max(r.scaled(1_000_000), 1000)
	return backlog{tables, insertRows(rows), r.scaled(400_000), []string{fmt.Sprintf("UPDATE t SET k = k + 1 WHERE id = 1 + i %% 1000 * %d", rows/1000)}}
}

func wideBacklog(r *round) backlog {
	kinds := [][2]string{
		{"int", "g"}, {"numeric(12,2)", "g / 7.0"}, {"text", "md5(g::text)"}, {"timestamptz", "to_timestamp(g)"}, {"bool", "g % 2 = 0"},
		{"float8", "sqrt(g)"}, {"uuid", "md5(g::text)::uuid"}, {"jsonb", "jsonb_build_object('n', g)"}, {"date", "current_date + g % 999"}, {"bytea", "int8send(g)"},
	}
	columns, values := []string{"id bigint PRIMARY KEY"}, []string{"g"}
	for i := range 49 {
		columns, values = append(columns, fmt.Sprintf("c%d %s", i, kinds[i%10][0])), append(values, kinds[i%10][1])
	}
	return backlog{"CREATE TABLE t(" + strings.Join(columns, ", ") + "); " + doneTable, "", r.scaled(1000), []string{
		"INSERT INTO t SELECT " + strings.Join(values, ", ") + " FROM generate_series(i * 100 - 99, i * 100) g",
		"UPDATE t SET c0 = c0 + 1 WHERE id BETWEEN i * 50 - 99 AND i * 50",
	}}
}

func largeBacklog(r *round) backlog {
	return backlog{
		"CREATE TABLE t(id int PRIMARY KEY, v text); " + doneTable, "", r.scaled(2000),
		[]string{"INSERT INTO t SELECT i, string_agg(md5(i || '.' || g), '') FROM generate_series(1, 3200) g"},
	}
}

func manyTablesBacklog(r *round) backlog {
	b := backlog{schema: doneTable, transactions: r.scaled(1000)}
	for n := range 200 {
		b.schema += fmt.Sprintf("; CREATE TABLE t%d(id bigint PRIMARY KEY, k int, c text, pad text)", n)
		b.statements = append(b.statements,
			fmt.Sprintf("INSERT INTO t%d SELECT %s FROM (SELECT i AS g) one", n, rowForG), fmt.Sprintf("UPDATE t%d SET k = k + 1 WHERE id = i / 2", n))
	}
	return b
}

// prepare copies the seed rows, and pauses the job.
func (b backlog) prepare(r *round, job *rig.Job, cluster *rig.Cluster) {
	job.Source.Exec(r, b.schema+"; "+b.seed)
	job.Start(cluster)
	job.Do("pause")
}

// write adds the transactions from first on, and then the row in done that marks their end.
func (b backlog) write(r *round, source rig.Database, first int) {
	writer := rig.Connect(r, source)
	writer.Exec("SET synchronous_commit = off; SET enable_seqscan = off; SET jit = off; SELECT setseed(0)")
	writer.Exec(fmt.Sprintf("DO $$ DECLARE key bigint; BEGIN FOR i IN %d..%d LOOP %s; COMMIT; END LOOP; END $$",
		first, first+b.transactions-1, strings.Join(b.statements, "; ")))
	settle(r, source)
	source.Exec(r, "INSERT INTO done SELECT count(*) + 1 FROM done")
}

// drain returns a function that resumes a replica and returns when it has the end of the first backlog.
func drain(r *round, sink rig.Database, resume func()) func() {
	watcher := rig.Connect(r, sink)
	return func() {
		resume()
		r.poll(watcher, "SELECT 1 FROM done")
	}
}

// replicas are a job and a subscription of one source. Both are stopped between races.
type replicas struct {
	r      *round
	job    *rig.Job
	native subscription
}

// newReplicas returns when both have the backlog's seed rows.
func newReplicas(r *round, b backlog) replicas {
	job := postgresJob(r, nil)
	job.Source.Exec(r, b.schema+"; "+b.seed)
	settle(r, job.Source)
	p := replicas{r, job, newSubscription(r, job, b.schema)}
	r.catchUp(job)
	p.native.start()
	p.native.pause()
	settle(r, job.Sink)
	settle(r, p.native)
	return p
}

// race writes a backlog, and has each drain it.
func (p replicas) race(name string, b backlog) {
	r := p.r
	b.write(r, p.job.Source, 1)
	r.race(name, p.job, p.native.draining())
	p.native.requireBothEqual()
}

// oltpIndexed gives both sinks the same small shared_buffers. With directIO set to "data", a page that is not
// among them comes from the disk, as it would if the table were ten times the machine's memory.
func oltpIndexed(r *round, name, directIO string) {
	b := oltpBacklog(r)
	b.seed += "; " + indexes
	p := newReplicas(r, b)
	p.native.Exec(r, indexes)
	kibibytes := rig.Format(p.job.Source.Exec(r, "SELECT greatest(pg_table_size('t') / 10 / 1024, 2048)"))
	for _, sink := range []rig.Database{p.job.Sink, p.native} {
		server := serverOf(sink)
		server.Settings["shared_buffers"], server.Settings["debug_io_direct"] = kibibytes+"kB", directIO
		server.Restart(r)
	}
	p.race(name, b)
}

func farSink(r *round) {
	b, cluster := oltpBacklog(r), rig.NewCluster(r, rig.Options{})
	near := postgresJob(r, nil)
	b.prepare(r, near, cluster)
	far := rig.NewJob(r, near.Source, rig.NewPostgres(r, near.Sink.(rig.Postgres).Server))
	link := servers.NewLink(r, far.Sink.Addr())
	far.SinkAddr = link.Addr
	far.Start(cluster)
	far.Do("pause")
	b.write(r, near.Source, 1)
	link.Delay(10 * time.Millisecond) // each way
	nearTime := seconds(drain(r, near.Sink, func() { near.Do("resume") }))
	farTime := seconds(drain(r, far.Sink, func() { far.Do("resume") }))
	r.record("near, s", nearTime)
	r.record("far, s", farTime)
	r.record("far speed / near", nearTime/farTime)
	r.recordMemory(cluster.Readers[0])
	far.RequireEqual()
}

func tenfold(r *round) {
	const idleSeconds = 20
	b, job, cluster := insertBacklog(r), postgresJob(r, nil), rig.NewCluster(r, rig.Options{})
	reader := cluster.Readers[0]
	b.prepare(r, job, cluster)
	for _, size := range []struct {
		name         string
		first, times int
	}{{"once", 1, 1}, {"tenfold", b.transactions + 1, 10}} {
		b.transactions *= size.times
		b.write(r, job.Source, size.first)
		job.Do("resume")
		r.record(size.name+", s", seconds(job.Wait))
		r.record("reader peak RSS "+size.name+", MiB", r.peakMebibytes(reader))
		job.Do("pause")
	}
	job.Do("resume")
	job.RequireEqual()
	readerBefore, coordinatorBefore := r.cpuSeconds(reader), r.cpuSeconds(cluster.Coordinator)
	rig.Sleep(r, idleSeconds*time.Second)
	r.record("idle reader, % of a core", 100*(r.cpuSeconds(reader)-readerBefore)/idleSeconds)
	r.record("idle coordinator, % of a core", 100*(r.cpuSeconds(cluster.Coordinator)-coordinatorBefore)/idleSeconds)
}
