package test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// recode replaces an empty database with one in another encoding.
func recode(t *testing.T, db rig.Database, encoding string) rig.Database {
	t.Helper()
	p := db.(rig.Postgres)
	p.Server.Exec(t, "DROP DATABASE "+p.Name)
	p.Server.Exec(t, "CREATE DATABASE "+p.Name+" TEMPLATE template0 ENCODING "+encoding)
	return db
}

func rowsInStatus(t *testing.T, job *rig.Job) int {
	t.Helper()
	var status struct{ Copy struct{ Rows int } }
	rig.Must(t, json.Unmarshal([]byte(job.Do("status", "--json")), &status))
	return status.Copy.Rows
}

func TestRawCopy(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{})

	t.Run("exact values into a table that the user made", func(t *testing.T) {
		t.Parallel()
		job := rig.NewJob(t, recode(t, rig.Source(t, "postgresql"), "WIN1251"), recode(t, rig.Sink(t, "postgresql"), "KOI8R"))
		const (
			columns = `b bool, i int2, l int8, r real, d float8, n numeric, n2 numeric(5, 2), "t x" text, v varchar(3), c char(3), y bytea,
				u uuid, j json, jb jsonb, ip inet, net cidr, mac macaddr, day date, ti time(2), tz timetz, ts timestamp(3), at timestamptz, a text[], an numeric(3, 1)[]`
			names = `b, i, l, r, d, n, n2, "t x", v, c, y, u, j, jb, ip, net, mac, day, ti, tz, ts, at, a, an`
			twice = "twice int GENERATED ALWAYS AS (id * 2) STORED"
		)
		job.Source.Exec(t, `CREATE TABLE t(secret point, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, `+twice+`, `+columns+`) PARTITION BY RANGE (id);
			CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (2); CREATE TABLE t2 PARTITION OF t DEFAULT; ALTER TABLE t DROP gone;
			INSERT INTO t(`+names+`) VALUES
				(true, -32768, 9223372036854775807, 'NaN', '-0', 1.500, 'NaN', E'я\t\\.\n', 'ю  ', 'э', '\x00ff', gen_random_uuid(), '{"я" : 1.0, "я":2}', '{"я": 1.0}',
				 '::1/64', '10/8', '08:00:2b:01:02:03', '4713-01-01 BC', '24:00', '01:02:03+15:59', 'infinity', '294276-12-31 23:59:59.999999+00', '[0:1][2:2]={{я},{NULL}}', '{1.5}'),
				(false, 0, 0, 1e-45, 1.7976931348623157e308, '-Infinity', -999.99, repeat('я', 300000), '', '', '', NULL, 'null', 'null',
				 '1.2.3.4', '::/0', NULL, '-infinity', '00:00', NULL, '2024-02-29 01:02:03.456', '0001-01-01 BC', '{}', '{NULL}');
			INSERT INTO t DEFAULT VALUES;
			CREATE TABLE empty(id int PRIMARY KEY, day date);
			CREATE TABLE wider(id int PRIMARY KEY, day date); INSERT INTO wider VALUES (1, 'epoch')`)
		// Only the raw path sends a date in binary form.
		const how = "raw bool DEFAULT (current_query() ~ 'FORMAT binary')"
		job.Sink.Exec(t, `CREATE TABLE made(`+how+`, `+columns+`, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, `+twice+`) PARTITION BY HASH (id);
			CREATE TABLE made1 PARTITION OF made FOR VALUES WITH (MODULUS 1, REMAINDER 0);
			CREATE TABLE wider(id int8 PRIMARY KEY, day date, `+how+`)`)
		job.Options = "rename: {public.t: made}\nexclude_columns: [t.secret]"
		job.Start(cluster)
		const values = "SET TimeZone = UTC; SELECT id, twice, " + names + " FROM %s ORDER BY id"
		rig.Expect(t, job.Sink, fmt.Sprintf(values, "made"), rig.Format(job.Source.Exec(t, fmt.Sprintf(values, "t"))))
		rig.Expect(t, job.Sink, "SELECT bool_and(raw), (SELECT count(*) FROM empty) FROM made", "t | 0")
		rig.Expect(t, job.Sink, "TABLE wider", "1 | 1970-01-01 | f")
		job.Drop()
	})

	t.Run("held to its rate, and paused half way", func(t *testing.T) {
		t.Parallel()
		job := postgresJob(t, wideTable)
		job.Options = "copy_parallelism: 1\ncopy_rows_per_second: 5"
		job.Submit(cluster)
		rig.Eventually(t, func() error {
			if rows := rowsInStatus(t, job); rows == 0 || rows == 1000 {
				return fmt.Errorf("the status shows %d rows", rows)
			}
			return nil
		})
		job.Do("pause")
		requireNoSessions(t, job)
		rig.Expect(t, job.Sink, "SELECT count(*) FROM t", "0")
		job.Options = ""
		job.Submit(cluster)
		job.Do("resume")
		job.RequireEqual()
		if rows := rowsInStatus(t, job); rows != 1000 {
			t.Errorf("the status shows %d rows", rows)
		}
		job.Drop()
	})

	t.Run("a value that the sink refuses", func(t *testing.T) {
		t.Parallel()
		job := rig.NewJob(t, rig.Source(t, "postgresql"), recode(t, rig.Sink(t, "postgresql"), "LATIN1"))
		// The source is still sending when the sink gives up.
		job.Source.Exec(t, `CREATE TABLE notes(id int PRIMARY KEY, day date, body text);
			INSERT INTO notes SELECT g, now(), CASE g WHEN 2 THEN 'я' ELSE repeat('p', 100000) END FROM generate_series(1, 300) g`)
		job.Submit(cluster)
		job.RequireStop("public.notes", "column body", "LATIN1")
		job.AwaitNoSessions()
		rig.Expect(t, job.Sink, "SELECT count(*) FROM notes", "0")
		job.Source.Exec(t, "DELETE FROM notes WHERE id > 1")
		job.Do("resume")
		job.RequireEqual()
		job.Drop()
	})
}

