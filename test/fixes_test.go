package test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// paste runs a script through the engine's own client, as a person would, and fails at its first error.
func paste(t *testing.T, db rig.Database, script string) {
	t.Helper()
	var client *exec.Cmd
	switch db := db.(type) {
	case rig.Postgres:
		client = psql(t, db, db.URL())
	case rig.MySQL:
		host, port, _ := strings.Cut(db.Addr(), ":")
		program := filepath.Join(db.Server.Bin, "mysql")
		if db.Server.Engine == servers.MariaDB {
			program = "mariadb" // Debian keeps the server apart from its client
		}
		client = exec.CommandContext(t.Context(), program, "--no-defaults", "-h", host, "-P", port, "-u", "root", db.Name)
	}
	pipe(t, client, script)
}

func psql(t *testing.T, db rig.Postgres, url string) *exec.Cmd {
	return exec.CommandContext(t.Context(), filepath.Join(db.Server.Bin, "psql"), "-X", "-v", "ON_ERROR_STOP=1", url)
}

func pipe(t *testing.T, client *exec.Cmd, script string) {
	t.Helper()
	client.Stdin = strings.NewReader(script)
	if output, err := client.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\nin: %s", err, output, script)
	}
}

// fixesFor returns what `baton check --sql` prints for an end, without the advice, which would change a shared server.
func fixesFor(t *testing.T, job *rig.Job, end string) string {
	t.Helper()
	var problems []string
	for part := range strings.SplitSeq(job.Try("check", job.File(), "--sql="+end).Stdout, "\n\n") {
		if !strings.HasPrefix(part, "-- advice:") {
			problems = append(problems, part)
		}
	}
	return strings.Join(problems, "\n\n") + "\n"
}

// requireCure requires the job to be refused with the phrases, and to pass once the printed scripts have run.
func requireCure(t *testing.T, job *rig.Job, phrases ...string) (report string) {
	t.Helper()
	before := job.Try("check", job.File())
	if before.Code == 0 {
		t.Fatalf("the job passed: %v", before)
	}
	rig.Must(t, rig.Mentions(before.Stdout, phrases...))
	paste(t, job.Source, fixesFor(t, job, "source"))
	paste(t, job.Sink, fixesFor(t, job, "sink"))
	if after := job.Try("check", job.File()); after.Code != 0 {
		t.Fatalf("the fixes for\n%s\ndid not cure\n%v", before.Stdout, after)
	}
	return before.Stdout
}

// bareJob has roles that can log in, and nothing else.
func bareJob(t *testing.T, source, sink rig.Database) *rig.Job {
	t.Helper()
	job := rig.NewJob(t, source, sink)
	job.Grant()
	for _, db := range []rig.Database{source, sink} {
		if _, ok := db.(rig.Postgres); ok {
			db.Exec(t, fmt.Sprintf("DROP OWNED BY %[1]s; ALTER ROLE %[1]s NOREPLICATION", db.Role()))
		}
	}
	return job
}

func TestFixesForTheFiltersAndOptionsOfAPublication(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, `
		CREATE TABLE m(id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
		CREATE TABLE mid PARTITION OF m FOR VALUES FROM (0) TO (100) PARTITION BY RANGE (id);
		CREATE TABLE m1 PARTITION OF mid FOR VALUES FROM (0) TO (50); CREATE TABLE m2 PARTITION OF mid FOR VALUES FROM (50) TO (100);
		CREATE TABLE absent(v int)`)
	requireFilters(t, job.Source)
	job.Options = "publication: p"
	requireCure(t, job, "publication p does not exist")
	job.Source.Exec(t, `ALTER PUBLICATION p SET TABLE m, m1 WHERE (id < 10), m2 (id); ALTER PUBLICATION p SET (publish = 'insert, update, delete', publish_via_partition_root);
		ALTER TABLE absent REPLICA IDENTITY DEFAULT`)

	// Another subscriber would get rows that it was not meant to.
	job.Source.Exec(t, "SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
	paste(t, job.Source, fixesFor(t, job, "source"))
	rig.Expect(t, job.Source, "SELECT count(prqual), count(prattrs), count(*) FROM pg_publication_rel", "1 | 1 | 3")
	job.Source.Exec(t, "SELECT pg_drop_replication_slot(current_database())")

	requireCure(t, job, "public.m1 (a partition of public.m)", "public.m2 (a partition", "kinds of change: truncate", "via_partition_root", "does not hold table public.absent")
	job.Run(rig.Options{})
	job.AwaitState("streaming")
	job.Source.Exec(t, "INSERT INTO m VALUES (20, 1), (60, 1); INSERT INTO absent VALUES (1); UPDATE absent SET v = 2")
	job.RequireEqual()
}

