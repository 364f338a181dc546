package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

// shopSchema has what web frameworks and older applications put in a MySQL database.
const shopSchema = `
CREATE TABLE users (
	id bigint unsigned AUTO_INCREMENT PRIMARY KEY,
	email varchar(190) NOT NULL COMMENT 'to log in with',
	active tinyint(1) NOT NULL DEFAULT 1,
	plan enum('free', 'paid') NOT NULL,
	credit decimal(8,2) NOT NULL DEFAULT 2.5,
	bio text,
	joined datetime NOT NULL DEFAULT CURRENT_TIMESTAMP,
	seen timestamp(3) NOT NULL DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP(3),
	UNIQUE KEY email (email), KEY bio (bio(20)), FULLTEXT KEY words (bio),
	CONSTRAINT has_credit CHECK (credit >= 0), CONSTRAINT has_at CHECK (email REGEXP '@')
) COMMENT 'people';
CREATE TABLE orders (
	id int AUTO_INCREMENT PRIMARY KEY,
	user_id bigint unsigned NOT NULL,
	state varchar(9) NOT NULL DEFAULT 'it''s new',
	total int NOT NULL DEFAULT 0,
	doubled int AS (total * 2) STORED,
	CONSTRAINT owner FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE
);
CREATE TABLE events (day int NOT NULL PRIMARY KEY) PARTITION BY RANGE (day) (PARTITION early VALUES LESS THAN (10));
INSERT INTO users (email) VALUES ('ann@a'), ('bob@b'), ('émile@c');
INSERT INTO orders (user_id, total) VALUES (1, 5), (2, 6);
INSERT INTO events VALUES (1);
CREATE FUNCTION twice(n int) RETURNS int DETERMINISTIC RETURN 2 * n;
CREATE VIEW b_totals AS SELECT twice(sum(total)) AS total FROM orders;
CREATE VIEW a_report AS SELECT total FROM b_totals;
CREATE TRIGGER z_first BEFORE INSERT ON orders FOR EACH ROW SET NEW.total = NEW.total + 1;
CREATE TRIGGER a_second BEFORE INSERT ON orders FOR EACH ROW SET NEW.total = NEW.total * 10;
CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM events`

// requireSinkRefuses runs a statement that has to fail, with a phrase in its error.
func requireSinkRefuses(t *testing.T, db rig.Database, sql, phrase string) {
	t.Helper()
	conn, err := db.Dial(t.Context())
	rig.Must(t, err)
	defer conn.Close()
	if _, err = conn.Query(t.Context(), sql); err == nil {
		t.Fatalf("the sink accepted %s", sql)
	}
	rig.Must(t, rig.Mentions(err.Error(), phrase))
}

func checkJob(t *testing.T, job *rig.Job, flags ...string) rig.Result {
	t.Helper()
	return rig.Baton(t, nil, append([]string{"check", job.File()}, flags...)...)
}

// applyFixes runs the statements that `baton check` prints for each end.
func applyFixes(t *testing.T, job *rig.Job) {
	t.Helper()
	for end, db := range map[string]rig.Database{"source": job.Source, "sink": job.Sink} {
		for line := range strings.Lines(checkJob(t, job, "--sql="+end).Stdout) {
			// PostgreSQL 14 cannot grant a parameter, so there the fix sets it for the role.
			if strings.HasPrefix(line, "GRANT") || strings.HasPrefix(line, "ALTER ROLE") {
				db.Exec(t, line)
			}
		}
	}
}

