package mysqlsink_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/unfit"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

var (
	integer = change.Type{Kind: change.Int, Size: 32}
	text    = change.Type{Kind: change.Text}
)

// foreign is another engine's table, with a key of one column. The columns are c0, c1 and so on.
func foreign(name string, types ...change.Type) change.Table {
	table := change.Table{Name: change.Name{Schema: "public", Name: name}, Engine: change.Postgres, Key: []int{0}}
	for i, t := range types {
		table.Columns = append(table.Columns, change.Column{Name: fmt.Sprint("c", i), Type: t, NotNull: i == 0})
	}
	return table
}

func row(values ...string) (row change.Row) {
	for _, value := range values {
		row = row.AppendString(value)
	}
	return row
}

func firstTask() task.ID { return task.ID{Job: uuid.New(), Generation: 1} }

func (db database) start(t testing.TB, tables ...change.Table) sink.TableWriter {
	t.Helper()
	writer, _, err := db.Sink(nil).Claim(t.Context(), firstTask())
	rig.Must(t, err)
	t.Cleanup(writer.Close)
	rig.Must(t, sinktest.CreateAndPlan(t.Context(), writer, tables, []ledger.Entry{{State: []byte("planned")}}))
	rig.Must(t, writer.Use(t.Context(), tables))
	return writer
}

func write(t testing.TB, writer sink.TableWriter, delta change.Delta) error {
	if err := writer.Apply(t.Context(), &change.Batch{Deltas: []*change.Delta{&delta}}); err != nil {
		return err
	}
	return writer.Commit(t.Context(), ledger.Entry{})
}

func (db database) inspect(t *testing.T, tables ...change.Table) fault.Findings {
	t.Helper()
	inspection, err := db.Sink(nil).Inspect(t.Context(), firstTask(), tables)
	rig.Must(t, err)
	return inspection.Findings
}

func wantStop(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if !fault.NeedsPerson(err) {
		t.Errorf("got %v, want a stop with %q", err, phrases)
	} else if err := rig.Mentions(err.Error(), phrases...); err != nil {
		t.Error(err)
	}
}

func TestTablesThatWouldChangeRowsAreRefused(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		const key = "c0 int PRIMARY KEY, "
		for i, c := range []struct {
			key, value   change.Type
			body, phrase string
		}{
			{integer, text, "(" + key + "c1 text) ENGINE = MyISAM", "no transactions"},
			{integer, text, "(" + key + "c1 text); CREATE TRIGGER tr BEFORE INSERT ON t1 FOR EACH ROW SET NEW.c1 = ''", "trigger tr"},
			{integer, text, "(c0 int PRIMARY KEY)", "lacks column c1"},
			{integer, text, "(c0 int, c1 text)", "no unique index"},
			{integer, text, "(" + key + "c1 text, more int NOT NULL)", "needs a value for more"},
			{integer, integer, "(" + key + "c1 enum('1'))", "enum('1'), which would alter"},
			{integer, text, "(" + key + "c1 binary(9))", "would alter"},
			{integer, text, "(" + key + "c1 text AS (c0))", "is generated"},
			{integer, integer, "(" + key + "c1 int AUTO_INCREMENT UNIQUE)", "NULLs into numbers"},
			{integer, change.Type{Kind: change.Float, Size: 64}, "(" + key + "c1 float)", "would alter"},
			{integer, change.Type{Kind: change.Float, Size: 64}, "(" + key + "c1 double(9,2))", "would alter"},
			{integer, change.Type{Kind: change.Timestamp, Scale: 6}, "(" + key + "c1 datetime(3))", "would alter"},
			{integer, change.Type{Kind: change.Decimal, Size: 9, Scale: 4}, "(" + key + "c1 decimal(20,2))", "would alter"},
			{text, text, "(c0 varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, c1 text)", "takes keys for equal"},
			{text, text, "(c0 varchar(9) COLLATE utf8mb4_bin PRIMARY KEY, c1 text)", "takes keys for equal"},
			{change.Type{Kind: change.Bytes}, text, "(c0 blob, c1 text, PRIMARY KEY (c0(9)))", "no unique index"},
		} {
			name := fmt.Sprint("t", i)
			db.Exec(t, "CREATE TABLE "+name+c.body)
			wantStop(t, db.inspect(t, foreign(name, c.key, c.value)).Err(), name, c.phrase)
		}
	})
}

