package mysqlsource_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/test/rig"
	"github.com/baton-cdc/baton/test/servers"
)

// sample is a value as SQL spells it, and the bytes that it must have in a row.
type sample struct{ columnType, literal, want string }

var commonSamples = []sample{
	{"tinyint", "-128", "-128"}, {"tinyint unsigned", "255", "255"}, {"smallint", "-32768", "-32768"},
	{"mediumint", "-8388608", "-8388608"}, {"mediumint unsigned", "16777215", "16777215"},
	{"year", "0", "0"}, {"year", "2155", "2155"}, {"int unsigned", "4294967295", "4294967295"},
	{"int(8) zerofill", "42", "42"}, {"int(8) zerofill", "0", "0"}, {"bigint", "-9223372036854775808", "-9223372036854775808"},
	{"bigint unsigned", "18446744073709551615", "18446744073709551615"},
	{"decimal(10,2) zerofill", "0.5", "0.50"}, {"decimal(5,5)", "-0.00001", "-0.00001"}, {"decimal(9,0)", "0", "0"},
	{"decimal(65,30)", "-12345678901234567890123456789012345.000000000100000000020000000003", "-12345678901234567890123456789012345.000000000100000000020000000003"},
	{"float", "16777215", "1.6777215e+07"}, {"float", "1.17549435e-38", "1.1754944e-38"}, {"float(7,2) zerofill", "1.1", "1.1"},
	{"double", "1.7976931348623157e308", "1.7976931348623157e+308"}, {"double", "5e-324", "5e-324"}, {"double(9,3)", "0.3", "0.3"},
	{"bit(1)", "1", "1"}, {"bit(10)", "5", "0000000101"}, {"bit(64)", "1 << 63", "1" + strings.Repeat("0", 63)},
	{"date", "'2021-00-00'", "2021-00-00"}, {"date", "'9999-12-31'", "9999-12-31"}, {"date", "'2021-02-31'", "2021-02-31"},
	{"datetime", "'0001-01-01 00:00:00'", "0001-01-01 00:00:00"}, {"datetime(6)", "0", "0000-00-00 00:00:00.000000"},
	{"datetime(3)", "'9999-12-31 23:59:59.009'", "9999-12-31 23:59:59.009"},
	{"timestamp null", "'2021-01-01 05:30:00'", "2021-01-01 00:00:00+00"}, {"timestamp(1) null", "0", "0000-00-00 00:00:00.0+00"},
	{"timestamp(5) null", "'2038-01-19 08:44:07.99999'", "2038-01-19 03:14:07.99999+00"},
	{"time", "'-838:59:59'", "-838:59:59"}, {"time(2)", "'-00:00:00.25'", "-00:00:00.25"}, {"time(3)", "'-01:00:01.001'", "-01:00:01.001"},
	{"time(6)", "'100:00:00.000001'", "100:00:00.000001"}, {"time(5)", "'-00:00:01.5'", "-00:00:01.50000"},
	{"char(5)", "'a  '", "a"}, {"char(255)", "REPEAT('😀', 255)", strings.Repeat("😀", 255)}, {"char(0)", "''", ""},
	{"varchar(5)", `'a\0 '`, "a\x00 "}, {"varchar(300)", "REPEAT('é', 300)", strings.Repeat("é", 300)},
	{"tinytext", "''", ""}, {"longtext", "'x'", "x"}, {"char(3) charset utf32", "'😀 '", "😀"}, {"char(3) charset ucs2", "'Ġ'", "Ġ"},
	{"varchar(9) charset latin1", "X'80819fe9'", "€\u0081Ÿé"},
	{"binary(4)", "X'0100'", "\x01\x00\x00\x00"}, {"binary(2)", "'  '", "  "}, {"varbinary(4)", "X'ff00'", "\xff\x00"}, {"mediumblob", "X'00'", "\x00"},
	{"enum('2','1','x,y')", "'1'", "1"}, {"enum('a')", "'invalid'", ""}, {"enum('a','😀')", "2", "😀"}, {"enum('é') charset latin1", "1", "é"},
	{"enum('é','b') charset utf16", "1", "é"}, {"set('r','w','x')", "'x,r'", "r,x"}, {"set('r')", "''", ""}, {"set('é','b') charset ucs2", "3", "é,b"},
	{"point", "POINT(0, 0)", "\x00\x00\x00\x00\x01\x01" + strings.Repeat("\x00", 19)},
	{"int invisible", "7", "7"}, {"int AS (c0 + 1) VIRTUAL", "DEFAULT", "-127"}, {"varchar(9) AS (CONCAT(c0, ')')) STORED", "DEFAULT", "-128)"},
	{"text", "NULL", "NULL"},
}

