package mysqlsink_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// startAs is start for a test that needs the task's id.
func (db database) startAs(t *testing.T, id task.ID, tables ...change.Table) sink.TableWriter {
	t.Helper()
	writer, _, err := db.Sink(nil).Claim(t.Context(), id)
	rig.Must(t, err)
	t.Cleanup(writer.Close)
	rig.Must(t, sinktest.CreateAndPlan(t.Context(), writer, tables, []ledger.Entry{{}}))
	_, err = writer.BuildIndexes(t.Context(), tables)
	rig.Must(t, err)
	rig.Must(t, writer.Use(t.Context(), tables))
	return writer
}

func (db database) wantShown(t *testing.T, table string, phrases ...string) {
	t.Helper()
	rig.Must(t, rig.Mentions(db.Exec(t, "SHOW CREATE TABLE "+table)[0][1], phrases...))
}

func TestOldSnapshotSeesAllRowsOrAnError(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		for name, c := range map[string]struct{ attach, seen string }{
			"renamed":     {"DO 0", "error"},
			"rebuilt":     {"ALTER TABLE t COMMENT 'ours'", "error"},
			"partitioned": {"ALTER TABLE t PARTITION BY HASH (c0) PARTITIONS 2", ""},
			"referred to": {"CREATE TABLE c(id int, FOREIGN KEY (id) REFERENCES t (c0))", ""},
		} {
			db, id := newDatabase(t, engine), firstTask()
			before, after := foreign("t", integer, integer), foreign("t", integer, integer, integer)
			writer := db.startAs(t, id, before)
			rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("1", "1"), row("2", "2"), row("3", "3")}}))
			db.Exec(t, c.attach)

			shadow := []change.Table{after}
			shadow[0].Name, shadow[0].Replaces = db.Sink(nil).Shadow(id.Job, 2, after.Name), &before
			rig.Must(t, sinktest.CreateAndPlan(t.Context(), writer, shadow, []ledger.Entry{{}}))
			rig.Must(t, writer.Use(t.Context(), shadow))
			rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("1", "1", "1")}}))
			report, err := db.Dial(t.Context())
			rig.Must(t, err)
			defer report.Close()
			_, err = report.Query(t.Context(), "START TRANSACTION WITH CONSISTENT SNAPSHOT")
			rig.Must(t, err)
			rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("2", "2", "2")}}))
			_, err = writer.BuildIndexes(t.Context(), shadow)
			rig.Must(t, err)
			rig.Must(t, writer.Swap(t.Context(), shadow[0].Name, before, after))

			rows, err := report.Query(t.Context(), "SELECT COUNT(*) FROM t")
			refused := err != nil && strings.Contains(err.Error(), "Table definition has changed")
			if !refused && (c.seen == "error" || rig.Format(rows) != "3") {
				t.Errorf("%s: an old snapshot counted %v, %v", name, rows, err)
			}
			rig.Expect(t, db, "SELECT COUNT(*) FROM t", "2")
		}
	})
}

func TestChangesKeepWhatWasAddedByHand(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db, id := newDatabase(t, engine), firstTask()
		short, long := change.Type{Kind: change.Text, Size: 9}, change.Type{Kind: change.Text, Size: 20}
		bigint := change.Type{Kind: change.Int, Size: 64}
		version := func(types ...change.Type) change.Table {
			table := foreign("t", types...)
			table.Indexes = []change.Index{
				{Name: "by_n", Columns: []int{1}}, {Name: "BY_N", Columns: []int{1, 2}}, {Name: "primary", Columns: []int{2}}, {Name: "words", Native: "USING gin"},
			}
			return table
		}
		first, second, third := version(integer, integer, short), version(integer, bigint, long), version(bigint, bigint, long)
		second.Indexes[0].Name, third.Indexes[0].Name = "renamed", "renamed"
		writer := db.startAs(t, id, first)
		db.Exec(t, `ALTER TABLE t MODIFY c1 int DEFAULT 7 COMMENT 'NOT NULL soon', MODIFY c2 varchar(9) COLLATE utf8mb4_general_ci, ADD INDEX words (c2(3))`)
		const kept = `SELECT COLUMN_DEFAULT = '7', COLUMN_COMMENT, COLLATION_NAME, DATA_TYPE, CHARACTER_MAXIMUM_LENGTH FROM information_schema.COLUMNS
			WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't' AND COLUMN_NAME = `
		wantKept := func() {
			t.Helper()
			rig.Expect(t, db, kept+"'c1'", "1 | NOT NULL soon | NULL | bigint | NULL")
			rig.Expect(t, db, "SELECT COLLATION_NAME, CHARACTER_MAXIMUM_LENGTH FROM ("+kept+"'c2') c", "utf8mb4_general_ci | 20")
			db.wantShown(t, "t", "KEY `renamed` (`c1`)", "` (`c1`,`c2`)", "` (`c2`)", "KEY `words` (`c2`(3))")
		}
		rig.Must(t, writer.Alter(t.Context(), change.ByName(first, second)))
		wantKept()
		db.resync(t, writer, id, second, third, row("5000000000", "1", "a"))
		wantKept()

		fourth := version(bigint, bigint, long)
		fourth.Indexes = slices.Delete(slices.Clone(third.Indexes), 1, 2)
		rig.Must(t, writer.Alter(t.Context(), change.ByName(third, fourth)))
		rig.Expect(t, db, "SELECT COUNT(DISTINCT INDEX_NAME), COUNT(*) FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't'", "4 | 4")
		db.wantShown(t, "t", "KEY `renamed` (`c1`)")
	})
}

