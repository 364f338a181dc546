package test

import (
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

const (
	plainTable = "CREATE TABLE t(id int PRIMARY KEY, a int NOT NULL, b varchar(5)); INSERT INTO t VALUES (1, 1, 'x'), (2, 2, 'y')"
	enumTable  = "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE t(id int PRIMARY KEY, m mood, ms mood[]); INSERT INTO t VALUES (1, 'sad', '{glad}')"
	partitions = `CREATE TABLE t(id int, k int, PRIMARY KEY(id, k)) PARTITION BY LIST(k);
		CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1, 1), (2, 2)`
	columnsOfT = "SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod) || CASE WHEN attnotnull THEN '!' ELSE '' END, ', ' ORDER BY attname) " +
		"FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 AND NOT attisdropped"
)

// schemaChange is a list of transactions, one to a line, after which the sink must equal the source.
type schemaChange struct {
	setup, changes string
	// copied says that the log does not tell enough. If it is unset, no second copy may be made.
	copied bool
	// backlogged allows a copy if the job meets all the changes at once.
	backlogged bool
}

var postgresSchemaChanges = map[string]schemaChange{
	"add column beside writes": {setup: plainTable, changes: `INSERT INTO t VALUES (3, 3)
		ALTER TABLE t ADD c int DEFAULT 5, ADD d text, ADD e bytea NOT NULL DEFAULT '\x00ff', ADD f int[] DEFAULT '{1,NULL}'
		ALTER TABLE t ALTER c SET DEFAULT 7
		UPDATE t SET c = 6 WHERE id = 2
		INSERT INTO t(id, a) VALUES (4, 4)`},
	"add column and nothing else":   {setup: plainTable, changes: "ALTER TABLE t ADD c timestamptz NOT NULL DEFAULT now()"},
	"add column with volatile fill": {setup: plainTable, changes: "ALTER TABLE t ADD c float8 DEFAULT random(), ADD d serial", copied: true},
	"add column in a writing transaction": {setup: plainTable, copied: true,
		changes: "INSERT INTO t VALUES (3, 3); ALTER TABLE t ADD c int DEFAULT 5; UPDATE t SET c = 6 WHERE id = 2"},
	"add generated column":     {setup: plainTable, changes: "ALTER TABLE t ADD c int GENERATED ALWAYS AS (a * 2) STORED\nUPDATE t SET a = 9", copied: true},
	"add column of a new type": {setup: plainTable, changes: "CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE t ADD m mood DEFAULT 'sad'\nINSERT INTO t VALUES (3, 3)"},
	"add column to partitions": {setup: partitions, changes: "ALTER TABLE t ADD c int DEFAULT 5\nINSERT INTO t VALUES (3, 1, 6)"},
	"drop column":              {setup: plainTable, changes: "UPDATE t SET a = 5\nALTER TABLE t DROP a\nINSERT INTO t VALUES (3, 'z')"},
	"rename column":            {setup: plainTable, changes: "UPDATE t SET a = 5\nALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME id TO k\nUPDATE t SET c = 6 WHERE k = 1"},
	"swap the names of columns": {setup: "CREATE TABLE t(id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 1, 2)", copied: true,
		changes: "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b\nINSERT INTO t VALUES (2, 3, 4)"},
	"drop and add one name": {setup: plainTable, changes: "ALTER TABLE t DROP b, ADD b varchar(5)\nINSERT INTO t VALUES (3, 3, 'z')", copied: true},
	"rename, drop and add": {setup: plainTable, backlogged: true,
		changes: "ALTER TABLE t RENAME b TO c\nUPDATE t SET c = 'old'\nALTER TABLE t DROP c\nALTER TABLE t ADD c varchar(5)"},
	"several, each with rows": {setup: plainTable, backlogged: true,
		changes: "ALTER TABLE t ADD c int DEFAULT 1\nUPDATE t SET c = 2 WHERE id = 1\nALTER TABLE t ADD d int DEFAULT 3\nUPDATE t SET d = 4 WHERE id = 2"},
	"widen":              {setup: plainTable, changes: "ALTER TABLE t ALTER b TYPE text\nINSERT INTO t VALUES (3, 3, 'longer than five')"},
	"change type":        {setup: plainTable, changes: "ALTER TABLE t ALTER a TYPE bigint\nINSERT INTO t VALUES (3, 5000000000)", copied: true},
	"rewrite with using": {setup: plainTable, changes: "ALTER TABLE t ALTER a TYPE int USING a * 100", copied: true},
	"allow null":         {setup: plainTable, changes: "ALTER TABLE t ALTER a DROP NOT NULL\nINSERT INTO t VALUES (3, NULL)"},
	"forbid null":        {setup: plainTable, changes: "INSERT INTO t VALUES (3, 3, NULL)\nUPDATE t SET b = 'n'\nALTER TABLE t ALTER b SET NOT NULL"},
	"allow null for a time": {setup: plainTable,
		changes: "ALTER TABLE t ALTER a DROP NOT NULL\nINSERT INTO t VALUES (3, NULL)\nUPDATE t SET a = 0\nALTER TABLE t ALTER a SET NOT NULL"},
	"drop unique":         {setup: plainTable + "; ALTER TABLE t ADD UNIQUE (a)", changes: "ALTER TABLE t DROP CONSTRAINT t_a_key\nUPDATE t SET a = 0"},
	"add enum label":      {setup: enumTable, changes: "ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad'\nINSERT INTO t VALUES (2, 'sad', '{calm}')"},
	"rename enum label":   {setup: enumTable, changes: "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", copied: true},
	"change key":          {setup: plainTable, changes: "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a)\nINSERT INTO t VALUES (1, 3)", copied: true},
	"give up key":         {setup: plainTable, changes: "ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL\nINSERT INTO t VALUES (1, 1, 'x')", copied: true},
	"attach partition":    {setup: partitions, changes: "CREATE TABLE t3(k int NOT NULL, id int NOT NULL); INSERT INTO t3 VALUES (3, 7); ALTER TABLE t ATTACH PARTITION t3 FOR VALUES IN (3)", copied: true},
	"detach partition":    {setup: partitions, changes: "ALTER TABLE t DETACH PARTITION t2", copied: true},
	"truncate partition":  {setup: partitions, changes: "TRUNCATE t2\nINSERT INTO t VALUES (3, 2)", copied: true},
	"rename table":        {setup: strings.ReplaceAll(plainTable, " t", " old"), changes: "UPDATE old SET a = 5\nALTER TABLE old RENAME TO t\nINSERT INTO t VALUES (3, 3)"},
	"drop and make again": {setup: plainTable, changes: "DROP TABLE t; CREATE TABLE t(k text PRIMARY KEY); ALTER TABLE t OWNER TO @role@; INSERT INTO t VALUES ('k')", copied: true},
	"swap tables": {setup: plainTable, copied: true, changes: `UPDATE t SET a = 7
		CREATE TABLE next(id int PRIMARY KEY, c int, a int); ALTER TABLE next OWNER TO @role@; INSERT INTO next SELECT id, NULL, a FROM t
		ALTER TABLE t RENAME TO retired; ALTER TABLE next RENAME TO t
		DROP TABLE retired
		INSERT INTO t VALUES (3, 30, 3)`},
}

func TestPostgresSchemaChanges(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.Options{Readers: 2})
	for name, c := range postgresSchemaChanges {
		for _, way := range []string{"running", "paused"} {
			// A paused job meets the changes in a backlog, which is the harder way.
			if way == "running" && !*full && !c.backlogged && strings.Count(c.changes, "\n") < 2 {
				continue
			}
			t.Run(name+"/"+way, func(t *testing.T) {
				t.Parallel()
				job := postgresJob(t, c.setup)
				job.Start(cluster)
				if way == "paused" {
					job.Do("pause")
				}
				for line := range strings.Lines(c.changes) {
					if job.Source.Exec(t, strings.ReplaceAll(line, "@role@", job.Source.Role())); way == "running" {
						job.Wait()
					}
				}
				if way == "paused" {
					job.Do("resume")
				}
				job.RequireEqual()
				rig.Expect(t, job.Sink, columnsOfT, rig.Format(job.Source.Exec(t, columnsOfT)))
				rig.Expect(t, job.Sink, "SELECT count(*) FROM pg_namespace WHERE nspname ~ '^_baton_'", "0")
				if runs := job.CopyRuns(); runs > 1 && !c.copied && (!c.backlogged || way == "running") {
					t.Errorf("the table was copied %d times, though the log told enough", runs)
				}
				job.Source.Exec(t, "DELETE FROM t")
				job.RequireEqual()
				job.Drop()
			})
		}
	}
}

