package test

import (
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// requireNoSecret looks at the sink's tables and ledger, and at all that Baton prints.
func requireNoSecret(t *testing.T, job *rig.Job, cluster *rig.Cluster, stored string) {
	t.Helper()
	verdict := requireVerdict(t, job, "", 0)
	texts := []string{rig.Format(job.Sink.Exec(t, stored)), verdict.String(), job.Do("status"), cluster.Readers[0].Output(), cluster.Coordinator.Output()}
	for _, table := range job.Sink.Tables(t) {
		texts = append(texts, rig.Format(job.Sink.Dump(t, table)))
	}
	for _, text := range texts {
		if strings.Contains(strings.ToLower(text), "s3cret") {
			t.Errorf("an excluded value shows in: %s", text)
		}
	}
}

func TestNothingOfAnExcludedColumnLeavesPostgres(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, `
		CREATE TYPE grade AS ENUM ('s3cret-label');
		CREATE TYPE tier AS ENUM ('gold');
		CREATE FUNCTION hint(text) RETURNS text IMMUTABLE RETURN upper($1);
		CREATE TABLE users(id int PRIMARY KEY, name text, ssn text NOT NULL DEFAULT 's3cret-default', risk grade[], tier tier,
			label text GENERATED ALWAYS AS (name || ' ' || ssn) STORED, hinted text GENERATED ALWAYS AS (hint(ssn)) STORED,
			twice int GENERATED ALWAYS AS (id * 2) STORED);
		CREATE UNIQUE INDEX ON users(name) WHERE ssn <> 's3cret-index';
		CREATE TABLE staff(PRIMARY KEY (id)) INHERITS (users);
		CREATE TABLE chiefs(PRIMARY KEY (id)) INHERITS (staff);
		CREATE TABLE audit(id int PRIMARY KEY, was users);
		CREATE TABLE cards(id int PRIMARY KEY, pin text, code text);
		CREATE TABLE gifts(LIKE cards INCLUDING ALL);
		INSERT INTO users VALUES (1, 'ann', 's3cret-1', '{s3cret-label}', 'gold');
		INSERT INTO chiefs VALUES (2, 'bob', 's3cret-2');
		INSERT INTO audit SELECT id, users FROM users`)
	cluster := rig.NewCluster(t, rig.Options{})
	job.Options = "exclude_columns: [public.users.ssn, public.users.risk, public.cards.pin, public.cards.code]"
	rig.Must(t, rig.Mentions(job.Try("check", job.File()).String(), "column label of public.users is left out too"))
	job.Start(cluster)
	job.Source.Exec(t, `INSERT INTO staff VALUES (3, 'cy', 's3cret-3'); UPDATE users SET ssn = 's3cret-4'; ALTER TYPE grade ADD VALUE 's3cret-later'`)
	job.Source.Exec(t, "ALTER TABLE cards DROP code; ALTER TABLE cards ADD code text DEFAULT 's3cret-fill'")
	job.Source.Exec(t, "ALTER TABLE gifts INHERIT cards; INSERT INTO gifts VALUES (1, 's3cret-5')")
	job.Wait()
	rig.Expect(t, job.Sink, "SELECT * FROM users UNION ALL TABLE staff UNION ALL TABLE chiefs ORDER BY id", "1 | ann | gold | 2\n2 | bob | NULL | 4\n3 | cy | NULL | 6")
	rig.Expect(t, job.Sink, "TABLE gifts", "1")
	const stored = "SELECT state FROM _baton.ledger UNION ALL SELECT enumlabel FROM pg_enum UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'"
	requireNoSecret(t, job, cluster, stored)

	// The column keeps the values that it was computed from.
	job.Source.Exec(t, "DROP TABLE chiefs") // older servers refuse the next statement for a table with two levels of heirs
	job.Wait()
	job.Source.Exec(t, "ALTER TABLE users ALTER label DROP EXPRESSION")
	job.RequireStop("label", "exclude_columns")
	job.Options = strings.Replace(job.Options, "]", ", public.users.label]", 1)
	job.Start(cluster)
	requireNoSecret(t, job, cluster, stored)
	job.Drop()
}

