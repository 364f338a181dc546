package statement

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var kindNames = map[Kind]string{
	Write: "write", Truncate: "truncate", ReplaceRows: "rows", Edit: "edit", Redefine: "redefine", Rename: "rename",
	Drop: "drop", DropIndex: "index", DropConstraint: "constraint", AddCascade: "cascade",
}

var effects = map[string]string{
	"/* app */ TRUNCATE TABLE `a``b`.`t.u`":                    "truncate a`b.t.u",
	"SET STATEMENT lock_wait_timeout=1 FOR truncate t -- x":    "truncate db.t",
	"/*!40000 DROP TABLE IF EXISTS a, other . b */":            "drop db.a, drop other.b",
	"DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t":             "",
	"DROP SCHEMA IF EXISTS db":                                 "drop db.",
	"DROP INDEX `PRIMARY` ON t":                                "index db.t PRIMARY",
	"CREATE OR REPLACE TABLE t(a int, b int)":                  "drop db.t",
	"CREATE OR REPLACE UNIQUE INDEX u ON t(a)":                 "index db.t u",
	"CREATE OR REPLACE VIEW v AS SELECT a, b FROM t":           "",
	"CREATE TRIGGER x AFTER INSERT ON u FOR EACH ROW DELETE t": "",
	"CREATE TABLE t LIKE u":                                    "drop db.t",
	"CREATE TABLE IF NOT EXISTS t(a int)":                      "",
	"ANALYZE TABLE t":                                          "",
	"GRANT SELECT ON t TO u":                                   "",
	"RESTORE o.t":                                              "redefine db.RESTORE, redefine db.o, redefine o.t",
	"RENAME TABLE t TO old, x.new TO t":                        "rename db.t db.old, rename x.new db.t",

	"ALTER TABLE t ADD INDEX i(a, b), ADD UNIQUE(engine), ALTER a SET DEFAULT ', DROP b', LOCK=NONE": "",
	"ALTER TABLE t ENGINE=InnoDB AUTO_INCREMENT=5":                                                   "",
	"ALTER TABLE t COMMENT 'x' ENGINE MyISAM":                                                        "redefine db.t",
	"ALTER TABLE t REORGANIZE PARTITION a, b INTO (PARTITION c VALUES LESS THAN (9))":                "",
	"ALTER TABLE t ADD CONSTRAINT k FOREIGN KEY(a) REFERENCES p(id) ON DELETE RESTRICT":              "",
	"ALTER TABLE t ADD CONSTRAINT k FOREIGN KEY(a) REFERENCES p(id) ON UPDATE CASCADE":               "cascade db.t",
	"ALTER TABLE t ADD COLUMN c int REFERENCES p(id)":                                                "edit db.t",
	"ALTER TABLE t ADD CONSTRAINT k PRIMARY KEY(a)":                                                  "redefine db.t",
	"ALTER TABLE t DROP FOREIGN KEY k, DROP KEY IF EXISTS i":                                         "constraint db.t k, index db.t i",
	"ALTER TABLE t ADD KEY(a), ADD `index` int":                                                      "edit db.t",
	"ALTER TABLE t DROP INDEX engine":                                                                "index db.t engine",
	"ALTER TABLE t RENAME COLUMN a TO b":                                                             "edit db.t",
	"ALTER TABLE t CONVERT TO CHARACTER SET latin1":                                                  "redefine db.t",
	"ALTER TABLE t WAIT 5 SOME FUTURE CLAUSE":                                                        "redefine db.t",
	"ALTER TABLE x RENAME t":                                                                         "rename db.x db.t",
	"ALTER IGNORE TABLE t ADD UNIQUE(a)":                                                             "rows db.t",
	"ALTER TABLE t TRUNCATE PARTITION a":                                                             "rows db.t",
	"ALTER TABLE x EXCHANGE PARTITION a WITH TABLE t":                                                "rows db.x, rows db.t",

	"INSERT LOW_PRIORITY IGNORE INTO x SELECT * FROM t":                             "write db.x",
	"replace t set a = 1":                                                           "write db.t",
	"LOAD DATA INFILE 'table' REPLACE INTO TABLE o.t":                               "write o.t",
	"UPDATE x a LEFT JOIN (t, u) ON f(a.set, 2) JOIN (SELECT 1 FROM y) s SET a.b=1": "write db.x, write db.t, write db.u",
	"WITH c AS (SELECT 1) DELETE a.* FROM t a, x WHERE a.id IN (SELECT id FROM y)":  "write db.t, write db.x",
}

func TestEffects(t *testing.T) {
	for sql, want := range effects {
		var got []string
		for _, effect := range Read(sql, "db", Mode{}).Effects {
			if effect.Kind == Rename {
				effect.Object = effect.To.String()
			}
			got = append(got, strings.TrimSpace(fmt.Sprintln(kindNames[effect.Kind], effect.Table, effect.Object)))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s\ngot %q, want %q", sql, got, want)
		}
	}
}

func TestBackslashesFollowTheMode(t *testing.T) {
	const sql = `ALTER TABLE t COMMENT 'a\', DROP b -- '`
	if len(Read(sql, "db", Mode{}).Effects) != 0 || len(Read(sql, "db", Mode{NoBackslashEscapes: true}).Effects) != 1 {
		t.Error("the string was taken to end in the wrong place")
	}
}

func TestNoStatementIsUnreadable(t *testing.T) {
	pieces := strings.Fields(`ALTER TABLE DROP UPDATE DELETE FROM JOIN RENAME ADD CONSTRAINT KEY DEFAULT MODIFY CHANGE COLUMN b COLLATE /*! /* */ ( ) , . ' " \ -- # t ` + "` `t`")
	rapid.Check(t, func(t *rapid.T) {
		sql := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), " ")
		ReadCreate(sql, "db")
		if found := Read("CREATE PROCEDURE "+sql, "db", Mode{}); len(found.Effects) > 0 {
			t.Fatalf("a procedure's body has the effects %v", found.Effects)
		}
		for _, verb := range []string{"", "ALTER TABLE ", "ALTER TABLE t ADD c int ", "UPDATE ", "DROP TABLE "} {
			Read(verb+sql, "db", Mode{})
		}
	})
}