func TestTablesComeAndGo(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow+"; CREATE TABLE later(id int PRIMARY KEY); INSERT INTO later VALUES (1); CREATE TABLE doomed(id int PRIMARY KEY)")
	job.Options = "exclude: [later]"
	cluster := rig.NewCluster(t, rig.Options{})
	job.Start(cluster)
	const published = "SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables"

	job.Source.Exec(t, "SET ROLE "+job.Source.Role()+`; CREATE SCHEMA fresh;
		CREATE TABLE fresh.good(id int PRIMARY KEY); INSERT INTO fresh.good VALUES (1); CREATE TABLE fresh.bad(v int); INSERT INTO fresh.bad VALUES (1)`)
	job.Source.Exec(t, "INSERT INTO doomed VALUES (1)")
	job.Source.Exec(t, "DROP TABLE doomed")
	job.AwaitNote("fresh.bad", "problem", "replica identity", "REPLICA IDENTITY FULL")
	job.Wait()
	job.AwaitNote("public.doomed", "left", "dropped")
	rig.Expect(t, job.Sink, "SELECT (TABLE fresh.good), (TABLE doomed)", "1 | 1")
	rig.Expect(t, job.Source, published, "good t")

	job.Source.Exec(t, "UPDATE fresh.bad SET v = 2; ALTER TABLE fresh.bad REPLICA IDENTITY FULL")
	job.Options = "exclude: [t]"
	job.Submit(cluster)
	job.RequireEqual()
	job.AwaitNote("public.t", "left", "no longer selects")
	rig.Expect(t, job.Source, published, "bad good later")
	job.Drop()
}

