package verify

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"testing"
)

func TestTallyFindsWhatDoesNotCancelWithinAnyBudget(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	random := rand.New(rand.NewPCG(1, 2))
	var marks []mark
	want := map[string]int64{}
	for i := range 3000 {
		key := fmt.Sprint("key", i)
		atSource := mark{identity{random.Uint64(), random.Uint64()}, 1, random.Uint64(), []byte(key)}
		atSink := mark{atSource.id, -1, -atSource.digest, atSource.key}
		switch random.IntN(10) {
		case 0:
			marks, want[key] = append(marks, atSource, atSource, atSink), 1
		case 1:
			marks, want[key] = append(marks, atSink), -1
		case 2:
			atSink.digest++
			marks, want[key] = append(marks, atSource, atSink), 0
		default:
			marks = append(marks, atSource, atSink)
		}
	}
	random.Shuffle(len(marks), func(i, j int) { marks[i], marks[j] = marks[j], marks[i] })

	for _, budget := range []int{50 * markBytes, 500 * markBytes, defaultBudget} {
		sums := newTally(budget)
		for _, m := range marks {
			if err := sums.add(m); err != nil || len(sums.marks)*markBytes > budget {
				t.Fatalf("%d marks in a budget of %d bytes: %v", len(sums.marks), budget, err)
			}
		}
		if files, err := os.ReadDir(scratch); err != nil || len(files) > 0 {
			t.Errorf("a crash would leave %v: %v", files, err)
		}
		got := map[string]int64{}
		err := sums.drain(func(m mark) error {
			got[string(m.key)] += m.count
			return nil
		})
		if sums.close(); err != nil || !maps.Equal(got, want) {
			t.Errorf("with %d bytes: %d differences, want %d: %v", budget, len(got), len(want), err)
		}
	}
}
