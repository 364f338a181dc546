package test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	batonjob "github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/verify"
	"github.com/baton-cdc/baton/test/rig"
)

// requireVerdict runs baton verify, and requires its exit status and phrases of its report.
func requireVerdict(t *testing.T, job *rig.Job, flags string, code int, phrases ...string) rig.Result {
	t.Helper()
	result := job.Try(append([]string{"verify", job.File()}, strings.Fields(flags)...)...)
	if result.Code != code || strings.ContainsAny(result.String(), "\x1b\r") {
		t.Fatalf("want exit status %d and plain lines, got %v", code, result)
	}
	rig.Must(t, rig.Mentions(result.String(), phrases...))
	return result
}

func runToEnd(t *testing.T, job *rig.Job) {
	t.Helper()
	if run := job.Run(rig.Options{}, "--until-caught-up"); run.ExitCode() != 0 {
		t.Fatal(run.Output())
	}
}

func inSink(job *rig.Job, table string) string {
	if _, ok := job.Sink.(rig.Postgres); ok {
		return sourceSchema(job) + "." + table
	}
	return table
}

// requireVerifyFindsEveryKey changes each row that has a boundary value as its key, and no other.
func requireVerifyFindsEveryKey(t *testing.T, job *rig.Job, tables []boundaryTable) {
	t.Helper()
	var updates []string
	for _, table := range tables {
		if table.key == "c0" {
			updates = append(updates, "UPDATE "+inSink(job, table.name)+" SET id = -1")
		}
	}
	job.Sink.Exec(t, strings.Join(updates, "; "))
	var report verify.Report
	rig.Must(t, json.Unmarshal([]byte(requireVerdict(t, job, "--json", 1).Stdout), &report))
	for _, table := range report.Tables {
		var want uint64
		if strings.Contains(table.Name, ".edge_key") && !strings.HasSuffix(table.Name, "keyless") {
			want = table.SourceRows
		}
		if table.Changed != want || table.Differing() != want || table.Undecided > 0 {
			t.Errorf("baton verify should find %d changed rows and nothing else: %+v", want, table)
		}
	}
}

// Source and sink share a server, so that tampering moves the source's log too.
func TestVerifyStoppedJob(t *testing.T) {
	t.Parallel()
	for engine, keyless := range map[string]string{"postgresql": "; ALTER TABLE log REPLICA IDENTITY FULL", "mysql": "", "mariadb": ""} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			job := rig.NewJob(t, rig.Source(t, engine), rig.Source(t, engine))
			job.Source.Exec(t, `CREATE TABLE t(id int, name varchar(9), a int, b int, PRIMARY KEY (name, id)); CREATE TABLE log(line text, n int);
				INSERT INTO t VALUES (1, 'it''s', 0, 0), (2, 'é', 0, 0), (3, '', 0, NULL); INSERT INTO log VALUES ('x', NULL), ('x', NULL), ('x', NULL)`+keyless)
			runToEnd(t, job)
			requireVerdict(t, job, "", 0, "Equal: 6 rows in 2 tables")

			job.Sink.Exec(t, `UPDATE t SET b = 0 WHERE id = 3; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (4, 'é', 0, 0);
				DELETE FROM log; INSERT INTO log (line) VALUES ('x')`)
			requireVerdict(t, job, "", 1, "1 changed, 1 missing, 1 extra", "changed (name=\"\", id=3): b\n", `missing (name="it's", id=1)`,
				`extra   (name="é", id=4)`, `missing (line="x", n=NULL), 2 times`, "Different: 2 of 2 tables, 5 rows")

			job.Source.Exec(t, "UPDATE t SET a = 1")
			requireVerdict(t, job, "--patience 1s", 2, "undecided", "the source has changed since")
			job.AwaitNoSessions()
			if left := job.Source.Belongings(t); len(left) > 2 {
				t.Errorf("more than the job's slot and publication is left: %q", left)
			}
		})
	}
}

