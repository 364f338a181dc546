package test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

type pairTest func(t *testing.T, source, sink string)

// onSQLPairs runs a test on each SQL engine into itself and, in an exhaustive run, across them.
func onSQLPairs(t *testing.T, test pairTest) { onSinks(t, []string{"postgresql", "mysql"}, test) }

// onAllPairs adds Doris.
func onAllPairs(t *testing.T, test pairTest) {
	onSinks(t, []string{"postgresql", "mysql", "doris"}, test)
}

// onSinks has only ClickHouse as the sink with -interop.
func onSinks(t *testing.T, sinks []string, test pairTest) {
	t.Parallel()
	if *interop {
		sinks = []string{"clickhouse"}
	}
	for _, source := range []string{"postgresql", "mysql"} {
		for _, sink := range sinks {
			if source == sink || source == "postgresql" && sink == "doris" || *exhaustive || *interop {
				t.Run(source+"-to-"+sink, func(t *testing.T) {
					t.Parallel()
					test(t, source, sink)
				})
			}
		}
	}
}

// sortedRows reads some columns of a table in any sink. It sorts the rows as if they held numbers.
func sortedRows(t *testing.T, sink rig.Database, name string, columns ...string) servers.Rows {
	t.Helper()
	tables := sink.Tables(t)
	at := slices.IndexFunc(tables, func(table rig.Table) bool { return table.Name == name })
	if at < 0 {
		t.Fatalf("the sink has no table %s", name)
	}
	tables[at].Columns = columns
	rows := sink.Dump(t, tables[at])
	slices.SortFunc(rows, func(a, b []string) int {
		return slices.CompareFunc(a, b, func(x, y string) int { return cmp.Or(len(x)-len(y), strings.Compare(x, y)) })
	})
	return rows
}

// expectRows shows a large value as its length, and a delete mark as a word.
func expectRows(t *testing.T, sink rig.Database, table, columns, want string) {
	t.Helper()
	names := strings.Split(columns, ", ")
	rows := sortedRows(t, sink, table, names...)
	for _, row := range rows {
		for i, value := range row {
			if names[i] == "body" && value != servers.Null {
				row[i] = strconv.Itoa(len(value))
			} else if names[i] == "_baton_deleted" {
				row[i] = map[byte]string{'t': "deleted", '1': "deleted", 'f': "live", '0': "live"}[value[0]]
			}
		}
	}
	if got := rig.Format(rows); got != want {
		t.Fatalf("%s of %s:\n%s\nwant:\n%s", columns, table, got, want)
	}
}

// largeValue is one that PostgreSQL stores out of line, and leaves out of the log when an update keeps it.
func largeValue() string {
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, 9000)
	for i := range text {
		text[i] = byte('a' + random.IntN(26))
	}
	return "'" + string(text) + "'"
}

func TestKeepDeleted(t *testing.T) {
	onSQLPairs(t, func(t *testing.T, source, sink string) {
		job := rig.NewJob(t, rig.Source(t, source), rig.Sink(t, sink))
		job.Source.Exec(t, `CREATE TABLE t(id int PRIMARY KEY, email varchar(20) NOT NULL UNIQUE, body text);
			INSERT INTO t VALUES (1, 'a', ''), (2, 'b', `+largeValue()+`), (3, 'c', `+largeValue()+`), (4, 'd', '')`)
		job.Options = "write: keep_deleted"
		job.Start(rig.NewCluster(t, rig.Options{Readers: 1}))
		expect := func(want string) {
			t.Helper()
			job.Wait()
			expectRows(t, job.Sink, "t", "id, email, body, _baton_deleted", want)
			job.Do("verify")
		}

		job.Source.Exec(t, `DELETE FROM t WHERE id IN (1, 2); INSERT INTO t VALUES (5, 'b', '');
			BEGIN; INSERT INTO t VALUES (6, 'e', ''); DELETE FROM t WHERE id = 6; INSERT INTO t VALUES (1, 'again', ''); COMMIT;
			UPDATE t SET id = 7 WHERE id = 3`)
		expect("1 | again | 0 | live\n2 | b | 9000 | deleted\n3 | c | 9000 | deleted\n4 | d | 0 | live\n5 | b | 0 | live\n6 | e | 0 | deleted\n7 | c | 9000 | live")
		times := sortedRows(t, job.Sink, "t", "id", "_baton_committed_at")
		for _, row := range times {
			if copied := times[3][1]; row[0] != "4" && row[1] <= copied {
				t.Errorf("row %s has the time %s, which is not after the copy at %s", row[0], row[1], copied)
			}
		}

		job.Do("pause")
		job.Source.Exec(t, "DELETE FROM t WHERE id = 4; ALTER TABLE t ADD COLUMN n int; UPDATE t SET email = 'z' WHERE id = 5")
		job.Do("resync")
		job.Try("resume", job.Name)
		expect("1 | again | 0 | live\n2 | b | 9000 | deleted\n3 | c | 9000 | deleted\n4 | d | 0 | deleted\n5 | z | 0 | live\n6 | e | 0 | deleted\n7 | c | 9000 | live")

		job.Source.Exec(t, "INSERT INTO t VALUES (8, 'f', '', 1); TRUNCATE TABLE t; INSERT INTO t VALUES (2, 'new', '', 2)")
		expect("1 | again | 0 | deleted\n2 | new | 0 | live\n3 | c | 9000 | deleted\n4 | d | 0 | deleted\n5 | z | 0 | deleted\n6 | e | 0 | deleted\n7 | c | 9000 | deleted\n8 | f | 0 | deleted")
	})
}

