package job

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/baton-cdc/baton/internal/change"
	batonv1 "github.com/baton-cdc/baton/proto/baton/v1"
)

// WriteMode says what a sink's table keeps of the changes to the source's.
type WriteMode string

// The write modes.
const (
	Mirror      WriteMode = "mirror"       // the rows that the source has
	KeepDeleted WriteMode = "keep_deleted" // also those that it has deleted, marked as such
	History     WriteMode = "history"      // a row for every change
)

// MaxSourceIDLength is the size of the column that holds a source_id.
const MaxSourceIDLength = 63

// Lower case only, so that no sink can take two ids for one.
var validSourceID = regexp.MustCompile(fmt.Sprintf(`^[a-z0-9][a-z0-9_.-]{0,%d}$`, MaxSourceIDLength-1))

// Reshapes reports whether the sink's tables have columns of Baton's own, and rows that the source's lack.
func (s *Spec) Reshapes() bool {
	return s.Write == KeepDeleted || s.Write == History || s.SourceID != ""
}

// KeepsEvents reports whether the sink gets every change, and so has no rows that could be repaired.
func (s *Spec) KeepsEvents() bool { return s.Write == History || !s.To.syntax().HoldsTables }

func (s *Spec) readWrite(problems *Problems, wire *batonv1.JobSpec) {
	var err error
	s.Write, err = parseChoice(wire.GetWrite(), Mirror, KeepDeleted, History)
	problems.note("write", err)
	s.SourceID = wire.GetSourceId()
	if s.SourceID != "" && !validSourceID.MatchString(s.SourceID) {
		problems.note("source_id", fmt.Errorf("%s cannot be an id: use up to %d lower-case ASCII letters, digits, _, - and dots, as in eu-1",
			quote(s.SourceID), MaxSourceIDLength))
	}
	if s.Schema == SchemaAll && s.Reshapes() {
		problems.note("schema", errors.New("`all` makes the sink a copy of the source, which it is not with write or source_id: remove one of these keys"))
	}
	if s.Write == History && wire.GetMode() == batonv1.Mode_MODE_EXISTING {
		problems.note("write", errors.New("a history cannot start from rows that the sink already holds: remove this key, or use mode initial"))
	}
	if s.To.parsed == nil {
		return
	}
	if wire.GetMode() == batonv1.Mode_MODE_EXISTING && !s.To.syntax().HoldsTables {
		problems.note("mode", fmt.Errorf("%s has no tables that could hold the rows already: use mode initial or latest", s.To.syntax().Title))
	}
	if s.Write != Mirror && !s.To.syntax().HoldsTables {
		problems.note("write", fmt.Errorf("%s gets every change as an event anyway: remove this key", s.To.syntax().Title))
	}
	if s.SourceID != "" && !s.To.syntax().HoldsTables {
		problems.note("source_id", fmt.Errorf("%s has no tables to share: remove this key, and give each job its own name in `to`", s.To.syntax().Title))
	}
}

// Scope tells the rows that stand for the source's from the others in the sink's tables.
func (s *Spec) Scope() change.Scope {
	return change.Scope{Source: s.SourceID, Undeleted: s.Write == KeepDeleted}
}

// SourceIDEntry names a job's source_id in a message, in the form that Spec.Locate finds.
func SourceIDEntry(id string) string { return "source_id " + strconv.Quote(id) }
