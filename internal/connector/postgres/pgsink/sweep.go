package pgsink

import (
	"slices"
	"sync/atomic"

	"github.com/baton-cdc/baton/internal/change"
)

// sweep is the direction in which a task's sessions go through the rows that a batch updates. If every batch went
// up the keys of a table that is larger than the server's cache, each would evict the pages that it needs last.
// Turning at every commit begins with the pages that are still there.
type sweep struct {
	descending atomic.Bool
	// leader is the task's first session, whose commit is the last of a batch.
	leader *writer
}

func (s *sweep) committed(w *writer) {
	if w == s.leader {
		s.descending.Store(!s.descending.Load())
	}
}

// order arranges rows that are in the order of their keys.
func (s *sweep) order(rows []change.Row) {
	if s.descending.Load() {
		slices.Reverse(rows)
	}
}
