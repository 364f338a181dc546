package transform_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/transform"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

type renames = map[string]string

func newSpec(t *testing.T, rename renames, excludeColumns ...string) *job.Spec {
	t.Helper()
	spec, err := job.FromProto(&batonv1.JobSpec{
		Name: "shop", From: "postgres://db1/shop", To: "postgres://db2/replica", Rename: rename, ExcludeColumns: excludeColumns,
	})
	if err != nil {
		t.Fatal(err)
	}
	return &spec
}

// table has the column named id as its key, if there is one.
func table(name string, columns ...string) change.Table {
	var t change.Table
	t.Name.Schema, t.Name.Name, _ = strings.Cut(name, ".")
	for i, column := range columns {
		if t.Columns = append(t.Columns, change.Column{Name: column}); column == "id" {
			t.Key = []int{i}
		}
	}
	return t
}

func mapAll(spec *job.Spec, sources ...change.Table) (tables []transform.Table) {
	for _, source := range sources {
		tables = append(tables, transform.Of(spec, source))
	}
	return tables
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestNamesAndColumns(t *testing.T) {
	users := table("public.users", "ssn", "id", "email")
	for name, c := range map[string]struct {
		rename  renames
		exclude []string
		want    change.Table
	}{
		"as it is":                  {want: users},
		"a renamed schema":          {rename: renames{"public": "shop"}, want: table("shop.users", "ssn", "id", "email")},
		"both renamed":              {rename: renames{"public": "shop", "public.users": "people"}, want: table("shop.people", "ssn", "id", "email")},
		"a column before the key":   {exclude: []string{"*.ssn"}, want: table("public.users", "id", "email")},
		"another table's column":    {exclude: []string{"public.orders.ssn"}, want: users},
		"excluded by its own names": {renames{"public.users": "people"}, []string{"public.users.email"}, table("public.people", "ssn", "id")},
	} {
		t.Run(name, func(t *testing.T) {
			mapped := transform.Of(newSpec(t, c.rename, c.exclude...), users)
			wantEqual(t, mapped.Sink(), c.want)
		})
	}
}

func TestWhatDependsOnAnOmittedColumnIsLeftOut(t *testing.T) {
	native := func(n change.Native) func(*change.Table) {
		return func(t *change.Table) { t.Columns[t.ColumnIndex("email")].Native = n }
	}
	index := func(sql string, columns ...int) func(*change.Table) {
		return func(t *change.Table) { t.Indexes = []change.Index{{Native: sql, Columns: columns}} }
	}
	reference := func(column int) func(*change.Table) {
		return func(t *change.Table) { t.References = []change.Reference{{Columns: []int{column}}} }
	}
	nothing := func(*change.Table) {}
	counter := change.Native{Default: "nextval('ssn_seq')", Counter: true}
	for name, c := range map[string]struct{ source, sink func(*change.Table) }{
		"an expression on it":        {native(change.Native{Generated: "(lower(ssn))"}), nothing},
		"an expression on another":   {native(change.Native{Generated: "(id + 1)"}), native(change.Native{Generated: "(id + 1)"})},
		"a default from it":          {native(change.Native{Default: "(ssn)"}), nothing},
		"a counter named like it":    {native(counter), native(counter)},
		"an index with it":           {index("", 2, 0), nothing},
		"an index on its expression": {index("(lower(ssn))"), nothing},
		"an index on others":         {index("(email, id)", 2, 1), index("(email, id)", 1, 0)},
		"a foreign key on another":   {reference(2), reference(1)},
	} {
		t.Run(name, func(t *testing.T) {
			source := func() change.Table {
				users := table("public.users", "ssn", "id", "email")
				c.source(&users)
				return users
			}
			mapped, want := transform.Of(newSpec(t, nil, "*.ssn"), source()), table("public.users", "id", "email")
			c.sink(&want)
			wantEqual(t, mapped.Sink(), want)
			wantEqual(t, mapped.Source, source())
		})
	}
}

func TestParentsGoByTheirNamesInTheSink(t *testing.T) {
	for parent, want := range map[string]change.Name{"users": {Schema: "public", Name: "people"}, "people": {}} {
		orders := table("public.orders", "id")
		orders.References = []change.Reference{{Parent: change.Name{Schema: "public", Name: parent}}}
		tables := mapAll(newSpec(t, renames{"public.users": "people"}), orders, table("public.users", "id"))
		wantEqual(t, transform.Sinks(tables)[0].References[0].Parent, want)
		wantEqual(t, tables[0].Source.References[0].Parent.Name, parent)
	}
}

func TestAlter(t *testing.T) {
	from := func(columns ...int) (origins []change.Origin) {
		for _, column := range columns {
			origins = append(origins, change.Origin{Column: column})
		}
		return origins
	}
	spec := newSpec(t, nil, "*.ssn", "*.pin")
	before := transform.Of(spec, table("public.users", "ssn", "id", "email"))
	for name, c := range map[string]struct {
		columns       []string
		origins, want []change.Origin
		revealed      string
	}{
		"add a column":            {columns: []string{"ssn", "id", "email", "age"}, origins: from(0, 1, 2, -1), want: from(0, 1, -1)},
		"add an omitted one":      {columns: []string{"ssn", "id", "email", "pin"}, origins: from(0, 1, 2, -1), want: from(0, 1)},
		"drop an omitted one":     {columns: []string{"id", "email"}, origins: from(1, 2), want: from(0, 1)},
		"rename into the omitted": {columns: []string{"ssn", "id", "pin"}, origins: from(0, 1, 2), want: from(0)},
		"rename out of them":      {columns: []string{"tax_id", "id", "email"}, origins: from(0, 1, 2), revealed: "tax_id"},
	} {
		t.Run(name, func(t *testing.T) {
			a, obstacle, err := before.Alter(spec, new(transform.Of(spec, table("public.users", c.columns...))), c.origins)
			wantEqual(t, obstacle, "")
			if (err != nil) != (c.revealed != "") || err != nil && !strings.Contains(err.Error(), "is now called public.users."+c.revealed) {
				t.Errorf("got %v, want %q to be revealed", err, c.revealed)
			}
			wantEqual(t, a.Origins, c.want)
		})
	}
}

func TestCheck(t *testing.T) {
	orders := table("public.orders", "id", "buyer")
	orders.References = []change.Reference{{Columns: []int{1}}}
	sources := []change.Table{table("public.users", "id", "ssn"), table("old.users", "note"), orders}
	const clash, needed = "would have the same name", "leaves out every column"
	for name, c := range map[string]struct {
		rename    renames
		exclude   []string
		oneSchema bool
		phrase    string
		about     []string // the table of each finding
	}{
		"nothing wrong":           {rename: renames{"old.users": "former"}, exclude: []string{"*.ssn"}, oneSchema: true},
		"one name in two schemas": {},
		"one name in one schema":  {oneSchema: true, phrase: clash, about: []string{"users", "users"}},
		"renamed onto another":    {rename: renames{"public.orders": "users"}, phrase: clash, about: []string{"users", "orders"}},
		"the key left out":        {exclude: []string{"public.users.id"}, phrase: needed, about: []string{"users"}},
		"every column left out":   {exclude: []string{"*.note"}, phrase: needed, about: []string{"users"}},
		"a cascade left out":      {exclude: []string{"*.buyer"}, phrase: needed, about: []string{"orders"}},
		"an unused rename":        {rename: renames{"public.Users": "people"}, phrase: "applies to no table", about: []string{""}},
		"an unused exclusion":     {exclude: []string{"public.orders.ssn"}, phrase: "matches no column", about: []string{""}},
	} {
		t.Run(name, func(t *testing.T) {
			spec := newSpec(t, c.rename, c.exclude...)
			var about []string
			for _, finding := range transform.Check(spec, mapAll(spec, sources...), sink.Needs{OneSchema: c.oneSchema}) {
				if about = append(about, finding.Table.Name); finding.Advice || !strings.Contains(finding.Message, c.phrase) {
					t.Errorf("got %+v, want a problem with %q", finding, c.phrase)
				}
			}
			if !slices.Equal(about, c.about) {
				t.Errorf("the findings are about %q, want %q", about, c.about)
			}
		})
	}
}