// requireFilters skips a test on the one version that has no row filters or column lists.
func requireFilters(t *testing.T, db rig.Database) {
	t.Helper()
	if !postgresAtLeast(t, db, 15) {
		t.Skip("row filters came with PostgreSQL 15")
	}
}

func postgresAtLeast(t *testing.T, db rig.Database, major int) bool {
	t.Helper()
	return rig.Format(db.Exec(t, fmt.Sprintf("SELECT current_setting('server_version_num')::int >= %d0000", major))) == "t"
}

func TestNoFixPublishesUpdatesThatWouldThenFail(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow+"; CREATE TABLE log(v int); INSERT INTO log VALUES (1); CREATE PUBLICATION p FOR TABLE t, log WITH (publish = 'insert')")
	job.Options = "publication: p\ntables: [t]"
	requireRefusal(t, job, "update, delete", "only for Baton")
	paste(t, job.Source, fixesFor(t, job, "source"))
	rig.Expect(t, job.Source, "UPDATE log SET v = 2 RETURNING v", "2")
}

func TestFixesForABareRoleLeaveTheApplicationAlone(t *testing.T) {
	t.Parallel()
	job := bareJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "postgresql"))
	app := "app_" + job.Source.Role()
	job.Source.Exec(t, strings.ReplaceAll(`
		CREATE ROLE @app; CREATE SCHEMA "Sales" AUTHORIZATION @app;
		CREATE TABLE of_the_superuser(id int PRIMARY KEY, v int); CREATE TABLE keyless_of_the_superuser(v int);
		SET ROLE @app; SET search_path = "Sales";
		CREATE TABLE orders(id int PRIMARY KEY, v int); CREATE TABLE keyless(v int); CREATE TABLE U&"odd\000a--; ""name"(v int);
		CREATE TABLE unidentified(id int PRIMARY KEY); ALTER TABLE unidentified REPLICA IDENTITY NOTHING;
		CREATE TABLE guarded(id int PRIMARY KEY); INSERT INTO guarded VALUES (1); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE TABLE events(v int) PARTITION BY LIST (v); CREATE TABLE e1 PARTITION OF events FOR VALUES IN (1); CREATE TABLE e2 PARTITION OF events DEFAULT`, "@app", app))
	const tables = "SELECT relname, relowner, relfilenode FROM pg_class WHERE relkind IN ('r', 'p') AND oid > 16383 ORDER BY 1"
	before := rig.Format(job.Source.Exec(t, tables))

	report := requireCure(t, job, "may not read these tables", "does not own these tables", "have no replica identity", "row-level security")
	// At the source: REPLICATION, CREATE, USAGE, SELECT, row security, identity and ownership. At the sink: CREATE on the database and on public.
	causes := 9
	if !postgresAtLeast(t, job.Sink, 15) {
		causes-- // every role may create in public
	}
	if problems := strings.Count(report, "problem:"); problems != causes {
		t.Errorf("%d problems for %d causes:\n%s", problems, causes, report)
	}
	if after := rig.Format(job.Source.Exec(t, tables)); after != before {
		t.Errorf("a table has another owner, or was rewritten:\n%s\n%s", before, after)
	}
	rig.Expect(t, job.Source, "SELECT pg_has_role('"+job.Source.Role()+"', 'postgres', 'MEMBER')", "f")

	job.Run(rig.Options{})
	job.AwaitState("streaming")
	job.Source.Exec(t, `INSERT INTO keyless_of_the_superuser VALUES (1); UPDATE keyless_of_the_superuser SET v = 2;
		SET ROLE `+app+`; SET search_path = "Sales";
		INSERT INTO orders VALUES (1, 1); UPDATE orders SET v = 2; INSERT INTO events VALUES (1), (2); DELETE FROM events WHERE v = 1`)
	job.RequireEqual()

	// A running job gets a further table of the superuser's in the same way.
	job.Source.Exec(t, "CREATE TABLE later(id int PRIMARY KEY); INSERT INTO later VALUES (1)")
	job.AwaitNote("public.later", "problem", "ADD TABLE")
	requireCure(t, job, "does not own table public.later")
	job.RequireEqual()
	job.Drop()
}

