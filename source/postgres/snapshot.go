package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/source"
)

// snapshot says which committed transactions a read saw. It is the exact position of a copy: unlike
// any LSN, it is right about a commit that was in the log before it became visible.
type snapshot struct {
	xmax    uint32
	running []uint32
}

// parseSnapshot reads the text of a pg_snapshot, xmin:xmax:running,...
func parseSnapshot(cut source.Cut) (snapshot, error) {
	var xids []uint32
	for _, field := range strings.FieldsFunc(string(cut), func(r rune) bool { return r == ':' || r == ',' }) {
		xid, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return snapshot{}, fmt.Errorf("snapshot %q: %w", cut, err)
		}
		xids = append(xids, uint32(xid)) // the log has no epoch
	}
	if len(xids) < 2 {
		return snapshot{}, fmt.Errorf("snapshot %q is incomplete", cut)
	}
	return snapshot{xmax: xids[1], running: xids[2:]}, nil
}

// sees reports whether the snapshot includes a committed transaction from around its own time.
func (s snapshot) sees(xid uint32) bool {
	return int32(xid-s.xmax) < 0 && !slices.Contains(s.running, xid)
}
