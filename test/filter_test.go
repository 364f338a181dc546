package test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// maskKey is one that the rig looks for in all of Baton's output.
const maskKey = "opensesame-opensesame"

func hashed(value string) string {
	if value == servers.Null {
		return value
	}
	mac := hmac.New(sha256.New, []byte(maskKey))
	mac.Write([]byte(value))
	return hex.EncodeToString(mac.Sum(nil))
}

// filterColumn is a column with the values that rows take, and tests on it. Both lists are separated by " | ".
type filterColumn struct{ definition, values, tests string }

func (c filterColumn) name() string { return strings.Fields(c.definition)[0] }

var postgresFilterColumns = []filterColumn{
	{"n bigint", "0 | -1 | 5 | 10 | 9223372036854775807", "n > 0 | n IN (5, -1, 1.5) | n NOT IN (0, NULL) | 5 >= N | n = '10' | n IS DISTINCT FROM 5 | n <= price"},
	{"price numeric", "0.00 | -0.5 | 5.0 | 10.01 | 'NaN' | '-Infinity' | 1e30", "price BETWEEN -.5 AND 5 | price <> 10.010 | price > 99"},
	{"r real", "0.1 | 0.5 | 'NaN' | '-0' | 'Infinity'", "r = 0.1 | r > 0.1 | r <= 0"},
	{"d float8", "0.1 | 1e300 | 'NaN' | -2", "d IN (0.1, -2) | d < 1e299"},
	{"ok boolean", "true | false", "ok | ok IS NOT TRUE | ok = 'f' | (n > 0) IS FALSE"},
	{"region text", "'eu' | 'EU' | 'eu ' | 'éu' | '' | 'it''s' | 'a_b' | 'Zoo'",
		`region = 'eu' | region NOT IN ('éu', '', 'it''s') | region < 'f' | region LIKE 'e%' | region ILIKE '_U' | region NOT LIKE 'a\_%' | region = folded`},
	{"folded varchar(9)", "'eu' | 'EU' | 'Zoo'", "folded >= region | folded IS NOT DISTINCT FROM region"},
	{"code char(4)", "'eu' | 'us' | 'eu x'", "code = 'eu' | code IN ('us  ', 'x') | code LIKE 'eu' | code > 'eu'"},
	{"blind text COLLATE blind", "'eu' | 'ÉU' | 'us'", "blind = 'Eu' | blind > 'f'"},
	{"login citext", "'Ann' | 'ann' | 'Bob'", "login = 'ANN' | login IN ('bob', 'x') | login LIKE 'a%'"},
	{"mood mood", "'sad' | 'ok' | 'glad'", "mood = 'ok' | mood > 'sad'"},
	{"address inet", "'10.0.0.1' | '9.0.0.1'", "address < '10.0.0.0'"},
	{"day date", "'2024-01-01' | '2023-12-31' | 'infinity' | '0044-03-15 BC' | '12024-01-01'", "day >= DATE '2024-01-01' | day = 'infinity' | day < local"},
	{"local timestamp", "'2024-01-01' | '2024-01-01 00:00:00.5' | '-infinity' | '0045-01-01 BC'", "local > '2024-01-01' | local <= '2024-01-01T00:00:00.50'::timestamp"},
	{"at timestamptz", "'2024-01-01 00:00+00' | '2023-12-31 22:00+00' | '2023-12-31 21:59:59.999999+00'", "at >= '2024-01-01 00:00+02' | at = '2023-12-31 18:30-05:30'"},
	{"clock time", "'09:00' | '24:00' | '09:00:00.1'", "clock > '09:00:00'"},
	{"tenant uuid", "'a0000000-0000-0000-0000-000000000001' | '00000000-0000-0000-0000-000000000002'", "tenant = 'A0000000-0000-0000-0000-000000000001'"},
	{"raw bytea", `'\x' | '\x00ff' | '\x01'`, `raw > '\x00ff'`},
	{"pair pair", "'(,)' | '(1,)' | '(1,2)'", "pair IS NULL | pair IS NOT NULL"},
	{"big text", "repeat('a', 3000) | repeat('b', 3000)", "big LIKE 'a%' | big IS NULL"},
	{"email varchar(20)", "'ann@example.com' | 'bob@example.com'", "email <> 'ann@example.com'"},
}

