package transform_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/job"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

func readSpec(t *testing.T, options string) *job.Spec {
	t.Helper()
	spec, err := job.Read(strings.NewReader("name: shop\nfrom: postgres://db1/shop\nto: postgres://db2/replica\n"+options), nil)
	if err != nil {
		t.Fatal(err)
	}
	return &spec
}

// scripted is a source whose log has one change, and whose tables have its new row.
type scripted struct {
	source.Source
	change change.Change
}

func (s scripted) Follow(context.Context, task.ID, []change.Table, offsets.Checkpoint) (source.Log, error) {
	return scriptedLog{change: s.change}, nil
}

func (s scripted) Copy(_ context.Context, _ task.ID, _ []change.Range, _ bool, emit func(int, change.Row) error) (source.Boundary, error) {
	return nil, emit(0, s.change.New)
}

type scriptedLog struct {
	source.Log
	change change.Change
}

func (l scriptedLog) Read(_ context.Context, _ source.ReadOptions, to source.Receiver) error {
	return to.Change(l.change)
}

// transcript is a receiver that spells what it gets as parseChange reads it.
type transcript struct {
	source.Receiver
	text string
}

func (*transcript) Heard(bool) {}

var opNames = []string{change.Insert: "insert", change.Update: "update", change.Delete: "delete", change.Truncate: "truncate"}

func (r *transcript) Change(c change.Change) error {
	r.text = opNames[c.Op] + " " + spellRow(c.Old) + ">" + spellRow(c.New)
	return nil
}

// spellRow has - for NULL, and ? for a value that the log lacks.
func spellRow(row change.Row) string {
	var values []string
	for _, value := range row.Values(nil) {
		values = append(values, []string{change.Present: string(value.Data), change.Null: "-", change.Unchanged: "?"}[value.State])
	}
	return strings.Join(values, ",")
}

func parseRow(text string) (row change.Row) {
	states := map[string]change.State{"-": change.Null, "?": change.Unchanged}
	for value := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		row = row.AppendValue(change.Value{Data: []byte(value), State: states[value]})
	}
	return row
}

func parseChange(text string) change.Change {
	op, rows, _ := strings.Cut(text, " ")
	before, after, _ := strings.Cut(rows, ">")
	return change.Change{Op: change.Op(slices.Index(opNames, op)), Old: parseRow(before), New: parseRow(after)}
}

func TestChangesAreFilteredAndProjected(t *testing.T) {
	users := table("public.users", "id", "ssn", "n", "note")
	users.Engine = change.Postgres
	for i, kind := range []change.Kind{change.Int, change.Text, change.Int, change.Text} {
		users.Columns[i].Type.Kind = kind
	}
	const plain, byN, byKey = "exclude_columns: [users.ssn]", "\nwhere: {users: n > 0}", "\nwhere: {users: id > 0}"
	const stops = "the log lacks values"
	for _, c := range []struct{ options, change, toTables, toEvents string }{
		{plain, "insert >1,x,1,a", "insert >1,1,a", "insert >1,1,a"},
		{plain, "update 1,x,1,a>2,x,-,?", "update 1,-,->2,-,?", "update 1,1,a>2,-,?"},
		{plain, "delete 1,x,1,a>", "delete 1,-,->", "delete 1,1,a>"},
		{"columns: {users.ssn: {mask: redact}, users.note: {mask: to_null}}", "update >1,x,1,?", "update >1,REDACTED,1,-", "update >1,REDACTED,1,-"},
		{plain + byN, "truncate >", "truncate >", "truncate >"},
		{plain + byN, "insert >1,x,-,a", "", ""},
		{plain + byN, "update 1,x,0,a>1,x,1,a", "insert >1,1,a", "insert >1,1,a"},
		{plain + byN, "update 1,x,1,a>2,x,0,a", "delete 1,-,->", "delete 1,1,a>"},
		{plain + byN, "update 1,x,1,a>1,x,2,a", "update >1,2,a", "update 1,1,a>1,2,a"},
		{plain + byN, "update 1,x,0,a>1,x,-1,a", "", ""},
		{plain + byN, "delete 1,x,0,a>", "", ""},
		{plain + byN, "update >1,x,1,a", "update >1,1,a", stops},
		{plain + byN, "update >1,x,0,a", "delete 1,-,->", stops},
		{plain + byN, "delete 1,?,?,?>", "delete 1,-,->", stops},
		{plain + byKey, "update >1,x,0,?", "update >1,0,?", "update >1,0,?"},
		{plain + byKey, "update >0,x,0,?", "", ""},
		{plain + byKey, "update 0,?,?,?>1,x,0,?", stops, stops},
	} {
		spec := readSpec(t, c.options)
		for events, want := range map[bool]string{false: c.toTables, true: c.toEvents} {
			wrapped := transform.Wrap(scripted{change: parseChange(c.change)}, spec, sink.Needs{Events: events})
			log, err := wrapped.Follow(t.Context(), task.ID{}, []change.Table{users}, offsets.Checkpoint{})
			if err != nil {
				t.Fatal(err)
			}
			var got transcript
			if err := log.Read(t.Context(), source.ReadOptions{}, &got); err != nil && strings.Contains(err.Error(), stops) {
				got.text = stops
			} else if err != nil {
				t.Fatal(err)
			}
			if got.text != want {
				t.Errorf("%q with events=%t under %q became %q, want %q", c.change, events, c.options, got.text, want)
			}
		}
	}
}