func TestHistory(t *testing.T) {
	onAllPairs(t, func(t *testing.T, source, sink string) {
		job := rig.NewJob(t, rig.Source(t, source), rig.Sink(t, sink))
		job.Source.Exec(t, "CREATE TABLE t(id int PRIMARY KEY, v int, body text); INSERT INTO t VALUES (1, 0, "+largeValue()+")")
		if source == "postgresql" && sink == "doris" { // it cannot be asked for a key's previous row
			job.Source.Exec(t, "ALTER TABLE t REPLICA IDENTITY FULL")
		}
		job.Options = "write: history"
		job.Start(rig.NewCluster(t, rig.Options{Readers: 1}))
		want := []string{"copy | 1 | 0 | 9000"}
		expect := func(more ...string) {
			t.Helper()
			job.Wait()
			want = append(want, more...)
			var got []string
			for _, row := range sortedRows(t, job.Sink, "t", "_baton_seq", "_baton_op", "id", "v", "body") {
				op, id, v, length := row[1], row[2], row[3], strconv.Itoa(len(row[4]))
				if op == "delete" || v == servers.Null {
					v = "-1"
				}
				if op == "delete" || row[4] == servers.Null {
					length = "-1"
				}
				got = append(got, strings.Join([]string{op, strings.ReplaceAll(id, servers.Null, "0"), v, length}, " | "))
			}
			if !slices.Equal(got, want) {
				t.Fatalf("the history is\n%q, want\n%q", got, want)
			}
			job.Do("verify")
		}
		job.Source.Exec(t, `BEGIN; UPDATE t SET v = 1; UPDATE t SET v = 2; INSERT INTO t VALUES (2, 0, ''); DELETE FROM t WHERE id = 2; COMMIT`)
		expect("update | 1 | 1 | 9000", "update | 1 | 2 | 9000", "insert | 2 | 0 | 0", "delete | 2 | -1 | -1")
		job.Source.Exec(t, "UPDATE t SET id = 3")
		expect("delete | 1 | -1 | -1", "insert | 3 | 2 | 9000")
		job.Do("resync")
		expect("truncate | 0 | -1 | -1", "copy | 3 | 2 | 9000")
		job.Source.Exec(t, "ALTER TABLE t DROP COLUMN v")
		job.Wait()
		job.Source.Exec(t, "ALTER TABLE t ADD COLUMN w int; INSERT INTO t VALUES (4, '', 5)")
		expect("insert | 4 | -1 | 0")
		job.Source.Exec(t, "TRUNCATE TABLE t")
		expect("truncate | 0 | -1 | -1")
	})
}

// Every update adds one to a row's counter, so a key's history must count up without a gap or a repeat.
func TestNoKeyOfAHistoryGoesBackInTime(t *testing.T) {
	onAllPairs(t, func(t *testing.T, source, sink string) {
		const rows = 3000
		keys := map[string]func(int) string{
			"by_number": strconv.Itoa,
			// Their order under the collation is not that of their bytes.
			"by_text": func(n int) string { return fmt.Sprintf("'%c%d'", []rune("aBéDeFg")[n%7], n) },
		}
		collation := map[string]string{"postgresql": `COLLATE "und-x-icu"`, "mysql": "CHARACTER SET latin1"}[source]
		job := rig.NewJob(t, rig.Source(t, source), rig.Sink(t, sink))
		if source == "postgresql" && !hasICU(t, job.Source) {
			collation = ""
		}
		job.Source.Exec(t, "CREATE TABLE by_number(id int PRIMARY KEY, n int, pad text); CREATE TABLE by_text(id varchar(9) "+collation+" PRIMARY KEY, n int, pad text)")
		var writers []func() string
		for table, key := range keys {
			values := make([]string, rows)
			for n := range values {
				values[n] = fmt.Sprintf("(%s, 0, repeat('x', 100))", key(n))
			}
			job.Source.Exec(t, "INSERT INTO "+table+" VALUES "+strings.Join(values, ", "))
			random := rand.New(rand.NewPCG(*seed, 0))
			writers = append(writers, func() string {
				return fmt.Sprintf("UPDATE %s SET n = n + 1 WHERE id IN (%s, %s)", table, key(random.IntN(rows)), key(random.IntN(30)*97))
			})
		}
		job.Options = "write: history\ncopy_rows_per_second: 4000"
		job.Grant()
		load := rig.StartLoad(t, job.Source, 5*time.Millisecond, writers...)
		run := job.Run(rig.Options{SplitBytes: 64 << 10})
		job.AwaitState("copying")
		load.Advance(30)
		run.Restart()
		job.AwaitState("streaming")
		load.Advance(30)
		run.Restart()
		load.Stop()
		job.AwaitState("streaming")
		job.Wait()
		for table := range keys {
			counters, splits := map[string]int{}, map[string]bool{}
			for _, row := range sortedRows(t, job.Sink, table, "_baton_seq", "_baton_op", "id", "n", "_baton_committed_at") {
				op, id := row[1], row[2]
				n, err := strconv.Atoi(row[3])
				previous, known := counters[id]
				if err != nil || known != (op == "update") || known && n != previous+1 {
					t.Fatalf("%s has the row %q after the count %d", table, row, previous)
				}
				if counters[id] = n; op == "copy" {
					splits[row[4]] = true
				}
			}
			if len(counters) != rows || len(splits) <= 4 {
				t.Fatalf("%s has %d keys from %d splits", table, len(counters), len(splits))
			}
			for _, row := range job.Source.Exec(t, "SELECT id, n FROM "+table) {
				if strconv.Itoa(counters[row[0]]) != row[1] {
					t.Fatalf("the history of %s ends at %d for the row %q", table, counters[row[0]], row)
				}
			}
		}
	})
}

