package test

import (
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/engine"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/offsets"
	"github.com/baton-cdc/baton/test/rig"
)

// shardsOf starts the jobs eu and us, whose sources have the same setup. Options is given a table's prefix in the job file.
func shardsOf(t *testing.T, source, sink, setup string, options func(schema string) string) (eu, us *rig.Job) {
	shared, cluster := rig.Sink(t, sink), rig.NewCluster(t, rig.Options{Readers: 1})
	shard := func(id string) *rig.Job {
		j, schema := rig.NewJob(t, rig.Source(t, source), shared), "public"
		j.Source.Exec(t, setup)
		if source == "mysql" {
			schema = j.Source.Exec(t, "SELECT DATABASE()")[0][0]
		}
		j.Options = "source_id: " + id + "\n" + options(schema)
		if source == "mysql" && sink == "postgresql" {
			j.Options += "\nrename: {" + schema + ": public}"
		}
		j.Grant()
		return j
	}
	eu, us = shard("eu"), shard("us")
	eu.Submit(cluster)
	us.Start(cluster)
	eu.Wait()
	return eu, us
}

func TestFilteredShardsChangeOneAtATime(t *testing.T) {
	onAllPairs(t, func(t *testing.T, source, sink string) {
		setup, addLabel := "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t(id int PRIMARY KEY, v int, m mood);", "ALTER TYPE mood ADD VALUE "
		ending := ""
		if source == "mysql" {
			setup, addLabel, ending = "CREATE TABLE t(id int PRIMARY KEY, v int, m enum('sad'));", "ALTER TABLE t MODIFY m enum('sad', ", ")"
		}
		eu, us := shardsOf(t, source, sink, setup+"INSERT INTO t VALUES (1, 1, 'sad'), (2, 0, 'sad'), (3, 0, 'sad')",
			func(schema string) string { return "where: {" + schema + ".t: v > 0}" })
		expect := func(columns, want string) {
			t.Helper()
			eu.Wait()
			us.Wait()
			expectRows(t, eu.Sink, "t", "_baton_source, id, "+columns, want)
			eu.Do("verify")
			us.Do("verify")
		}
		eu.Source.Exec(t, addLabel+"'calm'"+ending)
		eu.Source.Exec(t, "UPDATE t SET v = 2, m = 'calm' WHERE id = 2; DELETE FROM t WHERE id = 3; UPDATE t SET v = 0 WHERE id = 1")
		eu.Wait()
		us.Source.Exec(t, addLabel+"'glad'"+ending)
		us.Source.Exec(t, "UPDATE t SET m = 'glad'")
		expect("v, m", "eu | 2 | 2 | calm\nus | 1 | 1 | glad")

		// The second shard's narrower column must not round the first's values.
		eu.Source.Exec(t, "ALTER TABLE t ADD price decimal(8,4) DEFAULT 1.2345")
		eu.Wait()
		us.Source.Exec(t, "ALTER TABLE t ADD price decimal(6,2)")
		expect("price", "eu | 2 | 1.2345\nus | 1 | NULL")

		us.Source.Exec(t, "TRUNCATE TABLE t; INSERT INTO t VALUES (4, 4, 'sad', NULL)")
		expect("v", "eu | 2 | 2\nus | 4 | 4")
	})
}

// The log is applied late, when the source's child rows are already those of later transactions.
func TestACascadeKeepsToItsShard(t *testing.T) {
	onAllPairs(t, func(t *testing.T, source, sink string) {
		if source != "mysql" {
			t.Skip("PostgreSQL logs its cascades")
		}
		eu, _ := shardsOf(t, source, sink, `CREATE TABLE parent(id int PRIMARY KEY);
			CREATE TABLE child(id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES parent(id) ON DELETE CASCADE ON UPDATE CASCADE);
			CREATE TABLE toy(id int PRIMARY KEY, child int, FOREIGN KEY (child) REFERENCES child(id) ON DELETE SET NULL);
			INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1), (2, 2); INSERT INTO toy VALUES (1, 1), (2, 2)`, func(string) string { return "" })
		eu.Do("pause")
		eu.Source.Exec(t, "DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 3 WHERE id = 2; INSERT INTO child VALUES (3, 3)")
		eu.Do("resume")
		eu.Wait()
		expectRows(t, eu.Sink, "child", "_baton_source, id, parent", "eu | 2 | 3\neu | 3 | 3\nus | 1 | 1\nus | 2 | 2")
		expectRows(t, eu.Sink, "toy", "_baton_source, id, child", "eu | 1 | NULL\neu | 2 | 2\nus | 1 | 1\nus | 2 | 2")
	})
}

