package mysqlsource_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestPreflightNamesEveryProblemWithAFixThatWorks(t *testing.T) {
	onEveryKindOfLog(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, "CREATE TABLE t(a int, b int); CREATE TABLE m(a int) ENGINE=MyISAM; CREATE TABLE hidden(a int)")
		f.exec(fmt.Sprintf("REVOKE ALL PRIVILEGES, GRANT OPTION FROM %[1]s; GRANT SELECT (a) ON t TO %[1]s; GRANT SELECT ON m TO %[1]s", f.Role()))
		f.setGlobal("binlog_format", "MIXED")
		f.setGlobal("binlog_row_image", "MINIMAL")
		f.setGlobal("binlog_row_metadata", "MINIMAL")
		f.setGlobal("binlog_expire_logs_seconds", "3600")
		findings := f.inspect()
		rig.Must(t, rig.Mentions(fmt.Sprint(findings), "binlog_format is MIXED", "binlog_row_image = 'FULL'", "binlog_row_metadata = 'FULL'",
			"binlog_expire_logs_seconds is 3600", "GRANT REPLICATION SLAVE", "GRANT REPLICATION CLIENT", "engine MyISAM", "may not read all of", "may not see them all"))

		f.exec("ALTER TABLE m ENGINE=InnoDB") // no fix rewrites a table
		for range 2 {                         // the second round is about the tables that were hidden
			for _, finding := range findings {
				for _, statement := range finding.Fix.Statements {
					f.exec(strings.Replace(statement.SQL, "PERSIST", "GLOBAL", 1))
				}
			}
			findings = f.inspect()
		}
		f.start().exec("INSERT INTO hidden VALUES (1)")
		expect(t, f.inserted(), "1")
	})
}

func TestSnapshotModeNeedsOnlySelect(t *testing.T) {
	f := newFixture(t, withGTIDs, idTable+"; INSERT INTO t VALUES (1)")
	f.exec(fmt.Sprintf("REVOKE ALL PRIVILEGES, GRANT OPTION FROM %[1]s; GRANT SELECT ON %[2]s.* TO %[1]s", f.Role(), f.Name))
	f.spec.Mode = job.Snapshot
	if findings := f.inspect(); len(findings) > 0 {
		t.Errorf("%+v", findings)
	}
	expect(t, f.copy(0), "1")
}

func TestTablesAreDescribed(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, `CREATE TABLE t(
			n int unsigned NOT NULL AUTO_INCREMENT, v varchar(9) NOT NULL DEFAULT 'a, ''b' COMMENT 'KEY (', maybe int, e set('ab', 'c'),
			at datetime(3) DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3), g int AS (maybe + 1) STORED,
			UNIQUE KEY nullable(maybe), UNIQUE KEY prefix(v(3)), UNIQUE KEY whole(n, v), FULLTEXT KEY words(v)) AUTO_INCREMENT = 70`).start()
		table := f.tables[0]
		got := fmt.Sprintln(table.Key)
		for _, c := range table.Columns {
			got += fmt.Sprintln(c.Type, c.Native.Default, c.Native.Generated)
		}
		for _, index := range table.Indexes {
			got += fmt.Sprintln(index.Columns, index.Native)
		}
		rig.Must(t, rig.Mentions(got, "[0 1]\n{int 32 0 true}", "{text 9 0 false} DEFAULT 'a, ''b' \n", "{text 4 0 false}",
			"{timestamp 0 3 false} DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3) \n", " GENERATED ALWAYS AS (", ") STORED\n",
			"[2] UNIQUE KEY `nullable` (`maybe`)\n", "[] UNIQUE KEY `prefix` (`v`(3))\n", "[] FULLTEXT KEY `words` (`v`)\n"))

		log, err := f.follow()
		rig.Must(t, err)
		defer log.Close()
		if counters, err := log.Counters(t.Context()); err != nil || fmt.Sprint(counters) != "[{0 0 69 <nil>}]" {
			t.Errorf("the counters are %v, %v", counters, err)
		}
	})
}

func TestTableIsFoundWhileItIsTruncated(t *testing.T) {
	f := newFixture(t, mariaDB, idTable)
	load := rig.StartLoad(t, f, 5*time.Millisecond, func() string { return "TRUNCATE t" }) // with no pause, a look would rarely find it free
	for range 20 {
		if rig.Must(t, f.inspect().Err()); len(f.tables) != 1 {
			t.Fatalf("the tables are %v", f.tables)
		}
	}
	load.Stop()
}

func TestSystemVersionedTableIsRefused(t *testing.T) {
	f := newFixture(t, mariaDB, idTable+" WITH SYSTEM VERSIONING; CREATE SEQUENCE s; CREATE VIEW v AS SELECT 1")
	if findings := f.inspect(); len(findings) != 1 || !strings.Contains(findings[0].Message, ".t is system-versioned") {
		t.Errorf("%+v", findings)
	}
}
