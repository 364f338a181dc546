package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// cutoverServer can be either end of a job. Its tests hold transactions open, which would hold up others.
func cutoverServer(t *testing.T, engine servers.Engine) *servers.Server {
	t.Helper()
	config := servers.Config{Engine: engine}
	if engine == servers.PostgreSQL {
		config.Settings = map[string]string{"max_prepared_transactions": "2"}
	}
	return servers.New(t, config)
}

func databaseOn(t *testing.T, server *servers.Server) rig.Database {
	t.Helper()
	if server.Engine == servers.PostgreSQL {
		return rig.NewPostgres(t, server)
	}
	return rig.NewMySQL(t, server)
}

const (
	postgresOrders = "CREATE TABLE orders(id serial PRIMARY KEY, n int); INSERT INTO orders(n) VALUES (0)"
	mysqlOrders    = "CREATE TABLE orders(id int AUTO_INCREMENT PRIMARY KEY, n int); INSERT INTO orders(n) VALUES (0)"
	newOrder       = "INSERT INTO orders(n) VALUES (1)"
)

// readWrite is the statement that switches read-only off for a session.
func readWrite(db rig.Database) string {
	if _, postgres := db.(rig.Postgres); postgres {
		return "SET default_transaction_read_only = off"
	}
	return "SET SESSION TRANSACTION READ WRITE"
}

// try runs SQL in a new session of the administrator, who has switched read-only off.
func try(t *testing.T, db rig.Database, sql string) error {
	t.Helper()
	conn, err := db.Dial(t.Context())
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err = conn.Query(t.Context(), readWrite(db)); err == nil {
		_, err = conn.Query(t.Context(), sql)
	}
	return err
}

func requireRefused(t *testing.T, db rig.Database, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		if err := try(t, db, sql); err == nil || !strings.Contains(strings.ReplaceAll(err.Error(), " only", "-only"), "read-only") {
			t.Fatalf("%s: want it refused as read-only, got %v", sql, err)
		}
	}
}

// requireFailure runs a cutover that has to fail with all the phrases.
func requireFailure(t *testing.T, job *rig.Job, flags []string, phrases ...string) {
	t.Helper()
	result := job.Try(append([]string{"cutover", job.Name}, flags...)...)
	if result.Code != 1 {
		t.Fatalf("baton cutover %q should have failed: %v", flags, result)
	}
	rig.Must(t, rig.Mentions(result.String(), phrases...))
}

// requireGoesOn requires that the source takes writes, and that the job brings them to the sink.
func requireGoesOn(t *testing.T, job *rig.Job) {
	t.Helper()
	job.Source.Exec(t, newOrder)
	job.RequireEqual()
}

// unblock runs the statements that a cutover has printed for undoing it, as one string.
func unblock(t *testing.T, db rig.Database, output string) {
	t.Helper()
	var statements string
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "  ") && strings.HasSuffix(line, ";\n") {
			statements += line
		}
	}
	db.Exec(t, strings.TrimSpace(statements))
}

// awaitOutput returns as soon as a command has printed one of the texts, or has ended.
func awaitOutput(t *testing.T, command *rig.Node, texts ...string) {
	t.Helper()
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		output := command.Output()
		for _, text := range texts {
			if strings.Contains(output, text) {
				return
			}
		}
		select {
		case <-command.Done():
			return
		default:
		}
	}
	t.Fatalf("%s has not printed any of %q", command.Name, texts)
}

