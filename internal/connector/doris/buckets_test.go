package doris

import (
	"testing"

	"github.com/baton-cdc/baton/test/fakedoris"
)

func TestBucketsFollowTheTablesSize(t *testing.T) {
	const mib, gib = 1 << 20, 1 << 30
	for _, c := range []struct {
		name                string
		property            string
		first, later        int64
		buckets, afterwards int
	}{
		{"small, and grown", "", 3 * mib, 200 * gib, 1, 40},
		{"large, and shrunk", "", 100 * gib, mib, 20, 20},
		{"not known, and small", "", 0, mib, 10, 10},
		{"not known, and large", "", 0, 100 * gib, 10, 20},
		{"the user's estimate", "25G", mib, 2 * gib, 5, 5},
	} {
		f := newFixture(t, fakedoris.Options{}, pairs("a")...)
		if c.property != "" {
			f.spec.TableProperties = map[string]string{sizeEstimate: c.property}
		}
		table := &f.tables[0]
		table.EstimatedBytes = c.first
		w := f.start()
		if got, owners := f.Buckets("a"), f.Buckets(ownersTable); got != c.buckets || owners != 1 {
			t.Errorf("%s: the table has %d buckets, want %d, and Baton's own has %d", c.name, got, c.buckets, owners)
		}
		table.EstimatedBytes = c.later
		shadow, err := f.copyAgain(w, *table, "1|a")
		f.must(err)
		f.must(w.Swap(f.ctx, shadow, *table, *table))
		if got := f.Buckets("a"); got != c.afterwards {
			t.Errorf("%s: the new copy has %d buckets, want %d", c.name, got, c.afterwards)
		}
	}
}
