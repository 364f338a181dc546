package interop

import (
	"fmt"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

func clickHouseJob(t *testing.T, source, setup, options string) *rig.Job {
	job := rig.NewJob(t, rig.Source(t, source), rig.Sink(t, "clickhouse"))
	job.Source.Exec(t, setup)
	job.Options = options
	job.Start(rig.NewCluster(t, rig.Options{}))
	return job
}

func requireVerified(t *testing.T, job *rig.Job) {
	t.Helper()
	job.Wait()
	rig.Must(t, rig.Mentions(job.Do("verify"), "Equal"))
}

func TestClickHouseTypesFromPostgreSQL(t *testing.T) {
	const insert = `INSERT INTO "odd ` + "`" + `'\name" VALUES (%s, '2024-02-29 13:05:09.25+01', '00112233-4455-6677-8899-aabbccddeeff', true, -32768,
		-12345678901234567890.123456789, 1e-40, 0.1, 'NaN', '0001-01-01', '9999-12-31 23:59:59.999999', '24:00', '\x00ff', '{"a": 1.50}', '{1,NULL}', 'ü😀')`
	job := clickHouseJob(t, "postgresql", `CREATE TABLE "odd `+"`"+`'\name"(id bigint, at timestamptz, u uuid, ok bool, small smallint,
		wide numeric(40,9), free numeric, f real, d float8, day date, local timestamp, noon time, raw bytea, doc jsonb, list int[], "a.b `+"`"+`" text, PRIMARY KEY (id, at, u, ok));`+
		fmt.Sprintf(insert, "1"), "")
	job.Source.Exec(t, fmt.Sprintf(insert, "2"))
	requireVerified(t, job)
	const table = "`odd \\`'\\\\name`"
	rig.Expect(t, job.Sink, "SELECT DISTINCT * EXCEPT (id, _baton_version, _baton_deleted) REPLACE hex(raw) AS raw FROM "+table+" FINAL",
		"2024-02-29 12:05:09.250000 | 00112233-4455-6677-8899-aabbccddeeff | true | -32768 | -12345678901234567890.123456789 | 0.0000000000000000000000000000000000000001 | "+
			`0.1 | nan | 0001-01-01 | 9999-12-31 23:59:59.999999 | 24:00:00 | 00FF | {"a": 1.50} | {1,NULL} | ü😀`)

	// One row is wrong, one is missing and one is too many.
	job.Sink.Exec(t, "INSERT INTO "+table+" SELECT * REPLACE (id + 1 AS id, 7 AS small, _baton_version + 100000000000000 AS _baton_version) FROM "+table+" FINAL")
	job.Sink.Exec(t, "DELETE FROM "+table+" WHERE id = 1")
	if result := job.Try("verify", job.Name); result.Code != 1 || rig.Mentions(result.Stdout, "3 rows") != nil {
		t.Fatalf("verify said %v", result)
	}
	job.Do("verify", "--repair")
	requireVerified(t, job)

	job.Source.Exec(t, `UPDATE "odd `+"`"+`'\name" SET day = 'infinity'`)
	job.RequireStop("column day", "infinity", "unfit_values")
}

func TestClickHouseTypesFromMySQL(t *testing.T) {
	const insert = `INSERT INTO t VALUES (%d, 18446744073709551615, -8388608, 99999.99, '0000-00-00', '1969-12-31 23:59:59.5', '-838:00:00', b'101', 'b', 2155, 'a\0b');`
	job := clickHouseJob(t, "mysql", `SET sql_mode = ''; CREATE TABLE t(id int PRIMARY KEY, big bigint unsigned, medium mediumint, price decimal(7,2), day date NOT NULL,
		at datetime(1), span time, bits bit(3), label enum('a', 'b'), y year, note text);`+fmt.Sprintf(insert, 1), "unfit_values: {zero_date: to_null}")
	job.Source.Exec(t, "SET sql_mode = '';"+fmt.Sprintf(insert, 2))
	requireVerified(t, job)
	rig.Expect(t, job.Sink, "SELECT DISTINCT * EXCEPT (id, _baton_version, _baton_deleted) FROM t FINAL",
		"18446744073709551615 | -8388608 | 99999.99 | NULL | 1969-12-31 23:59:59.5 | -838:00:00 | 101 | b | 2155 | a\x00b")
}

func TestClickHouseFollowsSchemaChanges(t *testing.T) {
	job := clickHouseJob(t, "postgresql", `CREATE TABLE t(id int PRIMARY KEY, n int NOT NULL, old text, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
		INSERT INTO t VALUES (1, 10, 'a', repeat('x', 5000)), (2, 20, 'b', NULL)`, "")
	job.Sink.Exec(t, "ALTER TABLE t ADD COLUMN doubled Int64 MATERIALIZED id * 2, ADD COLUMN mine String DEFAULT 'own'")
	step := func(copyRuns int, change string) {
		t.Helper()
		job.Source.Exec(t, change)
		requireVerified(t, job)
		if runs := job.CopyRuns(); runs != copyRuns {
			t.Fatalf("after %s there have been %d copy runs, want %d", change, runs, copyRuns)
		}
	}
	step(1, "UPDATE t SET n = 11 WHERE id = 1; UPDATE t SET id = 3 WHERE id = 1")
	rig.Expect(t, job.Sink, "SELECT id, length(big) FROM t FINAL WHERE n = 11", "3 | 5000")
	step(1, `ALTER TABLE t ADD level numeric(5,2) NOT NULL DEFAULT -1.5, ADD note text DEFAULT 'it''s', ADD at timestamptz DEFAULT '2024-01-01 00:00:00.5+00', ADD ok bool DEFAULT true;
		INSERT INTO t (id, n, note) VALUES (4, 40, NULL)`)
	step(1, "ALTER TABLE t DROP old; ALTER TABLE t RENAME n TO code; ALTER TABLE t ALTER code DROP NOT NULL; UPDATE t SET code = NULL WHERE id = 2")
	step(1, "ALTER TABLE t RENAME TO u; DELETE FROM u WHERE id = 4")
	job.Sink.Exec(t, "ALTER TABLE u ADD INDEX by_code code TYPE minmax")
	step(2, "ALTER TABLE u ALTER code TYPE bigint USING code * 5000000000, ALTER note DROP DEFAULT, ALTER note TYPE int USING length(note)")
	rig.Expect(t, job.Sink, "SELECT count() FROM system.data_skipping_indices WHERE database = currentDatabase() AND name = 'by_code'", "1")
	step(3, "ALTER TABLE u ALTER id TYPE bigint USING id * 5000000000")
	job.Do("resync")
	requireVerified(t, job)
	rig.Expect(t, job.Sink, "SELECT doubled, mine FROM u FINAL ORDER BY id", "20000000000 | own\n30000000000 | own")
	job.Drop()
}

func TestClickHouseRefusesATableWithoutAKey(t *testing.T) {
	job := rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "clickhouse"))
	job.Source.Exec(t, "CREATE TABLE bag(n int); ALTER TABLE bag REPLICA IDENTITY FULL")
	if result := job.Try("check", job.File()); result.Code == 0 || rig.Mentions(result.String(), "public.bag has no usable key") != nil {
		t.Fatalf("check said %v", result)
	}
	rig.Expect(t, job.Sink, "SHOW TABLES", "")
}

