package mysqlsink

import (
	"strings"
	"testing"
)

func TestJSONLimit(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + `"[["` + strings.Repeat("]", depth) }
	for _, c := range []struct {
		text           string
		mysql, mariaDB bool // fits
	}{
		{`[1e308, 1E-2, -0.10, "1e999"]`, true, true},
		{"1" + strings.Repeat("0", 300), true, true},
		{`{"a": 1e309}`, false, true},
		{`1e-999999999`, false, true},
		{"0." + strings.Repeat("3", 31), false, true},
		{strings.Repeat("7", 66), false, true},
		{`"\ud83d\uDE00 \\ud800 \ud7ff"`, true, true},
		{`"\ud800"`, false, false},
		{`{"\uDE00": 1}`, false, false},
		{nested(31), true, true},
		{nested(32), true, false},
		{nested(100), false, false},
	} {
		if mysql, mariaDB := jsonLimit(false)([]byte(c.text)) == nil, jsonLimit(true)([]byte(c.text)) == nil; mysql != c.mysql || mariaDB != c.mariaDB {
			t.Errorf("%.70s: fits MySQL %t, MariaDB %t", c.text, mysql, mariaDB)
		}
	}
}
