package test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// everyKind has an object of each kind that an application is likely to have. APP stands for a role.
const everyKind = `
	CREATE SCHEMA shop AUTHORIZATION APP;
	CREATE EXTENSION pg_trgm SCHEMA public;
	CREATE TYPE shop.mood AS ENUM ('sad', 'glad');
	CREATE TYPE shop.pair AS (a int, b text);
	CREATE DOMAIN shop.positive AS int CHECK (VALUE > 0);
	CREATE COLLATION shop.plain (locale = 'C');
	CREATE SEQUENCE shop.tickets START 100;
	CREATE FUNCTION shop.twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
	CREATE FUNCTION shop.whoami() RETURNS name SECURITY DEFINER LANGUAGE sql AS 'SELECT current_user';
	ALTER FUNCTION shop.whoami() OWNER TO APP; REVOKE ALL ON FUNCTION shop.whoami() FROM PUBLIC;
	CREATE PROCEDURE shop.idle() LANGUAGE plpgsql AS $$ BEGIN NULL; END $$;
	CREATE AGGREGATE shop.total(int) (sfunc = int4pl, stype = int);
	CREATE OPERATOR shop.=== (leftarg = int, rightarg = int, function = int4eq);
	CREATE TABLE shop.customers(
		id serial CONSTRAINT "customers; key" PRIMARY KEY, name text NOT NULL UNIQUE, mood shop.mood DEFAULT 'glad', age shop.positive,
		code int DEFAULT shop.twice(4), doubled int GENERATED ALWAYS AS (code * 2) STORED, photo oid, spare int,
		CONSTRAINT named CHECK (name <> '')) WITH (fillfactor = 80);
	ALTER TABLE shop.customers OWNER TO APP; ALTER TABLE shop.customers ALTER name SET STATISTICS 50;
	CREATE INDEX by_name ON shop.customers USING gin (name public.gin_trgm_ops);
	CREATE TABLE shop.orders(
		id bigint GENERATED ALWAYS AS IDENTITY, region int NOT NULL, customer int REFERENCES shop.customers ON DELETE CASCADE,
		total numeric CHECK (total >= 0), PRIMARY KEY (id, region)) PARTITION BY LIST (region);
	CREATE TABLE shop.orders_1 PARTITION OF shop.orders FOR VALUES IN (1);
	CREATE TABLE shop.orders_2(total numeric CONSTRAINT orders_total_check CHECK (total >= 0), customer int, region int NOT NULL, id bigint NOT NULL);
	ALTER TABLE shop.orders ATTACH PARTITION shop.orders_2 FOR VALUES IN (2);
	CREATE INDEX by_customer ON shop.orders (customer);
	CREATE TABLE shop.events(id int, day int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
	CREATE TABLE shop.events_rest PARTITION OF shop.events DEFAULT;
	CREATE TABLE shop.notes(id int PRIMARY KEY, body text, CONSTRAINT short CHECK (length(body) < 20));
	CREATE TABLE shop.memos(urgent bool, PRIMARY KEY (id)) INHERITS (shop.notes);
	CREATE TABLE shop.audit(what text); ALTER TABLE shop.audit REPLICA IDENTITY FULL;
	CREATE TABLE shop.slots(id int PRIMARY KEY, during int4range, place int, EXCLUDE USING gist (during WITH &&), UNIQUE (place) DEFERRABLE);
	CREATE UNLOGGED TABLE shop.scratch(id int PRIMARY KEY CHECK (id > 0));
	CREATE FUNCTION shop.log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO shop.audit VALUES (TG_NAME); RETURN NEW; END $$;
	CREATE TRIGGER logged AFTER INSERT ON shop.customers FOR EACH ROW EXECUTE FUNCTION shop.log();
	CREATE TRIGGER logged_always AFTER INSERT ON shop.notes FOR EACH ROW EXECUTE FUNCTION shop.log();
	ALTER TABLE shop.notes ENABLE ALWAYS TRIGGER logged_always;
	CREATE VIEW shop.names AS SELECT id, name, spare FROM shop.customers;
	CREATE VIEW shop.few AS SELECT id FROM shop.names WHERE id < 3;
	CREATE VIEW shop.busy AS SELECT c.id, c.name, count(*) FROM shop.customers c JOIN shop.orders o ON o.customer = c.id GROUP BY c.id;
	CREATE RULE ignored AS ON DELETE TO shop.few DO INSTEAD NOTHING;
	CREATE STATISTICS shop.related ON code, age FROM shop.customers;
	ALTER TABLE shop.customers ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON shop.customers TO APP USING (name = current_user);
	GRANT SELECT, UPDATE (total) ON shop.orders TO APP; GRANT SELECT ON shop.names TO PUBLIC;
	ALTER DEFAULT PRIVILEGES FOR ROLE APP IN SCHEMA shop GRANT SELECT ON TABLES TO PUBLIC;
	COMMENT ON TABLE shop.customers IS 'it''s; IS a table'; COMMENT ON COLUMN shop.customers.name IS 'in full'; COMMENT ON INDEX shop.by_name IS 'fuzzy';
	INSERT INTO shop.customers(name, photo) VALUES ('ann', lo_from_bytea(0, 'a photo')), ('bob', NULL);
	INSERT INTO shop.orders(region, customer, total) VALUES (1, 1, 5), (2, 2, 7);
	INSERT INTO shop.notes VALUES (1, 'a note'); INSERT INTO shop.memos VALUES (2, 'a memo', true); INSERT INTO shop.events VALUES (1, 1);
	INSERT INTO shop.scratch VALUES (1); SELECT nextval('shop.tickets');
	ALTER TABLE shop.customers ADD CONSTRAINT newer CHECK (id > 1) NOT VALID;
	CREATE MATERIALIZED VIEW shop.totals AS SELECT customer, sum(total) FROM shop.orders GROUP BY 1; CREATE UNIQUE INDEX ON shop.totals (customer)`