func TestServerThatRequiresPrimaryKeys(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db, id := databaseOn(t, servers.New(t, servers.Config{Engine: engine})), firstTask()
		db.Exec(t, "SET GLOBAL "+map[servers.Engine]string{servers.MySQL: "sql_require_primary_key", servers.MariaDB: "innodb_force_primary_key"}[engine]+" = ON")
		db.Exec(t, `CREATE TABLE own(n serial PRIMARY KEY, c0 int NOT NULL, c1 int); CREATE TABLE keyed(c0 int AUTO_INCREMENT PRIMARY KEY, c1 int)`)
		keyless := func(name string) change.Table {
			table := foreign(name, integer, integer)
			table.Key = nil
			return table
		}
		tables := []change.Table{keyless("own"), keyless("made"), foreign("keyed", integer, integer)}
		writer := db.startAs(t, id, tables...)
		for _, before := range tables {
			name := before.Name.Name
			db.resync(t, writer, id, before, keyless(name), row("1", "1"), row("1", "1"), row("2", "2"))
			rig.Must(t, writer.Use(t.Context(), []change.Table{keyless(name)}))
			rig.Must(t, write(t, writer, change.Delta{Deletes: []change.Row{row("1", "1")}}))
			rig.Expect(t, db, "SELECT c0, c1 FROM "+name+" ORDER BY 1", "1 | 1\n2 | 2")
			db.resync(t, writer, id, keyless(name), foreign(name, integer, integer), row("3", "3"))
			rig.Expect(t, db, "SELECT c0, c1 FROM "+name, "3 | 3")
		}
		for _, name := range []string{"made", "keyed"} {
			if columns := db.Columns(t, change.Name{Name: name}); len(columns) != 2 {
				t.Errorf("%s has a key again, and the columns %q", name, columns)
			}
		}
	})
}

func TestTablesAreCheckedBeforeEachTransaction(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		for statement, phrase := range map[string]string{
			"ALTER TABLE t ENGINE = MyISAM":                                      "no transactions",
			"ALTER TABLE t MODIFY c1 datetime(0)":                                "would alter",
			"CREATE TRIGGER tr BEFORE INSERT ON t FOR EACH ROW SET @n = 1":       "trigger tr",
			"ALTER TABLE t DROP PRIMARY KEY":                                     "no unique index",
			"DROP TABLE t; CREATE VIEW t AS SELECT 1 c0, 2 c1 FROM DUAL LIMIT 0": "is a view",
		} {
			db := newDatabase(t, engine)
			writer := db.start(t, foreign("t", integer, change.Type{Kind: change.Timestamp, Scale: 3}))
			db.Exec(t, statement)
			wantStop(t, writer.AdvanceCounters(t.Context(), nil), phrase)
			wantStop(t, write(t, writer, change.Delta{Inserts: []change.Row{row("1", "2024-01-01 00:00:00.5")}}), phrase)
			rig.Must(t, writer.Rollback(t.Context()))
			rig.Expect(t, db, "SELECT COUNT(*) FROM t", "0")
		}

		db := newDatabase(t, engine)
		table := foreign("t", integer)
		writer := db.start(t, table)
		db.Exec(t, "ALTER TABLE t ADD note int, ADD INDEX (note)")
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("1")}}))
		db.Exec(t, fmt.Sprintf("REVOKE TRIGGER ON %s.* FROM %s", db.Name, db.Role()))
		wantStop(t, writer.Use(t.Context(), []change.Table{table}), "lacks TRIGGER")
	})
}

