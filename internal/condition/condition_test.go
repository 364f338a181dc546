package condition_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/condition"
)

// That a filter means what its source does is tested against the servers, in the package test.

func tableOf(engine change.Engine) *change.Table {
	column := func(name string, kind change.Kind, native string) change.Column {
		c := change.Column{Name: name, Type: change.Type{Kind: kind}, Native: change.Native{Type: native}}
		if engine == change.MySQL && kind == change.Text {
			c.Native.Collation = "utf8mb4_0900_ai_ci"
		}
		return c
	}
	table := &change.Table{Engine: engine, Columns: []change.Column{
		column("s", change.Text, "text"), column("n", change.Int, "int"), column("day", change.Date, "date"), column("at", change.Instant, "timestamp"),
		column("mood", change.Text, "enum('a')"), column("born", change.Int, "year"), column("Odd", change.Float, "float(4,2)"), column("doc", change.JSON, "json"),
	}}
	table.Columns[2].NotNull = true
	return table
}

func bind(engine change.Engine, sql string) (*condition.Filter, error) {
	expr, err := condition.Parse(engine, sql)
	if err != nil {
		return nil, err
	}
	return condition.Bind(expr, tableOf(engine))
}

func TestWhatCannotBeJudgedExactlyIsRefused(t *testing.T) {
	for engine, refusals := range map[change.Engine]map[string]string{
		change.Postgres: {
			"n > 0; DROP TABLE t":           `expected AND, OR or the end at "; DROP`,
			"n > 0 -- all":                  "expected AND, OR or the end",
			"n > 0) OR (1":                  "expected AND, OR or the end",
			"WHERE n > 0":                   "leave out the word WHERE",
			"s = 'a":                        "the quote at character 5 is not closed",
			"n >":                           "the condition ends where",
			"n IN ()":                       "expected a column or a constant",
			"n + 1 > 2":                     `at "+ 1 > 2"`,
			"n IN (SELECT 1)":               "a subquery",
			"lower(s) = 'a'":                "lower is a function",
			"day > CURRENT_DATE":            "CURRENT_DATE is a function",
			"t.n > 0":                       "without its table's name",
			"1 = 1":                         "write TRUE or FALSE",
			"odd > 0":                       `write "Odd" in double quotes`,
			"s = 1":                         "text in single quotes",
			"s = 'a'::citext":               "leave the cast out",
			"n LIKE '1%'":                   "only for text",
			`s LIKE 'a\'`:                   "ends in a backslash",
			"n = s":                         "cannot be compared exactly with column s",
			"at > day":                      "cannot be compared exactly with column day",
			"at > 'today'":                  "a fixed time",
			"day > '2023-02-29'":            "no such time",
			"day > '2024-01-01 10:00'":      "cannot have a time of day",
			"doc = '1'":                     "only IS NULL",
			strings.Repeat("(", 5000) + "n": "nested more than",
		},
		change.MySQL: {
			`s = "a"`:        "depends on MySQL's sql_mode",
			`s = 'a\nb'`:     "depends on MySQL's sql_mode",
			"n > 0 || n < 0": "expected AND, OR or the end",
			"n > 1e3":        "a plain number",
			"n = '1x'":       "a plain number",
			"day IS NULL":    "the zero date",
			"mood > 'a'":     "use = or IN",
			"mood = 1":       "text in single quotes",
			"born = 24":      "four digits",
			"odd = 1":        "only roughly",
		},
	} {
		for sql, want := range refusals {
			if _, err := bind(engine, sql); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s, %.40s: got %v, want %q", engine, sql, err, want)
			}
		}
	}
}

func TestTheSourceIsAskedOnceAndOnlyWhereItsCollationDecides(t *testing.T) {
	filter, err := bind(change.MySQL, "s IN ('eu', 'us') OR s LIKE '%.org'")
	if err != nil {
		t.Fatal(err)
	}
	var asked []string
	ask := func(_ *condition.Test, values change.Row) (bool, error) {
		asked = append(asked, string(values.At(0).Data))
		return true, nil
	}
	for _, value := range []string{"eu", "EU", "EU", "asia", "a.org", "a.com", "A.ORG", "éu", "éu"} {
		met, err := filter.Match([]change.Value{{Data: []byte(value)}}, ask)
		if err != nil || met == (value == "asia" || value == "a.com") {
			t.Errorf("%s: got %t, %v", value, met, err)
		}
	}
	if got := fmt.Sprint(asked); got != "[EU A.ORG éu]" {
		t.Errorf("the source was asked about %s", got)
	}
}

// marks is a dialect whose output shows what came from where.
type marks struct{}

func (marks) Column(*change.Column) string                    { return "c" }
func (marks) Operator(_ *change.Column, symbol string) string { return symbol }
func (marks) Text(string) string                              { return "t" }
func (marks) Bytes([]byte) string                             { return "b" }

func FuzzNoTextIsPastedIntoSQL(f *testing.F) {
	for _, seed := range []string{"s = 'a''; --' OR NOT (n BETWEEN -1 AND .5)", "`n` <=> b'1' AND s NOT IN ('x', NULL, s)", `at < DATE '2024-01-01' AND "doc" IS NOT NULL`, "n IS NOT TRUE"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, engine := range []change.Engine{change.Postgres, change.MySQL} {
			filter, err := bind(engine, sql)
			if err != nil {
				continue
			}
			if spelled := filter.SQL(marks{}); strings.Trim(spelled, "ABCDEFGHIJKLMNOPQRSTUVWXYZ ctbe0123456789.,+-()<=>") != "" || strings.Contains(spelled, "--") {
				t.Errorf("%q became %q", sql, spelled)
			}
		}
	})
}
