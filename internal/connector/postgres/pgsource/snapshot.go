package pgsource

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-cdc/baton/internal/connector/postgres/pg"
	"github.com/baton-cdc/baton/internal/source"
)

// snapshot says which committed transactions a read saw. It is the exact position of a copy: unlike
// any LSN, it is right about a commit that was in the log before it became visible.
type snapshot struct {
	xmax    uint32
	running []uint32
	// partial marks a standby's snapshot that does not say which transactions from xmin on were running.
	partial bool
	xmin    uint32
}

func readSnapshot(ctx context.Context, conn *pg.Conn) (snapshot, error) {
	var text string
	var standby bool
	if err := conn.QueryRow(ctx, `SELECT pg_current_snapshot()::text, pg_is_in_recovery()`).Scan(&text, &standby); err != nil {
		return snapshot{}, err
	}
	s, err := parseSnapshot(source.Boundary(text))
	s.partial = standby && s.xmin != s.xmax
	return s, err
}

// parseSnapshot reads the text of a pg_snapshot, xmin:xmax:running,...
func parseSnapshot(boundary source.Boundary) (snapshot, error) {
	var xids []uint32
	for _, field := range strings.FieldsFunc(string(boundary), func(r rune) bool { return r == ':' || r == ',' }) {
		xid, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return snapshot{}, fmt.Errorf("snapshot %q: %w", boundary, err)
		}
		xids = append(xids, uint32(xid)) // the log has no epoch
	}
	if len(xids) < 2 {
		return snapshot{}, fmt.Errorf("snapshot %q is incomplete", boundary)
	}
	return snapshot{xmin: xids[0], xmax: xids[1], running: xids[2:]}, nil
}

// sees reports whether the snapshot includes a committed transaction from around its own time.
// A partial one says so only where it is sure.
func (s snapshot) sees(xid uint32) bool {
	if s.partial {
		return int32(xid-s.xmin) < 0
	}
	return int32(xid-s.xmax) < 0 && !slices.Contains(s.running, xid)
}

// equal reports whether no transaction has ended between the two.
func (s snapshot) equal(other snapshot) bool {
	return !s.partial && !other.partial && s.xmax == other.xmax && slices.Equal(s.running, other.running)
}
