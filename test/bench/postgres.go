package main

import (
	"fmt"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// postgresJob returns a job between two new servers that sync their commits.
func postgresJob(r *round, sourceSettings map[string]string) *rig.Job {
	source := servers.New(r, servers.Config{Engine: servers.PostgreSQL, Durable: true, Settings: sourceSettings})
	return rig.NewJob(r, rig.NewPostgres(r, source), postgresSink(r))
}

func postgresSink(r *round) rig.Postgres {
	return rig.NewPostgres(r, servers.New(r, servers.Config{Engine: servers.PostgreSQL, Durable: true, Settings: map[string]string{
		"wal_level":                   "replica",
		"wal_retrieve_retry_interval": "10ms", // or a subscription waits five seconds between starts
	}}))
}

// Rows of t have about 200 bytes. A row in done marks the end of a backlog.
const (
	doneTable = "CREATE TABLE done(id int PRIMARY KEY)"
	tables    = "CREATE TABLE t(id bigint PRIMARY KEY, k int, c text, pad text); " + doneTable
	rowForG   = "g, g, left(repeat(md5(g::text), 4), 120), left(repeat(md5((-g)::text), 2), 60)"
)

func insertRows(n int) string {
	return fmt.Sprintf("INSERT INTO t SELECT %s FROM generate_series(1, %d) g", rowForG, n)
}

// subscription is PostgreSQL's own logical replication of the job's source. It has a server of its own,
// or whoever went second would reuse the other's log files and share its checkpoint.
type subscription struct {
	rig.Postgres
	r   *round
	job *rig.Job
}

func newSubscription(r *round, job *rig.Job, schema string) subscription {
	s := subscription{postgresSink(r), r, job}
	s.Exec(r, schema)
	job.Source.Exec(r, "CREATE PUBLICATION native FOR ALL TABLES")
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
