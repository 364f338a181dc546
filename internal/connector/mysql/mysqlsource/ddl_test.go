package mysqlsource_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// follower keeps the rows of the fixture's first table as a sink would, for inserts and DDL.
type follower struct {
	*fixture
	rows []change.Row
	lost []string // what was not followed in place, as "TABLE doubt: REASON" or "TABLE gone: REASON"
}

func newFollower(t *testing.T, config servers.Config, setup string) *follower {
	f := newFixture(t, config, setup).start()
	return &follower{fixture: f, rows: f.copy(0)}
}

func (f *follower) followAll() {
	f.t.Helper()
	for range 100 {
		err := f.catchUp(func(c change.Change) { f.rows = append(f.rows, slices.Clone(c.New)) })
		reshaped, ok := errors.AsType[*source.Reshaped](err)
		if !ok {
			rig.Must(f.t, err)
			return
		}
		f.checkpoint.SourceState = reshaped.SourceState
		for _, r := range slices.Backward(reshaped.Revisions) {
			if r.Altered != nil {
				f.alter(r.Table, r.Altered)
				continue
			}
			what := " doubt: " + r.Doubt
			if r.Gone != "" {
				what = " gone: " + r.Gone
			}
			f.lost = slices.Insert(f.lost, 0, f.tables[r.Table].Name.Name+what)
			f.tables = slices.Delete(f.tables, r.Table, r.Table+1)
		}
	}
	f.t.Fatal("the same DDL comes again and again")
}

func (f *follower) alter(table int, a *change.Alteration) {
	if f.tables[table] = a.After; table > 0 {
		return
	}
	for i, old := range f.rows {
		f.rows[i] = nil
		for _, origin := range a.Origins {
			if origin.Column < 0 {
				f.rows[i] = f.rows[i].AppendValue(origin.Fill.At(0))
			} else {
				f.rows[i] = f.rows[i].AppendValue(old.At(origin.Column))
			}
		}
	}
}

// requireLevel copies the table, which fails unless the description that the log led to is the catalog's.
func (f *follower) requireLevel() {
	f.t.Helper()
	if f.followAll(); f.lost != nil {
		f.t.Fatalf("not followed in place: %q", f.lost)
	}
	expect(f.t, f.rows, format(f.copy(0)))
}

const shapedTable = `CREATE TABLE t(id int AUTO_INCREMENT PRIMARY KEY, a smallint unsigned, v varchar(5), c char(3), d decimal(4,1), e enum('x','y'),
	s set('r','w'), b varbinary(4), u int, w varchar(9), UNIQUE KEY by_u(u), UNIQUE KEY by_w(w(3)), KEY by_v(v));
	INSERT INTO t VALUES (1, 65535, 'é  ', 'c ', -1.5, 'y', 'r,w', 0xff00, 1, NULL)`

var inPlace = []string{
	"ADD n1 int, ADD COLUMN n2 bigint unsigned NOT NULL FIRST, ADD n3 tinyint(1) DEFAULT -5 AFTER id, ADD n4 bool NOT NULL DEFAULT TRUE",
	"ADD (d1 decimal(6,3) DEFAULT 1.5, d2 numeric NOT NULL, d3 float DEFAULT 0.1, d4 double precision NOT NULL DEFAULT '-2.50', d5 int(4) zerofill DEFAULT '7')",
	`ADD s1 varchar(20) DEFAULT 'it''s \\ \% ', ADD s2 char(4) NOT NULL DEFAULT 'a ' COMMENT 'x, y', ADD s3 text NOT NULL, ADD s4 varchar(3) DEFAULT 0`,
	"ADD b1 binary(3) DEFAULT 'a', ADD b2 blob NOT NULL, ADD b3 bit(5) DEFAULT b'101', ADD b4 bit NOT NULL, ADD j json, ADD p point",
	"ADD e1 enum('b','a ') NOT NULL, ADD e2 enum('b','it''s') DEFAULT 'it''s', ADD e3 set('p','q') NOT NULL, ADD e4 set('p','q') DEFAULT 'p,q'",
	"ADD t1 date DEFAULT '2020-02-29', ADD t2 datetime(3) DEFAULT '2020-01-02 03:04:05.6', ADD t3 time(1) NOT NULL, ADD t4 year NOT NULL, ADD t5 timestamp NULL",
	"ADD l1 varchar(3) CHARACTER SET latin1, ADD l2 char(2) COLLATE utf8mb4_bin, ADD l3 varchar(2) BINARY, ADD l4 tinytext CHARSET utf8",
	"DEFAULT CHARSET latin1, ADD l5 varchar(3) DEFAULT 'x'",
	"ADD l6 char DEFAULT 'y'",
	"COMMENT 'back' CHARACTER SET = utf8mb4",
	"DROP n3, DROP COLUMN d1",
	"ADD n3 varchar(2) DEFAULT 'n'",
	"RENAME COLUMN w TO w2, CHANGE n1 m1 bigint AFTER u",
	"MODIFY id bigint AUTO_INCREMENT, MODIFY a int, MODIFY v varchar(300), MODIFY c varchar(3), MODIFY d decimal(9,1), MODIFY b blob",
	"MODIFY e enum('x','y','zz') DEFAULT 'x', MODIFY s set('r','w','x'), MODIFY s3 longtext",
	"MODIFY d decimal(9,1) NOT NULL DEFAULT (1 + 1), MODIFY n2 bigint unsigned",
	"MODIFY c varchar(3) FIRST, ADD z int AFTER c, MODIFY a int AFTER z",
	"DROP INDEX by_u, DROP INDEX by_v",
	"DROP w2",
	"ADD last int DEFAULT 9, RENAME TO t2",
}