var ownSamples = map[servers.Engine][]sample{
	servers.MySQL: {
		{"json", "JSON_OBJECT('d', 3e0, 'm', CAST(2.50 AS DECIMAL(4,2)), 'u', 18446744073709551615)", `{"d": 3.0, "m": 2.50, "u": 18446744073709551615}`},
		{"json", "'null'", "null"}, {"json", `'[true, false, -1, 70000, -5000000000, {}, [], "<\\"\\u0001\\u000b\\n\\u007f/é"]'`, `[true, false, -1, 70000, -5000000000, {}, [], "<\"\u0001\u000b\n` + "\x7f" + `/é"]`},
		{"json", "JSON_ARRAY(DATE'2020-01-02', TIME'-20:00:01.5', TIMESTAMP'2020-01-02 03:04:05', X'ff')", `["2020-01-02", "-20:00:01.500000", "2020-01-02 03:04:05.000000", "base64:type15:/w=="]`},
		{"json", "JSON_ARRAY(CAST(REPEAT('a', 58) AS BINARY))", `["base64:type15:` + strings.Repeat("YWFh", 19) + `\nYQ=="]`},
		{"json", "JSON_OBJECT('big', REPEAT('x', 70000), 'n', 70000)", `{"n": 70000, "big": "` + strings.Repeat("x", 70000) + `"}`},
		{"int, INDEX ((c0 * 2))", "1", "1"},
	},
	servers.MariaDB: {
		{"json", `'{"a" :1}'`, `{"a" :1}`},
		{"uuid", "'123E4567-e89b-12d3-a456-426655440000'", "123e4567-e89b-12d3-a456-426655440000"},
		{"uuid", "'018f4567-e89b-72d3-a456-426655440001'", "018f4567-e89b-72d3-a456-426655440001"},
		{"uuid", "'00000000-0000-0000-0000-000000000000'", "00000000-0000-0000-0000-000000000000"},
		{"inet6", "'2001:db8::'", "2001:db8::"}, {"inet6", "'::ffff:1.2.3.4'", "::ffff:1.2.3.4"}, {"inet4", "'10.0.0.0'", "10.0.0.0"},
		{"text compressed", "REPEAT('é', 500)", strings.Repeat("é", 500)}, {"varchar(255) compressed charset latin1", "'short'", "short"},
		{"blob compressed", "''", ""}, {"text unique", "'hashed'", "hashed"},
	},
}

func TestEveryTypeIsTheSameByCopyAndByLog(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		samples := slices.Concat(commonSamples, ownSamples[config.Engine])
		f := newFixture(t, config, "DO 0")
		if strings.HasPrefix(f.exec("SELECT VERSION()")[0][0], "9.") {
			samples = append(samples, sample{"vector(2)", "TO_VECTOR('[1, 2]')", "\x00\x00\x80\x3f\x00\x00\x00\x40"}, sample{"text charset latin1", "'é'", "é"})
		}
		var columns, names, literals []string
		for i, s := range samples {
			name := fmt.Sprint("c", i)
			columns, names, literals = append(columns, name+" "+s.columnType), append(names, name), append(literals, s.literal)
		}
		f.exec("CREATE TABLE t(" + strings.Join(columns, ", ") + ")")
		f.start().exec(fmt.Sprintf("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:30'; INSERT INTO t(%s) VALUES (%s); DELETE FROM t; INSERT INTO t(%[1]s) VALUES (%[2]s)",
			strings.Join(names, ", "), strings.Join(literals, ", ")))
		ways := map[string]change.Row{"copy": f.copy(0)[0]}
		rig.Must(t, f.catchUp(func(c change.Change) {
			ways[fmt.Sprint("log ", c.Op)] = append(bytes.Clone(c.Old), c.New...)
		}))
		if len(ways) != 3 {
			t.Fatalf("want a copied, an inserted and a deleted row, got %d", len(ways))
		}
		for way, row := range ways {
			for i, value := range row.Values(nil) {
				if got := format([]change.Row{change.Row(nil).AppendValue(value)}); got != samples[i].want {
					t.Errorf("%s %.60s by %s is %.200q, want %.200q", samples[i].columnType, samples[i].literal, way, got, samples[i].want)
				}
			}
		}
	})
}

