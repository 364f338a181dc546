package test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/verify"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// requireRepair runs baton verify --repair, and requires it to end with equal tables and phrases of its report.
func requireRepair(t *testing.T, job *rig.Job, phrases ...string) {
	t.Helper()
	rig.Must(t, rig.Mentions(job.Do("verify", "--repair"), append(phrases, "Equal: ")...))
}

// Each row of near is spoiled in a way that the types' own hashes, their collations or a careless sum would miss.
var repairScenes = map[string]struct{ setup, spoil, near string }{
	"postgresql": {
		setup: `CREATE TYPE mood AS ENUM ('low', 'high');
			CREATE TABLE near(id int PRIMARY KEY, a text, b text COLLATE blind, n numeric, big bigint, f float8, at timestamp, doc json, p point, pad bpchar,
				list text[], m mood, raw bytea, twice int GENERATED ALWAYS AS (2 * id) STORED);
			INSERT INTO near SELECT g, 'a' || g, 'b', 1.0, 0, 0, '2000-01-01', '{"a":1}', '(1,2)', 'x', '{NULL}', 'low', '' FROM generate_series(1, 20) g;
			CREATE TABLE big(name text, id int, v int, pad text, PRIMARY KEY (name, id));
			INSERT INTO big SELECT 'n' || g % 2, g, 0, repeat('p', 800) FROM generate_series(1, 10000) g;
			CREATE TABLE log(line text, n int); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log SELECT 'x', nullif(g / 3, 0) FROM generate_series(0, 2999) g;
			CREATE TABLE seats(id int PRIMARY KEY, seat int UNIQUE); INSERT INTO seats VALUES (1, 1), (2, 2), (3, 3)`,
		spoil: `UPDATE near SET n = 1.00 WHERE id = 1; UPDATE near SET n = -n WHERE id = 2; UPDATE near SET raw = NULL WHERE id = 3;
			UPDATE near SET a = b, b = a WHERE id = 4; UPDATE near SET a = 'a' || 11 - id WHERE id IN (5, 6); UPDATE near SET b = 'B' WHERE id = 7;
			UPDATE near SET big = 4294967297 WHERE id = 8; UPDATE near SET f = '-0' WHERE id = 9; UPDATE near SET at = at + '4294.967297 s' WHERE id = 10;
			UPDATE near SET doc = '{"a": 1}' WHERE id = 11; UPDATE near SET p = '(2,1)' WHERE id = 12; UPDATE near SET pad = 'x ' WHERE id = 13;
			UPDATE near SET list = '{"NULL"}' WHERE id = 14; UPDATE near SET m = 'high' WHERE id = 15; UPDATE near SET big = NULL WHERE id = 16`,
		near: "16 rows updated",
	},
	"mysql": {
		setup: `SET cte_max_recursion_depth = 10000; CREATE TABLE n WITH RECURSIVE s(g) AS (SELECT 1 UNION ALL SELECT g + 1 FROM s WHERE g < 10000) SELECT g FROM s;
			CREATE TABLE near(id int PRIMARY KEY, a varchar(9), b varchar(9) CHARSET latin1, f float, doc json, raw blob, flags bit(9), m enum('low', 'high'),
				n int, at datetime(6), twice int AS (2 * id) VIRTUAL);
			INSERT INTO near (id, a, b, f, doc, raw, flags, m, n, at) SELECT g, CONCAT('a,', g), 'b', 1, '[1]', '', 1, 'low', 0, '2000-01-01' FROM n WHERE g <= 20;
			CREATE TABLE big(name varchar(9), id int, v int, pad text, PRIMARY KEY (name, id)) SELECT CONCAT('n', g % 2) AS name, g AS id, 0 AS v, REPEAT('p', 800) AS pad FROM n;
			CREATE TABLE log(line text, n int) SELECT 'x' AS line, NULLIF((g - 1) DIV 3, 0) AS n FROM n WHERE g <= 3000;
			CREATE TABLE seats(id int PRIMARY KEY, seat int UNIQUE); INSERT INTO seats VALUES (1, 1), (2, 2), (3, 3); DROP TABLE n; ANALYZE TABLE big`,
		spoil: `UPDATE near SET a = 'a', b = '1,b' WHERE id = 1; UPDATE near SET b = 'b ' WHERE id = 2; UPDATE near SET raw = NULL WHERE id = 3;
			UPDATE near SET a = 'b', b = 'a,4' WHERE id = 4; UPDATE near SET a = CONCAT('a,', 11 - id) WHERE id IN (5, 6); UPDATE near SET b = 'B' WHERE id = 7;
			UPDATE near SET f = 1.0000001 WHERE id = 8; UPDATE near SET doc = '[1.0]' WHERE id = 9; UPDATE near SET flags = 257 WHERE id = 10;
			UPDATE near SET m = 'high' WHERE id = 11; UPDATE near SET n = NULL WHERE id = 12; UPDATE near SET at = '2000-01-01 00:00:00.000001' WHERE id = 13`,
		near: "13 rows updated",
	},
}

func TestRepairWritesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	for engine, scene := range repairScenes {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			var source rig.Database
			if engine == "postgresql" {
				source = rig.Source(t, engine)
				createBlindCollation(t, source)
			} else {
				// On a shared server the reader's traffic would include the binary log of other tests.
				source = rig.NewMySQL(t, servers.New(t, servers.Config{Engine: servers.MySQL}))
			}
			job := rig.NewJob(t, source, rig.Sink(t, engine))
			job.Source.Exec(t, scene.setup+"; CREATE TABLE busy(id int PRIMARY KEY, v int); INSERT INTO busy VALUES (1, 0), (2, 0)")
			cluster := rig.NewCluster(t, rig.Options{})
			job.Start(cluster)
			job.Sink.Exec(t, "ALTER TABLE big ADD own int DEFAULT 0; UPDATE big SET own = 1")
			job.Sink.Exec(t, scene.spoil+`; UPDATE big SET v = 1 WHERE id % 2500 = 1; DELETE FROM big WHERE id = 7; UPDATE big SET name = 'N0' WHERE id = 8;
				DELETE FROM log WHERE n IS NULL; INSERT INTO log VALUES ('x', 5), ('x', 5), ('', NULL);
				UPDATE seats SET seat = -seat; UPDATE seats SET seat = 3 + seat WHERE id < 3; UPDATE seats SET id = 4, seat = 3 WHERE id = 3;
				UPDATE busy SET v = -1 WHERE id = 2`)
			load := rig.StartLoad(t, job.Source, 5*time.Millisecond, func() string { return "UPDATE busy SET v = v + 1 WHERE id = 1" })
			load.Advance(3)
			requireRepair(t, job, "near: equal", "repaired: "+scene.near+", 0 inserted, 0 deleted", "repaired: 4 rows updated, 2 inserted, 1 deleted",
				"repaired: 0 rows updated, 3 inserted, 3 deleted", "repaired: 2 rows updated, 1 inserted, 1 deleted")
			load.Stop()
			rig.Expect(t, job.Sink, "SELECT count(*) FROM big WHERE own = 1", "9998")
			job.RequireEqual()

			if runtime.GOOS != "linux" {
				return
			}
			const tableBytes = 10_000 * 800
			job.Sink.Exec(t, "UPDATE big SET v = 1 WHERE id % 2500 = 1")
			before := rig.Traffic(t, cluster.Readers[0])
			requireVerdictOf(t, job, 1, "4 changed")
			if sent := rig.Traffic(t, cluster.Readers[0]) - before; sent > tableBytes/4 {
				t.Errorf("finding 4 rows took %d bytes", sent)
			}
		})
	}
}

// A repair confirms a table, so that the closing comparison need not read it. That must never hide a difference.
func TestRepairConfirmsOnlyWhatIsEqual(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, `CREATE TABLE t(id int PRIMARY KEY, v int, pad text); INSERT INTO t SELECT g, 0, repeat('p', 800) FROM generate_series(1, 10000) g;
		CREATE TABLE quiet(id int PRIMARY KEY); INSERT INTO quiet VALUES (1), (2)`)
	cluster := rig.NewCluster(t, rig.Options{})
	job.Start(cluster)
	const spoil = "UPDATE t SET v = 1 WHERE id % 500 = 0"
	job.Sink.Exec(t, spoil)
	requireRepair(t, job, "public.t: equal (10,000 rows", "20 rows updated", "public.quiet: equal (2 rows", "Equal: 10,002 rows in 2 tables")
	job.RequireEqual()

	// The comparison takes the repair's word: given that, it does not see rows that were spoiled since.
	api := batonv1.NewCoordinatorServiceClient(cluster.Coordinator.Dial(t))
	caughtUp, err := api.Wait(t.Context(), &batonv1.WaitRequest{Job: job.Name})
	rig.Must(t, err)
	job.Sink.Exec(t, spoil)
	options := verify.Options{Patience: time.Minute, Confirmed: []*batonv1.Confirmation{caughtUp.GetRepairs()[0].GetConfirmed()}}
	stream, err := api.Verify(t.Context(), options.Request(job.Name))
	rig.Must(t, err)
	if report, err := verify.Receive(stream, func(verify.Progress) {}); err != nil || report.Result != verify.Equal {
		t.Errorf("the table was read again after %v: %+v, %v", caughtUp, report, err)
	}

	// What the job writes does not stick.
	job.Sink.Exec(t, `CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = 2; RETURN NEW; END';
		CREATE TRIGGER spoil BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.id = 10000) EXECUTE FUNCTION spoil(); ALTER TABLE t ENABLE ALWAYS TRIGGER spoil`)
	requireVerdict(t, job, "--repair", 1, "public.t: 1 changed", "20 rows updated")
	job.Sink.Exec(t, "DROP TRIGGER spoil ON t")

	// The job file asks for other rows than the job does.
	job.Options = "where: {public.t: id > 1}"
	requireVerdict(t, job, "--repair", 1, "public.t: 1 extra", "1 row updated")
}

