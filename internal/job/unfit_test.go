package job

import (
	"maps"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/unfit"
)

func TestUnfitValues(t *testing.T) {
	want := unfit.Policy{unfit.ZeroDate: unfit.ToNull, unfit.NUL: unfit.Nearest}
	spec, err := read(head + "unfit_values:\n  zero_date: to_null\n  nul: nearest\n")
	if err == nil {
		spec, err = FromProto(spec.Proto())
	}
	if err != nil || !maps.Equal(spec.UnfitValues, want) {
		t.Errorf("got %v, %v; want %v", spec.UnfitValues, err, want)
	}
	for text, phrase := range map[string]string{
		"unfit_values: to_null":                       "line 4: unfit_values: expected one entry",
		"unfit_values:\n  zero_date: null":            "line 5: unfit_values: zero_date must be one of [stop to_null nearest]",
		"unfit_values:\n  nan: nearest":               "nan must be one of [stop to_null]",
		"unfit_values:\n  nul: stop\n  zero: to_null": "line 6: unfit_values: unknown class",
		"unfit_values: {nul: stop, nul: nearest}":     "is repeated",
	} {
		if _, err := read(head + text); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q: got %v, want %q", text, err, phrase)
		}
	}
}