func TestPreflightNamesEveryProblem(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		db.Exec(t, "CREATE VIEW shown AS SELECT 1 c0")
		cased := foreign("cased", integer, integer)
		cased.Columns[1].Name = "C0"
		wantStop(t, db.inspect(t, cased, foreign("_baton_ledger", integer), foreign("😀", integer), foreign("shown", integer)).Err(),
			"Duplicate column", "public._baton_ledger cannot", "public.😀 cannot", "is a view")

		for _, privilege := range []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "CREATE TEMPORARY TABLES", "TRIGGER"} {
			db.Exec(t, fmt.Sprintf("REVOKE %s ON %s.* FROM %s", privilege, db.Name, db.Role()))
			findings := db.inspect(t, foreign("t", integer))
			wantStop(t, findings.Err(), "lacks", privilege)
			db.Exec(t, findings[len(findings)-1].Fix.String())
			rig.Must(t, db.inspect(t, foreign("t", integer)).Err())
		}
		// A role's grant on a pattern serves as well.
		activate := map[servers.Engine]string{servers.MySQL: "TO", servers.MariaDB: "FOR"}[engine]
		db.Exec(t, fmt.Sprintf("REVOKE TRIGGER ON %[1]s.* FROM %[2]s; CREATE ROLE r%[1]s; GRANT ALL ON `d_%[4]s`.* TO r%[1]s; GRANT r%[1]s TO %[2]s; SET DEFAULT ROLE r%[1]s %[3]s %[2]s",
			db.Name, db.Role(), activate, db.Name[2:]))
		rig.Must(t, db.inspect(t, foreign("t", integer)).Err())
		rig.Expect(t, db, "SHOW TABLES", "shown")
	})
}

func TestNothingIsCutOrRounded(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		for _, c := range []struct {
			kind                  change.Type
			sqlType, fits, spills string
		}{
			{text, "varchar(2)", "ab", "ab "},
			{text, "text CHARACTER SET latin1", "é", "😀"},
			{integer, "tinyint", "127", "128"},
			{change.Type{Kind: change.Decimal}, "decimal(65,30)", "1", "0." + strings.Repeat("1", 31)},
			{change.Type{Kind: change.Decimal}, "decimal(65,30)", "1", "1); DROP TABLE t"},
			{change.Type{Kind: change.Float, Size: 64}, "double", "1", "NaN"},
		} {
			for _, delta := range []change.Delta{
				{Inserts: []change.Row{row("1", c.fits), row("2", c.spills), row("3", c.fits)}},
				{Updates: []change.Row{row("2", c.spills)}},
			} {
				db := newDatabase(t, engine)
				db.Exec(t, "CREATE TABLE t (c0 int PRIMARY KEY, c1 "+c.sqlType+")")
				wantStop(t, write(t, db.start(t, foreign("t", integer, c.kind)), delta), "public.t", "c1", `c0="2"`)
			}
		}
	})
}

func TestTypesThatWouldAlterSomeValuesRefuseThose(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		db.Exec(t, "CREATE TABLE t (c0 int PRIMARY KEY, c1 char(3), c2 enum('a','b'), c3 set('a','b'), c4 year, c5 binary(2))")
		writer := db.start(t, foreign("t", integer, text, text, text, integer, change.Type{Kind: change.Bytes}))
		for i, c := range []struct {
			fits    string
			altered []string
		}{{"ab", []string{"ab ", "abcd"}}, {"b", []string{"B", "2", ""}}, {"a,b", []string{"b,a", "a,a", "3"}}, {"1901", []string{"69", "2156"}}, {"xy", []string{"x"}}} {
			limits := writer.Limits(0, i+1).Limits
			refuses := func(value string) bool {
				return slices.ContainsFunc(limits, func(limit unfit.Limit) bool { return limit([]byte(value)) != nil })
			}
			if refuses(c.fits) || slices.ContainsFunc(c.altered, func(value string) bool { return !refuses(value) }) {
				t.Errorf("column c%d should take %q, and refuse each of %q", i+1, c.fits, c.altered)
			}
		}
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("1", "ab", "b", "a,b", "1901", "xy")}}))
		rig.Expect(t, db, "SELECT CONCAT_WS(' ', c1, c2, c3, c4, c5) FROM t", "ab b a,b 1901 xy")
	})
}

