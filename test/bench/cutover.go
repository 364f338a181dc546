package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	workloads["cutover"] = workload{
		about: "20 cutovers back and forth under pgbench through PgBouncer, with 10 tables and with 1,000", long: true,
		round: func(r *round) {
			cutovers(r, 10)
			cutovers(r, 1000)
		},
	}
}

var processedLine = regexp.MustCompile(`actually processed: (\d+)\nnumber of failed transactions: 0 `)

func cutovers(r *round, tables int) {
	const pgbenchTables = 4
	// Both servers have wal_level = logical, so that each can be either end.
	config := servers.Config{Engine: servers.PostgreSQL, Durable: true}
	source, sink := rig.NewPostgres(r, servers.New(r, config)), rig.NewPostgres(r, servers.New(r, config))
	pgbench := func(args ...string) *servers.Process {
		return servers.Spawn(r, exec.Command(filepath.Join(source.Server.Bin, "pgbench"), args...))
	}
	if setup := pgbench("--initialize", "--quiet", source.URL()); !setup.State().Success() {
		r.Fatalf("pgbench: %s", setup.Output())
	}
	forEachTable := func(sql string) string {
		return fmt.Sprintf("DO $$ BEGIN FOR i IN 1..%d LOOP EXECUTE format('%s', i); COMMIT; END LOOP; END $$", tables-pgbenchTables, sql)
	}
	source.Exec(r, "ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
	source.Exec(r, forEachTable("SET LOCAL synchronous_commit = off; CREATE TABLE t%s(id serial PRIMARY KEY, v text)"))
	job := rig.NewJob(r, source, sink)
	job.GrantCutover()
	run := job.Run(rig.Options{})
	job.AwaitState("streaming")
	job.Wait()
	for _, db := range []rig.Postgres{source, sink} {
		db.Exec(r, "CREATE ROLE app LOGIN PASSWORD 'app' IN ROLE "+db.Role())
	}
	pooler := servers.NewPoolerFor(r, source.Database, "app", "app")
	load := pgbench("--no-vacuum", "--client=4", "--rate=500", "--time=3600", pooler.URL("app"))

	for range r.scaled(20) {
		// Every sequence has moved since the last cutover.
		job.Source.Exec(r, forEachTable("SET LOCAL synchronous_commit = off; INSERT INTO t%s DEFAULT VALUES"))
		rig.Sleep(r, 300*time.Millisecond)
		began := rig.Format(job.Source.Exec(r, "SELECT max(mtime) FROM pgbench_history"))
		took := seconds(func() {
			job.Do("cutover", "--reverse", "--pgbouncer", pooler.URL("pgbouncer"), "--then", pooler.SwitchTo(job.Sink.(rig.Postgres).Database))
		})
		job = job.Reversed()
		// The pause is the longest time without a transaction, wherever in the command it falls.
		pause := job.Source.Exec(r, `SELECT extract(epoch FROM max(gap)) FROM (SELECT lead(mtime, 1, localtimestamp) OVER (ORDER BY mtime) - mtime AS gap
			FROM pgbench_history WHERE mtime >= '`+began+`') gaps`)
		r.record(fmt.Sprintf("pause with %d tables, s", tables), r.parse(rig.Format(pause)))
		r.record(fmt.Sprintf("whole command with %d tables, s", tables), took)
	}

	load.Signal(syscall.SIGALRM) // pgbench's own signal that time is up
	succeeded := load.State().Success()
	processed := processedLine.FindStringSubmatch(load.Output())
	if !succeeded || processed == nil {
		r.Fatalf("a transaction failed:\n%s", load.Output())
	}
	job.RequireEqual()
	rig.Expect(r, job.Source, `SELECT count(*), sum(delta) = ALL (SELECT sum(abalance) FROM pgbench_accounts UNION ALL
		SELECT sum(tbalance) FROM pgbench_tellers UNION ALL SELECT sum(bbalance) FROM pgbench_branches) FROM pgbench_history`, processed[1]+" | t")
	r.record(fmt.Sprintf("transactions with %d tables, none failed or lost", tables), r.parse(processed[1]))
	run.Terminate()
	source.Server.Stop(r)
	sink.Server.Stop(r)
}
