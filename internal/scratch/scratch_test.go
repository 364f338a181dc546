package scratch

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

func TestRecordsAreReadBackFromAnyOffset(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	random := rand.New(rand.NewPCG(1, 2))
	var records Records
	defer records.Close()
	var want [][]byte
	offsets := []int64{0}
	for i := range 1000 {
		if random.IntN(20) == 0 {
			kept := max(len(want)-random.IntN(15), 0)
			want, offsets = want[:kept], offsets[:kept+1]
			records.Truncate(offsets[kept])
		}
		record := bytes.Repeat([]byte{byte(i)}, random.IntN(leastMemory/4)*random.IntN(3))
		if err := records.Add(record[:len(record)/2], record[len(record)/2:]); err != nil {
			t.Fatal(err)
		}
		want, offsets = append(want, record), append(offsets, records.Size())

		from := max(len(want)-random.IntN(30), 0)
		until := from + random.IntN(len(want)-from+1)
		var got [][]byte
		err := records.Between(offsets[from], offsets[until], func(record []byte) error {
			got = append(got, bytes.Clone(record))
			return nil
		})
		if err != nil || !slices.EqualFunc(got, want[from:until], bytes.Equal) {
			t.Fatalf("step %d: records %d to %d are not as they were added: %v", i, from, until, err)
		}
	}
	if files, err := os.ReadDir(folder); err != nil || len(files) > 0 || records.file == nil {
		t.Errorf("want one file without a name, got %v: %v", files, err)
	}
}
