package compare

import (
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

func TestValuesCompareLogicallyOnlyWhereTypesDiffer(t *testing.T) {
	type typed struct {
		engine change.Engine
		kind   change.Kind
		size   int
		native string
	}
	var (
		numeric   = typed{change.Postgres, change.Decimal, 0, "numeric"}
		decimal   = typed{change.MySQL, change.Decimal, 4, "decimal(4,2)"}
		boolean   = typed{change.Postgres, change.Bool, 0, "boolean"}
		tinyint   = typed{change.MySQL, change.Int, 8, "tinyint(1)"}
		pgJSON    = typed{change.Postgres, change.JSON, 0, "json"}
		myJSON    = typed{change.MySQL, change.JSON, 0, "json"}
		pgFloat   = typed{change.Postgres, change.Float, 32, "real"}
		myFloat   = typed{change.MySQL, change.Float, 32, "float"}
		instant   = typed{change.Postgres, change.Instant, 0, "timestamp with time zone"}
		datetime  = typed{change.MySQL, change.Timestamp, 0, "datetime(6)"}
		character = typed{change.Postgres, change.Text, 4, "character(4)"}
		text      = typed{change.Postgres, change.Text, 0, "character varying(4)"}
		varchar   = typed{change.MySQL, change.Text, 4, "varchar(4)"}
		bytea     = typed{change.Postgres, change.Bytes, 0, "bytea"}
		dorisText = typed{change.Doris, change.Text, 0, "text"}
	)
	for _, c := range []struct {
		from, to     typed
		source, sink string
		equal        bool
	}{
		{numeric, decimal, "2.5", "2.50", true},
		{numeric, decimal, "20", "2.00", false},
		{numeric, decimal, "20", "20.00", true},
		{numeric, numeric, "2.5", "2.50", false},
		{numeric, dorisText, "2.5", "2.50", false},
		{boolean, tinyint, "t", "1", true},
		{boolean, tinyint, "t", "2", false},
		{pgJSON, myJSON, `{"b":1.50, "a":[1e2,"\u00e9"]}`, `{"a": [100.0, "é"], "b": 1.5}`, true},
		{pgJSON, myJSON, `[9007199254740993]`, `[9007199254740992]`, false},
		{pgJSON, myJSON, `[1,2]`, `[2,1]`, false},
		{pgJSON, myJSON, `-0.01`, `0.01`, false},
		{pgJSON, myJSON, `1`, `"1e0"`, false},
		{pgJSON, dorisText, `1`, `1 2`, false},
		{pgJSON, pgJSON, `{"a":1}`, `{"a": 1}`, false},
		{pgFloat, myFloat, "1e+10", "10000000000", true},
		{pgFloat, myFloat, "0.1", "0.10000000149011612", true},
		{pgFloat, myFloat, "0.1", "0.10000001", false},
		{instant, datetime, "2024-02-29 13:05:00+00", "2024-02-29 13:05:00.000000", true},
		{instant, datetime, "2024-02-29 13:05:00.25+00", "2024-02-29 13:05:00.250001", false},
		{character, varchar, "ab  ", "ab", true},
		{text, varchar, "ab  ", "ab", false},
		{bytea, dorisText, "\x00\xff", "AP8=", true},
		{bytea, dorisText, "!", "!", false},
	} {
		column := func(of typed) *change.Column {
			return &change.Column{Type: change.Type{Kind: of.kind, Size: of.size}, Native: change.Native{Type: of.native}}
		}
		spelled := [...]string{c.source, c.sink}
		for s, form := range formsFor(column(c.from), column(c.to), c.from.engine, c.to.engine, false) {
			if form != nil {
				spelled[s] = string(form(nil, []byte(spelled[s])))
			}
		}
		if (spelled[0] == spelled[1]) != c.equal {
			t.Errorf("%s %q against %s %q: compared as %q, want equal: %t", c.from.native, c.source, c.to.native, c.sink, spelled, c.equal)
		}
	}
}
