package tally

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
	var marks []Mark
	want := map[string]int64{}
	for i := range 3000 {
		key := fmt.Sprint("key", i)
		atSource := Mark{Identity{random.Uint64(), random.Uint64()}, 1, random.Uint64(), []byte(key)}
		atSink := Mark{atSource.ID, -1, -atSource.Digest, atSource.Key}
		switch random.IntN(10) {
		case 0:
			marks, want[key] = append(marks, atSource, atSource, atSink), 1
		case 1:
			marks, want[key] = append(marks, atSink), -1
		case 2:
			atSink.Digest, atSink.Key = atSink.Digest+1, []byte("the sink's")
			marks, want[key] = append(marks, atSource, atSink), 0
		default:
			marks = append(marks, atSource, atSink)
		}
	}
	random.Shuffle(len(marks), func(i, j int) { marks[i], marks[j] = marks[j], marks[i] })

	for _, budget := range []int{50 * markBytes, 500 * markBytes, 32 << 20} {
		sums := New(budget)
		for _, m := range marks {
			if err := sums.Add(m); err != nil || len(sums.marks)*markBytes > budget {
				t.Fatalf("%d marks in a budget of %d bytes: %v", len(sums.marks), budget, err)
			}
		}
		if files, err := os.ReadDir(scratch); err != nil || len(files) > 0 {
			t.Errorf("a crash would leave %v: %v", files, err)
		}
		got := map[string]int64{}
		err := sums.Drain(func(m Mark) error {
			got[string(m.Key)] += m.Count
			return nil
		})
		if sums.Close(); err != nil || !maps.Equal(got, want) {
			t.Errorf("with %d bytes: %d differences, want %d: %v", budget, len(got), len(want), err)
		}
	}
}
