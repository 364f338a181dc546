package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func init() {
	workloads["copy"] = workload{about: "the first copy of 1,000,000 rows", long: true, round: func(r *round) {
		source := filledSource(r, tables+"; "+insertRows(r.scaled(1_000_000)))
		r.repeat(func(r *round) {
			job := rig.NewJob(r, source, postgresSink(r))
			raceFirstCopy(r, "copy", job, newSubscription(r, job, tables).copying())
		})
	}}
	workloads["copy-indexed"] = workload{about: "the first copy of 1,000,000 rows with three secondary indexes", long: true, round: func(r *round) {
		source := filledSource(r, tables+"; "+insertRows(r.scaled(1_000_000))+"; "+indexes)
		r.repeat(func(r *round) {
			job := rig.NewJob(r, source, postgresSink(r))
			raceFirstCopy(r, "copy-indexed", job, newSubscription(r, job, tables+"; "+indexes).copying(), pgcopydb(r, source))
		})
	}}
	workloads["copy-tables"] = workload{about: "the first copy of 2,000 tables of 100 rows", long: true, round: func(r *round) {
		source := filledSource(r, smallTables(r.scaled(2000)))
		r.repeat(func(r *round) {
			raceFirstCopy(r, "copy-tables", rig.NewJob(r, source, postgresSink(r)), pgcopydb(r, source))
		})
	}}
}

func smallTables(count int) string {
	return fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP SET LOCAL synchronous_commit = off;
		EXECUTE format('CREATE TABLE t%%s(id bigint PRIMARY KEY, k int, c text, pad text); INSERT INTO t%%1$s SELECT %s FROM generate_series(1, 100) g', i);
		COMMIT; END LOOP; END $$`, count, rowForG)
}

// filledSource returns a source that all rounds share, since a copy does not change it.
func filledSource(r *round, fill string) rig.Postgres {
	source := rig.NewPostgres(r, servers.New(r, servers.Config{Engine: servers.PostgreSQL, Durable: true}))
	source.Exec(r, fill)
	source.Grant(r, rig.SourceSide)
	settle(r, source)
	return source
}

// raceFirstCopy requires that every sink ends with the source's rows and as many indexes.
func raceFirstCopy(r *round, name string, job *rig.Job, peers ...peer) {
	r.race(name, job, peers...)
	// This is one query, where rig.Compare would open a session for each table.
	const digest = `SELECT count(*), md5(string_agg(concat_ws(' ', relname, (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND indisvalid),
			query_to_xml(format('SELECT count(*), sum(hashtextextended(r::text, 0)) FROM %I r', relname), true, false, '')), '' ORDER BY relname))
		FROM pg_class c WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace`
	want := rig.Format(job.Source.Exec(r, digest))
	rig.Expect(r, job.Sink, digest, want)
	for _, p := range peers {
		rig.Expect(r, p.sink, digest, want)
	}
}

// pgcopydb copies the schema and the rows into a server of its own.
func pgcopydb(r *round, source rig.Postgres) peer {
	sink := postgresSink(r)
	cmd := exec.Command(filepath.Join(servers.Tool(r, "pgcopydb"), "pgcopydb"), "clone", "--source", source.URL(), "--target", sink.URL(),
		"--dir", filepath.Join(servers.TempDir(r), "work"), "--table-jobs", "4", "--index-jobs", "4", "--split-tables-larger-than", "64MB",
		"--no-owner", "--no-acl", "--skip-large-objects")
	// It takes pg_dump and its kin from where this pg_config says.
	cmd.Env = append(os.Environ(), "PG_CONFIG="+filepath.Join(source.Server.Bin, "pg_config"), "PATH="+source.Server.Bin+":"+os.Getenv("PATH"))
	return peer{name: "pgcopydb", sink: sink, run: func() *os.ProcessState {
		process := servers.Spawn(r, cmd)
		if !process.State().Success() {
			r.Fatalf("pgcopydb: %v\n%s", process.State(), process.Output())
		}
		return process.State()
	}}
}
