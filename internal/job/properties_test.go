package job

import (
	"maps"
	"strings"
	"testing"
)

func TestTableProperties(t *testing.T) {
	const start = "name: shop\nfrom: postgres://db1/shop\nto: doris://fe/replica\ntable_properties:"
	spec, err := read(start + "\n  replication_allocation: 'tag.location.default: 1'\n  light_schema_change: true\n")
	if err == nil {
		spec, err = FromProto(spec.Proto())
	}
	want := map[string]string{"replication_allocation": "tag.location.default: 1", "light_schema_change": "true"}
	if err != nil || !maps.Equal(spec.TableProperties, want) {
		t.Errorf("got %v, %v; want %v", spec.TableProperties, err, want)
	}
	for file, message := range map[string]string{
		start + " replication_num=1":                      "line 4: table_properties: expected one entry",
		start + "\n  a: [1]":                              `line 5: table_properties: "a" needs a single value`,
		start + " {a = 1}":                                "is not the name of a property",
		start + " {a: 1, a: 2}":                           "is repeated",
		start + " {a: " + strings.Repeat("x", 1000) + "}": "limit of 1000 bytes",
		head + "table_properties: {a: 1}":                 "only for a Doris sink",
	} {
		if _, err := read(file); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%.200s\ngot %v, want %q", file, err, message)
		}
	}
}