// newMigration returns a job with `schema: all` whose roles are superusers, on a source that has everyKind.
func newMigration(t *testing.T, options string) (job *rig.Job, app string) {
	job = rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "postgresql"))
	job.Options = "schema: all\n" + options
	job.Grant()
	source := job.Source.(rig.Postgres)
	app = "app_" + source.Name
	// The rig's grant to the source's role is a part of the source's schema.
	source.Exec(t, "REVOKE ALL ON SCHEMA public FROM "+source.Role()+"; ALTER ROLE "+source.Role()+" SUPERUSER; CREATE ROLE "+app)
	job.Sink.Exec(t, "REVOKE ALL ON SCHEMA public FROM "+job.Sink.Role()+"; ALTER ROLE "+job.Sink.Role()+" SUPERUSER")
	source.Exec(t, strings.ReplaceAll(everyKind, "APP", app))
	return job, app
}

var dumpNoise = regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*|)\n`)

// dumpOf returns all that pg_dump has of a database but the rows of its tables, without Baton's own objects.
func dumpOf(t *testing.T, db rig.Database) string {
	t.Helper()
	postgres := db.(rig.Postgres)
	command := exec.CommandContext(context.Background(), filepath.Join(postgres.Server.Bin, "pg_dump"),
		"--no-publications", "--blobs", "--exclude-schema=_baton", "--exclude-table-data=shop.(customers|orders*|events*|notes|memos|audit|slots|scratch|later)",
		"--dbname=postgres://postgres@"+db.Addr()+"/"+postgres.Name)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("pg_dump: %v: %s", err, output)
	}
	return dumpNoise.ReplaceAllString(string(output), "")
}

// requireSameDump takes the statements to expect only at the source.
func requireSameDump(t *testing.T, job *rig.Job, sourceOnly ...string) {
	t.Helper()
	source, sink := dumpOf(t, job.Source), dumpOf(t, job.Sink)
	for _, statement := range sourceOnly {
		source = strings.Replace(source, statement+"\n", "", 1)
	}
	if source == sink {
		return
	}
	a, b := strings.Split(source, "\n"), strings.Split(sink, "\n")
	only := func(these, those []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(these), func(line string) bool { return slices.Contains(those, line) }), "\n")
	}
	t.Fatalf("the dumps differ, in order if not in lines\nonly the source has:\n%s\nonly the sink has:\n%s\nstatus: %+v", only(a, b), only(b, a), job.Status())
}

const firesAlways = "ALTER TABLE shop.notes ENABLE ALWAYS TRIGGER logged_always;"

func TestSchemaAll(t *testing.T) {
	t.Parallel()
	job, app := newMigration(t, "")
	result := rig.Baton(t, []string{"PATH=" + servers.TempDir(t)}, "check", job.File())
	rig.Must(t, rig.Mentions(result.Stdout+result.Stderr, "no pg_dump", "CREATE ROLE "+app, "shop.scratch"))
	job.Sink.Exec(t, "CREATE ROLE "+app)
	job.Start(rig.NewCluster(t, rig.Options{Readers: 1}))

	// Each step ends with equal rows too, which shows that no trigger has fired in the sink.
	step := func(statements ...string) {
		t.Helper()
		for _, statement := range statements {
			job.Source.Exec(t, strings.ReplaceAll(statement, "APP", app))
		}
		job.RequireEqual()
		requireSameDump(t, job, firesAlways)
	}
	job.Source.Exec(t, "DELETE FROM shop.scratch")
	step()
	rig.Expect(t, job.Sink, "SELECT customer, sum FROM shop.totals ORDER BY 1", "1 | 5\n2 | 7")
	rig.Must(t, rig.Mentions(job.Do("verify", "--schema"), "Equal"))

	step(`INSERT INTO shop.customers(name, photo) VALUES ('cy', lo_from_bytea(0, 'another')); INSERT INTO shop.notes VALUES (3, 'more')`,
		`SELECT lo_put(photo, 0, 'A') FROM shop.customers WHERE id = 1`,
		`CREATE TABLE shop.orders_3 PARTITION OF shop.orders FOR VALUES IN (3); INSERT INTO shop.orders(region, customer, total) VALUES (3, 1, 1)`,
		`CREATE TABLE shop.events_5 PARTITION OF shop.events FOR VALUES FROM (5) TO (6); INSERT INTO shop.events VALUES (2, 5)`,
		`ALTER TABLE shop.notes DROP CONSTRAINT short; INSERT INTO shop.memos VALUES (4, repeat('long', 10))`,
		`ALTER TABLE shop.orders_1 RENAME TO orders_one; ALTER INDEX shop.by_name RENAME TO by_likeness`,
		`CREATE OR REPLACE FUNCTION shop.twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + $1'`,
		`REVOKE SELECT ON shop.names FROM PUBLIC; GRANT INSERT ON shop.orders TO APP; COMMENT ON COLUMN shop.customers.name IS NULL`,
		`ALTER POLICY own ON shop.customers USING (true); DROP PROCEDURE shop.idle; ALTER SEQUENCE shop.tickets INCREMENT 5`,
		`ALTER DOMAIN shop.positive ADD CONSTRAINT sane CHECK (VALUE < 200); ALTER TABLE shop.customers SET (fillfactor = 70)`)
	if runs := job.CopyRuns(); runs != 1 {
		t.Errorf("%d copies were made, but none of these changes needs one", runs)
	}

	step(`DROP VIEW shop.names CASCADE; ALTER TABLE shop.customers DROP spare;
		  CREATE VIEW shop.names AS SELECT name, id FROM shop.customers; CREATE VIEW shop.few AS SELECT id FROM shop.names`,
		`CREATE TABLE shop.later(id serial PRIMARY KEY, customer int REFERENCES shop.customers); INSERT INTO shop.later(customer) VALUES (1)`,
		`DROP TABLE shop.slots`, `DROP TABLE shop.orders_3`)
	job.Do("resync")
	step()

	// What the user adds to the sink stays, and what goes missing is listed with its statement.
	job.Do("pause")
	job.Sink.Exec(t, "CREATE INDEX mine ON shop.customers (age); DROP VIEW shop.few; ALTER TABLE shop.later DROP CONSTRAINT later_customer_fkey")
	result = job.Try("verify", job.Name, "--schema")
	if result.Code != 1 {
		t.Fatalf("verify --schema: %v", result)
	}
	for _, statement := range strings.Split(result.Stdout, ";\n") {
		job.Sink.Exec(t, statement)
	}
	rig.Must(t, rig.Mentions(job.Do("verify", "--schema"), "Equal"))
	job.Do("resume")
	job.Wait()
	job.Sink.Exec(t, "DROP INDEX shop.mine")

	// The cutover brings what is in no log, and lets every trigger fire.
	job.Source.Exec(t, "INSERT INTO shop.scratch VALUES (7); SELECT nextval('shop.tickets'); UPDATE shop.orders SET total = 9 WHERE customer = 2")
	job.Wait()
	before := dumpOf(t, job.Source)
	job.Do("cutover")
	if after := dumpOf(t, job.Sink); after != before {
		t.Errorf("the new primary's dump is not the old one's:\n%s", after)
	}
	rig.Expect(t, job.Sink, "SELECT id, sum FROM shop.scratch, shop.totals WHERE customer = 2", "7 | 9")
}

