package test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// requireNoClearValue searches the files of the sink's server and of the coordinator, and all that Baton has printed.
func requireNoClearValue(t *testing.T, job *rig.Job, cluster *rig.Cluster, sink *servers.Server, outputs ...string) {
	t.Helper()
	job.Sink.Exec(t, "CHECKPOINT")
	// Bytes are stored in the ledger in base 64, where a text has three spellings.
	spellings := []string{"s3cret", "S3CRET", "czNjcmV0", "MzY3Jld", "zM2NyZX"}
	if file := sink.SearchFiles(t, append(spellings, maskKey)...); file != "" {
		t.Errorf("a clear value or the key is in %s", file)
	}
	if sink.SearchFiles(t, hashed("s3cret-1")) == "" {
		t.Error("the search does not even find a hash")
	}
	// The coordinator has the job file, whose filter names one value.
	if file := servers.Search(t, cluster.DataDir, "s3cret-1", "s3cret-2", "s3cret-4"); file != "" {
		t.Errorf("a clear value is in %s", file)
	}
	for _, text := range append(outputs, sink.Log(), job.Do("status", "--json"), job.Do("tasks"), cluster.Readers[0].Output(), cluster.Coordinator.Output()) {
		if strings.Contains(strings.ToLower(text), "s3cret") {
			t.Errorf("a clear value shows in: %s", text)
		}
	}
}

func TestNoMaskedValueLeavesBaton(t *testing.T) {
	t.Parallel()
	for engine, scene := range map[string]struct{ setup, later string }{
		"postgresql": {`
			CREATE TYPE grade AS ENUM ('s3cret-label');
			CREATE TABLE users(email varchar(12) PRIMARY KEY, name text NOT NULL DEFAULT 's3cret-default' CHECK (name <> 's3cret-check'), risk grade NOT NULL,
				pin int, n int, shout text GENERATED ALWAYS AS (upper(email)) STORED);
			CREATE INDEX ON users(n) WHERE email <> 's3cret-index';
			CREATE TABLE orders(id int PRIMARY KEY, email char(12));
			INSERT INTO users SELECT 's3cret-' || g, 's3cret-name', 's3cret-label', 7, 0 FROM generate_series(1, 600) g`,
			"ALTER TYPE grade ADD VALUE 's3cret-later'"},
		"mysql": {`
			CREATE TABLE users(email varchar(12) PRIMARY KEY, name varchar(20) NOT NULL DEFAULT 's3cret-default' CHECK (name <> 's3cret-check'),
				risk enum('s3cret-label') NOT NULL, pin int, n int, shout varchar(12) AS (upper(email)) STORED, KEY ((email = 's3cret-index')));
			CREATE TABLE orders(id int PRIMARY KEY, email char(12));
			INSERT INTO users(email, name, risk, pin, n) WITH RECURSIVE s(g) AS (SELECT 1 UNION ALL SELECT g + 1 FROM s WHERE g < 600)
				SELECT concat('s3cret-', g), 's3cret-name', 1, 7, 0 FROM s; ANALYZE TABLE users`,
			"ALTER TABLE users MODIFY risk enum('s3cret-label', 's3cret-later') NOT NULL"},
	} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			sink := privatePostgres(t, nil)
			job := rig.NewJob(t, rig.Source(t, engine), sink)
			job.Source.Exec(t, scene.setup+"; INSERT INTO orders VALUES (1, 's3cret-1')")
			const options = "mask_key: " + maskKey + "\nwhere: {users: \"email <> 's3cret-9'\"}\ncolumns:\n" +
				"  '*.email': {mask: hash}\n  users.name: {mask: redact}\n  users.risk: {mask: to_null}\n  users.pin: {mask: hash, type: text}\n"
			job.Options = options
			checked := job.Try("check", job.File()).String()
			rig.Must(t, rig.Mentions(checked, "users is left out, because its values come from the masked *.email"))
			cluster := rig.NewCluster(t, rig.Options{SplitBytes: 20_000})
			job.Start(cluster)
			if len(job.Tasks()) < 5 {
				t.Fatalf("the copy should have had several splits: %+v", job.Tasks())
			}
			users, orders := inSink(job, "users"), inSink(job, "orders")
			job.Source.Exec(t, `UPDATE users SET email = 's3cret-moved' WHERE email = 's3cret-2'; DELETE FROM users WHERE email = 's3cret-3';
				UPDATE users SET n = 1 WHERE email = 's3cret-1'; INSERT INTO orders VALUES (2, 's3cret-moved'), (3, NULL)`)
			job.Source.Exec(t, scene.later)
			job.Wait()
			rig.Expect(t, job.Sink, "SELECT count(*) FROM "+users, "598")
			rig.Expect(t, job.Sink, "SELECT id, u.* FROM "+orders+" JOIN "+users+" u USING (email) ORDER BY id", fmt.Sprintf(
				"1 | %s | REDACTED | NULL | %s | 1\n2 | %s | REDACTED | NULL | %[2]s | 0", hashed("s3cret-1"), hashed("7"), hashed("s3cret-moved")))

			job.Source.Exec(t, "CREATE TABLE late(id int PRIMARY KEY); INSERT INTO late VALUES (1)")
			job.Source.Grant(t, rig.SourceSide)
			job.Wait()
			job.Source.Exec(t, "ALTER TABLE late ADD email varchar(12) DEFAULT 's3cret-fill'")
			job.Wait()
			rig.Expect(t, job.Sink, "SELECT email FROM "+inSink(job, "late"), hashed("s3cret-fill"))

			job.Sink.Exec(t, "UPDATE "+users+" SET name = 'x' WHERE n = 1; DELETE FROM "+users+" WHERE email = '"+hashed("s3cret-4")+"'")
			verdict := requireVerdict(t, job, "", 1, hashed("s3cret-4")[:20]).String()
			repaired := job.Do("verify", "--repair")
			requireVerdict(t, job, "", 0)

			job.Source.Exec(t, "ALTER TABLE orders RENAME COLUMN email TO contact")
			job.RequireStop("is now called", "contact", "give it a mask")
			job.Options = options + "  orders.contact: {mask: hash}"
			job.Start(cluster)
			rig.Expect(t, job.Sink, "SELECT contact FROM "+orders+" WHERE id = 1", hashed("s3cret-1"))
			requireNoClearValue(t, job, cluster, sink.Server, checked, verdict, repaired)

			job.Options = strings.Replace(job.Options, maskKey, maskKey+"2", 1)
			job.Start(cluster)
			rig.Expect(t, job.Sink, "SELECT count(*), count(*) FILTER (WHERE contact = '"+hashed("s3cret-1")+"') FROM "+orders+" JOIN "+users+" ON contact = email", "2 | 0")
		})
	}
}

