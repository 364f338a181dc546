package translate_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/connector/mysql/statement"
	"github.com/baton-cdc/baton/internal/schema/translate"
	"github.com/baton-cdc/baton/internal/unfit"
	"github.com/baton-cdc/baton/test/servers"
)

func TestMain(m *testing.M) { os.Exit(servers.Main(m)) }

// Both engines get a table with every combination of these values. The flag is 0 or 1 in MySQL, and a boolean in PostgreSQL.
var values = map[string][]string{
	"n":    {"NULL", "-7", "0", "3", "2147483647"},
	"d":    {"NULL", "-0.50", "2.50"},
	"s":    {"NULL", "''", "' '", "'new'", "'NEW'", "'new '", "'néw'", "'a_b'", "'it''s'"},
	"day":  {"NULL", "'2019-12-31'", "'2020-01-01'"},
	"flag": {"NULL", "'0'", "'1'"},
}

var columnOrder = []string{"n", "d", "s", "day", "flag"}

func fill(t *testing.T, db *servers.Database, text, flag string) {
	t.Helper()
	rows := []string{""}
	for _, column := range columnOrder {
		var longer []string
		for _, row := range rows {
			for _, value := range values[column] {
				longer = append(longer, row+", "+value)
			}
		}
		rows = longer
	}
	for i, row := range rows {
		rows[i] = fmt.Sprintf("(%d%s)", i, row)
	}
	db.Exec(t, fmt.Sprintf("CREATE TABLE t (id int PRIMARY KEY, n int, d decimal(5,2), s varchar(9) %s, day date, flag %s); INSERT INTO t VALUES %s",
		text, flag, strings.Join(rows, ", ")))
}

func scope(from change.Engine, matching change.Matching) translate.Table {
	table := translate.Table{From: from, Columns: map[string]translate.Column{}}
	for name, kind := range map[string]change.Type{
		"n": {Kind: change.Int, Size: 32}, "d": {Kind: change.Decimal, Size: 5, Scale: 2}, "s": {Kind: change.Text, Size: 9},
		"day": {Kind: change.Date}, "flag": {Kind: change.Bool},
	} {
		column := translate.Column{Name: name, Source: kind, Sink: kind, UTF8: true}
		if name == "s" {
			column.Matching = matching
		}
		if name == "flag" && from == change.MySQL {
			column.Source = change.Type{Kind: change.Int, Size: 8}
		}
		table.Columns[name] = column
	}
	return table
}

// requireSameVerdicts allows the sink to accept more only among texts that are not ASCII, and only if lenient is set.
func requireSameVerdicts(t *testing.T, source, sink *servers.Database, original, translated string, lenient bool) {
	t.Helper()
	const verdicts = "SELECT CASE WHEN NOT (%s) THEN 'refused' ELSE 'accepted' END, n, d, s, day FROM t ORDER BY id"
	atSource, atSink := source.Exec(t, fmt.Sprintf(verdicts, original)), sink.Exec(t, fmt.Sprintf(verdicts, translated))
	refused := 0
	for i, row := range atSource {
		if atSink[i][0] == "refused" {
			refused++
		}
		if row[0] != atSink[i][0] && (!lenient || row[3] != "néw" || row[0] == "accepted") {
			t.Fatalf("%s\nbecame %s\nand the row %q is %s at the source only", original, translated, row[1:], row[0])
		}
	}
	if refused == 0 {
		t.Errorf("%s became %s, which refuses no row", original, translated)
	}
}

func TestChecksFromMySQLJudgeRowsAsTheSourceDoes(t *testing.T) {
	conditions := []string{
		"n BETWEEN 1 AND 5 OR n IN (7, -7) AND NOT d = 2.5", "n + n > d * 2 - 1", "n % 2 = 0", "abs(n) < 5", "n NOT IN (0, 3)", "n NOT BETWEEN -1 AND 1",
		"s IN ('new', 'it''s')", "s <> ''", "s <> 'NEW'", "s LIKE 'n%'", `s NOT LIKE 'a\\_%'`, "char_length(trim(s)) > 0", "length(s) <= 3",
		"day >= '2020-01-01'", "flag AND flag", "NOT flag OR n > 0", "flag IN (0) XOR n IS NULL", "(n IS NULL) + (d IS NULL) = 1", "n <=> 3",
		"CASE WHEN flag THEN d > 0 WHEN n = 0 THEN s = 'new' ELSE 1 END = 1", "coalesce(n, d, 0) > 0", "ifnull(s, 'new') = 'new'", "if(n > 0, d, -1) > 0",
	}
	sink := servers.Shared(t, servers.PostgreSQL).Database(t)
	fill(t, sink, "", "boolean")
	for _, c := range []struct {
		engine    servers.Engine
		collation string
	}{{servers.MySQL, "utf8mb4_0900_ai_ci"}, {servers.MySQL, "utf8mb4_bin"}, {servers.MariaDB, "utf8mb4_general_ci"}} {
		source := servers.Shared(t, c.engine).Database(t)
		fill(t, source, "COLLATE "+c.collation, "tinyint(1)")
		shown := source.Exec(t, fmt.Sprintf("CREATE TABLE shown (n int, d decimal(5,2), s varchar(9) COLLATE %s, day date, flag tinyint(1), CHECK (%s)); SHOW CREATE TABLE shown",
			c.collation, strings.Join(conditions, "), CHECK (")))
		checks := statement.ReadParts(shown[0][1], "").Checks
		if len(checks) != len(conditions) {
			t.Fatalf("read %d checks from %s", len(checks), shown[0][1])
		}
		matching := change.MatchingOf(c.collation)
		for _, check := range checks {
			translated, err := scope(change.MySQL, matching).Check(check.Condition)
			if err != nil {
				t.Fatalf("%s: %v", check.Condition, err)
			}
			requireSameVerdicts(t, source, sink, check.Condition, translated, matching.ASCIIOnly)
		}
	}
}