func TestEveryObjectReachesAMySQLSink(t *testing.T) {
	t.Parallel()
	for i, pair := range [][2]string{{"mysql", "mysql"}, {"mariadb", "mariadb"}} {
		t.Run(pair[0]+"-to-"+pair[1], func(t *testing.T) {
			if t.Parallel(); i > 0 {
				onlyInFullRun(t)
			}
			job := rig.NewJob(t, rig.Source(t, pair[0]), rig.Sink(t, pair[1]))
			source, sink := job.Source, job.Sink
			job.Options = "schema: all"
			account := "app_" + source.Role()
			source.Exec(t, shopSchema+fmt.Sprintf("; CREATE USER %[1]s; GRANT SELECT ON * TO %[1]s; GRANT UPDATE (bio) ON users TO %[1]s; GRANT EXECUTE ON FUNCTION twice TO %[1]s", account))
			sink.Exec(t, "CREATE USER "+account)
			applyFixes(t, job)
			applyFixes(t, job) // the first round shows it the objects
			job.Start(rig.NewCluster(t, rig.Options{}))
			job.Do("verify", "--schema")
			rig.Expect(t, sink, "SELECT total FROM a_report", "22")
			rig.Expect(t, sink, "SELECT privilege_type FROM information_schema.COLUMN_PRIVILEGES WHERE table_schema = DATABASE()", "UPDATE")

			// The sink's foreign key and the source's triggers must not act a second time.
			source.Exec(t, `INSERT INTO orders (user_id, total) VALUES (3, 1); DELETE FROM users WHERE id = 2;
				ALTER TABLE events ADD PARTITION (PARTITION late VALUES LESS THAN (20)); INSERT INTO events VALUES (15);
				ALTER TABLE users RENAME COLUMN bio TO about; CREATE OR REPLACE VIEW a_report AS SELECT total + 1 AS total FROM b_totals`)
			job.RequireEqual()
			job.Do("resync")
			job.RequireEqual()
			job.Do("verify", "--schema")
			rig.Expect(t, sink, "SELECT total FROM a_report", "51")
			rig.Expect(t, sink, "SELECT count(*) FROM information_schema.TRIGGERS WHERE trigger_schema = DATABASE()", "0")
			rig.Expect(t, sink, "SELECT count(*) FROM information_schema.EVENTS WHERE event_schema = DATABASE()", "0")

			source.Exec(t, "GRANT PROCESS ON *.* TO "+source.Role()+"; GRANT ALTER, CREATE, DROP, INSERT, UPDATE, DELETE ON * TO "+source.Role())
			if pair[0] == "mariadb" { // it stops writes with triggers
				source.Exec(t, "GRANT SUPER ON *.* TO "+source.Role())
			}
			job.Do("cutover")
			rig.Expect(t, sink, "INSERT INTO orders (user_id) VALUES (1); SELECT id, state, total, doubled FROM orders ORDER BY id DESC LIMIT 1", "4 | it's new | 10 | 20")
			rig.Expect(t, sink, "SELECT status FROM information_schema.EVENTS WHERE event_schema = DATABASE()", "ENABLED")
			requireSinkRefuses(t, sink, "INSERT INTO orders (user_id) VALUES (99)", "foreign key")
			requireSinkRefuses(t, sink, "UPDATE users SET credit = -1", "has_credit")
			requireSinkRefuses(t, sink, "INSERT INTO events VALUES (20)", "no partition")
		})
	}
}

func TestAMySQLSchemaIsTranslatedForPostgreSQL(t *testing.T) {
	t.Parallel()
	for i, engine := range []string{"mysql", "mariadb"} {
		t.Run(engine, func(t *testing.T) {
			if t.Parallel(); i > 0 {
				onlyInFullRun(t)
			}
			job := rig.NewJob(t, rig.Source(t, engine), rig.Sink(t, "postgresql"))
			source, sink := job.Source, job.Sink
			source.Exec(t, shopSchema)
			job.Options = "schema: all\nrename: {" + source.Tables(t)[0].Schema + ": public}"
			applyFixes(t, job)
			rig.Must(t, rig.Mentions(checkJob(t, job).String(), "check public.users.has_at", "view a_report", "generated column public.orders.doubled"))
			job.Start(rig.NewCluster(t, rig.Options{}))

			source.Exec(t, `ALTER TABLE users MODIFY plan enum('free', 'paid', 'gold') NOT NULL; UPDATE users SET plan = 'gold', active = 0 WHERE id = 1;
				DELETE FROM users WHERE id = 2; ALTER TABLE users RENAME COLUMN seen TO touched;
				CREATE TABLE notes (id int PRIMARY KEY, author bigint unsigned); INSERT INTO notes VALUES (1, 1)`)
			job.Wait()
			source.Exec(t, "ALTER TABLE notes ADD CONSTRAINT author FOREIGN KEY (author) REFERENCES users (id)")
			rig.Await(t, sink, "SELECT convalidated FROM pg_constraint WHERE conname = 'author'", "t")
			job.Do("resync")
			job.Wait()
			job.Do("verify")
			job.Drop()

			rig.Expect(t, sink, "INSERT INTO users (email) VALUES ('dee@d') RETURNING id, active, plan, credit, joined > '2021-01-01', touched < '2021-01-01'", "4 | t | free | 2.50 | t | t")
			rig.Expect(t, sink, "UPDATE users SET bio = NULL WHERE id = 4 RETURNING touched < '2021-01-01'", "t")
			rig.Expect(t, sink, "UPDATE users SET bio = 'x' WHERE id = 4 RETURNING touched < '2021-01-01'", "f")
			rig.Expect(t, sink, "SELECT obj_description('users'::regclass), col_description('users'::regclass, 2)", "people | to log in with")
			rig.Expect(t, sink, "SELECT indexname FROM pg_indexes WHERE tablename = 'users' ORDER BY 1", "users_bio\nusers_email\nusers_email_ci\nusers_pkey\nusers_words")
			requireSinkRefuses(t, sink, "INSERT INTO users (email) VALUES ('ÉMILE@c')", "users_email_ci")
			requireSinkRefuses(t, sink, "UPDATE users SET plan = 'other'", "enum")
			requireSinkRefuses(t, sink, "UPDATE users SET credit = -1", "has_credit")
			requireSinkRefuses(t, sink, "INSERT INTO orders (user_id) VALUES (99)", "owner")
			rig.Expect(t, sink, "DELETE FROM notes; DELETE FROM users; SELECT count(*) FROM orders", "0")
		})
	}
}

