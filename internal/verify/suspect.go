package verify

import (
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/compare"
	"github.com/baton-cdc/baton/internal/tally"
)

const (
	// A row that changes all the time is equal once the sink has shown so many of the source's
	// versions of it, and at least one in so many of its own was among them. A single match could be a
	// wrong value that the source happened to pass through.
	matchesNeeded      = 4
	versionsPerMatch   = 40
	shownBytesPerValue = 64
)

// holding is what one side had of an identity at one reading.
type holding struct {
	count   int
	digest  uint64
	columns []uint64 // a digest of each; empty in a table without a key
}

func (h *holding) reset() { *h = holding{columns: h.columns[:0]} }

// suspect is an identity that differed in the first reading.
type suspect struct {
	id tally.Identity
	// key is empty in a table without one, until a reading fills it with the start of each value.
	key     change.Row
	reading holding // under way
	held    [2]holding

	// since has, for the count and then for each column, the first round from which every reading
	// showed the same at the source and something else in the sink.
	since []int32
	// moved says that the source's row changed in this round, and hot that it did in the last.
	moved, hot bool
	// versions counts the times that the sink's row changed, and matches those that the source had too.
	versions, matches int
}

func newSuspect(t *table, m tally.Mark) *suspect {
	s := &suspect{id: m.ID, key: m.Key, since: make([]int32, 1)}
	if t.Keyed() {
		s.since = make([]int32, 1+len(t.Compared.Columns))
	}
	return s
}

// suspectBytes is about the most that a suspect of the table takes.
func suspectBytes(t *table, m tally.Mark) int {
	const fixed, perColumn = 320, 3*8 + 4
	if t.Keyed() {
		return fixed + len(m.Key) + perColumn*len(t.Compared.Columns)
	}
	return fixed + (4+shownBytesPerValue)*len(t.Compared.Columns)
}

// take adds a row to the reading that is under way.
func (s *suspect) take(t *table, row change.Row) {
	r := &s.reading
	r.count, r.digest = r.count+1, r.digest+tally.Digest(row)
	switch {
	case t.Keyed() && r.count == 1:
		r.columns = slices.Grow(r.columns, len(t.Compared.Columns))
		for len(row) > 0 {
			_, rest := row.Next()
			r.columns, row = append(r.columns, tally.Digest(row[:len(row)-len(rest)])), rest
		}
	case len(s.key) == 0:
		for _, value := range row.Values(nil) {
			value.Data = value.Data[:min(len(value.Data), shownBytesPerValue)]
			s.key = s.key.AppendValue(value)
		}
	}
}

// version names what a side holds of the identity, for telling whether the other ever did.
func (s *suspect) version(at compare.Side) uint64 { return s.id[1] ^ s.held[at].digest }

// finishReading makes the reading what the side holds, and returns whether that has changed.
func (s *suspect) finishReading(at compare.Side, round int32) (changed bool) {
	s.held[at], s.reading = s.reading, s.held[at]
	now, before := &s.held[at], &s.reading
	changed = now.digest != before.digest
	if at == compare.Source {
		s.moved = s.moved || changed
		s.restart(round, now, before, false)
	} else {
		s.restart(round, now, &s.held[compare.Source], true)
	}
	return changed
}

// restart puts since after this round wherever two holdings are equal, or wherever they are not.
// Columns always start again if either holding has none.
func (s *suspect) restart(round int32, a, b *holding, whereEqual bool) {
	if (a.count == b.count) == whereEqual {
		s.since[0] = round + 1
	}
	for i := range s.since[1:] {
		if a.count == 0 || b.count == 0 || (a.columns[i] == b.columns[i]) == whereEqual {
			s.since[1+i] = round + 1
		}
	}
}

// differedSince reports whether the count, or else which columns, have differed from that round on.
func (s *suspect) differedSince(round int32) (count bool, columns []int) {
	for i, since := range s.since[1:] {
		if since <= round {
			columns = append(columns, i)
		}
	}
	return s.since[0] <= round, columns
}

func (s *suspect) agrees() bool { return s.held[compare.Source].digest == s.held[compare.Sink].digest }

func (s *suspect) followsSource() bool {
	return s.matches >= matchesNeeded && s.matches*versionsPerMatch >= s.versions
}
