package mysqlsink_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

const indexes = `SELECT INDEX_NAME, NON_UNIQUE, COLUMN_NAME, SUB_PART FROM information_schema.STATISTICS
	WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't' ORDER BY LOWER(INDEX_NAME), SEQ_IN_INDEX`

func buildIndexes(t *testing.T, writer sink.TableWriter, table change.Table, advised ...string) {
	t.Helper()
	advice, err := writer.BuildIndexes(t.Context(), []change.Table{table})
	rig.Must(t, err)
	if len(advice) != len(advised) {
		t.Errorf("got the advice %v, want it on %q", advice, advised)
	}
	rig.Must(t, rig.Mentions(fmt.Sprint(advice), advised...))
}

func TestIndexesAndCounterOfAnotherEngine(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		table := foreign("t", text, integer, text, change.Type{Kind: change.Text, Size: 20})
		table.Columns[1].NotNull, table.Columns[1].Native.Counter = true, true
		table.Indexes = []change.Index{
			{Name: "a", Unique: true, Columns: []int{1, 3}}, {Name: "long_one", Unique: true, Columns: []int{2}}, {Name: "partial", Native: "USING gin (c2)"},
		}
		writer := db.start(t, table)
		long := strings.Repeat("x", 1000)
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("a", "0", long+"a", ""), row("b", "5", long+"b", "")}}))
		buildIndexes(t, writer, table, "long_one", "partial")
		rig.Expect(t, db, indexes, "a | 0 | c1 | NULL\na | 0 | c3 | NULL\nlong_one | 1 | c2 | 255\nPRIMARY | 0 | c0 | NULL")
		for _, last := range []int64{70, 9} {
			rig.Must(t, writer.AdvanceCounters(t.Context(), []change.Counter{{Column: 1, Last: last}}))
		}
		rig.Expect(t, db, "INSERT INTO t (c0) VALUES ('c'); SELECT c1 FROM t ORDER BY 1", "0\n5\n71")
	})
}

func TestWideTablesAndKeysFit(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		var tables []change.Table
		for _, size := range []int{60, 255, 4000} {
			table := foreign(fmt.Sprint("t", size), append([]change.Type{{Kind: change.UUID}, text}, slices.Repeat([]change.Type{{Kind: change.Text, Size: size}}, 100)...)...)
			table.Key = []int{0, 1, 2}
			tables = append(tables, table)
		}
		writer := newDatabase(t, engine).start(t, tables...)
		for i, table := range tables {
			values := slices.Repeat([]string{strings.Repeat("😀", table.Columns[3].Type.Size)}, len(table.Columns))
			values[0], values[1], values[2] = "00000000-0000-0000-0000-000000000000", strings.Repeat("😀", 300), strings.Repeat("😀", 60)
			rig.Must(t, write(t, writer, change.Delta{Table: i, Inserts: []change.Row{row(values...)}}))
			rig.Must(t, write(t, writer, change.Delta{Table: i, Updates: []change.Row{row(values...)}}))
		}
	})
}

func TestDefinitionsOfEitherFlavor(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		own, alien := "utf8mb4_0900_ai_ci", "utf8mb4_uca1400_ai_ci"
		exact := "utf8mb4_0900_bin"
		if engine == servers.MariaDB {
			own, alien, exact = alien, "utf8mb4_no_such_ci", "utf8mb4_nopad_bin"
		}
		table := foreign("t", text, text, text, integer, integer, change.Type{Kind: change.Date}, change.Type{Kind: change.Timestamp})
		table.Engine = change.MySQL
		for i, native := range []change.Native{
			{Type: "text", Collation: alien},
			{Type: "varchar(5)", Collation: alien, Default: `DEFAULT 'a\\b'`},
			{Type: "varchar(5)", Collation: own, Default: "DEFAULT nextval(`s`)"},
			{Type: "int", Generated: "GENERATED ALWAYS AS (length(`c0`)) STORED"},
			{Type: "int(11)", Generated: "GENERATED ALWAYS AS (no_such_function(`c0`)) VIRTUAL"},
			{Type: "date", Default: "DEFAULT '0000-00-00'"},
			{Type: "datetime", Default: "DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP"},
		} {
			table.Columns[i].Native = native
		}
		table.Indexes = []change.Index{{Name: "a", Native: "KEY `a` (`c1`(2))"}, {Name: "b", Native: "KEY `b` (`c1`) NO SUCH OPTION"}}
		findings := db.inspect(t, table)
		rig.Must(t, findings.Err())
		rig.Must(t, rig.Mentions(fmt.Sprint(findings), "c0 gets the collation "+exact, "c1 gets the collation utf8mb4_unicode_520_ci", "nextval", "no_such_function"))

		writer := db.start(t, table)
		const then = "2001-02-03 04:05:06"
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("é", "", "", "2", "7", "2021-00-00", then), row("E", "", "", "1", "8", "2023-02-30", then)}}))
		rig.Must(t, write(t, writer, change.Delta{Updates: []change.Row{row("é", "x", "", "2", "7", "2021-00-00", then)}}))
		buildIndexes(t, writer, table, "index b")
		rig.Expect(t, db, "SELECT c0, c1, DEFAULT(c1), COLLATION(c2), c3, c4, c5, c6 FROM t ORDER BY c3",
			fmt.Sprintf("E |  | a\\b | %s | 1 | 8 | 2023-02-30 | %s\né | x | a\\b | %[1]s | 2 | 7 | 2021-00-00 | %[2]s", own, then))
		rig.Expect(t, db, indexes, "a | 1 | c1 | 2\nPRIMARY | 0 | c0 | 768")
	})
}

func TestUpdateLeavesAKeyThatFollowsTheClock(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db, table := newDatabase(t, engine), foreign("t", change.Type{Kind: change.Timestamp}, integer)
		table.Engine = change.MySQL
		table.Columns[0].Native = change.Native{Type: "datetime", Default: "DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP"}
		table.Columns[1].Native = change.Native{Type: "int"}
		writer := db.start(t, table)
		const then = "2001-02-03 04:05:06"
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row(then, "1")}}))
		rig.Must(t, write(t, writer, change.Delta{Updates: []change.Row{row(then, "2")}}))
		rig.Expect(t, db, "SELECT * FROM t", then+" | 2")
	})
}
