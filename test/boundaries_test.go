package test

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"strings"
)

// boundary is a type of one source engine, with the values at its edges.
type boundary struct {
	sqlType string
	values  []value
	asKey   bool   // it is also tested as a primary key; its values are distinct
	only    string // the one source engine that has it
	notWith string // an engine that has no such value, as a source or a sink
}

// value is a literal, and how each family of servers prints what it should hold for it.
type value struct{ literal, postgres, mysql string }

// alike gives values that every server prints as they are written.
func alike(texts ...string) (values []value) {
	for _, text := range texts {
		values = append(values, value{"'" + strings.ReplaceAll(text, "'", "''") + "'", text, text})
	}
	return values
}

func integers(bits uint, signed bool) []value {
	one := big.NewInt(1)
	if !signed {
		half := new(big.Int).Lsh(one, bits-1)
		return alike("0", half.String(), new(big.Int).Sub(new(big.Int).Lsh(one, bits), one).String(), new(big.Int).Add(half, one).String())
	}
	limit := new(big.Int).Lsh(one, bits-1)
	return alike("-"+limit.String(), "-1", "0", new(big.Int).Sub(limit, one).String(), new(big.Int).Sub(limit, big.NewInt(2)).String())
}

func decimals(size, scale int) boundary {
	largest, least := strings.Repeat("9", size-scale), "1"
	if size == scale {
		largest = "0"
	}
	if scale > 0 {
		largest, least = largest+"."+strings.Repeat("9", scale), "0."+strings.Repeat("0", scale-1)+"1"
	}
	next := largest[:len(largest)-1] + "8"
	return boundary{sqlType: fmt.Sprintf("decimal(%d,%d)", size, scale), values: alike("-"+largest, "-"+least, least, next, largest), asKey: size == 65 && scale == 30}
}

// moments gives the first of them with no fraction, and the others with the least and the greatest.
// MySQL prints every digit of the scale, and PostgreSQL no trailing zero.
func moments(scale int, postgresZone string, texts ...string) (values []value) {
	add := func(text, fraction string) {
		full, short := text, text
		if scale > 0 {
			full += "." + fraction
			short += strings.TrimSuffix("."+strings.TrimRight(fraction, "0"), ".")
		}
		values = append(values, value{"'" + full + "'", short + postgresZone, full})
	}
	add(texts[0], strings.Repeat("0", scale))
	for _, text := range texts[1:] {
		add(text, strings.Repeat("9", scale))
		if scale > 0 {
			add(text, strings.Repeat("0", scale-1)+"1")
		}
	}
	return values
}

func byteStrings(literalFormat string, each ...string) (values []value) {
	for _, data := range each {
		digits := hex.EncodeToString([]byte(data))
		values = append(values, value{fmt.Sprintf(literalFormat, digits), `\x` + digits, data})
	}
	return values
}

func everyByte() string {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	return string(all)
}

