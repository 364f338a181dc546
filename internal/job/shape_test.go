package job

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

const shaped = head + `names: lower
columns:
  '*.email': {mask: hash, rename: mail}
  public.users.email: {mask: Redact}
  public.orders.total:
    type: numeric(12,2)
mask_key: ` + secret + `
where:
  public.orders: "region = 'eu'"
  '*.ord*': total > 0
`

func TestShapingKeysSurviveTheWire(t *testing.T) {
	fromFile, err := read(shaped)
	if err != nil {
		t.Fatal(err)
	}
	spec, err := FromProto(fromFile.Proto())
	if err != nil {
		t.Fatal(err)
	}
	users, orders := change.Name{Schema: "public", Name: "users"}, change.Name{Schema: "public", Name: "orders"}
	for _, c := range []struct{ got, want any }{
		{spec.OptionsOf(users, "email"), ColumnOptions{Rename: "mail", Mask: Redact}},
		{spec.OptionsOf(orders, "email"), ColumnOptions{Rename: "mail", Mask: Hash}},
		{spec.OptionsOf(orders, "total"), ColumnOptions{Type: "numeric(12,2)"}},
		{spec.OptionsOf(users, "total"), ColumnOptions{}},
		{len(spec.FiltersOf(orders)), 2},
		{len(spec.FiltersOf(users)), 0},
		{spec.SinkName(change.Name{Schema: "Shop", Name: "Ärger"}), change.Name{Schema: "shop", Name: "ärger"}},
		{spec.MaskKey.Reveal(), secret},
		{fromFile.Locate(spec.Where[1].Entry() + " is wrong"), `where entry "public.orders" on line 12 is wrong`},
	} {
		if c.got != c.want {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
}

func TestTheMaskKeyIsNeverPrinted(t *testing.T) {
	spec, err := read(shaped)
	if err != nil {
		t.Fatal(err)
	}
	hidden := struct{ key Secret }{spec.MaskKey}
	if text := fmt.Sprintf("%v %+v %#v %s %q %v", spec, &spec, spec.MaskKey, spec.MaskKey, spec.MaskKey, hidden); strings.Contains(text, secret) {
		t.Errorf("the key is in %s", text)
	}
}

func TestMistakesInShapingKeys(t *testing.T) {
	for text, want := range map[string]string{
		"names: lowre":                             `line 4: names: unknown value "lowre": did you mean "lower"?`,
		"columns: [t.c]":                           "line 4: columns: expected one entry on each line",
		"columns:\n  t.c: hash":                    `line 5: columns: "t.c" needs its options in braces`,
		"columns:\n  c: {mask: redact}":            "line 5: columns: column \"c\": name its table too",
		"columns:\n  t.c: {}":                      "line 5: columns: column \"t.c\": give it a rename",
		"columns:\n  t.c: {maks: hash}":            `line 5: columns: unknown option "maks": did you mean "mask"?`,
		"columns:\n  t.c: {mask: null}":            `line 5: columns: "mask" needs a single value`,
		"columns:\n  t.c: {mask: hsah}":            `line 5: columns: column "t.c": mask: unknown value "hsah"`,
		"columns:\n  t.c: {type: numeric(12,2)}":   "line 5: columns: YAML ends a value in braces at a comma",
		"columns:\n  t.c: {type: 'int; DROP x'}":   "is not the name of a type",
		"columns:\n  t.c: {mask: hash}":            `line 5: mask_key: missing: columns entry "t.c" hashes`,
		"mask_key: ${UNSET}":                       "line 4: mask_key: the variable UNSET is not set",
		"mask_key: ${EMPTY}":                       "line 4: mask_key: the variable EMPTY is empty",
		"mask_key: $" + secret:                     "line 4: mask_key: a variable is written with braces",
		"? mask_key " + secret + "\n: x":           "line 4: unknown key (not shown)",
		"mask_key: " + strings.Repeat(secret, 200): "line 4: mask_key: the key must be text of at most",
		"where:\n  t:":                             `line 5: where: "t" needs a condition`,
		"where: a > 0":                             "line 4: where: expected one entry on each line",
	} {
		_, err := read(head + text + "\n")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