// TestServerSettingsChangeNothing also sends more than fits in one packet.
func TestServerSettingsChangeNothing(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		requireKey := map[servers.Engine]string{servers.MySQL: "sql_require_primary_key", servers.MariaDB: "innodb_force_primary_key"}[engine]
		db := databaseOn(t, servers.New(t, servers.Config{Engine: engine, Settings: map[string]string{
			"sql_mode": "ANSI,NO_BACKSLASH_ESCAPES,NO_ZERO_DATE,PAD_CHAR_TO_FULL_LENGTH", "default_time_zone": "+05:30", "autocommit": "0",
			"character_set_server": "latin1", "max_allowed_packet": "65536", "default_storage_engine": "MyISAM",
			"init_connect":  "SET NAMES latin1, sql_safe_updates = 1, sql_select_limit = 1, sql_notes = 0, completion_type = 2",
			"binlog_format": "MIXED",
		}}))
		db.Exec(t, "SET GLOBAL "+requireKey+" = ON")
		db.Exec(t, "CREATE TABLE t (c0 int PRIMARY KEY, c1 longtext CHARACTER SET utf8mb4, c2 timestamp NULL) ENGINE = InnoDB")
		writer := db.start(t, foreign("t", integer, text, change.Type{Kind: change.Instant}))
		var rows, keys []change.Row
		for id := range 3000 {
			rows, keys = append(rows, row(fmt.Sprint(id), strings.Repeat(`\é'`, 30), "1970-01-02 00:00:00+00")), append(keys, row(fmt.Sprint(id)))
		}
		rig.Must(t, write(t, writer, change.Delta{Truncate: true, Inserts: rows}))
		rig.Must(t, write(t, writer, change.Delta{Updates: rows[:1000], Deletes: keys[1000:]}))
		rig.Expect(t, db, "SELECT COUNT(*), HEX(LEFT(c1, 3)), UNIX_TIMESTAMP(c2) FROM t GROUP BY 2, 3", "1000 | 5CC3A927 | 86400")
		wantStop(t, write(t, writer, change.Delta{Inserts: []change.Row{rows[2000], row("-1", strings.Repeat("x", 70_000), "2000-01-01 00:00:00+00")}}),
			`c0="-1"`, "max_allowed_packet")
	})
}

func TestManyRowsLeaveATableWithoutAKey(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		table := foreign("t", integer, text)
		table.Key = nil
		writer := db.start(t, table)
		var rows []change.Row
		for i := range 5000 {
			rows = append(rows, row(fmt.Sprint(i/2), []string{"a", "A"}[i%2]))
		}
		rig.Must(t, write(t, writer, change.Delta{Inserts: append(rows, rows[1])}))
		rig.Must(t, write(t, writer, change.Delta{Deletes: rows[:4999]}))
		rig.Expect(t, db, "SELECT * FROM t ORDER BY 1", "0 | A\n2499 | A")
	})
}

func TestUpdatesKeepTheUsersOwnColumns(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		db.Exec(t, "CREATE TABLE t (c0 int PRIMARY KEY, c1 int UNIQUE, note varchar(9) DEFAULT 'new')")
		writer := db.start(t, foreign("t", integer, integer))
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("1", "1"), row("2", "2")}}))
		db.Exec(t, "UPDATE t SET note = c0")
		rig.Must(t, write(t, writer, change.Delta{Updates: []change.Row{row("1", "2"), row("2", "1")}}))
		rig.Expect(t, db, "SELECT * FROM t ORDER BY 1", "1 | 2 | 1\n2 | 1 | 2")
	})
}

func TestNewerLedgerIsRefused(t *testing.T) {
	db := newDatabase(t, servers.MySQL)
	id := firstTask()
	writer, _, err := db.Sink(nil).Claim(t.Context(), id)
	rig.Must(t, err)
	writer.Close()
	db.Exec(t, "UPDATE _baton_ledger SET format = format + 1")
	id.Generation++
	_, _, err = db.Sink(nil).Claim(t.Context(), id)
	wantStop(t, err, "format 2", "upgrade")
	wantStop(t, db.Sink(nil).Drop(t.Context(), id.Job), "format 2")
}

// The ledger must hold where eviction cannot reach, as after the job's user was changed.
func TestLedgerFencesWithoutEviction(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		writer := db.start(t, foreign("t", integer))
		db.Exec(t, "UPDATE _baton_ledger SET generation = generation + 1")
		if err := write(t, writer, change.Delta{Inserts: []change.Row{row("1")}}); !errors.Is(err, task.ErrFenced) {
			t.Errorf("got %v", err)
		}
		rig.Expect(t, db, "SELECT COUNT(*) FROM t", "0")
	})
}

func TestWorkingTellsWorkFromWaiting(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		db.Exec(t, "GRANT PROCESS ON *.* TO "+db.Role())
		db.Exec(t, "CREATE TABLE t (c0 int PRIMARY KEY)")
		writer := db.start(t, foreign("t", integer))
		// This makes a statement run for as long as the test wants. On t, the writer would refuse it.
		db.Exec(t, "CREATE TRIGGER spin BEFORE UPDATE ON _baton_ledger FOR EACH ROW BEGIN WHILE IS_USED_LOCK(DATABASE()) DO DO SLEEP(0.01); END WHILE; END")
		if writer.Extras().Working(t.Context()) {
			t.Error("an idle writer is working")
		}
		other := rig.Connect(t, db)
		for i, c := range []struct {
			block, release string
			working        bool
		}{
			{"LOCK TABLES t WRITE", "UNLOCK TABLES", false},
			{"BEGIN; INSERT INTO t VALUES (1)", "ROLLBACK", false},
			{"DO GET_LOCK(DATABASE(), 0)", "DO RELEASE_LOCK(DATABASE())", true},
		} {
			other.Exec(c.block)
			done := make(chan error, 1)
			go func() { done <- write(t, writer, change.Delta{Inserts: []change.Row{row(fmt.Sprint(i))}}) }()
			db.AwaitStatement(t, `: (INSERT|\(SELECT 1 FROM|DO SLEEP)`)
			rig.Eventually(t, func() error {
				if writer.Extras().Working(t.Context()) != c.working {
					return fmt.Errorf("under %s, Working is not %t", c.block, c.working)
				}
				return nil
			})
			other.Exec(c.release)
			rig.Must(t, <-done)
		}
	})
}