var (
	awkwardTexts = alike("", " ", "a", "A", "a ", "á", "😀", "😁", `'`, `\`, `\N`, "NULL", "\t\r\n", "\uFFFD\U0010FFFF")
	awkwardBytes = []string{"", "\x00", "\x00\x00", "a", "a ", "\xff", "\xe2'", "\xe2\\"}
	dates        = alike("0001-01-01", "1000-01-01", "1582-10-10", "1969-12-31", "2024-02-29", "9999-12-31")
	singles      = []value{
		{"'0'", "0", "0"},
		{"'0.1'", "0.1", "0.10000000149011612"},
		{"'16777215'", "1.6777215e+07", "16777215"},
		{"'-3.4028234e38'", "-3.4028235e+38", "-3.4028234663852886e38"},
		{"'1.17549435e-38'", "1.1754944e-38", "1.1754943508222875e-38"},
		{"'1e-45'", "1e-45", "1.401298464324817e-45"},
	}
	doubles = []value{
		{"'0.1'", "0.1", "0.1"},
		{"'0.30000000000000004'", "0.30000000000000004", "0.30000000000000004"},
		{"'9007199254740991'", "9.007199254740991e+15", "9.007199254740991e15"},
		{"'-1.7976931348623157e308'", "-1.7976931348623157e+308", "-1.7976931348623157e308"},
		{"'5e-324'", "5e-324", "5e-324"},
	}
	documents = alike(`null`, `true`, `""`, `[]`, `{}`, `1.0`, `-9223372036854775808`, `18446744073709551615`,
		`{"a": [1, 2.5, null], "é😀": "it's \"\\\n"}`)
)

func postgresBoundaries() []boundary {
	all := []boundary{
		{sqlType: "boolean", values: []value{{"true", "t", "1"}, {"false", "f", "0"}}, asKey: true},
		{sqlType: "smallint", values: integers(16, true)},
		{sqlType: "integer", values: integers(32, true)},
		{sqlType: "bigint", values: integers(64, true), asKey: true},
		decimals(1, 0), decimals(5, 5), decimals(65, 0), decimals(65, 30),
		{sqlType: "numeric", values: []value{
			{"1.50", "1.50", "1.5" + strings.Repeat("0", 29)},
			{"-1e34", "-1" + strings.Repeat("0", 34), "-1" + strings.Repeat("0", 34) + "." + strings.Repeat("0", 30)},
			{"2.0::numeric(200,100)", "2." + strings.Repeat("0", 100), "2." + strings.Repeat("0", 30)},
		}},
		{sqlType: "real", values: singles, asKey: true},
		{sqlType: "double precision", values: doubles},
		{sqlType: "double precision", values: alike("-0"), notWith: "mariadb"},
		{sqlType: "text", values: append(alike(strings.Repeat("😀", 767), strings.Repeat("😀", 767)+"a"), awkwardTexts...), asKey: true},
		{sqlType: "text", values: alike(strings.Repeat("long ", 20_000))},
		{sqlType: "varchar(3)", values: alike("", "😀😀😀", "a  ")},
		{sqlType: "char(3)", values: []value{{"'a'", "a  ", "a  "}}},
		{sqlType: "bytea", values: byteStrings(`'\x%s'`, append(awkwardBytes, everyByte())...), asKey: true},
		{sqlType: "varbit(70)", values: alike("", "0", "00", strings.Repeat("1", 70))},
		{sqlType: "bit(3)", values: alike("001")},
		{sqlType: "uuid", values: alike("00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"), asKey: true},
		{sqlType: "json", values: documents},
		{sqlType: "jsonb", values: append(alike(`2.50`, `0.9999999999999999`, `[12345678901234567890123, 0.33333333333333333333, -0.10]`,
			`{"k\"'": [true, null, "\\é", {}, 0.21992999999999999]}`), documents...)},
		{sqlType: "date", values: dates, asKey: true},
		{sqlType: "time(0)", values: alike("24:00:00")},
	}
	for scale := range 7 {
		years := []string{"0001-01-01 00:00:00", "1969-12-31 23:59:59", "9999-12-31 23:59:59"}
		all = append(all,
			boundary{sqlType: fmt.Sprintf("timestamp(%d)", scale), values: moments(scale, "", years...)},
			boundary{sqlType: fmt.Sprintf("timestamptz(%d)", scale), values: moments(scale, "+00", years...), asKey: scale == 6},
			boundary{sqlType: fmt.Sprintf("time(%d)", scale), values: moments(scale, "", "00:00:00", "23:59:59")})
	}
	// These have no counterpart, and arrive as their text.
	for _, other := range [][2]string{
		{"interval", "-178000000 years +1 day 00:00:00.000001"}, {"timetz", "24:00:00-15:59"}, {"inet", "::1/64"}, {"cidr", "10.0.0.0/8"},
		{"macaddr", "ff:ff:ff:ff:ff:ff"}, {"int[]", "[0:1]={1,NULL}"}, {"text[]", `{"a,b","\"",NULL}`}, {"int4range", "[1,)"},
		{"point", "(1.5,-2)"}, {"tsvector", "'a':1"}, {"oid", "4294967295"}, {"pg_lsn", "FFFFFFFF/FFFFFFFF"}, {"mood", "so so"},
	} {
		all = append(all, boundary{sqlType: other[0], values: alike(other[1])})
	}
	return all
}

func mysqlBoundaries() []boundary {
	all := []boundary{
		decimals(1, 0), decimals(5, 5), decimals(65, 0), decimals(65, 30),
		{sqlType: "boolean", values: alike("0", "1", "-128")},
		{sqlType: "int(5) zerofill", values: []value{{"42", "42", "00042"}}},
		{sqlType: "year", values: []value{{"0", "0", "0000"}, {"1901", "1901", "1901"}, {"2155", "2155", "2155"}}, asKey: true},
		{sqlType: "float", values: singles, asKey: true},
		{sqlType: "double", values: doubles},
		{sqlType: "double", values: alike("-0"), notWith: "mariadb"},
		{sqlType: "bit(1)", values: []value{{"0", "0", "\x00"}, {"1", "1", "\x01"}}},
		{sqlType: "bit(64)", asKey: true, values: []value{
			{"1", strings.Repeat("0", 63) + "1", strings.Repeat("\x00", 7) + "\x01"},
			{"~0", strings.Repeat("1", 64), strings.Repeat("\xff", 8)},
		}},
		{sqlType: "varchar(4)", values: awkwardTexts},
		{sqlType: "varchar(4) COLLATE utf8mb4_bin", values: alike("a", "A", "á", "😀", "😁"), asKey: true},
		{sqlType: "varchar(4) CHARACTER SET latin1", values: alike("", "é€", "a "), asKey: true},
		{sqlType: "varchar(4) CHARACTER SET utf16", values: alike("é😀")},
		{sqlType: "varchar(4) CHARACTER SET sjis", values: alike("表ソ")},
		{sqlType: "char(3)", values: []value{{"'a '", "a", "a"}, {"'😀😀😀'", "😀😀😀", "😀😀😀"}}},
		{sqlType: "tinytext", values: alike(strings.Repeat("x", 255))},
		{sqlType: "text", values: alike(strings.Repeat("x", 65535))},
		{sqlType: "mediumtext", values: alike(strings.Repeat("x", 65536))},
		{sqlType: "longtext", values: awkwardTexts},
		{sqlType: "binary(3)", values: byteStrings("X'%s'", "\x00\x00\x00", "a\x00\x00", "a  "), asKey: true},
		{sqlType: "varbinary(256)", values: byteStrings("X'%s'", append(awkwardBytes, everyByte())...), asKey: true},
		{sqlType: `enum('2','1','x,y','it''s')`, values: alike("1", "2", "x,y", "it's"), asKey: true},
		{sqlType: "set('r','w','x')", values: alike("", "r,x", "r,w,x")},
		{sqlType: "json", values: documents},
		{sqlType: "json", only: "mysql", values: []value{
			{"JSON_ARRAY(2.50, 3e0, 0.9999999999999999e0)", "[2.50, 3.0, 0.9999999999999999]", "[2.50, 3.0, 0.9999999999999999]"},
		}},
		{sqlType: "point", values: byteStrings("X'%s'", "\x00\x00\x00\x00\x01\x01\x00\x00\x00"+strings.Repeat("\x00\x00\x00\x00\x00\x00\xf0\x3f", 2))},
		{sqlType: "date", values: dates, asKey: true},
		{sqlType: "time", values: alike("-838:59:59", "838:59:59")},
		{sqlType: "uuid", only: "mariadb", values: alike("00000000-0000-0000-0000-000000000000", "123e4567-e89b-12d3-a456-426655440000"), asKey: true},
		{sqlType: "inet6", only: "mariadb", values: alike("::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")},
		{sqlType: "inet4", only: "mariadb", values: alike("0.0.0.0", "255.255.255.255")},
	}
	for _, size := range []string{"tiny", "", "medium", "long"} {
		all = append(all, boundary{sqlType: size + "blob", values: byteStrings("X'%s'", "", everyByte()[1:])})
	}
	for i, name := range []string{"tinyint", "smallint", "mediumint", "int", "bigint"} {
		bits := []uint{8, 16, 24, 32, 64}[i]
		all = append(all, boundary{sqlType: name, values: integers(bits, true)}, boundary{sqlType: name + " unsigned", values: integers(bits, false), asKey: bits == 64})
	}
	for scale := range 7 {
		all = append(all,
			boundary{sqlType: fmt.Sprintf("datetime(%d)", scale), values: moments(scale, "", "0001-01-01 00:00:00", "1969-12-31 23:59:59", "9999-12-31 23:59:59")},
			boundary{sqlType: fmt.Sprintf("timestamp(%d)", scale), values: moments(scale, "+00", "1970-01-01 00:00:01", "2038-01-19 03:14:07"), asKey: scale == 6},
			boundary{sqlType: fmt.Sprintf("time(%d)", scale), values: moments(scale, "", "00:00:00", "-00:00:01", "-838:59:58", "838:59:58"), asKey: scale == 6})
	}
	return all
}