func TestChecksFromPostgreSQLJudgeRowsAsTheSourceDoes(t *testing.T) {
	source, sink := servers.Shared(t, servers.PostgreSQL).Database(t), servers.Shared(t, servers.MySQL).Database(t)
	fill(t, source, "", "boolean")
	fill(t, sink, "COLLATE utf8mb4_0900_bin", "tinyint(1)")
	for _, condition := range []string{
		"n BETWEEN 1 AND 5 OR n IN (7, -7) AND NOT d = 2.5", "n::bigint + n > d * 2 - 1", "n % 2 = 0", "d > -0.25", "n NOT IN (0, 3)",
		"s IN ('new', 'it''s')", "s NOT IN ('NEW', 'néw')", "s <> ''", "s LIKE 'n%'", `s NOT LIKE 'a\_%'`, "length(trim(s)) > 0", "octet_length(s) <= 3",
		"day >= '2020-01-01'", "flag", "flag IS NOT TRUE OR n > 0", "num_nonnulls(n, d) = 1", "n IS DISTINCT FROM 3", "(n IS NULL) = (d IS NULL)",
		"CASE WHEN flag THEN d > 0 WHEN n = 0 THEN s = 'new' ELSE true END", "coalesce(d, 0) > 0",
	} {
		shown := source.Exec(t, "ALTER TABLE t DROP CONSTRAINT IF EXISTS k, ADD CONSTRAINT k CHECK ("+condition+") NOT VALID;"+
			"SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint WHERE conname = 'k'")[0][0]
		translated, err := scope(change.Postgres, change.Matching{}).Check(shown)
		if err != nil {
			t.Fatalf("%s: %v", shown, err)
		}
		requireSameVerdicts(t, source, sink, shown, translated, false)
	}
}

func TestWhatCouldMeanSomethingElseIsNotTranslated(t *testing.T) {
	for from, conditions := range map[change.Engine][]string{
		change.MySQL: {
			"`n` / 2 > 1", "`n` % `d` = 0", "`s` > 'a'", "`s` = 'é'", "regexp_like(`s`,'^a')", "`s` regexp 'a'", "`s` = 1", "`s`", "`day` > '2020-02-30'",
			"`day` > 20200101", "`other` > 0", "json_valid(`s`)", "`s` like `s`", "`n` > 0); DROP TABLE t; --", "`s` = 'open", "", "if(`n`)", "mod(`n`)",
		},
		change.Postgres: {"(s)::text ~ 'a'::text", "(s)::text < 'b'::text", "(d)::integer = 2", "(s)::character varying(2) = 'a'", "n = ANY ('{1}'::integer[])", "public.f(n)", "day < CURRENT_DATE"},
	} {
		for _, condition := range conditions {
			if translated, err := scope(from, change.MatchingOf("utf8mb4_general_ci")).Check(condition); err == nil {
				t.Errorf("%s became %s", condition, translated)
			}
		}
	}
}

func TestZeroDateDefaultsAreMappedAsValuesAre(t *testing.T) {
	column := translate.Column{Source: change.Type{Kind: change.Timestamp}, Sink: change.Type{Kind: change.Timestamp}}
	for action, want := range map[unfit.Action]string{unfit.Nearest: "'0001-01-01 00:00:00'", unfit.ToNull: "", unfit.Stop: ""} {
		got, err := translate.Default(change.MySQL, "'0000-00-00 00:00:00'", column, unfit.Policy{unfit.ZeroDate: action})
		if got != want || (err != nil) != (action == unfit.Stop) {
			t.Errorf("with %s it became %q, %v", action, got, err)
		}
	}
}