func TestEqualValuesHaveOneHashInEveryEngine(t *testing.T) {
	spec := readSpec(t, "mask_key: key\ncolumns: {t.c: {mask: hash, type: text}}")
	hash := func(kind change.Kind, native, value string) (hashed string) {
		from := table("public.t", "c")
		from.Columns[0].Type.Kind, from.Columns[0].Native.Type = kind, native
		wrapped := transform.Wrap(scripted{change: change.Change{New: parseRow(value)}}, spec, sink.Needs{})
		_, err := wrapped.Copy(t.Context(), task.ID{}, []change.Range{{Table: from}}, false, func(_ int, row change.Row) error {
			hashed = spellRow(row)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return hashed
	}
	// The value is from: printf eu | openssl dgst -sha256 -hmac key
	wantEqual(t, hash(change.Text, "text", "eu"), "2c2a3f5652c14ddfadb9b7b08b3c82ffd2b837a32d36b5ae97f1ec7b241a1cb9")
	wantEqual(t, hash(change.Text, "character(4)", "eu  "), hash(change.Text, "varchar(4)", "eu"))
	wantEqual(t, hash(change.Bool, "boolean", "t"), hash(change.Int, "tinyint(1)", "1"))
	wantEqual(t, hash(change.Decimal, "numeric", "10.00"), hash(change.Int, "int", "10"))
	wantEqual(t, hash(change.Float, "double", "1e+06"), hash(change.Float, "double precision", "1000000"))
	wantEqual(t, hash(change.Instant, "timestamp(3)", "2024-02-29 13:05:10.000+00"), hash(change.Timestamp, "timestamp", "2024-02-29 13:05:10"))
	if hash(change.Text, "text", "eu ") == hash(change.Text, "text", "eu") {
		t.Error("two keys of a table have one hash")
	}
}

// The wrapper embeds the source, so a new method would pass it by unnoticed.
func TestEveryMethodOfASourceIsKnownToTheWrapper(t *testing.T) {
	for contract, known := range map[reflect.Type]string{
		reflect.TypeFor[source.Source](): "wrapped: Copy Counters Divide Follow Seek Snapshot; " +
			"without values: Awaited Drop Evict Guard Head Inspect Join Pending Pin",
		reflect.TypeFor[source.Log]():    "wrapped: Counters Read; without values: Audit Close Confirm End Head Keep RecentlyAltered Tables Trim",
		reflect.TypeFor[source.Seeker](): "wrapped: Find; without values: Close",
	} {
		for method := range contract.Methods() {
			if !slices.Contains(strings.Fields(strings.ReplaceAll(known, ";", "")), method.Name) {
				t.Errorf("if %s gives values of a table, transform.Source has to wrap it; then list it here", fmt.Sprint(contract, ".", method.Name))
			}
		}
	}
}