func TestCheckedTablesCannotBeAlteredUntilTheCommit(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		writer := db.start(t, foreign("a", integer), foreign("b", integer), foreign("unwritten", integer))
		rig.Must(t, writer.Apply(t.Context(), &change.Batch{Deltas: []*change.Delta{{Table: 0}, {Table: 1}}}))
		other, err := db.Dial(t.Context())
		rig.Must(t, err)
		defer other.Close()
		for _, table := range []string{"a", "b"} {
			_, err := other.Query(t.Context(), "SET lock_wait_timeout = 1; ALTER TABLE "+table+" ADD note int")
			rig.Must(t, rig.Mentions(fmt.Sprint(err), "Lock wait timeout"))
		}
		db.Exec(t, "ALTER TABLE unwritten ADD note int")
	})
}

func TestWritableServerIsNotCalledReadOnly(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := databaseOn(t, servers.New(t, servers.Config{Engine: engine}))
		for _, setting := range []string{"OFF", "ON"} {
			db.Exec(t, "SET GLOBAL read_only = "+setting)
			if said := strings.Contains(fmt.Sprint(db.inspect(t)), "has read_only = ON"); said != (setting == "ON") {
				t.Errorf("with read_only = %s, preflight found %v", setting, db.inspect(t))
			}
		}
	})
}

// Earlier versions gave their tables the source's stored generated columns.
func TestStoredColumnStopsBeingComputedOnceItDiffers(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db, id, table := newDatabase(t, engine), firstTask(), foreign("t", integer, integer)
		table.Engine, table.Columns[0].Native.Type = change.MySQL, "int"
		table.Columns[1].Native = change.Native{Type: "int", Generated: "GENERATED ALWAYS AS (`c0` * 2) STORED"}
		writer := db.startAs(t, id, table)
		db.Exec(t, "ALTER TABLE t MODIFY c1 int AS (c0 * 2) STORED")
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("1", "2")}}))
		differing := change.Delta{Inserts: []change.Row{row("2", "5")}}
		if err := write(t, writer, differing); err == nil || fault.NeedsPerson(err) {
			t.Fatalf("got %v, want an error that is retried", err)
		}
		rig.Must(t, write(t, writer, differing))
		rig.Expect(t, db, "SELECT * FROM t ORDER BY 1", "1 | 2\n2 | 5")
	})
}

func TestLenientWriteStillRefusesWhatDoesNotFit(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		table := foreign("t", integer, integer, change.Type{Kind: change.Text, Size: 1})
		table.Engine, table.Columns[0].Native.Type, table.Columns[1].Native.Type = change.MySQL, "int", "int"
		table.Columns[2].Native = change.Native{Type: "enum('a')", Collation: "utf8mb4_bin"}
		for _, unfit := range []change.Row{row("1", "128", ""), row("1").AppendNull().AppendString("")} {
			db, id := newDatabase(t, engine), firstTask()
			db.Exec(t, "CREATE TABLE t(c0 int PRIMARY KEY, c1 tinyint NOT NULL, c2 enum('a'))")
			writer := db.startAs(t, id, table)
			db.resync(t, writer, id, table, table, row("9", "9", ""))
			rig.Expect(t, db, "SELECT c2 + 0 FROM t", "0")
			rig.Must(t, writer.Use(t.Context(), []change.Table{table}))
			wantStop(t, write(t, writer, change.Delta{Inserts: []change.Row{row("2", "2", "a"), unfit}}), "c1")
		}
	})
}

