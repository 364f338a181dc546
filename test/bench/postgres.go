package main

import (
	"fmt"
	"strings"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// postgresJob returns a job between two new servers that sync their commits.
func postgresJob(r *round, sourceSettings map[string]string) *rig.Job {
	source := servers.New(r, servers.Config{Engine: servers.PostgreSQL, Durable: true, Settings: sourceSettings})
	sink := servers.New(r, servers.Config{Engine: servers.PostgreSQL, Durable: true, Settings: map[string]string{
		"wal_level":                   "replica",
		"wal_retrieve_retry_interval": "10ms", // or a subscription waits five seconds between starts
	}})
	return rig.NewJob(r, rig.NewPostgres(r, source), rig.NewPostgres(r, sink))
}

// Rows of t have about 200 bytes. A row in done marks the end of a backlog.
const (
	tables  = "CREATE TABLE t(id bigint PRIMARY KEY, k int, c text, pad text); CREATE TABLE done(id int PRIMARY KEY)"
	rowForG = "g, g, left(repeat(md5(g::text), 4), 120), left(repeat(md5((-g)::text), 2), 60)"
)

func insertRows(n int) string {
	return fmt.Sprintf("INSERT INTO t SELECT %s FROM generate_series(1, %d) g", rowForG, n)
}

// subscription is PostgreSQL's own logical replication of the job's source, into another database of the sink's server.
type subscription struct {
	rig.Postgres
	r   *round
	job *rig.Job
}

func newSubscription(r *round, job *rig.Job) subscription {
	s := subscription{rig.NewPostgres(r, job.Sink.(rig.Postgres).Server), r, job}
	s.Exec(r, tables)
	job.Source.Exec(r, "CREATE PUBLICATION native FOR TABLE t, done")
	return s
}

// start returns when the initial copy is done.
func (s subscription) start() {
	s.Exec(s.r, fmt.Sprintf("CREATE SUBSCRIPTION native CONNECTION '%s' PUBLICATION native WITH (binary = true)", s.job.Source.(rig.Postgres).URL()))
	s.r.Cleanup(func() { s.Exec(s.r, "DROP SUBSCRIPTION native") })
	s.r.poll(rig.Connect(s.r, s), "SELECT 1 FROM pg_subscription_rel HAVING bool_and(srsubstate IN ('s', 'r'))")
}

// pause returns when the subscription has stopped.
func (s subscription) pause() {
	rig.Await(s.r, s, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel", "t")
	s.Exec(s.r, "ALTER SUBSCRIPTION native DISABLE")
	rig.Await(s.r, s, "SELECT count(pid) FROM pg_stat_subscription", "0")
}

func (s subscription) requireBothEqual() {
	s.job.RequireEqual()
	rig.Must(s.r, rig.Compare(s.r, s.job.Source, s))
}

// drainBacklog has Baton and a subscription each drain the same backlog: so many transactions, numbered i, on so many rows.
func drainBacklog(r *round, rows, transactions int, statements ...string) {
	job := postgresJob(r, nil)
	job.Source.Exec(r, tables+"; "+insertRows(rows))
	cluster := rig.NewCluster(r, rig.Options{})
	job.Start(cluster)
	job.Do("pause")
	native := newSubscription(r, job)
	native.start()
	native.pause()

	writer := rig.Connect(r, job.Source)
	writer.Exec("SET synchronous_commit = off; SELECT setseed(0)")
	writer.Exec(fmt.Sprintf("DO $$ DECLARE key bigint; BEGIN FOR i IN 1..%d LOOP %s; COMMIT; END LOOP; END $$", transactions, strings.Join(statements, "; ")))
	job.Source.Exec(r, "INSERT INTO done VALUES (1)")
	job.Source.Exec(r, "VACUUM ANALYZE")
	job.Source.Exec(r, "CHECKPOINT")
	job.Sink.Exec(r, "CHECKPOINT")

	// Reading the log once beforehand keeps the page cache from favoring whoever goes second.
	job.Source.Exec(r, "SELECT count(*) FROM pg_logical_slot_peek_binary_changes('native', NULL, NULL, 'proto_version', '1', 'publication_names', 'native')")
	drain := func(sink rig.Database, resume func()) func() {
		watcher := rig.Connect(r, sink)
		return func() {
			resume()
			r.poll(watcher, "SELECT 1 FROM done")
		}
	}
	r.race(cluster.Readers[0],
		drain(job.Sink, func() { job.Do("resume") }),
		drain(native, func() { native.Exec(r, "ALTER SUBSCRIPTION native ENABLE") }))
	native.requireBothEqual()
}