const largeValues = `CREATE TABLE t(id int PRIMARY KEY, v int NOT NULL, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
	INSERT INTO t SELECT g, 0, repeat('x', 9000) FROM generate_series(1, 3) g`

// expectAfter changes the source, and requires a query's result and the verdict of verify.
func expectAfter(t *testing.T, job *rig.Job, change, query, want string) {
	t.Helper()
	job.Source.Exec(t, change)
	job.Wait()
	rig.Expect(t, job.Sink, query, want)
	job.Do("verify")
}

func TestClickHouseKeepsDeletedRows(t *testing.T) {
	job := clickHouseJob(t, "postgresql", largeValues, "write: keep_deleted")
	const all = "SELECT id, length(body), _baton_deleted FROM t FINAL ORDER BY id"
	expectAfter(t, job, "DELETE FROM t WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2", all, "1 | 9000 | true\n2 | 9000 | true\n3 | 9000 | false\n4 | 9000 | false")

	job.Do("pause")
	job.Source.Exec(t, "DELETE FROM t WHERE id = 3; ALTER TABLE t ADD n int")
	job.Do("resync")
	job.Try("resume", job.Name)
	expectAfter(t, job, "SELECT", all, "1 | 9000 | true\n2 | 9000 | true\n3 | 9000 | true\n4 | 9000 | false")
	expectAfter(t, job, "TRUNCATE t; INSERT INTO t VALUES (1, 1, '', 1)", all, "1 | 0 | false\n2 | 9000 | true\n3 | 9000 | true\n4 | 9000 | true")
}