func TestShardsShareATable(t *testing.T) {
	if *interop {
		t.Skip("it has tables without a key")
	}
	onSQLPairs(t, func(t *testing.T, source, sink string) {
		shared, cluster := rig.Sink(t, sink), rig.NewCluster(t, rig.Options{Readers: 1})
		shard := func(id string) *rig.Job {
			job := rig.NewJob(t, rig.Source(t, source), shared)
			job.Source.Exec(t, `CREATE TABLE t(id int PRIMARY KEY, v varchar(5) NOT NULL UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b');
				CREATE TABLE keyless(v int); INSERT INTO keyless VALUES (1), (1)`)
			job.Name, job.Options = "shard-"+id, "source_id: "+id
			if sink == "postgresql" && source == "mysql" {
				job.Options += "\nrename: {" + job.Source.Exec(t, "SELECT DATABASE()")[0][0] + ": public}"
			}
			if source == "postgresql" {
				job.Source.Exec(t, "ALTER TABLE keyless REPLICA IDENTITY FULL")
			}
			job.Grant()
			return job
		}
		eu, us := shard("eu"), shard("us")
		eu.Submit(cluster)
		us.Submit(cluster)
		table := map[bool]string{true: "public.t", false: "t"}[sink == "postgresql"]
		expect := func(columns, want string) {
			t.Helper()
			eu.Wait()
			us.Wait()
			rig.Expect(t, shared, "SELECT _baton_source, id, "+columns+" FROM "+table+" ORDER BY 1, 2", want)
			eu.Do("verify")
			us.Do("verify")
		}
		expect("v", "eu | 1 | a\neu | 2 | b\nus | 1 | a\nus | 2 | b")

		twin := shard("eu")
		twin.Name = "twin"
		rig.Must(t, rig.Mentions(twin.Apply(cluster).String(), "source_id", "line "))

		widen := map[string]string{"postgresql": "ALTER v TYPE varchar(9)", "mysql": "MODIFY v varchar(9) NOT NULL"}[source]
		eu.Source.Exec(t, "ALTER TABLE t ADD COLUMN n int NOT NULL DEFAULT 7; ALTER TABLE t "+widen+"; INSERT INTO t VALUES (3, 'much more', 8); DELETE FROM keyless")
		us.Source.Exec(t, "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 'c')")
		expect("v, coalesce(n, 0)", "eu | 1 | a | 7\neu | 2 | b | 7\neu | 3 | much more | 8\nus | 2 | b | 0\nus | 3 | c | 0")

		us.Source.Exec(t, "ALTER TABLE t ADD COLUMN n int DEFAULT 9")
		eu.Source.Exec(t, "TRUNCATE TABLE t; INSERT INTO t VALUES (4, 'd', 1)")
		eu.Wait()
		eu.Source.Exec(t, "ALTER TABLE t DROP COLUMN n")
		expect("v, n", "eu | 4 | d | 1\nus | 2 | b | 9\nus | 3 | c | 9")

		shared.Exec(t, "UPDATE "+table+" SET v = 'wrong' WHERE _baton_source = 'us'")
		us.Do("resync")
		expect("v, n", "eu | 4 | d | 1\nus | 2 | b | 9\nus | 3 | c | 9")

		eu.Do("drop")
		us.Source.Exec(t, "UPDATE t SET v = 'last' WHERE id = 2")
		us.Wait()
		rig.Expect(t, shared, "SELECT _baton_source, id, v FROM "+table+" ORDER BY 1, 2", "eu | 4 | d\nus | 2 | last\nus | 3 | c")
	})
}
