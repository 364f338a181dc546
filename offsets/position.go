// Package offsets parses, prints and compares positions in a source's log.
package offsets

import (
	"fmt"
	"strings"
	"time"
)

// Position is a point between two transactions of a source's log. Positions are immutable.
type Position interface {
	// String gives the source's own notation.
	String() string
	// Covers reports whether every transaction up to other is also up to this position.
	// Positions may be only partly ordered; those of different kinds never cover each other.
	Covers(other Position) bool

	kind() string
}

// Near reports whether at most so many bytes of log are known to lie after one position and up to
// another. GTIDs say nothing of bytes.
func Near(from, to Position, bytes uint64) bool {
	switch from := from.(type) {
	case LSN:
		return (from + LSN(bytes)).Covers(to)
	case FilePosition:
		from.Offset += bytes
		return from.Covers(to)
	default:
		return from.Covers(to)
	}
}

// Checkpoint is all that a source needs to resume its log.
type Checkpoint struct {
	Position Position
	// ReplayUntil is set while the sink may hold rows newer than Position, as it does after a
	// copy. Changes up to it are applied idempotently.
	ReplayUntil Position
	// SourceState is what the source must remember besides, in a format of its own. It is never
	// modified in place, and should change rarely: storing it costs more than a position.
	SourceState []byte
	// Time is when the source committed the transaction that ends here, if one does. It is not stored.
	Time time.Time
}

// Replaying reports whether the sink may still be ahead of the position.
func (c Checkpoint) Replaying() bool {
	return c.ReplayUntil != nil && !c.Position.Covers(c.ReplayUntil)
}

// Encode gives the stored form of a position, which names its kind. Nil is the empty string.
func Encode(p Position) string {
	if p == nil {
		return ""
	}
	return p.kind() + ":" + p.String()
}

// Decode is the inverse of Encode.
func Decode(stored string) (Position, error) {
	if stored == "" {
		return nil, nil
	}
	switch kind, text, _ := strings.Cut(stored, ":"); kind {
	case lsnKind:
		return ParseLSN(text)
	case gtidKind:
		return ParseGTIDSet(text)
	case mariaDBKind:
		return ParseMariaDBPosition(text)
	case fileKind:
		return ParseFilePosition(text)
	default:
		return nil, fmt.Errorf("position %q is of a kind that this version of Baton does not know", stored)
	}
}

// Stored is a position, or none, as a field of a JSON record.
type Stored struct{ Position }

// MarshalText implements encoding.TextMarshaler.
func (s Stored) MarshalText() ([]byte, error) { return []byte(Encode(s.Position)), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Stored) UnmarshalText(text []byte) (err error) {
	s.Position, err = Decode(string(text))
	return err
}
