package source

import (
	"testing"

	"github.com/baton-cdc/baton/offsets"
)

func TestReadHoldsBackUnlessItStopsWithinWhatIsKept(t *testing.T) {
	early, late := offsets.LSN(1), offsets.LSN(2)
	for name, c := range map[string]struct {
		options ReadOptions
		want    bool
	}{
		"the stream alone":                   {ReadOptions{}, false},
		"the stream beside a copy":           {ReadOptions{Keep: early}, true},
		"a first catch-up":                   {ReadOptions{Until: late}, false},
		"a catch-up to the live tables":      {ReadOptions{Keep: late, Until: late}, false},
		"a catch-up past a table that waits": {ReadOptions{Keep: early, Until: late}, true},
	} {
		if got := c.options.HoldsBack(); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
