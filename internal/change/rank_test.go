package change_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

func TestBatchListsRowsByKey(t *testing.T) {
	for name, c := range map[string]struct {
		kind         change.Kind
		key          []int
		logged, want string
	}{
		"numbers by value":        {change.Int, []int{1}, "10 -3 9223372036854775807 9 -9223372036854775808 0", "-9223372036854775808 -3 0 9 10 9223372036854775807"},
		"text by its first bytes": {change.Text, []int{1}, "b 10 12345678z ab 12345678a 9 a", "10 12345678z 12345678a 9 a ab b"},
		"no key, as logged":       {change.Int, nil, "3 1 2", "3 1 2"},
	} {
		var changes []change.Change
		for value := range strings.FieldsSeq(c.logged) {
			changes = append(changes, change.Change{Op: change.Insert, New: change.Row(nil).AppendNull().Append([]byte(value))})
		}
		table := change.Table{Columns: []change.Column{{}, {Type: change.Type{Kind: c.kind}}}, Key: c.key}
		var got []string
		for _, row := range change.NewFolder([]change.Table{table}).Fold(slices.Values(changes), false).Deltas[0].Inserts {
			got = append(got, string(row.At(1).Data))
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