func TestClickHouseKeepsAHistory(t *testing.T) {
	job := clickHouseJob(t, "postgresql", largeValues+"; CREATE TABLE bag(n int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag VALUES (1), (1)", "write: history")
	expectAfter(t, job, "BEGIN; UPDATE t SET v = 1 WHERE id = 1; UPDATE t SET body = repeat('y', 8000) WHERE id = 1; UPDATE t SET v = 2 WHERE id = 2; UPDATE t SET v = 2 WHERE id = 1; COMMIT; TRUNCATE t",
		"SELECT _baton_op, id, v, length(body) FROM t FINAL WHERE _baton_op != 'copy' ORDER BY _baton_seq",
		"update | 1 | 1 | 9000\nupdate | 1 | 1 | 8000\nupdate | 2 | 2 | 9000\nupdate | 1 | 2 | 8000\ntruncate | NULL | NULL | NULL")
	rig.Expect(t, job.Sink, "SELECT count() FROM bag FINAL", "2")
}

func TestClickHouseMergesShards(t *testing.T) {
	shared, cluster := rig.Sink(t, "clickhouse"), rig.NewCluster(t, rig.Options{})
	shard := func(id, setup string) *rig.Job {
		job := rig.NewJob(t, rig.Source(t, "postgresql"), shared)
		job.Source.Exec(t, setup)
		job.Options = "source_id: " + id
		return job
	}
	const setup = "CREATE TABLE t(id int PRIMARY KEY, v int NOT NULL); INSERT INTO t VALUES (1, 10), (2, 20)"
	eu, us := shard("eu", setup), shard("us", setup)
	eu.Submit(cluster)
	us.Start(cluster)
	const all = "SELECT _baton_source, id, v, n FROM t FINAL ORDER BY 1, 2"
	expectAfter(t, eu, "ALTER TABLE t ADD n int DEFAULT 7, ALTER v TYPE bigint; INSERT INTO t VALUES (3, 5000000000, 8)", all,
		"eu | 1 | 10 | 7\neu | 2 | 20 | 7\neu | 3 | 5000000000 | 8\nus | 1 | 10 | NULL\nus | 2 | 20 | NULL")
	expectAfter(t, us, "TRUNCATE t; INSERT INTO t VALUES (2, 22)", all, "eu | 1 | 10 | 7\neu | 2 | 20 | 7\neu | 3 | 5000000000 | 8\nus | 2 | 22 | NULL")

	rig.Must(t, rig.Mentions(shard("eu", setup).Apply(cluster).String(), "source_id"))
	rig.Must(t, rig.Mentions(shard("asia", "CREATE TABLE bag(n int); ALTER TABLE bag REPLICA IDENTITY FULL").Apply(cluster).String(), "no usable key"))

	// The manual says how to remove the versions that mark deletes.
	shared.Exec(t, "ALTER TABLE t MODIFY SETTING allow_experimental_replacing_merge_with_cleanup = 1")
	shared.Exec(t, "OPTIMIZE TABLE t FINAL CLEANUP")
	rig.Expect(t, shared, "SELECT count() FROM t", "4")
}

func TestClickHouseStartsOnASnapshot(t *testing.T) {
	job := clickHouseJob(t, "postgresql", "CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')", "mode: snapshot")
	job.Drop()
	job.Source.Exec(t, "DELETE FROM t WHERE id = 1; UPDATE t SET v = 'c'; INSERT INTO t VALUES (3, NULL)")

	next, cluster := rig.NewJob(t, job.Source, job.Sink), rig.NewCluster(t, rig.Options{})
	rig.Must(t, rig.Mentions(next.Apply(cluster).String(), "holds rows", "mode: existing"))
	next.Options = "mode: existing"
	next.Start(cluster)
	next.RequireEqual()
}