// BenchmarkApply measures the sink alone, with rows of about 200 bytes in batches of 10,000.
func BenchmarkApply(b *testing.B) {
	const batchRows = 10_000
	pad := strings.Repeat("x", 90)
	batch := func(first, version int) (rows []change.Row) {
		for id := first; id < first+batchRows; id++ {
			rows = append(rows, row(fmt.Sprint(id), fmt.Sprint(version), pad, pad))
		}
		return rows
	}
	short := change.Type{Kind: change.Text, Size: 120}
	for name, delta := range map[string]func(round int) change.Delta{
		"insert": func(round int) change.Delta { return change.Delta{Inserts: batch(round*batchRows, 0)} },
		"update": func(round int) change.Delta { return change.Delta{Updates: batch(0, round)} },
		"one-update": func(round int) change.Delta {
			return change.Delta{Updates: []change.Row{row("1", fmt.Sprint(round), pad, pad)}}
		},
	} {
		b.Run(name, func(b *testing.B) {
			writer := newDatabase(b, servers.MySQL).start(b, foreign("t", integer, integer, short, short))
			rig.Must(b, write(b, writer, change.Delta{Inserts: batch(0, 0)}))
			round, rows := 0, 0
			for b.Loop() {
				round++
				next := delta(round)
				rows += len(next.Inserts) + len(next.Updates)
				rig.Must(b, write(b, writer, next))
			}
			b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

func TestAStaleSessionIsLeftToTheLedger(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		first := db.start(t, foreign("t", integer)).Extras().Parallel
		other, err := first.OpenAnother(t.Context())
		rig.Must(t, err)
		defer other.Close()
		db.Exec(t, "UPDATE _baton_ledger SET generation = generation + 1") // a claim whose eviction misses both
		if err := write(t, other, change.Delta{Inserts: []change.Row{row("1")}}); !errors.Is(err, task.ErrFenced) {
			t.Errorf("a stale session's commit gave %v", err)
		}
		rig.Must(t, other.Rollback(t.Context()))
		rig.Expect(t, db, "SELECT COUNT(*) FROM t", "0")
		if stray, err := first.OpenAnother(t.Context()); err == nil {
			stray.Close()
			t.Error("a fenced task opened another session")
		}
	})
}

// The writers take turns on one goroutine, so a wait for the other would end in a lock timeout.
func TestSessionsInsertBetweenEachOthersRows(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		var tables []change.Table
		for i, definition := range []string{
			"AUTO_INCREMENT, KEY (c1(9)))", ") PARTITION BY HASH (c0) PARTITIONS 3", ", FULLTEXT (c1))",
			", place point NOT NULL DEFAULT (POINT(1, 1)), SPATIAL (place))",
		} {
			tables = append(tables, foreign(fmt.Sprint("t", i), integer, text))
			db.Exec(t, fmt.Sprintf("CREATE TABLE t%d(c1 longtext, c0 int PRIMARY KEY %s", i, definition))
		}
		first := db.start(t, tables...)
		other, err := first.Extras().Parallel.OpenAnother(t.Context())
		rig.Must(t, err)
		defer other.Close()
		writers := []sink.TableWriter{first, other}
		for table := range tables {
			// The second round meets the first's rows, deleted but perhaps not yet purged.
			for range 2 {
				db.Exec(t, fmt.Sprint("DELETE FROM t", table))
				for turn := range 4 {
					delta := change.Delta{Table: table}
					for key := turn; key < 400; key += 4 {
						delta.Inserts = append(delta.Inserts, row(fmt.Sprint(key), strings.Repeat("word ", 40)))
					}
					rig.Must(t, writers[turn%2].Apply(t.Context(), &change.Batch{Deltas: []*change.Delta{&delta}}))
				}
				for _, writer := range writers {
					rig.Must(t, writer.Commit(t.Context(), ledger.Entry{}))
				}
				rig.Expect(t, db, fmt.Sprint("SELECT COUNT(*) FROM t", table), "400")
			}
		}
	})
}