func TestTableThatRegainsItsKeyIsCopiedAgain(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, oneRow)
	job.Start(rig.NewCluster(t, rig.Options{}))
	job.Source.Exec(t, "ALTER TABLE t DROP CONSTRAINT t_pkey")
	job.RequireStop("public.t", "replica identity")
	job.Source.Exec(t, "UPDATE t SET v = 1; ALTER TABLE t ADD PRIMARY KEY (id)")
	job.Do("resume")
	job.RequireEqual()
}

func TestRenamesAndExcludedColumns(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, `CREATE TABLE users(ssn text UNIQUE, id serial PRIMARY KEY, name text); INSERT INTO users(ssn, name) VALUES ('secret-1', 'ann');
		CREATE TABLE log(ssn text, n int); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES ('secret-2', 1), ('secret-3', 1)`)
	cluster := rig.NewCluster(t, rig.Options{})
	for options, refusal := range map[string]string{
		"rename: {public.users: log}":          "same name",
		"exclude_columns: [public.users.id]":   "key",
		"exclude_columns: [public.users.typo]": "matches no column",
	} {
		job.Options = options
		rig.Must(t, rig.Mentions(job.Apply(cluster).String(), "problem", refusal))
	}
	job.Options = "rename: {public: app, public.users: app.people}\nexclude_columns: ['*.ssn']"
	job.Start(cluster)
	job.Source.Exec(t, "INSERT INTO users(ssn, name) VALUES ('secret-4', 'bob'); DELETE FROM log WHERE ssn = 'secret-2'")
	job.Source.Exec(t, "ALTER TABLE users ADD age int DEFAULT 7")
	job.Wait()
	rig.Expect(t, job.Sink, "SELECT * FROM app.people ORDER BY id", "1 | ann | 7\n2 | bob | 7")
	rig.Expect(t, job.Sink, "SELECT *, nextval('app.people_id_seq') FROM app.log", "1 | 3")

	// Under another name the column would no longer be left out, whether followed in place or copied again.
	job.Source.Exec(t, "ALTER TABLE users RENAME ssn TO tax_id")
	job.RequireStop("tax_id", "exclude_columns")
	job.Try("resync", job.Name, "users")
	job.RequireStop("ssn", "exclude_columns")
	job.Options = "rename: {public: app, public.users: app.people}\nexclude_columns: [log.ssn, users.tax_id]"
	job.Start(cluster)
	rig.Expect(t, job.Sink, "SELECT * FROM app.people ORDER BY id", "1 | ann | 7\n2 | bob | 7")

	job.Source.Exec(t, "CREATE TABLE backup(LIKE users INCLUDING INDEXES); INSERT INTO backup TABLE users; ALTER TABLE backup OWNER TO "+job.Source.Role())
	job.Wait()
	job.AwaitNote("public.backup", "problem", "looks like a copy", "tax_id")
	rig.Expect(t, job.Sink, "SELECT to_regclass('app.backup') IS NULL", "t")
	rig.Expect(t, job.Sink, "SELECT count(*) FROM _baton.ledger WHERE state LIKE '%secret%'", "0")
}