func TestSchemaAllInSnapshot(t *testing.T) {
	t.Parallel()
	job, app := newMigration(t, "mode: snapshot")
	job.Sink.Exec(t, "CREATE ROLE "+app)
	job.Start(rig.NewCluster(t, rig.Options{Readers: 1}))
	rig.Must(t, rig.Compare(t, job.Source, job.Sink))
	requireSameDump(t, job)
}

func TestSchemaAllWithOtherKeys(t *testing.T) {
	t.Parallel()
	job, app := newMigration(t, "")
	job.Sink.Exec(t, "CREATE ROLE "+app)
	for options, phrases := range map[string][]string{
		"rename: {shop: store}":                  {"cannot be combined with `rename`"},
		"exclude_columns: [shop.customers.code]": {"cannot be combined with `exclude_columns`"},
		"exclude: [shop.customers]":              {"will not be carried", "orders_customer_fkey", "view shop.names"},
	} {
		job.Options = "schema: all\n" + options
		result := rig.Baton(t, nil, "check", job.File())
		rig.Must(t, rig.Mentions(result.Stdout+result.Stderr, phrases...))
	}
}

func TestTablesKeepTheirOwnObjects(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "postgresql"))
	job.Options = "rename: {public.t: u}\nexclude_columns: [public.t.secret]"
	job.Source.Exec(t, `
		CREATE FUNCTION base() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 20';
		CREATE FUNCTION code() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN public.base() + 1; END';
		CREATE TABLE t(id serial PRIMARY KEY, a int DEFAULT code(), b int DEFAULT 1, state varchar(5), secret text CHECK (secret <> 'hunter2'),
		               CONSTRAINT small CHECK (a < 100), CONSTRAINT known CHECK (state IN ('on', 'off')));
		INSERT INTO t(b) VALUES (-1), (2); ALTER TABLE t ADD CONSTRAINT newer CHECK (b > 0) NOT VALID;
		CREATE VIEW v AS SELECT 1 AS one`)
	rig.Must(t, rig.Mentions(rig.Baton(t, nil, "check", job.File()).Stdout, "view (1)", "schema: all"))
	job.Start(rig.NewCluster(t, rig.Options{Readers: 1}))
	const constraints = "SELECT string_agg(conname || CASE WHEN convalidated THEN '' ELSE '?' END, ' ' ORDER BY conname) FROM pg_constraint WHERE conrelid = 'u'::regclass AND contype IN ('c', 'u')"
	const indexes = "SELECT string_agg(indexrelid::regclass::text, ' ' ORDER BY indexrelid::regclass::text) FROM pg_index WHERE indrelid = 'u'::regclass AND indisvalid"
	rig.Expect(t, job.Sink, constraints, "known newer? small")
	rig.Expect(t, job.Sink, "WITH added AS (INSERT INTO u DEFAULT VALUES RETURNING a, b) TABLE added", "21 | 1")
	job.Sink.Exec(t, "DELETE FROM u WHERE id > 2; CREATE INDEX mine ON u (state)")

	// A reader of the sink holds up the index, but not the rows.
	reader := rig.Connect(t, job.Sink)
	reader.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	job.Source.Exec(t, "CREATE INDEX by_b ON t (b)")
	rig.Await(t, job.Sink, "SELECT count(*) FROM pg_stat_progress_create_index WHERE datname = current_database()", "1")
	job.Source.Exec(t, "INSERT INTO t(b) VALUES (3)")
	rig.Await(t, job.Sink, "SELECT count(*) FROM u", "3")
	reader.Exec("COMMIT")
	job.Source.Exec(t, "ALTER TABLE t ADD CONSTRAINT one_b UNIQUE (b), ALTER b SET DEFAULT 7")
	job.Wait()
	rig.Expect(t, job.Sink, indexes, "by_b mine one_b u_pkey")

	job.Source.Exec(t, "ALTER TABLE t DROP CONSTRAINT small, DROP CONSTRAINT known, ADD CONSTRAINT small CHECK (a < 1000); INSERT INTO t(a, b, state) VALUES (500, 9, 'odd')")
	job.Source.Exec(t, "ALTER TABLE t DROP CONSTRAINT one_b; DROP INDEX by_b; INSERT INTO t(b) VALUES (9)")
	job.Wait()
	rig.Expect(t, job.Sink, constraints, "newer? small")
	rig.Expect(t, job.Sink, indexes, "mine u_pkey")
	rig.Expect(t, job.Sink, "SELECT count(*), max(a) FROM u", "5 | 500")
	if runs := job.CopyRuns(); runs != 1 {
		t.Errorf("%d copies were made, but none of these changes needs one", runs)
	}
	job.Do("resync")
	job.Wait()
	rig.Expect(t, job.Sink, constraints, "newer? small")

	result := job.Try("verify", job.File(), "--schema", "--json")
	var report struct {
		Objects []struct {
			Kind, Name string
			Carried    bool
		}
	}
	rig.Must(t, json.Unmarshal([]byte(result.Stdout), &report))
	listed := fmt.Sprint(report.Objects)
	rig.Must(t, rig.Mentions(listed, "{view public.v false}", "{column secret of public.u false}", "{check t_secret_check of public.u false}"))
	if result.Code != 1 || strings.Contains(listed, "true") || strings.Contains(result.Stdout, "hunter2") {
		t.Errorf("verify --schema: %v", result)
	}
}

