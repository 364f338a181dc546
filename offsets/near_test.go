package offsets

import "testing"

func TestNear(t *testing.T) {
	for _, c := range []struct {
		from, to Position
		want     bool
	}{
		{LSN(100), LSN(110), true},
		{LSN(100), LSN(111), false},
		{FilePosition{File: "log.000001", Offset: 100}, FilePosition{File: "log.000001", Offset: 110}, true},
		{FilePosition{File: "log.000001", Offset: 100}, FilePosition{File: "log.000002", Offset: 4}, false},
		{MariaDBPosition{}, MariaDBPosition{}, true},
		{MariaDBPosition{}, MariaDBPosition{}.With(MariaDBGTID{Sequence: 1}), false},
	} {
		if got := Near(c.from, c.to, 10); got != c.want {
			t.Errorf("Near(%v, %v, 10) = %v", c.from, c.to, got)
		}
	}
}