func TestFixesForFunctionsThatWereRevoked(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	for _, db := range []rig.Database{job.Source, job.Sink} {
		db.Exec(t, `DO $$ DECLARE f regprocedure; BEGIN
			FOR f IN SELECT oid FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace AND prokind = 'f' AND proname ~ '^pg_(?!lsn)' AND proname NOT IN ('pg_backend_pid', 'pg_show_all_settings')
			LOOP EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', f); END LOOP; END $$`)
	}
	if run := job.Run(rig.Options{}, "--until-caught-up"); run.ExitCode() == 0 {
		t.Fatal("the job started")
	}
	requireUntouched(t, job)
	requireCure(t, job, "pg_logical_emit_message", "sink role")
	job.Run(rig.Options{})
	job.AwaitState("streaming")
	job.Source.Exec(t, "UPDATE t SET v = 1; ALTER TABLE t ADD n serial")
	job.RequireEqual()
	job.Do("resync", "t")
	job.RequireEqual()
	if result := job.Try("verify", job.File()); result.Code != 0 {
		t.Fatal(result)
	}
	job.Drop()
}

func TestScriptRunsAtOneEndOnly(t *testing.T) {
	t.Parallel()
	job := bareJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "postgresql"))
	job.Source.Exec(t, oneRow)
	result := job.Try("check", job.File(), "--sql")
	rig.Must(t, rig.Mentions(result.Stdout, "at the source", "--sql=sink", "\nALTER ROLE "+job.Source.Role(), "\n-- at the sink: GRANT CREATE"))
	if result.Code == 0 {
		t.Error("a job with problems passed")
	}
	rig.Must(t, rig.Mentions(job.Try("check", job.File(), "--sql=both").String(), "source or sink"))
}

func TestFixesForAMySQLSourceAndSink(t *testing.T) {
	t.Parallel()
	for _, engine := range []servers.Engine{servers.MySQL, servers.MariaDB} {
		t.Run(string(engine), func(t *testing.T) {
			server := servers.New(t, servers.Config{Engine: engine})
			job := bareJob(t, rig.NewMySQL(t, server), rig.Sink(t, string(engine)))
			job.Source.Exec(t, oneRow+`; CREATE TABLE keyless(v int);
				SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL, GLOBAL binlog_row_metadata = MINIMAL, GLOBAL binlog_expire_logs_seconds = 60`)
			for _, db := range []rig.Database{job.Source, job.Sink} {
				db.Exec(t, fmt.Sprintf("REVOKE ALL PRIVILEGES, GRANT OPTION FROM %s; GRANT SHOW VIEW ON %s.* TO %[1]s", db.Role(), db.(rig.MySQL).Name))
			}
			requireCure(t, job, "binlog_format is MIXED", "REPLICATION SLAVE", "may not see them all", "sink's user")
			paste(t, job.Source, job.Try("check", job.File(), "--sql").Stdout)
			if result := job.Try("check", job.File(), "--sql=source"); strings.Contains(result.Stdout, "\nSET") || strings.Contains(result.Stdout, "\nGRANT") {
				t.Errorf("advice is left: %v", result)
			}
			job.Run(rig.Options{})
			job.AwaitState("streaming")
			job.Source.Exec(t, "UPDATE t SET v = 1")
			job.RequireEqual()
		})
	}
}

// The application's queries would queue behind a fix that waited for its lock.
func TestAFixGivesWayToATableInUse(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE keyless(v int)")
	fixes := fixesFor(t, job, "source")
	report := rig.Connect(t, job.Source)
	report.Exec("BEGIN; SELECT FROM keyless")
	source := job.Source.(rig.Postgres)
	client := psql(t, source, source.URL())
	client.Stdin = strings.NewReader(fixes)
	output, _ := client.CombinedOutput()
	rig.Must(t, rig.Mentions(string(output), "lock timeout"))
	report.Exec("COMMIT")
	requireCure(t, job, "no replica identity")
}