func TestRandomNumbersAreTheSameByCopyAndByLog(t *testing.T) {
	f := newFixture(t, withGTIDs, "CREATE TABLE t(id int AUTO_INCREMENT PRIMARY KEY, j json, f float, d double, n decimal(40,19), tm time(4))").start()
	random := rand.New(rand.NewPCG(1, 1))
	rows := make([]string, 2000)
	for i := range rows {
		number := fmt.Sprintf("%.*e", random.IntN(18), random.NormFloat64()*math.Pow10(random.IntN(38)-20))
		rows[i] = fmt.Sprintf("(NULL, JSON_ARRAY(%[1]s), %[1]s, %[1]s, %[1]s, SEC_TO_TIME(%.4f))", number, random.NormFloat64()*1e5)
	}
	f.exec("INSERT INTO t VALUES " + strings.Join(rows, ", "))
	logged := f.inserted()
	for i, row := range f.copy(0) {
		expect(t, logged[i:i+1], format([]change.Row{row}))
	}
}

func TestEveryCharacterSetIsReadAsTheServerReadsIt(t *testing.T) {
	var repertoire []rune
	for r := rune(0); r < 0x20100; r++ {
		if r < 0x3100 || 0x4e00 <= r && r < 0xa000 && r%5 == 0 || 0xac00 <= r && r < 0xad00 || 0xff00 <= r && r < 0xfff0 || r >= 0x20000 {
			repertoire = append(repertoire, r)
		}
	}
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, "DO 0")
		var columns, values, converted []string
		for _, row := range f.exec("SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME <> 'binary'") {
			columns = append(columns, fmt.Sprintf("%[1]s mediumtext CHARSET %[1]s", row[0]))
			values = append(values, fmt.Sprintf("CONVERT(@text USING %s)", row[0]))
			converted = append(converted, fmt.Sprintf("CONVERT(%s USING utf8mb4)", row[0]))
		}
		f.exec("CREATE TABLE t(" + strings.Join(columns, ", ") + ")")
		f.start().exec(fmt.Sprintf("SET sql_mode = '', @text = _utf8mb4 X'%x'; INSERT INTO t VALUES (%s)", string(repertoire), strings.Join(values, ", ")))
		want := f.exec("SELECT " + strings.Join(converted, ", ") + " FROM t")[0]
		for way, row := range map[string]change.Row{"copy": f.copy(0)[0], "log": f.inserted()[0]} {
			for i, value := range row.Values(nil) {
				if string(value.Data) != want[i] {
					t.Errorf("%s differs by %s", columns[i], way)
				}
			}
		}
	})
}

func TestBytesThatUnicodeLacksStopTheJob(t *testing.T) {
	f := newFixture(t, withGTIDs, "CREATE TABLE t(v varchar(9) CHARSET cp1250, id int PRIMARY KEY)").start()
	f.exec("INSERT INTO t VALUES (_cp1250 X'81', 7)")
	_, _, err := f.copyRanges([]change.Range{{Table: f.tables[0]}}, false)
	expectStop(t, err, ".t.v", `id="7"`, "0x81")
	expectStop(t, f.catchUp(func(change.Change) {}), ".t.v", `id="7"`, "0x81")
}

func TestRangesHoldEveryRowOnce(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config servers.Config) {
		f := newFixture(t, config, `
			CREATE TABLE a(k varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY);
			INSERT INTO a VALUES ('a'), ('B'), ('c'), ('D'), ('é'), ('F\\'), ('g''');
			CREATE TABLE b(k varchar(3) CHARSET utf16, n bigint unsigned, e enum('z', 'a'), PRIMARY KEY(k, n, e));
			INSERT INTO b SELECT LEFT(x.k, 1), 18446744073709551615 - ASCII(y.k), 1 + ASCII(y.k) % 2 FROM a x, a y;
			CREATE TABLE c(at timestamp(3), k varbinary(9), PRIMARY KEY(at, k));
			INSERT INTO c SELECT FROM_UNIXTIME(ASCII(x.k) + 0.5), y.k FROM a x, a y`).start()
		byTable, err := f.source().Divide(t.Context(), f.id, f.tables, make([]bool, 3), 200)
		rig.Must(t, err)
		for i, ranges := range byTable {
			rows, _, err := f.copyRanges(ranges, false)
			rig.Must(t, err)
			if expect(t, rows, format(f.copy(i))); len(ranges) < 3 {
				t.Errorf("%s has only %d ranges", f.tables[i].Name, len(ranges))
			}
		}
	})
}
