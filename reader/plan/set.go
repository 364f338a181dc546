package plan

import (
	"errors"
	"slices"

	"github.com/baton-cdc/baton/internal/change"
	"github.com/baton-cdc/baton/internal/sink"
	"github.com/baton-cdc/baton/internal/source"
	"github.com/baton-cdc/baton/internal/task"
	"github.com/baton-cdc/baton/internal/transform"
	"github.com/baton-cdc/baton/offsets"
)

// Set is tables that move through the log together.
type Set struct {
	Tables []Table `json:"tables"`
	// Alterations is what the sink must do, in this order, before its tables are as described here.
	Alterations []Alteration   `json:"alterations,omitempty"`
	Position    offsets.Stored `json:"position,omitzero"`
	// ReplayUntil is the end of a run's replay, once the step Marking has fixed it.
	ReplayUntil offsets.Stored `json:"replay_until,omitzero"`
	SourceState []byte         `json:"source_state,omitempty"`
}

// Table is one of the job's tables.
type Table struct {
	Definition
	MissingIndexes []MissingIndex `json:"missing_indexes,omitempty"`
	// Repaired is what was written to a table that was last repaired in place, and not copied.
	Repaired *task.Repair `json:"repaired,omitempty"`

	// The rest is not set in a live table.
	Shadow change.Name `json:"shadow,omitzero"`  // zero if rows go straight into the table
	Former *SinkTable  `json:"former,omitempty"` // what the job last wrote in the sink
	Reason string      `json:"reason,omitempty"`
	// InPlace means that the table is not copied, because the sink already has it with rows.
	InPlace bool `json:"in_place,omitempty"`
	// Group is the same, and not zero, for tables that have to be repaired from one snapshot.
	Group int `json:"repair_group,omitempty"`
	// Boundary tells which transactions the replay must skip, because the sink's rows already hold them.
	Boundary source.Boundary `json:"snapshot_boundary,omitempty"`
	// Splits takes its place for a table that reached a sink of events in several splits.
	Splits []source.Split `json:"splits,omitempty"`
}

// MissingIndex is a sink's advice on an index that it left out. The ledger keeps it until the
// table is copied again, so that every later task can report it.
type MissingIndex struct {
	// Name is the index's at the source. It is empty if the advice is not about one index.
	Name  string `json:"name,omitempty"`
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
}

// Alteration is a change.Alteration of a table in the sink.
type Alteration struct {
	Table   change.Name     `json:"table"` // at the source, after the change
	Before  SinkTable       `json:"before"`
	After   SinkTable       `json:"after"`
	Origins []change.Origin `json:"origins"`
}

func alterationOf(table change.Name, a change.Alteration) Alteration {
	return Alteration{Table: table, Before: SinkTable{Table: a.Before}, After: SinkTable{Table: a.After}, Origins: a.Origins}
}

func (a *Alteration) command() Alter {
	return Alter{a.Table, change.Alteration{Before: a.Before.Table, After: a.After.Table, Origins: a.Origins}}
}

func (t Table) shadowed() bool { return t.Shadow != change.Name{} }

// Written maps the tables to where their rows go now.
func (s *Set) Written() []transform.Table {
	tables := make([]transform.Table, len(s.Tables))
	for i, t := range s.Tables {
		if tables[i] = t.Table; t.shadowed() {
			tables[i].Into = t.Shadow
		}
	}
	return tables
}

// Sources describes the tables as the source has them.
func (s *Set) Sources() []change.Table {
	tables := make([]change.Table, len(s.Tables))
	for i := range s.Tables {
		tables[i] = s.Tables[i].Source
	}
	return tables
}

// Checkpoint is where the tables are in the log.
func (s *Set) Checkpoint() offsets.Checkpoint {
	return offsets.Checkpoint{Position: s.Position.Position, ReplayUntil: s.ReplayUntil.Position, SourceState: s.SourceState}
}

// MoveTo puts the tables at a checkpoint. It may extend a replay, but never begins one.
func (s *Set) MoveTo(at offsets.Checkpoint) {
	s.Position.Position, s.SourceState = at.Position, at.SourceState
	if s.ReplayUntil.Position != nil && at.ReplayUntil != nil {
		s.ReplayUntil.Position = at.ReplayUntil
	}
}

// Replay applies the log to a run's tables until their position covers until or, if that is nil, without end.
func (s *Set) Replay(until offsets.Position) Reading {
	options := source.ReadOptions{ReplayUntil: s.ReplayUntil.Position, Until: until, Boundaries: map[int]source.Boundary{}, Splits: map[int][]source.Split{}}
	for i, t := range s.Tables {
		if t.Boundary != nil && s.Checkpoint().Replaying() {
			options.Boundaries[i] = t.Boundary
		}
		if t.Splits != nil && s.Checkpoint().Replaying() {
			options.Splits[i] = t.Splits
		}
	}
	return Reading{Set: s, Options: options, Reads: until == nil || !s.Position.Covers(until)}
}

// find returns nil if the table is not in the set.
func (s *Set) find(name change.Name) *Table {
	return first(s.Tables, func(t *Table) bool { return t.Name == name })
}

// first returns the first item that matches, or nil.
func first[T any](items []T, matches func(*T) bool) *T {
	for i := range items {
		if matches(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

func (s *Set) byName() map[change.Name]*Table {
	tables := make(map[change.Name]*Table, len(s.Tables))
	for i := range s.Tables {
		tables[s.Tables[i].Name] = &s.Tables[i]
	}
	return tables
}

// remove takes out a table and the rest of its group, and returns them.
func (s *Set) remove(name change.Name) (removed []Table) {
	named := s.find(name)
	if named == nil {
		return nil
	}
	group := named.Group
	s.Tables = slices.DeleteFunc(s.Tables, func(t Table) bool {
		goes := t.Name == name || group != 0 && t.Group == group
		if goes {
			removed = append(removed, t)
		}
		return goes
	})
	return removed
}

// takeAlteration removes a table's alteration, and returns it if there was one.
func (s *Set) takeAlteration(name change.Name) (Alteration, bool) {
	at := slices.IndexFunc(s.Alterations, func(a Alteration) bool { return a.Table == name })
	if at < 0 {
		return Alteration{}, false
	}
	a := s.Alterations[at]
	s.Alterations = slices.Delete(s.Alterations, at, at+1)
	return a, true
}

// lost lists the tables of a run that cannot go on after an error, or returns the error if it is not about that.
func (s *Set) lost(err error) (removals []Removal, _ error) {
	switch reshaped, ok := errors.AsType[*source.Reshaped](err); {
	case ok:
		for _, revision := range reshaped.Revisions {
			removal := Removal{s.Tables[revision.Table].Name, source.ErrChanged.Error(), fateOfDoubt(err)}
			if revision.Gone != "" {
				removal.Reason, removal.Fate = revision.Gone, Leave
			} else if removal.Fate == Recopy {
				removal.Reason = revision.Doubt // it is the sink's
			}
			removals = append(removals, removal)
		}
	case errors.Is(err, source.ErrForked):
		for _, t := range s.Tables {
			removals = append(removals, Removal{t.Name, "the source failed over during its copy, which may hold changes that were lost", Repair})
		}
	default:
		return nil, err
	}
	return removals, nil
}

// fateOfDoubt is Recopy if it is the sink's table that is in doubt, and not only its rows.
func fateOfDoubt(err error) Fate {
	if errors.Is(err, sink.ErrNeedsCopy) {
		return Recopy
	}
	return Repair
}
