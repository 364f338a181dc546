package mysqlsource

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/baton-cdc/baton/internal/change"
)

func TestSpoolKeepsWhatWasNotRolledBack(t *testing.T) {
	type savepoint struct {
		name string
		rows int
	}
	rapid.Check(t, func(t *rapid.T) {
		var s spool
		var want, got []string
		var savepoints []savepoint
		names := rapid.SampledFrom([]string{"a", "b", "c"})
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				want = append(want, rapid.String().Draw(t, "row"))
				s.add(change.Change{Op: change.Insert, New: change.Row(want[len(want)-1])})
			},
			"spill": func(t *rapid.T) {
				if err := s.spill(); err != nil {
					t.Fatal(err)
				}
			},
			"savepoint": func(t *rapid.T) {
				savepoints = append(savepoints, savepoint{names.Draw(t, "name"), len(want)})
				s.setSavepoint(savepoints[len(savepoints)-1].name)
			},
			"roll back": func(t *rapid.T) {
				name := names.Draw(t, "name")
				for len(savepoints) > 0 && savepoints[len(savepoints)-1].name != name {
					savepoints = savepoints[:len(savepoints)-1]
				}
				var wantErr error
				if len(savepoints) == 0 {
					wantErr = errNoSavepoint
				} else {
					want = want[:savepoints[len(savepoints)-1].rows]
				}
				if err := s.rollBackTo(name); !errors.Is(err, wantErr) {
					t.Fatalf("got %v, want %v", err, wantErr)
				}
			},
		})
		err := s.drain(func(c change.Change) error {
			got = append(got, string(c.New))
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}