func TestVerifyUnderLoad(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, `CREATE TABLE branches(id int PRIMARY KEY, balance bigint, charter text);
		CREATE TABLE accounts(id int PRIMARY KEY, balance bigint, odd bool); CREATE TABLE queue(id int PRIMARY KEY);
		CREATE TABLE history(account int, delta int, at timestamptz); ALTER TABLE history REPLICA IDENTITY FULL;
		ALTER TABLE branches ALTER charter SET STORAGE EXTERNAL; INSERT INTO branches VALUES (1, 0, repeat('x', 3000));
		INSERT INTO accounts SELECT g, 0, false FROM generate_series(1, 2000) g; INSERT INTO history VALUES (0, 0, '2000-01-01')`)
	job.Start(rig.NewCluster(t, rig.Options{}))
	generation := job.Status().Generation
	random := rand.New(rand.NewPCG(1, 1))
	load := rig.StartLoad(t, job.Source, time.Millisecond, func() string {
		return fmt.Sprintf(`UPDATE branches SET balance = balance + %[2]d; UPDATE accounts SET balance = balance + %[2]d WHERE id = %[1]d;
			INSERT INTO history VALUES (%[1]d, %[2]d, now()); UPDATE accounts SET odd = NOT odd WHERE id <= 5;
			WITH done AS (DELETE FROM queue RETURNING id) INSERT INTO queue SELECT 1 WHERE NOT EXISTS (SELECT FROM done)`,
			10+random.IntN(1990), random.IntN(10_000)-5000)
	})
	load.Advance(50)
	requireVerdict(t, job, "", 0, "Equal")

	// Updates leave a large value alone, so they do not repair this one.
	job.Sink.Exec(t, "UPDATE branches SET charter = 'forged'; DELETE FROM history WHERE account = 0")
	requireVerdict(t, job, "", 1, "changed (id=1): charter\n", "missing (account=0, delta=0, ", "Different: 2 of 4 tables, 2 rows")

	job.Sink.Exec(t, `CREATE FUNCTION skim() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.balance := NEW.balance - 1; RETURN NEW; END';
		CREATE TRIGGER skim BEFORE UPDATE ON branches FOR EACH ROW EXECUTE FUNCTION skim(); ALTER TABLE branches ENABLE ALWAYS TRIGGER skim;
		UPDATE branches SET charter = repeat('x', 3000); INSERT INTO history VALUES (0, 0, '2000-01-01')`)
	if result := job.Try("verify", job.File(), "--patience", "2s"); result.Code == 0 || strings.Contains(result.Stdout, "branches: equal") {
		t.Errorf("a balance that is always wrong passed: %v", result)
	}
	load.Stop()
	if job.Status().Generation != generation {
		t.Errorf("verifying disturbed the job: %+v", job.Tasks())
	}
}

func TestVerifyAcrossEngines(t *testing.T) {
	t.Parallel()
	const (
		fromPostgres = `CREATE TABLE t(id int, at timestamptz, code char(4), ok bool, price numeric(4,2), f real, doc jsonb, raw bytea, day date, v int,
				PRIMARY KEY (id, at, code));
			INSERT INTO t SELECT g, '2024-02-29 13:05:09.25+01', 'ab', true, 2.5, 0.1, '{"b": 1.50, "aa": [1e2]}', '\x00ff', 'infinity', 0 FROM generate_series(1, 2) g`
		fromMySQL = `CREATE TABLE t(id int, at timestamp(3), code char(4), ok bool, price decimal(4,2), f float, doc json, raw blob, day date, span time(2), v int,
				PRIMARY KEY (id, at, code)); SET sql_mode = '', time_zone = '+00:00';
			INSERT INTO t SELECT g, '2024-02-29 12:05:09.25', 'ab', true, 2.5, 0.1, '{"b": 1.50, "aa": [1e2]}', x'00ff', '0000-00-00', '-838:00:00.5', 0
			FROM (SELECT 1 g UNION SELECT 2) s`
	)
	for _, c := range []struct{ from, to, setup string }{
		{"postgresql", "mysql", fromPostgres}, {"postgresql", "doris", fromPostgres}, {"mysql", "postgresql", fromMySQL}, {"mariadb", "doris", fromMySQL},
	} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			t.Parallel()
			job := rig.NewJob(t, rig.Source(t, c.from), rig.Sink(t, c.to))
			job.Options = "unfit_values: {infinity: nearest, zero_date: to_null}"
			job.Source.Exec(t, c.setup)
			job.Run(rig.Options{})
			job.AwaitState("streaming")
			load := rig.StartLoad(t, job.Source, 2*time.Millisecond, func() string { return "UPDATE t SET v = v + 1 WHERE id = 1" })
			load.Advance(5)
			requireVerdict(t, job, "", 0, "Equal: 2 rows")

			job.Sink.Exec(t, "DELETE FROM "+inSink(job, "t")+" WHERE id = 2")
			requireVerdict(t, job, "", 1, `missing (id=2, at="2024-02-29 12:05:09.25", code="ab`, "1 of 1 table, 1 row")
			load.Stop()
		})
	}
}