// No repair writes or compares a column that the log lacks, so the closing comparison has to.
func TestRepairDoesNotConfirmWhatTheSinkComputes(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE t(id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	kind := "STORED"
	if postgresAtLeast(t, job.Source, 18) {
		kind = "VIRTUAL"
	}
	job.Source.Exec(t, "ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * id) "+kind)
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Sink.Exec(t, "ALTER TABLE t DROP twice, ADD twice int GENERATED ALWAYS AS (3 * id) "+kind)
	requireVerdict(t, job, "--repair", 1, "changed (id=1): twice")
}

func requireVerdictOf(t *testing.T, job *rig.Job, code int, phrase string) {
	t.Helper()
	if result := job.Try("verify", job.Name); result.Code != code || rig.Mentions(result.Stdout, phrase) != nil {
		t.Fatalf("want exit status %d and %q, got %v", code, phrase, result)
	}
}

func TestRepairAcrossEngines(t *testing.T) {
	t.Parallel()
	const (
		fromPostgres = `CREATE TABLE t(id int, at timestamptz, ok bool, price numeric(4,2), f real, raw bytea, day date, PRIMARY KEY (id, at, ok, price));
			INSERT INTO t SELECT g, '2024-02-29 13:05:09.25+01', true, 2.5, 0.1, '\x00ff', 'infinity' FROM generate_series(1, 3) g`
		fromMySQL = `CREATE TABLE t(id int, at timestamp(3), ok bool, price decimal(4,2), f float, raw blob, day date, PRIMARY KEY (id, at, ok, price)); SET sql_mode = '';
			INSERT INTO t SELECT g, '2024-02-29 12:05:09.25', true, 2.5, 0.1, x'00ff', '0000-00-00' FROM (SELECT 1 g UNION SELECT 2 UNION SELECT 3) s`
		keyless = "; CREATE TABLE log AS SELECT * FROM t"
	)
	for _, c := range []struct{ from, to, setup string }{
		{"postgresql", "mysql", fromPostgres + keyless + "; ALTER TABLE log REPLICA IDENTITY FULL"},
		{"mariadb", "postgresql", fromMySQL + keyless},
		{"postgresql", "doris", fromPostgres},
	} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			t.Parallel()
			job := rig.NewJob(t, rig.Source(t, c.from), rig.Sink(t, c.to))
			job.Options = "unfit_values: {infinity: nearest, zero_date: to_null}"
			job.Source.Exec(t, c.setup)
			job.Run(rig.Options{})
			job.AwaitState("streaming")
			job.Wait()
			if c.to == "doris" {
				job.Sink.Exec(t, "DELETE FROM t WHERE id = 1")
				job.Sink.Exec(t, "INSERT INTO t VALUES (4, '2024-02-29 12:05:09.25', 1, 2.5, 0, 'AA==', '2000-01-01')")
				requireRepair(t, job, "repaired: 0 rows updated, 1 inserted, 1 deleted")
				return
			}
			job.Sink.Exec(t, fmt.Sprintf("UPDATE %[1]s SET id = 4 WHERE id = 1; UPDATE %[1]s SET f = 1 WHERE id = 2; UPDATE %[2]s SET id = 3 WHERE id < 3",
				inSink(job, "t"), inSink(job, "log")))
			rig.Must(t, rig.Mentions(requireVerdict(t, job, "--repair", 0).Stdout,
				"repaired: 1 row updated, 1 inserted, 1 deleted", "repaired: 0 rows updated, 2 inserted, 2 deleted"))
		})
	}
}