var mysqlFilterColumns = []filterColumn{
	{"n bigint", "0 | -1 | 5 | 10 | 9223372036854775807", "n > 0 | n IN (5, -1, 1.5) | n NOT IN (0, NULL) | 5 >= N | n = '10' | NOT n <=> 5 | n <= price"},
	{"huge bigint unsigned", "0 | 18446744073709551615 | 18446744073709551614", "huge IN (-1, 18446744073709551615) | huge > n"},
	{"price decimal(8,2)", "0 | -0.5 | 5 | 10.01", "price BETWEEN -.5 AND 5 | price <> 10.010 | price > 10.005"},
	{"r float", "0.1 | 0.5 | 0", "r = 0.1 | r > 0.1"},
	{"d double", "0.1 | 1e300 | -2", "d IN (0.1, -2) | d < 1e299"},
	{"ok tinyint(1)", "0 | 1 | 2", "ok | ok IS NOT TRUE | ok = TRUE"},
	{"flags bit(3)", "0 | 1 | 5", "flags = b'101' | flags > 0 | NOT flags"},
	{"born year", "0 | 1999 | 2024", "born >= 2000"},
	{"region varchar(9)", "'eu' | 'EU' | 'eu ' | 'éu' | '' | 'it''s' | 'a_b' | 'Straße' | 'e\\0u'",
		`region = 'eu' | region NOT IN ('ÉU', '', 'it''s') | region = 'strasse' | region < 'f' | region LIKE 'e%' | region NOT LIKE 'A\_%' | region = other`},
	{"other text", "'eu' | 'Eu' | 'Zoo'", "other >= region | other <=> region"},
	{"padded varchar(4) COLLATE utf8mb4_general_ci", "'eu' | 'EU ' | 'ëu' | 'us'", "padded = 'eu' | padded LIKE 'eu'"},
	{"exact varchar(4) COLLATE utf8mb4_bin", "'eu' | 'EU' | 'eu '", "exact = 'eu' | exact LIKE 'e_'"},
	{"latin char(4) CHARSET latin1", "'ü' | 'y' | 'u'", "latin = 'y' | latin IN ('Ü', 'x')"},
	{"mood enum('sad','ok','2')", "'sad' | 'ok' | 3", "mood = 'OK' | mood IN ('2', 'sad')"},
	{"tags set('a','b')", "'' | 'a' | 'a,b'", "tags = 'a,b' | tags <> 'b,a'"},
	{"day date", "'2024-01-01' | '2023-12-31' | '0000-00-00'", "day >= DATE '2024-01-01' | day = '0000-00-00' | day < local | day IS NULL"},
	{"local datetime(1)", "'2024-01-01' | '2024-01-01 00:00:00.5' | '0000-00-00'", "local > '2024-01-01' | local IN ('2024-01-01 00:00:00.50', '2020-01-01') | local < '2024-01-01 00:00:00.51'"},
	{"at timestamp NULL", "'2024-01-01' | '2023-12-31 22:00:00' | '2023-12-31 21:59:59'", "at >= '2023-12-31 22:00:00' | at < '2040-01-01' | at > '1960-01-01'"},
	{"clock time(1)", "'09:00' | '-01:00' | '100:00:00.1'", "clock > '09:00:00' | clock IN ('-01:00:00', '100:00:00.10')"},
	{"raw varbinary(4)", "'' | X'00ff' | 'eu'", "raw > X'00ff' | raw = 'eu'"},
	{"big text", "repeat('a', 3000) | repeat('b', 3000)", "big LIKE 'A%' | big IS NULL"},
	{"email varchar(20)", "'ann@example.com' | 'bob@example.com'", "email <> 'ANN@example.com'"},
}

const postgresFilterTypes = `CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad'); CREATE TYPE pair AS (a int, b int)`

