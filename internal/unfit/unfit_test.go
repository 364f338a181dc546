package unfit

import (
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/fault"
)

func TestLimits(t *testing.T) {
	instant := FourDigitYears(change.Type{Kind: change.Instant, Scale: 3})
	date := FourDigitYears(change.Type{Kind: change.Date})
	for _, c := range []struct {
		limit   Limit
		value   string
		class   Class // empty if the value fits
		nearest string
	}{
		{NoNUL, "plain", "", ""},
		{NoNUL, "a\x00b\x00", NUL, "a\uFFFDb\uFFFD"},
		{NoNULInJSON, `"\\u0000"`, "", ""},
		{NoNULInJSON, `{"\u0000":"\\\u0000"}`, NUL, "{\"\uFFFD\":\"\\\\\uFFFD\"}"},
		{Characters(2), "üü", "", ""},
		{Characters(2), "üü ", OutOfRange, "üü"},
		{Bytes(change.Text, 3), "üü", OutOfRange, "ü"},
		{Bytes(change.Bytes, 3), "üü", OutOfRange, "ü\xc3"},
		{Bytes(change.JSON, 3), "[12]", OutOfRange, ""},
		{Finite("9"), "-0", "", ""},
		{Finite("9"), "NaN", NaN, ""},
		{Finite("9"), "-Infinity", Infinity, "-9"},
		{Digits(4, 2), "-99.990000", "", ""},
		{Digits(2, 2), "0.01", "", ""},
		{Digits(4, 2), "100", OutOfRange, "99.99"},
		{Digits(4, 2), "-99.995", OutOfRange, "-99.99"},
		{Digits(4, 2), "1.005", OutOfRange, "1.01"},
		{Digits(2, 2), "Infinity", Infinity, "0.99"},
		{Calendar, "2024-02-29 01:02:03", "", ""},
		{Calendar, "0001-02-29 BC", "", ""},
		{Calendar, "infinity", "", ""},
		{Calendar, "12345-01-01", "", ""},
		{Calendar, "0000-00-00 00:00:00+00", ZeroDate, "0001-01-01 00:00:00+00"},
		{Calendar, "0000-06-07", ZeroDate, "0001-06-07"},
		{Calendar, "2021-00-00", ZeroDate, "2021-01-01"},
		{Calendar, "2023-02-30 01:02:03.5", ZeroDate, "2023-02-28 01:02:03.5"},
		{date, "9999-12-31", "", ""},
		{date, "10000-01-01", OutOfRange, "9999-12-31"},
		{date, "-infinity", Infinity, "0001-01-01"},
		{instant, "0050-06-01 00:00:00+00 BC", OutOfRange, "0001-01-01 00:00:00+00"},
		{instant, "infinity", Infinity, "9999-12-31 23:59:59.999+00"},
	} {
		var got Misfit
		if misfit := c.limit([]byte(c.value)); misfit != nil {
			got = *misfit
		}
		if got.Class != c.class || string(got.Nearest) != c.nearest {
			t.Errorf("%q: got %q with nearest %q, want %q with %q", c.value, got.Class, got.Nearest, c.class, c.nearest)
		}
		if got.Nearest != nil && c.limit(got.Nearest) != nil {
			t.Errorf("%q: the nearest value %q does not fit", c.value, got.Nearest)
		}
	}
}

// finiteColumns limits every column, and allows NULL in the second alone.
type finiteColumns struct{}

func (finiteColumns) Limits(_, column int) Column {
	return Column{Limits: []Limit{Finite("9")}, NotNull: column != 1}
}

func rows(each ...string) (packed []change.Row) {
	for _, text := range each {
		var row change.Row
		for value := range strings.FieldsSeq(text) {
			switch value {
			case "null":
				row = row.AppendNull()
			case "unchanged":
				row = row.AppendValue(change.Value{State: change.Unchanged})
			default:
				row = row.AppendString(value)
			}
		}
		packed = append(packed, row)
	}
	return packed
}

func newMapper(policy Policy) *Mapper {
	keyless := change.Table{Name: change.Name{Schema: "s", Name: "t"}, Columns: []change.Column{{Name: "id"}, {Name: "optional"}, {Name: "required"}}}
	keyed := keyless
	keyed.Key = []int{0}
	return NewMapper(policy, []change.Table{keyed, keyless}, finiteColumns{})
}

func TestMapsEveryListAndCountsWhatIsWritten(t *testing.T) {
	keyed := &change.Delta{
		Deletes: rows("NaN", "7"), Inserts: rows("1 NaN Infinity", "2 2 2"), Updates: rows("3 NaN unchanged"), Upserts: rows("4 null -Infinity"),
		Moves: []change.Move{{From: rows("7")[0], Row: rows("5 NaN unchanged")[0]}},
	}
	keyless := &change.Delta{Table: 1, Deletes: rows("Infinity NaN 1")}
	mapped, err := newMapper(Policy{NaN: ToNull, Infinity: Nearest}).Map(&change.Batch{Deltas: []*change.Delta{keyed, keyless}})
	got := slices.Concat(keyed.Deletes, keyed.Inserts, keyed.Updates, keyed.Upserts, []change.Row{keyed.Moves[0].Row}, keyless.Deletes)
	want := rows("7", "1 null 9", "2 2 2", "3 null unchanged", "4 null -9", "5 null unchanged", "9 null 1")
	if err != nil || mapped != 5 || !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %q, %d mapped, %v; want %q, 5", got, mapped, err, want)
	}
}

func TestStops(t *testing.T) {
	for _, c := range []struct {
		policy          Policy
		row, what, hint string
	}{
		{nil, "1 NaN 1", `table s.t, column optional, row (id="1"): the sink cannot hold NaN`, "unfit_values: {nan: to_null}"},
		{Policy{NaN: ToNull}, "1 Infinity 1", "infinity", "{infinity: to_null}` or `unfit_values: {infinity: nearest}"},
		{Policy{NaN: ToNull}, "1 1 NaN", "column required", "let the sink's column take NULL"},
		{Policy{Infinity: Nearest}, "Infinity 1 1", "column id", "a key is never mapped"},
	} {
		_, err := newMapper(c.policy).Map(&change.Batch{Deltas: []*change.Delta{{Inserts: rows(c.row)}}})
		if !fault.NeedsPerson(err) || !strings.Contains(err.Error(), c.what) || !strings.Contains(err.Error(), c.hint) {
			t.Errorf("%s under %v: got %v, want %q and %q", c.row, c.policy, err, c.what, c.hint)
		}
	}
}