func TestNamesAndTypesFromMySQL(t *testing.T) {
	t.Parallel()
	const id, other = "a0000000-0000-0000-0000-000000000001", "a0000000-0000-0000-0000-000000000002"
	for sink, scene := range map[string]struct{ types, describe, want, rows string }{
		"postgresql": {
			"Id: {type: uuid}, Active: {type: boolean, rename: Enabled}, Seen: {type: timestamptz}, Token: {type: uuid}",
			"SELECT string_agg(column_name || ' ' || udt_name, ', ' ORDER BY ordinal_position) FROM information_schema.columns WHERE table_name = 'users'",
			"id uuid, Enabled bool, seen timestamptz, token uuid, twice int4",
			other + " | f | 2024-02-29 13:05:09.25+00 | " + id + " | 0",
		},
		"mysql": {
			"Id: {type: 'binary(16)'}, Active: {type: boolean, rename: Enabled}, Seen: {type: 'datetime(6)'}, Token: {type: 'varchar(40)'}",
			"SELECT group_concat(column_name, ' ', column_type ORDER BY ordinal_position SEPARATOR ', ') FROM information_schema.columns WHERE table_schema = database() AND table_name = 'users'",
			"id binary(16), Enabled tinyint(1), seen datetime(6), token varchar(40), twice int",
			"",
		},
	} {
		t.Run(sink, func(t *testing.T) {
			if sink == "mysql" {
				onlyInFullRun(t)
			}
			t.Parallel()
			job := rig.NewJob(t, rig.Source(t, "mysql"), rig.Sink(t, sink))
			job.Source.Exec(t, `CREATE TABLE Users(Id binary(16) PRIMARY KEY, Active tinyint(1) NOT NULL DEFAULT 1, Seen datetime(2), Token char(36),
					Twice int AS (Active * 2), KEY BySeen (Seen, Active));
				CREATE TABLE Posts(Id binary(16) PRIMARY KEY, UserId binary(16), FOREIGN KEY (UserId) REFERENCES Users(Id) ON DELETE CASCADE ON UPDATE CASCADE);
				CREATE TABLE Likes(N int PRIMARY KEY, PostId binary(16), FOREIGN KEY (PostId) REFERENCES Posts(Id) ON DELETE CASCADE);
				INSERT INTO Users(Id, Seen, Token) VALUES (uuid_to_bin('`+id+`'), '2024-02-29 13:05:09.25', upper('`+id+`')), (uuid_to_bin(uuid()), NULL, NULL);
				INSERT INTO Posts SELECT Id, Id FROM Users; INSERT INTO Likes SELECT Seen IS NULL, Id FROM Users`)
			job.Options = "names: lower\ncolumns: {" + regexp.MustCompile(`(\w+: \{)`).ReplaceAllString(scene.types, "Users.$1") + "}"
			if sink == "postgresql" {
				job.Options = strings.Replace(job.Options, "{Users.Id", "{Posts.Id: {type: uuid}, Posts.UserId: {type: uuid}, Likes.PostId: {type: uuid}, Users.Id", 1)
			}
			cluster := rig.NewCluster(t, rig.Options{})
			job.Start(cluster)
			rig.Expect(t, job.Sink, scene.describe, scene.want)
			job.Source.Exec(t, "DELETE FROM Users WHERE Seen IS NULL; UPDATE Users SET Id = uuid_to_bin('"+other+"'), Active = 0; ALTER TABLE Likes ADD Star int DEFAULT 3")
			job.Wait()
			rig.Expect(t, job.Sink, "SELECT n, star FROM "+inSink(job, "likes"), "0 | 3")
			if scene.rows != "" {
				rig.Expect(t, job.Sink, "SET timezone = 'UTC'; SELECT u.* FROM "+inSink(job, "users")+" u JOIN "+inSink(job, "posts")+" ON userid = u.id", scene.rows)
			}
			requireVerdict(t, job, "", 0)
			if runs := job.CopyRuns(); runs != 1 {
				t.Errorf("there were %d copies", runs)
			}

			job.Source.Exec(t, "UPDATE Users SET Active = 2")
			job.RequireStop(`the value "2" of`, "Users.Active", "is neither 0 nor 1")
			job.Options = strings.Replace(job.Options, "boolean", "smallint", 1)
			job.Start(cluster)
			requireVerdict(t, job, "", 0)
		})
	}
}