// filtered is tables with the same rows, each with a filter of its own. Every other table has its key hashed, and some have no key.
type filtered struct {
	t       *testing.T
	job     *rig.Job
	random  *rand.Rand
	columns []filterColumn
	filters []string
	session string // what a writer's session needs
	keys    int
	// lean is for a sink of another engine, which gets only the columns without odd values. The filters still read the others.
	lean bool
}

func pickOne(random *rand.Rand, list string) string {
	items := strings.Split(list, " | ")
	return items[random.IntN(len(items))]
}

// drawFilters uses every test once. With -full, and within one engine, each also stands alone.
func (f *filtered) drawFilters() {
	var tests []string
	for _, column := range f.columns {
		tests = append(tests, strings.Split(column.tests, " | ")...)
	}
	if f.filters = nil; *exhaustive && !f.lean {
		f.filters = slices.Clone(tests)
	}
	f.random.Shuffle(len(tests), func(i, j int) { tests[i], tests[j] = tests[j], tests[i] })
	for some := range slices.Chunk(tests, 4) {
		some = append(some, tests[:4-len(some)]...)
		form := pickOne(f.random, "%s AND %s OR %s AND %s | (%s OR %s) AND NOT (%s AND %s) | NOT (%s OR NOT (%s)) OR %s AND %s")
		f.filters = append(f.filters, fmt.Sprintf(form, some[0], some[1], some[2], some[3]))
	}
	f.filters = append(f.filters, pickOne(f.random, "id < 'k3' | id >= 'k5'"))
}

func (f *filtered) value(column filterColumn) string {
	if f.random.IntN(8) == 0 {
		return "NULL"
	}
	return pickOne(f.random, column.values)
}

func (f *filtered) insert() string {
	f.keys++
	values := []string{fmt.Sprintf("'k%d'", f.keys)}
	for _, column := range f.columns {
		values = append(values, f.value(column))
	}
	return "INSERT INTO TABLE VALUES (" + strings.Join(values, ", ") + ")"
}

func (f *filtered) write() string {
	row := fmt.Sprintf(" WHERE id = 'k%d'", 1+f.random.IntN(f.keys))
	switch f.random.IntN(8) {
	case 0:
		return f.insert()
	case 1:
		return "DELETE FROM TABLE" + row
	case 2:
		f.keys++
		return fmt.Sprintf("UPDATE TABLE SET id = 'k%d'%s", f.keys, row)
	}
	var settings []string
	for _, i := range f.random.Perm(len(f.columns))[:6] {
		settings = append(settings, f.columns[i].name()+" = "+f.value(f.columns[i]))
	}
	return "UPDATE TABLE SET " + strings.Join(settings, ", ") + row
}

// inAll makes one transaction of so many statements on every table.
func (f *filtered) inAll(count int, next func() string) string {
	statements := []string{f.session + "BEGIN"}
	for range count {
		statement := next()
		for i := range f.filters {
			statements = append(statements, strings.Replace(statement, "TABLE", fmt.Sprint("t", i), 1))
		}
	}
	return strings.Join(append(statements, "COMMIT"), "; ")
}

func (f *filtered) create(postgres bool) {
	var definitions []string
	for _, column := range f.columns {
		definitions = append(definitions, column.definition)
	}
	for i := range f.filters {
		key, keyless := "PRIMARY KEY", i%5 == 4 && !f.lean
		if keyless {
			key = "NOT NULL"
		}
		sql := fmt.Sprintf("CREATE TABLE t%d(id varchar(9) %s, %s)", i, key, strings.Join(definitions, ", "))
		if postgres {
			sql += fmt.Sprintf("; ALTER TABLE t%d ALTER big SET STORAGE EXTERNAL", i)
		}
		if postgres && (keyless || i%5 == 2) {
			sql += fmt.Sprintf("; ALTER TABLE t%d REPLICA IDENTITY FULL", i)
		}
		f.job.Source.Exec(f.t, sql)
	}
}

