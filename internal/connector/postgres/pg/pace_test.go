package pg

import (
	"testing"
	"time"
)

func TestPauseSuitsTheRate(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		bytes         int
		elapsed, want time.Duration
	}{
		"silence":                           {0, 0, shortPause},
		"a trickle":                         {2 << 10, ms, shortPause},
		"the end of a flood":                {100 << 10, 25 * ms, shortPause},
		"the start of a flood":              {40 << 10, ms, 2 * ms},
		"a steady flood":                    {800 << 10, 20 * ms, longPause},
		"more than the server's buffer has": {3 << 20, 20 * ms, 10 * ms},
	} {
		if got := pauseAfter(c.bytes, c.elapsed); got != c.want {
			t.Errorf("%s: the pause is %v, want %v", name, got, c.want)
		}
	}
}