func TestNamesAndTypesWithinPostgres(t *testing.T) {
	onlyInFullRun(t)
	t.Parallel()
	job := postgresJob(t, `
		CREATE TABLE "User"("Id" serial PRIMARY KEY, "Order" text DEFAULT 'none', "Zone" timestamp, "Loud" text GENERATED ALWAYS AS (upper("Order")) STORED);
		CREATE UNIQUE INDEX "ByOrder" ON "User"(lower("Order")) WHERE "Zone" > '2020-01-01';
		CREATE TABLE tiles(id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, x_lo int DEFAULT 0, flag int DEFAULT 0);
		CREATE INDEX kept ON tiles(flag); CREATE INDEX lost ON tiles((flag + 1));
		INSERT INTO "User"("Order") VALUES ('a'), ('skip'); INSERT INTO tiles(flag) VALUES (1)`)
	job.Options = "names: lower\nwhere: {User: \"\\\"Order\\\" <> 'skip'\"}\ncolumns: {tiles.x_lo: {rename: X}, tiles.flag: {type: bool}, tiles.id: {type: smallint}}"
	rig.Must(t, rig.Mentions(job.Try("check", job.File()).String(), "index lost of public.tiles is left out", "column flag of public.tiles gets its values but not DEFAULT"))
	cluster := rig.NewCluster(t, rig.Options{})
	job.Start(cluster)
	job.Source.Exec(t, `INSERT INTO "User"("Order") VALUES ('b'); ALTER TABLE "User" ADD "New" int DEFAULT 4; UPDATE tiles SET flag = 0`)
	job.Wait()
	rig.Expect(t, job.Sink, `SELECT id, "order", loud, new FROM "user" ORDER BY id`, "1 | a | A | 4\n3 | b | B | 4")
	rig.Expect(t, job.Sink, `SELECT indexname || substring(indexdef FROM ' USING.*') FROM pg_indexes WHERE schemaname = 'public' AND indexname !~ 'pkey' ORDER BY 1`,
		"byorder USING btree (lower(\"order\")) WHERE (zone > '2020-01-01 00:00:00'::timestamp without time zone)\nkept USING btree (flag)")
	requireVerdict(t, job, "", 0)

	// A new filter is a repair, which leaves alone the rows that stay.
	version := rig.Format(job.Sink.Exec(t, `SELECT xmin FROM "user" WHERE id = 1`))
	job.Options = strings.Replace(job.Options, "'skip'", "'b'", 1)
	job.Start(cluster)
	rig.Expect(t, job.Sink, `SELECT id, xmin::text = '`+version+`' FROM "user" ORDER BY id`, "1 | t\n2 | f")
	rig.Expect(t, job.Sink, `INSERT INTO tiles(flag) VALUES (true); SELECT id, "X", flag FROM tiles ORDER BY id`, "1 | 0 | f\n2 | 0 | t")

	job.Source.Exec(t, `ALTER TABLE "User" RENAME "Order" TO "Rank"`)
	job.RequireStop("there is no column Order")
}