func TestDDLIsFollowedInPlace(t *testing.T) {
	for backlog, configs := range map[bool][]servers.Config{false: {withFiles, mariaDB}, true: {withGTIDs, mariaDB}} {
		onEach(t, configs, func(t *testing.T, config servers.Config) {
			f := newFollower(t, config, shapedTable)
			for i, clauses := range inPlace {
				f.exec(fmt.Sprintf("INSERT IGNORE INTO t(id, a, d) VALUES (%d, %[1]d, 0); ALTER TABLE t %s", i+2, clauses))
				if !backlog {
					f.requireLevel()
				}
			}
			f.exec("RENAME TABLE t2 TO t3, t3 TO t4; ALTER TABLE t4 ADD accent varchar(3) DEFAULT 'é€'; INSERT IGNORE INTO t4(id) VALUES (99)")
			if f.requireLevel(); f.tables[0].Name.Name != "t4" || len(f.tables[0].Indexes) != 1 || strings.Contains(string(f.checkpoint.SourceState), "followed") {
				t.Errorf("the table is %s with the indexes %v, and the source state %s", f.tables[0].Name, f.tables[0].Indexes, f.checkpoint.SourceState)
			}
		})
	}
}

func TestMariaDBsOwnDDL(t *testing.T) {
	f := newFollower(t, mariaDB, shapedTable)
	f.exec(`ALTER TABLE t ADD COLUMN IF NOT EXISTS a int DEFAULT 1, ADD IF NOT EXISTS id2 uuid, DROP IF EXISTS absent, DROP IF EXISTS c;
		SET STATEMENT lock_wait_timeout = 5 FOR ALTER ONLINE TABLE t NOWAIT CHANGE IF EXISTS u u2 int; CREATE OR REPLACE INDEX by_u ON t(u2)`)
	f.requireLevel()
}

func TestAlterInTwoPhases(t *testing.T) {
	f := newFollower(t, mariaDB, "CREATE TABLE t(id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 7, 8), (2, 7, 9)")
	const inTwoPhases = "SET binlog_alter_two_phase = ON; ALTER TABLE t "
	conn, err := f.Dial(t.Context())
	rig.Must(t, err)
	defer conn.Close()
	if _, err := conn.Query(t.Context(), inTwoPhases+"DROP b, ADD b int, ADD UNIQUE(a)"); err == nil {
		t.Fatal("the server took a unique index on equal values")
	}
	f.exec(inTwoPhases + "ADD c int DEFAULT 3, ALGORITHM = COPY")
	f.requireLevel()
}

func TestCommentsThatServersExecute(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFollower(t, config, idTable+"; INSERT INTO t VALUES (1)")
		f.exec("ALTER TABLE t ADD a int /*M! DEFAULT 1 */, ADD b int /*!50000 DEFAULT 2 */, ADD c int /*!99999 DEFAULT 3 */, ADD d int DEFAULT /*!4*/")
		f.requireLevel()
	})
}