func (f *filtered) configure() {
	options := "mask_key: " + maskKey + "\ncolumns:\n  '*.email': {mask: hash}\n"
	where := "where:\n"
	for i, filter := range f.filters {
		if where += fmt.Sprintf("  t%d: %q\n", i, filter); i%2 == 1 {
			options += fmt.Sprintf("  t%d.id: {mask: hash}\n", i)
		}
	}
	if f.lean {
		options += "exclude_columns:\n"
		for _, column := range f.columns[:len(f.columns)-2] {
			options += "- '*." + column.name() + "'\n"
		}
	}
	f.job.Options = options + where
}

func (f *filtered) requireEqual(after string) {
	f.t.Helper()
	f.job.Wait()
	for i, filter := range f.filters {
		table := fmt.Sprint("t", i)
		want := f.job.Source.Exec(f.t, f.session+"SELECT id, email, big FROM "+table+" WHERE "+filter)
		for _, row := range want {
			if row[1] = hashed(row[1]); i%2 == 1 {
				row[0] = hashed(row[0])
			}
		}
		got := f.job.Sink.Dump(f.t, rig.Table{Schema: sourceSchema(f.job), Name: table, Columns: []string{"id", "email", "big"}})
		for _, rows := range []servers.Rows{got, want} {
			slices.SortFunc(rows, slices.Compare)
		}
		if !slices.EqualFunc(got, want, slices.Equal) {
			f.t.Errorf("after %s, %s WHERE %s has\n%.8q\nand should have\n%.8q", after, table, filter, got, want)
		}
	}
	if f.t.Failed() {
		f.t.FailNow()
	}
}

func TestAFilteredMaskedSinkEqualsTheSourcesOwnSelect(t *testing.T) {
	t.Parallel()
	for n, pair := range [][2]string{{"postgresql", "postgresql"}, {"mysql", "mysql"}, {"postgresql", "mysql"}, {"mysql", "postgresql"}, {"mariadb", "postgresql"}, {"postgresql", "doris"}} {
		t.Run(pair[0]+" to "+pair[1], func(t *testing.T) {
			lean := pair[0] != pair[1]
			if lean {
				onlyInFullRun(t)
			}
			t.Parallel()
			t.Logf("-seed=%d", *seed)
			job, postgres := rig.NewJob(t, rig.Source(t, pair[0]), rig.Sink(t, pair[1])), pair[0] == "postgresql"
			f := &filtered{t: t, job: job, random: rand.New(rand.NewPCG(*seed, uint64(n))), columns: mysqlFilterColumns, session: "SET sql_mode = '', time_zone = '+00:00'; "}
			f.lean = lean
			if postgres {
				f.columns, f.session = postgresFilterColumns, ""
				job.Source.Exec(t, postgresFilterTypes)
				createBlindCollation(t, job.Source)
			}
			f.drawFilters()
			f.create(postgres)
			job.Source.Exec(t, f.inAll(30, f.insert))
			f.configure()
			cluster := rig.NewCluster(t, rig.Options{})
			job.Grant() // which locks the tables
			load := rig.StartLoad(t, job.Source, 50*time.Millisecond, func() string { return f.inAll(2, f.write) })
			job.Start(cluster)
			load.Stop()
			f.requireEqual("the copy")

			job.Source.Exec(t, f.inAll(20, f.insert))
			for range 3 {
				job.Source.Exec(t, f.inAll(20, f.write))
			}
			f.requireEqual("the stream")
			if runs := job.CopyRuns(); runs != 1 {
				t.Errorf("there were %d copies", runs)
			}
			requireVerdict(t, job, "", 0, "equal")

			f.drawFilters()
			slices.Reverse(f.filters)
			f.configure()
			job.Start(cluster)
			job.Source.Exec(t, f.inAll(10, f.write))
			f.requireEqual("a change of the filters")

			if pair[1] == "doris" {
				return // the stand-in takes no UPDATE
			}
			for i := range 4 {
				job.Sink.Exec(t, "UPDATE "+inSink(job, fmt.Sprint("t", i))+" SET id = concat('x', left(id, 8))")
			}
			requireVerdict(t, job, "", 1)
			job.Do("verify", "--repair")
			f.requireEqual("a repair")
		})
	}
}
