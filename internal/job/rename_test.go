package job

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

// stored reads a file and passes it through the form in which it travels.
func stored(t *testing.T, text string) Spec {
	t.Helper()
	spec, err := read(head + text)
	if err == nil {
		spec, err = FromProto(spec.Proto())
	}
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestSinkName(t *testing.T) {
	spec := stored(t, `rename:
  ${SCHEMA}: app
  app: other
  public.users: people
  public.orders: sales.orders
  '"a.b"."*"': '"c""d"'
  007.t: 008
  gone.t: u
`)
	var tables []change.Name
	for _, c := range [][4]string{
		{"public", "items", "app", "items"},
		{"public", "users", "app", "people"},
		{"public", "orders", "sales", "orders"},
		{"Public", "users", "Public", "users"},
		{"a.b", "*", "a.b", `c"d`},
		{"a.b", "x", "a.b", "x"},
		{"007", "t", "007", "008"},
	} {
		table := change.Name{Schema: c[0], Name: c[1]}
		tables = append(tables, table)
		if got, want := spec.SinkName(table), (change.Name{Schema: c[2], Name: c[3]}); got != want {
			t.Errorf("%s becomes %s, want %s", table, got, want)
		}
	}
	if got := spec.UnusedRenames(tables); !slices.Equal(got, []string{"app", "gone.t"}) {
		t.Errorf("unused: %q", got)
	}
}

func TestOmits(t *testing.T) {
	spec := stored(t, `exclude_columns: [public.users.ssn, '*.secret', 'log_*."a.*"']`)
	for _, c := range []struct {
		schema, table, column string
		want                  bool
	}{
		{"public", "users", "ssn", true},
		{"public", "users", "SSN", false},
		{"other", "users", "ssn", false},
		{"other", "any", "secret", true},
		{"other", "log_1", "a.*", true},
		{"other", "log_1", "a.b", false},
	} {
		if got := spec.Omits(change.Name{Schema: c.schema, Name: c.table}, c.column); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
	for i, want := range []string{"users", "", ""} {
		if name, ok := spec.ExcludeColumns[i].Table.Literal(); name != want || ok != (want != "") {
			t.Errorf("literal of %s: %q, %v", spec.ExcludeColumns[i], name, ok)
		}
	}
}

func TestCopyLimits(t *testing.T) {
	if spec := stored(t, "copy_parallelism: 8\ncopy_rows_per_second: 50_000"); spec.CopyParallelism != 8 || spec.CopyRowsPerSecond != 50000 {
		t.Errorf("got %d and %d", spec.CopyParallelism, spec.CopyRowsPerSecond)
	}
}

func TestRefusedRenamesColumnsAndLimits(t *testing.T) {
	for text, want := range map[string]string{
		"rename: [a]":                       "line 4: rename: expected one entry",
		"rename:\n  - a: b":                 "with no dash",
		"rename:\n  a:":                     `line 5: rename: "a" needs a single value`,
		"rename:\n  a:\n    b: c":           "needs a single value",
		"rename: {users: app.people}":       "names a schema",
		"rename: {public.*: app.*}":         "a * is not allowed",
		"rename: {a.b.c: d}":                "write schema or schema.table",
		"rename: {a: b, a: c}":              "is repeated",
		`rename: {a: b, '"a"': c}`:          "are the same name",
		`rename: {a: "b\0"}`:                "NUL",
		"exclude_columns: [ssn]":            "name its table too",
		"exclude_columns: [users.pw_*]":     "tables only",
		"exclude_columns: [a.b.c.d]":        "write schema.table.column",
		"copy_parallelism: 0":               "give from 1 to 64",
		"copy_parallelism: 65":              "give from 1 to 64",
		"copy_rows_per_second: -1":          "out of range",
		"copy_rows_per_second: 10k":         "is not a count",
		"copy_rows_per_second: 10000000000": "out of range",
	} {
		if _, err := read(head + text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAJobOverGRPCIsNoLargerThanAFile(t *testing.T) {
	spec := stored(t, "")
	wire := spec.Proto()
	for i := range maxPatterns {
		wire.Rename[fmt.Sprintf("%0300d", i)] = strings.Repeat("a", 300)
	}
	if _, err := FromProto(wire); err == nil || !strings.Contains(err.Error(), "limit of 512 KiB") {
		t.Errorf("got %v", err)
	}
}