func TestWhatTheSinkWasSlowToRefuseIsTriedAgainAfterACopy(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "mysql"), rig.Sink(t, "postgresql"))
	source, sink := job.Source, job.Sink
	source.Exec(t, "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL); INSERT INTO t VALUES (1, 1)")
	job.Options = "rename: {" + source.Tables(t)[0].Schema + ": public}"
	job.Start(rig.NewCluster(t, rig.Options{}))
	sink.Exec(t, `UPDATE t SET n = -1;
		CREATE FUNCTION dawdle() RETURNS event_trigger LANGUAGE plpgsql AS
			$$ BEGIN PERFORM pg_sleep(0.2) WHERE current_query() LIKE '%positive%'; END $$;
		CREATE EVENT TRIGGER dawdle ON ddl_command_start EXECUTE FUNCTION dawdle();
		ALTER EVENT TRIGGER dawdle ENABLE ALWAYS`)
	source.Exec(t, "ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0)")
	job.Wait()
	const valid = "SELECT count(*) FROM pg_constraint WHERE conname = 'positive' AND convalidated"
	rig.Expect(t, sink, valid, "0")

	source.Exec(t, "ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)")
	job.Wait()
	rig.Expect(t, sink, valid, "1")
	job.Drop()
}

// TestDefaultsChecksAndIndexesAreFollowed also has a constraint lifted for a time that only the log shows.
func TestDefaultsChecksAndIndexesAreFollowed(t *testing.T) {
	t.Parallel()
	for i, pair := range [][2]string{{"mysql", "postgresql"}, {"postgresql", "mysql"}, {"mariadb", "mysql"}, {"mysql", "mysql"}, {"postgresql", "mariadb"}} {
		t.Run(pair[0]+"-to-"+pair[1], func(t *testing.T) {
			if t.Parallel(); i > 2 {
				onlyInFullRun(t)
			}
			job := rig.NewJob(t, rig.Source(t, pair[0]), rig.Sink(t, pair[1]))
			source, sink := job.Source, job.Sink
			source.Exec(t, `CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 1, a varchar(9) DEFAULT 'a', b varchar(9) DEFAULT 'b', c text, u int,
				CONSTRAINT positive CHECK (n > 0), CONSTRAINT small CHECK (n < 100)); CREATE INDEX old ON t (a); INSERT INTO t (id, u) VALUES (1, 1)`)
			table, dropOld := "t", "DROP INDEX old ON t"
			indexes := "SELECT DISTINCT index_name FROM information_schema.STATISTICS WHERE table_schema = DATABASE() AND table_name = 't' AND index_name <> 'PRIMARY' ORDER BY 1"
			if pair[0] == "postgresql" {
				dropOld = "DROP INDEX old"
			} else if pair[1] == "postgresql" {
				table = source.Tables(t)[0].Schema + ".t"
				indexes = "SELECT replace(indexname, 't_', '') FROM pg_indexes WHERE tablename = 't' AND indexname <> 't_pkey' ORDER BY 1"
			}
			job.Start(rig.NewCluster(t, rig.Options{}))
			requireSinkRefuses(t, sink, "INSERT INTO "+table+" (id, n) VALUES (9, 0)", "positive")
			sink.Exec(t, fmt.Sprintf("ALTER TABLE %s ALTER b SET DEFAULT 'mine'; CREATE INDEX mine ON %[1]s (n)", table))

			source.Exec(t, `ALTER TABLE t ALTER n SET DEFAULT 2; ALTER TABLE t ALTER a DROP DEFAULT; ALTER TABLE t ALTER b SET DEFAULT 'x';
				ALTER TABLE t DROP CONSTRAINT small; INSERT INTO t (id, n, a) VALUES (2, 500, ''); CREATE UNIQUE INDEX fresh ON t (u); `+dropOld)
			job.RequireEqual()
			rig.Expect(t, sink, indexes, "fresh\nmine")

			job.Do("pause")
			source.Exec(t, "ALTER TABLE t DROP CONSTRAINT positive; UPDATE t SET n = 0 WHERE id = 1; "+strings.Replace(dropOld, "old", "fresh", 1)+"; UPDATE t SET u = 1")
			source.Exec(t, "ALTER TABLE t ADD d int")
			source.Exec(t, "UPDATE t SET n = 7, u = id; ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0)")
			job.Do("resume")
			job.RequireEqual()
			rig.Expect(t, sink, indexes, "mine")
			if runs := job.CopyRuns(); runs != 1 {
				t.Errorf("the job copied %d times", runs)
			}
			job.Drop()
			requireSinkRefuses(t, sink, "INSERT INTO "+table+" (id, n) VALUES (9, 0)", "positive")
			rig.Expect(t, sink, fmt.Sprintf("INSERT INTO %s (id) VALUES (9); SELECT n, a, b FROM %[1]s WHERE id = 9", table), "2 | NULL | mine")
		})
	}
}