func TestSplitBoundsOfAwkwardKeys(t *testing.T) {
	t.Parallel()
	keys := map[string]string{
		`text COLLATE "und-x-icu"`: `'', '''', 'a\', 'A\''', 'b $1', 'B'' --'`,
		"bytea":                    `'', '\x00', '\x27', '\x5c'`,
		"char(3)":                  `'a', 'ab', 'abc', 'abd'`,
		"bit(3)":                   `'100', '101', '110', '111'`,
		"float8":                   `'-Infinity', '-0.1', '-1e-300', 'NaN'`,
		"text[]":                   `'{}', '{"''"}', '{"\\"}', '{NULL}'`,
		"mood":                     `'z''', 'y\', 'x', ''`,
		"pair":                     `'(1,'')', '(1,"\\")', '(1,)', '(,)'`,
	}
	maps.DeleteFunc(keys, func(sqlType, _ string) bool {
		return !*full && sqlType != "bytea" && !strings.HasPrefix(sqlType, "text ")
	})
	job := postgresJob(t, `CREATE TYPE mood AS ENUM ('z''', 'y\', 'x', ''); CREATE TYPE pair AS (n int, s text)`)
	// Some builds of the server lack ICU.
	collation := job.Source.Exec(t, "SELECT coalesce(min(collname), 'POSIX') FROM pg_collation WHERE collname = 'und-x-icu'")[0][0]
	for sqlType, values := range keys {
		sqlType = strings.Replace(sqlType, "und-x-icu", collation, 1)
		job.Source.Exec(t, fmt.Sprintf(`CREATE TABLE "%s"(k %s PRIMARY KEY); INSERT INTO "%[1]s" VALUES (%[3]s)`,
			strings.Fields(sqlType)[0]+" key", sqlType, strings.ReplaceAll(values, "', '", "'), ('")))
	}
	job.Start(rig.NewCluster(t, rig.Options{SplitBytes: 8 << 10}))
	job.RequireEqual()
	divided := map[string]bool{}
	for _, task := range job.Tasks() {
		if path := task.Path; len(path) == 4 && path[3] == "2" {
			divided[path[2]] = true
		}
	}
	if len(divided) != len(keys) {
		t.Errorf("only these tables had several splits: %v", divided)
	}
}

// They do so only in a copy that is large for the sink's max_wal_size, which the sparse table makes it.
func TestSplitsReadWhatTheyLoaded(t *testing.T) {
	t.Parallel()
	const sparse = `CREATE TABLE sparse(pad text) WITH (fillfactor = 10); ALTER TABLE sparse REPLICA IDENTITY FULL;
		INSERT INTO sparse SELECT repeat('p', 700) FROM generate_series(1, 1500)`
	cluster := rig.NewCluster(t, rig.Options{SplitBytes: smallSplits})
	for name, able := range map[string]bool{"so their rows are marked as committed": true, "and go on if they cannot": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := rig.NewJob(t, rig.Source(t, "postgresql"), privatePostgres(t, map[string]string{"max_wal_size": "32MB"}))
			job.Source.Exec(t, wideTable+"; "+sparse)
			job.Options = "copy_parallelism: 1"
			if job.Sink.Exec(t, "CREATE EXTENSION pageinspect"); !able {
				job.Sink.Exec(t, "REVOKE ALL ON pg_locks FROM PUBLIC")
			}
			open := closeGate(t, job.Sink, "id = 1000")
			job.Submit(cluster)
			awaitBlocked(t, job.Sink)
			if able {
				rig.Expect(t, job.Sink, "SELECT bool_and(t_infomask & 256 > 0) FROM heap_page_items(get_raw_page('t', 0))", "t")
			}
			open()
			job.RequireEqual()
			job.Drop()
		})
	}
}