func TestNothingOfAnExcludedColumnLeavesMySQL(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "mysql"), rig.Sink(t, "postgresql"))
	// No character of cp1251 has the byte 98.
	job.Source.Exec(t, `CREATE TABLE users(id int PRIMARY KEY, name varchar(9), ssn varchar(20) CHARSET cp1251 DEFAULT 's3cret-default',
		risk enum('s3cret-label'), head varbinary(20) AS (left(ssn, 6)) STORED, shout varbinary(30) AS (concat(head, '!')), hint varbinary(20) DEFAULT (left(ssn, 6)),
		twice int AS (id * 2) STORED, KEY found ((ssn = 's3cret-index')));
		SET sql_mode = ''; INSERT INTO users(id, name, ssn, risk) VALUES (1, 'ann', _cp1251 x'73336372657498', 1)`)
	rig.Expect(t, job.Source, "SELECT hex(ssn) FROM users", "73336372657498")
	cluster := rig.NewCluster(t, rig.Options{})
	job.Options = "exclude_columns: ['*.ssn', '*.risk']"
	job.Start(cluster)
	job.Source.Exec(t, "SET sql_mode = ''; INSERT INTO users(id, name, ssn, risk) SELECT 2, 'bob', ssn, risk FROM users; UPDATE users SET name = 'cy' WHERE id = 1")
	job.Source.Exec(t, "ALTER TABLE users MODIFY risk enum('s3cret-label', 's3cret-later')")
	job.Wait()
	rig.Expect(t, job.Sink, "SELECT * FROM "+job.Sink.Tables(t)[0].String()+" ORDER BY id", "1 | cy | 2\n2 | bob | 4")
	requireNoSecret(t, job, cluster, "SELECT state FROM _baton.ledger")
	if runs := job.CopyRuns(); runs != 1 {
		t.Errorf("there were %d copies", runs)
	}

	job.Source.Exec(t, `CREATE TABLE people(id int PRIMARY KEY, ssn char(9) UNIQUE);
		CREATE TABLE claims(id int PRIMARY KEY, person char(9), FOREIGN KEY (person) REFERENCES people(ssn) ON DELETE CASCADE)`)
	verdict := "holds the values of the excluded column"
	if logsCascades(t, job.Source) {
		verdict = "passes preflight" // the sink needs no column to carry out a cascade
	}
	rig.Must(t, rig.Mentions(job.Try("check", job.File()).String(), verdict))
	job.Drop()
}

func TestAnExcludedColumnStaysOutWhenAnotherTakesItsName(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ changes, revealed string }{
		"a new column": {"ALTER TABLE users RENAME ssn TO old; ALTER TABLE users ADD ssn text", "public.users.old"},
		"columns swapped": {
			"ALTER TABLE users RENAME ssn TO x; ALTER TABLE users RENAME note TO ssn; ALTER TABLE users RENAME x TO note", "public.users.note",
		},
		"tables swapped and rewritten": {
			"ALTER TABLE users ALTER id TYPE bigint; ALTER TABLE users RENAME TO x; ALTER TABLE fakes RENAME TO users; ALTER TABLE x RENAME TO fakes", "public.fakes.ssn",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := postgresJob(t, `CREATE TABLE users(id int PRIMARY KEY, ssn text, note text); CREATE TABLE fakes(LIKE users INCLUDING ALL);
				INSERT INTO users VALUES (1, 's3cret', 'plain')`)
			cluster := rig.NewCluster(t, rig.Options{})
			job.Options = "exclude_columns: [public.users.ssn]"
			job.Start(cluster)
			job.Source.Exec(t, c.changes)
			job.RequireStop("is now called "+c.revealed, "exclude_columns")
			job.Options = "exclude_columns: [public.users.ssn, " + c.revealed + "]"
			job.Start(cluster)
			requireNoSecret(t, job, cluster, "SELECT state FROM _baton.ledger")
			job.Drop()
		})
	}
}