func TestCutoverPostgres(t *testing.T) {
	t.Parallel()
	server := cutoverServer(t, servers.PostgreSQL)
	source, sink := rig.NewPostgres(t, server), rig.NewPostgres(t, server)
	source.Exec(t, postgresOrders+`; CREATE TABLE events(id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE events_1 PARTITION OF events DEFAULT`)
	job := rig.NewJob(t, source, sink)
	run := job.Run(rig.Options{})
	job.AwaitState("streaming")

	t.Log("The checks name the privileges and long transactions, and change nothing.")
	requireFailure(t, job, []string{"--reverse"}, "OWNER TO "+source.Role(), "GRANT pg_signal_backend", "ALTER ROLE "+sink.Role()+" REPLICATION")
	job.GrantCutover()
	sink.Exec(t, "REVOKE UPDATE ON SEQUENCE orders_id_seq FROM "+sink.Role())
	requireFailure(t, job, nil, "would repeat its numbers")
	sink.Exec(t, "GRANT UPDATE ON SEQUENCE orders_id_seq TO "+sink.Role())
	open := rig.Connect(t, source)
	open.Exec("BEGIN; " + newOrder)
	source.Exec(t, "BEGIN; INSERT INTO events VALUES (1); PREPARE TRANSACTION 'p'")
	requireFailure(t, job, []string{"--dry-run", "--timeout", "1s"}, "long transaction", "pg_terminate_backend", "COMMIT PREPARED")
	open.Exec("COMMIT")
	source.Exec(t, "COMMIT PREPARED 'p'")
	job.Do("cutover", "--dry-run", "--reverse")
	const leftovers = `SELECT count(*) FROM pg_namespace WHERE nspname ~ '^_baton_cutover'`
	rig.Expect(t, source, leftovers, "0")

	t.Log("A command that fails, and one that takes too long, leave the application at the source.")
	requireFailure(t, job, []string{"--reverse", "--then", "exit 3"}, "undone", "exit status 3", "To lift that")
	requireRefused(t, sink, newOrder)
	requireGoesOn(t, job)
	requireFailure(t, job, []string{"--timeout", "2s", "--then", "sleep 600"}, "undone", "timeout of 2s")
	requireGoesOn(t, job)
	rig.Expect(t, source, leftovers, "0")
	if left := sink.Belongings(t); len(left) > 0 {
		t.Fatalf("the undo left %q at the sink", left)
	}

	t.Log("So does Ctrl-C, and a second command is refused meanwhile.")
	command := job.Launch("cutover", "--then", "sleep 600", "--timeout", "1m")
	awaitOutput(t, command, "switching the traffic")
	requireFailure(t, job, nil, "another `baton cutover")
	command.Signal(syscall.SIGINT)
	if command.ExitCode() != 1 || !strings.Contains(command.Output(), "undone: interrupt") {
		t.Fatalf("after Ctrl-C: %s", command.Output())
	}
	requireGoesOn(t, job)

	t.Log("A command that fails after it has written to the sink cannot be undone.")
	// The job's role may not end a superuser's session, so this one is still open after the cutover.
	open = rig.Connect(t, source)
	source.Exec(t, "SELECT setval('orders_id_seq', 1000)")
	write := fmt.Sprintf("%s %s -c '%s'; exit 1", filepath.Join(server.Bin, "psql"), sink.URL(), newOrder)
	requireFailure(t, job, []string{"--reverse", "--then", write}, "stays the primary", "is cut over")
	rig.Must(t, rig.Mentions(job.Do("cutover", "--reverse", "--then", "echo switched at last"), "switched at last"))
	open.Exec(`DO $$ BEGIN DELETE FROM orders; RAISE 'the open session could write'; EXCEPTION WHEN read_only_sql_transaction THEN END $$`)
	requireRefused(t, source, newOrder, "UPDATE orders SET n = 2", "TRUNCATE orders", "INSERT INTO events_1 VALUES (2)",
		"SET session_replication_role = replica; DELETE FROM events")
	rig.Expect(t, source, "SHOW default_transaction_read_only", "on")
	rig.Expect(t, sink, leftovers, "0")
	back := job.Reversed()
	requireGoesOn(t, back)
	rig.Expect(t, source, "SELECT max(id) FROM orders", "1002")

	t.Log("The reverse job applies changes exactly, and the same `baton run` goes on with it after a restart.")
	const asBaton = "SET application_name = 'baton-janitor'; "
	rig.Must(t, try(t, source, asBaton+"DELETE FROM orders WHERE id = 1002"))
	sink.Exec(t, "UPDATE orders SET n = 5 WHERE id = 1002")
	if run.ExitCode() == 0 {
		t.Fatalf("the run ended well: %s", run.Output())
	}
	rig.Must(t, rig.Mentions(run.Output(), "going on with "+back.Name, "job "+back.Name+" failed"))
	rig.Must(t, try(t, source, asBaton+"INSERT INTO orders VALUES (1002, 1)"))
	run.Restart()
	awaitOutput(t, run, "going on with "+back.Name)
	requireGoesOn(t, back)

	t.Log("Cutting it over is the way back. Without --reverse, the run ends.")
	if back.CopyRuns() != 0 {
		t.Fatalf("the reverse job has copied: %+v", back.Tasks())
	}
	output := back.Do("cutover")
	if run.ExitCode() != 0 {
		t.Fatalf("baton run: %s", run.Output())
	}
	rig.Must(t, rig.Compare(t, sink, source))
	source.Exec(t, newOrder)
	requireRefused(t, sink, newOrder)
	rig.Connect(t, sink).Exec("SET application_name = 'read-only for life'")
	unblock(t, sink, output)
	rig.Await(t, sink, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'read-only for life'", "0")
	sink.Exec(t, newOrder)
	if left := append(source.Belongings(t), sink.Belongings(t)...); len(left) > 0 {
		t.Fatalf("the cutovers left %q", left)
	}
	job.AwaitNoSessions()
}

// The pool's PAUSE gives this test a moment between the checks and the stop of writes.
func TestCutoverThroughPgBouncer(t *testing.T) {
	t.Parallel()
	server := cutoverServer(t, servers.PostgreSQL)
	source, sink := rig.NewPostgres(t, server), rig.NewPostgres(t, server)
	source.Exec(t, postgresOrders)
	job := rig.NewJob(t, source, sink)
	job.GrantCutover()
	job.Start(rig.NewCluster(t, rig.Options{}))
	server.Exec(t, fmt.Sprintf("CREATE ROLE app LOGIN PASSWORD 'app' IN ROLE %s, %s", source.Role(), sink.Role()))
	pooler := servers.NewPoolerFor(t, source.Database, "app", "app")
	flags := []string{"--pgbouncer", pooler.URL("pgbouncer"), "--then", pooler.SwitchTo(sink.Database)}
	connect := func(url string) func(sql string) error {
		conn, err := pgconn.Connect(t.Context(), url)
		rig.Must(t, err)
		t.Cleanup(func() { _ = conn.Close(t.Context()) })
		return func(sql string) error { return conn.Exec(t.Context(), sql).Close() }
	}
	pooled := connect(pooler.URL("app"))
	// during runs a cutover, and does something while that waits for a transaction of the pool.
	during := func(timeout string, do func()) *rig.Node {
		rig.Must(t, pooled("BEGIN; SELECT 1"))
		command := job.Launch("cutover", append(flags, "--timeout", timeout)...)
		awaitOutput(t, command, "Pausing PgBouncer's pool app")
		command.Signal(syscall.SIGHUP) // to die of it would leave the pool paused
		do()
		rig.Must(t, pooled("COMMIT"))
		return command
	}

	requireFailure(t, job, []string{"--pgbouncer", pooler.URL("elsewhere")}, "no such database")
	command := during("2s", func() { source.Exec(t, "BEGIN; "+newOrder+"; PREPARE TRANSACTION 'p'") })
	if command.ExitCode() != 1 {
		t.Fatalf("the cutover passed a prepared transaction: %s", command.Output())
	}
	rig.Must(t, rig.Mentions(command.Output(), "timeout of 2s", "prepared transaction", "undone"))
	rig.Must(t, pooled(newOrder))

	source.Exec(t, "COMMIT PREPARED 'p'")
	direct := connect(source.URLFor("app", "app", source.Addr()))
	command = during("1m", func() {
		rig.Must(t, direct("BEGIN; INSERT INTO orders(n) VALUES (-1)"))
		source.Exec(t, "BEGIN; INSERT INTO orders(n) VALUES (7); PREPARE TRANSACTION 'p'")
	})
	rig.Await(t, source, "SHOW default_transaction_read_only", "on")
	rig.Must(t, try(t, source, "COMMIT PREPARED 'p'"))
	rig.Must(t, pooled("INSERT INTO orders(n) VALUES (8)"))
	if command.ExitCode() != 0 || direct("COMMIT") == nil {
		t.Fatalf("want success, and the open transaction ended: %s", command.Output())
	}
	rig.Expect(t, source, "SELECT n FROM orders ORDER BY n", "0\n1\n1\n7")
	rig.Expect(t, sink, "SELECT n FROM orders ORDER BY n", "0\n1\n1\n7\n8")
	job.Drop()
}

func TestCutoverMySQL(t *testing.T) {
	t.Parallel()
	for _, engine := range []servers.Engine{servers.MySQL, servers.MariaDB} {
		t.Run(string(engine), func(t *testing.T) {
			if engine == servers.MariaDB {
				onlyInFullRun(t)
			}
			t.Parallel()
			server := cutoverServer(t, engine)
			source, sink, neighbour := rig.NewMySQL(t, server), rig.NewMySQL(t, server), rig.NewMySQL(t, server)
			source.Exec(t, mysqlOrders)
			neighbour.Exec(t, mysqlOrders)
			job := rig.NewJob(t, source, sink)
			job.Start(rig.NewCluster(t, rig.Options{}))
			requireFailure(t, job, []string{"--reverse"}, "GRANT PROCESS", "TRIGGER", "log_bin_trust_function_creators", "REPLICATION")
			job.GrantCutover()

			open, prepared := rig.Connect(t, source), rig.Connect(t, source)
			open.Exec("BEGIN; " + newOrder)
			prepared.Exec("XA START 'p'; " + newOrder + "; XA END 'p'; XA PREPARE 'p'")
			requireFailure(t, job, []string{"--timeout", "1s"}, "long transaction", "2 problems")
			open.Exec("COMMIT")
			prepared.Exec("XA COMMIT 'p'")

			t.Log("A trigger that the sink cannot make leaves the application at the source.")
			sink.Exec(t, `CREATE TABLE IF NOT EXISTS _baton_held(kind varchar(16), name varbinary(256), definition longblob, PRIMARY KEY (kind, name));
				INSERT INTO _baton_held VALUES ('trigger', 'broken', 'DO 0\nCREATE TRIGGER broken BEFORE INSERT ON orders FOR EACH ROW SET NEW.absent = 1')`)
			requireFailure(t, job, nil, "undone", "trigger broken")
			requireGoesOn(t, job)
			sink.Exec(t, "DELETE FROM _baton_held")

			requireFailure(t, job, []string{"--then", "false"}, "undone")
			requireRefused(t, sink, newOrder)
			requireGoesOn(t, job)

			source.Exec(t, "ALTER TABLE orders AUTO_INCREMENT = 1000")
			job.Do("cutover", "--reverse")
			requireRefused(t, source, newOrder, "UPDATE orders SET n = 2", "DELETE FROM orders")
			neighbour.Exec(t, newOrder)
			back := job.Reversed()
			requireGoesOn(t, back)
			rig.Expect(t, source, "SELECT max(id) FROM orders", "1000")
			rig.Expect(t, sink, "SELECT count(*) FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()", "0")
			if back.CopyRuns() != 0 {
				t.Fatalf("the reverse job has copied: %+v", back.Tasks())
			}

			output := back.Do("cutover")
			rig.Must(t, rig.Compare(t, sink, source))
			source.Exec(t, newOrder)
			neighbour.Exec(t, newOrder)
			requireRefused(t, sink, newOrder)
			unblock(t, sink, output)
			sink.Exec(t, newOrder)
		})
	}
}

func TestCutoverRefusesAJobThatDoesNotMirrorItsSource(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE t(id int PRIMARY KEY, v text, w text); ALTER TABLE t REPLICA IDENTITY FULL")
	job.Options = "mode: latest\nwhere: {t: id > 0}\nexclude_columns: [t.w]\ncolumns: {t.v: {mask: redact}}\nwrite: keep_deleted"
	job.Submit(rig.NewCluster(t, rig.Options{}))
	requireFailure(t, job, []string{"--reverse"}, "mode latest", "`where`", "`mask`", "`write`", "`exclude_columns`", "5 problems")
	for _, flag := range []string{"--timeout=0s", "--then=", "--pgbouncer=mysql://host/db"} {
		requireFailure(t, job, []string{flag}, "Usage")
	}
}

func TestCutoverRefusesATableWhoseParentIsLeftOut(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE parent(id int PRIMARY KEY); CREATE TABLE child(PRIMARY KEY (id)) INHERITS (parent)")
	job.Options = "tables: [child]"
	job.Start(rig.NewCluster(t, rig.Options{}))
	requireFailure(t, job, []string{"--dry-run"}, "through its parent")
}

func TestCutoverAcrossEngines(t *testing.T) {
	t.Parallel()
	source, sink := databaseOn(t, cutoverServer(t, servers.MySQL)), databaseOn(t, cutoverServer(t, servers.PostgreSQL))
	source.Exec(t, "CREATE TABLE Orders(Id int AUTO_INCREMENT PRIMARY KEY, N int, Note varchar(20)); INSERT INTO Orders(N) VALUES (0)")
	job := rig.NewJob(t, source, sink)
	job.Options = "names: lower\nrename: {" + source.(rig.MySQL).Name + ": public}"
	job.GrantCutover()
	job.Start(rig.NewCluster(t, rig.Options{}))
	sink.Exec(t, "CREATE TABLE unrelated(id int PRIMARY KEY)")

	sink.Exec(t, "ALTER TABLE orders ADD place point")
	requireFailure(t, job, []string{"--reverse"}, "reverse job", "place", "Nothing was changed")
	sink.Exec(t, "ALTER TABLE orders DROP place")

	for n := range 2 {
		job.Do("cutover", "--reverse")
		requireRefused(t, source, "INSERT INTO Orders(N) VALUES (9)")
		sink.Exec(t, "INSERT INTO orders(n, note) VALUES (1, 'new')")
		job.Reversed().Do("cutover", "--reverse")
		requireRefused(t, sink, newOrder)
		source.Exec(t, "INSERT INTO Orders(N) VALUES (2)")
		job.Wait()
		want := fmt.Sprintf("%d | %d", 2*n+3, 3*n+3)
		rig.Expect(t, source, "SELECT count(*), sum(N) FROM Orders", want)
		rig.Expect(t, sink, "SELECT count(*), sum(n) FROM orders", want)
	}
	sink.Exec(t, "INSERT INTO unrelated VALUES (1)")
	if result := job.Try("apply", job.File()); result.Code != 0 {
		t.Fatalf("the job's file no longer fits the job: %v", result)
	}
}