func TestVerifyModes(t *testing.T) {
	t.Parallel()
	t.Run("snapshot", func(t *testing.T) {
		t.Parallel()
		job := postgresJob(t, oneRow)
		job.Options = "mode: snapshot"
		runToEnd(t, job)
		job.Source.Exec(t, "UPDATE t SET v = 1")
		var report struct {
			Result string
			Tables []struct{ Differences json.RawMessage }
		}
		rig.Must(t, json.Unmarshal([]byte(requireVerdict(t, job, "--json", 1).Stdout), &report))
		const want = `[{"kind":"changed","key":[{"column":"id","value":"1"}],"columns":["v"],"rows":1}]`
		if got := strings.Join(strings.Fields(string(report.Tables[0].Differences)), ""); report.Result != "different" || got != want {
			t.Errorf("got %s with %s", report.Result, got)
		}
	})
	t.Run("latest", func(t *testing.T) {
		t.Parallel()
		job := postgresJob(t, oneRow)
		job.Options = "mode: latest"
		job.Start(rig.NewCluster(t, rig.Options{}))
		job.Source.Exec(t, "INSERT INTO t VALUES (2, 0)")
		job.Wait()
		requireVerdict(t, job, "", 0, "not compared: 1 row", "mode latest")
		job.Sink.Exec(t, "UPDATE t SET v = 1")
		requireVerdict(t, job, "", 1, "changed (id=2): v")
	})
}

// No job has written this sink, so nothing is lag.
func TestVerifyPairsTablesAndColumns(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, `CREATE TABLE t(id int PRIMARY KEY, v int, gone int, twice int GENERATED ALWAYS AS (2 * v) STORED);
		CREATE TABLE log(line text, card text); CREATE TABLE lost(id int PRIMARY KEY);
		INSERT INTO t VALUES (1, 1, 1); INSERT INTO log VALUES ('paid', '4111'), ('sent', '4111')`)
	job.Sink.Exec(t, `CREATE TABLE renamed(v bigint, own int, twice int, id text PRIMARY KEY); CREATE TABLE log(line text);
		INSERT INTO renamed VALUES (1, 7, 2, '1'), (1, 7, 2, 'no number'); INSERT INTO log VALUES ('paid')`)
	job.Options = "rename: {public.t: public.renamed}\nexclude_columns: [public.log.card]"
	result := requireVerdict(t, job, "", 1, "public.lost: the sink has no such table", "the sink has no column gone",
		"public.t: 1 extra (", `extra   (id="no number")`, "public.log: 1 missing", `missing (line="sent")`)
	if strings.Contains(result.String(), "card") || strings.Contains(result.String(), "4111") {
		t.Errorf("an excluded column shows: %v", result)
	}

	job.Source.Exec(t, "REVOKE SELECT ON lost FROM "+job.Source.Role())
	requireVerdict(t, job, "", 2, "may not read table public.lost")
	requireVerdict(t, job, "--patience soon", 2, "Usage")
	requireVerdict(t, job, "second.yaml", 2, "too many arguments")
	for _, args := range [][]string{{"verify"}, {"verify", "absent.yaml"}, {"--jsno", "verify", job.File()}} {
		if result := job.Try(args...); result.Code != 2 {
			t.Errorf("%q: %v", args, result)
		}
	}
}

func TestVerifyCountsMoreDifferencesThanFitInMemory(t *testing.T) {
	t.Parallel()
	const table = "CREATE TABLE t(id int PRIMARY KEY, v int); "
	job := postgresJob(t, table+"INSERT INTO t SELECT g, 0 FROM generate_series(1, 3000) g")
	job.Sink.Exec(t, table+"INSERT INTO t SELECT g, g % 2 FROM generate_series(3500, 1001, -1) g")
	file, err := os.Open(job.File())
	rig.Must(t, err)
	defer file.Close()
	spec, err := batonjob.Read(file, os.LookupEnv)
	rig.Must(t, err)
	report, err := verify.Run(t.Context(), &spec, verify.Options{Patience: time.Second, Listed: 5, Budget: 200_000, Progress: func(verify.Progress) {}})
	rig.Must(t, err)
	if got := report.Tables[0]; got.Missing != 1000 || got.Changed != 1000 || got.Extra != 500 || len(got.Differences) != 5 {
		t.Errorf("got %+v", got)
	}
}

func TestVerifyDorisAsksTheDataDirectory(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "doris"))
	job.Source.Exec(t, oneRow)
	dataDir, unused := "--data-dir="+t.TempDir(), "--data-dir="+t.TempDir()
	if result := rig.Baton(t, nil, "run", job.File(), dataDir, "--until-caught-up"); result.Code != 0 {
		t.Fatal(result)
	}
	requireVerdict(t, job, unused, 0)
	job.Sink.Exec(t, "DELETE FROM t WHERE id = 1")
	requireVerdict(t, job, unused, 2, "1 undecided", "how far the job has come is unknown")
	requireVerdict(t, job, dataDir, 1, "missing (id=1)")
}
