package mysqlsink_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/ledger"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/sink/sinktest"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

type fill struct {
	kind  change.Type
	value string
}

// adding gives a table of one column some more, which are NOT NULL.
func adding(before change.Table, fills ...fill) change.Alteration {
	a := change.Alteration{Before: before, After: before, Origins: []change.Origin{{Column: 0}}}
	for i, f := range fills {
		a.After.Columns = append(slices.Clip(a.After.Columns), change.Column{Name: fmt.Sprint("c", i+1), Type: f.kind, NotNull: true})
		a.Origins = append(a.Origins, change.Origin{Column: -1, Fill: row(f.value)})
	}
	return a
}

func TestFillsEqualWrittenValues(t *testing.T) {
	const awkward = "it's \\ \"😀\"\n "
	decimal := change.Type{Kind: change.Decimal, Size: 5, Scale: 2}
	fills := []fill{
		{change.Type{Kind: change.Bool}, "t"}, {decimal, "-1.50"}, {change.Type{Kind: change.Decimal}, "0.000000000000000000000000000001"},
		{change.Type{Kind: change.Float, Size: 32}, "0.1"}, {change.Type{Kind: change.Float, Size: 64}, "0.30000000000000004"},
		{change.Type{Kind: change.Text, Size: 20}, awkward}, {text, awkward}, {change.Type{Kind: change.JSON}, `{"a": "😀\\"}`},
		{change.Type{Kind: change.Bytes, Size: 4}, "\x00'\xff"}, {change.Type{Kind: change.Bytes}, "\x00'\xff"},
		{change.Type{Kind: change.Instant, Scale: 6}, "2024-02-29 01:02:03.5+00"}, {change.Type{Kind: change.Time, Scale: 6}, "23:59:59.999999"},
	}
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db, table := newDatabase(t, engine), foreign("t", integer)
		writer := db.start(t, table)
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("1")}}))
		for _, unfit := range []fill{{decimal, "NaN"}, {change.Type{Kind: change.Date}, "infinity"}, {change.Type{Kind: change.Decimal}, "0." + strings.Repeat("1", 31)}} {
			if err := writer.Alter(t.Context(), adding(table, unfit)); !errors.Is(err, sink.ErrNeedsCopy) {
				t.Fatalf("got %v for the fill %s", err, unfit.value)
			}
		}
		a, values := adding(table, fills...), []string{"2"}
		rig.Must(t, writer.Alter(t.Context(), a))
		rig.Must(t, writer.Use(t.Context(), []change.Table{a.After}))
		for _, f := range fills {
			values = append(values, f.value)
		}
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row(values...)}}))
		if got := db.Exec(t, "SELECT * FROM t ORDER BY c0"); !slices.Equal(got[0][1:], got[1][1:]) {
			t.Errorf("the old row has %q, and the new one %q", got[0], got[1])
		}
		rig.Expect(t, db, "SELECT count(COLUMN_DEFAULT) FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't'", "0")
	})
}

// resync copies a table through a shadow, and swaps that in.
func (db database) resync(t *testing.T, writer sink.TableWriter, id task.ID, before, after change.Table, rows ...change.Row) {
	t.Helper()
	shadow := []change.Table{after}
	shadow[0].Name, shadow[0].Replaces = db.Sink(nil).Shadow(id.Job, 2, after.Name), &before
	rig.Must(t, sinktest.CreateAndPlan(t.Context(), writer, shadow, []ledger.Entry{{}}))
	rig.Must(t, writer.Use(t.Context(), shadow))
	rig.Must(t, write(t, writer, change.Delta{Inserts: rows}))
	rig.Must(t, writer.Swap(t.Context(), shadow[0].Name, before, after))
	rig.Expect(t, db, `SHOW TABLES LIKE '\_baton\_%\_2\_%'`, "")
}