func TestBadShapesAreRefusedWithTheirLine(t *testing.T) {
	t.Parallel()
	job := postgresJob(t, `CREATE TYPE mood AS ENUM ('ok');
		CREATE TABLE t(id int PRIMARY KEY, n int, at timestamptz, doc jsonb, mood mood, "Name" text, name text)`)
	job.Source.Exec(t, "ALTER ROLE "+job.Source.Role()+" SET timezone = 'Asia/Tokyo'")
	cluster := rig.NewCluster(t, rig.Options{})
	refusals := map[string]string{
		"columns:\n  t.typo: {mask: redact}":                                `columns entry "t.typo" on line 5 matches no column`,
		"columns:\n  t.n: {mask: redact}":                                   `is integer, which cannot hold the text that the mask redact gives (columns entry "t.n" on line 5)`,
		"columns:\n  t.id: {mask: to_null}":                                 "is in the key",
		"columns:\n  t.n: {type: money}":                                    "no type that Baton can fill exactly",
		"columns:\n  t.at: {type: uuid}":                                    "whose values cannot become uuid",
		"names: lower":                                                      "columns Name and name of public.t would have the same name",
		"where:\n  typo: n > 0":                                             `where entry "typo" on line 5 matches no table`,
		"where:\n  t: typo > 0":                                             `where entry "t" on line 5, for table public.t: there is no column typo`,
		"where:\n  t: at > now()":                                           `line 5: where: where entry "t": now is a function`,
		"where:\n  t: at > '2024-01-01'":                                    "the source's default is Asia/Tokyo",
		"where:\n  t: doc = '1'":                                            "only IS NULL and IS NOT NULL",
		"where:\n  t: mood = 'typo'":                                        "the source refuses it: invalid input value for enum",
		"columns:\n  t.name: {mask: hash}":                                  "line 5: mask_key: missing",
		"mask_key: k\ncolumns:\n  t.name: {mask: hash, type: 'varchar(9)'}": "cannot hold the 64 characters",
	}
	refused := func(options string) {
		t.Helper()
		job.Options = options
		if result := job.Apply(cluster); result.Code == 0 || rig.Mentions(result.String(), refusals[options]) != nil {
			t.Errorf("%q should be refused with %q: %v", options, refusals[options], result)
		}
	}
	for options := range refusals {
		refused(options)
	}
	if made, tables := job.Source.Belongings(t), job.Sink.Tables(t); len(made)+len(tables) > 0 {
		t.Fatalf("the job has made %q and %v", made, tables)
	}
	job.Sink.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, name varchar(20))")
	job.Options = "mask_key: " + maskKey + "\ncolumns: {t.name: {mask: hash}}"
	rig.Must(t, rig.Mentions(job.Apply(cluster).String(), "is character varying(20), which cannot hold the 64 characters"))
	job.Sink.Exec(t, "DROP TABLE t")
	job.Options = ""
	job.Start(cluster)
	refused("where:\n  t: typo > 0")
	refused("columns:\n  t.typo: {mask: redact}")
}

