package transform

import (
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

func TestValuesAreConvertedExactlyOrNotAtAll(t *testing.T) {
	const id, refused = "a0000000-0000-0000-0000-000000000001", "!"
	rawID := "\xa0" + strings.Repeat("\x00", 14) + "\x01"
	for _, c := range []struct {
		from   change.Kind
		sink   change.Engine
		to     string
		values map[string]string
	}{
		{change.Int, change.Postgres, "boolean", map[string]string{"0": "f", "1": "t", "2": refused, "-1": refused}},
		{change.Bits, change.Postgres, "BOOL", map[string]string{"001": "t", "10": refused}},
		{change.Bool, change.MySQL, "int(11) unsigned", map[string]string{"t": "1", "f": "0"}},
		{change.Int, change.Postgres, "bigint", map[string]string{"-9223372036854775808": "-9223372036854775808", "9223372036854775808": refused}},
		{change.Int, change.MySQL, "tinyint unsigned", map[string]string{"255": "255", "256": refused, "-1": refused}},
		{change.Decimal, change.Postgres, "int2", map[string]string{"10.00": "10", "10.5": refused, "NaN": refused}},
		{change.Text, change.Postgres, "int", map[string]string{"42": "42", "042": refused, "+1": refused, "": refused}},
		{change.Decimal, change.Postgres, "numeric(4, 2)", map[string]string{"-0.5": "-0.50", "10.120": "10.12", "0.125": refused, "100": refused, "NaN": refused}},
		{change.Int, change.Postgres, "float8", map[string]string{"4": "4", "9007199254740993": refused}},
		{change.Float, change.Postgres, "real", map[string]string{"0.5": "0.5", "0.1": refused, "-Infinity": "-Infinity"}},
		{change.Text, change.Postgres, "varchar(2)", map[string]string{"éé": "éé", "abc": refused}},
		{change.Text, change.Postgres, "char(3)", map[string]string{"a": "a", "a ": refused}}, //nolint:gocritic // the trailing space is the point
		{change.Bytes, change.Doris, "string", map[string]string{"a": "a", "\xff": refused}},
		{change.Text, change.Postgres, "uuid", map[string]string{strings.ToUpper(id): id, strings.ReplaceAll(id, "-", ""): id, "{" + id + "}": refused, "": refused}},
		{change.Bytes, change.Postgres, "uuid", map[string]string{rawID: id, "short": refused}},
		{change.UUID, change.MySQL, "binary(16)", map[string]string{id: rawID}},
		{change.Bytes, change.MySQL, "binary(2)", map[string]string{"ab": "ab", "a": refused, "abc": refused}},
		{change.Text, change.Postgres, "jsonb", map[string]string{`{"a": 1}`: `{"a": 1}`, "{": refused}},
		{change.Timestamp, change.Postgres, "timestamp(1) with time zone", map[string]string{
			"2024-02-29 13:05:00.500": "2024-02-29 13:05:00.5+00", "2024-02-29 13:05:09.25": refused, "0044-03-15 00:00:00 BC": "0044-03-15 00:00:00+00 BC", "infinity": "infinity"}},
		{change.Instant, change.Postgres, "date", map[string]string{"2024-02-29 00:00:00.0+00": "2024-02-29", "2024-02-29 00:00:01+00": refused}},
		{change.Date, change.MySQL, "datetime", map[string]string{"2024-02-29": "2024-02-29 00:00:00"}},
		{change.Duration, change.Postgres, "time", map[string]string{"24:00:00": "24:00:00", "24:00:01": refused, "-01:00:00": refused, "100:00:00": refused}},
	} {
		column := change.Column{Type: change.Type{Kind: c.from, Size: 64}}
		var shape Shape
		shape.Declared, shape.Type = parseType(c.sink, c.to, column.Type)
		for value, want := range c.values {
			got, err := converterFor(&column, shape)(nil, []byte(value))
			if err != nil {
				got = []byte(refused)
			}
			if string(got) != want {
				t.Errorf("%s %q as %s: got %q (%v), want %q", c.from, value, c.to, got, err, want)
			}
		}
	}
}

func TestTypesThatCannotBeFilledExactlyAreUnknown(t *testing.T) {
	for _, text := range []string{"money", "uuid(1)", "varchar(0)", "varchar(1,2)", "numeric(2,3)", "timestamp(7)", "int primary key"} {
		if _, logical := parseType(change.Postgres, text, change.Type{}); logical.Kind != "" {
			t.Errorf("%s was read as %v", text, logical)
		}
	}
	if _, logical := parseType(change.MySQL, "varchar", change.Type{}); logical.Kind != "" {
		t.Errorf("varchar without a length was read as %v", logical)
	}
}