func TestATableWithPgloadersTypesIsFilled(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "mysql"), rig.Sink(t, "postgresql"))
	source, sink := job.Source, job.Sink
	source.Exec(t, `CREATE TABLE t (id binary(16) PRIMARY KEY, ok tinyint(1), ref char(36), made datetime, code char(4), size enum('s', 'm'),
			tags set('a b', 'c'), weight float, opens time, big bigint unsigned, bit bit(1));
		CREATE TABLE bare (ok tinyint(1), code char(4), tags set('a b', 'c'));
		INSERT INTO t VALUES (X'00112233445566778899aabbccddeeff', 1, '00112233-4455-6677-8899-aabbccddeeff', '2024-02-29 01:02:03', 'ab', 's', 'a b,c', 0.1, '09:30', 7, 1);
		INSERT INTO bare VALUES (0, 'x', ''), (1, 'y', 'c');
		CREATE TABLE odd (id int PRIMARY KEY, ok tinyint(1), day date, n int); SET sql_mode = ''; INSERT INTO odd VALUES (1, 1, '2020-01-01', 1), (7, 2, '0000-00-00', 70000)`)
	sink.Exec(t, `CREATE TYPE size AS ENUM ('s', 'm'); CREATE TYPE tag AS ENUM ('a b', 'c');
		CREATE TABLE t (id uuid PRIMARY KEY, ok boolean, ref uuid, made timestamptz, code char(4), size size, tags tag[], weight double precision, opens time, big bigint, "bit" boolean);
		CREATE TABLE bare (ok boolean, code char(4), tags tag[]); CREATE TABLE odd (id int PRIMARY KEY, ok boolean, day date, n smallint)`)
	job.Options = "rename: {" + source.Tables(t)[0].Schema + ": public}"
	rig.Must(t, rig.Mentions(checkJob(t, job).String(), `column ok, row (id="7")`, "column day", "zero_date", `column n, row (id="7")`))
	source.Exec(t, "DELETE FROM odd WHERE id = 7")
	job.Start(rig.NewCluster(t, rig.Options{}))

	source.Exec(t, "UPDATE t SET ok = 0, tags = 'c', code = 'z'; INSERT INTO t (id) VALUES (X'ff112233445566778899aabbccddeeff'); DELETE FROM bare WHERE ok = 0")
	job.Wait()
	job.Do("verify")
	sink.Exec(t, "UPDATE t SET tags = '{}'; INSERT INTO t (id) VALUES (gen_random_uuid()); INSERT INTO bare VALUES (true, 'q', '{c}')")
	job.Do("verify", "--repair")
	job.Do("resync")
	job.Wait()
	job.Do("verify")
	rig.Expect(t, sink, "SET TimeZone = UTC; SELECT id, ok, made, tags, opens FROM t WHERE code = 'z'", "00112233-4455-6677-8899-aabbccddeeff | f | 2024-02-29 01:02:03+00 | {c} | 09:30:00")

	source.Exec(t, "UPDATE t SET ref = upper(ref)")
	job.RequireStop("column ref", "not a UUID in lower case")
}