func TestCascadesAndFilters(t *testing.T) {
	t.Parallel()
	job := rig.NewJob(t, rig.Source(t, "mysql"), rig.Sink(t, "postgresql"))
	job.Source.Exec(t, `CREATE TABLE stores(id int PRIMARY KEY, region char(2));
		CREATE TABLE orders(id int PRIMARY KEY, store int, FOREIGN KEY (store) REFERENCES stores(id) ON UPDATE CASCADE ON DELETE CASCADE);
		CREATE TABLE items(id int PRIMARY KEY, ordered int, FOREIGN KEY (ordered) REFERENCES orders(id) ON DELETE CASCADE);
		INSERT INTO stores VALUES (1, 'eu'), (2, 'us'), (3, 'us'), (4, 'us');
		INSERT INTO orders SELECT id * 10, id FROM stores; INSERT INTO items SELECT id * 10, id FROM orders`)
	refusedUnlessLogged := func(phrase string) {
		t.Helper()
		want := []string{"cannot start", phrase}
		if logsCascades(t, job.Source) {
			want = []string{"can start"}
		}
		rig.Must(t, rig.Mentions(job.Try("check", job.File()).String(), want...))
	}
	job.Options = "where: {stores: region = 'eu', orders: store < 3}"
	refusedUnlessLogged("orders that the job's `where` may leave out")

	job.Options += "\nexclude: [items]\nmask_key: " + maskKey + "\ncolumns: {stores.id: {mask: hash, type: text}}"
	refusedUnlessLogged("holds the values of the masked column")
	job.Options = strings.Replace(job.Options, "text}}", "text}, orders.store: {mask: hash, type: text}}", 1)
	job.Start(rig.NewCluster(t, rig.Options{}))
	orders := "SELECT id, store FROM " + inSink(job, "orders")
	job.Source.Exec(t, "DELETE FROM stores WHERE id = 2") // the sink never had that parent
	job.Wait()
	rig.Expect(t, job.Sink, orders, "10 | "+hashed("1"))
	if runs := job.CopyRuns(); runs != 1 {
		t.Errorf("there were %d copies", runs)
	}
	job.Source.Exec(t, "UPDATE stores SET id = 9 WHERE id = 1; UPDATE stores SET id = 0 WHERE id = 3")
	job.Wait()
	rig.Expect(t, job.Sink, orders, "30 | "+hashed("0"))
	requireVerdict(t, job, "", 0)
}

func TestAHistoryGetsOnlyWhatHappensInItsFilter(t *testing.T) {
	onlyInFullRun(t)
	t.Parallel()
	job := postgresJob(t, "CREATE TABLE t(id text PRIMARY KEY, n int, pad text); INSERT INTO t SELECT g, g % 2, repeat('x', 100) FROM generate_series(1, 500) g")
	job.Options = "write: history\nwhere: {t: n > 0}\nmask_key: " + maskKey + "\ncolumns: {t.id: {mask: hash}}"
	rig.Must(t, rig.Mentions(job.Try("check", job.File()).String(), "cannot start", "ALTER TABLE public.t REPLICA IDENTITY FULL"))
	job.Source.Exec(t, "ALTER TABLE t REPLICA IDENTITY FULL")
	load := rig.StartLoad(t, job.Source, 5*time.Millisecond, func() string { return "UPDATE t SET n = n + 1 WHERE id = '499'" })
	job.Start(rig.NewCluster(t, rig.Options{SplitBytes: 32 << 10}))
	load.Stop()
	job.Source.Exec(t, `UPDATE t SET n = 0 WHERE id = '1'; UPDATE t SET n = 5 WHERE id = '2'; UPDATE t SET n = 6 WHERE id = '2';
		UPDATE t SET n = -1 WHERE id = '4'; DELETE FROM t WHERE id IN ('4', '6'); INSERT INTO t VALUES ('new', NULL)`)
	job.Wait()
	busy := "id = '" + hashed("499") + "'"
	rig.Expect(t, job.Sink, "SELECT count(*) = max(n) - min(n) + 1 AND count(*) = count(DISTINCT n) FROM t WHERE "+busy, "t")
	rig.Expect(t, job.Sink, "SELECT _baton_op, id FROM t WHERE _baton_op <> 'copy' AND NOT "+busy+" ORDER BY _baton_seq",
		fmt.Sprintf("delete | %s\ninsert | %s\nupdate | %[2]s", hashed("1"), hashed("2")))
	job.Do("verify")
}
