package test

import (
	"slices"
	"testing"

	"github.com/baton-cdc/baton/test/rig"
)

func TestSchemaChangesReachOtherEngines(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"mysql", "doris"} {
		t.Run("postgresql-to-"+engine, func(t *testing.T) {
			t.Parallel()
			job := rig.NewJob(t, rig.Source(t, "postgresql"), rig.Sink(t, engine))
			job.Source.Exec(t, `CREATE TABLE users(id int PRIMARY KEY, ssn text, n int NOT NULL, old text);
				INSERT INTO users VALUES (1, 'secret', 10, 'a'), (2, 'secret', 20, 'b');
				CREATE TABLE orders(id int PRIMARY KEY); INSERT INTO orders VALUES (1)`)
			job.Grant()
			job.Options = "rename: {public.users: people}\nexclude_columns: [public.users.ssn]"
			job.Start(rig.NewCluster(t, rig.Options{}))
			expect := func(copyRuns int, columns ...string) {
				t.Helper()
				job.Wait()
				tables := job.Sink.Tables(t)
				people := tables[slices.IndexFunc(tables, func(table rig.Table) bool { return table.Name == "people" })]
				if slices.Sort(people.Columns); !slices.Equal(people.Columns, columns) {
					t.Fatalf("people has the columns %q, want %q", people.Columns, columns)
				}
				got, want := job.Sink.Dump(t, people), job.Source.Dump(t, rig.Table{Schema: "public", Name: "users", Columns: columns})
				slices.SortFunc(got, slices.Compare)
				if slices.SortFunc(want, slices.Compare); rig.Format(got) != rig.Format(want) {
					t.Fatalf("people holds\n%s\nwant\n%s", rig.Format(got), rig.Format(want))
				}
				if runs := job.CopyRuns(); runs != copyRuns {
					t.Fatalf("there have been %d copy runs, want %d", runs, copyRuns)
				}
			}

			for _, change := range []string{
				"ALTER TABLE users ADD level int NOT NULL DEFAULT 5, ADD note text DEFAULT 'new'",
				"ALTER TABLE users DROP old",
				"ALTER TABLE users RENAME n TO code; ALTER TABLE orders RENAME TO sales",
				"INSERT INTO users VALUES (3, 'secret', 30, 6, NULL); INSERT INTO sales VALUES (2)",
			} {
				job.Source.Exec(t, change)
				job.Wait()
			}
			expect(1, "code", "id", "level", "note")
			rig.Expect(t, job.Sink, "SELECT id FROM sales ORDER BY id", "1\n2")

			job.Source.Exec(t, "ALTER TABLE users ADD luck int DEFAULT random() * 1000, ALTER level TYPE bigint USING level * 5000000000")
			expect(2, "code", "id", "level", "luck", "note")

			job.Source.Exec(t, "ALTER TABLE users DROP CONSTRAINT users_pkey, ADD PRIMARY KEY (code); UPDATE users SET id = 1")
			expect(3, "code", "id", "level", "luck", "note")

			job.Source.Exec(t, "CREATE TABLE fresh(id int PRIMARY KEY); INSERT INTO fresh VALUES (7); ALTER TABLE fresh OWNER TO "+job.Source.Role())
			job.Wait()
			rig.Expect(t, job.Sink, "SELECT id FROM fresh", "7")

			job.Sink.Exec(t, "DELETE FROM people WHERE code = 10")
			job.Do("resync", "users")
			job.Source.Exec(t, "DELETE FROM users WHERE code = 20")
			expect(5, "code", "id", "level", "luck", "note")

			job.Sink.Exec(t, "DROP TABLE sales")
			job.Do("resync")
			expect(6, "code", "id", "level", "luck", "note")
			rig.Expect(t, job.Sink, "SELECT id FROM sales ORDER BY id", "1\n2")
			job.Drop()
		})
	}
}
