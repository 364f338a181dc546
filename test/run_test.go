package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestRunUntilCaughtUp(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	job.Grant()
	dataDir := t.TempDir()
	run := func() rig.Result {
		return rig.Baton(t, nil, "run", "--from", job.Source.JobURL(job.SourceAddr), "--to", job.Sink.JobURL(job.SinkAddr),
			"--data-dir", dataDir, "--until-caught-up")
	}
	for _, want := range []string{"0", "1"} {
		if result := run(); result.Code != 0 || strings.ContainsAny(result.String(), "\x1b\r") {
			t.Fatalf("want success and plain lines, got %q", result)
		}
		rig.Expect(t, job.Sink, "SELECT v FROM t", want)
		job.AwaitNoSessions()
		job.Source.Exec(t, "UPDATE t SET v = v + 1")
	}

	job.Sink.Exec(t, "ALTER TABLE t ADD CONSTRAINT amount CHECK (v < 2)")
	result := run()
	if result.Code == 0 {
		t.Fatalf("a job that cannot go on ended well: %v", result)
	}
	rig.Must(t, rig.Mentions(result.Stderr, "public.t", "amount"))
}

// The server is the test's own, because another test's open transaction would hold the slot back.
func TestTheSourceKeepsNoLogOfADrainedBacklog(t *testing.T) {
	t.Parallel()
	source := rig.NewPostgres(t, servers.New(t, servers.Config{Engine: servers.PostgreSQL, Settings: map[string]string{"autovacuum": "off"}}))
	job := rig.NewJob(t, source, rig.Sink(t, "postgresql"))
	source.Exec(t, oneRow)
	catchUp := func() {
		if run := job.Run(rig.Options{}, "--until-caught-up"); run.ExitCode() != 0 {
			t.Fatalf("baton run: %v", run.State())
		}
	}
	// The walsender takes the checkpoint's record of the running transactions for the slot's next restart_lsn.
	const backlog = "CHECKPOINT; UPDATE t SET v = v + 1; SELECT pg_logical_emit_message(false, 'filler', repeat('x', 20000000))"
	const keepsLittle = "SELECT count(*), max(pg_current_wal_lsn() - restart_lsn) < 1000000 FROM pg_replication_slots"
	catchUp()
	source.Exec(t, backlog)
	catchUp()
	rig.Expect(t, source, keepsLittle, "1 | t")

	// A stream that runs on sees to it unasked.
	source.Exec(t, backlog)
	running := job.Run(rig.Options{})
	rig.Await(t, source, keepsLittle, "1 | t")
	running.Terminate()

	// An open transaction keeps its log, does not hold up the run, and arrives whole.
	open := rig.Connect(t, source)
	open.Exec("BEGIN; INSERT INTO t VALUES (100, 100)")
	source.Exec(t, backlog)
	catchUp()
	rig.Expect(t, source, keepsLittle, "1 | f")
	open.Exec("COMMIT")
	catchUp()
	rig.Expect(t, source, keepsLittle, "1 | t")
	rig.Must(t, rig.Compare(t, source, job.Sink))
}

func TestJobFileAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	job.Grant()
	url := func(db rig.Database) string {
		return "postgresql://" + db.Role() + ":${DB_PASSWORD}@" + db.Addr() + "/" + db.(rig.Postgres).Name
	}
	text := "\ufeffname: shop\r\nfrom: " + url(job.Source) + "\r\nto: " + url(job.Sink) + "\r\nmode: snapshot\r\n"
	file := filepath.Join(t.TempDir(), "job.yaml")
	baton := func(text, password string, args ...string) rig.Result {
		rig.Must(t, os.WriteFile(file, []byte(text), 0o600))
		var env []string
		if password != "" {
			env = []string{"DB_PASSWORD=" + password}
		}
		return rig.Baton(t, env, append(args, file)...)
	}

	for _, c := range []struct {
		result  rig.Result
		phrases []string
	}{
		{baton(text, "", "check"), []string{"DB_PASSWORD"}},
		{baton(text+"tabels: [t]\r\n", rig.Password, "check"), []string{"tabels", "5"}},
		{baton(text, rig.Password+"wrong", "check"), []string{"password authentication failed", job.Source.Role(), job.Sink.Role()}},
		{baton(strings.ReplaceAll(text, "${DB_PASSWORD}", rig.Password), "", "check"), []string{"URL"}},
	} {
		if c.result.Code == 0 {
			t.Errorf("want a refusal with %q, got %v", c.phrases, c.result)
		}
		rig.Must(t, rig.Mentions(c.result.String(), c.phrases...))
	}

	if result := baton(text, rig.Password, "run", "--data-dir", t.TempDir()); result.Code != 0 {
		t.Fatal(result)
	}
	rig.Expect(t, job.Sink, "SELECT * FROM t", "1 | 0")
}

func TestApplyRotatesPasswords(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Source.Exec(t, "ALTER ROLE "+job.Source.Role()+" PASSWORD 'new-"+rig.Password+"'")
	job.Source.Exec(t, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '"+job.Source.Role()+"'; UPDATE t SET v = 1")
	job.AwaitStatus("the refused password", func(s rig.Status) bool { return strings.Contains(s.Error, "password authentication failed") })
	for _, args := range [][]string{{"status"}, {"status", job.Name}, {"tasks", job.Name}, {"tasks", job.Name, "--json"}, {"readers"}} {
		if result := job.Try(args...); result.Code != 0 { // Try looks for the password
			t.Errorf("%q: %v", args, result)
		}
	}

	file := job.File()
	text, err := os.ReadFile(file)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(file, []byte(strings.Replace(string(text), job.Source.Role()+":", job.Source.Role()+":new-", 1)), 0o600))
	if result := job.Try("apply", file); result.Code != 0 {
		t.Fatal(result)
	}
	job.RequireEqual()
}

func TestDropRemovesOnlyWhatBatonMade(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{})
	owner := postgresJob(t, oneRow+"; CREATE PUBLICATION theirs FOR TABLE t")
	source := owner.Source
	source.Exec(t, "SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
	guest := rig.NewJob(t, source, rig.Sink(t, "postgresql"))
	guest.Options = "publication: theirs"
	owner.Start(cluster)
	guest.Start(cluster)
	kept := guest.Status()

	owner.Do("drop")
	const inventory = `SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
		UNION ALL SELECT pubname FROM pg_publication_tables ORDER BY 1`
	rig.Expect(t, source, inventory, kept.Tag()+"\ntheirs\ntheirs")
	source.Exec(t, "UPDATE t SET v = 1")
	guest.RequireEqual()
	if now := guest.Status(); now.Generation != kept.Generation {
		t.Errorf("dropping one job disturbed another: %+v", guest.Tasks())
	}

	guest.Drop()
	rig.Expect(t, source, inventory, "theirs\ntheirs")
	rig.Expect(t, owner.Sink, "SELECT * FROM t", "1 | 0")

	// The rows are no longer this job's own.
	if result := owner.Apply(cluster); result.Code == 0 {
		t.Errorf("a new job was let into a table with rows: %v", result)
	}
}

func TestTwoCoordinatorsCannotShareASinkTable(t *testing.T) {
	t.Parallel()
	first := postgresJob(t, "CREATE TABLE t(id int PRIMARY KEY)")
	first.Start(rig.NewCluster(t, rig.Options{}))
	second := rig.NewJob(t, first.Source, first.Sink)
	second.Name = first.Name
	run := second.Run(rig.Options{}, "--until-caught-up")
	if run.ExitCode() == 0 {
		t.Fatal("a second job took the table")
	}
	rig.Must(t, rig.Mentions(run.Output(), "public.t", "job"))
	first.Source.Exec(t, "INSERT INTO t VALUES (1)")
	first.RequireEqual()
}