func TestRebuildInAnotherTimeZone(t *testing.T) {
	f := newFollower(t, withGTIDs, `CREATE TABLE t(id int PRIMARY KEY, at timestamp NULL, day date AS (date(at)) STORED);
		SET time_zone = '+09:00'; INSERT INTO t(id, at) VALUES (1, '2024-05-02 03:00')`)
	f.exec("SET time_zone = '+00:00'; ALTER TABLE t ADD INDEX(at), ALGORITHM = COPY")
	rig.Expect(t, f, "SELECT day FROM t", "2024-05-01")
	if f.followAll(); len(f.lost) != 1 || !strings.Contains(f.lost[0], "time zone") {
		t.Errorf("got %q, though the statement changed a stored value", f.lost)
	}
}

// behindTemporary has a statement reach a temporary table t, in a session that logs such statements.
func behindTemporary(statement string) string {
	return "SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE t(a int, v int); " + statement
}

func TestDoubtfulDDL(t *testing.T) {
	const lax = "SET sql_mode = ''; "
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		cases := [][2]string{
			{"ALTER TABLE t ADD x datetime DEFAULT CURRENT_TIMESTAMP", "default that is computed"},
			{"ALTER TABLE t ADD x int DEFAULT (id + 1)", "default that is computed"},
			{"ALTER TABLE t ADD x int AUTO_INCREMENT UNIQUE", "AUTO_INCREMENT column x"},
			{"ALTER TABLE t ADD x int AS (id + 1) STORED", "generated column"},
			{"ALTER TABLE t ADD x decimal(3,1) DEFAULT 1.25", "what its old rows got"},
			{"ALTER TABLE t ADD x timestamp NULL DEFAULT '2020-01-01 00:00:00'", "what its old rows got"},
			{lax + "ALTER TABLE t ADD x date NOT NULL", "what its old rows got"},
			{lax + "ALTER TABLE t MODIFY a int NOT NULL", "replaced its NULLs"},
			{"SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH'; ALTER TABLE t MODIFY v varchar(9)", "sql_mode"},
			{"ALTER TABLE t MODIFY a smallint", "column a changed"},
			{"ALTER TABLE t MODIFY a decimal(12,1)", "column a changed"},
			{"ALTER TABLE t MODIFY v char(5)", "column v changed"},
			{"ALTER TABLE t MODIFY v varchar(5) CHARSET latin1", "column v changed"},
			{"ALTER TABLE t MODIFY e enum('y','x')", "column e changed"},
			{"ALTER TABLE t MODIFY id int AUTO_INCREMENT", "became AUTO_INCREMENT"},
			{"ALTER TABLE t CONVERT TO CHARACTER SET latin1", "character set"},
			{"ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY(id, a)", "its key"},
			{"ALTER TABLE t DROP id", "its key"},
			{"ALTER TABLE t PARTITION BY HASH(id) PARTITIONS 2; ALTER TABLE t TRUNCATE PARTITION p0", "partition"},
			{"ALTER TABLE t ADD FOREIGN KEY(a) REFERENCES t(id) ON DELETE CASCADE", "cascading foreign key"},
			{"SET sql_log_bin = 0; ALTER TABLE t ADD x int; SET sql_log_bin = 1; INSERT INTO t(id) VALUES (1)", "other columns"},
			{behindTemporary("TRUNCATE t"), "temporary table"},
			{behindTemporary("ALTER TABLE t DROP v, ADD v int"), "temporary table"},
			{"REPAIR TABLE t", "does not follow"},
			{"SET sql_log_bin = 0; DROP TABLE t; SET sql_log_bin = 1; CREATE TABLE t(id int PRIMARY KEY)", "gone: it was dropped"},
			{"DROP TABLE t", "gone: it was dropped"},
			{"CREATE TABLE t_new LIKE t; RENAME TABLE t TO t_old, t_new TO t", "gone: another table took its name"},
			{"RENAME TABLE t TO outside", "gone: it was renamed"},
		}
		f := newFollower(t, config, idTable)
		pattern, err := job.ParsePattern("t*")
		rig.Must(t, err)
		f.spec.Tables = []job.Pattern{pattern}
		for _, c := range cases {
			if strings.Contains(c[0], "CASCADE") && len(f.exec("SHOW VARIABLES WHERE Variable_name = 'innodb_native_foreign_keys' AND Value = 'OFF'")) > 0 {
				continue // this server logs cascades, so they change nothing
			}
			f.exec("DROP TABLE IF EXISTS t, t_old; CREATE TABLE t(id int PRIMARY KEY, a int, v varchar(5), e enum('x','y'))")
			f.start().exec(c[0])
			f.lost = nil
			if f.followAll(); len(f.lost) != 1 || !strings.Contains(f.lost[0], c[1]) {
				t.Errorf("%s: got %q, want %q", c[0], f.lost, c[1])
			}
		}
	})
}