func TestSwapKeepsAttachments(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db, hidden, id := newDatabase(t, engine), newDatabase(t, engine), firstTask()
		boolean := change.Type{Kind: change.Bool}
		names := []string{"plain", "indexed", "optioned", "parent", "child", "far", "own"}
		db.Exec(t, "CREATE TABLE own(c0 bigint PRIMARY KEY, c1 text COMMENT 'ours', c2 varchar(5) NOT NULL DEFAULT 'd')")
		var tables []change.Table
		for _, name := range names {
			tables = append(tables, foreign(name, integer, text, boolean))
		}
		writer, _, err := db.Sink(nil).Claim(t.Context(), id)
		rig.Must(t, err)
		defer writer.Close()
		rig.Must(t, sinktest.CreateAndPlan(t.Context(), writer, tables, []ledger.Entry{{}}))
		db.Exec(t, `CREATE VIEW seen AS SELECT c0 FROM plain; ALTER TABLE indexed ADD INDEX mine (c2); ALTER TABLE optioned COMMENT 'ours';
			ALTER TABLE child ADD FOREIGN KEY (c0) REFERENCES parent (c0); INSERT INTO parent VALUES (1, 'no number', 0)`)
		hidden.Exec(t, "CREATE TABLE c(id int, FOREIGN KEY (id) REFERENCES "+db.Name+".far (c0))")
		t.Cleanup(func() { hidden.Exec(t, "DROP TABLE c") })

		for _, before := range tables {
			name, want := before.Name.Name, "2 | 5 | 1 | 6"
			if db.resync(t, writer, id, before, foreign(name, integer, integer, boolean, integer), row("2", "5", "t", "6")); name == "own" {
				want = "2 | 5 | t | 6"
			}
			rig.Expect(t, db, "SELECT * FROM "+name, want)
		}
		rig.Expect(t, db, "SELECT * FROM seen", "2")
		for table, kept := range map[string][]string{
			"indexed": {"KEY `mine`"}, "optioned": {"COMMENT='ours'"}, "child": {"REFERENCES `parent`"},
			"own": {"`c0` bigint", "COMMENT 'ours'", "NOT NULL DEFAULT 'd'"}, hidden.Name + ".c": {".`far` "},
		} {
			rig.Must(t, rig.Mentions(db.Exec(t, "SHOW CREATE TABLE "+table)[0][1], kept...))
		}
	})
}

func TestAlterChangesAUsersTableNoFurtherThanItMust(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db := newDatabase(t, engine)
		db.Exec(t, `CREATE TABLE t(c0 bigint PRIMARY KEY, c1 int NOT NULL DEFAULT 3 COMMENT 'ours', c2 int, c3 int,
			touched timestamp NULL ON UPDATE CURRENT_TIMESTAMP, UNIQUE (c1, c2))`)
		before, after := foreign("t", integer, integer, integer), foreign("t", integer, integer, integer)
		before.Columns[1].NotNull, after.Columns[2].Name = true, "c3"
		writer := db.start(t, before)
		rig.Must(t, write(t, writer, change.Delta{Inserts: []change.Row{row("1", "1", "1"), row("2", "1", "2")}}))
		a := change.ByName(before, after)
		a.Origins[2].Fill = row("9")
		rig.Must(t, writer.Alter(t.Context(), a))
		db.Exec(t, "INSERT INTO t(c0, c1) VALUES (3, NULL)")
		rig.Expect(t, db, "SELECT c0, c1, c3, touched IS NULL FROM t WHERE c0 < 3", "1 | 1 | 9 | 1\n2 | 1 | 9 | 1")
		rig.Must(t, rig.Mentions(db.Exec(t, "SHOW CREATE TABLE t")[0][1], "`c0` bigint", "3", "COMMENT 'ours'"))
	})
}

func TestAnInterruptedAlterLeavesNoFillAsADefault(t *testing.T) {
	eachFlavor(t, func(t *testing.T, engine servers.Engine) {
		db, id := newDatabase(t, engine), firstTask()
		db.Exec(t, "CREATE TABLE retried(c0 bigint PRIMARY KEY)")
		tables := []change.Table{foreign("retried", integer), foreign("copied", integer)}
		writer, _, err := db.Sink(nil).Claim(t.Context(), id)
		rig.Must(t, err)
		defer writer.Close()
		rig.Must(t, sinktest.CreateAndPlan(t.Context(), writer, tables, []ledger.Entry{{}}))
		for _, table := range tables {
			name, a := table.Name.Name, adding(table, fill{integer, "7"}, fill{text, "long"})
			// The trigger ends the work between the two ALTERs, where the long value is written.
			db.Exec(t, "INSERT INTO "+name+" VALUES (1)")
			db.Exec(t, "CREATE TRIGGER fails BEFORE UPDATE ON "+name+" FOR EACH ROW SIGNAL SQLSTATE '45000'")
			if writer.Alter(t.Context(), a) == nil {
				t.Fatal("the trigger did not interrupt the work")
			}
			db.Exec(t, "DROP TRIGGER fails")
			defaults := "SELECT count(COLUMN_DEFAULT), sum(COLUMN_COMMENT <> '') FROM information_schema.COLUMNS " +
				"WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '" + name + "' AND COLUMN_NAME = 'c1'"
			rig.Expect(t, db, defaults, "1 | 1")
			if name == "retried" {
				rig.Must(t, writer.Alter(t.Context(), a))
			} else {
				db.resync(t, writer, id, table, a.After, row("1", "7", "long"))
			}
			rig.Expect(t, db, "SELECT * FROM "+name, "1 | 7 | long")
			rig.Expect(t, db, defaults, "0 | 0")
		}
	})
}
