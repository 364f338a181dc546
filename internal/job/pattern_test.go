package job

import (
	"fmt"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

func TestPatternMatches(t *testing.T) {
	for _, c := range []struct {
		pattern, schema, table string
		want                   bool
	}{
		{"orders", "any", "orders", true},
		{"orders", "any", "Orders", false},
		{"public.*", "public", "a.b\nc", true},
		{"public.*", "public2", "a", false},
		{"*.log_*", "app", "log_1", true},
		{"a*b", "a", "b", false},
		{`"a.b"`, "public", "a.b", true},
		{`"a.b"`, "a", "b", false},
		{`public."*"`, "public", "x", false},
		{`"a,""b"`, "public", `a,"b`, true},
		{"a+", "public", "aa", false},
	} {
		pattern, err := ParsePattern(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if got := pattern.Matches(change.Name{Schema: c.schema, Name: c.table}); got != c.want {
			t.Errorf("%s on %q.%q: got %v", c.pattern, c.schema, c.table, got)
		}
	}
}

func TestSelectReportsPatternsThatMatchNothing(t *testing.T) {
	spec, err := read(head + "tables: [public.*, typo]\nexclude: [audit, gone]")
	if err != nil {
		t.Fatal(err)
	}
	selected, unmatched := spec.Select([]change.Name{{Schema: "public", Name: "a"}, {Schema: "public", Name: "audit"}, {Schema: "other", Name: "b"}})
	if got := fmt.Sprint(selected, unmatched); got != "[public.a] [typo gone]" {
		t.Errorf("got %s", got)
	}
}
