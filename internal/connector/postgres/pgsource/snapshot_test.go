package pgsource

import (
	"testing"

	"github.com/baton-cdc/baton/internal/source"
)

func TestSnapshotSeesAcrossWraparound(t *testing.T) {
	// The snapshot spans the end of epoch 0: 4294967301 is xid 5 of epoch 1.
	s, err := parseSnapshot(source.Boundary("4294967290:4294967306:4294967290,4294967301"))
	if err != nil {
		t.Fatal(err)
	}
	for xid, want := range map[uint32]bool{4294967289: true, 4294967290: false, 4294967295: true, 5: false, 9: true, 10: false, 11: false} {
		if s.sees(xid) != want {
			t.Errorf("sees(%d) = %v", xid, !want)
		}
	}
}