func TestCopiesLeaveATableWithoutAKeyInFewReadings(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db, table := newDatabase(t, engine), foreign("t", integer, text)
		table.Key = nil
		db.Exec(t, "CREATE TABLE t(c0 int, c1 text, note int DEFAULT 0)")
		writer := db.start(t, table)
		var rows []change.Row
		for i := range 3000 {
			rows = append(rows, row(fmt.Sprint(i), "old"))
		}
		rig.Must(t, write(t, writer, change.Delta{Inserts: slices.Concat(rows, rows, rows)}))
		db.Exec(t, "UPDATE t SET note = 1")
		for part := range slices.Chunk(rows, 500) {
			delta := change.Delta{Deletes: slices.Concat(part, part), Inserts: []change.Row{row("-1", "new")}}
			rig.Must(t, writer.Apply(t.Context(), &change.Batch{Deltas: []*change.Delta{&delta}}))
		}
		rig.Must(t, write(t, writer, change.Delta{Deletes: []change.Row{row("-1", "new")}}))
		rig.Expect(t, db, "SELECT c1, note, COUNT(*), COUNT(DISTINCT c0) FROM t GROUP BY 1, 2 ORDER BY 1", "new | 0 | 5 | 1\nold | 1 | 3000 | 3000")
		wantStop(t, write(t, writer, change.Delta{Deletes: slices.Concat(rows, rows[:1])}), "diverged", "3001")
	})
}

func TestSchemaCallsGiveWayAndNameTheBlocker(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db, id := newDatabase(t, engine), firstTask()
		db.Exec(t, fmt.Sprintf("GRANT PROCESS ON *.* TO %[1]s; GRANT SELECT ON performance_schema.* TO %[1]s", db.Role()))
		before, after := foreign("t", integer), foreign("t", integer, integer)
		writer := db.startAs(t, id, before, foreign("other", integer))
		shadow := after
		shadow.Name, shadow.Replaces = db.Sink(nil).Shadow(id.Job, 2, after.Name), &before
		rig.Must(t, sinktest.CreateAndPlan(t.Context(), writer, []change.Table{shadow}, []ledger.Entry{{}}))

		report := rig.Connect(t, db)
		session := report.Exec("BEGIN; SELECT * FROM t; SELECT CONNECTION_ID()")[0][0]
		calls := []func() error{
			func() error { return writer.Alter(t.Context(), change.ByName(before, after)) },
			func() error { return writer.Swap(t.Context(), shadow.Name, before, after) },
		}
		for i, call := range calls {
			err := call()
			blocked, ok := errors.AsType[*sink.Blocked](err)
			if !ok || fault.NeedsPerson(err) {
				t.Fatalf("got %v, want sink.Blocked", err)
			}
			rig.Must(t, rig.Mentions(blocked.By, "connection "+session+" (user root"))
			rig.Must(t, write(t, writer, change.Delta{Table: 1, Inserts: []change.Row{row(fmt.Sprint(i))}}))
		}

		report.Exec("SELECT * FROM other FOR UPDATE")
		done := make(chan error, 1)
		go func() { done <- write(t, writer, change.Delta{Table: 1, Deletes: []change.Row{row("0")}}) }()
		rig.Eventually(t, func() error {
			rig.Sleep(t, 150*time.Millisecond) // the server renews its list of transactions only when nobody reads it
			return rig.Mentions(writer.Extras().Blocker(t.Context()), "connection "+session+" ")
		})
		report.Exec("COMMIT")
		rig.Must(t, <-done)
		for _, call := range calls {
			rig.Must(t, call())
		}
		rig.Expect(t, db, "SELECT COUNT(c1) FROM t", "0")
	})
}

func TestCascadesHaveIndexesBeforeTheReplay(t *testing.T) {
	db, table := newDatabase(t, servers.MySQL), foreign("t", integer, integer, integer)
	table.Engine = change.MySQL
	for i := range table.Columns {
		table.Columns[i].Native.Type = "int"
		table.References = append(table.References, change.Reference{Columns: []int{i}})
	}
	table.Indexes = []change.Index{
		{Name: "many", Columns: []int{1}, Native: "KEY `many` (`c1`)"}, {Name: "one", Unique: true, Columns: []int{2}, Native: "UNIQUE KEY `one` (`c2`)"},
	}
	writer := db.start(t, table)
	for range 2 {
		rig.Must(t, writer.BuildKeys(t.Context(), []change.Table{table}))
	}
	rig.Expect(t, db, "SELECT COLUMN_NAME, NON_UNIQUE FROM ("+indexes+") i ORDER BY 1", "c0 | 0\nc1 | 1\nc2 | 1")
	buildIndexes(t, writer, table)
	rig.Expect(t, db, indexes, "many | 1 | c1 | NULL\none | 0 | c2 | NULL\nPRIMARY | 0 | c0 | NULL")
}