// The roles here have only what preflight asks for, and the changes are those that need a table copied again.
func TestSchemaAllWithOrdinaryRoles(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, "postgresql"))
	job.Options = "schema: all"
	job.Source.Exec(t, `CREATE SCHEMA shop;
		CREATE TABLE shop.customers(id serial PRIMARY KEY, age int, state varchar(5) CHECK (state IN ('on', 'off')));
		CREATE TABLE shop.orders(id int, region int, customer int REFERENCES shop.customers, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
		CREATE TABLE shop.orders_1 PARTITION OF shop.orders FOR VALUES IN (1); CREATE TABLE shop.orders_2 PARTITION OF shop.orders FOR VALUES IN (2);
		CREATE TABLE shop.events(LIKE shop.orders INCLUDING INDEXES);
		CREATE VIEW shop.ages AS SELECT age FROM shop.customers;
		INSERT INTO shop.customers(age) VALUES (30); INSERT INTO shop.orders VALUES (1, 1, 1), (2, 2, 1); INSERT INTO shop.events VALUES (3, 3, 1)`)
	fixes := rig.Baton(t, nil, "check", job.File()).Stdout
	owner, role := job.Source.Role(), job.Sink.Role()
	rig.Must(t, rig.Mentions(fixes, "CREATE ROLE "+owner, "GRANT "+owner+" TO "+role, "session_replication_role"))
	job.Source.Exec(t, fmt.Sprintf("ALTER SCHEMA shop OWNER TO %s; ALTER VIEW shop.ages OWNER TO %[1]s; REVOKE ALL ON SCHEMA public FROM %[1]s", owner))
	job.Sink.Exec(t, fmt.Sprintf("CREATE ROLE %s; GRANT %[1]s TO %s; REVOKE ALL ON SCHEMA public FROM %[2]s; ALTER ROLE %[2]s SET session_replication_role = replica", owner, role))
	job.Start(rig.NewCluster(t, rig.Options{Readers: 2}))

	job.Source.Exec(t, "SET ROLE "+owner+`; DROP VIEW shop.ages; ALTER TABLE shop.customers ALTER age TYPE bigint, ALTER id TYPE bigint, ADD number serial;
		CREATE VIEW shop.ages AS SELECT age FROM shop.customers;
		ALTER TABLE shop.orders DETACH PARTITION shop.orders_2; ALTER TABLE shop.orders ATTACH PARTITION shop.events FOR VALUES IN (3)`)
	job.Owner().Kill()
	job.RequireEqual()
	rig.Must(t, rig.Mentions(job.Do("verify", "--schema"), "Equal"))
	// PostgreSQL spells this check differently each time that it is restored.
	for _, db := range []rig.Database{job.Source, job.Sink} {
		db.Exec(t, "ALTER TABLE shop.customers DROP CONSTRAINT IF EXISTS customers_state_check")
	}
	job.Wait()
	requireSameDump(t, job)
}
