package mysqlsource_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/fault"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

func TestStatementFormatWriteToAnotherTable(t *testing.T) {
	const asStatement = "SET binlog_format = STATEMENT, time_zone = '+01:00', lc_time_names = 'de_DE'; "
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, `CREATE TABLE t(n int); CREATE TABLE plain(n int UNIQUE); CREATE TABLE wired(n int);
			CREATE TRIGGER pass AFTER INSERT ON wired FOR EACH ROW INSERT INTO t VALUES (NEW.n);
			CREATE FUNCTION sneak() RETURNS int DETERMINISTIC BEGIN INSERT INTO t VALUES (0); RETURN NULL; END;
			CREATE VIEW calling AS SELECT sneak() AS n; CREATE VIEW same AS SELECT n FROM t`)
		pattern, err := job.ParsePattern("t")
		rig.Must(t, err)
		f.spec.Tables = []job.Pattern{pattern}
		f.start()

		far := rig.NewMySQL(t, f.Server)
		far.Exec(t, "CREATE TABLE plain(n int); "+asStatement+"INSERT INTO plain VALUES (ABS(1)), (HOUR(NOW()))")
		f.exec("INSERT INTO t VALUES (1)")
		expect(t, f.inserted(), "1")
		if config.Engine == servers.MySQL { // only its log says that this reached the job's database
			far.Exec(t, "CREATE TRIGGER pass AFTER INSERT ON plain FOR EACH ROW INSERT INTO "+f.Name+".t VALUES (0); "+asStatement+"INSERT INTO plain VALUES (1)")
			expectStop(t, f.catchUp(ignore), "statement format", far.Name+".plain")
		}

		f.start().exec(asStatement + `INSERT INTO plain(n) VALUE (CAST(CONCAT('1', '') AS DECIMAL(3))) ON DUPLICATE KEY UPDATE n = VALUES(n);
			REPLACE INTO plain (n) SELECT COUNT(*) + COALESCE(BIT_XOR(CRC32(n)), 0) % 9 FROM t WHERE n IN (1) AND (PI() > 3);
			UPDATE plain, plain AS p SET plain.n = NULL; INSERT INTO wired VALUES (2)`)
		expectStop(t, f.catchUp(ignore), ".plain in statement format", "GRANT TRIGGER")
		f.exec(fmt.Sprintf("GRANT TRIGGER, EXECUTE ON %s.* TO %s", f.Name, f.Role()))
		expectStop(t, f.catchUp(ignore), "a trigger of "+f.Name+".wired")

		for sql, want := range map[string]string{
			"INSERT INTO plain VALUES (sneak())":               "the stored function sneak",
			"UPDATE plain SET n = " + f.Name + ".`sneak` ()":   "the stored function " + f.Name + ".sneak",
			"INSERT INTO plain SELECT (SELECT n FROM calling)": "the view " + f.Name + ".calling",
			"INSERT INTO same VALUES (3)":                      "the view " + f.Name + ".same",
		} {
			f.start().exec(asStatement + sql)
			expectStop(t, f.catchUp(ignore), "statement format", want)
		}
	})
}

func TestStatementFormatStopNamesAResyncThatIsEnough(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, `CREATE TABLE a(n int); CREATE TABLE b(n int); CREATE TABLE wired(n int); INSERT INTO b VALUES (1);
			CREATE TRIGGER pass AFTER INSERT ON wired FOR EACH ROW INSERT INTO b VALUES (NEW.n);
			CREATE FUNCTION sneak() RETURNS int DETERMINISTIC BEGIN INSERT INTO b VALUES (0); RETURN NULL; END`)
		write := func(sql string) error {
			f.start().exec("SET binlog_format = STATEMENT; " + sql)
			return f.catchUp(ignore)
		}
		const onlyA = "copy the table again with `baton resync JOB "
		expectStop(t, write("INSERT INTO a VALUES (1)"), fault.Resync.String()+"; if "+f.Name+".a has no trigger", "GRANT TRIGGER", onlyA+f.Name+".a`")
		f.exec(fmt.Sprintf("GRANT TRIGGER ON %s.* TO %s", f.Name, f.Role()))
		expectStop(t, f.catchUp(ignore), "ROW, and "+onlyA+f.Name+".a`")
		f.tables = f.tables[1:] // as during that resync
		rig.Must(t, f.catchUp(ignore))

		for _, sql := range []string{"INSERT INTO wired VALUES (1)", "INSERT INTO a VALUES (sneak())", "UPDATE a, b SET a.n = 5, b.n = 5", "DO sneak()"} {
			expectStop(t, write(sql), "ROW, and "+fault.Resync.String())
			f.tables = nil // each has been resynced by name
			rig.Must(t, f.catchUp(ignore))
		}
	})
}

func TestAdviceForPtTableChecksum(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, "CREATE TABLE t(n int)")
		percona := rig.NewMySQL(t, f.Server)
		for _, step := range []struct {
			sql     string
			advised bool
		}{
			{"GRANT SELECT ON " + percona.Name + ".* TO " + f.Role(), false},
			{"CREATE TABLE checksums(this_crc char(40))", true},
			{"GRANT TRIGGER ON " + percona.Name + ".* TO " + f.Role(), false},
		} {
			percona.Exec(t, step.sql)
			advised := slices.ContainsFunc(f.inspect(), func(found fault.Finding) bool {
				return found.Advice && strings.HasPrefix(found.Fix.String(), "GRANT TRIGGER ON `"+percona.Name+"`.*")
			})
			if advised != step.advised {
				t.Errorf("after %s: advised is %v", step.sql, advised)
			}
		}
		f.start().exec("SET binlog_format = STATEMENT; REPLACE INTO " + percona.Name + ".checksums SELECT COALESCE(BIT_XOR(CRC32(n)), 0) FROM t")
		rig.Must(t, f.catchUp(ignore))
	})
}
