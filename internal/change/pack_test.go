package change

import (
	"reflect"
	"slices"
	"testing"
)

func TestBufferKeepsChangesWithAndWithoutAPlace(t *testing.T) {
	row := Row(nil).AppendString("v")
	want := []Change{
		{Table: 1, Op: Insert, New: row},
		{Table: 2, Op: Update, Old: row.AppendNull(), New: row, Place: Place{Offset: 1 << 40, Row: 7}},
		{Op: Truncate, Place: Place{Offset: 1}},
		{Op: Delete, Old: row},
	}
	var buffer Buffer
	for _, c := range want {
		buffer.Add(c)
		if packed := c.Pack(nil); PackedSize(packed[:HeaderBytes]) != len(packed) {
			t.Errorf("the header of %v gives a size of %d, want %d", c, PackedSize(packed), len(packed))
		}
	}
	if got := slices.Collect(buffer.All()); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