func TestKeptRowsWithKeysThatIgnoreCase(t *testing.T) {
	if *interop {
		t.Skip("ClickHouse compares keys by their bytes")
	}
	t.Parallel()
	for name, setup := range map[string]string{
		"postgresql": "CREATE TABLE t(id text COLLATE blind PRIMARY KEY, price decimal(8,4), body text)",
		"mysql":      "CREATE TABLE t(id varchar(9) PRIMARY KEY, price decimal(8,4), body text)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := rig.NewJob(t, rig.Source(t, name), rig.Sink(t, name))
			if name == "postgresql" {
				if !hasICU(t, j.Source) {
					t.Skip("only ICU's collations can ignore case")
				}
				createBlindCollation(t, j.Source)
			}
			j.Source.Exec(t, setup+"; INSERT INTO t VALUES ('bob', 1, "+largeValue()+")")
			j.Options = "write: keep_deleted"
			j.Start(rig.NewCluster(t, rig.Options{Readers: 1}))
			j.Source.Exec(t, `BEGIN; INSERT INTO t VALUES ('ann', 1, ''); DELETE FROM t WHERE id = 'ann'; INSERT INTO t VALUES ('Ánn', 1, '');
				INSERT INTO t VALUES ('gone', 1.2345, ''); DELETE FROM t WHERE id = 'gone'; UPDATE t SET id = 'Bob' WHERE id = 'bob'; COMMIT`)
			j.Wait()
			expectRows(t, j.Sink, "t", "id, body, _baton_deleted", "Bob | 9000 | live\ngone | 0 | deleted\nÁnn | 0 | live")

			// Neither a narrower type nor any later change may round a kept value.
			j.Source.Exec(t, "ALTER TABLE t "+map[string]string{"postgresql": "ALTER price TYPE", "mysql": "MODIFY price"}[name]+" decimal(8,2)")
			j.Wait()
			j.Source.Exec(t, "ALTER TABLE t ADD n int")
			j.Wait()
			rig.Expect(t, j.Sink, "SELECT price, n FROM t WHERE id = 'gone'", "1.2345 | NULL")
		})
	}
}

func TestAHistoryRepeatsAnAlterationAfterACrash(t *testing.T) {
	t.Parallel()
	db := rig.Sink(t, "postgresql")
	db.Grant(t, rig.SinkSide)
	url := db.JobURL(db.Addr())
	spec, err := job.FromURLs(url, url, func(string) (string, bool) { return "", false })
	rig.Must(t, err)
	spec.Write = job.History
	id := task.ID{Job: uuid.New()}
	claim := func() (sink.Writer, ledger.Entry) {
		id.Generation++
		writer, entry, err := engine.Open(&spec, nil).Feed.Claim(t.Context(), id)
		rig.Must(t, err)
		t.Cleanup(writer.Close)
		return writer, entry
	}
	table := func(columns ...string) change.Table {
		defined := change.Table{Name: change.Name{Schema: "shop", Name: "t"}, Engine: change.Postgres, Key: []int{0}}
		for _, name := range columns {
			defined.Columns = append(defined.Columns, change.Column{Name: name, Type: change.Type{Kind: change.Int, Size: 32}, Native: change.Native{Type: "integer"}})
		}
		return defined
	}
	adding, checkpoint := change.ByName(table("id"), table("id", "v")), ledger.Entry{Position: offsets.LSN(7), State: []byte("{}")}

	writer, _ := claim()
	rig.Must(t, writer.Create(t.Context(), []change.Table{adding.Before}))
	rig.Must(t, writer.Plan(t.Context(), []ledger.Entry{checkpoint}))
	rig.Must(t, writer.Alter(t.Context(), adding))

	writer, entry := claim()
	if entry.Position != checkpoint.Position || string(entry.State) != "{}" {
		t.Fatalf("the alteration left the entry %+v", entry)
	}
	rig.Must(t, writer.Alter(t.Context(), adding))
	rig.Must(t, writer.Alter(t.Context(), change.ByName(adding.After, adding.Before)))
	if err := writer.Alter(t.Context(), adding); !errors.Is(err, sink.ErrNeedsCopy) {
		t.Fatalf("a new column took the place of a dropped one: %v", err)
	}
}
