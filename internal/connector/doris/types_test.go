package doris

import (
	"encoding/json"
	"testing"

	"pgregory.net/rapid"

	"github.com/baton-cdc/baton/internal/change"
)

func TestColumnTypes(t *testing.T) {
	for source, want := range map[change.Type][2]string{
		{Kind: change.Int, Size: 8}:                  {"TINYINT"},
		{Kind: change.Int, Size: 8, Unsigned: true}:  {"SMALLINT"},
		{Kind: change.Int, Size: 24, Unsigned: true}: {"INT"},
		{Kind: change.Int, Size: 32, Unsigned: true}: {"BIGINT"},
		{Kind: change.Int, Size: 64, Unsigned: true}: {"LARGEINT"},
		{Kind: change.Decimal, Size: 38, Scale: 9}:   {"DECIMAL(38, 9)"},
		{Kind: change.Decimal, Size: 3, Scale: -2}:   {"DECIMAL(5, 0)"},
		{Kind: change.Decimal, Size: 3, Scale: 5}:    {"DECIMAL(5, 5)"},
		{Kind: change.Decimal, Size: 39}:             {"STRING", "VARCHAR(65533)"},
		{Kind: change.Decimal}:                       {"STRING", "VARCHAR(65533)"},
		{Kind: change.Float, Size: 32}:               {"FLOAT", "VARCHAR(65533)"},
		{Kind: change.Text, Size: 16383}:             {"VARCHAR(65532)"},
		{Kind: change.Text, Size: 16384}:             {"STRING", "VARCHAR(65533)"},
		{Kind: change.Bytes, Size: 16}:               {"VARCHAR(24)"},
		{Kind: change.Instant, Scale: 3}:             {"DATETIME(3)"},
		{Kind: change.Duration, Scale: 6}:            {"VARCHAR(17)"},
		{Kind: change.JSON}:                          {"STRING", "VARCHAR(65533)"},
	} {
		if want[1] == "" {
			want[1] = want[0]
		}
		got := [2]string{columnType(source, false), columnType(source, true)}
		if got != want || !holds(parseType(got[0]), source) || !holds(parseType(got[1]), source) {
			t.Errorf("%+v becomes %q, want %q, each of which must hold it", source, got, want)
		}
	}
}

func TestEscapedTextReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.Int32Range(0, 127))).Draw(t, "text")
		var got string
		if err := json.Unmarshal(append(appendEscaped([]byte{'"'}, []byte(want)), '"'), &got); err != nil || got != want {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