// The sink lacks only a row that the source has deleted too, so a comparison finds nothing.
func TestRepairIsTheRemedyForADivergedSink(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE t(id int PRIMARY KEY); CREATE TABLE lost(id int PRIMARY KEY); INSERT INTO t VALUES (1), (2); INSERT INTO lost VALUES (1)")
	job.Start(rig.NewCluster(t, rig.Options{}))
	const identity = "SELECT tableoid, xmin FROM t WHERE id = 2"
	before := rig.Format(job.Sink.Exec(t, identity))
	job.Sink.Exec(t, "DELETE FROM t WHERE id = 1")
	job.Source.Exec(t, "DELETE FROM t WHERE id = 1")
	job.RequireStop("`baton verify " + job.Name + " --repair`")
	job.Sink.Exec(t, "DROP TABLE lost")
	requireRepair(t, job, "repaired: 0 rows updated", "copied again")
	rig.Expect(t, job.Sink, identity, before)

	job.Do("pause")
	if result := job.Try("verify", job.Name, "--repair"); result.Code != 2 || rig.Mentions(result.String(), "baton resume") != nil {
		t.Errorf("a paused job: %v", result)
	}
}

// The rows that trade their unique values are more than one batch holds.
func TestTableInDoubtIsRepairedInPlace(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, `CREATE TABLE t(id int PRIMARY KEY, seat int UNIQUE, pad text);
		INSERT INTO t SELECT g, g, repeat('p', 1500) FROM generate_series(0, 4000) g`)
	job.Start(rig.NewCluster(t, rig.Options{}))
	const identity = "SELECT tableoid, xmin FROM t WHERE id = 0"
	before := rig.Format(job.Sink.Exec(t, identity))
	job.Source.Exec(t, "ALTER TABLE t ALTER seat TYPE int USING (4001 - seat) % 4001, ADD later text")
	job.RequireEqual()
	rig.Expect(t, job.Sink, identity, before)

	// Lag in the first range does not hide a wrong row in the last.
	load := rig.StartLoad(t, job.Source, time.Millisecond, func() string { return "UPDATE t SET later = random() WHERE id = 1" })
	load.Advance(3)
	job.Sink.Exec(t, "UPDATE t SET pad = '' WHERE id = 4000")
	requireRepair(t, job, "repaired: ")
	load.Stop()
	job.RequireEqual()
}

func TestModeExistingRepairsAndThenStreams(t *testing.T) {
	t.Parallel()
	const schema = `CREATE TABLE parent(id int PRIMARY KEY, name varchar(9) UNIQUE);
		CREATE TABLE child(id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES parent(id) ON DELETE CASCADE);
		CREATE TABLE log(line text); CREATE TABLE bare(id int PRIMARY KEY); `
	for engine, own := range map[string]struct{ source, sink string }{
		"postgresql": {"; ALTER TABLE log REPLICA IDENTITY FULL", `; CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
			CREATE TRIGGER refuse BEFORE INSERT OR UPDATE OR DELETE ON child FOR EACH ROW EXECUTE FUNCTION refuse()`},
		"mysql": {},
	} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			job := rig.NewJob(t, rig.Source(t, engine), rig.Sink(t, engine))
			job.Source.Exec(t, schema+`CREATE TABLE missing(id int PRIMARY KEY); INSERT INTO missing VALUES (1); INSERT INTO bare VALUES (1);
				INSERT INTO parent VALUES (1, 'a'), (2, 'b'), (4, 'd'); INSERT INTO child VALUES (1, 1), (2, 2), (4, 4); INSERT INTO log VALUES ('x'), ('x')`+own.source)
			job.Sink.Exec(t, schema+`INSERT INTO parent VALUES (1, 'b'), (2, 'a'), (3, 'd'); INSERT INTO child VALUES (1, 1), (2, 2), (3, 3);
				INSERT INTO log VALUES ('x'), ('y'); ALTER TABLE child ADD own int; UPDATE child SET own = 7`+own.sink)
			if result := job.Try("check", job.File()); result.Code == 0 || rig.Mentions(result.String(), "mode: existing") != nil {
				t.Errorf("another mode took the rows, or did not name this one: %v", result)
			}
			job.Options = "mode: existing"
			next := 10
			load := rig.StartLoad(t, job.Source, 5*time.Millisecond, func() string {
				next++
				return fmt.Sprintf(`BEGIN; INSERT INTO parent VALUES (%[1]d, 'n%[1]d'); INSERT INTO child VALUES (%[1]d, %[1]d); INSERT INTO log VALUES ('z');
					DELETE FROM parent WHERE id = %[1]d - 2; COMMIT`, next)
			})
			job.Start(rig.NewCluster(t, rig.Options{}))
			load.Advance(5)
			load.Stop()
			job.RequireEqual()
			rig.Expect(t, job.Sink, "SELECT count(*) FROM child WHERE own = 7", "2")
			if runs := job.CopyRuns(); runs != 1 {
				t.Errorf("%d copies, want one", runs)
			}
		})
	}
}
