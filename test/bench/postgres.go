package main

import (
	"fmt"
	"os"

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
	indexes   = "CREATE INDEX ON t(k); CREATE INDEX ON t(c); CREATE INDEX ON t(pad)"
	rowForG   = "g, g, left(repeat(md5(g::text), 4), 120), left(repeat(md5((-g)::text), 2), 60)"
)

func insertRows(n int) string {
	return fmt.Sprintf("INSERT INTO t SELECT %s FROM generate_series(1, %d) g", rowForG, n)
}

// settle does the work that a server would otherwise do later, in someone else's turn.
func settle(r *round, db rig.Database) {
	if serverOf(db).Engine == servers.PostgreSQL {
		db.Exec(r, "VACUUM ANALYZE")
		db.Exec(r, "CHECKPOINT")
		return
	}
	// InnoDB writes its dirty pages at once when it may keep none.
	db.Exec(r, "SET GLOBAL innodb_max_dirty_pages_pct_lwm = 0, GLOBAL innodb_max_dirty_pages_pct = 0")
	rig.Await(r, db, "SELECT VARIABLE_VALUE < 100 FROM performance_schema.global_status WHERE VARIABLE_NAME = 'Innodb_buffer_pool_pages_dirty'", "1")
	db.Exec(r, "SET GLOBAL innodb_max_dirty_pages_pct = DEFAULT, GLOBAL innodb_max_dirty_pages_pct_lwm = DEFAULT")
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
	r.Cleanup(func() { job.Source.Exec(r, "DROP PUBLICATION native") })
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

// copying is the subscription as a peer in a first copy.
func (s subscription) copying() peer {
	return peer{name: "subscription", sink: s.Postgres, run: func() *os.ProcessState { s.start(); return nil }, stop: s.pause}
}

// draining is the paused subscription as a peer that has to get the source's last row of done.
func (s subscription) draining() peer {
	r, source, watcher := s.r, s.job.Source, rig.Connect(s.r, s)
	last := source.Exec(r, "SELECT max(id), pg_current_wal_lsn() FROM done")[0]
	return peer{name: "subscription", sink: s.Postgres,
		run: func() *os.ProcessState {
			watcher.Exec("ALTER SUBSCRIPTION native ENABLE")
			r.poll(watcher, "SELECT 1 FROM done WHERE id = "+last[0])
			return nil
		},
		stop: func() {
			// A subscription normally runs on, so it is not to read this backlog again in its next race.
			rig.Await(r, source, "CHECKPOINT; SELECT restart_lsn >= '"+last[1]+"' FROM pg_replication_slots WHERE slot_name = 'native'", "t")
			s.pause()
		},
	}
}

func (s subscription) requireBothEqual() {
	rig.Must(s.r, rig.Compare(s.r, s.job.Source, s.job.Sink))
	rig.Must(s.r, rig.Compare(s.r, s.job.Source, s.Postgres))
}