func TestDDLAroundCascades(t *testing.T) {
	for sql, want := range map[string]string{
		"ALTER TABLE p ADD x int FIRST; ALTER TABLE c ADD y int FIRST, CHANGE p parent int; RENAME TABLE c TO child": "",
		"ALTER TABLE p RENAME COLUMN id TO number": "no longer has the column id",
		"RENAME TABLE p TO q":                      "whose changes cascade to it, was renamed",
		"ALTER TABLE c DROP FOREIGN KEY c_ibfk_1":  "lost the cascading foreign key",
	} {
		f := newFollower(t, mariaDB, "CREATE TABLE p(id int PRIMARY KEY); CREATE TABLE c(id int PRIMARY KEY, p int, FOREIGN KEY(p) REFERENCES p(id) ON DELETE CASCADE)")
		if f.exec(sql); want == "" {
			f.requireLevel()
		} else if f.followAll(); len(f.lost) != 1 || !strings.HasPrefix(f.lost[0], "c doubt") || !strings.Contains(f.lost[0], want) {
			t.Errorf("%s: got %q, want %q", sql, f.lost, want)
		}
	}
}

// Tables that join the stream between a statement's revisions and its second reading have yet to meet it.
func TestDDLIsActedOnOnceForEachTable(t *testing.T) {
	f := newFollower(t, withGTIDs, "CREATE TABLE a(id int); CREATE TABLE b(id int)")
	f.exec("RENAME TABLE a TO x, b TO y")
	joining := f.tables[1]
	f.tables = f.tables[:1]
	reshaped, ok := errors.AsType[*source.Reshaped](f.catchUp(ignore))
	if !ok {
		t.Fatal("the statement was missed")
	}
	f.tables, f.checkpoint.SourceState = []change.Table{reshaped.Revisions[0].Altered.After, joining}, reshaped.SourceState
	if f.requireLevel(); f.tables[0].Name.Name+f.tables[1].Name.Name != "xy" {
		t.Errorf("the tables are %s and %s", f.tables[0].Name, f.tables[1].Name)
	}
}

func TestChangeBeforeTheCopy(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		for _, sql := range []string{"DROP TABLE t", "ALTER TABLE t RENAME COLUMN id TO n", "ALTER TABLE t DROP PRIMARY KEY"} {
			f := newFixture(t, config, idTable)
			f.inspect()
			f.exec(sql)
			_, _, err := f.copyRanges([]change.Range{{Table: f.tables[0]}}, true)
			errs := []error{err, f.pin(t.Context())}
			if !strings.Contains(sql, "KEY") {
				_, err = f.source().Divide(t.Context(), f.id, f.tables, []bool{false}, 1)
				errs = append(errs, err)
			}
			if slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, source.ErrChanged) }) {
				t.Errorf("after %s: %v", sql, errs)
			}
		}
	})
}

func TestClausesThatChangeRowsUnseen(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		for clauses, rows := range map[string]string{
			"REORGANIZE PARTITION a, b INTO (PARTITION c VALUES IN (1, 3))": "1",
			"ADD x int DEFAULT 1, ALTER x SET DEFAULT 5":                    "1 | 5\n2 | 5",
			"ALTER COLUMN X DROP DEFAULT, ADD x int NOT NULL DEFAULT 1":     "1 | 0\n2 | 0",
		} {
			if strings.Contains(clauses, "ADD x") && config.Engine != servers.MariaDB {
				continue // MySQL refuses these
			}
			f := newFollower(t, config, idTable+" PARTITION BY LIST(id) (PARTITION a VALUES IN (1, 2), PARTITION b VALUES IN (3)); INSERT INTO t VALUES (1), (2)")
			f.exec("ALTER TABLE t " + clauses)
			rig.Expect(t, f, "SELECT * FROM t ORDER BY id", rows)
			if f.followAll(); len(f.lost) != 1 {
				t.Errorf("%s was followed in place, to the rows %q", clauses, format(f.rows))
			}
		}
	})
}
