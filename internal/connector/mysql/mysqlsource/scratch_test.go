package mysqlsource

import (
	"bytes"
	"io"
	"testing"

	"github.com/baton-cdc/baton/internal/change"
)

func TestASpilledTransactionIsNotReadableFromItsFile(t *testing.T) {
	row := change.Row(nil).AppendString("a value that is masked later")
	var held spool
	for range 3 {
		held.add(change.Change{Op: change.Insert, New: row})
		if err := held.spill(); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := io.ReadAll(held.file.file)
	if err != nil || len(stored) < 3*len(row) || bytes.Contains(stored, []byte("masked")) {
		t.Errorf("the file holds %q: %v", stored, err)
	}
	equal := 0
	err = held.drain(func(c change.Change) error {
		if bytes.Equal(c.New, row) {
			equal++
		}
		return nil
	})
	if err != nil || equal != 3 {
		t.Errorf("%d rows came back: %v", equal, err)
	}
}
